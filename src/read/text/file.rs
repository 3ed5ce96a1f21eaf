//! Delimited text as a stream of batches. Reading and splitting are serial; typing a chunk can run on any thread.

use std::{io::Read, sync::Arc};

use super::{
    chunks::{Chunk, Chunker},
    decode::TextReader,
    header::{self, Shape},
    pace::Pace,
    records::Records,
};
use crate::{
    error::Result,
    memory::Budget,
    read::{
        batch::{Batches, Job, footer_job},
        binding::Binder,
        labels::Mismatch,
    },
    table::{Column, Reading},
    values::{Cause, Dialect},
};

/// A file at its first line that is not skipped, with the dialects that it may have.
pub struct Text<'a> {
    pub chunker: Chunker<'a>,
    pub dialects: Vec<Dialect>,
}

impl<'a> Text<'a> {
    pub fn of_file(name: &str, bytes: impl Read + Send + 'a, reading: &Reading) -> Result<Self> {
        Self::begin(TextReader::new(name, bytes, reading.encoding)?, reading, false)
    }

    /// `bytes` are in `Dialect::SHEET`.
    pub fn of_sheet(bytes: impl Read + Send + 'a, reading: &Reading) -> Result<Self> {
        Self::begin(TextReader::new("", bytes, encoding_rs::UTF_8)?, reading, true)
    }

    fn begin(reader: TextReader<'a>, reading: &Reading, is_sheet: bool) -> Result<Self> {
        let mut chunker = Chunker::new(reader, reading.skip_footer_lines);
        Ok(Self { dialects: header::begin(&mut chunker, reading, is_sheet)?, chunker })
    }

    pub fn bind(self, binder: &Binder) -> Result<TextFile<'a>> {
        let Self { mut chunker, dialects } = self;
        let shape = header::read_shape(&mut chunker, binder, &dialects)?;
        chunker.drops_blank_ending |= shape.width == 1;
        Ok(TextFile { chunker, shape })
    }
}

/// A file read as far as its first row.
pub struct TextFile<'a> {
    pub chunker: Chunker<'a>,
    pub shape: Shape,
}

impl<'a> TextFile<'a> {
    pub fn into_batches(self, columns: &[Column], reading: &Reading, budget: &Budget) -> TextBatches<'a> {
        let Self { chunker, mut shape } = self;
        let is_unnamed = |field: &usize| {
            shape.header.as_ref().and_then(|names| names.get(*field)).is_some_and(|name| name.trim().is_empty())
        };
        TextBatches {
            chunker,
            dialect: shape.dialect,
            pace: Pace::new(budget, columns, shape.binding.overhead_per_row(columns).max(shape.width)),
            blank_fields: shape.binding.extras.iter().map(|(_, field)| *field).filter(is_unnamed).collect(),
            passed_over: shape.passed_over.take(),
            records: Arc::new(Records::new(shape, columns, reading)),
        }
    }
}

pub struct TextBatches<'a> {
    chunker: Chunker<'a>,
    dialect: Dialect,
    pace: Pace,
    /// Those with no name and so far no value, such as a sheet's margin. They are not worth reporting.
    blank_fields: Vec<usize>,
    passed_over: Option<(Chunk, Cause)>,
    records: Arc<Records>,
}

impl<'a> Batches<'a> for TextBatches<'a> {
    fn next(&mut self) -> Result<Option<Job<'a>>> {
        let records = Arc::clone(&self.records);
        if let Some((chunk, cause)) = self.passed_over.take() {
            return Ok(Some(Box::new(move |finisher| records.inspect(&records.prepare(chunk), cause, finisher))));
        }
        let Some(chunk) = self.pace.next(&mut self.chunker, self.dialect)? else {
            return Ok(footer_job(self.chunker.footer.take()));
        };
        self.blank_fields.retain(|field| {
            let mut cells = chunk.split.records.iter().filter_map(|record| chunk.split.fields_of(record).get(*field));
            cells.all(|cell| cell.start() == cell.end())
        });
        Ok(Some(Box::new(move |finisher| records.convert(&records.prepare(chunk), finisher))))
    }

    fn last_job_bytes(&self) -> usize {
        self.pace.last_bytes
    }

    fn mismatch(&self) -> Mismatch {
        let binding = self.records.binding();
        let mut mismatch = binding.mismatch();
        mismatch.ignored.retain(|label| self.blank_fields.iter().all(|field| binding.label(*field) != label));
        mismatch
    }

    fn last_line(&self) -> u64 {
        self.chunker.line()
    }

    fn lines_dropped(&self) -> u64 {
        self.chunker.lines_dropped
    }
}

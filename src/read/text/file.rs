//! Delimited text as a stream of batches. Reading and splitting are serial; typing a chunk can run on any thread.

use std::{io::Read, sync::Arc};

use super::{
    chunks::{Chunk, Chunker},
    decode::TextReader,
    header::{self, Shape},
    records::Records,
};
use crate::{
    error::Result,
    read::{
        batch::{Batches, Job},
        binding::Binder,
        labels::Mismatch,
    },
    table::{Column, Spelling},
    values::{Cause, Dialect},
};

/// Bounds a chunk of very short records, whose arrays are far larger than their text.
const MAX_OVERHEAD_PER_CHUNK: usize = 2 << 20;
const MAX_RECORDS_PER_CHUNK: usize = 16 << 10;

pub struct TextBatches<'a> {
    chunker: Chunker<'a>,
    dialect: Dialect,
    chunk_bytes: usize,
    chunk_records: usize,
    passed_over: Option<(Chunk, Cause)>,
    records: Arc<Records>,
}

/// A file read as far as its first row.
pub struct TextFile<'a> {
    chunker: Chunker<'a>,
    pub shape: Shape,
}

impl<'a> TextFile<'a> {
    pub fn open(name: &str, bytes: impl Read + Send + 'a, binder: &Binder) -> Result<Self> {
        let reading = binder.reading;
        let mut chunker = Chunker::new(TextReader::new(name, bytes, reading.encoding)?, reading.skip_footer_lines);
        let dialects = header::begin(&mut chunker, reading)?;
        let shape = header::read_shape(&mut chunker, binder, &dialects)?;
        chunker.drops_blank_ending |= shape.width == 1;
        Ok(Self { chunker, shape })
    }

    pub fn into_batches(self, columns: &[Column], spelling: &Spelling, chunk_bytes: usize) -> TextBatches<'a> {
        let Self { chunker, mut shape } = self;
        let chunk_records =
            (MAX_OVERHEAD_PER_CHUNK / shape.binding.overhead_per_row().max(1)).clamp(1, MAX_RECORDS_PER_CHUNK);
        let (dialect, passed_over) = (shape.dialect, shape.passed_over.take());
        let records = Arc::new(Records::new(shape, columns, spelling));
        TextBatches { chunker, dialect, chunk_bytes, chunk_records, passed_over, records }
    }
}

impl<'a> Batches<'a> for TextBatches<'a> {
    fn next(&mut self) -> Result<Option<Job<'a>>> {
        let records = Arc::clone(&self.records);
        if let Some((chunk, cause)) = self.passed_over.take() {
            return Ok(Some(Box::new(move |finisher| records.inspect(&chunk, cause, finisher))));
        }
        let Some(chunk) = self.chunker.next(self.dialect, self.chunk_bytes, self.chunk_records)? else {
            return Ok(None);
        };
        // Reading more than the next chunk will take would copy the surplus again and again.
        if chunk.split.records.len() == self.chunk_records {
            self.chunk_bytes = self.chunk_bytes.min(chunk.text.len());
        }
        Ok(Some(Box::new(move |finisher| records.convert(&chunk, finisher))))
    }

    fn mismatch(&self) -> Mismatch {
        self.records.binding().mismatch()
    }

    fn lines_dropped(&self) -> u64 {
        self.chunker.lines_dropped
    }
}

//! The formats that have a row to a line and no header. Each says only how a line is cut into cells.

use std::{borrow::Cow, sync::Arc};

use super::{
    assemble::{Fields, assemble},
    batch::{Batch, Batches, Finisher, Job, footer_job},
    binding::Binding,
    labels::Mismatch,
    rejects::{Evidence, Flagged},
    text::{
        Pace,
        chunks::{Chunk, Chunker},
    },
};
use crate::{
    error::Result,
    memory::Budget,
    table::{Column, Reading, Type},
    values::{Cause, Cells, Dialect, Field, Parser, Typed, json::Piece},
};

/// Cuts the lines of one chunk, in order.
pub type Cut<'a> = Box<dyn FnMut(&str, &mut Row) -> Result<(), Cause> + 'a>;

pub trait LineFormat: Send + Sync {
    fn cutter(&self) -> Cut<'_>;

    /// The line as its sender would see it.
    fn readable<'t>(&self, line: &'t str) -> Cow<'t, str> {
        line.into()
    }

    /// See `Parser::drops_unknown_fields`.
    fn has_reported_unknown_fields(&self, _field: usize, _ty: &Type) -> bool {
        false
    }
}

pub struct LineFile<'a> {
    pub chunker: Chunker<'a>,
    pub format: Box<dyn LineFormat>,
    pub binding: Binding,
}

impl<'a> LineFile<'a> {
    pub fn into_batches(self, columns: &[Column], reading: &Reading, budget: &Budget) -> LineBatches<'a> {
        let Self { chunker, format, binding } = self;
        let cutter = Cutter::new(format, &binding.wanted_fields(), reading);
        LineBatches {
            chunker,
            pace: Pace::new(budget, columns, binding.overhead_per_row(columns) + 8 * cutter.width),
            typing: Arc::new(Typing { cutter, binding, columns: columns.to_vec() }),
        }
    }
}

pub fn is_skipped(line: &str, reading: &Reading) -> bool {
    reading.skip_pattern.as_ref().is_some_and(|pattern| pattern.is_match(line))
}

/// Takes the wanted cells out of lines.
pub struct Cutter {
    format: Box<dyn LineFormat>,
    /// Each field's place in a row, if it is wanted.
    places: Vec<Option<usize>>,
    width: usize,
    reading: Reading,
}

impl Cutter {
    /// `wanted` is in order.
    pub fn new(format: Box<dyn LineFormat>, wanted: &[usize], reading: &Reading) -> Self {
        let fields = wanted.last().map_or(0, |last| last + 1);
        let places = (0..fields).map(|field| wanted.binary_search(&field).ok()).collect();
        Self { format, places, width: wanted.len(), reading: reading.clone() }
    }

    pub fn rows<'a>(&'a self, chunk: &'a Chunk) -> Rows<'a> {
        let mut rows = Rows {
            cutter: self,
            chunk,
            text: String::with_capacity(chunk.text.len()),
            cells: Vec::with_capacity(chunk.split.records.len() * self.width),
            first_cells: Vec::new(),
            records: Vec::new(),
            has_unwanted: Vec::new(),
            unreadable: Vec::new(),
            misshapen: Vec::new(),
            skipped: 0,
        };
        let mut cut = self.format.cutter();
        for (number, record) in (0..).zip(&chunk.split.records) {
            let line = chunk.raw(record);
            if line.trim().is_empty() {
                continue;
            } else if self.reading.skip_pattern.is_some() && is_skipped(&self.format.readable(&line), &self.reading) {
                rows.skipped += 1;
            } else if let Err(cause) = rows.push(number, &line, &mut cut) {
                rows.misshapen.push(Flagged { record: number, column: None, cause });
            }
        }
        rows
    }

    fn place(&self, field: usize) -> Option<usize> {
        self.places.get(field).copied().flatten()
    }
}

/// The cells of one line, as a format fills them in. All start as NULL.
pub struct Row<'a> {
    cutter: &'a Cutter,
    text: &'a mut String,
    cells: &'a mut [Field],
    unreadable: Vec<(usize, Cause)>,
    /// Whether the line has something that no column takes.
    pub has_unwanted: bool,
}

impl Row<'_> {
    /// `read` is called only if the field is wanted. Its error makes the cell bad, and not the whole line.
    #[inline]
    pub fn set<'t>(&mut self, field: usize, read: impl FnOnce() -> Result<Piece<'t>, Cause>) -> Result<(), Cause> {
        let Some(place) = self.cutter.place(field) else {
            self.has_unwanted = true;
            return Ok(());
        };
        if !self.cells[place].has(Field::NULL) {
            return Err(Cause::RepeatedKey);
        }
        match read() {
            Ok((text, flags)) => {
                self.cells[place] = Field::new(self.text.len(), self.text.len() + text.len(), flags);
                self.text.push_str(&text);
            }
            Err(cause) => self.unreadable.push((field, cause)),
        }
        Ok(())
    }
}

/// The lines of a chunk, as rows of cells.
pub struct Rows<'a> {
    cutter: &'a Cutter,
    chunk: &'a Chunk,
    text: String,
    cells: Vec<Field>,
    first_cells: Vec<u32>,
    records: Vec<u32>,
    has_unwanted: Vec<bool>,
    /// The row, the field and the cause of each cell that gave no text.
    unreadable: Vec<(u32, usize, Cause)>,
    misshapen: Vec<Flagged>,
    skipped: u64,
}

impl Rows<'_> {
    fn push(&mut self, record: u32, line: &str, cut: &mut Cut) -> Result<(), Cause> {
        let Self { cutter, text, cells, .. } = self;
        let first = self.records.len() * cutter.width;
        cells.truncate(first);
        cells.resize(first + cutter.width, Field::new(0, 0, Field::NULL));
        let mut row = Row { cutter, text, cells: &mut cells[first..], unreadable: Vec::new(), has_unwanted: false };
        cut(line, &mut row)?;
        let number = self.records.len() as u32;
        self.unreadable.extend(row.unreadable.into_iter().map(|(field, cause)| (number, field, cause)));
        self.has_unwanted.push(row.has_unwanted);
        self.first_cells.push(first as u32);
        self.records.push(record);
        Ok(())
    }

    /// `field` must be a wanted one.
    pub fn cells(&self, field: usize) -> Cells<'_> {
        let fields = self.cutter.place(field).and_then(|place| self.cells.get(place..)).unwrap_or_default();
        Cells { text: &self.text, fields, rows: &self.first_cells, dialect: Dialect::PLAIN }
    }
}

impl Fields for Rows<'_> {
    fn row_count(&self) -> usize {
        self.records.len()
    }

    fn typed(&self, field: usize, parser: Parser, ty: &Type) -> Result<Typed> {
        let drops_unknown_fields = self.cutter.format.has_reported_unknown_fields(field, ty);
        let mut typed = Parser { drops_unknown_fields, ..parser }.parse(self.cells(field), ty);
        typed
            .bad
            .extend(self.unreadable.iter().filter(|(_, of, _)| *of == field).map(|(row, _, cause)| (*row, *cause)));
        Ok(typed)
    }

    fn line(&self, row: usize) -> u64 {
        self.chunk.line(&self.chunk.split.records[self.records[row] as usize])
    }
}

impl Evidence for (&Rows<'_>, &Binding) {
    fn line(&self, record: u32) -> Option<u64> {
        Some(self.0.chunk.line(&self.0.chunk.split.records[record as usize]))
    }

    fn value(&self, record: u32, column: usize) -> Option<String> {
        let (rows, binding) = self;
        let cells = rows.cells(binding.feeds[column].field()?);
        let cell = cells.at(rows.records.binary_search(&record).ok()?);
        (!cell.has(Field::NULL)).then(|| cells.raw(cell).to_owned())
    }

    fn raw(&self, record: u32) -> String {
        let Rows { cutter, chunk, .. } = self.0;
        cutter.format.readable(&chunk.raw(&chunk.split.records[record as usize])).into_owned()
    }

    fn may_be_shifted(&self, _: u32) -> bool {
        false
    }

    fn is_taken_whole(&self, record: u32) -> bool {
        let (rows, binding) = self;
        binding.unknown_fields.is_empty()
            && rows.records.binary_search(&record).is_ok_and(|row| !rows.has_unwanted[row])
    }
}

struct Typing {
    cutter: Cutter,
    binding: Binding,
    columns: Vec<Column>,
}

impl Typing {
    fn convert(&self, chunk: &Chunk, finisher: &Finisher) -> Result<Batch> {
        let spelling = &self.cutter.reading.spelling;
        let mut rows = self.cutter.rows(chunk);
        let flagged = std::mem::take(&mut rows.misshapen);
        let rows_read = (rows.records.len() + flagged.len()) as u64;
        let assembled = assemble(&rows, &self.binding, &self.columns, spelling)?;
        let (record_of_row, evidence) = (|row| rows.records[row as usize], &(&rows, &self.binding));
        let batch = finisher.finish(assembled, record_of_row, flagged, evidence, &self.columns, spelling)?;
        Ok(Batch { rows_read, lines_skipped: rows.skipped, ..batch })
    }
}

pub struct LineBatches<'a> {
    chunker: Chunker<'a>,
    pace: Pace,
    typing: Arc<Typing>,
}

impl<'a> Batches<'a> for LineBatches<'a> {
    fn next(&mut self) -> Result<Option<Job<'a>>> {
        let Some(chunk) = self.pace.next(&mut self.chunker, Dialect::LINES)? else {
            let readable = |(line, text): (u64, String)| (line, self.typing.cutter.format.readable(&text).into_owned());
            return Ok(footer_job(self.chunker.footer.take().map(readable)));
        };
        let typing = Arc::clone(&self.typing);
        Ok(Some(Box::new(move |finisher| typing.convert(&chunk, finisher))))
    }

    fn last_job_bytes(&self) -> usize {
        self.pace.last_bytes
    }

    fn mismatch(&self) -> Mismatch {
        self.typing.binding.mismatch()
    }

    fn last_line(&self) -> u64 {
        self.chunker.line()
    }

    fn lines_dropped(&self) -> u64 {
        self.chunker.lines_dropped
    }
}

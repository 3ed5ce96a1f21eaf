//! Sorts a chunk's records into rows, blank lines and misshapen records, and types the rows.

use std::collections::HashSet;

use super::{chunks::Chunk, header::Shape, split::Record};
use crate::{
    error::Result,
    read::{
        assemble::{Fields, assemble},
        batch::{Batch, Finisher},
        binding::Binding,
        rejects::{Evidence, Flagged},
    },
    table::{Column, Spelling, Type},
    values::{Cause, Cells, Field, Parser, Typed},
};

pub struct Records {
    shape: Shape,
    columns: Vec<Column>,
    spelling: Spelling,
}

enum Kind {
    Row,
    Blank,
    Bad(Cause),
}

impl Records {
    pub fn new(shape: Shape, columns: &[Column], spelling: &Spelling) -> Self {
        let spelling = Spelling { points_may_group: shape.dialect.points_may_group(), ..spelling.clone() };
        Self { shape, columns: columns.to_vec(), spelling }
    }

    pub fn spelling(&self) -> &Spelling {
        &self.spelling
    }

    pub fn binding(&self) -> &Binding {
        &self.shape.binding
    }

    pub fn convert(&self, chunk: &Chunk, finisher: &Finisher) -> Result<Batch> {
        let (rows, mut flagged, blank_lines) = self.sort(chunk);
        let mut assembled = assemble(&rows, self.binding(), &self.columns, &self.spelling)?;
        let grouping = finisher.group(&mut assembled);
        flagged.extend(assembled.bad.iter().map(|cell| Flagged {
            record: rows.records[cell.row as usize],
            column: Some(cell.column),
            cause: cell.cause,
        }));
        let found = finisher.describe(flagged, &rows, &self.columns, &self.spelling);
        Ok(Batch {
            arrays: assembled.arrays,
            grouping,
            found,
            rows_read: chunk.split.records.len() as u64 - blank_lines,
            lines_skipped: blank_lines,
        })
    }

    /// Makes sure that no row is lost among the lines passed over at the top.
    pub fn inspect(&self, chunk: &Chunk, cause: Cause, finisher: &Finisher) -> Result<Batch> {
        let (rows, ..) = self.sort_against(chunk, None);
        let assembled = assemble(&rows, self.binding(), &self.columns, &self.spelling)?;
        let bad: HashSet<u32> = assembled.bad.iter().map(|cell| cell.row).collect();
        let telling: Vec<_> = (self.columns.iter().zip(&self.binding().feeds).zip(&assembled.arrays))
            .filter(|((column, feed), _)| {
                feed.field().is_some() && !column.ty.is_text() && column.ty != Type::Binary && !column.ty.is_nested()
            })
            .map(|(_, array)| array)
            .collect();
        let flagged: Vec<Flagged> = (0..)
            .zip(&rows.records)
            .filter(|(row, _)| !bad.contains(row) && telling.iter().any(|array| array.is_valid(*row as usize)))
            .map(|(_, record)| Flagged { record: *record, column: None, cause })
            .collect();
        let rows_read = flagged.len() as u64;
        let header_lines = u64::from(cause == Cause::RowInHeaderLines);
        let lines_skipped = u64::from(chunk.split.lines).saturating_sub(rows_read.max(header_lines));
        let found = finisher.describe(flagged, &rows, &self.columns, &self.spelling);
        Ok(Batch { found, rows_read, lines_skipped, ..Batch::default() })
    }

    /// The rows, the misshapen records, and how many lines were blank.
    pub fn sort<'c>(&'c self, chunk: &'c Chunk) -> (Rows<'c>, Vec<Flagged>, u64) {
        self.sort_against(chunk, self.shape.header.as_deref())
    }

    /// A repeat of `header` is misshapen.
    fn sort_against<'c>(&'c self, chunk: &'c Chunk, header: Option<&[String]>) -> (Rows<'c>, Vec<Flagged>, u64) {
        let count = chunk.split.records.len();
        let mut rows = Rows {
            chunk,
            binding: self.binding(),
            width: self.shape.width,
            records: Vec::with_capacity(count),
            first_fields: Vec::with_capacity(count),
        };
        let (mut flagged, mut blank_lines) = (Vec::new(), 0);
        for (index, record) in (0..).zip(&chunk.split.records) {
            match self.classify(chunk, record, header) {
                Kind::Row => {
                    rows.records.push(index);
                    rows.first_fields.push(record.first_field);
                }
                Kind::Blank => blank_lines += 1,
                Kind::Bad(cause) => flagged.push(Flagged { record: index, column: None, cause }),
            }
        }
        (rows, flagged, blank_lines)
    }

    #[inline]
    fn classify(&self, chunk: &Chunk, record: &Record, header: Option<&[String]>) -> Kind {
        let width = &self.shape.width;
        let fields = chunk.split.fields_of(record);
        let bytes = |field: &Field| &chunk.text.as_bytes()[field.start()..field.end()];
        let is_empty = |field: &Field| bytes(field).iter().all(|byte| *byte == b' ');
        if record.has_text_after_quote {
            return Kind::Bad(Cause::TextAfterQuote);
        }
        if fields.iter().all(|field| is_empty(field) && !field.has(Field::QUOTED)) {
            let is_row = if fields.len() == 1 { *width == 1 } else { header.is_none() };
            if !is_row {
                return Kind::Blank;
            }
        }
        if fields.len() < *width || !fields[*width..].iter().all(is_empty) {
            return Kind::Bad(Cause::FieldCount { found: fields.len() as u16, expected: *width as u16 });
        }
        // Joined files repeat the byte-order mark too, which leaves the first name's quotes in its text.
        let is_name = |(name, field): (&String, &Field)| {
            bytes(field).len() >= name.len()
                && (chunk.content(*field) == name.as_str()
                    || bytes(field)
                        .strip_prefix("\u{feff}".as_bytes())
                        .is_some_and(|rest| rest == name.as_bytes() || rest == format!("\"{name}\"").as_bytes()))
        };
        match header {
            Some(names) if !names.is_empty() && names.iter().zip(fields).all(is_name) => {
                Kind::Bad(Cause::RepeatedHeader)
            }
            _ => Kind::Row,
        }
    }
}

/// The well-shaped records of a chunk.
pub struct Rows<'a> {
    chunk: &'a Chunk,
    binding: &'a Binding,
    width: usize,
    records: Vec<u32>,
    first_fields: Vec<u32>,
}

impl Rows<'_> {
    pub fn cells(&self, field: usize) -> Cells<'_> {
        let Chunk { text, split, dialect, .. } = self.chunk;
        Cells {
            text,
            fields: split.fields.get(field..).unwrap_or_default(),
            rows: &self.first_fields,
            dialect: *dialect,
        }
    }

    fn record(&self, record: u32) -> &Record {
        &self.chunk.split.records[record as usize]
    }
}

impl Fields for Rows<'_> {
    fn row_count(&self) -> usize {
        self.records.len()
    }

    fn typed(&self, field: usize, parser: Parser, ty: &Type) -> Result<Typed> {
        Ok(parser.parse(self.cells(field), ty))
    }

    fn line(&self, row: usize) -> u64 {
        self.chunk.line(self.record(self.records[row]))
    }
}

impl Evidence for Rows<'_> {
    fn line(&self, record: u32) -> Option<u64> {
        Some(self.chunk.line(self.record(record)))
    }

    fn value(&self, record: u32, column: usize) -> Option<String> {
        let field = self.chunk.split.fields_of(self.record(record))[self.binding.feeds[column].field()?];
        Some(self.chunk.content(field).into_owned())
    }

    fn may_be_shifted(&self, record: u32) -> bool {
        self.record(record).field_count as usize != self.width && !self.is_taken_whole(record)
    }

    fn is_taken_whole(&self, record: u32) -> bool {
        let surplus = self.chunk.split.fields_of(self.record(record)).get(self.width..).unwrap_or_default();
        (self.binding.extras.is_empty() || self.binding.rescues_extras())
            && surplus.iter().all(|field| field.start() == field.end())
    }

    fn raw(&self, record: u32) -> String {
        self.chunk.raw(self.record(record)).to_owned()
    }
}

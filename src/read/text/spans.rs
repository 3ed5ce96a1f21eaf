//! Where the records and fields of a text lie, and the limits on them.

use std::borrow::Cow;

use crate::values::{Dialect, Field};

/// Bounds the memory that one record can take, and how far an unclosed quote is followed.
pub const MAX_RECORD_BYTES: usize = 16 << 20;
/// Far above any table that Athena can query.
pub const MAX_FIELDS: usize = 10_000;

#[derive(Clone, Copy, Debug)]
pub struct Record {
    pub first_field: u32,
    pub field_count: u32,
    pub start: u32,
    /// Before the line end.
    pub end: u32,
    /// Line ends between the start of the text and this record.
    pub lines_before: u32,
    pub has_quotes: bool,
    pub has_text_after_quote: bool,
}

impl Record {
    pub fn raw<'t>(&self, text: &'t str, dialect: Dialect) -> Cow<'t, str> {
        let raw = &text[self.start as usize..self.end as usize];
        if dialect.is_sheet() { raw.replace(char::from(Dialect::TYPED_CELL), "").into() } else { raw.into() }
    }
}

/// Why splitting cannot go past the last record found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    UnclosedQuote,
    RecordTooLong { in_quotes: bool },
    TooManyFields,
}

#[derive(Debug, Default)]
pub struct Split {
    pub fields: Vec<Field>,
    pub records: Vec<Record>,
    /// The length of the whole records, with their line ends.
    pub consumed: usize,
    pub lines: u32,
    pub flaw: Option<Flaw>,
}

impl Split {
    pub fn fields_of(&self, record: &Record) -> &[Field] {
        &self.fields[record.first_field as usize..][..record.field_count as usize]
    }

    /// Makes room for a text whose records are like those so far.
    #[inline(always)]
    pub(super) fn reserve_like_the_first(&mut self, text_length: usize, max_records: usize) {
        let records = (self.records.len() * text_length / self.consumed.max(1)).min(max_records) * 9 / 8;
        self.records.reserve(records);
        self.fields.reserve((records * self.fields.len() / self.records.len().max(1)).min(text_length));
    }
}

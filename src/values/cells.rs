//! A column of text cells waiting to be typed, whether they lie in a chunk or were gathered from elsewhere.

use std::borrow::Cow;

use arrow::buffer::BooleanBuffer;

use super::field::{Dialect, Field, content};
use crate::table::Spelling;

#[derive(Clone, Copy)]
pub struct Cells<'a> {
    pub text: &'a str,
    pub fields: &'a [Field],
    /// Each row's index into `fields`.
    pub rows: &'a [u32],
    pub dialect: Dialect,
}

impl<'a> Cells<'a> {
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Field> + use<'a> {
        let fields = self.fields;
        self.rows.iter().map(move |row| fields[*row as usize])
    }

    #[inline]
    pub fn at(&self, row: usize) -> Field {
        self.fields[self.rows[row] as usize]
    }

    /// Which are not empty, if many of the first are. Finding that with no branch is then quicker than trying each.
    pub fn filled_if_sparse(&self) -> Option<BooleanBuffer> {
        let empty = self.iter().take(32).filter(|field| field.start() == field.end()).count();
        (empty >= 6).then(|| self.filled())
    }

    pub fn filled(&self) -> BooleanBuffer {
        let is_filled = |field: Field| field.start() != field.end();
        let word_of = |rows: &[u32]| {
            (0..).zip(rows).fold(0, |word, (bit, row)| word | u64::from(is_filled(self.fields[*row as usize])) << bit)
        };
        let words: Vec<u64> = self.rows.chunks(64).map(word_of).map(u64::to_le).collect();
        BooleanBuffer::new(words.into(), 0, self.rows.len())
    }

    #[inline]
    pub fn raw(&self, field: Field) -> &'a str {
        &self.text[field.start()..field.end()]
    }

    pub fn content(&self, field: Field) -> Cow<'a, str> {
        content(self.text, field, self.dialect)
    }

    /// The trimmed content of a cell for a column that is not text, or `None` for NULL.
    pub fn value(&self, field: Field, spelling: &Spelling) -> Option<Cow<'a, str>> {
        let raw = self.raw(field).trim();
        let is_marker = || spelling.null_markers.iter().any(|marker| marker == raw || marker == self.raw(field));
        if raw.is_empty() || (!field.has(Field::CANONICAL) && is_marker()) {
            return None;
        }
        Some(match self.content(field) {
            Cow::Borrowed(_) => Cow::Borrowed(raw),
            Cow::Owned(unescaped) => Cow::Owned(unescaped.trim().to_owned()),
        })
    }
}

/// Owns cells that come from somewhere other than a chunk: a nested value, the key, or a line number.
#[derive(Default)]
pub struct Gathered {
    text: String,
    fields: Vec<Field>,
    rows: Vec<u32>,
}

impl Gathered {
    pub fn push(&mut self, text: &str, flags: u32) {
        let start = self.text.len();
        self.text.push_str(text);
        self.rows.push(self.fields.len() as u32);
        self.fields.push(Field::new(start, self.text.len(), flags));
    }

    pub fn push_null(&mut self) {
        self.push("", Field::NULL);
    }

    pub fn count(&self) -> usize {
        self.rows.len()
    }

    pub fn cells(&self, dialect: Dialect) -> Cells<'_> {
        Cells { text: &self.text, fields: &self.fields, rows: &self.rows, dialect }
    }
}

//! Builds a text column. Most cells are short, and a copy of fixed length is quicker than a call to copy a few bytes.

use arrow::{
    array::{NullBufferBuilder, StringArray},
    buffer::OffsetBuffer,
};

const SHORT: usize = 32;

/// Appends the first `length` bytes of `onward`. Bytes after them only make it quicker.
#[inline(always)]
pub fn extend(bytes: &mut Vec<u8>, onward: &[u8], length: usize) {
    match onward.first_chunk::<SHORT>() {
        Some(short) if length <= SHORT => {
            bytes.extend_from_slice(short);
            bytes.truncate(bytes.len() - SHORT + length);
        }
        _ => bytes.extend_from_slice(&onward[..length]),
    }
}

pub struct TextBuilder {
    bytes: Vec<u8>,
    ends: Vec<i32>,
    valid: NullBufferBuilder,
}

impl TextBuilder {
    pub fn new(rows: usize, bytes: usize) -> Self {
        let mut ends = Vec::with_capacity(rows + 1);
        ends.push(0);
        Self { bytes: Vec::with_capacity(bytes + SHORT), ends, valid: NullBufferBuilder::new(rows) }
    }

    #[inline(always)]
    pub fn append(&mut self, onward: &[u8], length: usize) {
        extend(&mut self.bytes, onward, length);
        self.ends.push(self.bytes.len() as i32);
    }

    pub fn append_null(&mut self) {
        self.catch_up();
        self.valid.append_null();
        self.ends.push(self.bytes.len() as i32);
    }

    fn catch_up(&mut self) {
        self.valid.append_n_non_nulls(self.ends.len() - 1 - self.valid.len());
    }

    pub fn finish(mut self) -> StringArray {
        self.catch_up();
        StringArray::new(OffsetBuffer::new(self.ends.into()), self.bytes.into(), self.valid.finish())
    }
}

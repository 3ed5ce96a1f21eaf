//! How much text goes into a chunk, so that its arrays keep within the budget.

use super::{
    chunks::{Chunk, Chunker},
    spans::MAX_RECORD_BYTES,
};
use crate::{
    error::Result,
    memory::{Budget, Ceiling, swelling, too_little_memory},
    table::Column,
    values::Dialect,
};

/// Bounds a chunk of very short records, whose arrays are far larger than their text.
const MAX_OVERHEAD_PER_CHUNK: usize = 2 << 20;
const MAX_RECORDS_PER_CHUNK: usize = 16 << 10;
/// A record is held as text, as an array and as a page before and after compression, beside the record before it.
const COPIES_OF_A_RECORD: usize = 9;

pub struct Pace {
    chunk_bytes: usize,
    chunk_records: usize,
    swelling: usize,
    ceiling: Ceiling,
    pub last_bytes: usize,
}

impl Pace {
    pub fn new(budget: &Budget, columns: &[Column], overhead_per_row: usize) -> Self {
        let chunk_bytes = budget.chunk_bytes_for(columns);
        Self {
            chunk_bytes,
            chunk_records: (MAX_OVERHEAD_PER_CHUNK.max(chunk_bytes) / overhead_per_row.max(1))
                .clamp(1, MAX_RECORDS_PER_CHUNK),
            swelling: swelling(columns),
            ceiling: budget.ceiling,
            last_bytes: 0,
        }
    }

    pub fn next(&mut self, chunker: &mut Chunker, dialect: Dialect) -> Result<Option<Chunk>> {
        let Some(chunk) = chunker.next(dialect, self.chunk_bytes, self.chunk_records)? else { return Ok(None) };
        // Reading more than the next chunk will take would copy the surplus again and again.
        if chunk.split.records.len() == self.chunk_records {
            self.chunk_bytes = self.chunk_bytes.min(chunk.text.len());
        }
        self.last_bytes = chunk.text.len();
        let first = &chunk.split.records[0];
        let length = (first.end - first.start) as usize;
        let bytes = length * COPIES_OF_A_RECORD * self.swelling;
        if !self.ceiling.allows(bytes) {
            // A later record may be longer still.
            let longest = bytes.max(MAX_RECORD_BYTES * COPIES_OF_A_RECORD);
            return Err(
                too_little_memory(longest, &format!("a record of {} KiB", length >> 10)).at_line(chunk.first_line)
            );
        }
        Ok(Some(chunk))
    }
}

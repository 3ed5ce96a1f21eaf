//! The threads and memory that a conversion may use.

use super::spool::Spool;
use crate::table::Column;

/// For work that recurses through a query or a schema. Only the part used takes memory.
pub const DEEP_STACK_BYTES: usize = 64 << 20;

#[derive(Clone)]
pub struct Budget {
    pub threads: usize,
    /// A quarter goes to unfinished pages, a quarter to dictionaries and rows in flight, and half to the spool.
    pub memory: usize,
    /// A chunk, its fields and its arrays should fit one core's cache together.
    pub chunk_bytes: usize,
    pub spool: Spool,
}

impl Budget {
    pub fn new(threads: usize, memory: usize, temporary_folder: std::path::PathBuf) -> Self {
        Self { threads, memory, chunk_bytes: 256 << 10, spool: Spool::new(memory / 2, temporary_folder) }
    }

    /// Very wide tables need longer chunks to repay the cost of an array per column.
    pub fn chunk_bytes_for(&self, columns: &[Column]) -> usize {
        self.chunk_bytes * columns.len().div_ceil(256).clamp(1, 8)
    }

    pub fn chunks_per_run(&self, columns: &[Column]) -> usize {
        (self.memory / 32 / self.chunk_bytes_for(columns)).clamp(1, 8 * self.threads)
    }
}

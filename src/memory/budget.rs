//! The threads and memory that a conversion may use.

use super::spool::Spool;
use crate::{
    error::{Error, Result},
    table::{Column, Type},
};

/// For work that recurses through a query or a schema. Only the part used takes memory.
pub const DEEP_STACK_BYTES: usize = 64 << 20;

/// A function's budget is half its memory, but leaves at least this for the program, its connections and the bytes in flight.
const RESERVED_MEGABYTES: usize = 96;
/// What a function takes before it holds any row.
const IDLE_MEGABYTES: usize = 56;
const MAX_FUNCTION_MEGABYTES: usize = 10_240;
/// For a command, whose machine's memory is not known.
const MIN_COMMAND_CEILING: usize = 1 << 30;

/// The most memory for something that cannot wait on disk, such as one record.
#[derive(Clone, Copy)]
pub struct Ceiling(pub usize);

impl Ceiling {
    /// Lambda kills a function that passes its memory, with no word of why.
    pub fn ensure(self, bytes: usize, what: impl FnOnce() -> String) -> Result<()> {
        if self.allows(bytes) { Ok(()) } else { Err(too_little_memory(bytes, &what())) }
    }

    pub fn allows(self, bytes: usize) -> bool {
        bytes <= self.0
    }
}

/// `bytes` is all that `what` can come to, and not what it had reached, so that the advice works the first time.
pub fn too_little_memory(bytes: usize, what: &str) -> Error {
    let needed = bytes.div_ceil(1 << 20);
    let advice = match ((needed + IDLE_MEGABYTES) * 4).div_ceil(3).next_multiple_of(64) {
        function @ ..=MAX_FUNCTION_MEGABYTES => format!("give the function {function} MB, or the command"),
        _ => "no function has enough, so give the command".to_owned(),
    };
    Error::service(format!("there is too little memory for {what}; {advice} --memory {needed}"))
}

#[derive(Clone)]
pub struct Budget {
    pub threads: usize,
    /// A quarter goes to unfinished pages, a quarter to dictionaries, a third to the spool, and the rest to rows in flight.
    pub memory: usize,
    /// A chunk, its fields and its arrays should fit one core's cache together.
    pub chunk_bytes: usize,
    pub spool: Spool,
    pub ceiling: Ceiling,
}

impl Budget {
    pub fn new(threads: usize, memory: usize, temporary_folder: std::path::PathBuf) -> Self {
        Self {
            threads,
            memory,
            chunk_bytes: 256 << 10,
            spool: Spool::new(spool_share(memory), temporary_folder),
            ceiling: Ceiling(memory.max(MIN_COMMAND_CEILING)),
        }
    }

    pub fn of_function(threads: usize, megabytes: usize, temporary_folder: std::path::PathBuf) -> Self {
        let megabytes = megabytes.max(128);
        let memory = (megabytes / 2).min(megabytes - RESERVED_MEGABYTES) << 20;
        let spool_and_rows_in_flight = memory / 2;
        Self {
            ceiling: Ceiling(((megabytes - IDLE_MEGABYTES) << 20) - spool_and_rows_in_flight),
            ..Self::new(threads, memory, temporary_folder)
        }
    }

    /// What the spool holds before it turns to the disk.
    pub fn spool_bytes(&self) -> usize {
        spool_share(self.memory)
    }

    /// How many ranges of a source are fetched at once. One connection keeps up with a function of one processor.
    pub fn connections(&self) -> usize {
        if self.threads == 1 { 1 } else { (self.memory / (64 << 20)).min(8) }
    }

    /// Very wide tables need longer chunks to repay the cost of an array per column.
    pub fn chunk_bytes_for(&self, columns: &[Column]) -> usize {
        let most = (self.ceiling.0 / (32 << 20)).clamp(8, 32);
        self.chunk_bytes * columns.len().div_ceil(256).clamp(1, most) / swelling(columns)
    }

    pub fn chunks_per_run(&self, columns: &[Column]) -> usize {
        (self.memory / 32 / (self.chunk_bytes_for(columns) * swelling(columns)).max(1)).clamp(1, 8 * self.threads)
    }
}

fn spool_share(memory: usize) -> usize {
    memory / 3
}

/// How many times larger than usual some text can become when typed: `[null,null]` in an array of wide structs.
pub fn swelling(columns: &[Column]) -> usize {
    let repeating = columns.iter().filter(|column| column.ty.contains(Type::is_collection));
    repeating.map(|column| column.ty.leaf_count()).max().unwrap_or(1)
}

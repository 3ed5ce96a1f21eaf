//! What goes into the writer, and what comes out.

use arrow::array::ArrayRef;

use crate::{error::Result, partition::Partition};

/// Some rows of one batch that go to one output.
#[derive(Clone, Copy)]
pub struct Piece<'a> {
    pub output: usize,
    pub arrays: &'a [ArrayRef],
    pub rows: &'a [u32],
}

/// One partition's file.
#[derive(Clone, Debug)]
pub struct DataFile {
    pub partition: Partition,
    pub rows: u64,
}

/// Takes the bytes of each partition's file, in order. Files of different partitions may be written at once.
pub trait Sink: Sync {
    fn append(&self, partition: &Partition, bytes: &[u8]) -> Result<()>;
}

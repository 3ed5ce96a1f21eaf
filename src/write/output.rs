//! What goes into the writer, and what comes out.

use arrow::array::ArrayRef;

use super::facts::LeafFacts;
use crate::{error::Result, partition::Partition};

/// Some rows of one batch that go to one output.
#[derive(Clone, Copy)]
pub struct Piece<'a> {
    pub output: usize,
    pub arrays: &'a [ArrayRef],
    pub rows: &'a [u32],
}

/// One partition's file.
#[derive(Clone, Debug, Default)]
pub struct DataFile {
    pub partition: Partition,
    pub rows: u64,
    /// These two are known once it is closed.
    pub bytes: u64,
    /// Only for leaves that have a field id.
    pub leaves: Vec<LeafFacts>,
}

/// Takes the bytes of each partition's file, in order. Files of different partitions may be written at once.
pub trait Sink: Sync {
    fn append(&self, partition: &Partition, bytes: &[u8]) -> Result<()>;
}

//! How a table splits its rows into files. A target decides; reading and writing only follow.

use arrow::array::ArrayRef;

use crate::{error::Result, values::Cause};

/// The target's name for a set of rows that share a file. Empty for an unpartitioned table.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Partition(String);

impl Partition {
    pub fn named(name: impl Into<String>) -> Self {
        Self(name.into())
    }

    /// Stands for rows that were partitioned in some earlier way.
    pub fn unknown() -> Self {
        Self::named("?/")
    }

    /// Holds cell values.
    pub fn name(&self) -> &str {
        &self.0
    }
}

/// Why a row can be in no partition.
pub struct Unplaceable {
    /// The index of the table's column at fault.
    pub column: usize,
    pub cause: Cause,
}

pub trait Partitioning: Send + Sync {
    /// Given the table's columns, the arrays in which rows must agree to share a partition.
    fn keys(&self, columns: &[ArrayRef]) -> Result<Vec<ArrayRef>>;
    fn partition_of(&self, keys: &[ArrayRef], row: usize) -> Result<Partition, Unplaceable>;

    /// The rows that the table cannot hold in any partition.
    fn unfit_rows(&self, _columns: &[ArrayRef]) -> Vec<(u32, Unplaceable)> {
        Vec::new()
    }
}

/// Puts every row in the same partition.
#[derive(Default)]
pub struct OnePartition(pub Partition);

impl Partitioning for OnePartition {
    fn keys(&self, _: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        Ok(Vec::new())
    }

    fn partition_of(&self, _: &[ArrayRef], _: usize) -> Result<Partition, Unplaceable> {
        Ok(self.0.clone())
    }
}

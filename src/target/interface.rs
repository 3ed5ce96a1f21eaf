//! What loading needs from a table, whatever its kind.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
};

use arrow::array::ArrayRef;
use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    change::{Committed, TableChange},
    holding::{Holding, Rollback},
    permit::Permit,
    stage::Stage,
};
use crate::{
    error::Result,
    partition::Partition,
    table::{Definition, StoredColumn, Uri},
};

/// A table in the catalog, which others may change too. One value serves one change.
#[async_trait(?Send)]
pub trait Table {
    /// For new files of a source that was last modified at `modified`.
    fn stage(&self, source: &Uri, modified: Timestamp) -> Stage<'_>;
    async fn holdings(&self, within: Within<'_>) -> Result<Vec<Holding>>;
    /// Refuses a change that would harm the table, and does what can be done before it. Changes no row.
    async fn prepare(&self, change: &TableChange<'_>) -> Result<()>;
    /// `None` if the permit has passed to another. After `Fault::Unanswered`, a write may yet take effect. Any other
    /// error is a clear refusal, though in Hive some files may have been replaced before it.
    async fn commit(&self, change: &TableChange<'_>, permit: &dyn Permit) -> Result<Option<Committed>>;
    /// Gives the table the further columns and the settings of `grown`, unless it has changed.
    async fn add_columns(&self, grown: &Definition) -> Result<()>;

    /// Reads some columns of all the rows. A partition key of a Hive table comes as text.
    async fn scan(&self, columns: &[usize], visit: Visitor<'_>) -> Result<()>;

    /// Those that the table still showed when its holdings were last read.
    fn rollbacks(&self) -> BTreeSet<Rollback> {
        BTreeSet::new()
    }

    /// Upkeep that is overdue.
    async fn warnings(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Present if each source's rows lie in files of its own.
    fn files(&self) -> Option<&dyn TableFiles> {
        None
    }
}

/// Is given the key of a holding, and the columns of some of its rows.
pub type Visitor<'a> = &'a mut dyn FnMut(&str, &[ArrayRef]) -> Result<()>;

#[derive(Clone, Copy)]
pub enum Within<'a> {
    Table,
    /// The same, and slower, since a file that is listed is not taken to exist.
    TableAsStored(&'a RefCell<RowCounts>),
    Partitions(&'a BTreeSet<Partition>),
}

/// How many rows each source has in the Iceberg files that had to be read for that, as compacted ones must.
///
/// Each is under a hash of the names of the file and its delete files, which never change. So it can be kept as a cache.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RowCounts {
    /// Each source is told by the name of its outputs.
    pub files: BTreeMap<String, BTreeMap<String, u64>>,
}

/// What only a Hive table needs: its files have their own types, and its partitions are registered apart from them.
#[async_trait(?Send)]
pub trait TableFiles {
    /// Those of `keys` that exist.
    async fn find(&self, keys: &[&str]) -> Result<Vec<Holding>>;
    /// The columns of each file, one after another. A file that has gone meanwhile has none.
    async fn columns_in(&self, files: &[Holding]) -> Result<Vec<StoredColumn>>;
    /// Whether Athena reads all of these as the table's types.
    async fn can_read(&self, files: &[Holding]) -> Result<bool>;
    /// `files` are all of the table's.
    async fn inspect(&self, files: &[Holding]) -> Result<Vec<Flaw>>;
    /// Those that can be repaired without harm, as the files are now.
    async fn repairable(&self, flaws: Vec<Flaw>, types_may_differ: bool) -> Result<Vec<Flaw>>;
    async fn repair(&self, repairable: &[Flaw]) -> Result<()>;
}

/// Why Athena does not show a partition's files as they are.
#[derive(Clone, Debug)]
pub struct Flaw {
    pub partition: Partition,
    pub kind: FlawKind,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FlawKind {
    Unregistered,
    /// It is registered with types that Athena may fail to read as the table's.
    OtherTypes,
    /// Its files cannot be shown, for this reason.
    Hidden(&'static str),
    /// It shows the files at this location, which is not where ours would be.
    Elsewhere(String),
}

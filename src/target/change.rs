//! What one commit adds and removes.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    holding::{Commit, Holding, OutputFile},
    stage::Stage,
};
use crate::{
    partition::Partition,
    row_keys::{KeySet, KeyValues},
    table::Uri,
    write::DataFile,
};

pub struct TableChange<'a> {
    pub add: Vec<Addition<'a>>,
    pub remove: &'a Removal,
    pub precautions: Precautions,
}

/// Some of one source's staged files.
pub struct Addition<'a> {
    pub stage: &'a Stage<'a>,
    pub files: &'a [DataFile],
}

/// None of what is being added goes.
#[derive(Default)]
pub struct Removal {
    /// The sources that give up all the rows they had.
    pub sources: Vec<EarlierRows>,
    /// The rows that give way to newer ones, as a rule. Iceberg goes by it, since rows can move meanwhile.
    pub clearing: Option<Arc<Clearing>>,
    /// All that was seen to go for either reason. Hive goes by it, since only files that a record owns may be deleted.
    pub holdings: Vec<Holding>,
}

impl Removal {
    pub fn is_empty(&self) -> bool {
        self.sources.iter().all(|earlier| earlier.is_new) && self.clearing.is_none()
    }
}

pub struct EarlierRows {
    pub source: Uri,
    /// Every file that the source may have.
    pub outputs: Vec<OutputFile>,
    /// Whether it was never loaded, not even in part.
    pub is_new: bool,
}

pub enum Clearing {
    Table(Holders),
    Partitions(BTreeMap<Partition, Holders>),
    Keys {
        /// The indices of those that make a key.
        columns: Vec<usize>,
        keys: Arc<KeySet>,
        /// Those of the rows that replace others.
        values: KeyValues,
    },
}

/// The hashes of the sources whose rows stay.
pub type Holders = BTreeSet<String>;

#[derive(Default)]
pub struct Precautions {
    /// Whether the table may have files that were written for other columns.
    pub types_may_differ: bool,
    /// Partitions whose files are all being rewritten, so that they may take the table's types at once.
    pub may_retype: Arc<BTreeSet<Partition>>,
    /// Whether an earlier commit may have stopped halfway.
    pub follows_cut_short: bool,
    /// Then nothing that a record says of its rows is relied on.
    pub is_forced: bool,
    /// Whether the earlier files are from a release that did not mark the partitions it registered.
    pub may_be_unmarked: bool,
}

#[derive(Default)]
pub struct Committed {
    /// By their keys.
    pub outputs: BTreeMap<String, OutputFile>,
    pub cleared: Cleared,
    pub commit: Option<Commit>,
}

#[derive(Clone, Default)]
pub struct Cleared {
    /// Absent where only files can be counted.
    pub rows: Option<u64>,
    /// The numbers of the keys that had a row.
    pub keys: Vec<u32>,
}

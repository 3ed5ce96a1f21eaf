//! What loading needs from a table, whatever its kind.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use arrow::array::ArrayRef;
use async_trait::async_trait;
use futures::{
    FutureExt,
    future::{LocalBoxFuture, ready},
};
use jiff::Timestamp;

use super::permit::Permit;
use crate::{
    error::{Error, Fault, Result},
    partition::{Partition, Partitioning},
    row_keys::KeySet,
    store::Version,
    table::{Definition, StoredColumn, Uri},
    write::{DataFile, Sink},
};

pub trait Target {
    /// Starts to replace the rows of a source that was last modified at `modified`.
    fn begin(&self, source: &Uri, modified: Timestamp) -> Result<Box<dyn Transaction + '_>>;
}

/// One source's new files, which no reader sees before the commit.
#[async_trait(?Send)]
pub trait Transaction {
    fn partitioning(&self) -> Arc<dyn Partitioning>;
    /// Below the table's location.
    fn key(&self, partition: &Partition) -> String;
    /// Never waits for the network.
    fn sink(&self) -> Box<dyn Sink + Send>;

    /// A sink for another thread, and the work that sends its bytes on. That ends when the sink is dropped.
    fn streaming_sink(&self) -> (Box<dyn Sink + Send>, LocalBoxFuture<'_, Result<()>>) {
        (self.sink(), ready(Ok(())).boxed_local())
    }

    /// Does the slow work that is left once every file is written. Returns a cautious guess at the commit's time.
    async fn seal(&self) -> Result<Duration> {
        Ok(Duration::ZERO)
    }

    /// Refuses a replacement that would harm the table. Changes no row.
    async fn prepare(&self, replacement: &Replacement<'_>) -> Result<()>;
    /// An error is a clear refusal, though some files may have been replaced before it.
    async fn commit(&self, replacement: &Replacement<'_>, permit: &dyn Permit) -> Result<Commit>;
    /// In place of `commit`: adds the files, at once or with the table's next `clear`.
    async fn add(&self, replacement: &Replacement<'_>, permit: &dyn Permit) -> Result<Commit> {
        self.commit(replacement, permit).await
    }

    /// Frees what was not committed.
    async fn discard(&self) {}
}

pub struct Replacement<'a> {
    /// Every file that the source may have, with the ETag of each that was seen.
    pub earlier: &'a [OutputFile],
    pub files: &'a [DataFile],
    pub precautions: &'a Precautions,
}

impl Replacement<'_> {
    /// The keys of the earlier files that `written` does not replace.
    pub fn left_over(&self, written: &[OutputFile]) -> Vec<&str> {
        let kept: BTreeSet<&str> = written.iter().map(|file| file.key.as_str()).collect();
        self.earlier.iter().map(|file| file.key.as_str()).filter(|key| !kept.contains(key)).collect()
    }
}

#[derive(Clone, Default)]
pub struct Precautions {
    /// Whether the table may have files that were written for other columns.
    pub types_may_differ: bool,
    /// Partitions whose files are all being rewritten, so that they may take the table's types at once.
    pub may_retype: Arc<BTreeSet<Partition>>,
    /// Whether an earlier commit may have stopped halfway.
    pub follows_cut_short: bool,
    /// Whether the source was ever loaded, whatever its record lists now.
    pub was_loaded_before: bool,
    /// Then nothing that the record says of its rows is relied on.
    pub is_forced: bool,
    /// Whether the earlier files are from a release that did not mark the partitions it registered.
    pub may_be_unmarked: bool,
}

pub enum Commit<T = Vec<OutputFile>> {
    Committed(T),
    /// The permit has passed to another.
    Conflict,
    /// A write got no answer, and may yet take effect.
    Unknown(Error),
}

impl<T> Commit<T> {
    /// `None` stands for a permit that has passed to another.
    pub fn of(result: Result<Option<T>>) -> Result<Self> {
        match result {
            Ok(Some(done)) => Ok(Self::Committed(done)),
            Ok(None) => Ok(Self::Conflict),
            Err(error) if error.fault == Fault::Unanswered => Ok(Self::Unknown(error)),
            Err(error) => Err(error),
        }
    }
}

/// One of a source's files.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OutputFile {
    /// Below the table's location.
    pub key: String,
    /// Absent until the file is known to be written.
    pub etag: Option<String>,
    pub rows: Option<u64>,
    pub commits: Option<Commits>,
}

impl OutputFile {
    /// Those that would hold so many rows of each partition.
    pub fn counted<'a>(
        transaction: &dyn Transaction,
        partitions: impl Iterator<Item = (&'a Partition, u64)>,
    ) -> Vec<Self> {
        let mut counts: BTreeMap<String, u64> = BTreeMap::new();
        partitions.for_each(|(partition, rows)| *counts.entry(transaction.key(partition)).or_default() += rows);
        counts.into_iter().map(|(key, rows)| Self { rows: Some(rows), ..Self::at(key) }).collect()
    }

    /// One that may or may not exist.
    pub fn at(key: String) -> Self {
        Self { key, etag: None, rows: None, commits: None }
    }
}

/// When a source's rows were written, by an Iceberg table's sequence numbers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Commits {
    pub table_uuid: String,
    /// No file older than this holds a row of any version.
    pub first: i64,
    /// Those of the last version are in no file older than this.
    pub last: i64,
}

/// The rows that give way to newer ones.
pub enum Clearing {
    Table(Holders),
    Partitions(BTreeMap<Partition, Holders>),
    Keys(KeyClearing),
}

/// The hashes of the sources whose rows stay, besides those that are being added.
pub type Holders = BTreeSet<String>;

pub struct KeyClearing {
    pub keys: KeySet,
    /// Whether each is to be cleared, by its number.
    pub is_cleared: Vec<bool>,
    /// For each column of the key, an array with its least and greatest among them. Empty if that is not known.
    pub extremes: Vec<ArrayRef>,
    /// The sources whose rows go whatever their keys.
    pub paths: BTreeSet<String>,
}

impl Clearing {
    pub fn holders_of(&self, partition: &Partition) -> Option<&Holders> {
        match self {
            Self::Table(holders) => Some(holders),
            Self::Partitions(partitions) => partitions.get(partition),
            Self::Keys(_) => None,
        }
    }
}

#[derive(Clone, Default)]
pub struct Cleared {
    /// Absent where only files can be counted.
    pub rows: Option<u64>,
    /// The numbers of the keys that had a row.
    pub keys: Vec<u32>,
    /// For the files that were added with it.
    pub commits: Option<Commits>,
}

/// A file that is in the table now. In an Iceberg table, all the rows of one source, with their count for an ETag.
#[derive(Clone, Debug)]
pub struct TableFile {
    /// Below the table's location.
    pub key: String,
    pub partition: Partition,
    pub version: Version,
    /// The hash of its source, if hivedrop named it.
    pub owner: Option<String>,
    /// The newest Iceberg commit that wrote or rewrote any of it.
    pub commit: Option<i64>,
}

impl TableFile {
    /// Whether it is known to be other than was written. Rows older than their commit were brought back by a rollback.
    pub fn differs_from(&self, written: &OutputFile) -> bool {
        let is_rolled_back =
            self.commit.zip(written.commits.as_ref()).is_some_and(|(commit, commits)| commit < commits.last);
        let etags = written.etag.as_ref().filter(|_| !self.version.etag.is_empty());
        is_rolled_back || etags.is_some_and(|etag| *etag != self.version.etag)
    }

    /// Other writers use names like ours, so only a record makes a file ours. An Iceberg row names its source itself.
    pub fn owned_only_if_in(self, recorded: &Holders) -> Self {
        Self { owner: self.owner.filter(|owner| self.commit.is_some() || recorded.contains(owner)), ..self }
    }

    /// Whether another writer made it, and it may hold rows.
    pub fn is_foreign(&self) -> bool {
        self.owner.is_none() && self.version.size > 0
    }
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

/// A table in the catalog, which others may change too.
#[async_trait(?Send)]
pub trait CatalogTable: Target {
    fn uri(&self, key: &str) -> Uri;
    async fn files(&self) -> Result<Vec<TableFile>>;
    /// Those of `keys` that exist.
    async fn find(&self, keys: &[&str]) -> Result<Vec<TableFile>>;
    fn partition_of(&self, key: &str) -> Partition;
    async fn files_in(&self, partitions: &BTreeSet<Partition>) -> Result<Vec<TableFile>>;
    /// The columns of each file, one after another. A file that has gone meanwhile has none.
    async fn columns_in(&self, files: &[TableFile]) -> Result<Vec<StoredColumn>>;
    /// Whether Athena reads all of these as the table's types.
    async fn can_read(&self, files: &[TableFile]) -> Result<bool>;
    /// `files` are all of the table's.
    async fn inspect(&self, files: &[TableFile]) -> Result<Vec<Flaw>>;
    /// Repairs those flaws that can be repaired without harm, and returns them.
    async fn repair(&self, flaws: &[Flaw], types_may_differ: bool) -> Result<Vec<Flaw>>;
    /// Whether a source's rows can be found in whatever files they have been moved to.
    fn finds_moved_rows(&self) -> bool;
    /// Upkeep that is overdue.
    async fn warnings(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
    /// Gives the table the further columns and the settings of `grown`, unless it has changed.
    async fn add_columns(&self, grown: &Definition) -> Result<()>;
    /// Refuses a clearing that would leave old rows. Changes none. `recorded` are the sources that the ledger knows.
    async fn prepare_clearing(&self, clearing: &Clearing, recorded: &Holders, is_forced: bool) -> Result<()>;
    /// Ends a change in which transactions have added their files.
    async fn clear(&self, clearing: Clearing, permit: &dyn Permit) -> Result<Commit<Cleared>>;
}

//! What loading needs from a table, whatever its kind.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::{
    FutureExt,
    future::{LocalBoxFuture, ready},
};
use jiff::Timestamp;

use super::permit::Permit;
use crate::{
    error::{Error, Result},
    partition::{Partition, Partitioning},
    ports::Version,
    table::{StoredColumn, Uri},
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
    /// Whether the earlier files are from a release that did not mark the partitions it registered.
    pub may_be_unmarked: bool,
}

pub enum Commit {
    Committed(Vec<OutputFile>),
    /// The permit has passed to another.
    Conflict,
    /// A write got no answer, and may yet take effect.
    Unknown(Error),
}

/// One of a source's files.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OutputFile {
    /// Below the table's location.
    pub key: String,
    /// Absent until the file is known to be written.
    pub etag: Option<String>,
    pub rows: Option<u64>,
}

/// A file that is in the table now.
#[derive(Clone, Debug)]
pub struct TableFile {
    /// Below the table's location.
    pub key: String,
    pub partition: Partition,
    pub version: Version,
    /// The hash of its source, if hivedrop named it.
    pub owner: Option<String>,
}

impl TableFile {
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
}

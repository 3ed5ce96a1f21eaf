//! What the ledger knows of one source.

use std::collections::HashSet;

use jiff::Timestamp;

use crate::{
    error::Error,
    report::Counts,
    store::Version,
    table::{StoredColumn, Uri},
    target::OutputFile,
};

/// A rejection is replayed only by the version that made it, since a later one may read the file.
pub const PROGRAM: &str = env!("CARGO_PKG_VERSION");

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LedgerRecord {
    /// Makes every write differ from the last, and so its ETag.
    pub counter: u64,
    /// Lets a writer recognise its own write after an unclear answer.
    pub writer: String,
    pub leased: bool,
    /// Absent in a record that was rebuilt from files whose source is gone.
    pub source: Option<Uri>,
    pub table: String,
    /// Set before the first file is touched. Only a completed publish or removal clears it.
    pub incomplete: bool,
    pub last: Option<LastLoad>,
    /// The version whose rows the table holds, unless `incomplete`.
    pub published: Option<Version>,
    /// Those of the outputs, if known.
    pub columns: Option<Vec<StoredColumn>>,
    /// Every file that may exist.
    pub outputs: Vec<OutputFile>,
    /// Whether a rejects file may exist.
    pub has_rejects: bool,
    pub holding: Option<Holding>,
    /// The sources that were not loaded, because this one holds their rows.
    pub copies: Vec<Uri>,
    /// The source that holds this one's rows.
    pub original: Option<Original>,
    pub follow_ups: Vec<FollowUp>,
    /// Whether the key was in use before `hivedrop.start`, so that another writer's files may hold a version of it.
    pub was_before_start: bool,
    /// The write mode that it was loaded under, unless that is `append`. Then `outputs` also lists those displaced.
    pub mode: Option<String>,
    /// Under `upsert`, the keys of its rows. While it is incomplete, those of each version that the table may hold.
    pub key_files: Vec<KeyFile>,
    /// Whether its last change of rows has yet to be sent to the event bus.
    pub is_unannounced: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyFile {
    pub name: String,
    /// The time of the version that it was made from.
    pub modified: Timestamp,
}

/// The last load that reached its end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LastLoad {
    pub outcome: RecordedOutcome,
    /// Absent if the source was gone.
    pub version: Option<Version>,
    pub fingerprint: String,
    /// Absent in format 1.
    pub rows_stamp: Option<String>,
    /// A hash of the lookup files' keys and ETags, if the table's query has lookups.
    pub lookups: Option<String>,
    /// Absent in format 1.
    pub program: Option<String>,
    /// Whether it ended before the download's checksum could be compared.
    pub is_unverified: bool,
    /// Whether an event from S3 brought it about.
    pub is_by_event: bool,
    pub finished: Timestamp,
    pub counts: Counts,
    pub ignored_columns: Vec<String>,
    pub error: Option<Error>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecordedOutcome {
    Loaded,
    Duplicate,
    /// A newer source had the whole table, so it was not read.
    Superseded,
    Rejected,
    /// By a delete event.
    Removed,
    /// By `hivedrop unload`.
    Unloaded,
    /// Its key was gone, and another has taken its place.
    Moved,
}

/// The content whose rows the outputs hold.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holding {
    /// A hash of the source's bytes, and of the values that its key gives.
    pub content: String,
    /// New with each publish.
    pub publication: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Original {
    pub source: Uri,
    pub content: String,
}

/// Another source that must be looked at because of this one. It is kept here until that is done.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FollowUp {
    pub source: Uri,
    /// The publication whose rows are to go, if the source has moved.
    pub release: Option<String>,
    /// The writer that asked, so that finishing one request never clears a later one.
    pub asked_by: String,
}

impl LedgerRecord {
    pub fn outcome(&self) -> Option<RecordedOutcome> {
        self.last.as_ref().map(|last| last.outcome)
    }

    /// Whether a version of it has a claim on the table, whether or not a newer source beats it.
    pub fn holds_rows(&self) -> bool {
        self.published.is_some() || self.outcome() == Some(RecordedOutcome::Superseded)
    }

    /// In its outputs, as far as they are counted.
    pub fn rows(&self) -> u64 {
        self.outputs.iter().filter_map(|output| output.rows).sum()
    }

    /// Stands for the version that its last load read, if any.
    pub fn last_version_stamp(&self) -> String {
        let version = self.last.as_ref().and_then(|last| last.version.as_ref());
        version.map_or_else(String::new, |version| format!("{} {}", version.etag, version.modified))
    }

    pub fn content(&self) -> Option<&str> {
        self.holding.as_ref().map(|holding| holding.content.as_str())
    }

    /// Adds files to the list, and tells whether any was new to it.
    pub fn list(&mut self, keys: impl IntoIterator<Item = String>) -> bool {
        let mut listed: HashSet<String> = self.outputs.iter().map(|output| output.key.clone()).collect();
        let before = self.outputs.len();
        let new = keys.into_iter().filter(|key| listed.insert(key.clone()));
        self.outputs.extend(new.map(OutputFile::at));
        self.outputs.len() > before
    }
}

//! The ledger's objects other than records, as they are stored.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Says that every file of ours in the table has a record, so that a source with no record has no rows there.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marker {
    /// The time of the newest file that another writer had put in the table.
    pub foreign_until: Option<Timestamp>,
    /// A hash of columns as which every file could be read.
    pub columns: Option<String>,
    /// The write mode that the table's rows follow, unless that is `append`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub write: Option<String>,
}

/// What the hourly check remembers of a table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Watch {
    /// When it first saw the table. It loads no object older than that.
    pub since: Timestamp,
    /// By their hashes, the times of the recent sources that it had too little time for. It does not try those again.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub too_slow: BTreeMap<String, Timestamp>,
}

/// The newest sources of an upsert, so that a new file's load need not read every record.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Newest {
    /// The write mode that ranked them.
    pub mode: Option<String>,
    /// With their times, newest first. No source that has keys and is left out is newer than the last.
    pub sources: Vec<(String, Timestamp)>,
    /// Whether none is left out.
    pub is_whole: bool,
}

/// The sources that may hold the rows of one content. Their own records have the last word.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Holders {
    pub sources: Vec<String>,
    /// Makes every write differ from the last, and so its ETag.
    pub writer: String,
}

/// What `hivedrop accept` was shown.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Acceptance {
    /// The ETags of files that no record owns, by their keys below the table's location.
    pub files: BTreeMap<String, String>,
    /// The locations of partitions that lie outside the table's.
    pub locations: Vec<String>,
    /// The hashes of sources whose outputs are missing, or that are gone and rejected, each with its version, rows stamp and shortfall then.
    pub sources: BTreeMap<String, (String, String, i64)>,
    /// A hash of columns as which all of `files` could be read.
    pub columns: Option<String>,
}

//! A source's rows in a table: as they were written, and as they are found.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{folders, naming};
use crate::{
    partition::Partition,
    store::Version,
    table::{Recipe, Uri},
};

/// One of a source's files. In Iceberg, where compaction moves rows between files, it stands for the rows themselves.
///
/// Records store it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OutputFile {
    /// Below the table's location.
    pub key: String,
    /// Present once a Hive table's file is known to be written.
    pub etag: Option<String>,
    pub rows: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commits: Option<Commits>,
}

/// When a source's rows were written, by an Iceberg table's sequence numbers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Commits {
    pub table_uuid: String,
    /// No file older than this holds a row of any version.
    pub first: i64,
    /// Those of the last version are in no file older than this.
    pub last: i64,
}

/// One of an Iceberg table's, by its sequence number.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Commit {
    pub table_uuid: String,
    pub sequence: i64,
}

/// The commits from `first` to `last`, which the table's present state does not descend from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Rollback {
    pub table_uuid: String,
    pub first: i64,
    pub last: i64,
}

impl Rollback {
    pub fn undid(&self, commit: &Commit) -> bool {
        self.table_uuid == commit.table_uuid && (self.first..=self.last).contains(&commit.sequence)
    }
}

impl OutputFile {
    /// It claims its partition, and no file or row stands for it, since all were erased.
    pub fn is_empty(&self) -> bool {
        self.rows == Some(0)
    }

    /// One that may or may not exist.
    pub fn at(key: String) -> Self {
        Self { key, etag: None, rows: None, commits: None }
    }

    /// Those of `source` that would hold so many rows of each partition.
    pub fn counted<'a>(recipe: &Recipe, source: &Uri, rows: impl Iterator<Item = (&'a Partition, u64)>) -> Vec<Self> {
        let name = naming::file_name(source);
        let mut counts: BTreeMap<String, u64> = BTreeMap::new();
        rows.for_each(|(partition, rows)| {
            *counts.entry(naming::output_key(recipe, partition, &name)).or_default() += rows
        });
        counts.into_iter().map(|(key, rows)| Self { rows: Some(rows), ..Self::at(key) }).collect()
    }

    pub fn partition(&self) -> Partition {
        folders::holding(&self.key)
    }
}

/// What the table has now under one output's key.
#[derive(Clone, Debug)]
pub struct Holding {
    pub key: String,
    pub partition: Partition,
    /// The hash of its source, if hivedrop named it.
    pub owner: Option<String>,
    pub modified: Timestamp,
    pub extent: Extent,
}

#[derive(Clone, Debug)]
pub enum Extent {
    File(Version),
    /// In Iceberg, with the newest commit that wrote or rewrote any of them.
    Rows {
        count: u64,
        commit: i64,
    },
}

impl Holding {
    pub fn new(key: String, modified: Timestamp, extent: Extent) -> Self {
        let owner = naming::parse_file_name(&key).map(|(_, hash)| hash.to_owned());
        Self { partition: folders::holding(&key), key, owner, modified, extent }
    }

    pub fn file(&self) -> Option<&Version> {
        if let Extent::File(version) = &self.extent { Some(version) } else { None }
    }

    pub fn rows(&self) -> Option<u64> {
        if let Extent::Rows { count, .. } = self.extent { Some(count) } else { None }
    }

    /// Athena passes over empty objects, which Hadoop leaves behind.
    pub fn is_empty(&self) -> bool {
        self.file().is_some_and(|version| version.size == 0)
    }

    /// Whether another writer made it, and it may hold rows.
    pub fn is_foreign(&self) -> bool {
        self.owner.is_none() && !self.is_empty()
    }

    /// Changes when it does, as far as can be told without reading it.
    pub fn stamp(&self) -> String {
        match &self.extent {
            Extent::File(version) => version.etag.clone(),
            Extent::Rows { count, .. } => count.to_string(),
        }
    }

    /// Whether it is known to be other than was written. Rows older than their commit were brought back by a rollback.
    pub fn differs_from(&self, written: &OutputFile) -> bool {
        match &self.extent {
            Extent::File(version) => written.etag.as_ref().is_some_and(|etag| *etag != version.etag),
            Extent::Rows { count, commit } => {
                written.rows.is_some_and(|rows| rows != *count)
                    || written.commits.as_ref().is_some_and(|commits| *commit < commits.last)
            }
        }
    }
}

//! The ledger: one JSON record per table and source, which gives a Hive table the commit it lacks.
//!
//! Users keep these records for good. Whatever version 1 has written must stay readable.

use futures::TryStreamExt;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    error::{Error, Result},
    ports::{Store, Version},
    report::Counts,
    table::Uri,
    target::naming::source_hash,
};

pub const FORMAT: u32 = 1;
pub const FOLDER: &str = "_hivedrop/";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    pub format: u32,
    /// Makes every write differ from the last, and so its ETag.
    pub counter: u64,
    /// Lets a writer recognise its own write after an unclear answer.
    pub writer: String,
    pub leased: bool,
    pub source: String,
    pub table: String,
    /// Set before the first file is touched. Only a completed publish or removal clears it.
    pub incomplete: bool,
    /// How the last load that reached its end came out.
    pub last: Option<Ending>,
    /// The version whose rows the table holds, unless `incomplete`.
    pub published: Option<Version>,
    /// Every file that may exist.
    pub outputs: Vec<OutputFile>,
    /// Whether a rejects file may exist.
    pub has_rejects: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ending {
    pub outcome: Verdict,
    /// Absent if the source was gone.
    pub version: Option<Version>,
    pub recipe: String,
    /// A hash of the lookup files' keys and ETags, if the table's query has lookups.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lookups: Option<String>,
    pub finished: Timestamp,
    #[serde(flatten)]
    pub counts: Counts,
    pub ignored_columns: Vec<String>,
    pub error: Option<Error>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Loaded,
    Rejected,
    /// By a delete event.
    Removed,
    /// By `hivedrop unload`.
    Unloaded,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OutputFile {
    /// Below the table's location.
    pub key: String,
    /// Absent until the file is known to be written.
    pub etag: Option<String>,
    pub rows: Option<u64>,
}

impl Record {
    pub fn parse(bytes: &[u8], uri: &Uri) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let unreadable = |error| {
            Error::service(format!("the ledger record {uri} is damaged ({error}); delete it, then run `hivedrop load`"))
        };
        let Versioned { format } = serde_json::from_slice(bytes).map_err(unreadable)?;
        if format > FORMAT {
            return Err(Error::service(format!(
                "the ledger record {uri} has format {format}, from a newer hivedrop; upgrade this one"
            )));
        }
        serde_json::from_slice(bytes).map_err(unreadable)
    }

    /// One line, as Athena's JSON SerDe needs.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut line = serde_json::to_vec(self).expect("a record has only strings and numbers");
        line.push(b'\n');
        line
    }

    /// Adds files to the list, and tells whether any was new to it.
    pub fn list<'a>(&mut self, keys: impl IntoIterator<Item = &'a String>) -> bool {
        let mut listed: std::collections::HashSet<String> =
            self.outputs.iter().map(|output| output.key.clone()).collect();
        let before = self.outputs.len();
        let new = keys.into_iter().filter(|key| listed.insert((*key).clone()));
        self.outputs.extend(new.map(|key| OutputFile { key: key.clone(), etag: None, rows: None }));
        self.outputs.len() > before
    }

    pub fn verdict(&self) -> Option<Verdict> {
        self.last.as_ref().map(|last| last.outcome)
    }
}

/// Where one table's bookkeeping lies: in its own bucket, outside its location.
pub struct Ledger(Uri);

impl Ledger {
    pub fn of(location: &Uri) -> Self {
        Self(Uri::new(&location.bucket, format!("{FOLDER}{}", location.key)))
    }

    pub fn records(&self) -> Uri {
        self.0.join("loads/")
    }

    pub fn record(&self, source: &Uri) -> Uri {
        self.records().join(&format!("{}.json", source_hash(source)))
    }

    pub fn markers(&self) -> Uri {
        self.0.join("waiting/")
    }

    /// Exists while the source waits for a lookup, and holds its address.
    pub fn marker(&self, source: &Uri) -> Uri {
        self.markers().join(&source_hash(source))
    }

    pub fn rejects(&self, source: &Uri) -> Uri {
        self.0.join(&format!("rejects/{}.jsonl", source_hash(source)))
    }
}

/// A small object's bytes and ETag.
pub async fn read_bytes(store: &dyn Store, uri: &Uri) -> Result<Option<(Vec<u8>, String)>> {
    let Some(download) = store.get(uri, None).await? else { return Ok(None) };
    Ok(Some((download.body.try_collect::<Vec<_>>().await?.concat(), download.version.etag)))
}

/// A record and its ETag.
pub async fn read(store: &dyn Store, uri: &Uri) -> Result<Option<(Record, String)>> {
    read_bytes(store, uri).await?.map(|(bytes, etag)| Ok((Record::parse(&bytes, uri)?, etag))).transpose()
}

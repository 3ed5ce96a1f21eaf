//! Where one table's ledger lies, in its own bucket and outside its location, and how its objects are read and written.

use std::collections::BTreeMap;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    record::LedgerRecord,
    side_files::{Acceptance, Holders, Marker, Newest, Watch},
    wire::{FORMAT, WireRecord},
};
use crate::{
    error::{Error, Fault, Result},
    store::{Condition, Object, Store, list_all, read_whole, with_retries},
    table::Uri,
    target::naming::{OWN_FOLDER, source_hash},
};

const CONCURRENT_READS: usize = 32;

/// What was read, with the ETag that a swap needs.
#[derive(Clone, Debug)]
pub struct Stored<T> {
    pub value: T,
    pub etag: String,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    rest: T,
}

pub struct Ledger<'a> {
    pub store: &'a dyn Store,
    folder: Uri,
}

impl<'a> Ledger<'a> {
    pub fn of(store: &'a dyn Store, location: &Uri) -> Self {
        Self { store, folder: Uri::new(&location.bucket, format!("{OWN_FOLDER}{}", location.key)) }
    }

    pub fn record_uri(&self, source: &Uri) -> Uri {
        self.record_uri_by_hash(&source_hash(source))
    }

    pub fn record_uri_by_hash(&self, hash: &str) -> Uri {
        self.folder.join(&format!("loads/{hash}.json"))
    }

    pub fn rejects_uri(&self, source: &Uri) -> Uri {
        self.folder.join(&format!("rejects/{}.jsonl", source_hash(source)))
    }

    /// Where a feed table lies, which holds no files.
    pub fn empty_folder(&self) -> Uri {
        self.folder.join("feed/")
    }

    pub fn folder(&self) -> &Uri {
        &self.folder
    }

    pub async fn has_records(&self) -> Result<bool> {
        Ok(!self.store.list(&self.folder.join("loads/"), None).await?.items.is_empty())
    }

    pub fn waiting_folder(&self) -> Uri {
        self.folder.join("waiting/")
    }

    /// Holds the lease on the whole table, in the form of a record.
    pub fn table_lease_uri(&self) -> Uri {
        self.folder.join("lease.json")
    }

    pub fn key_file_uri(&self, name: &str) -> Uri {
        self.folder.join(&format!("keys/{name}"))
    }

    /// Those of `hashes` that exist.
    pub async fn records(&self, hashes: impl Iterator<Item = String>) -> Result<BTreeMap<String, LedgerRecord>> {
        let read = async |hash: String| {
            Ok(self.record(&self.record_uri_by_hash(&hash)).await?.map(|found| (hash, found.value)))
        };
        stream::iter(hashes)
            .map(read)
            .buffered(CONCURRENT_READS)
            .try_filter_map(async |found| Ok(found))
            .try_collect()
            .await
    }

    pub async fn all_records(&self) -> Result<BTreeMap<String, LedgerRecord>> {
        self.records(self.list_records().await?.into_keys()).await
    }

    /// By their sources' hashes.
    pub async fn list_records(&self) -> Result<BTreeMap<String, Object>> {
        let folder = self.folder.join("loads/");
        let by_hash = |entry: Object| {
            let hash = entry.uri.below(&folder)?.strip_suffix(".json").filter(|hash| !hash.contains('/'))?;
            Some((hash.to_owned(), entry))
        };
        Ok(list_all(self.store, &folder).await?.into_iter().filter_map(by_hash).collect())
    }

    pub async fn record(&self, uri: &Uri) -> Result<Option<Stored<LedgerRecord>>> {
        let Some((bytes, etag)) = read_whole(self.store, uri).await? else { return Ok(None) };
        Ok(Some(Stored { value: Self::parse_record(&bytes, uri)?, etag }))
    }

    pub fn parse_record(bytes: &[u8], uri: &Uri) -> Result<LedgerRecord> {
        parse::<WireRecord>(bytes, uri)?.read().map_err(|error| damaged(uri, &error))
    }

    pub fn record_bytes(record: &LedgerRecord) -> Bytes {
        one_line(&WireRecord::of(record.clone()))
    }

    /// Replaces the object that has `etag`, or none. Returns the new ETag, or `None` if the swap was lost, perhaps to
    /// its own first attempt.
    pub async fn swap(&self, uri: &Uri, etag: Option<&str>, body: Bytes) -> Result<Option<String>> {
        let condition = etag.map_or(Condition::IfAbsent, Condition::IfMatch);
        match with_retries(|| self.store.put(uri, body.clone(), condition)).await {
            Ok(etag) => Ok(Some(etag)),
            Err(error) if error.fault == Fault::Changed => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub async fn marker(&self) -> Result<Option<Stored<Marker>>> {
        self.side_file("complete.json").await
    }

    /// False if another was quicker, who has looked as lately as we have.
    pub async fn write_marker(&self, etag: Option<&str>, marker: &Marker) -> Result<bool> {
        self.swap_side_file("complete.json", etag, marker).await
    }

    pub async fn watch(&self) -> Result<Option<Stored<Watch>>> {
        self.side_file("watch.json").await
    }

    pub async fn swap_watch(&self, etag: Option<&str>, watch: &Watch) -> Result<bool> {
        self.swap_side_file("watch.json", etag, watch).await
    }

    pub async fn newest(&self) -> Result<Option<Stored<Newest>>> {
        self.side_file("newest.json").await
    }

    pub async fn swap_newest(&self, etag: Option<&str>, newest: &Newest) -> Result<bool> {
        self.swap_side_file("newest.json", etag, newest).await
    }

    pub async fn holders(&self, content: &str) -> Result<Option<Stored<Holders>>> {
        self.side_file(&format!("contents/{content}.json")).await
    }

    pub async fn swap_holders(&self, content: &str, etag: Option<&str>, holders: &Holders) -> Result<bool> {
        self.swap_side_file(&format!("contents/{content}.json"), etag, holders).await
    }

    pub async fn acceptance(&self) -> Result<Option<Stored<Acceptance>>> {
        self.side_file("accepted.json").await
    }

    pub async fn swap_acceptance(&self, etag: Option<&str>, acceptance: &Acceptance) -> Result<bool> {
        self.swap_side_file("accepted.json", etag, acceptance).await
    }

    async fn side_file<T: DeserializeOwned>(&self, name: &str) -> Result<Option<Stored<T>>> {
        let uri = self.folder.join(name);
        let Some((bytes, etag)) = read_whole(self.store, &uri).await? else { return Ok(None) };
        Ok(Some(Stored { value: parse(&bytes, &uri)?, etag }))
    }

    async fn swap_side_file(&self, name: &str, etag: Option<&str>, rest: &impl Serialize) -> Result<bool> {
        Ok(self.swap(&self.folder.join(name), etag, one_line(&Versioned { format: FORMAT, rest })).await?.is_some())
    }
}

fn parse<T: DeserializeOwned>(bytes: &[u8], uri: &Uri) -> Result<T> {
    #[derive(Deserialize)]
    struct Format {
        format: u32,
    }
    let Format { format } = serde_json::from_slice(bytes).map_err(|error| damaged(uri, &error))?;
    if format > FORMAT {
        return Err(Error::service(format!(
            "{uri}, in the ledger, has format {format}, from a newer hivedrop; upgrade this one"
        )));
    }
    serde_json::from_slice(bytes).map_err(|error| damaged(uri, &error))
}

fn damaged(uri: &Uri, cause: &dyn std::error::Error) -> Error {
    Error::service(format!("{uri}, in the ledger, is damaged ({cause}); delete it, then run `hivedrop load`"))
}

/// As Athena's JSON SerDe needs.
fn one_line(value: &impl Serialize) -> Bytes {
    let mut line = serde_json::to_vec(value).expect("the ledger has only strings and numbers");
    line.push(b'\n');
    line.into()
}

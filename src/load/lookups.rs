//! The files that a table's query reads whole, and the markers of the sources that wait for them.
//!
//! A load that fails marks its source, then lists the lookups again. An event on a lookup lists the markers. So whichever
//! comes second sees the other, in any order of arrival.

use std::{collections::BTreeSet, sync::Arc};

use futures::{StreamExt, TryStreamExt, stream};
use sha2::{Digest, Sha256};

use super::{
    CONCURRENT_LOADS,
    download::Body,
    ledger::{self, Ledger},
    routing, survey,
};
use crate::{
    error::Result,
    ports::{Condition, Object, Store, list_all},
    read::Input,
    sql::LookupFile,
    sql::check_lookup_size,
    table::{Lookup, Recipe, TableName, Uri},
    target::folders,
    target::naming,
};

pub struct Lookups {
    /// Each file with its table, and its key below that table's location.
    files: Vec<(TableName, String, Object)>,
    /// Changes when any file's content does. Absent for a table with no lookups.
    pub stamp: Option<String>,
}

pub fn holds(lookup: &Lookup, uri: &Uri) -> bool {
    uri.below(&lookup.location).is_some_and(|key| routing::reason_to_pass_over(key, &lookup.reading).is_none())
}

impl Lookups {
    pub async fn list(store: &dyn Store, lookups: &[Lookup]) -> Result<Self> {
        let (mut files, mut hash) = (Vec::new(), Sha256::new());
        for lookup in lookups {
            let listed = list_all(store, &lookup.location).await?;
            // Athena passes over empty objects, which Hadoop leaves behind.
            for file in listed.into_iter().filter(|file| file.version.size > 0 && holds(lookup, &file.uri)) {
                let key = file.uri.below(&lookup.location).unwrap_or_default().to_owned();
                hash.update(
                    serde_json::json!([lookup.name.to_string(), key, file.version.etag, lookup.location.to_string()])
                        .to_string(),
                );
                files.push((lookup.name.clone(), key, file));
            }
        }
        Ok(Self { files, stamp: (!lookups.is_empty()).then(|| hex::encode(&hash.finalize()[..16])) })
    }

    /// Reads the versions that were listed, or fails with `Fault::Changed`.
    pub async fn fetch(&self, store: &dyn Store) -> Result<Arc<[LookupFile]>> {
        check_lookup_size(self.files.iter().map(|(.., file)| file.version.size).sum())?;
        let fetch = async |(table, key, Object { uri, version }): &(TableName, String, Object)| {
            let bytes = Body::of(store, uri, version.clone()).gather(usize::MAX).await;
            let input = Input { key: key.clone(), path: uri.to_string(), modified: version.modified };
            Ok(LookupFile {
                table: table.clone(),
                input,
                bytes: bytes.map_err(|error| folders::hide_values(key, error))?,
            })
        };
        let files = stream::iter(&self.files).map(fetch).buffered(CONCURRENT_LOADS);
        files.try_collect::<Vec<_>>().await.map(Arc::from)
    }
}

pub async fn mark_waiting(store: &dyn Store, recipe: &Recipe, source: &Uri) -> Result<()> {
    let marker = Ledger::of(&recipe.location).marker(source);
    store.put(&marker, source.to_string().into(), Condition::Always).await.map(drop)
}

pub async fn clear_waiting(store: &dyn Store, recipe: &Recipe, source: &Uri) -> Result<()> {
    let marker = Ledger::of(&recipe.location).marker(source);
    store.delete(&marker.bucket, std::slice::from_ref(&marker.key)).await
}

/// The sources that a changed lookup concerns: those that wait, then under `reload` those with a record.
pub async fn dependents(store: &dyn Store, recipe: &Recipe) -> Result<Vec<Uri>> {
    let markers = list_all(store, &Ledger::of(&recipe.location).markers()).await?;
    let read = async |marker: &Object| {
        let found = ledger::read_bytes(store, &marker.uri).await?;
        Ok(found.and_then(|(bytes, _)| String::from_utf8(bytes).ok()?.parse::<Uri>().ok()))
    };
    let waiting = stream::iter(&markers).map(read).buffered(CONCURRENT_LOADS);
    let waiting: Result<BTreeSet<Uri>> = waiting.try_filter_map(async |source| Ok(source)).try_collect().await;
    let (waiting, mut recorded) = (waiting?, Vec::new());
    if recipe.reloads_on_lookup_change() {
        let records = survey::records(store, &recipe.location).await?;
        for source in list_all(store, &recipe.source).await?.into_iter().filter(|source| !waiting.contains(&source.uri))
        {
            recorded.extend(
                records.get(&naming::source_hash(&source.uri)).map(|record| (record.version.modified, source.uri)),
            );
        }
        // Oldest record first, so that a run which resumes another starts with what that one left.
        recorded.sort();
    }
    Ok(waiting.into_iter().chain(recorded.into_iter().map(|(_, source)| source)).collect())
}

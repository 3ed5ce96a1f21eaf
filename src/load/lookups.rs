//! The files that a table's query reads whole, and the notes of the sources that wait for them.
//!
//! A load that fails leaves a note, then lists the lookups again. An event on a lookup lists the notes. So whichever
//! comes second sees the other, in any order of arrival.

use std::{collections::BTreeSet, sync::Arc};

use futures::{StreamExt, TryStreamExt, stream};
use sha2::{Digest, Sha256};

use super::{ledger::Ledger, loader::CONCURRENT_LOADS};
use crate::{
    error::Result,
    read::Input,
    sql::{LookupFile, check_lookup_size},
    store::{Body, Condition, Object, Store, list_all, read_whole, with_retries},
    table::{Lookup, Recipe, TableName, Uri},
    target::naming::source_hash,
};

pub struct Lookups {
    /// Each file with its table, and its key below that table's location.
    files: Vec<(TableName, String, Object)>,
    /// Changes when any file's content does. Absent for a table with no lookups.
    pub stamp: Option<String>,
}

impl Lookups {
    pub async fn list(store: &dyn Store, lookups: &[Lookup]) -> Result<Self> {
        let mut files = Vec::new();
        let mut hash = Sha256::new();
        for lookup in lookups {
            let listed = list_all(store, &lookup.location).await?;
            // Athena passes over empty objects, which Hadoop leaves behind.
            for file in listed.into_iter().filter(|file| file.version.size > 0 && lookup.holds(&file.uri)) {
                let key = file.uri.key[lookup.location.key.len()..].to_owned();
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
            let bytes = Body::of(store, uri, version.clone()).gather(usize::MAX).await?;
            let input = Input { key: key.clone(), path: uri.to_string(), modified: version.modified };
            Ok(LookupFile { table: table.clone(), input, bytes })
        };
        let files = stream::iter(&self.files).map(fetch).buffered(CONCURRENT_LOADS);
        files.try_collect::<Vec<_>>().await.map(Arc::from)
    }
}

/// Exists while the source waits for a lookup, and holds its address.
fn note_uri(ledger: &Ledger, source: &Uri) -> Uri {
    ledger.waiting_folder().join(&source_hash(source))
}

pub async fn note_waiting(ledger: &Ledger<'_>, source: &Uri) -> Result<()> {
    let note = note_uri(ledger, source);
    with_retries(|| ledger.store.put(&note, source.to_string().into(), Condition::Always)).await.map(drop)
}

/// Makes one attempt.
pub async fn clear_waiting(ledger: &Ledger<'_>, source: &Uri) -> Result<()> {
    let note = note_uri(ledger, source);
    ledger.store.delete(&note.bucket, &[note.key]).await
}

/// The sources that a changed lookup concerns: those that wait, then under `reload` those with a record.
pub async fn dependents(store: &dyn Store, recipe: &Recipe) -> Result<Vec<Uri>> {
    let ledger = Ledger::of(store, &recipe.location);
    let notes = list_all(store, &ledger.waiting_folder()).await?;
    let mut texts = stream::iter(&notes).map(|note| read_whole(store, &note.uri)).buffered(CONCURRENT_LOADS);
    let mut waiting = BTreeSet::new();
    while let Some(found) = texts.try_next().await? {
        waiting.extend(found.and_then(|(bytes, _)| str::from_utf8(&bytes).ok()?.parse::<Uri>().ok()));
    }
    let mut recorded = Vec::new();
    if recipe.reloads_on_lookup_change() {
        let records = ledger.list_records().await?;
        for source in list_all(store, &recipe.source).await? {
            if let Some(record) = records.get(&source_hash(&source.uri))
                && !waiting.contains(&source.uri)
            {
                recorded.push((record.version.modified, source.uri));
            }
        }
        // Oldest record first, so that a run which resumes another starts with what that one left.
        recorded.sort();
    }
    Ok(waiting.into_iter().chain(recorded.into_iter().map(|(_, source)| source)).collect())
}

//! The files that a table's query reads whole, and the notes of the sources that wait for them.
//!
//! A load that fails leaves a note, then lists the lookups again. An event on a lookup lists the notes. So whichever
//! comes second sees the other, in any order of arrival.

use std::{collections::BTreeSet, sync::Arc};

use sha2::{Digest, Sha256};

use super::context::Context;
use crate::{
    error::Result,
    ledger::{Ledger, changed, checkpoint},
    load::plan::{Action, Facts, Intent, Member, Presence},
    read::Input,
    sql::{LookupFile, check_lookup_size},
    store::{Body, Object, Store, each, list_all, read_whole},
    table::{Lookup, Recipe, TableName, Uri},
    target::naming::source_hash,
};

#[derive(Default)]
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
        each(&self.files, fetch).await.map(Arc::from)
    }
}

/// Exists while the source waits for a lookup, and holds its address.
pub fn note_uri(ledger: &Ledger, source: &Uri) -> Uri {
    ledger.waiting_folder().join(&source_hash(source))
}

/// Keeps the notes of a change's members. Fails with `Fault::Changed` if a lookup that they wait for has changed already.
pub async fn follow(context: &Context<'_>, facts: &Facts, has_failed: bool) -> Result<()> {
    let Context { recipe, ledger, .. } = context;
    let mut has_noted = false;
    for Member { source, request, action, read, .. } in &facts.members {
        let is_rejected = read.as_ref().is_some_and(|read| read.conversion.error.is_some() && read.held_for.is_empty());
        if source.is_present() && (has_failed || is_rejected || matches!(action, Action::Replay | Action::Refuse(_))) {
            ledger.put(&note_uri(ledger, &source.uri), source.uri.to_string().into()).await?;
            has_noted = true;
        } else if source.presence == Presence::Gone && request.intent == Intent::DependencyChanged {
            ledger.delete([note_uri(ledger, &source.uri)]).await?;
        }
    }
    let has_changed = has_noted && Lookups::list(ledger.store, recipe.lookups()).await?.stamp != facts.lookups;
    if has_changed { Err(changed("a lookup")) } else { Ok(()) }
}

/// The sources that a changed lookup concerns: those that wait, then under `reload` those with a record.
pub async fn dependents(store: &dyn Store, recipe: &Recipe) -> Result<Vec<Uri>> {
    let ledger = Ledger::of(store, &recipe.location);
    let notes = list_all(store, &ledger.waiting_folder()).await?;
    let texts = each(&notes, |note| read_whole(store, &note.uri)).await?.into_iter().flatten();
    let waiting: BTreeSet<Uri> = texts.filter_map(|(bytes, _)| str::from_utf8(&bytes).ok()?.parse().ok()).collect();
    let mut recorded = Vec::new();
    if recipe.reloads_on_lookup_change() {
        let records = checkpoint::list(&ledger).await?;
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

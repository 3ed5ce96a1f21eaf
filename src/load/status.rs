//! Compares a table's sources, ledger and files, to tell what has landed and what needs attention.

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;

use super::{
    ledger::{Ledger, Record, Verdict},
    lookups::Lookups,
    routing::Listing,
    survey::{Survey, is_within},
};
use crate::{
    error::{Error, Result},
    ports::{Object, Store, Version},
    table::{OnDelete, Recipe, Uri},
    target::naming,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Loaded,
    Unloaded,
    Removed,
    Stale,
    Rejected,
    Incomplete,
    MissingOutputs,
    NeverLoaded,
    SameBytes,
    Unowned,
    Unreadable,
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::Loaded => "loaded",
            Self::Unloaded => "unloaded",
            Self::Removed => "removed",
            Self::Stale => "stale",
            Self::Rejected => "rejected",
            Self::Incomplete => "incomplete",
            Self::MissingOutputs => "missing outputs",
            Self::NeverLoaded => "never loaded",
            Self::SameBytes => "same bytes",
            Self::Unowned => "unowned",
            Self::Unreadable => "unreadable",
        }
    }

    pub fn needs_attention(self) -> bool {
        !matches!(self, Self::Loaded | Self::Unloaded | Self::Removed)
    }

    /// Whether `hivedrop load` would convert the source.
    pub fn is_due(self) -> bool {
        matches!(self, Self::Stale | Self::Incomplete | Self::NeverLoaded)
    }
}

#[derive(Clone, Debug)]
pub struct Entry {
    /// A source, or a file that no record owns.
    pub uri: Uri,
    pub state: State,
    /// Absent if the source is gone.
    pub uploaded: Option<Timestamp>,
    pub finished: Option<Timestamp>,
    /// The rows that the table holds from it, if known.
    pub rows: Option<u64>,
    pub rows_rejected: u64,
    pub files: usize,
    pub rejects: Option<Uri>,
    pub note: Option<String>,
    pub error: Option<Error>,
}

impl Entry {
    fn new(uri: Uri, state: State, version: Option<&Version>) -> Self {
        let uploaded = version.map(|version| version.modified);
        Self {
            uri,
            state,
            uploaded,
            finished: None,
            rows: None,
            rows_rejected: 0,
            files: 0,
            rejects: None,
            note: None,
            error: None,
        }
    }
}

/// The entries within `scope` that were uploaded or loaded at `since` or later, oldest first.
pub async fn entries(
    store: &dyn Store,
    listing: &Listing,
    recipe: &Recipe,
    scope: Option<&Uri>,
    since: Timestamp,
) -> Result<Vec<Entry>> {
    let survey = Survey::take(store, listing, recipe, scope).await?;
    let is_recent = |object: Option<&Object>| object.is_some_and(|object| object.version.modified >= since);
    let one_source = scope
        .map(naming::source_hash)
        .filter(|hash| survey.sources.contains_key(hash) || survey.records.contains_key(hash));
    let is_wanted = |hash: &str| {
        one_source.as_ref().is_none_or(|only| only == hash)
            && (is_recent(survey.records.get(hash)) || is_recent(survey.sources.get(hash)))
    };
    let records = survey.read_records(store, |hash, _| is_wanted(hash)).await?;
    let judge = Judge { recipe, survey: &survey, lookups: Lookups::list(store, recipe.lookups()).await?.stamp };

    let mut entries = Vec::new();
    for hash in survey.sources.keys().chain(records.keys()).filter(|hash| is_wanted(hash)).collect::<BTreeSet<_>>() {
        let source = survey.sources.get(hash);
        entries.extend(match records.get(hash) {
            Some(Ok(record)) => record.source.parse().ok().map(|uri| judge.recorded(uri, hash, record)),
            Some(Err(error)) => {
                let entry = Entry::new(
                    source.unwrap_or(&survey.records[hash]).uri.clone(),
                    State::Unreadable,
                    source.map(|source| &source.version),
                );
                Some(Entry { error: Some(error.clone()), ..entry })
            }
            None => source.map(|source| judge.unrecorded(source, hash)),
        });
    }
    entries.retain(|entry| scope.is_none_or(|scope| is_within(&entry.uri, scope)));
    mark_copies(&mut entries, &survey);
    if scope.is_none() {
        let is_orphan = |hash: &&String| !survey.records.contains_key(*hash) && !survey.sources.contains_key(*hash);
        let orphans = survey.files.iter().filter(|(hash, _)| is_orphan(hash)).flat_map(|(_, files)| files);
        entries.extend(orphans.chain(&survey.foreign_files).filter(|file| is_recent(Some(file))).map(|file| Entry {
            note: Some("Athena reads this file, but no record owns it".into()),
            ..Entry::new(file.uri.clone(), State::Unowned, Some(&file.version))
        }));
    }
    entries.sort_by(|a, b| (a.uploaded.or(a.finished), &a.uri).cmp(&(b.uploaded.or(b.finished), &b.uri)));
    Ok(entries)
}

struct Judge<'a> {
    recipe: &'a Recipe,
    survey: &'a Survey,
    lookups: Option<String>,
}

impl Judge<'_> {
    fn unrecorded(&self, source: &Object, hash: &str) -> Entry {
        let entry = Entry::new(source.uri.clone(), State::NeverLoaded, Some(&source.version));
        match self.survey.files.get(hash) {
            Some(files) => Entry {
                state: State::Stale,
                files: files.len(),
                note: Some("its ledger record is lost".into()),
                ..entry
            },
            None => entry,
        }
    }

    fn recorded(&self, uri: Uri, hash: &str, record: &Record) -> Entry {
        let version = self.survey.sources.get(hash).map(|source| &source.version);
        let files = self.survey.files.get(hash).map_or(&[][..], Vec::as_slice);
        let etags: HashMap<&str, &String> = files
            .iter()
            .filter_map(|file| Some((file.uri.below(&self.recipe.location)?, &file.version.etag)))
            .collect();
        let is_there = |key: &str, etag: Option<&String>| {
            etags.get(key).is_some_and(|found| etag.is_none_or(|etag| etag == *found))
        };
        let missing = record.outputs.iter().filter(|output| !is_there(&output.key, output.etag.as_ref())).count();
        let unlisted = files.len()
            - record.outputs.iter().filter(|output| etags.contains_key(output.key.as_str())).count().min(files.len());
        let (state, note) = self.state(&uri, record, version, missing, unlisted);
        let last = record.last.as_ref();
        Entry {
            finished: last.map(|last| last.finished),
            rows: record.outputs.iter().map(|output| output.rows).sum::<Option<u64>>().filter(|_| !record.incomplete),
            rows_rejected: last.map_or(0, |last| last.counts.rows_rejected),
            files: files.len(),
            rejects: record.has_rejects.then(|| Ledger::of(&self.recipe.location).rejects(&uri)),
            note,
            error: last
                .and_then(|last| last.error.clone())
                .filter(|_| matches!(state, State::Rejected | State::Incomplete)),
            ..Entry::new(uri, state, version)
        }
    }

    fn state(
        &self,
        uri: &Uri,
        record: &Record,
        version: Option<&Version>,
        missing: usize,
        unlisted: usize,
    ) -> (State, Option<String>) {
        let told = |state, note: &str| (state, Some(note.to_owned()));
        if record.incomplete {
            return told(
                State::Incomplete,
                if record.leased { "a load is running, or died" } else { "a load was cut short" },
            );
        }
        let Some(last) = &record.last else { return (State::NeverLoaded, None) };
        match last.outcome {
            _ if version.is_some() && last.version.as_ref() != version => {
                told(State::Stale, "a newer version has been uploaded")
            }
            _ if unlisted > 0 => told(State::Stale, "it has files that its record does not list"),
            Verdict::Removed => (State::Removed, None),
            Verdict::Unloaded => (State::Unloaded, None),
            _ if version.is_some() && last.recipe != self.recipe.fingerprint => {
                told(State::Stale, "the table has changed since")
            }
            _ if version.is_some() && last.lookups != self.lookups => told(State::Stale, "a lookup has changed since"),
            Verdict::Rejected => {
                (State::Rejected, record.published.as_ref().map(|_| "an earlier version's rows remain".into()))
            }
            Verdict::Loaded if missing > 0 => told(
                State::MissingOutputs,
                &format!("{missing} of {} files are gone or replaced", record.outputs.len()),
            ),
            Verdict::Loaded if version.is_some() => (State::Loaded, None),
            Verdict::Loaded if uri.below(&self.recipe.source).is_none() => {
                told(State::Loaded, "it is outside the table's source folder")
            }
            Verdict::Loaded if self.recipe.on_delete == OnDelete::Remove => {
                told(State::Loaded, "the source is gone, perhaps by expiry")
            }
            Verdict::Loaded => told(State::Loaded, "the source is gone"),
        }
    }
}

/// The same file under two keys is loaded twice. The later upload is the one marked.
fn mark_copies(entries: &mut [Entry], survey: &Survey) {
    let mut originals: HashMap<&str, &Object> = HashMap::new();
    for (_, source) in survey.sources.iter().filter(|(hash, _)| survey.files.contains_key(*hash)) {
        let original = originals.entry(&source.version.etag).or_insert(source);
        *original = std::cmp::min_by_key(*original, source, |source| (source.version.modified, source.uri.clone()));
    }
    for entry in entries.iter_mut().filter(|entry| entry.state == State::Loaded && entry.files > 0) {
        let original = survey
            .sources
            .get(&naming::source_hash(&entry.uri))
            .and_then(|source| originals.get(source.version.etag.as_str()));
        if let Some(original) = original.filter(|original| original.uri != entry.uri) {
            (entry.state, entry.note) = (State::SameBytes, Some(format!("same bytes as {}", original.uri)));
        }
    }
}

//! What listings tell of a table: its sources, its files and its ledger records, joined by the hash in their names.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};

use super::{
    CONCURRENT_LOADS,
    ledger::{self, Ledger, Record},
    routing::{self, Listing},
};
use crate::{
    error::Result,
    ports::{Object, Store, list_all},
    table::{Recipe, Uri},
    target::naming,
};

pub struct Survey {
    /// By hash, as are the others.
    pub sources: BTreeMap<String, Object>,
    pub files: BTreeMap<String, Vec<Object>>,
    pub records: BTreeMap<String, Object>,
    /// Files in the table that hivedrop did not name.
    pub foreign_files: Vec<Object>,
}

/// Whether `uri` is `scope` itself, or in the folder of that name.
pub fn is_within(uri: &Uri, scope: &Uri) -> bool {
    uri == scope || uri.below(&scope.clone().into_folder()).is_some()
}

impl Survey {
    /// Only the sources are limited to `scope`.
    pub async fn take(store: &dyn Store, listing: &Listing, recipe: &Recipe, scope: Option<&Uri>) -> Result<Self> {
        let prefix = scope.filter(|scope| scope.below(&recipe.source).is_some()).unwrap_or(&recipe.source);
        // Files are listed before records, and a record lists a file before it exists, so none seems unowned by a race.
        let (mut sources, files) = futures::try_join!(list_all(store, prefix), list_all(store, &recipe.location))?;
        sources.retain(|Object { uri, .. }| {
            scope.is_none_or(|scope| is_within(uri, scope))
                && !listing.is_own(uri)
                && routing::reason_to_skip(recipe, uri).is_none()
        });
        let mut survey = Self {
            sources: sources.into_iter().map(|source| (naming::source_hash(&source.uri), source)).collect(),
            files: BTreeMap::new(),
            records: records(store, &recipe.location).await?,
            foreign_files: Vec::new(),
        };
        for file in files.into_iter().filter(|file| file.uri.below(&recipe.location).is_some_and(routing::is_visible)) {
            match naming::parse_file_name(&file.uri.key) {
                Some((_, hash)) => survey.files.entry(hash.to_owned()).or_default().push(file),
                None => survey.foreign_files.push(file),
            }
        }
        Ok(survey)
    }

    /// The keys of one source's files, below the table's location.
    pub fn file_keys(&self, hash: &str, location: &Uri) -> Vec<String> {
        self.files
            .get(hash)
            .into_iter()
            .flatten()
            .filter_map(|file| file.uri.below(location))
            .map(str::to_owned)
            .collect()
    }

    /// Reads the records that `is_wanted` picks by hash and listing entry.
    pub async fn read_records(
        &self,
        store: &dyn Store,
        is_wanted: impl Fn(&str, &Object) -> bool,
    ) -> Result<BTreeMap<String, Result<Record>>> {
        let read = async |(hash, entry): (&String, &Object)| {
            let found = ledger::read_bytes(store, &entry.uri).await?;
            Ok(found.map(|(bytes, _)| (hash.clone(), Record::parse(&bytes, &entry.uri))))
        };
        let wanted = stream::iter(self.records.iter().filter(|(hash, entry)| is_wanted(hash, entry)));
        wanted.map(read).buffered(2 * CONCURRENT_LOADS).try_filter_map(async |found| Ok(found)).try_collect().await
    }
}

pub async fn records(store: &dyn Store, location: &Uri) -> Result<BTreeMap<String, Object>> {
    let folder = Ledger::of(location).records();
    let by_hash = |entry: Object| {
        Some((entry.uri.below(&folder)?.strip_suffix(".json").filter(|hash| !hash.contains('/'))?.to_owned(), entry))
    };
    Ok(list_all(store, &folder).await?.into_iter().filter_map(by_hash).collect())
}

/// The keys of one source's files, found without the ledger.
pub async fn files_of(store: &dyn Store, location: &Uri, source: &Uri) -> Result<Vec<String>> {
    let ending = format!("-{}.parquet", naming::source_hash(source));
    let files = list_all(store, location).await?;
    Ok(files
        .iter()
        .filter_map(|file| file.uri.below(location))
        .filter(|key| key.ends_with(&ending))
        .map(str::to_owned)
        .collect())
}

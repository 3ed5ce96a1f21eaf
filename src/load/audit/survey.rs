//! What listings tell of a whole table: its sources, holdings and records, joined by the hash in their names.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
};

use jiff::Timestamp;

use crate::{
    catalog::Listing,
    error::{Error, Result},
    ledger::{
        Acceptance, Ledger, Marker, Record, Stored, Upload, Watch,
        checkpoint::{self, Listed, Upkeep},
        missed,
    },
    load::{
        loader::Loader,
        plan::{Action, SourceFacts},
        run::lookups::Lookups,
    },
    store::{Object, list_all},
    table::{Recipe, Uri},
    target::{Flaw, Holding, OutputFile, Rollback, RowCounts, Table, Within, naming::source_hash},
};

/// Which of a table's sources are wanted.
#[derive(Clone, Default)]
pub struct Scope {
    /// One source, or a folder.
    pub uri: Option<Uri>,
    /// Only those uploaded or loaded at this time or later.
    pub since: Option<Timestamp>,
}

impl Scope {
    pub fn is_recent(&self, time: Timestamp) -> bool {
        self.since.is_none_or(|since| time >= since)
    }

    pub fn holds(&self, source: &Uri) -> bool {
        self.uri.as_ref().is_none_or(|uri| source.is_within(uri))
    }
}

pub struct Survey<'a> {
    pub recipe: &'a Recipe,
    pub table: Box<dyn Table + 'a>,
    pub ledger: Ledger<'a>,
    pub scope: Scope,
    /// The objects within the scope's folder that are sources, or would be but for their age. By hash, as are the others.
    pub objects: BTreeMap<String, Object>,
    /// Those that no table takes.
    pub unrouted: Vec<Object>,
    /// All of the table's, in the order of their owners.
    pub holdings: Vec<Holding>,
    /// Present if they differ from those in the ledger.
    pub new_row_counts: Option<RowCounts>,
    pub flaws: Vec<Flaw>,
    pub listed_records: Listed,
    pub acceptance: Stored<Acceptance>,
    pub marker: Stored<Marker>,
    pub lookups: Lookups,
    pub missed: Vec<Upload>,
    pub watch: Stored<Watch>,
    /// Those that the table shows, and those that the hourly check has seen.
    pub rollbacks: BTreeSet<Rollback>,

    /// These come from the records. The sources within the scope, in the order of their keys.
    pub sources: Vec<Assessment>,
    pub unreadable: BTreeMap<String, Error>,
    /// The hashes of sources that left rows, and of which nothing else is known.
    pub orphans: BTreeSet<String>,
}

/// One source, as it stands.
pub struct Assessment {
    pub facts: SourceFacts,
    /// What `hivedrop load` would do with it, taken alone.
    pub action: Action,
    /// The outputs that the table should have of it, and how many of those are gone or replaced.
    pub expected: Vec<OutputFile>,
    pub missing: usize,
    /// Whether it has rows that a newer source's should have replaced.
    pub has_displaced_rows: bool,
    /// For a copy, the source that holds its rows.
    pub original: Option<Uri>,
}

impl Assessment {
    pub fn record(&self) -> &Record {
        self.facts.record()
    }

    /// Those that the table has from it.
    pub fn rows(&self) -> u64 {
        let recorded = |holding: &Holding| self.record().outputs.iter().find(|output| output.key == holding.key)?.rows;
        self.facts.holdings.iter().filter_map(|holding| holding.rows().or_else(|| recorded(holding))).sum()
    }

    /// Whether its rivals need seeing to, whatever its own action.
    pub fn has_unsettled_rivals(&self) -> bool {
        self.has_displaced_rows || !self.record().moved_from.is_empty()
    }
}

impl<'a> Survey<'a> {
    /// With no record read yet.
    pub async fn list(loader: &'a Loader, listing: &Listing, recipe: &'a Recipe, scope: Scope) -> Result<Self> {
        let store = &*loader.store;
        let (table, ledger) = (loader.table(recipe), Ledger::of(store, &recipe.location));
        let prefix = scope.uri.as_ref().filter(|uri| uri.below(&recipe.source).is_some()).unwrap_or(&recipe.source);
        let mut known_counts = RowCounts::default();
        if table.files().is_none() {
            // They are a cache, so any that cannot be read are counted again.
            known_counts = ledger.read(ledger.row_counts()).await.map(|stored| stored.value).unwrap_or_default();
        }
        let counts = RefCell::new(known_counts.clone());
        // Files are listed before records, and a record lists a file before it exists, so none seems unowned by a race.
        let (listed, mut holdings) =
            futures::try_join!(list_all(store, prefix), table.holdings(Within::TableAsStored(&counts)))?;
        let (listed_records, flaws, acceptance, marker, lookups, missed, watch) = futures::try_join!(
            checkpoint::list(&ledger),
            flaws_in(&*table, &holdings),
            ledger.read(ledger.acceptance()),
            ledger.read(ledger.marker()),
            Lookups::list(store, recipe.lookups()),
            missed::all(&ledger),
            ledger.read(ledger.watch()),
        )?;
        let rollbacks = &table.rollbacks() | &watch.value.rollbacks;
        holdings.sort_by(|a, b| a.owner.cmp(&b.owner));

        let (mut objects, mut unrouted) = (BTreeMap::new(), Vec::new());
        let listed = as_sources(listed, recipe, &ledger, &listed_records).await?;
        for object in listed.into_iter().filter(|object| scope.holds(&object.uri) && !listing.is_own(&object.uri)) {
            if recipe.exclusion(&object.uri).is_none() {
                objects.insert(source_hash(&object.uri), object);
            } else if listing.is_unmatched(recipe, &object) {
                unrouted.push(object);
            }
        }
        let (sources, unreadable, orphans) = Default::default();
        Ok(Self {
            recipe,
            table,
            ledger,
            scope,
            objects,
            unrouted,
            holdings,
            new_row_counts: Some(counts.take()).filter(|counts| *counts != known_counts),
            flaws,
            listed_records,
            acceptance,
            marker,
            lookups,
            missed,
            watch,
            rollbacks,
            sources,
            unreadable,
            orphans,
        })
    }

    /// The hash of the source that the scope names, if it names one.
    pub fn named_source(&self) -> Option<String> {
        let may_have_versions = |uri: &&Uri| self.recipe.adds_versions() && uri.uploaded.is_none();
        self.scope.uri.as_ref().filter(|uri| !may_have_versions(uri)).map(source_hash).filter(|hash| {
            self.objects.contains_key(hash)
                || self.listed_records.contains_key(hash)
                || !self.holdings_of(hash).is_empty()
        })
    }

    pub fn holdings_of(&self, hash: &str) -> &[Holding] {
        let rest = &self.holdings[self.holdings.partition_point(|holding| holding.owner.as_deref() < Some(hash))..];
        &rest[..rest.partition_point(|holding| holding.owner.as_deref() == Some(hash))]
    }

    /// The hashes of all that have holdings, each with those.
    pub fn owners(&self) -> impl Iterator<Item = (&String, &[Holding])> {
        self.holdings.chunk_by(|a, b| a.owner == b.owner).filter_map(|own| Some((own[0].owner.as_ref()?, own)))
    }

    /// For a hash that has a record: its source if that is listed, and else the record.
    pub fn address_of(&self, hash: &str) -> &Uri {
        &self.objects.get(hash).unwrap_or(&self.listed_records[hash]).uri
    }

    /// Whether it is known not to be there. One outside the scope was not listed.
    pub fn is_gone(&self, source: &Uri) -> bool {
        self.scope.holds(source) && !self.objects.contains_key(&source_hash(source))
    }

    pub fn is_accepted(&self, holding: &Holding) -> bool {
        let Some(stamp) = self.acceptance.value.files.get(&holding.key) else { return false };
        // An upsert replaces another writer's rows as their keys come up.
        let has_dwindled = holding.rows().zip(stamp.parse().ok()).is_some_and(|(now, then): (u64, u64)| now < then);
        *stamp == holding.stamp() || (has_dwindled && self.recipe.write.is_upsert())
    }

    /// What Athena reads, and no record gives to a source.
    pub fn unowned(&self) -> impl Iterator<Item = &Holding> {
        let is_orphan = |holding: &Holding| holding.owner.as_ref().is_some_and(|owner| self.orphans.contains(owner));
        self.holdings.iter().filter(move |holding| holding.is_foreign() || is_orphan(holding))
    }

    /// As the marker should have it.
    pub fn foreign_until(&self) -> Option<Timestamp> {
        let first_seen = self.marker.value.foreign_until.filter(|_| self.recipe.write.is_upsert());
        first_seen.or(self.unowned().map(|holding| holding.modified).max())
    }

    /// Whether Athena reads all of these as the table's types.
    pub async fn can_read(&self, holdings: &[Holding]) -> Result<bool> {
        match self.table.files() {
            Some(files) => files.can_read(holdings).await,
            None => Ok(true),
        }
    }
}

/// Where each version is a source of its own, that is its address.
async fn as_sources(
    mut objects: Vec<Object>,
    recipe: &Recipe,
    ledger: &Ledger<'_>,
    records: &Listed,
) -> Result<Vec<Object>> {
    if recipe.adds_versions() {
        let hashes: BTreeSet<String> = objects.iter().map(|object| source_hash(&object.uri)).collect();
        let mut of_keys = checkpoint::read(ledger, records, |hash| hashes.contains(hash), Upkeep::ReadOnly).await?;
        for Object { uri, version } in &mut objects {
            let record = of_keys.remove(&source_hash(uri)).transpose()?.map(|stored| stored.value);
            *uri = record.unwrap_or_default().source_of(recipe, uri, version);
        }
    }
    Ok(objects)
}

pub async fn flaws_in(table: &dyn Table, holdings: &[Holding]) -> Result<Vec<Flaw>> {
    match table.files() {
        Some(files) => files.inspect(holdings).await,
        None => Ok(Vec::new()),
    }
}

//! What listings and records tell of a whole table: its sources, files and records, joined by the hash in their names.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;

use super::{
    decide::{Action, Files, Intent, Observed, Presence, Refusal, decide},
    file_check::{self, Difference},
    ledger::{Acceptance, Ledger, LedgerRecord, Marker, RecordedOutcome, Stored},
    loader::{CONCURRENT_LOADS, Loader},
    lookups::Lookups,
    observe,
    ranked::{self, Standing},
    traces::Traces,
};
use crate::{
    catalog::Listing,
    error::{Error, Result},
    store::{Object, list_all, read_whole},
    table::{Rank, Recipe, Uri, WriteMode},
    target::{CatalogTable, TableFile, naming},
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
}

pub struct Survey<'a> {
    pub recipe: &'a Recipe,
    pub table: Box<dyn CatalogTable + 'a>,
    pub ledger: Ledger<'a>,
    pub scope: Scope,
    /// The objects within the scope's folder that are sources, or would be but for their age. By hash, as are the others.
    pub objects: BTreeMap<String, Object>,
    /// Those that no table takes.
    pub unrouted: Vec<Object>,
    /// All of the table's.
    pub files: Vec<TableFile>,
    pub files_by_owner: BTreeMap<String, Vec<TableFile>>,
    pub listed_records: BTreeMap<String, Object>,
    pub acceptance: Acceptance,
    pub marker: Option<Stored<Marker>>,
    pub lookups: Lookups,
    /// Whether the scope names one source.
    pub is_one_source: bool,
}

/// One source, as it stands.
pub struct Assessment {
    pub source: Uri,
    pub hash: String,
    pub record: Option<LedgerRecord>,
    pub observed: Observed,
    /// How many of its files are gone or replaced.
    pub missing: usize,
    pub standing: Standing,
}

impl Assessment {
    pub fn action(&self, intent: &Intent) -> Action {
        decide(self.record.as_ref(), &self.observed, intent)
    }

    pub fn rank(&self, recipe: &Recipe) -> Rank {
        let version =
            self.observed.source.version().or(self.record.as_ref().and_then(|record| record.published.as_ref()));
        recipe.rank(&self.source, version.map_or(Timestamp::MIN, |version| version.modified))
    }

    /// Whether nothing but `hivedrop accept` can settle it without changing rows.
    pub fn can_be_accepted(&self) -> bool {
        let is_gone_and_rejected = self.action(&Intent::Load) == Action::Refuse(Refusal::GoneAndRejected);
        self.missing > 0 || (is_gone_and_rejected && self.standing != Standing::SpoilsBatch)
    }

    pub fn is_present(&self) -> bool {
        matches!(self.observed.source, Presence::Present(_))
    }

    pub fn is_rejected(&self) -> bool {
        self.record.as_ref().and_then(LedgerRecord::outcome) == Some(RecordedOutcome::Rejected)
    }

    pub fn has_follow_ups(&self) -> bool {
        self.record.as_ref().is_some_and(|record| !record.follow_ups.is_empty())
    }
}

#[derive(Default)]
pub struct Assessments {
    /// In the order of their keys.
    pub sources: Vec<Assessment>,
    /// Each record that cannot be read, by its source's hash.
    pub unreadable: BTreeMap<String, Error>,
    /// The hashes of sources that left files, and of which nothing else is known.
    pub orphans: BTreeSet<String>,
}

type Records = BTreeMap<String, Result<LedgerRecord>>;

impl<'a> Survey<'a> {
    pub async fn take(loader: &'a Loader, listing: &Listing, recipe: &'a Recipe, scope: Scope) -> Result<Self> {
        let store = &*loader.store;
        let table = loader.table(recipe);
        let ledger = Ledger::of(store, &recipe.location);
        let prefix = scope.uri.as_ref().filter(|uri| uri.below(&recipe.source).is_some()).unwrap_or(&recipe.source);
        // Files are listed before records, and a record lists a file before it exists, so none seems unowned by a race.
        let (listed, files) = futures::try_join!(list_all(store, prefix), table.files())?;
        let listed_records = ledger.list_records().await?;

        let mut objects = BTreeMap::new();
        let mut unrouted = Vec::new();
        let is_in_scope = |object: &Object| scope.uri.as_ref().is_none_or(|uri| object.uri.is_within(uri));
        for object in listed.into_iter().filter(|object| is_in_scope(object) && !listing.is_own(&object.uri)) {
            if recipe.exclusion(&object.uri).is_none() {
                objects.insert(naming::source_hash(&object.uri), object);
            } else if listing.is_unmatched(recipe, &object) {
                unrouted.push(object);
            }
        }
        let mut files_by_owner: BTreeMap<String, Vec<TableFile>> = BTreeMap::new();
        for file in &files {
            if let Some(owner) = &file.owner {
                files_by_owner.entry(owner.clone()).or_default().push(file.clone());
            }
        }
        let is_known = |hash: String| {
            objects.contains_key(&hash) || listed_records.contains_key(&hash) || files_by_owner.contains_key(&hash)
        };
        Ok(Self {
            is_one_source: scope.uri.as_ref().map(naming::source_hash).is_some_and(is_known),
            acceptance: ledger.acceptance().await?.map(|found| found.value).unwrap_or_default(),
            marker: ledger.marker().await?,
            lookups: Lookups::list(store, recipe.lookups()).await?,
            recipe,
            table,
            ledger,
            scope,
            objects,
            unrouted,
            files,
            files_by_owner,
            listed_records,
        })
    }

    pub fn files_of(&self, hash: &str) -> &[TableFile] {
        self.files_by_owner.get(hash).map_or(&[], Vec::as_slice)
    }

    /// For a hash that has a record: its source if that is listed, and else the record.
    pub fn address_of(&self, hash: &str) -> &Uri {
        &self.objects.get(hash).unwrap_or(&self.listed_records[hash]).uri
    }

    /// Stands for a source's last load, and for its rows as the table now defines them.
    pub fn acceptance_stamp(&self, source: &Assessment) -> (String, String) {
        let version = source.record.as_ref().map_or_else(String::new, LedgerRecord::last_version_stamp);
        (version, self.recipe.rows_stamp(&source.source))
    }

    /// How much of it is missing: in rows where they can be counted, and else in files.
    pub fn shortfall(&self, source: &Assessment) -> i64 {
        if !self.table.finds_moved_rows() || source.standing == Standing::Unranked {
            return source.missing as i64;
        }
        source.record.as_ref().map_or(0, LedgerRecord::rows) as i64 - self.rows_of(&source.hash) as i64
    }

    /// In a table that finds moved rows.
    pub fn rows_of(&self, hash: &str) -> u64 {
        self.files_of(hash).iter().map(|file| file.version.size).sum()
    }

    /// Whether `hivedrop accept` was shown this version, and the table cannot give other rows for it now.
    pub fn is_source_accepted(&self, source: &Assessment) -> bool {
        self.acceptance.sources.get(&source.hash).is_some_and(|(version, rows, shortfall)| {
            let (version_now, rows_now) = self.acceptance_stamp(source);
            let misses_the_same = source.missing == 0 || *shortfall == self.shortfall(source);
            *version == version_now && misses_the_same && (*rows == rows_now || !source.observed.has_table_changed)
        })
    }

    pub fn is_accepted(&self, file: &TableFile) -> bool {
        self.acceptance.files.get(&file.key) == Some(&file.version.etag)
    }

    /// The files that Athena reads, and no record gives to a source.
    pub fn unowned_files(&self, assessments: &Assessments) -> impl Iterator<Item = &TableFile> {
        self.files.iter().filter(|file| {
            file.is_foreign() || file.owner.as_ref().is_some_and(|owner| assessments.orphans.contains(owner))
        })
    }

    /// The time of the newest of those.
    pub fn foreign_until(&self, assessments: &Assessments) -> Option<Timestamp> {
        self.unowned_files(assessments).map(|file| file.version.modified).max()
    }

    /// Reads the records within the scope. Those of `troubled` are read however old they are.
    pub async fn assess(&self, troubled: &BTreeSet<&String>) -> Result<Assessments> {
        let wanted = self.wanted_hashes(troubled);
        let mut records = Records::new();
        self.read_records(wanted.iter().copied(), &mut records).await?;
        let originals: Vec<String> = records
            .values()
            .flatten()
            .flat_map(|record| &record.original)
            .map(|original| naming::source_hash(&original.source))
            .collect();
        self.read_records(originals.iter(), &mut records).await?;
        let standings = self.leave_out_displaced(&wanted, &mut records).await?;
        let is_new = |hash: &&String| {
            self.objects.contains_key(*hash)
                && !matches!(records.get(*hash), Some(Ok(LedgerRecord { last: Some(_), .. })))
        };
        let traces = if !self.recipe.is_ranked() && wanted.iter().any(is_new) {
            self.traces(&mut records).await?
        } else {
            Traces::default()
        };
        let others_files = self.others_files(&records);

        let mut assessments = Assessments::default();
        let mut pending = Vec::new();
        for hash in wanted {
            let record = match records.get(hash) {
                Some(Err(error)) => {
                    assessments.unreadable.insert(hash.clone(), error.clone());
                    continue;
                }
                record => record.and_then(|record| record.as_ref().ok()),
            };
            let named = if self.is_one_source { self.scope.uri.as_ref() } else { None };
            let listed = self.objects.get(hash).map(|object| &object.uri);
            match listed.or(record.and_then(|record| record.source.as_ref())).or(named) {
                None => drop(assessments.orphans.insert(hash.clone())),
                Some(source) if !self.is_in_scope(source) => {}
                Some(source) => pending.push(self.assess_source(source, record, &records, &traces, &others_files)),
            }
        }
        assessments.sources = stream::iter(pending).buffered(CONCURRENT_LOADS).try_collect().await?;
        for source in &mut assessments.sources {
            self.apply_standing(source, standings.get(&source.hash).copied().unwrap_or_default());
        }
        assessments.sources.sort_by(|a, b| a.source.cmp(&b.source));
        Ok(assessments)
    }

    /// Leaves each wanted record with the outputs that the table should hold of it.
    async fn leave_out_displaced(
        &self,
        wanted: &BTreeSet<&String>,
        records: &mut Records,
    ) -> Result<BTreeMap<String, Standing>> {
        if !self.recipe.is_ranked() {
            return Ok(BTreeMap::new());
        }
        self.read_records(self.listed_records.keys(), records).await?;
        let readable = records.iter().filter_map(|(hash, record)| Some((hash.clone(), record.clone().ok()?))).collect();
        let mut standings = BTreeMap::new();
        for (hash, share) in ranked::shares(self.recipe, &*self.table, &self.ledger, &readable, wanted).await? {
            if let Some(Ok(record)) = records.get_mut(&hash) {
                record.outputs = share.outputs;
                record.incomplete |= share.standing == Standing::Unread;
            }
            standings.insert(hash, share.standing);
        }
        Ok(standings)
    }

    fn apply_standing(&self, source: &mut Assessment, standing: Standing) {
        source.standing = standing;
        let has_rows = !self.files_of(&source.hash).is_empty();
        let has_moved_rows =
            self.table.finds_moved_rows() && source.observed.files == Files::Unlisted && source.record.is_some();
        match (standing, &self.recipe.write) {
            // It is read afresh if it ever wins.
            (Standing::Superseded, WriteMode::ReplaceTable) => {
                (source.observed.has_table_changed, source.observed.have_lookups_changed) = (false, false)
            }
            (Standing::Unranked, _) => source.missing = has_rows.into(),
            // Only loading it by force removes rows whose keys are not its own.
            (_, WriteMode::Upsert(_)) if has_moved_rows => {
                (source.observed.files, source.missing) = (Files::Missing, 1)
            }
            // Nothing could put them back.
            (_, WriteMode::ReplacePartitions) if has_moved_rows && !source.is_present() => {
                (source.observed.files, source.missing) = (Files::Missing, 1)
            }
            _ => {}
        }
    }

    fn is_in_scope(&self, source: &Uri) -> bool {
        self.scope.uri.as_ref().is_none_or(|uri| source.is_within(uri))
    }

    /// The files that are not as hivedrop wrote them, as far as these records tell.
    fn others_files(&self, records: &Records) -> Vec<&TableFile> {
        let is_ours = |file: &TableFile, owner: &String| match records.get(owner) {
            Some(Ok(record)) if record.source.is_some() => file_check::is_vouched_for(file, record),
            Some(_) => self.objects.contains_key(owner),
            None => self.objects.contains_key(owner) || self.listed_records.contains_key(owner),
        };
        self.files
            .iter()
            .filter(|file| file.version.size > 0 && !file.owner.as_ref().is_some_and(|owner| is_ours(file, owner)))
            .collect()
    }

    fn wanted_hashes(&self, troubled: &BTreeSet<&String>) -> BTreeSet<&String> {
        let only = self.scope.uri.as_ref().filter(|_| self.is_one_source).map(naming::source_hash);
        let is_recent = |hash: &String| {
            let objects = [self.objects.get(hash), self.listed_records.get(hash)].into_iter().flatten();
            let mut times = objects
                .map(|object| object.version.modified)
                .chain(self.files_of(hash).iter().map(|file| file.version.modified));
            times.any(|time| self.scope.is_recent(time))
        };
        let all = self.objects.keys().chain(self.listed_records.keys()).chain(self.files_by_owner.keys());
        all.filter(|hash| {
            only.as_ref().is_none_or(|only| only == *hash) && (is_recent(hash) || troubled.contains(hash))
        })
        .collect()
    }

    async fn read_records(&self, hashes: impl Iterator<Item = &String>, records: &mut Records) -> Result<()> {
        let unread: BTreeMap<&String, &Object> = hashes
            .filter(|hash| !records.contains_key(*hash))
            .filter_map(|hash| self.listed_records.get_key_value(hash))
            .collect();
        let read = async |(hash, entry): (&String, &Object)| {
            let found = read_whole(self.ledger.store, &entry.uri).await?;
            Ok::<_, Error>(found.map(|(bytes, _)| (hash.clone(), Ledger::parse_record(&bytes, &entry.uri))))
        };
        let mut reads = stream::iter(unread).map(read).buffered(2 * CONCURRENT_LOADS);
        while let Some(found) = reads.try_next().await? {
            records.extend(found);
        }
        Ok(())
    }

    async fn assess_source(
        &self,
        source: &Uri,
        found: Option<&LedgerRecord>,
        records: &Records,
        traces: &Traces,
        others_files: &[&TableFile],
    ) -> Result<Assessment> {
        let recipe = self.recipe;
        let hash = naming::source_hash(source);
        let blank = LedgerRecord::default();
        let record = found.unwrap_or(&blank);
        let files = self.files_of(&hash);
        let object = self.objects.get(&hash);
        let presence = Presence::of(recipe, source, object.map(|object| object.version.clone()));
        let mut observed = Observed::at_first_sight(recipe, source, record, presence, self.lookups.stamp.as_ref());
        let difference = Difference::between(&*self.table, record, files, observed.source.version());
        observed.files = difference
            .summary(!difference.vacated.is_empty() && others_files.iter().any(|file| difference.could_be_in(file)));
        observed.have_types_changed =
            observe::have_types_changed(&*self.table, recipe, record, files, &observed).await?;
        let original = record
            .original
            .as_ref()
            .and_then(|original| records.get(&naming::source_hash(&original.source))?.as_ref().ok());
        observed.has_lost_original = observe::has_lost_original(source, record, original);
        observed.is_original_gone = record.original.as_ref().is_some_and(|original| {
            self.is_in_scope(&original.source) && !self.objects.contains_key(&naming::source_hash(&original.source))
        });
        observed.may_be_held = object.is_some_and(|object| traces.may_hold(recipe, object));
        Ok(Assessment {
            source: source.clone(),
            hash,
            record: found.cloned(),
            observed,
            missing: difference.missing,
            standing: Standing::default(),
        })
    }

    async fn traces(&self, records: &mut Records) -> Result<Traces> {
        let departed = || self.files_by_owner.iter().filter(|(hash, _)| !self.objects.contains_key(*hash));
        self.read_records(departed().map(|(hash, _)| hash), records).await?;
        let mut traces = Traces {
            foreign_until: self.others_files(records).iter().map(|file| file.version.modified).max(),
            ..Traces::default()
        };
        for (hash, files) in departed() {
            let stem = naming::parse_file_name(&files[0].key).map(|(stem, _)| stem.to_owned());
            let Some(Ok(record @ LedgerRecord { source: Some(source), .. })) = records.get(hash) else {
                if !self.is_accepted(&files[0]) {
                    traces.stems.extend(stem.map(|stem| (stem, None)));
                }
                continue;
            };
            let known_content = record.holding.as_ref().and(record.published.as_ref());
            // A source outside the scope was not listed, and may well exist.
            let is_gone = self.is_in_scope(source);
            if source.below(&self.recipe.source).is_none() {
                traces.stems.extend(stem.map(|stem| (stem, known_content.map(|version| version.size))));
            } else if is_gone && known_content.is_none() && !self.recipe.loads_copies {
                traces.etags.extend(record.published.as_ref().map(|version| version.etag.clone()));
            }
        }
        Ok(traces)
    }
}

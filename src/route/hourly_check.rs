//! The scheduled check: loads the recent objects whose events were lost, and counts what needs attention.
//!
//! It lists a table's sources and records, and reads only the records of the last day. Every table is looked at before
//! any file is loaded, so that a slow load costs no other table its check.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};

use super::dependents::load_readers;
use crate::{
    catalog::{Listing, Route, Served},
    error::{Error, Result},
    load::{
        deadline::Deadline,
        decide::{Action, Intent, Observed, Presence, Reason, Refusal, decide},
        lateness::late_since,
        ledger::{Ledger, LedgerRecord, RecordedOutcome, Stored, Watch},
        loader::{CONCURRENT_LOADS, Loader},
        request::Request,
        survey::{Assessment, Scope, Survey},
    },
    report::{Outcome, Report},
    store::{Object, list_all},
    table::{TableName, Uri, WriteMode},
    target::naming::source_hash,
};

const RECENT: SignedDuration = SignedDuration::from_hours(24);
/// An object this new may have its event, or its load, still under way.
pub const GRACE: SignedDuration = SignedDuration::from_mins(15);

pub struct Checked {
    pub table: TableName,
    pub loads: Vec<Report>,
    /// How many recent sources need attention.
    pub troubled: usize,
    pub is_late: bool,
    /// Why the table could not be checked.
    pub error: Option<Error>,
}

impl Checked {
    pub fn needing_attention(&self) -> usize {
        self.troubled + usize::from(self.is_late) + usize::from(self.error.is_some())
    }
}

/// What the check has to do for a table.
#[derive(Default)]
struct Due {
    /// The smallest first.
    loads: Vec<Object>,
    announcements: Vec<Uri>,
}

pub struct HourlyCheck<'a> {
    pub loader: &'a Loader,
    pub listing: &'a Listing,
    pub now: Timestamp,
    pub deadline: &'a Deadline,
}

impl HourlyCheck<'_> {
    /// Tells of each table as soon as it is finished.
    pub async fn run(&self, routes: &[&Route], tell: impl Fn(&Checked)) -> Vec<Checked> {
        let mut finished = Vec::new();
        let mut finish = |mut checked: Checked| {
            checked.troubled += checked.loads.iter().filter(|report| report.error.is_some()).count();
            tell(&checked);
            finished.push(checked);
        };
        let mut with_loads = Vec::new();
        for route in routes {
            let mut checked =
                Checked { table: route.name.clone(), loads: Vec::new(), troubled: 0, is_late: false, error: None };
            match self.look_at(route, &mut checked).await {
                Ok((served, loads)) if !loads.is_empty() => with_loads.push((checked, served, loads)),
                looked => finish(Checked { error: looked.err(), ..checked }),
            }
        }
        with_loads.sort_by_key(|(.., loads)| loads.iter().map(|object| object.version.size).sum::<u64>());
        let for_loads = self.deadline.somewhat_earlier();
        let long_time = for_loads.time_left() / 2;
        for (mut checked, served, loads) in with_loads {
            checked.error = self.load_all(&served, &loads, &for_loads, long_time, &mut checked.loads).await.err();
            finish(checked);
        }
        finished
    }

    /// Sends the events that are owed, and returns the sources to load.
    async fn look_at(&self, route: &Route, checked: &mut Checked) -> Result<(Served, Vec<Object>)> {
        let served = self.deadline.bound(route.served(&self.loader.definitions)).await?;
        let due = self.deadline.bound(self.look_for_due(&served, checked)).await?;
        let failure_to_announce = async |source: Uri| {
            let report = Report::new(source, Some(&route.name), Outcome::Unchanged);
            let error = self.deadline.bound(self.loader.announce(&served.recipe, &report)).await.err()?;
            Some(report.failing(error))
        };
        let failures: Vec<_> =
            stream::iter(due.announcements).map(failure_to_announce).buffered(CONCURRENT_LOADS).collect().await;
        checked.loads.extend(failures.into_iter().flatten());
        Ok((served, due.loads))
    }

    /// A source that runs out of time after `long_time` would do so again every hour, so it is noted. Of several, only
    /// the largest is, since the others may have been waiting for it.
    async fn load_all(
        &self,
        served: &Served,
        objects: &[Object],
        deadline: &Deadline,
        long_time: Duration,
        reports: &mut Vec<Report>,
    ) -> Result<()> {
        let load = async |object: &'_ Object| {
            let request = Request::new(object.uri.clone(), Intent::DependencyChanged, served.read);
            self.loader.load(served.clone(), request, deadline).await
        };
        let loads: Vec<Vec<Report>> = stream::iter(objects).map(load).buffered(CONCURRENT_LOADS).collect().await;
        let is_too_slow = |report: &Report| {
            report.seconds > long_time.as_secs_f64()
                && report.error.as_ref().is_some_and(|error| deadline.has_caused(error))
        };
        let too_slow = objects.iter().zip(&loads).filter(|(_, reports)| is_too_slow(&reports[0]));
        let too_slow = too_slow.map(|(object, _)| object).max_by_key(|object| object.version.size);
        reports.extend(loads.into_iter().flatten().filter(|report| report.outcome != Outcome::Unchanged));
        if let Some(object) = too_slow {
            self.deadline.bound(self.note_too_slow(served, object)).await?;
        }
        if reports.iter().any(|report| report.error.is_none()) {
            reports.extend(load_readers(self.loader, self.listing, served, self.deadline).await);
        }
        Ok(())
    }

    async fn note_too_slow(&self, served: &Served, object: &Object) -> Result<()> {
        let ledger = Ledger::of(&*self.loader.store, &served.recipe.location);
        let Some(Stored { value: mut watch, etag }) = ledger.watch().await? else { return Ok(()) };
        watch.too_slow.retain(|_, modified| self.now.duration_since(*modified) < RECENT);
        watch.too_slow.insert(source_hash(&object.uri), object.version.modified);
        ledger.swap_watch(Some(&etag), &watch).await.map(drop)
    }

    /// Starts one if there is none.
    async fn watch(&self, ledger: &Ledger<'_>) -> Result<Watch> {
        if let Some(found) = ledger.watch().await? {
            return Ok(found.value);
        }
        let watch = Watch { since: self.now, too_slow: BTreeMap::new() };
        ledger.swap_watch(None, &watch).await.map(|_| watch)
    }

    async fn look_for_due(&self, served: &Served, checked: &mut Checked) -> Result<Due> {
        let Self { loader: Loader { store, .. }, listing, now, .. } = *self;
        let recipe = &*served.recipe;
        let ledger = Ledger::of(&**store, &recipe.location);
        let (watch, listed, listed_records) =
            futures::try_join!(self.watch(&ledger), list_all(&**store, &recipe.source), ledger.list_records())?;
        let age = |object: &Object| now.duration_since(object.version.modified);
        checked.troubled +=
            listed.iter().filter(|object| age(object) < RECENT && listing.is_unmatched(recipe, object)).count();
        let is_source = |object: &Object| !listing.is_own(&object.uri) && recipe.exclusion(&object.uri).is_none();
        let objects: BTreeMap<String, Object> =
            listed.into_iter().filter(is_source).map(|object| (source_hash(&object.uri), object)).collect();
        checked.is_late = late_since(recipe, &ledger, &objects, &listed_records, now).await?.is_some();

        let recent: BTreeSet<&String> = objects
            .iter()
            .chain(&listed_records)
            .filter(|(_, object)| age(object) < RECENT)
            .map(|(hash, _)| hash)
            .collect();
        let read = async |hash: &&String| match listed_records.get(*hash) {
            Some(listed) => ledger.record(&listed.uri).await,
            None => Ok(None),
        };
        let records: Vec<_> = stream::iter(&recent).map(read).buffered(2 * CONCURRENT_LOADS).collect().await;
        let blank = LedgerRecord::default();
        let mut due = Due::default();
        let (mut gone_and_rejected, mut stale_unless_superseded) = (Vec::new(), BTreeSet::new());
        for (hash, found) in recent.into_iter().zip(records) {
            // One damaged record must not keep the other files out.
            let Ok(found) = found else {
                checked.troubled += 1;
                continue;
            };
            let (object, found) = (objects.get(hash), found.as_ref().map(|found| &found.value));
            let record = found.unwrap_or(&blank);
            let Some(source) = object.map(|object| &object.uri).or(record.source.as_ref()) else { continue };
            let is_under_way = object.is_some_and(|object| age(object) < GRACE)
                || (record.incomplete && age(&listed_records[hash]) < GRACE);
            let presence = Presence::of(recipe, source, object.map(|object| object.version.clone()));
            let lookups = record.last.as_ref().and_then(|last| last.lookups.as_ref());
            let action =
                decide(found, &Observed::at_first_sight(recipe, source, record, presence, lookups), &Intent::Created);
            let to_load = object.filter(|Object { version, .. }| {
                version.modified >= watch.since && watch.too_slow.get(hash) != Some(&version.modified)
            });
            let has_new_columns =
                record.last.as_ref().is_some_and(|last| !recipe.new_columns(&last.ignored_columns).is_empty());
            if record.is_unannounced && !record.incomplete {
                due.announcements.push(source.clone());
            }
            match action {
                _ if is_under_way => {}
                Action::Convert(Reason::New | Reason::NewVersion | Reason::CutShort) if let Some(object) = to_load => {
                    due.loads.push(object.clone())
                }
                Action::Convert(Reason::TableChanged | Reason::LookupChanged)
                    if matches!(recipe.write, WriteMode::ReplaceTable) =>
                {
                    stale_unless_superseded.insert(hash);
                }
                Action::Skip(_) => {}
                Action::Refuse(Refusal::GoneAndRejected) => gone_and_rejected.push((hash, record.last_version_stamp())),
                Action::Keep => {
                    checked.troubled +=
                        usize::from(has_new_columns && record.outcome() == Some(RecordedOutcome::Loaded))
                }
                _ => checked.troubled += 1,
            }
        }
        if !gone_and_rejected.is_empty() {
            let accepted = ledger.acceptance().await?.map(|found| found.value.sources).unwrap_or_default();
            let is_accepted = |hash, version: &String| accepted.get(hash).is_some_and(|(then, ..)| then == version);
            checked.troubled += gone_and_rejected.iter().filter(|(hash, version)| !is_accepted(*hash, version)).count();
        }
        if !stale_unless_superseded.is_empty() {
            let survey = Survey::take(self.loader, listing, recipe, Scope { uri: None, since: Some(now) }).await?;
            let sources = survey.assess(&stale_unless_superseded).await?.sources;
            let is_stale = |source: &&Assessment| {
                stale_unless_superseded.contains(&source.hash) && source.action(&Intent::Load) != Action::Keep
            };
            checked.troubled += sources.iter().filter(is_stale).count();
        }
        due.loads.sort_by_key(|object| object.version.size);
        Ok(due)
    }
}

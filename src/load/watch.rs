//! The scheduled check: loads the recent objects whose events were lost, and counts what needs attention.
//!
//! It lists a table's sources and records, and reads only the records of the last day.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};

use super::{
    deadline::Deadline,
    decide::{Action, Intent, Observed, Presence, Reason, Refusal, decide},
    lateness::late_since,
    ledger::{Ledger, LedgerRecord, RecordedOutcome},
    listing::{Listing, Route},
    loader::{CONCURRENT_LOADS, Loader},
    request::Request,
    served::Served,
};
use crate::{
    error::{Error, Result},
    ports::{Object, list_all},
    report::{Outcome, Report},
    table::{TableName, Uri},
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
    loads: Vec<Uri>,
    announcements: Vec<Uri>,
}

impl Loader {
    pub(super) async fn check_table(
        &self,
        listing: &Listing,
        route: &Route,
        now: Timestamp,
        deadline: &Deadline,
    ) -> Checked {
        let mut checked =
            Checked { table: route.name.clone(), loads: Vec::new(), troubled: 0, is_late: false, error: None };
        let check = async {
            let served = listing.served(route)?;
            let due = deadline.bound(self.look_for_due(listing, &served, now, &mut checked)).await?;
            let load = |source| {
                self.load(served.clone(), Request::new(source, Intent::DependencyChanged, served.read), deadline)
            };
            let mut loads: Vec<Report> = stream::iter(due.loads).map(load).buffered(CONCURRENT_LOADS).concat().await;
            loads.retain(|report| report.outcome != Outcome::Unchanged);
            let failure_to_announce = async |source: Uri| {
                let report = Report::new(source, Some(&route.name), Outcome::Unchanged);
                let error = deadline.bound(self.announce(&served.recipe, &report)).await.err()?;
                Some(report.failing(error))
            };
            let failures: Vec<_> =
                stream::iter(due.announcements).map(failure_to_announce).buffered(CONCURRENT_LOADS).collect().await;
            loads.extend(failures.into_iter().flatten());
            if !loads.is_empty() {
                loads.extend(self.load_readers(listing, &served, deadline).await);
            }
            Ok(loads)
        };
        match check.await {
            Ok(loads) => checked.loads = loads,
            Err(error) => checked.error = Some(error),
        }
        checked.troubled += checked.loads.iter().filter(|report| report.error.is_some()).count();
        checked
    }

    async fn look_for_due(
        &self,
        listing: &Listing,
        served: &Served,
        now: Timestamp,
        checked: &mut Checked,
    ) -> Result<Due> {
        let recipe = &*served.recipe;
        let ledger = Ledger::of(&*self.store, &recipe.location);
        let (watch, listed, listed_records) =
            futures::try_join!(ledger.watch(now), list_all(&*self.store, &recipe.source), ledger.list_records())?;
        let is_source = |object: &Object| !listing.is_own(&object.uri) && recipe.exclusion(&object.uri).is_none();
        let objects: BTreeMap<String, Object> =
            listed.into_iter().filter(is_source).map(|object| (source_hash(&object.uri), object)).collect();
        checked.is_late = late_since(recipe, &ledger, &objects, &listed_records, now).await?.is_some();

        let age = |object: &Object| now.duration_since(object.version.modified);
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
        let mut gone_and_rejected = Vec::new();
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
            let is_watched = object.is_some_and(|object| object.version.modified >= watch.since);
            let has_new_columns =
                record.last.as_ref().is_some_and(|last| !recipe.new_columns(&last.ignored_columns).is_empty());
            if record.is_unannounced && !record.incomplete {
                due.announcements.push(source.clone());
            }
            match action {
                _ if is_under_way => {}
                Action::Convert(Reason::New | Reason::NewVersion | Reason::CutShort) if is_watched => {
                    due.loads.push(source.clone())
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
        Ok(due)
    }
}

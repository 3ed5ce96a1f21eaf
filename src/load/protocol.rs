//! The load protocol: look, convert, claim, recheck, publish, finish. `docs/guarantee.md` says why each step is there.
//!
//! An event is only a hint to look at a key. What is loaded is always what is there now.

use std::sync::Arc;

use jiff::Timestamp;
use tokio::time::Instant;

use super::{
    Deadline, Loader, back_off,
    download::Body,
    lease::{self, Lease},
    ledger::{Ending, Ledger, Record, Verdict},
    lookups::{self, Lookups},
    partitions, publish,
    routing::{self, Served},
    staging::Staging,
    survey,
};
use crate::{
    convert::Conversion,
    error::{Error, Fault, Result},
    ports::{Store, Version},
    read::Input,
    report::{Outcome, Report},
    table::{OnDelete, Recipe, Uri},
};

/// Each restart means that the source, the table or the record changed, which cannot go on for ever unreported.
const MAX_ATTEMPTS: u32 = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    Created,
    /// Deleted by somebody, not expired by a lifecycle rule.
    Deleted,
    /// One of the table's lookups has changed.
    LookupChanged,
    /// Like `Created`, but what was loaded with an older lookup is loaded again.
    Backfill,
    Force,
    Unload,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub source: Uri,
    pub intent: Intent,
    /// No answer may rest on a table definition read before this.
    pub asked: Instant,
    /// The source's files as a listing of the table showed them, in case the ledger has lost any.
    pub files_seen: Vec<String>,
}

impl Request {
    pub fn new(source: Uri, intent: Intent, asked: Instant) -> Self {
        Self { source, intent, asked, files_seen: Vec::new() }
    }
}

impl Loader {
    pub async fn load(&self, served: Served, request: Request, deadline: &Deadline) -> Report {
        let started = Instant::now();
        let report = Report::new(&request.source, Some(served.recipe.name()), Outcome::Unchanged);
        let mut load = Load { loader: self, deadline, served, request, report, has_lost_lease: false };
        let report = match load.run().await {
            Ok(()) => load.report,
            Err(error) => load.report.failing(error),
        };
        Report { seconds: started.elapsed().as_secs_f64(), ..report }
    }
}

struct Load<'a> {
    loader: &'a Loader,
    deadline: &'a Deadline,
    served: Served,
    request: Request,
    report: Report,
    /// Then our files may be mixed with another's, whatever the record says.
    has_lost_lease: bool,
}

/// What step 1 saw.
struct Seen {
    record: Record,
    etag: Option<String>,
    version: Option<Version>,
    lookups: Lookups,
    /// Whether the record's last ending can be believed.
    is_settled: bool,
}

enum Plan {
    Answer(Result<Outcome>),
    Convert(Version),
    Remove(Verdict),
}

fn changed(what: &str) -> Error {
    Error::new(Fault::Changed, format!("{what} changed during the load"))
}

async fn recheck_lookups(store: &dyn Store, recipe: &Recipe, seen: &Seen) -> Result<()> {
    let is_same = Lookups::list(store, recipe.lookups()).await?.stamp == seen.lookups.stamp;
    if is_same { Ok(()) } else { Err(changed("a lookup")) }
}

impl Load<'_> {
    async fn run(&mut self) -> Result<()> {
        let mut attempts = 0;
        loop {
            attempts += 1;
            self.report = Report::new(&self.request.source, Some(self.served.recipe.name()), Outcome::Unchanged);
            match self.attempt().await {
                Err(error) if error.fault == Fault::Changed && attempts < MAX_ATTEMPTS => back_off(attempts / 3).await,
                Err(error) if error.fault == Fault::Changed => {
                    return Err(error.reworded(|cause| {
                        format!("{cause}, {attempts} times over; run `hivedrop load` once it is quiet")
                    }));
                }
                result => return result,
            }
        }
    }

    /// One pass through the steps. `Fault::Changed` asks for another.
    async fn attempt(&mut self) -> Result<()> {
        let (store, deadline, source) = (&*self.loader.store, self.deadline, self.request.source.clone());
        let recipe = Arc::clone(&self.served.recipe);
        if let Some(reason) = self.reason_to_skip(&recipe) {
            self.ensure_recipe_is_fresh().await?;
            self.report.outcome = Outcome::Skipped;
            self.report.reason = Some(reason.into());
            return Ok(());
        }
        let (seen, opened) = deadline.bound(self.look(&recipe, &source)).await?;
        if self.request.intent == Intent::LookupChanged && seen.version.is_none() {
            return deadline.bound(lookups::clear_waiting(store, &recipe, &source)).await;
        }
        let result = self.act(&recipe, &seen, opened).await;
        let has_failed = result.as_ref().is_err_and(|error| error.fault != Fault::Changed);
        if has_failed && seen.version.is_some() && seen.lookups.stamp.is_some() {
            deadline.bound(lookups::mark_waiting(store, &recipe, &source)).await?;
            deadline.bound(recheck_lookups(store, &recipe, &seen)).await?;
        }
        result
    }

    /// Steps 2 to 6, as far as they are needed.
    async fn act(&mut self, recipe: &Arc<Recipe>, seen: &Seen, opened: Option<Body<'_>>) -> Result<()> {
        let (loader, source) = (self.loader, self.request.source.clone());
        let version = match self.plan(recipe, seen) {
            Plan::Convert(version) => version,
            Plan::Remove(verdict) => return self.commit(recipe, seen, verdict, &Conversion::default(), None).await,
            Plan::Answer(answer) => {
                self.ensure_recipe_is_fresh().await?;
                self.repeat_report(recipe, &seen.record);
                return answer.map(|outcome| self.report.outcome = outcome);
            }
        };
        let key = source.below(&recipe.source).unwrap_or_default().to_owned();
        let input = Input { key, path: source.to_string(), modified: version.modified };
        self.report.bytes_read = version.size;
        let body = opened.unwrap_or_else(|| Body::of(&*loader.store, &source, version));
        let staging = Staging::new(loader, recipe, &source);
        let result = async {
            let conversion = staging.fill(recipe, input, body, &seen.lookups, self.deadline).await?;
            match &conversion.error {
                None => self.commit(recipe, seen, Verdict::Loaded, &conversion, Some(&staging)).await,
                Some(error) if error.fault == Fault::Data => {
                    self.commit(recipe, seen, Verdict::Rejected, &conversion, None).await
                }
                Some(error) => self.ensure_recipe_is_fresh().await.and(Err(error.clone())),
            }
        };
        let result = result.await;
        staging.discard().await;
        result
    }

    fn reason_to_skip(&self, recipe: &Recipe) -> Option<&'static str> {
        match self.request.intent {
            // The source may have moved since the rows were loaded.
            Intent::Unload => None,
            Intent::Deleted if recipe.on_delete == OnDelete::Keep => Some("hivedrop.on_delete is keep"),
            _ => routing::reason_to_skip(recipe, &self.request.source),
        }
    }

    /// Step 1. A source that is sure to be read is opened at once, which saves a call.
    async fn look<'s>(&self, recipe: &Recipe, source: &'s Uri) -> Result<(Seen, Option<Body<'s>>)>
    where
        Self: 's,
    {
        let store = &*self.loader.store;
        let found = lease::read_when_free(store, &Ledger::of(&recipe.location).record(source)).await?;
        let (record, etag) = found.unzip();
        let mut record = record.unwrap_or_default();
        (record.source, record.table) = (source.to_string(), recipe.name().to_string());
        record.incomplete |= self.has_lost_lease;
        let is_removal = matches!(self.request.intent, Intent::Deleted | Intent::Unload);
        let (version, opened) = if record.last.is_some() || is_removal {
            (store.head(source).await?, None)
        } else {
            Body::open(store, source).await?.map(|body| (body.version.clone(), body)).unzip()
        };
        let mut was_lost = record.list(&self.request.files_seen);
        if is_removal && etag.is_none() {
            was_lost |= record.list(&survey::files_of(store, &recipe.location, source).await?);
        }
        let is_settled = !record.leased && !was_lost && !self.has_lost_lease;
        let lookups = Lookups::list(store, recipe.lookups()).await?;
        Ok((Seen { record, etag, version, lookups, is_settled }, opened))
    }

    fn plan(&self, recipe: &Recipe, seen: &Seen) -> Plan {
        let Seen { record, version, is_settled, .. } = seen;
        let intent = self.request.intent;
        let is_whole = *is_settled && !record.incomplete;
        let unchanged = Plan::Answer(Ok(Outcome::Unchanged));
        let this_version = record.last.as_ref().filter(|last| last.version == *version && intent != Intent::Force);
        let is_unloaded = this_version.is_some_and(|last| last.outcome == Verdict::Unloaded);
        if intent == Intent::Unload && seen.etag.is_none() && version.is_none() && record.outputs.is_empty() {
            return Plan::Answer(Err(Error::usage("there is no such object, and the table has no rows from it")));
        }
        if intent == Intent::Unload || is_unloaded {
            return if is_unloaded && is_whole { unchanged } else { Plan::Remove(Verdict::Unloaded) };
        }
        let Some(version) = version else {
            let is_empty = matches!(record.verdict(), Some(Verdict::Removed | Verdict::Unloaded));
            let problem = match intent {
                Intent::Deleted if is_whole && (is_empty || seen.etag.is_none()) => return unchanged,
                Intent::Deleted => return Plan::Remove(Verdict::Removed),
                _ if record.incomplete => "and its last load was cut short; upload it again, or run `hivedrop unload`",
                _ if record.verdict() == Some(Verdict::Rejected) => {
                    "and its last version was rejected; upload a corrected one"
                }
                _ if record.last.is_some() => return unchanged,
                _ => "and was never loaded; upload it again if its rows are wanted",
            };
            return Plan::Answer(Err(Error::service(format!("the object is gone, {problem}"))));
        };
        let keeps_rows = intent != Intent::Backfill && !recipe.reloads_on_lookup_change();
        let same_work = this_version
            .filter(|last| *is_settled && last.recipe == recipe.fingerprint)
            .filter(|last| last.lookups == seen.lookups.stamp || (keeps_rows && last.outcome == Verdict::Loaded));
        match same_work {
            Some(Ending { error: Some(error), .. }) => Plan::Answer(Err(error.clone())),
            Some(last) if last.outcome == Verdict::Loaded && is_whole => unchanged,
            _ => Plan::Convert(version.clone()),
        }
    }

    /// A rejection is reported again in full. Other repeats read and write no rows, and say so.
    fn repeat_report(&mut self, recipe: &Recipe, record: &Record) {
        if let Some(last) = record.last.as_ref().filter(|last| last.outcome == Verdict::Rejected) {
            self.report.counts = last.counts;
            self.report.ignored_columns.clone_from(&last.ignored_columns);
            self.report.rejects = Some(Ledger::of(&recipe.location).rejects(&self.request.source).to_string());
        }
    }

    async fn ensure_recipe_is_fresh(&mut self) -> Result<()> {
        if self.served.read >= self.request.asked { Ok(()) } else { self.recheck_recipe().await }
    }

    async fn recheck_recipe(&mut self) -> Result<()> {
        let fresh = Served::read(&*self.loader.catalog, self.served.recipe.name()).await?;
        let used = std::mem::replace(&mut self.served, fresh).recipe;
        let fresh = &self.served.recipe;
        let habits = |recipe: &Recipe| (recipe.on_delete, recipe.reloads_on_lookup_change());
        if used.fingerprint == fresh.fingerprint && habits(&used) == habits(fresh) {
            Ok(())
        } else {
            Err(changed("the table"))
        }
    }

    /// Steps 3 to 6. Only a load has `staging`.
    async fn commit(
        &mut self,
        recipe: &Recipe,
        seen: &Seen,
        verdict: Verdict,
        conversion: &Conversion,
        staging: Option<&Staging<'_>>,
    ) -> Result<()> {
        let (loader, deadline, source) = (self.loader, self.deadline, self.request.source.clone());
        let (store, ledger) = (&*loader.store, Ledger::of(&recipe.location));
        let outputs = if staging.is_some() { &conversion.outputs[..] } else { &[] };
        let new_keys: Vec<String> =
            staging.iter().flat_map(|staging| outputs.iter().map(|output| staging.key(&output.partition))).collect();
        let has_rejects = !conversion.rejects.json_lines.is_empty();
        self.report = conversion.report(recipe, self.report.clone());

        let mut claimed = seen.record.clone();
        claimed.incomplete |= verdict != Verdict::Rejected;
        claimed.has_rejects |= has_rejects;
        claimed.list(&new_keys);
        deadline.ensure_left(staging.map(Staging::publishing_time).unwrap_or_default())?;
        let lease = Lease::claim(store, ledger.record(&source), deadline, claimed.clone(), seen.etag.clone()).await?;

        let prepared = async {
            if lease.guard(store.head(&source)).await? != seen.version {
                return Err(changed("the source"));
            }
            lease.guard(self.recheck_recipe()).await?;
            lease.guard(recheck_lookups(store, recipe, seen)).await?;
            partitions::register(&*loader.catalog, recipe, outputs.iter().map(|output| &output.partition), &lease).await
        };
        if let Err(error) = prepared.await {
            // No file has been touched, so the record can go back to what it said. Failing that, the lease runs out.
            let _ = lease.end(seen.record.clone()).await;
            return Err(error);
        }

        let work = publish::Work { store, recipe, source: &source, lease: &lease, claimed: &claimed };
        let mut finished = claimed.clone();
        let published = async {
            work.replace_rejects(&conversion.rejects.json_lines).await?;
            if verdict != Verdict::Rejected {
                work.stop_waiting().await?;
                finished.outputs = work.replace_files(staging, outputs).await?;
                (finished.incomplete, finished.published) =
                    (false, seen.version.clone().filter(|_| verdict == Verdict::Loaded));
            }
            Ok(())
        };
        let published: Result<()> = published.await;
        finished.has_rejects = has_rejects;
        finished.last = Some(Ending {
            outcome: verdict,
            version: seen.version.clone(),
            recipe: recipe.fingerprint.clone(),
            lookups: seen.lookups.stamp.clone(),
            finished: Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default(),
            counts: conversion.counts,
            ignored_columns: conversion.ignored_columns.clone(),
            error: conversion.error.clone(),
        });
        let ended = match published {
            Ok(()) => lease.end(finished).await,
            // A write that got no answer may still land, so its lease is left to run out.
            Err(error) if matches!(error.fault, Fault::Unanswered | Fault::Changed) => Err(error),
            Err(error) => lease.abandon().await.and(Err(error)),
        };
        if ended.as_ref().is_err_and(|error| error.fault == Fault::Changed) && verdict != Verdict::Rejected {
            self.has_lost_lease = true;
            self.request.files_seen.extend(new_keys);
        }
        ended?;

        self.report.rejects = has_rejects.then(|| ledger.rejects(&source).to_string());
        self.report.outcome = if verdict == Verdict::Loaded { Outcome::Loaded } else { Outcome::Removed };
        conversion.error.clone().map_or(Ok(()), Err)
    }
}

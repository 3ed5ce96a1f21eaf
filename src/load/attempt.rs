//! Loads one source: looks, does what `decide` says, and looks again whenever something has changed meanwhile.
//!
//! An event is only a hint to look at a key. What is loaded is always what is there now.

use jiff::Timestamp;
use tokio::time::Instant;

use super::{
    conversion::Destination,
    deadline::Deadline,
    decide::{Action, Intent, Presence, Reason},
    ending::{Ended, Finished, Restart},
    lease,
    ledger::{FollowUp, Ledger, RecordedOutcome},
    loader::Loader,
    look::{Scene, Seen},
    observe,
    publish::{Publication, Published, Update},
    request::Request,
    telling::same_bytes_as,
};
use crate::{
    catalog::Served,
    error::{Error, Fault, Result},
    report::{Outcome, Report, RowChanges},
    store::{Body, back_off},
    table::StoredColumn,
    target::Transaction,
};

/// Each restart means that the source, the table or a record changed, which cannot go on for ever unreported.
const MAX_ATTEMPTS: u32 = 12;

impl Loader {
    /// `served` is brought up to date if the table has changed.
    pub(super) async fn load_one(&self, served: &mut Served, mut request: Request, deadline: &Deadline) -> Finished {
        let started = Instant::now();
        let mut finished = match self.attempt_until_settled(served, &mut request, deadline).await {
            Ok(finished) => finished,
            Err(error) => {
                let report = Report::new(&request.source, Some(served.recipe.name()), Outcome::Failed).failing(error);
                Finished::of(report)
            }
        };
        finished.report.seconds = started.elapsed().as_secs_f64();
        finished
    }

    async fn attempt_until_settled(
        &self,
        served: &mut Served,
        request: &mut Request,
        deadline: &Deadline,
    ) -> Result<Finished> {
        let mut what = "";
        for attempts in 1..=MAX_ATTEMPTS {
            let restart = match self.attempt(served, request, deadline).await {
                Ok(Ended::Finished(finished)) => return Ok(*finished),
                Ok(Ended::Restart(restart)) => restart,
                // A warm function's table may be a minute old, and so at odds with the ledger or the files.
                Err(error)
                    if matches!(error.fault, Fault::Changed | Fault::Usage)
                        && let Ok(fresh) = deadline.bound(self.definitions.served(&served.recipe.definition)).await
                        && !fresh.recipe.is_same_as(&served.recipe) =>
                {
                    Restart::TableChanged(fresh)
                }
                Err(error) if error.fault == Fault::Changed => Restart::Changed("an object being read"),
                Err(error) => return Err(error),
            };
            what = match restart {
                Restart::Changed(what) => what,
                Restart::TableChanged(fresh) => {
                    *served = fresh;
                    "the table"
                }
                Restart::WaitFor(other) => {
                    let ledger = Ledger::of(&*self.store, &served.recipe.location);
                    deadline.bound(lease::read_when_free(&ledger, &ledger.record_uri(&other))).await?;
                    "a source with the same bytes"
                }
                Restart::LeaseLost(keys) => {
                    request.has_lost_lease = true;
                    request.suspects.extend(keys);
                    "its lease"
                }
            };
            tracing::info!(source = %request.source, table = %served.recipe.name(), attempts, "starting again, as {what} changed");
            back_off(attempts / 3).await;
        }
        let message =
            format!("{what} changed during the load, {MAX_ATTEMPTS} times over; run `hivedrop load` once it is quiet");
        Err(Error::new(Fault::Changed, message))
    }

    async fn attempt(&self, served: &Served, request: &Request, deadline: &Deadline) -> Result<Ended> {
        let recipe = &served.recipe;
        if recipe.is_ranked() {
            return Box::pin(self.join_round(served, request, deadline)).await;
        }
        let table = self.table(recipe);
        let ledger = Ledger::of(&*self.store, &recipe.location);
        let scene = Scene { recipe, table: &*table, ledger: &ledger, request };
        let (seen, body) = deadline.bound(scene.look()).await?;
        let attempt = Attempt { loader: self, served, scene, seen: &seen, deadline };
        let ended = Box::pin(attempt.act(body)).await;
        let has_failed = match &ended {
            Ok(Ended::Finished(finished)) => finished.report.error.is_some(),
            Ok(Ended::Restart(_)) => false,
            Err(error) => error.fault != Fault::Changed,
        };
        if !recipe.lookups().is_empty() && deadline.bound(scene.follow_lookups(&seen, has_failed)).await? {
            return Ok(Ended::Restart(Restart::Changed("a lookup")));
        }
        ended
    }
}

struct Attempt<'a> {
    loader: &'a Loader,
    served: &'a Served,
    scene: Scene<'a>,
    seen: &'a Seen,
    deadline: &'a Deadline,
}

impl Attempt<'_> {
    async fn act(&self, opened: Option<Body<'_>>) -> Result<Ended> {
        if !self.seen.action.writes() {
            return self.unless_table_changed(self.scene.answer(self.seen)).await;
        }
        let version = self.seen.observed.source.version();
        let body = opened.or_else(|| Some(Body::of(&*self.loader.store, &self.scene.request.source, version?.clone())));
        let transaction = self
            .scene
            .table
            .begin(&self.scene.request.source, version.map_or_else(Timestamp::now, |version| version.modified))?;
        let ended = match (self.seen.action, body) {
            (Action::Convert(reason), Some(body)) => self.convert(reason, body, &*transaction).await,
            (Action::Index, Some(body)) => self.index(body, &*transaction).await,
            (Action::Rewrite, _) => self.rewrite(&*transaction).await,
            (Action::Remove(outcome), _) => self.remove(outcome, &*transaction).await,
            (action, _) => Err(Error::service(format!("{action:?} has no source to read, which is a bug in hivedrop"))),
        };
        transaction.discard().await;
        ended
    }

    /// For a report that the publishing step, which rereads the table, has had no part in.
    async fn unless_table_changed(&self, report: Report) -> Result<Ended> {
        if self.served.read < self.scene.request.asked {
            let fresh = self.deadline.bound(self.loader.definitions.served(&self.scene.recipe.definition)).await?;
            if !fresh.recipe.is_same_as(self.scene.recipe) {
                return Ok(Ended::Restart(Restart::TableChanged(fresh)));
            }
        }
        let record = &self.seen.record;
        let mut follow_ups = record.follow_ups.clone();
        // The file has moved to one of its copies, which is to hold the rows before this key is used again.
        if self.scene.request.intent == Intent::Deleted && self.seen.observed.source == Presence::Gone {
            follow_ups.extend(record.copies.iter().map(|copy| FollowUp {
                source: copy.clone(),
                release: None,
                asked_by: String::new(),
            }));
        }
        Ok(Ended::Finished(Finished { follow_ups, ..Finished::of(report) }.into()))
    }

    async fn convert(&self, reason: Reason, body: Body<'_>, transaction: &dyn Transaction) -> Result<Ended> {
        let converted = self.loader.convert_seen(
            self.served,
            self.scene,
            self.seen,
            body,
            Destination::of(transaction),
            self.deadline,
        );
        let checked = async {
            let (converted, report) = converted.await?;
            self.deadline.bound(self.scene.check_reload(self.seen, reason, &converted)).await?;
            Ok::<_, Error>((converted, report))
        };
        let (converted, report) = match checked.await {
            Ok(converted) => converted,
            Err(error) if error.fault == Fault::Changed => return Err(error),
            Err(error) => return self.unless_table_changed(self.scene.report(Outcome::Failed).failing(error)).await,
        };
        if report.error.is_some() {
            return self.publish(Update::Rejection(&converted), transaction, report).await;
        }
        match self.deadline.bound(self.loader.add_columns(self.scene, &report)).await? {
            Some(grown) => Ok(Ended::Restart(Restart::TableChanged(grown))),
            None => self.publish(Update::Rows(&converted), transaction, report).await,
        }
    }

    async fn rewrite(&self, transaction: &dyn Transaction) -> Result<Ended> {
        let Scene { recipe, table, .. } = self.scene;
        let rewritten = self
            .deadline
            .bound(self.loader.rewrite(recipe, table, &self.seen.record, &self.seen.files, Some(transaction)))
            .await?;
        let mut report = self.scene.report(Outcome::Loaded).because("rewritten from its own Parquet");
        report.counts.rows_written = rewritten.files.iter().map(|file| file.rows).sum();
        report.counts.rows_read = report.counts.rows_written;
        self.publish(Update::Rewrite(&rewritten), transaction, report).await
    }

    async fn index(&self, body: Body<'_>, transaction: &dyn Transaction) -> Result<Ended> {
        let Scene { recipe, table, request, .. } = self.scene;
        let report = Report { bytes_read: body.version.size, ..self.scene.report(Outcome::Unchanged) };
        let content = self.deadline.bound(self.loader.digest_source(recipe, &request.source, body)).await?;
        let stored = self.deadline.bound(observe::stored_columns(table, &self.seen.record, &self.seen.files)).await?;
        let has_values = |name: &String| stored.iter().any(|stored| stored.name == *name && stored.has_values);
        let columns: Vec<_> =
            recipe.stored_columns().iter().map(|column| StoredColumn::of(column, has_values(&column.name))).collect();
        self.publish(Update::Index { content: &content, columns: &columns }, transaction, report).await
    }

    async fn remove(&self, outcome: RecordedOutcome, transaction: &dyn Transaction) -> Result<Ended> {
        let mut report = self.scene.report(Outcome::Removed);
        if outcome == RecordedOutcome::Moved {
            report = report.because("the file has moved to another key");
        }
        self.publish(Update::Removal(outcome), transaction, report).await
    }

    /// `report` is what to tell if all goes well.
    async fn publish(&self, update: Update<'_>, transaction: &dyn Transaction, mut report: Report) -> Result<Ended> {
        let has_files = matches!(update, Update::Rows(_) | Update::Rewrite(_));
        let replaces_rows = matches!(update, Update::Rows(_) | Update::Removal(_));
        let publishing_time =
            if has_files { self.deadline.bound(transaction.seal()).await? } else { Default::default() };
        self.deadline.ensure_left(publishing_time)?;
        let publication = Publication {
            scene: self.scene,
            loader: self.loader,
            deadline: self.deadline,
            seen: self.seen,
            transaction,
            update,
        };
        let record = match publication.run().await? {
            Published::Done(record) => record,
            Published::Restart(restart) => return Ok(Ended::Restart(restart)),
        };
        let replaced = if replaces_rows { self.seen.record.rows() } else { 0 };
        if record.outcome() == Some(RecordedOutcome::Duplicate) {
            report = Report {
                outcome: Outcome::Duplicate,
                reason: same_bytes_as(&record),
                partitions: 0,
                changes: RowChanges::default(),
                ..report
            };
            report.counts.rows_written = 0;
        }
        report.changes.deleted = replaced;
        Ok(Ended::Finished(Finished { follow_ups: record.follow_ups, ..Finished::of(report) }.into()))
    }
}

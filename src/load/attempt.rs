//! Loads one source: looks, does what `decide` says, and looks again whenever something has changed meanwhile.
//!
//! An event is only a hint to look at a key. What is loaded is always what is there now.

use jiff::Timestamp;
use tokio::time::Instant;

use super::{
    conversion::{Converted, check_no_column_is_emptied},
    deadline::Deadline,
    decide::{Action, Intent, Presence, Reason},
    lease,
    ledger::{FollowUp, Ledger, LedgerRecord, RecordedOutcome},
    loader::Loader,
    look::{Scene, Seen},
    lookups::{self, Lookups},
    observe,
    publish::{Publication, Published, Restart, Update},
    request::Request,
    served::Served,
};
use crate::{
    download::Body,
    error::{Error, Fault, Result},
    ports::Version,
    report::{Outcome, Report},
    retry::{back_off, with_retries},
    table::{ExtraColumns, StoredColumn},
    target::Transaction,
};

/// Each restart means that the source, the table or a record changed, which cannot go on for ever unreported.
const MAX_ATTEMPTS: u32 = 12;

/// A source's report, and the follow-ups that its record holds afterwards.
pub struct Finished {
    pub report: Report,
    pub follow_ups: Vec<FollowUp>,
}

enum Ended {
    Finished(Box<Finished>),
    Restart(Restart),
}

impl Loader {
    /// `served` is brought up to date if the table has changed.
    pub(super) async fn load_one(&self, served: &mut Served, mut request: Request, deadline: &Deadline) -> Finished {
        let started = Instant::now();
        let mut finished = match self.attempt_until_settled(served, &mut request, deadline).await {
            Ok(finished) => finished,
            Err(error) => {
                let report = Report::new(&request.source, Some(served.recipe.name()), Outcome::Failed).failing(error);
                Finished { report, follow_ups: Vec::new() }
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
        let table = self.table(recipe);
        let ledger = Ledger::of(&*self.store, &recipe.location);
        let scene = Scene { recipe, table: &*table, ledger: &ledger, request };
        let (seen, body) = deadline.bound(scene.look()).await?;
        let attempt = Attempt { loader: self, served, scene, seen: &seen, deadline };
        let ended = attempt.act(body).await;
        let has_failed = match &ended {
            Ok(Ended::Finished(finished)) => finished.report.error.is_some(),
            Ok(Ended::Restart(_)) => false,
            Err(error) => error.fault != Fault::Changed,
        };
        if attempt.follow_lookups(has_failed).await? {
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
            return self.unless_table_changed(self.answer()).await;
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

    fn report(&self, outcome: Outcome) -> Report {
        Report::new(&self.scene.request.source, Some(self.scene.recipe.name()), outcome)
    }

    /// For an action that writes nothing. Only a rejection is reported again in full.
    fn answer(&self) -> Report {
        let record = &self.seen.record;
        match (self.seen.action, &record.last) {
            (Action::Skip(reason), _) => self.report(Outcome::Skipped).because(reason),
            (Action::Refuse(refusal), _) => self.report(Outcome::Failed).failing(refusal.error()),
            (Action::Replay, Some(last)) if let Some(error) = &last.error => {
                let report = Report {
                    counts: last.counts,
                    ignored_columns: last.ignored_columns.clone(),
                    new_columns: self.scene.recipe.new_columns(&last.ignored_columns),
                    rejects: Some(self.scene.ledger.rejects_uri(&self.scene.request.source).to_string()),
                    ..self.report(Outcome::Rejected)
                };
                report.failing(error.clone())
            }
            _ => Report { reason: same_bytes_as(record), ..self.report(Outcome::Unchanged) },
        }
    }

    /// For a report that the publishing step, which rereads the table, has had no part in.
    async fn unless_table_changed(&self, report: Report) -> Result<Ended> {
        if self.served.read < self.scene.request.asked {
            let fresh = self.deadline.bound(Served::read(&*self.loader.catalog, self.scene.recipe.name())).await?;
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
        Ok(Ended::Finished(Finished { report, follow_ups }.into()))
    }

    async fn convert(&self, reason: Reason, body: Body<'_>, transaction: &dyn Transaction) -> Result<Ended> {
        let Scene { recipe, ledger, request, .. } = self.scene;
        let version = body.version.clone();

        let converted = self.deadline.bound(async {
            let converted = self
                .loader
                .convert_source(
                    &self.served.recipe,
                    &request.source,
                    body,
                    &self.seen.lookups,
                    transaction.partitioning(),
                    Some(transaction),
                )
                .await?;
            self.check_reload(reason, &version, &converted).await?;
            Ok(converted)
        });
        let mut converted = match converted.await {
            Ok(converted) => converted,
            Err(error) if error.fault == Fault::Changed => return Err(error),
            Err(error) => return self.unless_table_changed(self.report(Outcome::Failed).failing(error)).await,
        };
        if let Some(error) = converted.conversion.error.take() {
            let found = self.loader.find_fix(
                self.scene,
                self.seen,
                transaction.partitioning(),
                error,
                self.deadline.time_to_spare(),
            );
            converted.conversion.error = Some(self.deadline.bound(async { Ok(found.await) }).await?);
        }
        let mut report =
            converted.conversion.report(recipe, Report { bytes_read: version.size, ..self.report(Outcome::Loaded) });
        if converted.rejects.is_some() {
            report.rejects = Some(ledger.rejects_uri(&request.source).to_string());
        }
        if report.error.is_some() {
            return self.publish(Update::Rejection(&converted), transaction, report).await;
        }
        if recipe.reading.extra_columns == ExtraColumns::Add && recipe.with_columns_for(&report.new_columns).is_some() {
            return Ok(Ended::Restart(Restart::TableChanged(
                self.deadline.bound(self.add_columns(&report.new_columns)).await?,
            )));
        }
        self.publish(Update::Rows(&converted), transaction, report).await
    }

    /// Returns the table as it is afterwards. If another load was quicker, that tells what is left to add.
    async fn add_columns(&self, labels: &[String]) -> Result<Served> {
        let catalog = &*self.loader.catalog;
        let current = Served::read(catalog, self.scene.recipe.name()).await?.recipe;
        if current.is_same_as(self.scene.recipe)
            && let Some(grown) = current.with_columns_for(labels)
        {
            // With no partitions of their own to keep the old types, every file is read as the new column's.
            if current.partition_keys().is_empty() || current.projection.is_some() {
                let grown = current.grown_to(&grown)?;
                let table = self.loader.table(&grown);
                if !table.can_read(&table.files().await?).await? {
                    return Err(Error::usage(
                        "its new fields cannot be added as text, since older files hold them with other types; add them with those types, or name them in hivedrop.ignore_columns",
                    ));
                }
            }
            tracing::info!(table = %current.name(), source = %self.scene.request.source, ?labels, "adding columns");
            with_retries(|| catalog.add_columns(&current.definition, &grown)).await?;
        }
        Served::read(catalog, current.name()).await
    }

    /// Loading the same version again must not make the table worse unasked.
    async fn check_reload(&self, reason: Reason, version: &Version, converted: &Converted) -> Result<()> {
        let Seen { record, files, .. } = self.seen;
        let intent = &self.scene.request.intent;
        let is_asked_for = intent.is_forced() || (reason == Reason::LookupChanged && intent.is_event());
        if is_asked_for || converted.conversion.error.is_some() || !observe::are_made_from(record, files, version) {
            return Ok(());
        }
        check_no_column_is_emptied(
            &observe::stored_columns(self.scene.table, record, files).await?,
            &converted.conversion,
        )
    }

    async fn rewrite(&self, transaction: &dyn Transaction) -> Result<Ended> {
        let Scene { recipe, table, .. } = self.scene;
        let rewritten = self
            .deadline
            .bound(self.loader.rewrite(recipe, table, &self.seen.record, &self.seen.files, Some(transaction)))
            .await?;
        let mut report = self.report(Outcome::Loaded).because("rewritten from its own Parquet");
        report.counts.rows_written = rewritten.files.iter().map(|file| file.rows).sum();
        report.counts.rows_read = report.counts.rows_written;
        self.publish(Update::Rewrite(&rewritten), transaction, report).await
    }

    async fn index(&self, body: Body<'_>, transaction: &dyn Transaction) -> Result<Ended> {
        let Scene { recipe, table, request, .. } = self.scene;
        let report = Report { bytes_read: body.version.size, ..self.report(Outcome::Unchanged) };
        let content = self.deadline.bound(self.loader.digest_source(recipe, &request.source, body)).await?;
        let stored = self.deadline.bound(observe::stored_columns(table, &self.seen.record, &self.seen.files)).await?;
        let has_values = |name: &String| stored.iter().any(|stored| stored.name == *name && stored.has_values);
        let columns: Vec<_> =
            recipe.stored_columns().iter().map(|column| StoredColumn::of(column, has_values(&column.name))).collect();
        self.publish(Update::Index { content: &content, columns: &columns }, transaction, report).await
    }

    async fn remove(&self, outcome: RecordedOutcome, transaction: &dyn Transaction) -> Result<Ended> {
        let mut report = self.report(Outcome::Removed);
        if outcome == RecordedOutcome::Moved {
            report = report.because("the file has moved to another key");
        }
        self.publish(Update::Removal(outcome), transaction, report).await
    }

    /// `report` is what to tell if all goes well.
    async fn publish(&self, update: Update<'_>, transaction: &dyn Transaction, mut report: Report) -> Result<Ended> {
        let has_files = matches!(update, Update::Rows(_) | Update::Rewrite(_));
        let publishing_time =
            if has_files { self.deadline.bound(transaction.seal()).await? } else { Default::default() };
        self.deadline.ensure_left(publishing_time)?;
        let publication = Publication {
            scene: self.scene,
            catalog: &*self.loader.catalog,
            memory: &self.loader.upload_memory,
            deadline: self.deadline,
            seen: self.seen,
            transaction,
            update,
        };
        let record = match publication.run().await? {
            Published::Done(record) => record,
            Published::Restart(restart) => return Ok(Ended::Restart(restart)),
        };
        if record.outcome() == Some(RecordedOutcome::Duplicate) {
            report = Report { outcome: Outcome::Duplicate, reason: same_bytes_as(&record), partitions: 0, ..report };
            report.counts.rows_written = 0;
        }
        Ok(Ended::Finished(Finished { report, follow_ups: record.follow_ups }.into()))
    }

    /// Keeps the note that the source waits for a lookup. True if the lookup it waits for has changed already.
    async fn follow_lookups(&self, has_failed: bool) -> Result<bool> {
        let Scene { recipe, ledger, request, .. } = self.scene;
        match self.seen.observed.source {
            _ if recipe.lookups().is_empty() => Ok(false),
            Presence::Present(_) if has_failed => {
                self.deadline.bound(lookups::note_waiting(ledger, &request.source)).await?;
                Ok(self.deadline.bound(Lookups::list(ledger.store, recipe.lookups())).await?.stamp
                    != self.seen.lookups.stamp)
            }
            Presence::Gone if request.intent == Intent::DependencyChanged => self
                .deadline
                .bound(with_retries(|| lookups::clear_waiting(ledger, &request.source)))
                .await
                .map(|()| false),
            _ => Ok(false),
        }
    }
}

fn same_bytes_as(record: &LedgerRecord) -> Option<String> {
    record.original.as_ref().map(|original| format!("it has the same bytes as {}", original.source))
}

//! `hivedrop load` and `hivedrop unload`: the function's protocol, for every source within a scope.

use std::sync::Arc;

use futures::{StreamExt, stream};

use super::{
    deadline::Deadline,
    decide::{Action, Files, Intent, Refusal},
    loader::{CONCURRENT_LOADS, Loader},
    mode_change, mode_risks,
    request::Request,
    retype,
    survey::{Assessment, Assessments, Scope, Survey},
    upkeep,
};
use crate::{
    catalog::{Listing, Served},
    error::{Error, Result},
    report::{Outcome, Report},
    table::{Uri, WriteMode},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Command {
    Load,
    Unload,
}

pub struct Backfill<'a> {
    loader: &'a Loader,
    served: &'a Served,
    survey: Survey<'a>,
    assessments: Assessments,
    command: Command,
    intent: Intent,
    changes_mode: bool,
}

impl<'a> Backfill<'a> {
    pub async fn plan(
        loader: &'a Loader,
        listing: &Listing,
        served: &'a Served,
        command: Command,
        uri: Option<Uri>,
        is_forced: bool,
    ) -> Result<Self> {
        let recipe = &served.recipe;
        let survey = Survey::take(loader, listing, recipe, Scope { uri, since: None }).await?;
        let mut assessments = survey.assess(&Default::default()).await?;
        if let Some(uri) = &survey.scope.uri
            && assessments.sources.is_empty()
            && !survey.is_one_source
        {
            return Err(Error::usage(format!(
                "{uri} holds no source of {}, whose files arrive in {}",
                recipe.name(),
                recipe.source
            )));
        }
        let intent = match command {
            Command::Load if is_forced => Intent::Force { is_named: survey.is_one_source },
            Command::Load => Intent::Load,
            Command::Unload => Intent::Unload { is_forced },
        };
        let changes_mode = mode_change::is_asked_by(&survey, &assessments, &intent)?;
        if recipe.is_ranked() {
            assessments.sources.sort_by_cached_key(|source| source.rank(recipe));
            // Nothing is then written only to be displaced. An upsert of new sources is cheaper in their own order.
            if command == Command::Load && (changes_mode || !matches!(recipe.write, WriteMode::Upsert(_))) {
                assessments.sources.reverse();
            }
        }
        Ok(Self { loader, served, survey, assessments, command, intent, changes_mode })
    }

    /// For a change of mode that may not end right.
    pub fn warning(&self) -> Option<&'static str> {
        mode_risks::what_is_forgotten(&self.survey, &self.assessments).filter(|_| self.changes_mode)
    }

    /// How many sources are reported on.
    pub fn source_count(&self) -> usize {
        self.sources().count() + self.assessments.unreadable.len()
    }

    /// What `run` would do, as far as can be told without converting. What it would change is `Skipped`, with why.
    pub fn dry_run(&self) -> Vec<Report> {
        let mut reports: Vec<Report> = self.unreadable().collect();
        for source in self.sources() {
            let report = |outcome| self.report(&source.source, outcome);
            let would = |what: &str| report(Outcome::Skipped).because(format!("dry run; would {what}"));
            let recorded_error = source.record.as_ref().and_then(|record| record.last.as_ref()?.error.clone());
            reports.push(match (source.action(&self.intent), recorded_error) {
                _ if let Some(effect) = self.effect_of_new_mode(source) => would(effect),
                (Action::Convert(reason), _) => would(&format!("load: {}", reason.describe())),
                (Action::Rewrite, _) => would("load: its files have other types than the table"),
                (Action::Remove(_), _) => would("remove its rows"),
                (Action::Refuse(refusal), _) => report(Outcome::Failed).failing(refusal.error()),
                (Action::Replay, Some(error)) => report(Outcome::Rejected).failing(error),
                _ if source.has_follow_ups() => would("finish with its copies"),
                (Action::Index, _) => {
                    report(Outcome::Unchanged).because("dry run; would read it once, to recognise copies of it")
                }
                _ => report(Outcome::Unchanged),
            });
        }
        reports
    }

    fn effect_of_new_mode(&self, source: &Assessment) -> Option<&'static str> {
        let recipe = &self.served.recipe;
        let may_win = |source: &&Assessment| !source.is_rejected() || !self.survey.files_of(&source.hash).is_empty();
        let newest = &self.sources().find(may_win)?.source;
        let is_newest = source.source == *newest
            || recipe.batch_of(newest).is_some_and(|batch| recipe.batch_of(&source.source) == Some(batch));
        match recipe.write {
            _ if !self.changes_mode || is_newest || self.survey.files_of(&source.hash).is_empty() => None,
            WriteMode::Append => None,
            WriteMode::ReplaceTable => Some("remove its rows"),
            WriteMode::ReplacePartitions => Some("remove its rows from each partition that a newer source fills"),
            WriteMode::Upsert(_) => Some("remove its rows of each key that a newer source has"),
        }
    }

    pub async fn dry_run_of_repairs(&self) -> Result<Vec<Report>> {
        if self.command == Command::Unload {
            return Ok(Vec::new());
        }
        let flaws = upkeep::flaws_to_repair(&self.survey, &self.assessments, &self.survey.files).await?;
        let would = |flaw| upkeep::report_of(&self.survey, flaw, Outcome::Skipped, "dry run; would repair it: ");
        Ok(flaws.iter().map(would).collect())
    }

    /// Tells the reports of each source as it is finished, and then those of repairs.
    pub async fn run(&self, deadline: &Deadline, mut tell: impl FnMut(Vec<Report>)) -> Result<()> {
        self.unreadable().for_each(|report| tell(vec![report]));
        if self.changes_mode {
            deadline.bound(mode_change::begin(&self.survey, &self.assessments)).await?;
        }
        let may_retype = Arc::new(match self.command {
            Command::Load => {
                deadline
                    .bound(retype::partitions_to_retype(
                        self.loader,
                        self.served,
                        &self.survey,
                        &self.assessments.sources,
                        &self.intent,
                    ))
                    .await?
            }
            Command::Unload => Default::default(),
        });
        // Loading starts with the sources that have rows, so that their copies are recognised. Unloading ends with
        // them, so that no copy takes their place.
        let goes_first = |source: &&Assessment| {
            self.served.recipe.is_ranked()
                || self.survey.files_of(&source.hash).is_empty() == (self.command == Command::Unload)
        };
        let (first, second): (Vec<_>, Vec<_>) = self.sources().partition(goes_first);
        let mut are_types_settled = self.assessments.unreadable.is_empty()
            && self
                .assessments
                .sources
                .iter()
                .all(|source| !source.observed.have_types_changed || source.action(&self.intent).writes());
        let mut has_any_failed = false;
        for sources in [first, second] {
            let started = stream::iter(sources.into_iter().take_while(|_| !deadline.is_interrupted()));
            let load = async |source: &'_ Assessment| {
                let request = Request { may_retype: Arc::clone(&may_retype), ..self.request(source) };
                let (reports, is_done) = self.load(source, request, deadline).await;
                (reports, is_done || !source.observed.have_types_changed)
            };
            let mut loads = started.map(load).buffer_unordered(CONCURRENT_LOADS);
            while let Some((reports, has_settled_types)) = loads.next().await {
                are_types_settled &= has_settled_types;
                has_any_failed |= reports.iter().any(is_unfinished);
                tell(reports);
            }
        }
        if self.command == Command::Load {
            let follows_mode = !(self.changes_mode && has_any_failed);
            let repairs = deadline
                .bound(upkeep::finish(&self.survey, &self.assessments, are_types_settled, follows_mode))
                .await?;
            tell(repairs.clone());
            for repair in &repairs {
                self.loader.announce_repair(repair).await?;
            }
        }
        Ok(())
    }

    /// Also tells whether the source's own part ended well.
    async fn load(&self, source: &Assessment, request: Request, deadline: &Deadline) -> (Vec<Report>, bool) {
        let owes_event =
            self.loader.event_bus.is_some() && source.record.as_ref().is_some_and(|record| record.is_unannounced);
        if source.action(&self.intent) == Action::Keep
            && !source.has_follow_ups()
            && !self.may_be_displaced(source)
            && !owes_event
        {
            return (vec![self.report(&source.source, Outcome::Unchanged)], true);
        }
        let mut reports = self.loader.load(self.served.clone(), request.clone(), deadline).await;
        let mut outcome = reports[0].outcome;
        // Now that the rejection is recorded, its earlier files can be rewritten instead.
        if outcome == Outcome::Rejected
            && source.observed.have_types_changed
            && source.action(&self.intent) != Action::Rewrite
        {
            let rewritten =
                self.loader.load(self.served.clone(), Request { intent: Intent::Load, ..request }, deadline).await;
            outcome = rewritten[0].outcome;
            reports.extend(rewritten.into_iter().filter(|report| report.outcome != Outcome::Rejected));
        }
        (reports, !matches!(outcome, Outcome::Waiting | Outcome::Rejected | Outcome::Failed))
    }

    /// `load` leaves out what is not a source now, unless there is work to do for it or it is named.
    fn sources(&self) -> impl Iterator<Item = &Assessment> {
        self.assessments.sources.iter().filter(|source| {
            source.is_present()
                || self.command == Command::Unload
                || self.survey.is_one_source
                || source.action(&self.intent).writes()
                || source.has_follow_ups()
                || self.may_be_displaced(source)
        })
    }

    /// Whether it has rows in the table that a newer source's should have replaced.
    fn may_be_displaced(&self, source: &Assessment) -> bool {
        let has_rows = !self.survey.files_of(&source.hash).is_empty();
        self.served.recipe.is_ranked() && has_rows && (self.changes_mode || source.observed.files == Files::Unlisted)
    }

    fn request(&self, source: &Assessment) -> Request {
        Request {
            suspects: self.survey.files_of(&source.hash).iter().map(|file| file.key.clone()).collect(),
            may_be_held: Some(source.observed.may_be_held),
            changes_mode: self.changes_mode,
            ..Request::new(source.source.clone(), self.intent.clone(), self.served.read)
        }
    }

    fn unreadable(&self) -> impl Iterator<Item = Report> {
        self.assessments
            .unreadable
            .iter()
            .map(|(hash, error)| self.report(self.survey.address_of(hash), Outcome::Failed).failing(error.clone()))
    }

    fn report(&self, source: &Uri, outcome: Outcome) -> Report {
        Report::new(source, Some(self.served.recipe.name()), outcome)
    }
}

/// A source that is gone has no work left, whatever is said of it.
fn is_unfinished(report: &Report) -> bool {
    let gone = [Refusal::GoneAndRejected, Refusal::GoneAndCutShort, Refusal::GoneAndNeverLoaded].map(Refusal::error);
    matches!(report.outcome, Outcome::Failed | Outcome::Waiting)
        && !report.error.as_ref().is_some_and(|error| gone.contains(error))
}

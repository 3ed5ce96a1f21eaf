//! What a load tells of its source: in a report, and in its record.

use jiff::Timestamp;

use super::{
    conversion::Converted,
    decide::{Action, Intent},
    ledger::{LastLoad, LedgerRecord, PROGRAM, RecordedOutcome},
    look::{Scene, Seen},
};
use crate::report::{Counts, Outcome, Report};

impl Scene<'_> {
    pub fn report(&self, outcome: Outcome) -> Report {
        Report::new(&self.request.source, Some(self.recipe.name()), outcome)
    }

    /// For an action that writes nothing. Only a rejection is reported again in full.
    pub fn answer(&self, seen: &Seen) -> Report {
        match (seen.action, &seen.record.last) {
            (Action::Skip(reason), _) => self.report(Outcome::Skipped).because(reason),
            (Action::Refuse(refusal), _) => self.report(Outcome::Failed).failing(refusal.error()),
            (Action::Replay, Some(last)) if let Some(error) = &last.error => {
                let report = Report {
                    counts: last.counts,
                    ignored_columns: last.ignored_columns.clone(),
                    new_columns: self.recipe.new_columns(&last.ignored_columns),
                    rejects: Some(self.ledger.rejects_uri(&self.request.source).to_string()),
                    ..self.report(Outcome::Rejected)
                };
                report.failing(error.clone())
            }
            _ => Report { reason: same_bytes_as(&seen.record), ..self.report(Outcome::Unchanged) },
        }
    }

    pub fn last_load(&self, seen: &Seen, outcome: RecordedOutcome, converted: Option<&Converted>) -> LastLoad {
        let conversion = converted.map(|converted| &converted.conversion);
        let mut counts = conversion.map_or_else(Counts::default, |conversion| conversion.counts);
        if outcome == RecordedOutcome::Duplicate {
            counts.rows_written = 0;
        }
        let now = Timestamp::now();
        LastLoad {
            outcome,
            version: seen.observed.source.version().cloned(),
            fingerprint: self.recipe.fingerprint(&self.request.source),
            rows_stamp: Some(self.recipe.rows_stamp(&self.request.source)),
            lookups: seen.lookups.stamp.clone(),
            program: Some(PROGRAM.into()),
            is_unverified: converted.is_some_and(|converted| !converted.is_verified),
            is_by_event: matches!(self.request.intent, Intent::Created | Intent::Deleted),
            finished: Timestamp::from_second(now.as_second()).unwrap_or(now),
            counts,
            ignored_columns: conversion.map_or_else(Vec::new, |conversion| conversion.mismatch.ignored.clone()),
            error: conversion.and_then(|conversion| conversion.error.clone()),
        }
    }
}

pub fn same_bytes_as(record: &LedgerRecord) -> Option<String> {
    record.original.as_ref().map(|original| format!("it has the same bytes as {}", original.source))
}

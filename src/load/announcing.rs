//! Sends an event for each change of a table's rows, at least once.
//!
//! A change leaves a mark in its record, which goes once the event is sent. So a retry, or the scheduled check, finds one
//! that was not.

use super::{
    lease,
    ledger::{Ledger, LedgerRecord, RecordedOutcome},
    loader::Loader,
};
use crate::{
    error::Result,
    report::{Audience, Counts, Outcome, Report},
    store::with_retries,
    table::{Recipe, Uri},
};

impl Loader {
    /// A repaired partition has no record to mark, so its event is tried only here.
    pub async fn announce_repair(&self, report: &Report) -> Result<()> {
        let Some(bus) = &self.event_bus else { return Ok(()) };
        let detail = report.to_json(Audience::Function);
        with_retries(|| bus.send(&detail)).await
    }

    /// `report` is of a load that has just ended well.
    pub async fn announce(&self, recipe: &Recipe, report: &Report) -> Result<()> {
        let (Some(bus), Ok(source)) = (&self.event_bus, report.source.parse::<Uri>()) else { return Ok(()) };
        let ledger = Ledger::of(&*self.store, &recipe.location);
        let uri = ledger.record_uri(&source);
        let Some(found) = ledger.record(&uri).await?.filter(|found| found.value.is_unannounced) else { return Ok(()) };
        let detail =
            if report.outcome == Outcome::Unchanged { as_recorded(report, &found.value) } else { report.clone() }
                .to_json(Audience::Function);
        with_retries(|| bus.send(&detail)).await?;
        // Whoever holds it, or changes it first, sends another.
        if !found.value.leased && !found.value.incomplete {
            lease::amend(&ledger, &uri, found, |record| record.is_unannounced = false).await?;
        }
        Ok(())
    }
}

fn as_recorded(report: &Report, record: &LedgerRecord) -> Report {
    let outcome = match record.outcome() {
        Some(RecordedOutcome::Removed | RecordedOutcome::Unloaded | RecordedOutcome::Moved) => Outcome::Removed,
        Some(RecordedOutcome::Duplicate) => Outcome::Duplicate,
        _ => Outcome::Loaded,
    };
    let counts = match &record.last {
        Some(last) if last.outcome != RecordedOutcome::Rejected => last.counts,
        _ => Counts { rows_written: record.rows(), ..Counts::default() },
    };
    Report { outcome, counts, ..report.clone() }
}

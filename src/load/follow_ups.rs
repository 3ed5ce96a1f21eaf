//! Loads a source, then the others that its change concerns: its copies, and the key that it has moved from.

use std::collections::{HashSet, VecDeque};

use super::{
    deadline::Deadline,
    decide::Intent,
    lease,
    ledger::{FollowUp, Ledger},
    loader::Loader,
    request::Request,
};
use crate::{
    catalog::Served,
    error::Result,
    report::{Outcome, Report},
    table::Uri,
};

impl Loader {
    /// The source's own report comes first. The others are of sources that changed or failed.
    pub async fn load(&self, mut served: Served, request: Request, deadline: &Deadline) -> Vec<Report> {
        let first = request.clone();
        let mut requests = VecDeque::from([request]);
        let mut reports = Vec::new();
        // Each follow-up, with the source whose record holds it.
        let mut taken: Vec<(Uri, FollowUp)> = Vec::new();
        let mut has_any_failed = false;
        while let Some(request) = requests.pop_front() {
            let owner = request.source.clone();
            // Boxed here and below, since futures this deep would overflow a stack.
            let finished = Box::pin(self.load_one(&mut served, request, deadline)).await;
            for follow_up in finished.follow_ups {
                let entry = (owner.clone(), follow_up.clone());
                if !taken.contains(&entry) {
                    taken.push(entry);
                    let intent = follow_up.release.map_or(Intent::DependencyChanged, Intent::Release);
                    requests.push_back(Request {
                        may_retype: first.may_retype.clone(),
                        changes_mode: first.changes_mode,
                        ..Request::new(follow_up.source, intent, first.asked)
                    });
                }
            }
            let is_follow_up = !reports.is_empty();
            has_any_failed |= is_follow_up && matches!(finished.report.outcome, Outcome::Failed | Outcome::Waiting);
            if !is_follow_up || !matches!(finished.report.outcome, Outcome::Unchanged | Outcome::Skipped) {
                reports.push(finished.report);
            }
            reports.extend(finished.restored);
        }
        // They are cleared only once all are done, so that a retry of the first source reaches whichever failed.
        if !has_any_failed && !taken.is_empty() {
            let ledger = Ledger::of(&*self.store, &served.recipe.location);
            if let Err(error) = deadline.bound(clear(&ledger, &taken)).await {
                reports.push(Report::new(&first.source, Some(served.recipe.name()), Outcome::Failed).failing(error));
            }
        }
        let may_have_event =
            |report: &&Report| self.event_bus.is_some() && report.error.is_none() && report.outcome != Outcome::Skipped;
        for report in Vec::from_iter(reports.iter().filter(may_have_event).cloned()) {
            if let Err(error) = deadline
                .bound_by_time(self.announce(&served.recipe, &report))
                .await
                .unwrap_or_else(|| Err(deadline.error()))
            {
                let error =
                    error.reworded(|cause| format!("its rows are in the table, but its event was not sent: {cause}"));
                reports.push(Report::new(&report.source, Some(served.recipe.name()), Outcome::Failed).failing(error));
            }
        }
        reports
    }
}

/// Goes from the last source that was reached to the first, for the same reason.
async fn clear(ledger: &Ledger<'_>, done: &[(Uri, FollowUp)]) -> Result<()> {
    let mut seen = HashSet::new();
    let owners: Vec<&Uri> = done.iter().map(|(owner, _)| owner).filter(|owner| seen.insert(*owner)).collect();
    for owner in owners.into_iter().rev() {
        let uri = ledger.record_uri(owner);
        let is_done =
            |follow_up: &FollowUp| done.iter().any(|(its_owner, done)| its_owner == owner && done == follow_up);
        while let Some(found) = lease::read_when_free(ledger, &uri).await?
            && found.value.follow_ups.iter().any(is_done)
            && !lease::amend(ledger, &uri, found, |record| record.follow_ups.retain(|follow_up| !is_done(follow_up)))
                .await?
        {}
    }
    Ok(())
}

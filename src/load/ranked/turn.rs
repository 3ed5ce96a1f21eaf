//! Gathers requests into rounds, and holds the table's lease for each.

use std::time::Duration;

use super::{replacing, round::Round, upserting};
use crate::{
    catalog::Served,
    error::{Fault, Result},
    load::{
        deadline::Deadline,
        ending::{Ended, Restart},
        lease::{self, Lease},
        ledger::{Ledger, LedgerRecord},
        loader::Loader,
        request::Request,
    },
    store::back_off,
    table::{Uri, WriteMode},
    target::permit::Permit,
};

/// Time for the other records of one event to join.
const LINGER: Duration = Duration::from_millis(20);

impl Loader {
    pub(in crate::load) async fn join_round(
        &self,
        served: &Served,
        request: &Request,
        deadline: &Deadline,
    ) -> Result<Ended> {
        let work = async |requests: Vec<Request>| self.answer_all(served, &requests, deadline).await;
        let answer =
            self.rounds.of(served.recipe.name()).submit(request.clone(), tokio::time::sleep(LINGER), work).await;
        answer.unwrap_or(Ok(Ended::Restart(Restart::Changed("the load that it had joined"))))
    }

    /// If they fail together, each is tried alone, so that one file's trouble stays its own.
    async fn answer_all(&self, served: &Served, requests: &[Request], deadline: &Deadline) -> Vec<Result<Ended>> {
        let mut answers: Vec<Option<Result<Ended>>> = requests.iter().map(|_| None).collect();
        let mut unanswered: Vec<usize> = (0..requests.len()).collect();
        let mut goes_alone = false;
        while !unanswered.is_empty() {
            let mut sources: Vec<&Uri> = Vec::new();
            let joins = |index: &usize| {
                let source = &requests[*index].source;
                let joins = sources.is_empty() || (!goes_alone && !sources.contains(&source));
                sources.push(source);
                joins
            };
            let (taken, later): (Vec<usize>, Vec<usize>) = unanswered.iter().copied().partition(joins);
            let together: Vec<Request> = taken.iter().map(|index| requests[*index].clone()).collect();
            let ended = Box::pin(self.take_turn(served, &together, deadline))
                .await
                .unwrap_or_else(|error| together.iter().map(|_| Err(error.clone())).collect());
            if taken.len() > 1
                && ended.iter().any(|ended| ended.as_ref().is_err_and(|error| error.fault != Fault::Changed))
            {
                goes_alone = true;
                continue;
            }
            taken.into_iter().zip(ended).for_each(|(index, ended)| answers[index] = Some(ended));
            unanswered = later;
        }
        answers.into_iter().flatten().collect()
    }

    async fn take_turn(
        &self,
        served: &Served,
        requests: &[Request],
        deadline: &Deadline,
    ) -> Result<Vec<Result<Ended>>> {
        let recipe = &served.recipe;
        let ledger = Ledger::of(&*self.store, &recipe.location);
        let lease = claim(&ledger, deadline).await?;
        let table = self.table(recipe);
        let mut round = Round::new(self, served, &*table, &ledger, &lease, deadline);
        let work = async {
            let result = Box::pin(run(&mut round, requests)).await;
            if !result.as_ref().is_err_and(|error| error.fault == Fault::Unanswered) {
                lease.wait_for_unanswered_writes().await;
            }
            result
        };
        let result = match lease.hold(deadline, work).await {
            // In these cases a write may still land, so the lease is left to run out.
            Some(Err(error)) if error.fault == Fault::Unanswered && round.has_begun_writing => Err(error),
            None if round.has_begun_writing => Err(deadline.error()),
            result => {
                let _ = lease.abandon().await;
                result.unwrap_or_else(|| Err(deadline.error()))
            }
        };
        Ok(round.end(requests, result).await)
    }
}

async fn run(round: &mut Round<'_>, requests: &[Request]) -> Result<()> {
    if !round.begin(requests).await? {
        return Ok(());
    }
    match round.recipe.write {
        WriteMode::Upsert(_) => Box::pin(upserting::run(round)).await,
        _ => Box::pin(replacing::run(round)).await,
    }
}

async fn claim<'a>(ledger: &'a Ledger<'a>, deadline: &Deadline) -> Result<Lease<'a>> {
    let uri = ledger.table_lease_uri();
    loop {
        let (record, etag): (Option<LedgerRecord>, _) =
            deadline.bound(lease::read_when_free(ledger, &uri)).await?.map(|found| (found.value, found.etag)).unzip();
        if let Some(lease) = Lease::claim(ledger, uri.clone(), record.unwrap_or_default(), etag).await? {
            return Ok(lease);
        }
        back_off(0).await;
    }
}

//! Loads one source, starting again whenever something has changed meanwhile.
//!
//! An event is only a hint to look at a key. What is loaded is always what is there now.

use std::{
    collections::{BTreeMap, HashSet},
    time::Duration,
};

use tokio::time::Instant;

use super::{context::Context, executor::execute};
use crate::{
    catalog::Served,
    error::{Fault, Result},
    ledger::{Record, changed},
    load::{
        deadline::Deadline,
        loader::{Answer, Loader},
        plan::Request,
    },
    report::{Outcome, Report},
    store::back_off,
};

/// Each restart means that a source, the table or a record changed, which cannot go on for ever unreported.
const MAX_ATTEMPTS: u32 = 12;
/// Time for the other records of one event to join.
const LINGER: Duration = Duration::from_millis(20);

/// The source's own report comes first. The others are of rivals that changed with it, and of events that were not sent.
pub async fn load(loader: &Loader, served: Served, request: Request, deadline: &Deadline) -> Vec<Report> {
    let (started, blank) = (Instant::now(), Report::new(&request.source, Some(served.recipe.name()), Outcome::Failed));
    // Boxed here and below, since futures this deep would overflow a stack.
    let reports = Box::pin(attempt_until_settled(loader, served, request, deadline)).await;
    let mut reports = reports.unwrap_or_else(|error| vec![blank.failing(error)]);
    reports[0].seconds = started.elapsed().as_secs_f64();
    reports
}

/// What `load` would do with all of `requests`. `changed_records` are those that would have been changed before it began.
pub async fn foretell(
    loader: &Loader,
    served: &Served,
    requests: Vec<Request>,
    changed_records: &BTreeMap<String, Record>,
) -> Vec<Report> {
    let deadline = Deadline::none();
    let context = || Context { dry_run: Some(changed_records), ..Context::new(loader, served, &deadline) };
    let reports = |(request, reports): Answer| {
        reports.unwrap_or_else(|error| {
            vec![Report::new(request.source, Some(served.recipe.name()), Outcome::Failed).failing(error)]
        })
    };
    execute_together(context, requests).await.into_iter().flat_map(reports).collect()
}

async fn attempt_until_settled(
    loader: &Loader,
    mut served: Served,
    mut request: Request,
    deadline: &Deadline,
) -> Result<Vec<Report>> {
    let mut attempts = 0;
    loop {
        attempts += 1;
        let error;
        (request, error) = match attempt(loader, &served, request, deadline).await {
            (_, Ok(reports)) => return Ok(reports),
            (_, Err(error)) if error.fault == Fault::Unanswered => return Err(error),
            (request, Err(error)) => (request, error),
        };
        // A warm function's table may be a minute old, and so at odds with the file, the ledger or the table's rows.
        match deadline.bound(loader.reread(&served.recipe)).await {
            Ok(fresh) if error.fault == Fault::Changed || !fresh.recipe.is_same_as(&served.recipe) => served = fresh,
            Err(lasting) if error.fault == Fault::Changed => return Err(lasting),
            _ => return Err(error),
        }
        if attempts == MAX_ATTEMPTS {
            return Err(error.reworded(|cause| {
                format!("{cause}, {MAX_ATTEMPTS} times over; run `hivedrop load` once it is quiet")
            }));
        }
        tracing::info!(source = %request.source, table = %served.recipe.name(), attempts, "starting again: {error}");
        back_off(attempts / 3).await;
    }
}

async fn attempt(loader: &Loader, served: &Served, request: Request, deadline: &Deadline) -> Answer {
    let context = || Context::new(loader, served, deadline);
    if served.recipe.ranking.is_none() && !request.has_rival {
        return execute_together(context, vec![request]).await.remove(0);
    }
    let (turns, work) =
        (loader.turns.of(served.recipe.name()), async |requests| execute_together(context, requests).await);
    let answer = turns.submit(request.clone(), tokio::time::sleep(LINGER), work).await;
    answer.unwrap_or_else(|| (request, Err(changed("the load that it had joined"))))
}

/// The answers are in the order of the requests. If they fail together they are halved, so that one file's trouble stays its own.
async fn execute_together<'a>(context: impl Fn() -> Context<'a>, requests: Vec<Request>) -> Vec<Answer> {
    let mut answers = BTreeMap::new();
    let mut groups = vec![Vec::from_iter(requests.into_iter().enumerate())];
    while let Some(group) = groups.pop() {
        let mut sources = HashSet::new();
        let (group, repeated): (Vec<_>, Vec<_>) =
            group.into_iter().partition(|(_, request)| sources.insert(request.source.clone()));
        groups.extend((!repeated.is_empty()).then_some(repeated));
        let (numbers, requests): (Vec<usize>, Vec<Request>) = group.into_iter().unzip();
        let ended = Box::pin(execute(&context(), requests)).await;
        if numbers.len() > 1
            && ended.iter().any(|(_, reports)| reports.as_ref().is_err_and(|error| error.fault != Fault::Changed))
        {
            let mut first_half = Vec::from_iter(numbers.into_iter().zip(ended.into_iter().map(|(request, _)| request)));
            groups.extend([first_half.split_off(first_half.len() / 2), first_half]);
        } else {
            answers.extend(numbers.into_iter().zip(ended));
        }
    }
    answers.into_values().collect()
}

//! Loads what a changed lookup concerns, in the tables that read it and in those that read them.

use std::{collections::VecDeque, time::Duration};

use futures::{StreamExt, stream};
use tokio::time::Instant;

use crate::{
    catalog::{Listing, Route, Served},
    error::Result,
    load::{
        CONCURRENT_LOADS, Deadline, Loader,
        plan::{Intent, Request},
        run::{self, lookups},
    },
    report::{Outcome, Report},
    table::Uri,
};

/// `changed` is the lookup's object or folder, and `tables` read it. What is unchanged is not reported.
pub async fn load_dependents<'l>(
    loader: &Loader,
    listing: &'l Listing,
    tables: Vec<&'l Route>,
    changed: &Uri,
    asked: Instant,
    deadline: &Deadline,
) -> Vec<Report> {
    let (mut tables, mut reports) = (VecDeque::from(tables), Vec::new());
    while let Some(route) = tables.pop_front() {
        match load_waiting(loader, route, asked, deadline, &mut reports).await {
            Ok(()) => tables.extend(listing.readers_of(route)),
            Err(error) => reports.push(Report::new(changed, Some(&route.name), Outcome::Failed).failing(error)),
        }
    }
    reports
}

/// The same, after a command has loaded `table`.
pub async fn load_readers(loader: &Loader, listing: &Listing, table: &Served, deadline: &Deadline) -> Vec<Report> {
    let readers = listing.route(table.recipe.name()).map(|route| listing.readers_of(route)).unwrap_or_default();
    load_dependents(loader, listing, readers, &table.recipe.location, Instant::now(), deadline).await
}

async fn load_waiting(
    loader: &Loader,
    route: &Route,
    asked: Instant,
    deadline: &Deadline,
    reports: &mut Vec<Report>,
) -> Result<()> {
    let served = match deadline.bound(loader.definitions.served(&route.table)).await {
        // A broken table fails alone: its own events, `status` and the hourly check tell of it.
        Err(error) if !error.fault.is_retryable() => return deadline.ensure_left(Duration::ZERO),
        served => served?,
    };
    let sources = deadline.bound(lookups::dependents(&*loader.store, &served.recipe)).await?;
    let in_time = sources.into_iter().take_while(|_| deadline.ensure_left(Duration::ZERO).is_ok());
    let load =
        |source| run::load(loader, served.clone(), Request::new(source, Intent::DependencyChanged, asked), deadline);
    let loads: Vec<Report> = stream::iter(in_time).map(load).buffered(CONCURRENT_LOADS).concat().await;
    reports.extend(loads.into_iter().filter(|report| report.outcome != Outcome::Unchanged));
    deadline.ensure_left(Duration::ZERO)
}

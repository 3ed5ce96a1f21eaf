//! Turns word of a changed object into loads, for every table that it concerns.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use tokio::{sync::Mutex, time::Instant};

use super::{
    CONCURRENT_LOADS, Deadline, Intent, Loader, Request, ledger, lookups,
    routing::{self, Listing, Route, Served},
};
use crate::{
    error::Result,
    report::{Outcome, Report},
    table::{TableName, Uri},
};

const LISTING_LIFE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Created,
    Deleted,
    /// By a lifecycle rule, which never removes rows.
    Expired,
}

pub struct Service {
    pub loader: Loader,
    databases: Vec<String>,
    listing: Mutex<Option<Arc<Listing>>>,
}

impl Service {
    pub fn new(loader: Loader, databases: Vec<String>) -> Self {
        Self { loader, databases, listing: Mutex::default() }
    }

    /// `asked` is when the event arrived. There is always at least one report.
    pub async fn handle(&self, object: &Uri, change: Change, asked: Instant, deadline: &Deadline) -> Vec<Report> {
        let report = |outcome| Report::new(object, None, outcome);
        if object.key.starts_with(ledger::FOLDER) {
            return vec![report(Outcome::Skipped).because("hivedrop wrote it")];
        }
        let mut reports = Vec::new();
        let mut not_before = asked.checked_sub(LISTING_LIFE);
        loop {
            let listing = match deadline.bound(self.listing(not_before, asked)).await {
                Ok(listing) => listing,
                Err(error) => return vec![report(Outcome::Failed).failing(error)],
            };
            if listing.is_own(object) {
                return vec![report(Outcome::Skipped).because("it is inside a served table")];
            }
            let routes = listing.routes.iter().filter_map(|route| Some((route, object.below(route.source.as_ref()?)?)));
            let routes: Vec<(&Route, &str)> = routes.collect();
            let mut dependents = listing.with_lookup(|lookup| lookups::holds(lookup, object));
            let is_lookup = !dependents.is_empty();
            for (route, key) in &routes {
                let request = Request::new(object.clone(), Intent::Created, asked);
                let report = self.load(&listing, route, key, request, change, deadline).await;
                // `Unchanged` too, since the invocation that loaded it may have ended before its dependents.
                if matches!(report.outcome, Outcome::Loaded | Outcome::Removed | Outcome::Unchanged) {
                    dependents.extend(listing.readers_of(route));
                }
                reports.push(report);
            }
            // A table made or mended in the last minute may want what an older listing passes over.
            let is_ignored =
                |(_, key): &(&Route, &str)| change == Change::Expired || routing::reason_to_ignore(key).is_some();
            let is_unwanted =
                reports.iter().all(|report| report.outcome == Outcome::Skipped) && !routes.iter().any(is_ignored);
            if is_unwanted && listing.begun < asked {
                (reports, not_before) = (Vec::new(), Some(asked));
                continue;
            }
            reports.extend(self.load_dependents(&listing, dependents.into(), object, asked, deadline).await);
            reports.extend(listing.failures.iter().map(|error| report(Outcome::Failed).failing(error.clone())));
            if reports.is_empty() {
                reports.push(match change {
                    _ if is_lookup => report(Outcome::Skipped).because("it is a lookup, and no file is waiting for it"),
                    Change::Created if !object.key.ends_with('/') => {
                        report(Outcome::Unrouted).because(self.why_unrouted(&listing))
                    }
                    _ => report(Outcome::Skipped).because("no table has it as a source"),
                });
            }
            return reports;
        }
    }

    async fn load(
        &self,
        listing: &Listing,
        route: &Route,
        key: &str,
        request: Request,
        change: Change,
        deadline: &Deadline,
    ) -> Report {
        let report = Report::new(&request.source, Some(&route.name), Outcome::Skipped);
        let intent = match (change, routing::reason_to_ignore(key)) {
            (_, Some(reason)) => return report.because(reason),
            (Change::Expired, _) => return report.because("expiry never removes rows"),
            (Change::Created, _) => Intent::Created,
            (Change::Deleted, _) => Intent::Deleted,
        };
        let served = match listing.served(route) {
            Err(_) if listing.begun < request.asked => deadline.bound(self.mended(&route.name, request.asked)).await,
            served => served,
        };
        match served {
            Ok(served) => self.loader.load(served, Request { intent, ..request }, deadline).await,
            Err(error) => report.failing(error),
        }
    }

    /// Loads what a change to `object` concerns in the tables that look it up, and in those that look them up.
    async fn load_dependents<'l>(
        &self,
        listing: &'l Listing,
        mut tables: VecDeque<&'l Route>,
        object: &Uri,
        asked: Instant,
        deadline: &Deadline,
    ) -> Vec<Report> {
        let mut reports = Vec::new();
        while let Some(route) = tables.pop_front() {
            let loaded = async {
                let served = deadline.bound(Served::read(&*self.loader.catalog, &route.name)).await?;
                let sources = deadline.bound(lookups::dependents(&*self.loader.store, &served.recipe)).await?;
                let in_time = sources.into_iter().take_while(|_| deadline.ensure_left(Duration::ZERO).is_ok());
                let load = |source| {
                    self.loader.load(served.clone(), Request::new(source, Intent::LookupChanged, asked), deadline)
                };
                let loads: Vec<Report> = stream::iter(in_time).map(load).buffered(CONCURRENT_LOADS).collect().await;
                reports.extend(loads.into_iter().filter(|report| report.outcome != Outcome::Unchanged));
                deadline.ensure_left(Duration::ZERO)
            };
            match loaded.await {
                Ok(()) => tables.extend(listing.readers_of(route)),
                Err(error) => reports.push(Report::new(object, Some(&route.name), Outcome::Failed).failing(error)),
            }
        }
        reports
    }

    /// A table that was broken in the cached listing, as it is now.
    async fn mended(&self, name: &TableName, asked: Instant) -> Result<Served> {
        let listing = self.listing(Some(asked), asked).await?;
        match listing.routes.iter().find(|route| route.name == *name) {
            Some(route) => listing.served(route),
            None => Served::read(&*self.loader.catalog, name).await,
        }
    }

    /// A listing begun at `not_before` or later. One with failures serves only the event that it was taken for.
    async fn listing(&self, not_before: Option<Instant>, asked: Instant) -> Result<Arc<Listing>> {
        let mut cached = self.listing.lock().await;
        let is_usable = |listing: &Arc<Listing>| {
            Some(listing.begun) >= not_before && (listing.failures.is_empty() || listing.begun >= asked)
        };
        Ok(match cached.clone().filter(is_usable) {
            Some(listing) => listing,
            None => Arc::clone(cached.insert(Arc::new(Listing::take(&*self.loader.catalog, &self.databases).await))),
        })
    }

    fn why_unrouted(&self, listing: &Listing) -> String {
        let lost = listing
            .routes
            .iter()
            .filter(|route| route.source.is_none())
            .filter_map(|route| route.recipe.as_ref().err());
        let reason = format!("no table in {} has a hivedrop.source that holds it", self.databases.join(", "));
        lost.fold(reason, |reason, error| format!("{reason}; {error}"))
    }
}

//! The scheduled check: loads the recent objects whose events were lost, and counts what needs attention.
//!
//! Every table is looked at before any file is loaded, so that a slow load costs no other table its check.

use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::Timestamp;

use super::dependents::load_readers;
use crate::{
    catalog::{Listing, Route, Served},
    error::{Error, Fault, Result},
    ledger::Ledger,
    load::{
        CONCURRENT_LOADS, Deadline, Loader,
        audit::hourly,
        plan::{Intent, Request},
        run::{self, Context},
    },
    report::{Outcome, Report},
    table::{TableName, Uri},
};

pub struct Checked {
    pub table: TableName,
    pub loads: Vec<Report>,
    /// How many recent sources need attention.
    pub troubled: usize,
    pub is_late: bool,
    /// Why the table could not be checked.
    pub error: Option<Error>,
}

impl Checked {
    pub fn needing_attention(&self) -> usize {
        self.troubled + usize::from(self.is_late) + usize::from(self.error.is_some())
    }
}

pub struct HourlyCheck<'a> {
    pub loader: &'a Loader,
    pub listing: &'a Listing,
    pub now: Timestamp,
    pub deadline: &'a Deadline,
}

impl HourlyCheck<'_> {
    /// Tells of each table as soon as it is finished.
    pub async fn run(&self, routes: &[&Route], tell: impl Fn(&Checked)) -> Vec<Checked> {
        let mut finished = Vec::new();
        let mut finish = |mut checked: Checked| {
            checked.troubled += checked.loads.iter().filter(|report| report.error.is_some()).count();
            tell(&checked);
            finished.push(checked);
        };
        let mut with_loads = Vec::new();
        for route in routes {
            let mut checked =
                Checked { table: route.name.clone(), loads: Vec::new(), troubled: 0, is_late: false, error: None };
            match self.look_at(route, &mut checked).await {
                Ok((served, loads)) if !loads.is_empty() => with_loads.push((checked, served, loads)),
                looked => finish(Checked { error: looked.err(), ..checked }),
            }
        }
        with_loads.sort_by_key(|(.., loads)| loads.iter().map(|(size, _)| size).sum::<u64>());
        let for_loads = self.deadline.somewhat_earlier();
        let long_time = for_loads.time_left() / 2;
        for (mut checked, served, loads) in with_loads {
            checked.error = self.load_all(&served, &loads, &for_loads, long_time, &mut checked.loads).await.err();
            finish(checked);
        }
        finished
    }

    /// Returns the sources to load.
    async fn look_at(&self, route: &Route, checked: &mut Checked) -> Result<(Served, Vec<(u64, Uri)>)> {
        let Self { loader, listing, now, deadline } = *self;
        let served = deadline.bound(route.served(&loader.definitions)).await?;
        let findings = deadline.bound(hourly::examine(&Context::new(loader, &served, deadline), listing, now)).await?;
        (checked.troubled, checked.is_late, checked.loads) = (findings.troubled, findings.is_late, findings.unsent);
        Ok((served, findings.due))
    }

    /// A source that runs out of time after `long_time` would do so again every hour, so it is noted. Of several, only
    /// the largest is, since the others may have been waiting for it.
    async fn load_all(
        &self,
        served: &Served,
        due: &[(u64, Uri)],
        deadline: &Deadline,
        long_time: Duration,
        reports: &mut Vec<Report>,
    ) -> Result<()> {
        let load = async |(_, source): &'_ (u64, Uri)| {
            let request = Request::new(source.clone(), Intent::DependencyChanged, served.read);
            run::load(self.loader, served.clone(), request, deadline).await
        };
        let loads: Vec<Vec<Report>> = stream::iter(due).map(load).buffered(CONCURRENT_LOADS).collect().await;
        let is_too_slow = |report: &Report| {
            report.seconds > long_time.as_secs_f64()
                && report.error.as_ref().is_some_and(|error| error.fault == Fault::Stopped)
        };
        let too_slow = due.iter().zip(&loads).filter(|(_, reports)| is_too_slow(&reports[0])).map(|(due, _)| due).max();
        reports.extend(loads.into_iter().flatten().filter(|report| report.outcome != Outcome::Unchanged));
        if let Some((_, source)) = too_slow {
            let ledger = Ledger::of(&*self.loader.store, &served.recipe.location);
            self.deadline.bound(hourly::note_too_slow(&ledger, source, self.now)).await?;
        }
        if reports.iter().any(|report| report.error.is_none()) {
            reports.extend(load_readers(self.loader, self.listing, served, self.deadline).await);
        }
        Ok(())
    }
}

//! `hivedrop load` and `hivedrop unload`: the function's protocol, run by hand.

use std::collections::{BTreeMap, HashMap};

use clap::Args;
use futures::{StreamExt, stream};

use super::{
    connect,
    options::Resources,
    terminal::{self, counted, say},
};
use crate::{
    error::{Error, Result},
    load::{
        CONCURRENT_LOADS, Deadline, Intent, Loader, Request, backfill,
        routing::{Listing, Served},
        status::{self, State},
    },
    report::{Audience, Outcome, Report},
    table::{TableName, Uri},
};

/// Load a table's sources that are new, changed or unfinished: backfill and replay
#[derive(Args)]
#[command(after_help = "Examples:
  hivedrop load sales.orders
  hivedrop load sales.orders s3://lake/incoming/orders/2024/ --dry-run

It is safe to interrupt, to repeat, and to run beside the function.")]
pub struct Load {
    #[arg(value_name = "DB.TABLE")]
    table: TableName,
    /// Only this object, or those in this folder
    uri: Option<Uri>,
    /// Show what would be loaded, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Load again even what is unchanged, unloaded, or missing its outputs
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    resources: Resources,
    /// Print one JSON report per line
    #[arg(long)]
    json: bool,
}

impl Load {
    pub async fn run(self) -> Result<u8> {
        let loader = connect(self.resources.budget()).await;
        let (listing, served) = Listing::for_table(&*loader.catalog, &self.table).await?;
        let requests = backfill::requests(&*loader.store, &listing, &served, self.uri.as_ref(), self.force).await?;
        if !self.dry_run {
            return run_all(&loader, &served, requests, self.json).await;
        }
        let entries =
            status::entries(&*loader.store, &listing, &served.recipe, self.uri.as_ref(), jiff::Timestamp::MIN).await?;
        let states: HashMap<&Uri, State> = entries.iter().map(|entry| (&entry.uri, entry.state)).collect();
        let mut due = 0;
        for request in &requests {
            let state = states.get(&request.source).copied().unwrap_or(State::NeverLoaded);
            let report = |outcome| Report::new(&request.source, Some(&self.table), outcome);
            if self.force || state.is_due() {
                due += 1;
                terminal::tell(
                    &report(Outcome::Skipped).because(format!("dry run; would load: {}", state.name())),
                    Audience::Catalog,
                    self.json,
                );
            } else if self.json {
                terminal::tell(&report(Outcome::Unchanged).because(state.name()), Audience::Catalog, true);
            }
        }
        if !self.json {
            say(format!("would load {due} of {}", counted(requests.len() as u64, "source")));
        }
        Ok(0)
    }
}

/// Remove a source's rows from a table, until a new version arrives or `load --force`
#[derive(Args)]
#[command(after_help = "Example:
  hivedrop unload sales.orders s3://lake/incoming/orders/sent-twice.csv")]
pub struct Unload {
    #[arg(value_name = "DB.TABLE")]
    table: TableName,
    /// The source object, which need not exist any more
    uri: Uri,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

impl Unload {
    pub async fn run(self) -> Result<u8> {
        let loader = connect(Resources::default().budget()).await;
        let served = Served::read(&*loader.catalog, &self.table).await?;
        run_all(&loader, &served, vec![Request::new(self.uri, Intent::Unload, served.read)], self.json).await
    }
}

async fn run_all(loader: &Loader, served: &Served, requests: Vec<Request>, as_json: bool) -> Result<u8> {
    let deadline = Deadline::none();
    tokio::spawn(interrupt_on_ctrl_c(deadline.clone()));
    let total = requests.len();
    let progress = terminal::file_progress(total);
    let started = stream::iter(requests.into_iter().take_while(|_| !deadline.is_interrupted()));
    let mut reports =
        started.map(|request| loader.load(served.clone(), request, &deadline)).buffer_unordered(CONCURRENT_LOADS);
    let (mut outcomes, mut rows, mut status) = (BTreeMap::new(), 0, 0);
    while let Some(report) = reports.next().await {
        if as_json || report.outcome != Outcome::Unchanged || total == 1 {
            progress.suspend(|| terminal::tell(&report, Audience::Catalog, as_json));
        }
        progress.inc(1);
        *outcomes.entry(report.outcome).or_insert(0) += 1;
        rows += report.counts.rows_written;
        status = status.max(report.exit_status());
    }
    progress.finish_and_clear();
    if !as_json && total != 1 {
        let outcomes: String =
            outcomes.iter().map(|(outcome, count)| format!("{count} {}, ", outcome.name())).collect();
        say(format!("{}: {outcomes}{} written", counted(total as u64, "source"), counted(rows, "row")));
    }
    if deadline.is_interrupted() {
        Err(Error::service("interrupted; run the same command again to finish"))
    } else {
        Ok(status)
    }
}

async fn interrupt_on_ctrl_c(deadline: Deadline) {
    while tokio::signal::ctrl_c().await.is_ok() {
        if deadline.is_interrupted() {
            std::process::exit(130);
        }
        eprintln!("finishing what is being published; press Ctrl-C again to stop at once");
        deadline.interrupt();
    }
}

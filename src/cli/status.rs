//! `hivedrop status`: did the file land?

use clap::Args;
use jiff::{Span, SpanRelativeTo, Timestamp};
use serde_json::json;

use super::{
    resources::Resources,
    terminal::{self, counted, say},
};
use crate::{
    aws,
    error::Result,
    load::{
        Listing,
        status::{self, Entry},
    },
    report::{Audience, explain, printable},
    table::{Recipe, TableName, Uri},
};

/// Show each source of a table with its state, times, rows and rejects
#[derive(Args)]
#[command(after_help = "Examples:
  hivedrop status sales.orders --since 24h
  hivedrop status sales.orders s3://lake/incoming/orders/march.csv --json

Exits with 1 if anything needs attention, or nothing matches.")]
pub struct Status {
    #[arg(value_name = "DB.TABLE")]
    table: TableName,
    /// Only this object, or those in this folder
    uri: Option<Uri>,
    /// Only what was uploaded or loaded this recently, such as 90m, 24h or 7d
    #[arg(long, value_name = "TIME", value_parser = time_ago)]
    since: Option<Timestamp>,
    /// Print one JSON object per line
    #[arg(long)]
    json: bool,
}

fn time_ago(text: &str) -> Result<Timestamp, &'static str> {
    let duration = text.parse::<Span>().and_then(|span| span.abs().to_duration(SpanRelativeTo::days_are_24_hours()));
    duration
        .and_then(|duration| Timestamp::now().checked_sub(duration))
        .map_err(|_| "expected a length of time like 90m, 24h or 7d")
}

/// Says nothing where the caller may not read a bucket's notifications.
async fn warn_of_missing_triggers(listing: &Listing, recipe: &Recipe) {
    let s3 = aws::S3::new(&aws::config().await);
    // A served table's changes reach its readers with no event.
    let lookups = recipe.lookups().iter().map(|lookup| &lookup.location).filter(|folder| !listing.is_own(folder));
    for folder in [&recipe.source].into_iter().chain(lookups) {
        if s3.announces(folder).await == Ok(false) {
            eprintln!(
                "warning: no trigger covers {}, so files there wait for `hivedrop load`; `make deploy` adds one",
                printable(&folder.to_string())
            );
        }
    }
}

impl Status {
    pub async fn run(self) -> Result<u8> {
        let loader = Resources::default().connect().await;
        let (listing, served) = Listing::for_table(&loader, &self.table).await?;
        let recipe = &served.recipe;
        let entries = status::entries(&loader, &listing, recipe, self.uri.clone(), self.since).await?;
        let troubled = entries.iter().filter(|entry| entry.state.needs_attention()).count();
        if entries.is_empty() {
            eprintln!("nothing matches; the files of {} arrive in {}", self.table, recipe.source);
        } else if self.json {
            entries.iter().for_each(|entry| say(self.to_json(entry)));
        } else {
            self.show(recipe, &entries, troubled);
        }
        for warning in status::warnings(&loader, &listing, recipe).await? {
            terminal::warn(format!("warning: {}", printable(&warning)));
        }
        warn_of_missing_triggers(&listing, recipe).await;
        Ok(u8::from(entries.is_empty() || troubled > 0))
    }

    fn message(&self, entry: &Entry) -> Option<String> {
        entry.error.as_ref().map(|error| explain(error, Some(&self.table), Audience::Catalog))
    }

    fn to_json(&self, entry: &Entry) -> serde_json::Value {
        json!({
            "source": entry.uri.to_string(),
            "table": self.table.to_string(),
            "state": entry.state.name(),
            "uploaded": entry.uploaded,
            "finished": entry.finished,
            "rows": entry.rows,
            "rows_rejected": entry.rows_rejected,
            "files": entry.files.len(),
            "outputs": entry.files.iter().map(Uri::to_string).collect::<Vec<_>>(),
            "rejects": entry.rejects.as_ref().map(Uri::to_string),
            "note": entry.note,
            "error": entry.error.as_ref().map(|error| json!({ "message": self.message(entry), "line": error.line, "column": error.column })),
        })
    }

    fn show(&self, recipe: &Recipe, entries: &[Entry], troubled: usize) {
        let name = |entry: &Entry| {
            printable(&entry.uri.below(&recipe.source).map_or_else(|| entry.uri.to_string(), str::to_owned))
        };
        let time =
            |time: Option<Timestamp>| time.map_or("-".into(), |time| time.strftime("%Y-%m-%d %H:%M:%S").to_string());
        let line = |entry: &Entry| {
            let rows = entry.rows.map_or("-".into(), |rows| rows.to_string());
            let note = printable(entry.note.as_deref().unwrap_or_default());
            vec![
                name(entry),
                entry.state.name().into(),
                time(entry.uploaded),
                time(entry.finished),
                rows,
                entry.rows_rejected.to_string(),
                note,
            ]
        };
        let header =
            ["SOURCE", "STATE", "UPLOADED (UTC)", "FINISHED (UTC)", "ROWS", "REJECTS", "NOTE"].map(String::from);
        say(terminal::table(header.into(), entries.iter().map(line)));
        for entry in entries.iter().filter(|entry| entry.error.is_some() || entry.rejects.is_some()) {
            say(format!(
                "\n{}: {}",
                name(entry),
                self.message(entry).unwrap_or_else(|| counted(entry.rows_rejected, "bad row"))
            ));
            entry.rejects.iter().for_each(|rejects| say(format!("  the problems are listed in {rejects}")));
        }
        say(format!("\n{} listed, {troubled} needing attention", entries.len()));
        if entries.iter().any(|entry| entry.is_due) {
            say(format!(
                "`hivedrop load {}` takes up what is stale, incomplete, unregistered or never loaded",
                self.table
            ));
        }
    }
}

//! `hivedrop status` of whole databases: a line per table.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::json;

use super::{
    delivery::Delivery,
    terminal::{self, say},
};
use crate::{
    catalog::{Listing, Route},
    error::{Error, Result},
    load::{
        Loader,
        audit::{Entry, Scope, lost_settings, status},
    },
    report::{Audience, explain, printable},
    store::aws,
    table::{Recipe, TableName},
};

pub struct Summary {
    table: TableName,
    /// How many entries are in each state.
    states: BTreeMap<&'static str, usize>,
    troubled: usize,
    last_upload: Option<Timestamp>,
    events: &'static str,
    error: Option<String>,
}

pub async fn of_tables(loader: &Loader, listing: &Listing, since: Option<Timestamp>) -> Vec<Summary> {
    let s3 = aws::S3::new(&aws::config().await);
    let summarise = async |recipe: &Recipe, entries: Vec<Entry>| {
        let mut summary = Summary::of(recipe.name());
        summary.events = Delivery::of(&s3, listing, recipe, &entries).await.name();
        entries.iter().for_each(|entry| *summary.states.entry(entry.state.name()).or_default() += 1);
        summary.troubled = entries.iter().filter(|entry| entry.state.needs_attention()).count();
        summary.last_upload = entries.iter().filter_map(|entry| entry.uploaded).max();
        summary
    };
    let looked = status::of_each_table(loader, listing, &Scope { uri: None, since }, summarise).await;
    let or_failure = |(route, looked): (&Route, Result<Summary>)| {
        looked.unwrap_or_else(|error| Summary::failing(&route.name, &error))
    };
    let mut summaries: Vec<Summary> = listing.routes.iter().zip(looked).map(or_failure).collect();
    let lost = lost_settings(loader, listing, &listing.unserved).await;
    summaries.extend(lost.iter().map(|(table, error)| Summary::failing(table, error)));
    summaries
}

impl Summary {
    fn of(table: &TableName) -> Self {
        let events = Delivery::Unknown.name();
        Self { table: table.clone(), states: BTreeMap::new(), troubled: 0, last_upload: None, events, error: None }
    }

    pub fn failing(table: &TableName, error: &Error) -> Self {
        Self { troubled: 1, error: Some(explain(error, Some(table), Audience::Catalog)), ..Self::of(table) }
    }

    pub fn needs_attention(&self) -> bool {
        self.troubled > 0
    }

    pub fn to_json(&self) -> serde_json::Value {
        json!({ "table": self.table.to_string(), "needs_attention": self.troubled, "states": self.states, "last_upload": self.last_upload, "events": self.events, "error": self.error })
    }
}

pub fn show(summaries: &[&Summary]) {
    let line = |summary: &&Summary| {
        let states =
            summary.states.iter().map(|(state, count)| format!("{count} {state}")).collect::<Vec<_>>().join(", ");
        let health = if summary.needs_attention() { "needs attention" } else { "ok" };
        vec![
            printable(&summary.table.to_string()),
            health.into(),
            terminal::time(summary.last_upload),
            summary.events.into(),
            summary.error.clone().unwrap_or(states),
        ]
    };
    say(terminal::table(
        ["TABLE", "HEALTH", "LAST UPLOAD (UTC)", "EVENTS", "SOURCES"].map(String::from).into(),
        summaries.iter().map(line),
    ));
}

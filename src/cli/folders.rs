//! `hivedrop folders`: what a function needs for each served table, from which a deployment makes its policy.

use clap::Args;
use serde_json::json;

use super::{resources::Resources, terminal::say};
use crate::{
    catalog::Listing,
    error::Result,
    table::{ExtraColumns, Uri},
};

/// Print, as JSON lines, the folders that each served table reads and writes
#[derive(Args)]
#[command(after_help = "Example:\n  hivedrop folders sales marketing")]
pub struct Folders {
    #[arg(required = true, value_name = "DB")]
    databases: Vec<String>,
}

impl Folders {
    pub async fn run(self) -> Result<u8> {
        let loader = Resources::default().connect().await;
        let listing = Listing::take(&loader.definitions, &self.databases).await;
        if let Some(failure) = listing.failures.first() {
            return Err(failure.clone());
        }
        for route in &listing.routes {
            let served = route.served(&loader.definitions).await;
            let recipe = served.as_ref().ok().map(|served| &served.recipe);
            let lookups = recipe.iter().flat_map(|recipe| recipe.lookups());
            let layout = recipe.and_then(|recipe| recipe.iceberg());
            let elsewhere = layout.iter().flat_map(|layout| [&layout.data_folder, &layout.metadata_folder]);
            say(json!({
                "table": route.name.to_string(),
                "source": route.source.as_ref().map(Uri::to_string),
                "location": recipe.map(|recipe| &recipe.location).or(route.location.as_ref()).map(Uri::to_string),
                "iceberg_folders": elsewhere.map(Uri::to_string).collect::<Vec<_>>(),
                "lookups": lookups.map(|lookup| json!({ "table": lookup.name.to_string(), "location": lookup.location.to_string(), "is_served": listing.is_own(&lookup.location) })).collect::<Vec<_>>(),
                "source_table": recipe.and_then(|recipe| recipe.definition.parameter("hivedrop.source")).filter(|source| !source.contains("://")),
                "updates_table": route.table.is_iceberg() || recipe.is_some_and(|recipe| recipe.reading.extra_columns == ExtraColumns::Add),
                "has_sql": recipe.is_some_and(|recipe| recipe.query.is_some()),
                "error": served.as_ref().err().map(ToString::to_string),
            }));
        }
        Ok(0)
    }
}

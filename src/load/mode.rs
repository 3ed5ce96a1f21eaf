//! Keeps a table in the write mode that its rows were loaded under, until a load of all of it changes that.

use super::ledger::{Ledger, Marker, Stored};
use crate::{
    error::{Error, Fault, Result},
    table::{Recipe, WriteMode},
    target::{CatalogTable, TableFile},
};

fn describe(mode: &Option<String>) -> &str {
    mode.as_deref().unwrap_or("append")
}

/// Whether the table's rows, which are in `files`, may follow another mode than its own.
pub fn differs(recipe: &Recipe, marker: Option<&Marker>, files: &[TableFile]) -> bool {
    // An upsert adds to another writer's rows, where the other modes would remove them.
    let is_at_stake =
        |file: &TableFile| file.owner.is_some() || (file.is_foreign() && !matches!(recipe.write, WriteMode::Upsert(_)));
    marker.and_then(|marker| marker.write.clone()) != recipe.mode_stamp() && files.iter().any(is_at_stake)
}

pub fn refusal(recipe: &Recipe, marker: Option<&Marker>) -> String {
    let now = recipe.mode_stamp();
    match marker {
        Some(marker) => format!(
            "the table's rows follow {}, and its settings now say {}; run `hivedrop load --force` on the whole table, or change them back",
            describe(&marker.write),
            describe(&now)
        ),
        None => format!(
            "the table has rows, and no ledger says that they follow {}; `hivedrop load` on the whole table rebuilds it, or says why that needs --force",
            describe(&now)
        ),
    }
}

/// Lets one source be loaded, and returns the marker. A table with no rows takes any mode.
pub async fn admit(
    recipe: &Recipe,
    table: &dyn CatalogTable,
    ledger: &Ledger<'_>,
    found: Option<Stored<Marker>>,
) -> Result<Marker> {
    let (marker, etag) = found.map(|found| (found.value, found.etag)).unzip();
    if let Some(marker) = marker.as_ref().filter(|marker| marker.write == recipe.mode_stamp()) {
        return Ok(marker.clone());
    }
    let files = table.files().await?;
    if differs(recipe, marker.as_ref(), &files) {
        return Err(Error::usage(refusal(recipe, marker.as_ref())));
    }
    let columns = files.is_empty().then(|| recipe.columns_stamp());
    let marker = Marker { write: recipe.mode_stamp(), columns, ..marker.unwrap_or_default() };
    if ledger.write_marker(etag.as_deref(), &marker).await? { Ok(marker) } else { Err(marker_changed()) }
}

pub fn marker_changed() -> Error {
    Error::new(Fault::Changed, "the table's ledger was being changed; try again")
}

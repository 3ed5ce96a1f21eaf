//! `hivedrop erase`: one person's rows must go, and stay gone.

use clap::Args;

use super::{
    resources::Resources,
    terminal::{counted, say, warn},
};
use crate::{
    catalog::Listing,
    error::Result,
    load::{Deadline, audit::erasure::Erasure, run::Context},
    report::printable,
    table::{TableName, Uri},
};

/// Take the rows that have one value out of a table and its rejects, and keep them out of every later load
#[derive(Args)]
#[command(after_help = "Examples:
  hivedrop erase sales.orders --where customer_id=1042 --dry-run
  hivedrop erase sales.orders --where email=sato@example.com

It cannot be undone. Exits with 1 if files that hivedrop does not own have such rows too.")]
pub struct Erase {
    #[arg(value_name = "DB.TABLE")]
    table: TableName,
    /// The value is read as the column's type
    #[arg(long = "where", value_name = "COLUMN=VALUE", value_parser = column_and_value)]
    condition: (String, String),
    /// Count the rows, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    resources: Resources,
}

fn column_and_value(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(column, value)| (column.into(), value.into())).ok_or("expected COLUMN=VALUE")
}

impl Erase {
    pub async fn run(self) -> Result<u8> {
        let (loader, deadline) = (self.resources.connect().await, Deadline::none());
        let (listing, served) = Listing::for_table(&loader.definitions, &self.table).await?;
        let erasure = Erasure::new(&served.recipe, &self.condition.0, &self.condition.1)?;
        let erased = Box::pin(erasure.run(&Context::new(&loader, &served, &deadline), &listing, self.dry_run)).await?;
        let shown = |uri: &Uri| printable(&uri.to_string());
        erased.sources.iter().for_each(|source| say(format!("source: {}", shown(source))));
        let verb = if self.dry_run { "would erase" } else { "erased" };
        say(format!("{verb} {}, and the text of {}", counted(erased.rows, "row"), counted(erased.rejects, "reject")));
        say("Out of its reach are the source files, and old versions of objects in a versioned bucket.");
        if served.recipe.iceberg().is_some() {
            say("The rows stay in the table's data files until OPTIMIZE, and in its old snapshots until VACUUM.");
        } else if erasure.is_of_partition(&served.recipe) {
            say("The value is also a partition's name, which stays in the catalog, and may stay in the ledger.");
        }
        erased
            .unreached
            .iter()
            .for_each(|file| warn(format!("{} has such rows too, and no record owns it; rewrite it", shown(file))));
        Ok((!erased.unreached.is_empty()).into())
    }
}

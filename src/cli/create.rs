//! `hivedrop create`: tables in Glue, checked before any is made.

use std::{collections::BTreeSet, path::PathBuf};

use clap::Args;

use super::{
    files::{read_ddl, read_text},
    settings::Settings,
    terminal::say,
};
use crate::{
    aws,
    error::{Error, Result},
    load::{Listing, served},
    ports::{Catalog, all_pages},
    sql,
    table::{TableName, Uri, ddl::CreateTable},
};

/// Create tables in the Glue catalog, and their database if it is missing
#[derive(Args)]
#[command(after_help = "Examples:
  hivedrop create --ddl orders.sql
  hivedrop create sales.orders --like sales.orders_csv --location s3://lake/orders/ --set parquet.compression=zstd")]
pub struct Create {
    /// The Parquet table to make with --like
    #[arg(value_name = "DB.NEW", requires_all = ["like", "location"], required_unless_present = "ddl", conflicts_with = "ddl")]
    name: Option<TableName>,
    /// A text table, whose columns the new table copies and whose files it reads
    #[arg(long, value_name = "DB.TEXT", requires = "name")]
    like: Option<TableName>,
    /// Where the new table's Parquet goes
    #[arg(long, value_name = "URI", requires = "name")]
    location: Option<Uri>,
    /// Athena DDL; --set and --sql apply to its last table
    #[arg(long, value_name = "FILE")]
    ddl: Option<PathBuf>,
    /// A file with the SELECT for hivedrop.sql, which saves quoting it
    #[arg(long, value_name = "FILE")]
    sql: Option<PathBuf>,
    #[command(flatten)]
    settings: Settings,
}

impl Create {
    pub async fn run(self) -> Result<u8> {
        let mut statements = self.ddl.as_deref().map(read_ddl).transpose()?.unwrap_or_default();
        let catalog = aws::Glue::new(&aws::config().await);
        if let (Some(name), Some(like), Some(location)) = (self.name, &self.like, self.location) {
            let table =
                served::existing_table(&catalog, like).await?.parquet_reader(name, location.into_folder().to_string());
            statements.push(CreateTable { table, if_not_exists: false });
        }
        if let Some(CreateTable { table, .. }) = statements.last_mut() {
            self.settings.apply(table);
            if let Some(path) = &self.sql {
                table.set("hivedrop.sql", read_text(path)?.trim_start_matches('\u{feff}').trim());
            }
        }

        let mut tables = Vec::new();
        for CreateTable { table, if_not_exists } in statements {
            match (catalog.table(&table.name).await?, if_not_exists) {
                (Some(_), true) => say(format!("{} exists already, and is left as it is", table.name)),
                (Some(_), false) => return Err(exists(&table.name)),
                (None, _) if table.location.is_none() => {
                    return Err(Error::usage(format!("table {} needs a LOCATION", table.name)));
                }
                (None, _) => tables.push(table),
            }
        }
        // A Parquet table with any of our properties is meant to be served, perhaps with `source` misspelt.
        for table in tables.iter().filter(|table| {
            table.is_served()
                || (table.format.is_parquet() && table.parameters.keys().any(|name| name.starts_with("hivedrop.")))
        }) {
            sql::check(&served::recipe(&catalog, table, &tables).await?)?;
        }

        let mut neighbours = tables.clone();
        for database in tables.iter().map(|table| &table.name.database).collect::<BTreeSet<_>>() {
            if catalog.ensure_database(database).await? {
                say(format!("created database {database}"));
            }
            neighbours.extend(all_pages(|page| catalog.tables(database, page)).await?);
        }
        let mut listing = Listing::take(&catalog, &[]).await;
        listing.add(&catalog, &neighbours).await;
        for route in listing.routes.iter().filter(|route| tables.iter().any(|table| table.name == route.name)) {
            listing.served(route)?;
        }
        for table in &tables {
            if !catalog.create_table(table).await? {
                return Err(exists(&table.name));
            }
            say(format!("created table {}", table.name));
        }
        Ok(0)
    }
}

fn exists(name: &TableName) -> Error {
    Error::usage(format!("table {name} exists already; change it with ALTER TABLE, or write IF NOT EXISTS"))
}

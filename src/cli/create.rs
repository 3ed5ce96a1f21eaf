//! `hivedrop create`: tables in Glue, checked before any is made.

use std::path::PathBuf;

use clap::Args;

use super::{
    files::{read_ddl, read_text},
    proposal::PLACEHOLDER_BUCKET,
    resources::Resources,
    set,
    settings::Settings,
    terminal::say,
};
use crate::{
    error::{Error, Result},
    load::{Loader, defining, served},
    table::{Definition, TableName, Uri, ddl::CreateTable},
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
    /// Change tables that exist to match, and show the difference. Partitions and rows stay
    #[arg(long)]
    replace: bool,
    #[command(flatten)]
    settings: Settings,
}

impl Create {
    pub async fn run(self) -> Result<u8> {
        let loader = Resources::default().connect().await;
        let mut new = Vec::new();
        let mut replaced = Vec::new();
        for statement in self.statements(&loader).await? {
            let table = &statement.table;
            check_is_placed(table)?;
            match loader.catalog.table(&table.name).await? {
                None => new.push(statement),
                Some(_) if self.replace => {
                    let old = loader.definition(&table.name).await?;
                    replaced.push((old.replaced_by(table)?, old));
                }
                Some(_) if statement.if_not_exists => {
                    say(format!("{} exists already, and is left as it is", table.name))
                }
                Some(_) => return Err(defining::exists(&table.name)),
            }
        }
        let tables = new.iter().map(|statement| &statement.table).chain(replaced.iter().map(|(table, _)| table));
        loader.check_definitions(&tables.cloned().collect::<Vec<_>>()).await?;

        for statement in &new {
            let name = &statement.table.name;
            if !loader.catalog.has_database(&name.database).await? {
                loader.catalog.create_database(&name.database).await?;
                say(format!("created database {}", name.database));
            }
            loader.create_table(statement).await?;
            say(format!("created table {name}"));
        }
        for (table, old) in &replaced {
            set::apply(&loader, old, table).await?;
        }
        Ok(0)
    }

    async fn statements(&self, loader: &Loader) -> Result<Vec<CreateTable>> {
        let mut statements = self.ddl.as_deref().map(read_ddl).transpose()?.unwrap_or_default();
        if let (Some(name), Some(like), Some(location)) = (self.name.clone(), &self.like, self.location.clone()) {
            let table = served::existing_table(&*loader.catalog, like)
                .await?
                .parquet_reader(name, location.into_folder().to_string());
            statements.push(CreateTable { table, if_not_exists: false, metadata: None });
        }
        if let Some(CreateTable { table, .. }) = statements.last_mut() {
            self.settings.apply(table);
            if let Some(path) = &self.sql {
                table.set("hivedrop.sql", read_text(path)?.trim_start_matches('\u{feff}').trim());
            }
        }
        Ok(statements)
    }
}

fn check_is_placed(table: &Definition) -> Result<()> {
    let is_placeholder = |uri: &str| uri.starts_with(&format!("s3://{PLACEHOLDER_BUCKET}/"));
    match &table.location {
        None => Err(Error::usage(format!("table {} needs a LOCATION", table.name))),
        Some(location)
            if is_placeholder(location) || table.parameter("hivedrop.source").is_some_and(is_placeholder) =>
        {
            Err(Error::usage(format!(
                "table {} still has the bucket {PLACEHOLDER_BUCKET}, which `infer` made up; edit its LOCATION and hivedrop.source",
                table.name
            )))
        }
        Some(_) => Ok(()),
    }
}

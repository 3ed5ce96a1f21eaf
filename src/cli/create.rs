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
    catalog::{Definitions, Editor, change_check::check_change, editor, served},
    error::{Error, Result},
    table::{Definition, Recipe, TableName, Uri, ddl::CreateTable, iceberg_properties},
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
        let definitions = Resources::default().connect().await.definitions;
        let mut new = Vec::new();
        let mut replaced = Vec::new();
        for statement in self.statements(&definitions).await? {
            let blame = |error| Recipe::blame(&statement.declared.name, error);
            let table = statement.table().map_err(blame)?;
            if table.is_iceberg() {
                iceberg_properties::check_all_kept(&statement.declared).map_err(blame)?;
            }
            check_is_placed(&table)?;
            let is_new = !exists(&definitions, &table).await?;
            if is_new && !table.is_feed() {
                if table.is_iceberg() && table.has_settings() {
                    self.check_keeps_settings(&Editor(&definitions).settings_awaiting(&table.name).await?, &table)?;
                }
                new.push((table, statement));
            } else if self.replace && !table.is_feed() {
                let old = definitions.definition(&table.name).await?;
                let changed = old.replaced_by(&table)?;
                Editor(&definitions).check_own_properties(&old, &statement.declared).await?;
                replaced.push((changed, old));
            } else if let Some(feed) = self.feed_to_write(&definitions, &table, is_new, statement.if_not_exists).await?
            {
                let old = definitions.definition(&feed.target()?).await?;
                let changed = old.fed_by(&feed);
                self.check_keeps_settings(&old, &changed)?;
                replaced.push((changed, old));
            }
        }
        let made: Vec<Definition> = new.iter().map(|(table, _)| table.clone()).collect();
        let changed: Vec<Definition> = replaced.iter().map(|(table, _)| table.clone()).collect();
        check_change(&definitions, &made, &changed).await?;

        for (Definition { name, .. }, statement) in &new {
            if !definitions.catalog.has_database(&name.database).await? {
                definitions.catalog.create_database(&name.database).await?;
                say(format!("created database {}", name.database));
            }
            let feed = Editor(&definitions).create_table(statement).await?;
            say(format!(
                "created table {name}{}",
                feed.map_or(String::new(), |feed| format!(", with its settings in {feed}"))
            ));
        }
        for (table, old) in &replaced {
            set::apply(&definitions, old, table).await?;
        }
        Ok(0)
    }

    /// `table` is a feed table, or else it exists and stays, but may have been declared with one that is missing.
    async fn feed_to_write(
        &self,
        definitions: &Definitions,
        table: &Definition,
        is_new: bool,
        may_exist: bool,
    ) -> Result<Option<Definition>> {
        if self.replace || is_new {
            return Ok(Some(table.clone()));
        } else if !may_exist {
            return Err(editor::exists(&table.name));
        }
        say(format!("{} exists already, and is left as it is", table.name));
        match table.feed()? {
            Some(feed) if !exists(definitions, feed).await? => {
                Ok(Some(feed.holding_settings_of(table, &Definition::default())))
            }
            _ => Ok(None),
        }
    }

    fn check_keeps_settings(&self, old: &Definition, new: &Definition) -> Result<()> {
        match old.settings().find(|(name, value)| new.setting(name) != Some(value)) {
            Some((name, value)) if !self.replace => Err(Error::usage(format!(
                "{} has the setting {name} = {value:?}, which this would change; declare it too, or add --replace",
                new.name
            ))),
            _ => Ok(()),
        }
    }

    async fn statements(&self, definitions: &Definitions) -> Result<Vec<CreateTable>> {
        let mut statements = self.ddl.as_deref().map(read_ddl).transpose()?.unwrap_or_default();
        if let (Some(name), Some(like), Some(location)) = (self.name.clone(), &self.like, self.location.clone()) {
            let table = served::existing_table(&*definitions.catalog, like)
                .await?
                .parquet_reader(name, location.into_folder().to_string());
            statements.push(CreateTable { declared: table, if_not_exists: false, partition_fields: Vec::new() });
        }
        if let Some(CreateTable { declared: table, .. }) = statements.last_mut() {
            self.settings.apply(table);
            if let Some(path) = &self.sql {
                table.set("hivedrop.sql", read_text(path)?.trim_start_matches('\u{feff}').trim());
            }
        }
        Ok(statements)
    }
}

async fn exists(definitions: &Definitions, table: &Definition) -> Result<bool> {
    Ok(definitions.catalog.table(&table.name).await?.is_some())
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

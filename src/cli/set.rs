//! `hivedrop set`: changes a table's settings, wherever its kind keeps them.

use clap::Args;

use super::{resources::Resources, settings::setting, terminal::say};
use crate::{
    catalog::{Definitions, Editor, change_check::check_change},
    error::{Error, Result, SettingsHome},
    report::printable,
    table::{Definition, Recipe, TableName, properties},
};

const EXAMPLES: &str = "Examples:
  hivedrop set sales.orders encoding=cp932 timezone=Asia/Tokyo
  hivedrop set sales.orders max_bad_rows=

An empty value removes a setting.";

fn long_help() -> String {
    let line = |about: &properties::About| {
        format!("\n  {}\n      {} [default: {}]", about.name, about.meaning, about.describe_default())
    };
    format!("{EXAMPLES}\n\nSettings:{}", properties::ALL.iter().map(line).collect::<String>())
}

/// Change a table's settings, after checking that it, and the tables that read it, can still be loaded
#[derive(Args)]
#[command(after_help = EXAMPLES, after_long_help = long_help())]
pub struct Set {
    #[arg(value_name = "DB.TABLE")]
    table: TableName,
    #[arg(required = true, value_name = "NAME=VALUE", value_parser = setting)]
    settings: Vec<(String, String)>,
}

impl Set {
    pub async fn run(self) -> Result<u8> {
        let definitions = Resources::default().connect().await.definitions;
        let old = definitions.definition(&self.table).await?;
        old.feed().map_err(|error| Recipe::blame(&old.name, error))?;
        let mut table = old.clone();
        for (name, value) in &self.settings {
            if old.is_iceberg() && !name.starts_with("hivedrop.") {
                return Err(Error::usage(format!(
                    "{name} is no setting of hivedrop's; change an Iceberg table's own with ALTER TABLE"
                )));
            }
            if value.is_empty() { table.unset(name) } else { table.set(name, value) }
        }
        check_change(&definitions, &[], std::slice::from_ref(&table)).await?;
        apply(&definitions, &old, &table).await.map(|()| 0)
    }
}

pub async fn apply(definitions: &Definitions, old: &Definition, table: &Definition) -> Result<()> {
    let difference = old.difference(table);
    if difference.is_empty() && old.settings_home() == SettingsHome::Database && old.has_settings() {
        Editor(definitions).redefine(old, table).await?;
        say(format!("moved the settings of {} to a feed table", table.name));
    } else if difference.is_empty() {
        say(format!("{} is unchanged", table.name));
    } else {
        Editor(definitions).redefine(old, table).await?;
        say(format!("changed {}; `hivedrop status` shows what needs loading again", table.name));
        difference.iter().for_each(|line| say(format!("  {}", printable(line))));
    }
    Ok(())
}

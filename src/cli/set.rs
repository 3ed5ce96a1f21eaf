//! `hivedrop set`: changes a table's settings, wherever its kind keeps them.

use clap::Args;

use super::{resources::Resources, settings::setting, terminal::say};
use crate::{
    error::{Error, Result},
    load::Loader,
    report::printable,
    table::{Definition, TableName},
};

/// Change a table's settings, after checking that it can still be loaded
#[derive(Args)]
#[command(after_help = "Examples:
  hivedrop set sales.orders encoding=cp932 timezone=Asia/Tokyo
  hivedrop set sales.orders max_bad_rows=

An empty value removes a setting.")]
pub struct Set {
    #[arg(value_name = "DB.TABLE")]
    table: TableName,
    #[arg(required = true, value_name = "NAME=VALUE", value_parser = setting)]
    settings: Vec<(String, String)>,
}

impl Set {
    pub async fn run(self) -> Result<u8> {
        let loader = Resources::default().connect().await;
        let old = loader.definition(&self.table).await?;
        let mut table = old.clone();
        for (name, value) in &self.settings {
            if old.is_iceberg() && !name.starts_with("hivedrop.") {
                return Err(Error::usage(format!(
                    "{name} is no setting of hivedrop's; change an Iceberg table's own with ALTER TABLE"
                )));
            }
            table.set(name, value);
            table.parameters.retain(|other, _| other != name || !value.is_empty());
        }
        loader.check_definitions(std::slice::from_ref(&table)).await?;
        apply(&loader, &old, &table).await.map(|()| 0)
    }
}

pub async fn apply(loader: &Loader, old: &Definition, table: &Definition) -> Result<()> {
    let difference = old.difference(table);
    if difference.is_empty() {
        say(format!("{} is unchanged", table.name));
    } else {
        loader.redefine(old, table).await?;
        say(format!("changed {}; `hivedrop status` shows what needs loading again", table.name));
        difference.iter().for_each(|line| say(format!("  {}", printable(line))));
    }
    Ok(())
}

//! `hivedrop infer`: DDL for a file.

use std::path::PathBuf;

use clap::Args;

use super::{inputs, proposal::propose, resources::Resources, settings::Settings, terminal::say};
use crate::{error::Result, table::ddl};

/// Propose a table's DDL that loads these files whole
#[derive(Args)]
#[command(after_help = "Examples:
  hivedrop infer orders.csv > orders.sql
  hivedrop infer KEN_ALL.CSV --set encoding=cp932
  hivedrop infer s3://lake/incoming/orders/

Edit the table's name, LOCATION and hivedrop.source before creating it.")]
pub struct Infer {
    /// Local files or folders, s3:// objects or prefixes, or - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    resources: Resources,
}

impl Infer {
    pub async fn run(self) -> Result<u8> {
        let budget = self.resources.budget();
        let places = inputs::expand(&self.files, &budget.spool).await?;
        let table = propose(&self.files[0].to_string_lossy(), &places, &self.settings, &budget).await?;
        say(ddl::create_parquet_table(&table));
        Ok(0)
    }
}

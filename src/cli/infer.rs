//! `hivedrop infer`: DDL for a file.

use std::path::PathBuf;

use clap::Args;

use super::{files::read_anywhere, settings::Settings, terminal::say};
use crate::{
    error::Result,
    read::infer::infer,
    report::{Audience, explain, printable},
    table::{ColumnDefinition, Definition, Format, Layout, Reading, TableName, Uri, ddl},
    target::naming,
};

/// Propose a table's DDL from the whole of a file
#[derive(Args)]
#[command(after_help = "Examples:
  hivedrop infer orders.csv > orders.sql
  hivedrop infer KEN_ALL.CSV --set encoding=cp932 --set header=false

Edit the table's name, LOCATION and hivedrop.source before creating it.")]
pub struct Infer {
    /// A local file or an s3:// object
    file: PathBuf,
    #[command(flatten)]
    settings: Settings,
}

impl Infer {
    pub async fn run(self) -> Result<u8> {
        let name = naming::safe_stem(&self.file.to_string_lossy()).replace('-', "_");
        let mut table =
            Definition { name: TableName::new("default", &name), format: Format::parquet(), ..Definition::default() };
        table.location = Some(format!("s3://your-bucket/{}/", table.name.table));
        table.set("hivedrop.source", &format!("s3://your-bucket/incoming/{}/", table.name.table));
        self.settings.apply(&mut table);
        let reading = Reading::of(&table)?;
        let needs_delimiter = reading.delimiter.is_none() && matches!(reading.layout, Layout::Headerless);

        let no_source = Uri::new("", "");
        let proposal = read_anywhere(&self.file, &no_source, move |input, bytes| {
            // The key's folders must not stand in for fields.
            let key = input.key.rsplit('/').next().unwrap_or_default().to_owned();
            infer(&reading, &crate::read::Input { key, ..input.clone() }, bytes)
        });
        let proposal = match proposal.await.flatten() {
            Ok(proposal) => proposal,
            Err(error) => {
                eprintln!(
                    "error: {}: {}",
                    printable(&self.file.to_string_lossy()),
                    explain(&error, None, Audience::Local)
                );
                return Ok(error.fault.exit_status());
            }
        };
        if needs_delimiter {
            table.set("hivedrop.delimiter", &proposal.delimiter.to_string());
        }
        for column in proposal.columns {
            if let Some(from) = &column.from {
                table.set(&format!("hivedrop.column.{}.from", column.name), from);
            }
            if let Some(doubt) = &column.doubt {
                eprintln!("note: left as string: {}", explain(doubt, None, Audience::Local));
            }
            table.columns.push(ColumnDefinition { name: column.name, ty: column.ty.to_string(), comment: None });
        }
        say(ddl::create_parquet_table(&table));
        Ok(0)
    }
}

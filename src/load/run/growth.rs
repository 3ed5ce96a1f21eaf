//! `extra_columns = add`: gives the table a column for each of a file's new fields.

use super::context::Context;
use crate::{
    error::{Error, Result},
    ledger::changed,
    load::plan::Member,
    table::ExtraColumns,
    target::Within,
};

/// If the file needs any, the change must start again, with the table as it is afterwards. If another load was quicker,
/// that tells what is left to add.
pub async fn add_columns(context: &Context<'_>, member: &Member) -> Result<()> {
    let Context { loader, recipe, table, .. } = context;
    let Some(read) = member.rows().filter(|_| recipe.reading.extra_columns == ExtraColumns::Add) else { return Ok(()) };
    let labels = recipe.new_columns(&read.conversion.mismatch.ignored);
    let Some(grown) = recipe.with_columns_for(&labels) else { return Ok(()) };
    context.check_table_is_unchanged().await?;
    // With no partitions of their own to keep the old types, every file is read as the new column's.
    if recipe.partition_keys().is_empty() || recipe.projection.is_some() {
        let grown = recipe.grown_to(&grown)?;
        let table = loader.table(&grown);
        if let Some(files) = table.files()
            && !files.can_read(&table.holdings(Within::Table).await?).await?
        {
            return Err(Error::usage(
                "its new fields cannot be added as text, since older files hold them with other types; add them with those types, or name them in hivedrop.ignore_columns",
            ));
        }
    }
    tracing::info!(table = %recipe.name(), source = %member.source.uri, ?labels, "adding columns");
    table.add_columns(&grown).await.and(Err(changed("the table")))
}

//! `extra_columns = add`: gives the table a column for each of a file's new fields.

use super::{loader::Loader, look::Scene};
use crate::{
    catalog::Served,
    error::{Error, Result},
    report::Report,
    table::ExtraColumns,
};

impl Loader {
    /// `None` if the file needs no column. Otherwise returns the table as it is afterwards; if another load was quicker,
    /// that tells what is left to add.
    pub(super) async fn add_columns(&self, scene: Scene<'_>, report: &Report) -> Result<Option<Served>> {
        let Scene { recipe, table, request, .. } = scene;
        let labels = &report.new_columns;
        let Some(grown) = recipe.with_columns_for(labels).filter(|_| recipe.reading.extra_columns == ExtraColumns::Add)
        else {
            return Ok(None);
        };
        if self.definitions.served(&recipe.definition).await?.recipe.is_same_as(recipe) {
            // With no partitions of their own to keep the old types, every file is read as the new column's.
            if !table.finds_moved_rows() && (recipe.partition_keys().is_empty() || recipe.projection.is_some()) {
                let grown = recipe.grown_to(&grown)?;
                let table = self.table(&grown);
                if !table.can_read(&table.files().await?).await? {
                    return Err(Error::usage(
                        "its new fields cannot be added as text, since older files hold them with other types; add them with those types, or name them in hivedrop.ignore_columns",
                    ));
                }
            }
            tracing::info!(table = %recipe.name(), source = %request.source, ?labels, "adding columns");
            table.add_columns(&grown).await?;
        }
        self.definitions.served(&recipe.definition).await.map(Some)
    }
}

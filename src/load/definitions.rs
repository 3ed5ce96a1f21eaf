//! Reads tables' definitions from the catalog, with what their database and their Iceberg metadata add.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use tokio::time::Instant;

use super::{
    loader::Loader,
    served::{Served, existing_table, recipe},
};
use crate::{
    error::Result,
    ports::all_pages,
    table::{Definition, TableName},
};

/// Each may be some megabytes.
const CONCURRENT_METADATA: usize = 4;

impl Loader {
    pub async fn served(&self, name: &TableName) -> Result<Served> {
        let read = Instant::now();
        let table = Box::pin(self.definition(name)).await?;
        Ok(Served { recipe: Arc::new(recipe(&*self.catalog, &table, &[]).await?), read })
    }

    /// With the settings that its database holds for it, and an Iceberg table's own schema.
    pub async fn definition(&self, name: &TableName) -> Result<Definition> {
        let (mut table, settings) =
            futures::try_join!(existing_table(&*self.catalog, name), self.catalog.database_settings(&name.database))?;
        settings.apply_to(&mut table);
        self.adopt_metadata(&mut table).await?;
        Ok(table)
    }

    /// The same for all of a database's tables, and the names that have settings and no table.
    pub async fn definitions(&self, database: &str) -> Result<(Vec<Definition>, Vec<String>)> {
        let listed = all_pages(|page| self.catalog.tables(database, page));
        let (mut tables, settings) = futures::try_join!(listed, self.catalog.database_settings(database))?;
        tables.iter_mut().for_each(|table| settings.apply_to(table));
        let served = tables.iter_mut().filter(|table| table.is_served());
        stream::iter(served)
            .map(|table| self.adopt_metadata(table))
            .buffered(CONCURRENT_METADATA)
            .try_collect::<()>()
            .await?;
        let strays = settings.strays(tables.iter().map(|table| &table.name));
        Ok((tables, strays))
    }

    /// A lasting failure breaks only this table.
    async fn adopt_metadata(&self, table: &mut Definition) -> Result<()> {
        if table.is_iceberg() {
            match self.iceberg.of(&table.name).metadata.read(&*self.store, table).await {
                Ok(metadata) => table.adopt(&metadata),
                Err(error) if error.fault.is_retryable() => return Err(error),
                Err(error) => table.iceberg = Some(Err(error)),
            }
        }
        Ok(())
    }
}

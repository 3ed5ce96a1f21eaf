//! Reads a table, and those that it refers to, from the catalog.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use tokio::time::Instant;

use super::loader::Loader;
use crate::{
    error::{Error, Result},
    ports::{Catalog, all_pages},
    sql,
    table::{Definition, Recipe, TableName},
};

/// Each may be some megabytes.
const CONCURRENT_METADATA: usize = 4;

/// A table's recipe, and when reading it began.
#[derive(Clone)]
pub struct Served {
    pub recipe: Arc<Recipe>,
    pub read: Instant,
}

impl Served {
    pub async fn read(loader: &Loader, name: &TableName) -> Result<Self> {
        let read = Instant::now();
        let table = Box::pin(loader.definition(name)).await?;
        Ok(Self { recipe: Arc::new(recipe(&*loader.catalog, &table, &[]).await?), read })
    }
}

impl Loader {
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

pub async fn existing_table(catalog: &dyn Catalog, name: &TableName) -> Result<Definition> {
    catalog
        .table(name)
        .await?
        .ok_or_else(|| Error::usage(format!("table {name} does not exist in this account and region")))
}

/// A table's source table and lookups, as far as they exist and could be read.
pub(super) struct Related {
    pub tables: Vec<Definition>,
    pub failure: Option<Error>,
}

impl Related {
    /// Takes them from `at_hand` if they are there.
    pub async fn read(catalog: &dyn Catalog, table: &Definition, at_hand: &[Definition]) -> Self {
        let mut related = Self { tables: Vec::new(), failure: None };
        for name in Recipe::related_tables(table, sql::tables_named) {
            let found = match at_hand.iter().find(|table| table.name == name) {
                Some(found) => Ok(Some(found.clone())),
                None => catalog.table(&name).await,
            };
            match found {
                Ok(found) => related.tables.extend(found),
                Err(error) => related.failure = Some(error),
            }
        }
        related
    }

    pub fn recipe(&self, table: &Definition) -> Result<Recipe> {
        match &self.failure {
            Some(error) => Err(Recipe::blame(&table.name, error.clone())),
            None => Recipe::new(table, &self.tables, sql::tables_named),
        }
    }
}

pub async fn recipe(catalog: &dyn Catalog, table: &Definition, at_hand: &[Definition]) -> Result<Recipe> {
    Related::read(catalog, table, at_hand).await.recipe(table)
}

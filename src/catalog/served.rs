//! A table's recipe, made with the tables that it refers to.

use std::sync::Arc;

use tokio::time::Instant;

use crate::{
    error::{Error, Result},
    sql,
    store::Catalog,
    table::{Definition, Intake, Recipe, TableName},
};

/// A table's recipe, and when reading it began.
#[derive(Clone)]
pub struct Served {
    pub recipe: Arc<Recipe>,
    pub read: Instant,
}

pub async fn existing_table(catalog: &dyn Catalog, name: &TableName) -> Result<Definition> {
    catalog.table(name).await?.ok_or_else(|| no_such_table(name))
}

pub fn no_such_table(name: &TableName) -> Error {
    Error::usage(format!("table {name} does not exist in this account and region"))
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
        Recipe::new(table, self.all_read(table)?, sql::tables_named)
    }

    pub fn intake(&self, table: &Definition) -> Result<Intake> {
        Intake::new(table, self.all_read(table)?, sql::tables_named).map_err(|error| Recipe::blame(&table.name, error))
    }

    fn all_read(&self, table: &Definition) -> Result<&[Definition]> {
        self.failure.clone().map_or(Ok(&self.tables), |error| Err(Recipe::blame(&table.name, error)))
    }
}

pub async fn recipe(catalog: &dyn Catalog, table: &Definition, at_hand: &[Definition]) -> Result<Recipe> {
    Related::read(catalog, table, at_hand).await.recipe(table)
}

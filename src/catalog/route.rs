//! One served table, as the catalog alone tells of it. Its Iceberg metadata is read only once it is to be loaded.

use std::sync::Arc;

use tokio::{sync::OnceCell, time::Instant};

use super::{
    definitions::Definitions,
    served::{Related, Served},
};
use crate::{
    error::{Error, Result},
    store::Catalog,
    table::{Definition, Exclusion, Intake, Lookup, Source, TableName, Uri},
};

/// A broken table keeps what could be made out, so that its files are reported and its output skipped.
pub struct Route {
    pub name: TableName,
    pub source: Option<Uri>,
    pub location: Option<Uri>,
    pub intake: Result<Intake>,
    /// With its settings.
    pub table: Definition,
    related: Related,
    read: Instant,
    served: OnceCell<Served>,
}

impl Route {
    /// `read` is when reading `table` began. Its source table and lookups are taken from `at_hand` if they are there.
    pub async fn of(catalog: &dyn Catalog, table: Definition, at_hand: &[Definition], read: Instant) -> Self {
        let related = Related::read(catalog, &table, at_hand).await;
        Self {
            name: table.name.clone(),
            source: Source::of(&table).and_then(|source| source.folder(&related.tables)).ok(),
            location: table.apparent_folder(),
            intake: related.intake(&table),
            table,
            related,
            read,
            served: OnceCell::new(),
        }
    }

    /// Why it is not known for now which keys concern the table.
    pub fn passing_failure(&self) -> Option<&Error> {
        self.related.failure.as_ref().filter(|error| error.fault.is_retryable())
    }

    pub fn is_named(&self, name: &TableName) -> bool {
        self.name == *name || self.table.feed().is_ok_and(|feed| feed.is_some_and(|feed| feed.name == *name))
    }

    /// Whether `table` is its source table or a lookup.
    pub fn reads(&self, table: &TableName) -> bool {
        self.related.tables.iter().any(|related| related.name == *table)
    }

    pub fn lookups(&self) -> &[Lookup] {
        self.intake.as_ref().map_or(&[], |intake| &intake.lookups)
    }

    /// Why the table passes over an object, if it is known to.
    pub fn exclusion(&self, object: &Uri) -> Option<Exclusion> {
        self.intake.as_ref().ok()?.exclusion(object)
    }

    pub async fn served(&self, definitions: &Definitions) -> Result<Served> {
        let make = async || {
            self.intake.as_ref().map_err(Error::clone)?;
            let mut table = self.table.clone();
            match definitions.adopt_metadata(&mut table).await {
                Ok(()) => Ok(Served { recipe: Arc::new(self.related.recipe(&table)?), read: self.read }),
                // A busy table's old metadata is soon deleted.
                Err(_) => definitions.served(&self.table).await,
            }
        };
        Box::pin(self.served.get_or_try_init(make)).await.cloned()
    }
}

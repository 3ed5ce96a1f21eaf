//! What all the loads of one process share.

use std::sync::Arc;

use tokio::sync::Mutex;

use super::ranked::Rounds;
use crate::{
    gathering::PerTable,
    memory::Budget,
    ports::{Catalog, Store},
    sql::LookupFile,
    table::Recipe,
    target::{
        CatalogTable, HiveTable, UploadMemory,
        iceberg::{self, IcebergTable},
    },
};

/// Small loads mostly wait for the network, so several run at once.
pub const CONCURRENT_LOADS: usize = 16;

pub struct Loader {
    pub store: Arc<dyn Store>,
    pub catalog: Arc<dyn Catalog>,
    pub(super) budget: Budget,
    /// One large conversion at a time, since each may take the whole budget and every thread. It leaves its lookups
    /// for the next.
    pub(super) large_conversion: Mutex<HeldLookups>,
    pub(super) upload_memory: UploadMemory,
    pub(super) iceberg: PerTable<iceberg::Shared>,
    pub(super) rounds: PerTable<Rounds>,
}

#[derive(Default)]
pub(super) struct HeldLookups {
    pub stamp: Option<String>,
    pub files: Arc<[LookupFile]>,
}

impl Loader {
    pub fn new(store: Arc<dyn Store>, catalog: Arc<dyn Catalog>, budget: Budget) -> Self {
        Self {
            store,
            catalog,
            upload_memory: UploadMemory::new(&budget),
            budget,
            large_conversion: Mutex::default(),
            iceberg: PerTable::default(),
            rounds: PerTable::default(),
        }
    }

    /// The one place that knows what kind of table a recipe describes.
    pub(super) fn table<'a>(&'a self, recipe: &'a Recipe) -> Box<dyn CatalogTable + 'a> {
        let (store, catalog, memory) = (&*self.store, &*self.catalog, &self.upload_memory);
        match recipe.iceberg() {
            Some(layout) => {
                Box::new(IcebergTable::new(recipe, layout, store, catalog, memory, self.iceberg.of(recipe.name())))
            }
            None => Box::new(HiveTable::new(recipe, store, catalog, memory)),
        }
    }
}

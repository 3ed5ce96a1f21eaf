//! What all the loads of one process share.

use std::sync::Arc;

use tokio::sync::Mutex;

use super::{ending::Ended, request::Request};
use crate::{
    batcher::{Batcher, PerTable},
    catalog::Definitions,
    error::Result,
    memory::Budget,
    sql::LookupFile,
    store::{Catalog, EventBus, Store, aws},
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
    pub definitions: Definitions,
    pub event_bus: Option<Arc<dyn EventBus>>,
    pub(super) budget: Budget,
    /// One large conversion at a time, since each may take the whole budget and every thread. It leaves its lookups
    /// for the next.
    pub(super) large_conversion: Mutex<HeldLookups>,
    pub(super) upload_memory: UploadMemory,
    pub(super) iceberg: PerTable<iceberg::Shared>,
    pub(super) rounds: PerTable<Batcher<Request, Result<Ended>>>,
}

#[derive(Default)]
pub(super) struct HeldLookups {
    pub stamp: Option<String>,
    pub files: Arc<[LookupFile]>,
}

impl Loader {
    pub fn new(store: Arc<dyn Store>, catalog: Arc<dyn Catalog>, budget: Budget) -> Self {
        Self {
            store: Arc::clone(&store),
            definitions: Definitions { store, catalog, iceberg_metadata: iceberg::MetadataCache::new(&budget) },
            event_bus: None,
            upload_memory: UploadMemory::new(&budget),
            budget,
            large_conversion: Mutex::default(),
            iceberg: PerTable::default(),
            rounds: PerTable::default(),
        }
    }

    pub async fn on_aws(budget: Budget) -> Self {
        let config = aws::config().await;
        let event_bus = aws::EventBridge::from_environment(&config).map(|bus| Arc::new(bus) as Arc<dyn EventBus>);
        Self { event_bus, ..Self::new(Arc::new(aws::S3::new(&config)), Arc::new(aws::Glue::new(&config)), budget) }
    }

    /// The one place that knows what kind of table a recipe describes.
    pub(super) fn table<'a>(&'a self, recipe: &'a Recipe) -> Box<dyn CatalogTable + 'a> {
        let (store, catalog, memory) = (&*self.store, &*self.definitions.catalog, &self.upload_memory);
        match recipe.iceberg() {
            Some(layout) => Box::new(IcebergTable::new(
                recipe,
                layout,
                store,
                catalog,
                memory,
                &self.definitions.iceberg_metadata,
                self.iceberg.of(recipe.name()),
            )),
            None => Box::new(HiveTable::new(recipe, store, catalog, memory)),
        }
    }
}

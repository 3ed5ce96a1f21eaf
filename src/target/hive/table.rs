//! A Hive table as a target.

use std::{cell::RefCell, collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use jiff::Timestamp;

use super::{
    files::Files,
    inspection,
    partitions::Partitions,
    registration::Registrar,
    staging::{Staging, UploadMemory},
    transaction::HiveTransaction,
};
use crate::{
    error::Result,
    partition::Partition,
    ports::{Catalog, Store},
    table::{Recipe, StoredColumn, Uri},
    target::{
        folders::{self, Folders},
        interface::{CatalogTable, Flaw, TableFile, Target, Transaction},
        naming,
    },
};

pub struct HiveTable<'a> {
    files: Files<'a>,
    partitions: Partitions<'a>,
    memory: &'a UploadMemory,
}

impl<'a> HiveTable<'a> {
    pub fn new(recipe: &'a Recipe, store: &'a dyn Store, catalog: &'a dyn Catalog, memory: &'a UploadMemory) -> Self {
        Self { files: Files { store, recipe }, partitions: Partitions { catalog, recipe }, memory }
    }
}

impl Target for HiveTable<'_> {
    fn begin(&self, source: &Uri, modified: Timestamp) -> Result<Box<dyn Transaction + '_>> {
        let Files { store, recipe } = self.files;
        Ok(Box::new(HiveTransaction {
            registrar: Registrar { partitions: self.partitions, files: self.files },
            staging: Staging::new(store, self.memory, &recipe.location, naming::file_name(source)),
            memory: self.memory,
            partitioning: Arc::new(Folders::new(recipe, source, modified)),
            owner: naming::source_hash(source),
            plan: RefCell::default(),
        }))
    }
}

#[async_trait(?Send)]
impl CatalogTable for HiveTable<'_> {
    fn uri(&self, key: &str) -> Uri {
        self.files.recipe.location.join(key)
    }

    async fn files(&self) -> Result<Vec<TableFile>> {
        self.files.within(&Partition::default()).await
    }

    async fn find(&self, keys: &[&str]) -> Result<Vec<TableFile>> {
        self.files.find(keys).await
    }

    fn partition_of(&self, key: &str) -> Partition {
        folders::holding(key)
    }

    async fn files_in(&self, partitions: &BTreeSet<Partition>) -> Result<Vec<TableFile>> {
        Ok(self.files.within_each(&Vec::from_iter(partitions.iter().cloned())).await?.concat())
    }

    async fn columns_in(&self, files: &[TableFile]) -> Result<Vec<StoredColumn>> {
        self.files.columns_in(files).await
    }

    async fn can_read(&self, files: &[TableFile]) -> Result<bool> {
        self.files.can_read(files).await
    }

    async fn inspect(&self, files: &[TableFile]) -> Result<Vec<Flaw>> {
        inspection::inspect(self.partitions, files).await
    }

    async fn repair(&self, flaws: &[Flaw], types_may_differ: bool) -> Result<Vec<Flaw>> {
        inspection::repair(self.partitions, self.files, flaws, types_may_differ).await
    }
}

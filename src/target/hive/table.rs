//! A Hive table as a target.

use std::{cell::RefCell, collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use jiff::Timestamp;

use super::{
    clearing, files::Files, inspection, partitions::Partitions, registration::Registrar, transaction::HiveTransaction,
};
use crate::{
    error::Result,
    partition::Partition,
    store::{Catalog, Store, with_retries},
    table::{Definition, Recipe, StoredColumn, Uri},
    target::{
        folders::{self, Folders},
        interface::{
            CatalogTable, Cleared, Clearing, Commit, Flaw, Holders, Precautions, TableFile, Target, Transaction,
        },
        naming,
        permit::Permit,
        staging::{Staging, UploadMemory},
    },
};

pub struct HiveTable<'a> {
    files: Files<'a>,
    partitions: Partitions<'a>,
    memory: &'a UploadMemory,
    /// The keys that the next `clear` deletes. A file that is written meanwhile is taken off.
    displaced: RefCell<BTreeSet<String>>,
}

impl<'a> HiveTable<'a> {
    pub fn new(recipe: &'a Recipe, store: &'a dyn Store, catalog: &'a dyn Catalog, memory: &'a UploadMemory) -> Self {
        Self {
            files: Files { store, recipe },
            partitions: Partitions { catalog, recipe },
            memory,
            displaced: RefCell::default(),
        }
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
            displaced: &self.displaced,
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

    fn finds_moved_rows(&self) -> bool {
        false
    }

    async fn add_columns(&self, grown: &Definition) -> Result<()> {
        let Partitions { catalog, recipe } = self.partitions;
        // The recipe's definition also has the database's settings, which must stay there.
        let Some(read) = catalog.table(recipe.name()).await?.filter(|read| read.columns == recipe.definition.columns)
        else {
            return Ok(());
        };
        let mut new = Definition { columns: grown.columns.clone(), ..read.clone() };
        grown.settings_changed_from(&recipe.definition).for_each(|(name, value)| new.set(name, value));
        with_retries(|| catalog.update_table(&read, &new)).await.map(drop)
    }

    async fn prepare_clearing(&self, clearing: &Clearing, recorded: &Holders, is_forced: bool) -> Result<()> {
        self.displaced
            .replace(clearing::displaced(self.files, clearing, recorded, is_forced).await?.into_iter().collect());
        Ok(())
    }

    async fn clear(&self, _: Clearing, permit: &dyn Permit) -> Result<Commit<Cleared>> {
        let displaced = self.displaced.take();
        let keys: Vec<&str> = displaced.iter().map(String::as_str).collect();
        let registrar = Registrar { partitions: self.partitions, files: self.files };
        let is_deleted = registrar.delete(&keys, &Precautions::default(), permit).await;
        Commit::of(is_deleted.map(|is_deleted| is_deleted.then(Cleared::default)))
    }
}

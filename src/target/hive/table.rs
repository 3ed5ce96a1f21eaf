//! A Hive table as a target.

use std::{cell::RefCell, sync::Arc};

use async_trait::async_trait;
use jiff::Timestamp;

use super::{
    commit::HiveCommit,
    files::Files,
    inspection,
    partitions::Partitions,
    registration::{Registrar, Registration},
};
use crate::{
    error::Result,
    partition::Partition,
    store::{Catalog, Store, with_retries},
    table::{Definition, Recipe, StoredColumn, Uri},
    target::{
        change::{Committed, TableChange},
        folders::Folders,
        holding::Holding,
        interface::{Flaw, Table, TableFiles, Visitor, Within},
        naming,
        permit::Permit,
        stage::{Stage, UploadMemory},
    },
};

pub struct HiveTable<'a> {
    files: Files<'a>,
    partitions: Partitions<'a>,
    memory: &'a UploadMemory,
    prepared: RefCell<Registration>,
}

impl<'a> HiveTable<'a> {
    pub fn new(recipe: &'a Recipe, store: &'a dyn Store, catalog: &'a dyn Catalog, memory: &'a UploadMemory) -> Self {
        Self {
            files: Files { store, recipe },
            partitions: Partitions { catalog, recipe },
            memory,
            prepared: RefCell::default(),
        }
    }

    fn commit_of<'c>(&'c self, change: &'c TableChange<'c>) -> HiveCommit<'c> {
        HiveCommit {
            registrar: Registrar { partitions: self.partitions, files: self.files },
            memory: self.memory,
            change,
        }
    }
}

#[async_trait(?Send)]
impl Table for HiveTable<'_> {
    fn stage(&self, source: &Uri, modified: Timestamp) -> Stage<'_> {
        let Files { store, recipe } = self.files;
        let folders = Arc::new(Folders::new(recipe, source, modified));
        Stage::new(store, self.memory, source, folders, &recipe.location, naming::file_name(source))
    }

    async fn holdings(&self, within: Within<'_>) -> Result<Vec<Holding>> {
        match within {
            Within::Table | Within::TableAsStored(_) => self.files.within(&Partition::default()).await,
            Within::Partitions(partitions) => {
                Ok(self.files.within_each(&Vec::from_iter(partitions.clone())).await?.concat())
            }
        }
    }

    async fn scan(&self, columns: &[usize], visit: Visitor<'_>) -> Result<()> {
        self.files.scan(columns, visit).await
    }

    async fn prepare(&self, change: &TableChange<'_>) -> Result<()> {
        self.prepared.replace(self.commit_of(change).prepare().await?);
        Ok(())
    }

    async fn commit(&self, change: &TableChange<'_>, permit: &dyn Permit) -> Result<Option<Committed>> {
        self.commit_of(change).run(&self.prepared.take(), permit).await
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

    fn files(&self) -> Option<&dyn TableFiles> {
        Some(self)
    }
}

#[async_trait(?Send)]
impl TableFiles for HiveTable<'_> {
    async fn find(&self, keys: &[&str]) -> Result<Vec<Holding>> {
        self.files.find(keys).await
    }

    async fn columns_in(&self, files: &[Holding]) -> Result<Vec<StoredColumn>> {
        self.files.columns_in(files).await
    }

    async fn can_read(&self, files: &[Holding]) -> Result<bool> {
        self.files.can_read(files).await
    }

    async fn inspect(&self, files: &[Holding]) -> Result<Vec<Flaw>> {
        inspection::inspect(self.partitions, files).await
    }

    async fn repairable(&self, flaws: Vec<Flaw>, types_may_differ: bool) -> Result<Vec<Flaw>> {
        inspection::repairable(self.partitions, self.files, flaws, types_may_differ).await
    }

    async fn repair(&self, repairable: &[Flaw]) -> Result<()> {
        inspection::repair(self.partitions, repairable).await
    }
}

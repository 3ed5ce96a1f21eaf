//! An Iceberg table as a target. A source's rows stand in for its files, since compaction moves them.

use std::{cell::RefCell, collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use iceberg::spec::DataFile;
use jiff::Timestamp;

use super::{
    census,
    change::{Change, Landed, Removal},
    committer::{Committer, Shared},
    metadata::{MetadataCache, write_file},
    transaction::IcebergTransaction,
    upkeep,
};
use crate::{
    error::Result,
    partition::Partition,
    store::{Catalog, Store, with_retries},
    table::{Definition, IcebergLayout, Recipe, StoredColumn, Uri, iceberg::with_text_columns},
    target::{
        folders,
        interface::{CatalogTable, Cleared, Clearing, Commit, Commits, Flaw, Holders, TableFile, Target, Transaction},
        permit::Permit,
        staging::UploadMemory,
    },
};

pub struct IcebergTable<'a> {
    committer: Committer<'a>,
    memory: &'a UploadMemory,
    added: RefCell<Vec<DataFile>>,
}

impl<'a> IcebergTable<'a> {
    pub fn new(
        recipe: &'a Recipe,
        layout: &'a Arc<IcebergLayout>,
        store: &'a dyn Store,
        catalog: &'a dyn Catalog,
        memory: &'a UploadMemory,
        metadata: &'a MetadataCache,
        shared: Arc<Shared>,
    ) -> Self {
        Self {
            committer: Committer { recipe, layout, store, catalog, metadata, shared },
            memory,
            added: RefCell::default(),
        }
    }
}

impl Target for IcebergTable<'_> {
    fn begin(&self, source: &Uri, _: Timestamp) -> Result<Box<dyn Transaction + '_>> {
        Ok(Box::new(IcebergTransaction::new(self.committer.clone(), source, self.memory, &self.added)))
    }
}

#[async_trait(?Send)]
impl CatalogTable for IcebergTable<'_> {
    fn uri(&self, key: &str) -> Uri {
        self.committer.recipe.location.join(key)
    }

    async fn files(&self) -> Result<Vec<TableFile>> {
        census::count(&self.committer, None).await
    }

    /// Any of them may exist, and the commit finds out.
    async fn find(&self, keys: &[&str]) -> Result<Vec<TableFile>> {
        Ok(keys.iter().map(|key| census::rows_at((*key).to_owned())).collect())
    }

    fn partition_of(&self, key: &str) -> Partition {
        folders::holding(key)
    }

    async fn files_in(&self, partitions: &BTreeSet<Partition>) -> Result<Vec<TableFile>> {
        if partitions.is_empty() { Ok(Vec::new()) } else { census::count(&self.committer, Some(partitions)).await }
    }

    async fn columns_in(&self, _: &[TableFile]) -> Result<Vec<StoredColumn>> {
        Ok(Vec::new())
    }

    async fn can_read(&self, _: &[TableFile]) -> Result<bool> {
        Ok(true)
    }

    async fn inspect(&self, _: &[TableFile]) -> Result<Vec<Flaw>> {
        Ok(Vec::new())
    }

    async fn repair(&self, _: &[Flaw], _: bool) -> Result<Vec<Flaw>> {
        Ok(Vec::new())
    }

    fn finds_moved_rows(&self) -> bool {
        true
    }

    async fn warnings(&self) -> Result<Vec<String>> {
        let Some(current) = self.committer.current().await? else { return Ok(Vec::new()) };
        upkeep::overdue(self.committer.store, self.committer.recipe.name(), &current.metadata).await
    }

    async fn add_columns(&self, grown: &Definition) -> Result<()> {
        let Committer { recipe, layout, store, catalog, .. } = self.committer;
        let Some(current) = self.committer.current().await? else { return Ok(()) };
        let new_columns = &grown.columns[recipe.stored_columns().len()..];
        let schema = with_text_columns(&layout.schema, current.metadata.last_column_id(), new_columns)?;
        let settings = grown
            .settings_changed_from(&recipe.definition)
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect();
        let mut next = current.next(layout, |builder| builder.add_current_schema(schema)?.set_properties(settings))?;
        if !next.entry.columns.is_empty() {
            // Glue's copy may lag, and still list a column of this name that was dropped.
            next.entry.columns.retain(|old| new_columns.iter().all(|new| new.name != old.name));
            next.entry.columns.extend_from_slice(new_columns);
        }
        write_file(store, &next.uri, next.json.clone()).await?;
        if with_retries(|| catalog.update_table(&current.entry, &next.entry)).await? {
            next.settle(store, self.committer.metadata, layout).await;
        }
        Ok(())
    }

    async fn prepare_clearing(&self, _: &Clearing, _: &Holders, _: bool) -> Result<()> {
        Ok(())
    }

    async fn clear(&self, clearing: Clearing, permit: &dyn Permit) -> Result<Commit<Cleared>> {
        let change = Change::new(self.added.take(), Removal::Clearing(clearing), false);
        let cleared = |Landed { sequence, cleared }| {
            let commits = Commits { table_uuid: self.committer.layout.uuid.to_string(), first: 0, last: sequence };
            Cleared { commits: Some(commits), ..cleared }
        };
        Commit::of(self.committer.commit(change, false, permit).await.map(|landed| landed.map(cleared)))
    }
}

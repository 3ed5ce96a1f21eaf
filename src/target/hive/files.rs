//! Finds a table's files in S3, and reads their footers.

use futures::{StreamExt, TryStreamExt, stream};

use crate::{
    error::{Fault, Result},
    partition::Partition,
    read::parquet::footer,
    store::{Store, Version, list_all},
    table::{Recipe, StoredColumn, hive_path},
    target::{folders, footers, interface::TableFile, naming},
};

pub const CONCURRENT_CALLS: usize = 32;

#[derive(Clone, Copy)]
pub struct Files<'a> {
    pub store: &'a dyn Store,
    pub recipe: &'a Recipe,
}

fn table_file(key: &str, version: Version) -> TableFile {
    let owner = naming::parse_file_name(key).map(|(_, hash)| hash.to_owned());
    TableFile { key: key.to_owned(), partition: folders::holding(key), version, owner, commit: None }
}

impl Files<'_> {
    /// The files that Athena would read in a partition. The default partition stands for the whole table.
    pub async fn within(&self, partition: &Partition) -> Result<Vec<TableFile>> {
        let location = &self.recipe.location;
        let listed = list_all(self.store, &location.join(partition.name())).await?;
        let visible = listed.into_iter().filter_map(|object| {
            let key = object
                .uri
                .below(location)
                .filter(|key| hive_path::is_visible(folders::below_partition(self.recipe, key)))?;
            Some(table_file(key, object.version))
        });
        Ok(visible.collect())
    }

    /// In the order of `partitions`.
    pub async fn within_each(&self, partitions: &[Partition]) -> Result<Vec<Vec<TableFile>>> {
        stream::iter(partitions).map(|partition| self.within(partition)).buffered(CONCURRENT_CALLS).try_collect().await
    }

    pub async fn find(&self, keys: &[&str]) -> Result<Vec<TableFile>> {
        let head = async |key: &&str| {
            let version = self.store.head(&self.recipe.location.join(key)).await?;
            Ok(version.map(|version| table_file(key, version)))
        };
        stream::iter(keys)
            .map(head)
            .buffered(CONCURRENT_CALLS)
            .try_filter_map(async |found| Ok(found))
            .try_collect()
            .await
    }

    pub async fn columns_in(&self, files: &[TableFile]) -> Result<Vec<StoredColumn>> {
        stream::iter(files).map(|file| self.columns_of(file)).buffered(CONCURRENT_CALLS).try_concat().await
    }

    pub async fn can_read(&self, files: &[TableFile]) -> Result<bool> {
        let mut footers = stream::iter(files).map(|file| self.columns_of(file)).buffered(CONCURRENT_CALLS);
        while let Some(columns) = footers.next().await {
            match columns {
                Ok(columns) if self.recipe.reads_as_they_are(&columns) => {}
                Err(error) if error.fault != Fault::Data => return Err(error),
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    async fn columns_of(&self, file: &TableFile) -> Result<Vec<StoredColumn>> {
        // Athena passes over empty objects, which Hadoop leaves behind.
        if file.version.size == 0 {
            return Ok(Vec::new());
        }
        let uri = self.recipe.location.join(&file.key);
        let read = async {
            let (metadata, _) = footers::fetch(self.store, &uri, file.version.size, Some(&file.version.etag)).await?;
            footer::columns(&metadata)
        };
        match read.await {
            Err(error) if error.fault == Fault::Changed => Ok(Vec::new()),
            result => result,
        }
    }
}

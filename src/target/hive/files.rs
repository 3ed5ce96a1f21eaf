//! Finds a table's files in S3, and reads their footers.

use futures::{StreamExt, TryStreamExt, stream};

use crate::{
    error::{Fault, Result},
    partition::Partition,
    read::parquet::footer,
    store::{Store, Version, each, list_all},
    table::{Recipe, StoredColumn, hive_path},
    target::{
        folders, footers,
        holding::{Extent, Holding},
    },
};

const CONCURRENT_FOOTERS: usize = 32;

#[derive(Clone, Copy)]
pub struct Files<'a> {
    pub store: &'a dyn Store,
    pub recipe: &'a Recipe,
}

fn table_file(key: &str, version: Version) -> Holding {
    Holding::new(key.to_owned(), version.modified, Extent::File(version))
}

impl Files<'_> {
    /// The files that Athena would read in a partition. The default partition stands for the whole table.
    pub async fn within(&self, partition: &Partition) -> Result<Vec<Holding>> {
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
    pub async fn within_each(&self, partitions: &[Partition]) -> Result<Vec<Vec<Holding>>> {
        each(partitions, |partition| self.within(partition)).await
    }

    pub async fn find(&self, keys: &[&str]) -> Result<Vec<Holding>> {
        let head = async |key: &&str| {
            let version = self.store.head(&self.recipe.location.join(key)).await?;
            Ok(version.map(|version| table_file(key, version)))
        };
        Ok(each(keys, head).await?.into_iter().flatten().collect())
    }

    pub async fn columns_in(&self, files: &[Holding]) -> Result<Vec<StoredColumn>> {
        stream::iter(files).map(|file| self.columns_of(file)).buffered(CONCURRENT_FOOTERS).try_concat().await
    }

    pub async fn can_read(&self, files: &[Holding]) -> Result<bool> {
        let mut footers = stream::iter(files).map(|file| self.columns_of(file)).buffered(CONCURRENT_FOOTERS);
        while let Some(columns) = footers.next().await {
            match columns {
                Ok(columns) if self.recipe.reads_as_they_are(&columns) => {}
                Err(error) if error.fault != Fault::Data => return Err(error),
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    async fn columns_of(&self, file: &Holding) -> Result<Vec<StoredColumn>> {
        let Some(version) = file.file().filter(|_| !file.is_empty()) else { return Ok(Vec::new()) };
        let uri = self.recipe.location.join(&file.key);
        let read = async {
            let (metadata, _) = footers::fetch(self.store, &uri, version.size, Some(&version.etag)).await?;
            footer::columns(&metadata)
        };
        match read.await {
            Err(error) if error.fault == Fault::Changed => Ok(Vec::new()),
            result => result,
        }
    }
}

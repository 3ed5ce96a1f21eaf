//! Finds a table's files in S3, and reads their footers.

use std::{cell::RefCell, sync::Arc};

use arrow::array::{ArrayRef, StringArray};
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
        interface::Visitor,
        scan::{BY_NAME, Scan, Wanted},
    },
};

const CONCURRENT_FOOTERS: usize = 32;
const CONCURRENT_SCANS: usize = 16;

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

    pub async fn scan(&self, columns: &[usize], visit: Visitor<'_>) -> Result<()> {
        let Self { store, recipe } = *self;
        let first_key = recipe.stored_columns().len();
        // Any stored column counts the rows for a partition key.
        let wanted = |index: &usize| {
            let column = &recipe.columns[*index.min(&(first_key - 1))];
            Wanted { id: BY_NAME, names: vec![column.name.clone()], ty: Some(column.ty.arrow()) }
        };
        let (wanted, visit) = (Vec::from_iter(columns.iter().map(wanted)), RefCell::new(visit));
        let scan_file = async |file: &Holding| {
            let Some(version) = file.file().filter(|_| !file.is_empty()) else { return Ok(()) };
            let values = folders::values(&file.partition);
            let with_keys = |(index, read): (&usize, &ArrayRef)| match index.checked_sub(first_key) {
                Some(key) => {
                    Arc::new(StringArray::new_repeated(values.get(key).map_or("", String::as_str), read.len()))
                        as ArrayRef
                }
                None => Arc::clone(read),
            };
            let scan = Scan::at(store, recipe.location.join(&file.key), version.size).await?;
            scan.each(&wanted, |_, read| {
                visit.borrow_mut()(&file.key, &Vec::from_iter(columns.iter().zip(read).map(with_keys)))
            })
            .await
        };
        stream::iter(&self.within(&Partition::default()).await?)
            .map(scan_file)
            .buffered(CONCURRENT_SCANS)
            .try_collect()
            .await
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

//! A table's partitions in Glue, read and written in batches, through the failures that come inside a successful answer.

use std::collections::BTreeMap;

use crate::{
    error::{Error, Fault, Result},
    partition::Partition,
    store::{
        Catalog, CatalogPartition, MAX_PARTITION_DELETES_PER_CALL, MAX_PARTITION_READS_PER_CALL,
        MAX_PARTITION_WRITES_PER_CALL, PartitionError, aws::fault_of_write, back_off,
    },
    table::{ColumnDefinition, Recipe, Type, Uri},
    target::{
        folders,
        permit::{self, Permit},
    },
};

/// A parameter of the partitions that hivedrop registers, and so may remove once they are empty.
const MARK: &str = "hivedrop.registered";
const MAX_ROUNDS: u32 = 8;

/// How a partition's columns stand to the table's. Athena reads its files by its own, then casts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Columns {
    Same,
    /// Files that it can read now can also be read with the table's.
    Narrower,
    /// It lacks some, which its files may still hold from before, with any type.
    Fewer,
    OtherTypes,
}

#[derive(Clone, Copy)]
enum Write {
    Create,
    Update,
}

#[derive(Clone, Copy)]
pub struct Partitions<'a> {
    pub catalog: &'a dyn Catalog,
    pub recipe: &'a Recipe,
}

impl Partitions<'_> {
    /// Those of `wanted` that are registered.
    pub async fn get(&self, wanted: &[Partition]) -> Result<BTreeMap<Partition, CatalogPartition>> {
        let mut pending: Vec<Vec<String>> = wanted.iter().map(folders::values).collect();
        let mut registered = BTreeMap::new();
        for round in 0..MAX_ROUNDS {
            for batch in std::mem::take(&mut pending).chunks(MAX_PARTITION_READS_PER_CALL) {
                let answer = self.catalog.partitions(self.recipe.name(), batch).await?;
                pending.extend(answer.unprocessed);
                registered.extend(
                    answer.found.into_iter().map(|found| (folders::with_values(self.recipe, &found.values), found)),
                );
            }
            if pending.is_empty() {
                return Ok(registered);
            }
            back_off(round).await;
        }
        Err(Error::new(Fault::Busy, format!("glue:BatchGetPartition left keys unprocessed, {MAX_ROUNDS} times over")))
    }

    /// One that exists already is left as it is.
    pub async fn create(&self, partitions: &[Partition]) -> Result<()> {
        let table = &self.recipe.definition;
        let new = |partition: &Partition| CatalogPartition {
            values: folders::values(partition),
            location: self.recipe.location.join(partition.name()).to_string(),
            columns: table.columns.clone(),
            serde: table.format.serde.clone(),
            parameters: [(MARK.to_owned(), "true".to_owned())].into(),
        };
        self.write(Write::Create, partitions.iter().map(new).collect()).await
    }

    /// Gives them the table's columns. One that has gone is left out.
    pub async fn update(&self, partitions: &[CatalogPartition]) -> Result<()> {
        let updated = |partition: &CatalogPartition| CatalogPartition {
            columns: self.recipe.definition.columns.clone(),
            ..partition.clone()
        };
        self.write(Write::Update, partitions.iter().map(updated).collect()).await
    }

    /// False if the permit has passed to another.
    pub async fn delete(&self, partitions: &[Partition], permit: &dyn Permit) -> Result<bool> {
        let values: Vec<Vec<String>> = partitions.iter().map(folders::values).collect();
        for batch in values.chunks(MAX_PARTITION_DELETES_PER_CALL) {
            let delete = || async {
                let failures = self.catalog.delete_partitions(self.recipe.name(), batch).await?;
                let failures = failures.iter().filter(|failure| failure.code != "EntityNotFoundException");
                match failures.max_by_key(|failure| fault_of_write(&failure.code) == Fault::Unanswered) {
                    Some(failure) => Err(self.describe("glue:BatchDeletePartition", failure)),
                    None => Ok(()),
                }
            };
            if permit::write(permit, delete).await?.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Why a registered partition would not show the files in its folder, if it would not.
    pub fn why_foreign(&self, partition: &Partition, registered: &CatalogPartition) -> Option<&'static str> {
        if Uri::folder(&registered.location).ok() != Some(self.recipe.location.join(partition.name())) {
            Some("at another location")
        } else if !registered.serde.ends_with("ParquetHiveSerDe") {
            Some("in another format")
        } else {
            None
        }
    }

    pub fn is_marked(registered: &CatalogPartition) -> bool {
        registered.parameters.contains_key(MARK)
    }

    pub fn compare_columns(&self, registered: &CatalogPartition) -> Columns {
        let table = &self.recipe.definition.columns;
        if registered.columns.iter().map(ColumnDefinition::essence).eq(table.iter().map(ColumnDefinition::essence)) {
            return Columns::Same;
        }
        let standings = self.recipe.stored_columns().iter().map(|column| {
            match registered.columns.iter().find(|old| old.name == column.name) {
                Some(old) if old.ty.parse::<Type>().is_ok_and(|old| old.widens_to(&column.ty)) => Columns::Narrower,
                Some(_) => Columns::OtherTypes,
                None => Columns::Fewer,
            }
        });
        standings.max().unwrap_or(Columns::Narrower)
    }

    async fn write(&self, write: Write, mut pending: Vec<CatalogPartition>) -> Result<()> {
        let table = &self.recipe.definition;
        let (call, harmless) = match write {
            Write::Create => ("glue:BatchCreatePartition", "AlreadyExistsException"),
            Write::Update => ("glue:BatchUpdatePartition", "EntityNotFoundException"),
        };
        let mut rounds = 0;
        while !pending.is_empty() {
            rounds += 1;
            for batch in std::mem::take(&mut pending).chunks(MAX_PARTITION_WRITES_PER_CALL) {
                let failures = match write {
                    Write::Create => self.catalog.create_partitions(table, batch).await?,
                    Write::Update => self.catalog.update_partitions(table, batch).await?,
                };
                for failure in failures.iter().filter(|failure| failure.code != harmless) {
                    match batch.iter().find(|partition| partition.values == failure.values) {
                        Some(partition) if fault_of_write(&failure.code).is_retryable() && rounds < MAX_ROUNDS => {
                            pending.push(partition.clone())
                        }
                        _ => return Err(self.describe(call, failure)),
                    }
                }
            }
            if !pending.is_empty() {
                back_off(rounds).await;
            }
        }
        Ok(())
    }

    fn describe(&self, call: &str, failure: &PartitionError) -> Error {
        let message = format!("{call} on {} failed: {}", self.recipe.name(), failure.code);
        Error::new(fault_of_write(&failure.code), message)
            .with_detail(&failure.message)
            .with_value(failure.values.join("/"))
    }
}

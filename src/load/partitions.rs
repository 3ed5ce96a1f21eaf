//! Makes sure that the catalog shows each partition where its file is about to be written.

use std::collections::BTreeMap;

use super::{back_off, lease::Lease};
use crate::{
    error::{Error, Fault, Result},
    partition::Partition,
    ports::{Catalog, CatalogPartition, MAX_PARTITION_READS_PER_CALL, MAX_PARTITION_WRITES_PER_CALL},
    table::{ColumnDefinition, Recipe, Uri},
};

const MAX_ROUNDS: u32 = 8;
/// Failures of one item that another round may cure. One that exists already is checked in that round.
const PASSING: [&str; 6] = [
    "AlreadyExistsException",
    "ConcurrentModificationException",
    "OperationTimeoutException",
    "ThrottlingException",
    "InternalServiceException",
    "InternalFailure",
];

pub async fn register<'a>(
    catalog: &dyn Catalog,
    recipe: &Recipe,
    partitions: impl Iterator<Item = &'a Partition>,
    lease: &Lease<'_>,
) -> Result<()> {
    let table = &recipe.definition;
    let mut pending: BTreeMap<Vec<String>, &Partition> =
        partitions.map(|partition| (crate::target::folders::values(partition), partition)).collect();
    // An unpartitioned table's one output has no values.
    pending.remove(&Vec::new());
    let mut trouble = String::from("glue:BatchGetPartition left keys unprocessed");
    for round in 0..MAX_ROUNDS {
        if pending.is_empty() {
            break;
        } else if round > 1 {
            back_off(round).await;
        }
        let mut missing = std::mem::take(&mut pending);
        let (mut lagging, all) = (Vec::new(), missing.clone());
        for keys in all.keys().cloned().collect::<Vec<_>>().chunks(MAX_PARTITION_READS_PER_CALL) {
            let answer = lease.guard(catalog.partitions(&table.name, keys)).await?;
            pending.extend(answer.unprocessed.iter().filter_map(|values| missing.remove_entry(values)));
            for found in answer.found {
                let Some(partition) = missing.remove(&found.values) else { continue };
                check_is_ours(recipe, partition, &found)?;
                if !have_same_columns(&found.columns, &table.columns) {
                    lagging.push(CatalogPartition { columns: table.columns.clone(), ..found });
                }
            }
        }
        let new: Vec<_> =
            missing.into_iter().map(|(values, partition)| new_partition(recipe, values, partition)).collect();
        for (call, partitions) in [("glue:BatchCreatePartition", &new), ("glue:BatchUpdatePartition", &lagging)] {
            for batch in partitions.chunks(MAX_PARTITION_WRITES_PER_CALL) {
                let write = if std::ptr::eq(partitions, &new) {
                    catalog.create_partitions(table, batch)
                } else {
                    catalog.update_partitions(table, batch)
                };
                for failure in lease.guard(write).await? {
                    // Glue's message may quote the values, which are cell values.
                    let message = failure
                        .values
                        .iter()
                        .fold(failure.message.clone(), |message, value| message.replace(value, "…"));
                    trouble = format!("{call} on {} failed: {}: {message}", table.name, failure.code);
                    match all.get(&failure.values) {
                        Some(partition) if PASSING.contains(&failure.code.as_str()) => {
                            pending.insert(failure.values, partition)
                        }
                        _ => return Err(Error::service(trouble).with_value(failure.values.join("/"))),
                    };
                }
            }
        }
    }
    if pending.is_empty() {
        Ok(())
    } else {
        Err(Error::new(Fault::Busy, format!("{trouble}, {MAX_ROUNDS} times over")))
    }
}

fn new_partition(recipe: &Recipe, values: Vec<String>, partition: &Partition) -> CatalogPartition {
    CatalogPartition {
        values,
        location: recipe.location.join(partition.name()).to_string(),
        columns: recipe.definition.columns.clone(),
        serde: recipe.definition.format.serde.clone(),
        parameters: BTreeMap::new(),
    }
}

fn check_is_ours(recipe: &Recipe, partition: &Partition, found: &CatalogPartition) -> Result<()> {
    let problem = if Uri::folder(&found.location).ok() != Some(recipe.location.join(partition.name())) {
        "at another location"
    } else if !found.serde.ends_with("ParquetHiveSerDe") {
        "in another format"
    } else {
        return Ok(());
    };
    let message = format!(
        "a partition of {} that this file fills is registered {problem}, so Athena would not show the rows; \
         drop it with ALTER TABLE … DROP PARTITION, then run `hivedrop load`",
        recipe.name()
    );
    Err(Error::usage(message).with_value(partition.name()))
}

fn have_same_columns(partition: &[ColumnDefinition], table: &[ColumnDefinition]) -> bool {
    partition.iter().map(ColumnDefinition::essence).eq(table.iter().map(ColumnDefinition::essence))
}

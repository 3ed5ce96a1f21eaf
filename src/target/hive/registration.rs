//! Keeps the catalog in step with the files, without making a readable table unreadable.
//!
//! One load may remove an emptied partition while another fills it. The first lists the folder again after removing, and
//! the second registers after writing, so whichever comes later sees the other.

use std::collections::BTreeSet;

use super::{
    files::Files,
    partitions::{Columns, Partitions},
};
use crate::{
    error::{Error, Result},
    partition::Partition,
    store::{CatalogPartition, MAX_DELETES_PER_CALL},
    table::Recipe,
    target::{
        change::Precautions,
        folders,
        permit::{self, Permit},
    },
};

pub struct Registrar<'a> {
    pub partitions: Partitions<'a>,
    pub files: Files<'a>,
}

/// The partitions that a commit is about to fill.
#[derive(Default)]
pub struct Registration {
    pub missing: Vec<Partition>,
    pub registered: Vec<Partition>,
    /// Those of the registered that need the table's columns.
    pub lagging: Vec<CatalogPartition>,
}

impl Registrar<'_> {
    /// `leaving` are the keys of the files that are about to be replaced or deleted.
    pub async fn plan(
        &self,
        filled: Vec<Partition>,
        leaving: &BTreeSet<String>,
        precautions: &Precautions,
    ) -> Result<Registration> {
        let mut plan = Registration::default();
        if self.files.recipe.partition_keys().is_empty() {
            return Ok(plan);
        }
        let mut found = self.partitions.get(&filled).await?;
        let mut doubtful = Vec::new();
        for partition in filled {
            let Some(registered) = found.remove(&partition) else {
                // The partition may have been dropped, or the table, and its files left.
                if precautions.types_may_differ {
                    doubtful.push(partition.clone());
                }
                plan.missing.push(partition);
                continue;
            };
            if let Some(how) = self.partitions.why_foreign(&partition, &registered) {
                return Err(self.refusal(&partition, &format!(
                    "is registered {how}, so Athena would not show the rows; drop it with ALTER TABLE … DROP PARTITION, then run `hivedrop load`"
                )));
            }
            let columns = self.partitions.compare_columns(&registered);
            if columns >= Columns::Fewer {
                doubtful.push(partition.clone());
            }
            if columns != Columns::Same {
                plan.lagging.push(registered);
            }
            plan.registered.push(partition);
        }
        doubtful.retain(|partition| !precautions.may_retype.contains(partition));
        self.check_neighbours(&doubtful, leaving).await?;
        Ok(plan)
    }

    /// Call this after the files are written.
    pub async fn register(&self, plan: &Registration) -> Result<()> {
        let found = self.partitions.get(&plan.registered).await?;
        let removed_meanwhile = plan.registered.iter().filter(|partition| !found.contains_key(partition));
        self.partitions.create(&plan.missing.iter().chain(removed_meanwhile).cloned().collect::<Vec<_>>()).await
    }

    /// Deletes files, and the partitions that they leave empty. False if the permit has passed to another.
    pub async fn delete(&self, keys: &[&str], precautions: &Precautions, permit: &dyn Permit) -> Result<bool> {
        let Files { store, recipe: Recipe { location, .. } } = self.files;
        for batch in keys.chunks(MAX_DELETES_PER_CALL) {
            let keys: Vec<String> = batch.iter().map(|key| location.join(key).key).collect();
            if permit::write(permit, || store.delete(&location.bucket, &keys)).await?.is_none() {
                return Ok(false);
            }
        }
        let vacated: BTreeSet<Partition> = keys.iter().copied().map(folders::holding).collect();
        self.prune(vacated.into_iter().collect(), precautions, permit).await
    }

    /// Removes those of `vacated` that are empty and ours, since even an empty partition fails every query once its
    /// types cannot be cast to the table's. False if the permit has passed to another.
    async fn prune(&self, mut vacated: Vec<Partition>, precautions: &Precautions, permit: &dyn Permit) -> Result<bool> {
        let recipe = self.files.recipe;
        vacated.retain(|partition| folders::is_partition_of(recipe, partition) && !recipe.partition_keys().is_empty());
        let (_, empty) = self.sort_by_filling(&vacated).await?;
        let mut found = self.partitions.get(&empty).await?;
        found.retain(|partition, registered| {
            let is_ours =
                Partitions::is_marked(registered) || (precautions.may_be_unmarked && registered.parameters.is_empty());
            is_ours && self.partitions.why_foreign(partition, registered).is_none()
        });
        let removed: Vec<Partition> = found.into_keys().collect();
        if !self.partitions.delete(&removed, permit).await? {
            return Ok(false);
        }
        permit.wait_for_unanswered_writes().await;
        // A commit that was cut short may have removed any of them.
        let (filled_meanwhile, _) =
            self.sort_by_filling(if precautions.follows_cut_short { &vacated } else { &removed }).await?;
        self.partitions.create(&filled_meanwhile).await?;
        Ok(true)
    }

    /// Those that hold files, and those that are empty.
    async fn sort_by_filling(&self, partitions: &[Partition]) -> Result<(Vec<Partition>, Vec<Partition>)> {
        let (mut filled, mut empty) = (Vec::new(), Vec::new());
        for (partition, files) in partitions.iter().zip(self.files.within_each(partitions).await?) {
            if files.is_empty() { empty.push(partition.clone()) } else { filled.push(partition.clone()) }
        }
        Ok((filled, empty))
    }

    async fn check_neighbours(&self, partitions: &[Partition], leaving: &BTreeSet<String>) -> Result<()> {
        for (partition, mut files) in partitions.iter().zip(self.files.within_each(partitions).await?) {
            files.retain(|file| !leaving.contains(&file.key));
            if !self.files.can_read(&files).await? {
                return Err(self.refusal(
                    partition,
                    "has other files whose types differ from the table's, and Athena cannot read a mix; run `hivedrop load`, \
                     which rewrites them together. If it cannot rewrite one, correct or unload that one, or change the type back",
                ));
            }
        }
        Ok(())
    }

    fn refusal(&self, partition: &Partition, problem: &str) -> Error {
        Error::usage(format!("a partition of {} that this file fills {problem}", self.files.recipe.name()))
            .with_value(partition.name())
    }
}

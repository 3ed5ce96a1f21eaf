//! Compares a table's files with its partitions in the catalog, and repairs what it can.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{
    files::Files,
    partitions::{Columns, Partitions},
};
use crate::{
    error::Result,
    partition::Partition,
    store::{CatalogPartition, Page},
    table::Recipe,
    target::{
        folders,
        holding::Holding,
        interface::{Flaw, FlawKind},
    },
};

const INVALID_VALUE: &str = "a value of its partition does not have its key's type, which fails queries once it is registered; load or unload its sources, or drop it";

pub async fn inspect(partitions: Partitions<'_>, files: &[Holding]) -> Result<Vec<Flaw>> {
    let recipe = partitions.recipe;
    if recipe.partition_keys().is_empty() {
        return Ok(Vec::new());
    }
    let mut flaws = Vec::new();
    // Each partition that has files to show, with the time of its oldest.
    let mut filled: BTreeMap<&Partition, Timestamp> = BTreeMap::new();
    // Another writer's folders may be spelt in any way, and registered accordingly.
    for file in files
        .iter()
        .filter(|file| file.owner.is_some() || (file.is_foreign() && folders::is_partition_of(recipe, &file.partition)))
    {
        let oldest = filled.entry(&file.partition).or_insert(file.modified);
        *oldest = file.modified.min(*oldest);
    }
    filled.retain(|partition, written| {
        let reason = why_hidden(recipe, partition, *written);
        flaws.extend(reason.map(|reason| Flaw { partition: (*partition).clone(), kind: FlawKind::Hidden(reason) }));
        reason.is_none()
    });
    if recipe.projection.is_some() {
        return Ok(flaws);
    }
    let mut check = |registered: CatalogPartition| {
        let partition = folders::with_values(recipe, &registered.values);
        let has_files = filled.remove(&partition).is_some();
        let mut flag = |kind| flaws.push(Flaw { partition: partition.clone(), kind });
        if partitions.why_foreign(&partition, &registered).is_some() {
            if has_files {
                flag(FlawKind::Hidden(
                    "its partition is registered at another location, or in another format; drop the partition, then run `hivedrop load`",
                ));
            }
            flag(FlawKind::Elsewhere(registered.location.clone()));
        }
        if !folders::has_valid_values(recipe, &registered.values) {
            flag(FlawKind::Hidden(INVALID_VALUE));
        } else if partitions.compare_columns(&registered) == Columns::OtherTypes {
            flag(FlawKind::OtherTypes);
        }
    };
    // A page at a time, since each partition comes with all its columns.
    let mut token = None;
    loop {
        let Page { items, next } = partitions.catalog.all_partitions(recipe.name(), token).await?;
        items.into_iter().for_each(&mut check);
        let Some(next) = next else { break };
        token = Some(next);
    }
    flaws.extend(
        filled.into_keys().map(|partition| Flaw { partition: partition.clone(), kind: FlawKind::Unregistered }),
    );
    Ok(flaws)
}

fn why_hidden(recipe: &Recipe, partition: &Partition, written: Timestamp) -> Option<&'static str> {
    let values = folders::values(partition);
    if !folders::is_partition_of(recipe, partition) {
        Some("its folders are not those of the table's partition keys")
    } else if !folders::has_valid_values(recipe, &values) {
        Some(INVALID_VALUE)
    } else if values.iter().any(|value| value == folders::NULL_MARKER) {
        Some("Athena reads the partition value \\N as NULL; correct the file")
    } else if let Some(projection) = &recipe.projection
        && !values.iter().enumerate().all(|(key, value)| projection.includes(key, value, written))
    {
        Some("partition projection does not include its partition; widen the projection, or correct the file")
    } else {
        None
    }
}

pub async fn repairable(
    partitions: Partitions<'_>,
    files: Files<'_>,
    flaws: Vec<Flaw>,
    types_may_differ: bool,
) -> Result<Vec<Flaw>> {
    let lagging = partitions.get(&of_kind(&flaws, FlawKind::OtherTypes)).await?;
    let mut repairable = Vec::new();
    for flaw in flaws {
        // The files in its folder are not those of a partition that lies elsewhere.
        let is_in_place = |registered| partitions.why_foreign(&flaw.partition, registered).is_none();
        let is_harmless = match flaw.kind {
            FlawKind::Unregistered if !types_may_differ => true,
            FlawKind::OtherTypes if !lagging.get(&flaw.partition).is_some_and(is_in_place) => false,
            FlawKind::Unregistered | FlawKind::OtherTypes => {
                files.can_read(&files.within(&flaw.partition).await?).await?
            }
            FlawKind::Hidden(_) | FlawKind::Elsewhere(_) => false,
        };
        repairable.extend(is_harmless.then_some(flaw));
    }
    Ok(repairable)
}

pub async fn repair(partitions: Partitions<'_>, flaws: &[Flaw]) -> Result<()> {
    partitions.create(&of_kind(flaws, FlawKind::Unregistered)).await?;
    let lagging = partitions.get(&of_kind(flaws, FlawKind::OtherTypes)).await?;
    partitions.update(&Vec::from_iter(lagging.into_values())).await
}

fn of_kind(flaws: &[Flaw], kind: FlawKind) -> Vec<Partition> {
    flaws.iter().filter(|flaw| flaw.kind == kind).map(|flaw| flaw.partition.clone()).collect()
}

//! Finds the partitions that `load` may give the table's new types.
//!
//! Athena cannot read a partition whose files have mixed types. So one is retyped only if every file in it that needs
//! rewriting can be rewritten, which is tried first without writing. A source is rewritten whole or not at all, so a
//! partition that must stay as it is also holds back the other partitions of its sources.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};

use super::{
    conversion::{Destination, check_no_column_is_emptied},
    decide::{Action, Files, Intent, Presence},
    loader::{CONCURRENT_LOADS, Loader},
    observe,
    survey::{Assessment, Survey},
};
use crate::{
    catalog::Served,
    error::{Fault, Result},
    partition::Partition,
    store::Body,
    target::TableFile,
};

pub async fn partitions_to_retype(
    loader: &Loader,
    served: &Served,
    survey: &Survey<'_>,
    sources: &[Assessment],
    intent: &Intent,
) -> Result<BTreeSet<Partition>> {
    // With no partitions to hold the old types, the table has been unreadable since it was changed.
    if survey.recipe.partition_keys().is_empty() || survey.recipe.is_ranked() {
        return Ok(BTreeSet::new());
    }
    let partitions_of = |source: &Assessment| {
        survey.files_of(&source.hash).iter().map(|file| file.partition.clone()).collect::<BTreeSet<_>>()
    };
    let outdated: Vec<&Assessment> = sources.iter().filter(|source| source.observed.have_types_changed).collect();
    let candidates: BTreeSet<Partition> = outdated.iter().flat_map(|source| partitions_of(source)).collect();

    let mut blocked = with_unreadable_bystanders(survey, sources, &candidates).await?;
    let rehearsals = stream::iter(&outdated).map(|source| rehearse(loader, served, survey, source, intent));
    let rehearsals: Vec<Option<Vec<Partition>>> = rehearsals.buffered(CONCURRENT_LOADS).try_collect().await?;
    let mut linked = Vec::new();
    for (source, filled) in outdated.into_iter().zip(rehearsals) {
        let mut partitions = partitions_of(source);
        match filled {
            Some(filled) => {
                partitions.extend(filled);
                linked.push(partitions);
            }
            None => blocked.extend(partitions),
        }
    }
    loop {
        let held_back: Vec<_> = linked.extract_if(.., |partitions| !partitions.is_disjoint(&blocked)).collect();
        if held_back.is_empty() {
            return Ok(&candidates - &blocked);
        }
        blocked.extend(held_back.into_iter().flatten());
    }
}

/// The candidates that have files which need rewriting, and are not from any of `sources`.
async fn with_unreadable_bystanders(
    survey: &Survey<'_>,
    sources: &[Assessment],
    candidates: &BTreeSet<Partition>,
) -> Result<BTreeSet<Partition>> {
    let assessed: BTreeSet<&String> = sources.iter().map(|source| &source.hash).collect();
    let mut bystanders: BTreeMap<&Partition, Vec<TableFile>> = BTreeMap::new();
    for file in survey.files.iter().filter(|file| candidates.contains(&file.partition)) {
        if file.owner.as_ref().is_none_or(|owner| !assessed.contains(owner)) {
            bystanders.entry(&file.partition).or_default().push(file.clone());
        }
    }
    let mut blocked = BTreeSet::new();
    for (partition, files) in bystanders {
        if !survey.table.can_read(&files).await? {
            blocked.insert(partition.clone());
        }
    }
    Ok(blocked)
}

/// The partitions that the source would fill besides its own, or `None` if its old files would stay.
async fn rehearse(
    loader: &Loader,
    served: &Served,
    survey: &Survey<'_>,
    source: &Assessment,
    intent: &Intent,
) -> Result<Option<Vec<Partition>>> {
    let table = &*survey.table;
    let files = survey.files_of(&source.hash);
    let record = source.record.clone().unwrap_or_default();
    match (source.action(intent), &source.observed.source) {
        (Action::Remove(_), _) => return Ok(Some(Vec::new())),
        (Action::Rewrite, _) => {}
        (Action::Convert(_), Presence::Present(version)) => {
            let body = Body::of(&*loader.store, &source.source, version.clone());
            let partitioning = table.begin(&source.source, version.modified)?.partitioning();
            let conversion = loader
                .convert_source(
                    &served.recipe,
                    &source.source,
                    body,
                    &survey.lookups,
                    Destination::nowhere(partitioning),
                )
                .await?
                .conversion;
            if conversion.error.is_none() {
                let is_guarded = !intent.is_forced() && observe::are_made_from(&record, files, version);
                let is_refused = is_guarded
                    && check_no_column_is_emptied(&observe::stored_columns(table, &record, files).await?, &conversion)
                        .is_err();
                return Ok((!is_refused).then(|| conversion.outputs.into_iter().map(|file| file.partition).collect()));
            }
            // A rejected source is rewritten from its files, if they are whole.
            if record.incomplete || source.observed.files != Files::AsRecorded {
                return Ok(None);
            }
        }
        _ => return Ok(None),
    }
    match loader.rewrite(survey.recipe, table, &record, files, None).await {
        Ok(_) => Ok(Some(Vec::new())),
        Err(error) if error.fault == Fault::Data => Ok(None),
        Err(error) => Err(error),
    }
}

//! What is done for a table as a whole: repairing partitions, completing the ledger, and keeping that small.

use std::collections::{BTreeSet, HashSet};

use jiff::SignedDuration;

use super::survey::Survey;
use crate::{
    error::{Error, Result},
    ledger::{
        Ledger, Marker, Record, TableLease,
        checkpoint::{self, Upkeep},
        encoding,
        keys::{self, Effort, KeyIndex},
    },
    load::{
        deadline::Deadline,
        run::lease::{Lease, with_table_lease},
    },
    report::{Outcome, Report},
    store::{MAX_DELETES_PER_CALL, Object, each, list_all},
    table::{Recipe, Uri},
    target::{Flaw, FlawKind, Holding, Within, naming::source_hash, permit},
};

/// A side file that nothing refers to may still belong to a load that is under way.
const GARBAGE_AGE: SignedDuration = SignedDuration::from_hours(24);

/// Those of `flaws` that `load` can repair: all of the table's, or with a scope, those of its sources' partitions.
pub async fn repairable(
    survey: &Survey<'_>,
    mut flaws: Vec<Flaw>,
    holdings: &[Holding],
    marker: &Marker,
) -> Result<Vec<Flaw>> {
    let Some(files) = survey.table.files() else { return Ok(Vec::new()) };
    let is_whole = survey.scope.uri.is_none();
    let sources: BTreeSet<&String> = survey.sources.iter().map(|source| &source.facts.hash).collect();
    // Nobody has asked for the rows of a stray file to be shown.
    let is_wanted = |file: &&Holding| {
        file.owner.as_ref().is_some_and(|owner| is_whole || sources.contains(owner))
            || (is_whole && survey.is_accepted(file))
    };
    let wanted: BTreeSet<_> = holdings.iter().filter(is_wanted).map(|file| &file.partition).collect();
    flaws.retain(|flaw| wanted.contains(&flaw.partition) || (is_whole && flaw.kind == FlawKind::OtherTypes));
    files.repairable(flaws, marker.columns != Some(survey.recipe.columns_stamp())).await
}

pub fn report_of(recipe: &Recipe, flaw: &Flaw, outcome: Outcome, preface: &str) -> Report {
    let reason = if flaw.kind == FlawKind::Unregistered {
        "the partition was not registered"
    } else {
        "the partition had other types than the table"
    };
    Report::new(recipe.location.join(flaw.partition.name()), Some(recipe.name()), outcome)
        .because(format!("{preface}{reason}"))
}

pub async fn repair_partitions(survey: &Survey<'_>) -> Result<Vec<Report>> {
    let Survey { recipe, table, ledger, .. } = survey;
    let Some(files) = table.files() else { return Ok(Vec::new()) };
    let (holdings, marker) = futures::try_join!(table.holdings(Within::Table), ledger.read(ledger.marker()))?;
    let flaws = repairable(survey, files.inspect(&holdings).await?, &holdings, &marker.value).await?;
    files.repair(&flaws).await?;
    Ok(flaws.iter().map(|flaw| report_of(recipe, flaw, Outcome::Repaired, "")).collect())
}

/// After a load of the whole table. `are_types_settled` tells whether every source whose files had other types was
/// rewritten, and `follows_mode` whether the rows follow the write mode.
pub async fn complete_ledger(survey: &Survey<'_>, are_types_settled: bool, follows_mode: bool) -> Result<()> {
    let Survey { recipe, ledger, .. } = survey;
    record_orphans(survey).await?;
    record_keys_before_start(survey).await?;
    let (mut marker, stamp) = (ledger.read(ledger.marker()).await?, recipe.columns_stamp());
    let is_all_readable = are_types_settled
        && (marker.value.columns.as_ref() == Some(&stamp)
            || survey.can_read(&Vec::from_iter(survey.unowned().cloned())).await?);
    let mut current = Marker {
        foreign_until: survey.foreign_until(),
        columns: is_all_readable.then_some(stamp),
        ..marker.value.clone()
    };
    if follows_mode {
        (current.ranking, current.is_changing_mode) = (recipe.ranking.clone(), false);
    }
    if !marker.exists() || marker.value != current {
        ledger.swap(&mut marker, current).await?;
    }
    Ok(())
}

/// Gives a record to all files of ours that have none, so that if their source's key is used again, they are replaced.
async fn record_orphans(survey: &Survey<'_>) -> Result<()> {
    let ledger = &survey.ledger;
    if survey.owners().all(|(hash, _)| survey.listed_records.contains_key(hash)) {
        return Ok(());
    }
    // Those that have just been loaded have a record by now, and keep it.
    let recorded = checkpoint::list(ledger).await?;
    let write = async |(hash, holdings): (&String, &[Holding])| {
        let mut record = Record { table: survey.recipe.name().to_string(), incomplete: true, ..Record::default() };
        record.list(holdings.iter().map(|holding| holding.key.clone()));
        ledger.swap(&mut ledger.record(hash).absent(), record).await
    };
    each(survey.owners().filter(|(hash, _)| !recorded.contains_key(*hash)), write).await.map(drop)
}

/// Notes the keys that another writer is taken to have loaded, so that sending one again does not double its rows.
pub async fn record_keys_before_start(survey: &Survey<'_>) -> Result<()> {
    let Survey { recipe, ledger, .. } = survey;
    if survey.foreign_until().is_none() {
        return Ok(());
    }
    let is_unrecorded =
        |hash: &String| !survey.listed_records.contains_key(hash) && survey.holdings_of(hash).is_empty();
    let old = survey
        .objects
        .iter()
        .filter(|(hash, object)| recipe.is_before_start(object.version.modified) && is_unrecorded(hash));
    let write = async |(hash, object): (&String, &Object)| {
        let record = Record {
            source: Some(object.uri.clone()),
            table: recipe.name().to_string(),
            was_before_start: true,
            ..Record::default()
        };
        ledger.swap(&mut ledger.record(hash).absent(), record).await
    };
    each(old, write).await.map(drop)
}

/// If this fails, they are counted again.
pub async fn keep_row_counts(Survey { ledger, new_row_counts, .. }: &Survey<'_>) {
    if let Some(counts) = new_row_counts {
        let _ = ledger.put(&ledger.row_counts().0, encoding::encode(counts)).await;
    }
}

/// Merges an upsert's keys, and deletes the key files that nothing refers to. `survey` is of the whole table.
pub async fn tidy_keys(survey: &Survey<'_>, deadline: &Deadline) -> Result<()> {
    let Survey { recipe, ledger, .. } = survey;
    if !recipe.write.is_upsert() || !ledger.read(ledger.marker()).await?.value.follows(recipe) {
        return Ok(());
    }
    // One that came after the survey is not known to be gone.
    let is_gone = |source: &Uri| survey.is_gone(source) && survey.listed_records.contains_key(&source_hash(source));
    let effort = Effort::Thorough(&is_gone);
    // The listing comes first, so that a run which is being written is too young, or else in the index.
    let listed = list_all(ledger.store, &ledger.keys_folder()).await?;
    let mut index = KeyIndex::read_as_stored(ledger).await?;
    if index.value.ranking == recipe.ranking {
        let in_use: HashSet<Uri> = index.value.runs.iter().flat_map(|run| run.objects(ledger)).collect();
        ledger.delete(garbage(listed, |uri| in_use.contains(uri))).await?;
    } else {
        index = KeyIndex::read(ledger, recipe).await?;
    }
    while keys::merge_is_due(ledger, recipe, &index.value, effort).await? {
        let merge = async |_: &Lease<TableLease>| {
            index = KeyIndex::read(ledger, recipe).await?;
            keys::merge(ledger, recipe, &mut index, effort).await
        };
        with_table_lease(ledger, deadline, merge).await?;
    }
    Ok(())
}

/// Brings the checkpoint up to date, and deletes the lists of holders of contents that no source has any more.
pub async fn tidy_records(ledger: &Ledger<'_>, deadline: &Deadline) -> Result<()> {
    let unused = async || {
        let listed = list_all(ledger.store, &ledger.contents_folder()).await?;
        let records = checkpoint::read(ledger, &checkpoint::list(ledger).await?, |_| true, Upkeep::Refresh).await?;
        let contents = records.values().flatten().flat_map(|stored| &stored.value.content);
        let in_use: HashSet<Uri> = contents.map(|content| ledger.holders(content).0).collect();
        let is_all_known = records.values().all(|stored| stored.as_ref().is_ok_and(|stored| !stored.value.incomplete));
        Ok::<_, Error>(garbage(listed, |uri| in_use.contains(uri) || !is_all_known))
    };
    if unused().await?.is_empty() {
        return Ok(());
    }
    // Only under the table's lease does a list that exists gain a source.
    let delete = async |lease: &Lease<TableLease>| {
        for batch in unused().await?.chunks(MAX_DELETES_PER_CALL) {
            let keys = Vec::from_iter(batch.iter().map(|uri| uri.key.clone()));
            lease.commit(permit::write(lease, || ledger.store.delete(&ledger.folder.bucket, &keys))).await?;
        }
        Ok(())
    };
    with_table_lease(ledger, deadline, delete).await
}

fn garbage(listed: Vec<Object>, is_in_use: impl Fn(&Uri) -> bool) -> Vec<Uri> {
    // By the newest of them, so that no clock of ours is compared with the store's.
    let newest = listed.iter().map(|object| object.version.modified).max().unwrap_or_default();
    let is_old = |object: &Object| newest.duration_since(object.version.modified) > GARBAGE_AGE;
    listed.into_iter().filter(|object| is_old(object) && !is_in_use(&object.uri)).map(|object| object.uri).collect()
}

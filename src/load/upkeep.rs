//! What `hivedrop load` does for the table as a whole, once its sources are loaded.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};

use super::{
    ledger::{Ledger, LedgerRecord, Marker},
    loader::CONCURRENT_LOADS,
    survey::{Assessments, Survey},
};
use crate::{
    error::Result,
    report::{Outcome, Report},
    store::Object,
    target::{Flaw, FlawKind, TableFile},
};

/// The flaws that `load` may be able to repair: all of the table's, or with a scope, those of its sources' partitions.
pub async fn flaws_to_repair(survey: &Survey<'_>, assessments: &Assessments, files: &[TableFile]) -> Result<Vec<Flaw>> {
    let mut flaws = survey.table.inspect(files).await?;
    flaws.retain(|flaw| matches!(flaw.kind, FlawKind::Unregistered | FlawKind::OtherTypes));
    let sources: BTreeSet<&String> = assessments.sources.iter().map(|source| &source.hash).collect();
    let is_in_scope = |file: &TableFile| file.owner.as_ref().is_some_and(|owner| sources.contains(owner));
    // Nobody has asked for the rows of a stray file to be shown.
    let is_wanted = |file: &&TableFile| {
        is_in_scope(file) || (survey.scope.uri.is_none() && (file.owner.is_some() || survey.is_accepted(file)))
    };
    let wanted: BTreeSet<_> = files.iter().filter(is_wanted).map(|file| &file.partition).collect();
    flaws.retain(|flaw| {
        wanted.contains(&flaw.partition) || (survey.scope.uri.is_none() && flaw.kind == FlawKind::OtherTypes)
    });
    Ok(flaws)
}

pub fn report_of(survey: &Survey, flaw: &Flaw, outcome: Outcome, preface: &str) -> Report {
    let reason = if flaw.kind == FlawKind::Unregistered {
        "the partition was not registered"
    } else {
        "the partition had other types than the table"
    };
    Report::new(survey.table.uri(flaw.partition.name()), Some(survey.recipe.name()), outcome)
        .because(format!("{preface}{reason}"))
}

/// Repairs partitions, and after a load of the whole table, completes the ledger. `are_types_settled` tells whether every
/// source whose files had other types was rewritten, and `follows_mode` whether the rows follow the write mode.
pub async fn finish(
    survey: &Survey<'_>,
    assessments: &Assessments,
    are_types_settled: bool,
    follows_mode: bool,
) -> Result<Vec<Report>> {
    let ledger = &survey.ledger;
    let files = survey.table.files().await?;
    let marker = ledger.marker().await?;
    let stamp = survey.recipe.columns_stamp();
    let types_may_differ = marker.as_ref().is_none_or(|marker| marker.value.columns.as_ref() != Some(&stamp));
    let flaws = flaws_to_repair(survey, assessments, &files).await?;
    let repaired = survey.table.repair(&flaws, types_may_differ).await?;

    if survey.scope.uri.is_none() {
        record_orphans(survey, &files).await?;
        record_keys_before_start(survey, assessments).await?;
        let is_unassessed =
            |file: &&TableFile| file.owner.as_ref().is_none_or(|owner| assessments.orphans.contains(owner));
        let unassessed: Vec<TableFile> = files.iter().filter(is_unassessed).cloned().collect();
        let is_all_readable = are_types_settled && (!types_may_differ || survey.table.can_read(&unassessed).await?);
        let write = if follows_mode {
            survey.recipe.mode_stamp()
        } else {
            marker.as_ref().and_then(|marker| marker.value.write.clone())
        };
        let current = Marker {
            foreign_until: survey.foreign_until(assessments),
            columns: is_all_readable.then_some(stamp),
            write,
        };
        if marker.as_ref().is_none_or(|marker| marker.value != current) {
            ledger.write_marker(marker.as_ref().map(|marker| marker.etag.as_str()), &current).await?;
        }
    }
    Ok(repaired.iter().map(|flaw| report_of(survey, flaw, Outcome::Repaired, "")).collect())
}

/// Gives a record to all files of ours that have none, so that if their source's key is used again, they are replaced.
async fn record_orphans(survey: &Survey<'_>, files: &[TableFile]) -> Result<()> {
    let ledger = &survey.ledger;
    let recorded = ledger.list_records().await?;
    let mut orphans: Vec<(&String, &TableFile)> =
        files.iter().filter_map(|file| Some((file.owner.as_ref()?, file))).collect();
    orphans.retain(|(owner, _)| !recorded.contains_key(*owner));
    orphans.sort_by_key(|(owner, _)| *owner);
    let write = async |files: &[(&String, &TableFile)]| {
        let mut record =
            LedgerRecord { table: survey.recipe.name().to_string(), incomplete: true, ..LedgerRecord::default() };
        record.list(files.iter().map(|(_, file)| file.key.clone()));
        ledger.swap(&ledger.record_uri_by_hash(files[0].0), None, Ledger::record_bytes(&record)).await.map(drop)
    };
    stream::iter(orphans.chunk_by(|a, b| a.0 == b.0)).map(write).buffer_unordered(CONCURRENT_LOADS).try_collect().await
}

/// Notes the keys that another writer is taken to have loaded, so that sending one again does not double its rows.
pub async fn record_keys_before_start(survey: &Survey<'_>, assessments: &Assessments) -> Result<()> {
    let Survey { recipe, ledger, .. } = survey;
    if survey.foreign_until(assessments).is_none() {
        return Ok(());
    }
    let is_unrecorded = |hash: &String| !survey.listed_records.contains_key(hash) && survey.files_of(hash).is_empty();
    let old = survey
        .objects
        .iter()
        .filter(|(hash, object)| recipe.is_before_start(object.version.modified) && is_unrecorded(hash));
    let write = async |(hash, object): (&String, &Object)| {
        let record = LedgerRecord {
            source: Some(object.uri.clone()),
            table: recipe.name().to_string(),
            was_before_start: true,
            ..LedgerRecord::default()
        };
        ledger.swap(&ledger.record_uri_by_hash(hash), None, Ledger::record_bytes(&record)).await.map(drop)
    };
    stream::iter(old).map(write).buffer_unordered(CONCURRENT_LOADS).try_collect().await
}

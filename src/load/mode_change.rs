//! Changes a loaded table's write mode, for a command that loads all of it.

use super::{
    decide::{Intent, Presence},
    lease,
    ledger::Marker,
    mode::{differs, marker_changed, refusal},
    survey::{Assessment, Assessments, Survey},
};
use crate::{
    error::{Error, Result},
    table::WriteMode,
    target::{OutputFile, TableFile},
};

/// Stands in the marker while the rows follow neither mode.
const CHANGING: &str = "a change of mode that was cut short";

/// Whether a command is to change the mode. Refuses one that would have to, and may not.
pub fn is_asked_by(survey: &Survey, assessments: &Assessments, intent: &Intent) -> Result<bool> {
    let marker = survey.marker.as_ref().map(|marker| &marker.value);
    if !differs(survey.recipe, marker, &survey.files) {
        return Ok(false);
    }
    let can_be_read_again =
        |file: &TableFile| file.owner.as_ref().is_some_and(|owner| survey.objects.contains_key(owner));
    let is_of_this_mode = |source: &Assessment| {
        source.record.as_ref().is_none_or(|record| !record.holds_rows() || record.mode == survey.recipe.mode_stamp())
    };
    let has_only_lost_ledger = marker.is_none()
        && survey.files.iter().all(can_be_read_again)
        && assessments.sources.iter().all(is_of_this_mode);
    match intent {
        Intent::Force { .. } if survey.scope.uri.is_none() => Ok(true),
        Intent::Load if survey.scope.uri.is_none() && has_only_lost_ledger => Ok(true),
        _ => Err(Error::usage(format!("{}. {}", refusal(survey.recipe, marker), what_force_removes(survey)))),
    }
}

fn what_force_removes(survey: &Survey) -> String {
    let effect = match survey.recipe.write {
        WriteMode::Append => return "With --force, every source is loaded again in full, and no row is removed".into(),
        WriteMode::ReplaceTable => "all but the newest's rows are removed",
        WriteMode::ReplacePartitions => "all but the newest's rows in each partition are removed",
        WriteMode::Upsert(_) => "all but the newest row of each key are removed",
    };
    let sources = survey.files_by_owner.len();
    let gone = survey.files_by_owner.keys().filter(|owner| !survey.objects.contains_key(*owner)).count();
    let foreign = if survey.foreign_until().is_some() { ", and another writer's rows" } else { "" };
    format!(
        "It holds the rows of {sources} sources, of which {gone} are gone and cannot be loaded again{foreign}. With --force, {effect}; add --dry-run to see each source"
    )
}

/// A source that is gone cannot be loaded again, so it competes with the rows that it has in the table.
pub async fn begin(survey: &Survey<'_>, assessments: &Assessments) -> Result<()> {
    let Survey { recipe, ledger, .. } = survey;
    let (marker, etag) = ledger.marker().await?.map(|found| (found.value, found.etag)).unzip();
    if !ledger
        .write_marker(etag.as_deref(), &Marker { write: Some(CHANGING.into()), ..marker.unwrap_or_default() })
        .await?
    {
        return Err(marker_changed());
    }
    if !matches!(recipe.write, WriteMode::ReplaceTable | WriteMode::ReplacePartitions) {
        return Ok(());
    }
    for source in assessments.sources.iter().filter(|source| !matches!(source.observed.source, Presence::Present(_))) {
        let uri = ledger.record_uri(&source.source);
        let Some(found) = lease::read_when_free(ledger, &uri).await?.filter(|found| found.value.published.is_some())
        else {
            continue;
        };
        let output = |file: &TableFile| {
            let recorded =
                found.value.outputs.iter().find(|output| output.key == file.key && !file.differs_from(output));
            recorded.cloned().unwrap_or_else(|| OutputFile::at(file.key.clone()))
        };
        let outputs = survey.files_of(&source.hash).iter().map(output).collect();
        if !lease::amend(ledger, &uri, found, |record| (record.outputs, record.mode) = (outputs, recipe.mode_stamp()))
            .await?
        {
            return Err(marker_changed());
        }
    }
    Ok(())
}

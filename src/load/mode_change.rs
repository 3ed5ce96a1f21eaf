//! Changes a loaded table's write mode, for a command that loads all of it.

use super::{
    decide::Intent,
    lease,
    ledger::Marker,
    mode::{differs, marker_changed, refusal},
    mode_risks::{check_gone_sources, has_deletions, what_is_forgotten},
    survey::{Assessment, Assessments, Survey},
};
use crate::{
    error::{Error, Result},
    table::WriteMode,
    target::{OutputFile, TableFile},
};

/// Stands in the marker while the rows follow neither mode.
const CHANGING: &str = "a change of mode that was cut short";
/// Stands for the mode of a source that is gone and has no rows left, so that it is not taken for an empty file.
const DISPLACED: &str = "none, as all its rows were displaced";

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
        && !has_deletions(survey.recipe)
        && survey.files.iter().all(can_be_read_again)
        && assessments.sources.iter().all(is_of_this_mode);
    match intent {
        Intent::Force { .. } if survey.scope.uri.is_none() => check_gone_sources(survey, assessments).map(|()| true),
        Intent::Load if survey.scope.uri.is_none() && has_only_lost_ledger => Ok(true),
        _ if survey.scope.uri.is_some() => Err(Error::usage(refusal(survey.recipe, marker))),
        _ => Err(Error::usage(format!(
            "{}. {}",
            refusal(survey.recipe, marker),
            what_force_removes(survey, assessments)
        ))),
    }
}

fn what_force_removes(survey: &Survey, assessments: &Assessments) -> String {
    let effect = match survey.recipe.write {
        WriteMode::Append => return "With --force, every source is loaded again in full, and no row is removed".into(),
        WriteMode::ReplaceTable => "all but the newest's rows are removed",
        WriteMode::ReplacePartitions => "all but the newest's rows in each partition are removed",
        WriteMode::Upsert(_) => "all but the newest row of each key are removed",
    };
    let recorded: Vec<&String> =
        survey.files_by_owner.keys().filter(|owner| !assessments.orphans.contains(*owner)).collect();
    let (sources, gone) =
        (recorded.len(), recorded.iter().filter(|owner| !survey.objects.contains_key(**owner)).count());
    let foreign = match survey.foreign_until(assessments) {
        Some(_) if survey.table.finds_moved_rows() => ", and rows that no record owns",
        Some(_) => ", and files that no record owns, which stay until you delete them",
        None => "",
    };
    let but = what_is_forgotten(survey, assessments).map_or(String::new(), |risk| format!(". But {risk}"));
    format!(
        "It holds the rows of {sources} sources, of which {gone} are gone and cannot be loaded again{foreign}. With --force, {effect}{but}; add --dry-run to see each source"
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
    if matches!(recipe.write, WriteMode::Upsert(_)) {
        return Ok(());
    }
    for source in assessments.sources.iter().filter(|source| !source.is_present()) {
        let uri = ledger.record_uri(&source.source);
        let Some(found) = lease::read_when_free(ledger, &uri).await?.filter(|found| found.value.published.is_some())
        else {
            continue;
        };
        let output = |file: &TableFile| {
            let recorded =
                found.value.outputs.iter().find(|output| output.key == file.key && !file.differs_from(output));
            let rows = file.commit.map(|_| file.version.size);
            let as_found =
                || OutputFile { rows, etag: rows.map(|rows| rows.to_string()), ..OutputFile::at(file.key.clone()) };
            recorded.cloned().unwrap_or_else(as_found)
        };
        let outputs: Vec<OutputFile> = survey.files_of(&source.hash).iter().map(output).collect();
        let had_rows = !found.value.outputs.is_empty() || found.value.mode.as_deref() == Some(DISPLACED);
        let mode = if had_rows && outputs.is_empty() {
            Some(DISPLACED.to_owned())
        } else {
            // Under `append` it keeps its old mode, so that it is loaded in full if it ever comes back.
            recipe.mode_stamp().or(found.value.mode.clone())
        };
        if !lease::amend(ledger, &uri, found, |record| (record.outputs, record.mode) = (outputs, mode)).await? {
            return Err(marker_changed());
        }
    }
    Ok(())
}

//! Keeps a table in the write mode that its rows were loaded under, until a load of all of it changes that.

use super::{
    decide::{Intent, Presence},
    lease,
    ledger::{Ledger, Marker, Stored},
    survey::{Assessment, Assessments, Survey},
};
use crate::{
    error::{Error, Fault, Result},
    table::{Recipe, WriteMode},
    target::{CatalogTable, OutputFile, TableFile},
};

/// Stands in the marker while the rows follow neither mode.
const CHANGING: &str = "a change of mode that was cut short";

fn describe(mode: &Option<String>) -> &str {
    mode.as_deref().unwrap_or("append")
}

/// Whether the table's rows, which are in `files`, may follow another mode than its own.
pub fn differs(recipe: &Recipe, marker: Option<&Marker>, files: &[TableFile]) -> bool {
    // An upsert adds to another writer's rows, where the other modes would remove them.
    let is_at_stake =
        |file: &TableFile| file.owner.is_some() || (file.is_foreign() && !matches!(recipe.write, WriteMode::Upsert(_)));
    marker.and_then(|marker| marker.write.clone()) != recipe.mode_stamp() && files.iter().any(is_at_stake)
}

pub fn refusal(recipe: &Recipe, marker: Option<&Marker>) -> String {
    let now = recipe.mode_stamp();
    match marker {
        Some(marker) => format!(
            "the table's rows follow {}, and its settings now say {}; run `hivedrop load --force` on the whole table, or change them back",
            describe(&marker.write),
            describe(&now)
        ),
        None => format!(
            "the table has rows, and no ledger says that they follow {}; run `hivedrop load` on the whole table",
            describe(&now)
        ),
    }
}

/// Lets one source be loaded, and returns the marker. A table with no rows takes any mode.
pub async fn admit(
    recipe: &Recipe,
    table: &dyn CatalogTable,
    ledger: &Ledger<'_>,
    found: Option<Stored<Marker>>,
) -> Result<Marker> {
    let (marker, etag) = found.map(|found| (found.value, found.etag)).unzip();
    if let Some(marker) = marker.as_ref().filter(|marker| marker.write == recipe.mode_stamp()) {
        return Ok(marker.clone());
    }
    let files = table.files().await?;
    if differs(recipe, marker.as_ref(), &files) {
        return Err(Error::usage(refusal(recipe, marker.as_ref())));
    }
    let columns = files.is_empty().then(|| recipe.columns_stamp());
    let marker = Marker { write: recipe.mode_stamp(), columns, ..marker.unwrap_or_default() };
    if ledger.write_marker(etag.as_deref(), &marker).await? { Ok(marker) } else { Err(marker_changed()) }
}

fn marker_changed() -> Error {
    Error::new(Fault::Changed, "the table's ledger was being changed; try again")
}

/// Whether a command is to change the mode. Refuses one that would have to, and may not.
pub fn is_changed_by(survey: &Survey, assessments: &Assessments, intent: &Intent) -> Result<bool> {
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
pub async fn begin_change(survey: &Survey<'_>, assessments: &Assessments) -> Result<()> {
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

//! Changes a loaded table's write mode, for a command that loads all of it.

use std::collections::BTreeMap;

use super::{
    mode_risks::{check_gone_sources, has_deletions, what_is_forgotten},
    survey::{Assessment, Survey},
};
use crate::{
    error::{Error, Result},
    ledger::{Marker, Record, changed},
    load::{
        plan::{Intent, SourceFacts},
        run::{
            lease::{amend, read_when_free},
            mode_guard::{differs, forget_keys_of_other_modes, refusal, table_uuid},
        },
    },
    store::each,
    table::WriteMode,
    target::{Holding, OutputFile},
};

/// Whether a command is to change the mode. Refuses one that would have to, and may not.
pub fn is_asked_by(survey: &Survey, intent: Intent) -> Result<bool> {
    let Survey { recipe, marker, .. } = survey;
    if !differs(recipe, &marker.value, &survey.holdings) {
        return Ok(false);
    }
    let can_be_read_again =
        |holding: &Holding| holding.owner.as_ref().is_some_and(|owner| survey.objects.contains_key(owner));
    let has_only_lost_ledger = !marker.exists()
        && !has_deletions(recipe)
        && survey.holdings.iter().all(can_be_read_again)
        && survey.sources.iter().map(Assessment::record).all(|record| !record.has_claim() || record.follows(recipe));
    match intent {
        _ if survey.scope.uri.is_some() => Err(Error::usage(refusal(recipe, marker))),
        Intent::Force { .. } => check_gone_sources(survey).map(|()| true),
        Intent::Load if has_only_lost_ledger => Ok(true),
        _ => Err(Error::usage(format!("{}. {}", refusal(recipe, marker), what_force_removes(survey)))),
    }
}

fn what_force_removes(survey: &Survey) -> String {
    let effect = match survey.recipe.write {
        WriteMode::Append => return "With --force, every source is loaded again in full, and no row is removed".into(),
        WriteMode::ReplaceTable => "all but the newest's rows are removed",
        WriteMode::ReplacePartitions => "all but the newest's rows in each partition are removed",
        WriteMode::Upsert(_) => "all but the newest row of each key are removed",
    };
    let recorded: Vec<&String> =
        survey.owners().map(|(owner, _)| owner).filter(|owner| !survey.orphans.contains(*owner)).collect();
    let (sources, gone) =
        (recorded.len(), recorded.iter().filter(|owner| !survey.objects.contains_key(**owner)).count());
    let foreign = match survey.foreign_until() {
        Some(_) if survey.recipe.iceberg().is_some() => ", and rows that no record owns",
        Some(_) => ", and files that no record owns, which stay until you delete them",
        None => "",
    };
    let but = what_is_forgotten(survey).map_or(String::new(), |risk| format!(". But {risk}"));
    format!(
        "It holds the rows of {sources} sources, of which {gone} are gone and cannot be loaded again{foreign}. With --force, {effect}{but}; add --dry-run to see each source"
    )
}

/// A source that is gone cannot be loaded again, so it competes with the rows that it has in the table. Returns the records
/// that say so, by their hashes.
pub fn records_of_gone_sources(survey: &Survey) -> BTreeMap<String, Record> {
    let recipe = survey.recipe;
    let has_claim = |source: &&SourceFacts| !source.is_present() && source.record().published.is_some();
    let under_new_mode = |source: &SourceFacts| {
        let before = source.record();
        let output = |holding: &Holding| {
            let recorded =
                before.outputs.iter().find(|output| output.key == holding.key && !holding.differs_from(output));
            recorded
                .cloned()
                .unwrap_or_else(|| OutputFile { rows: holding.rows(), ..OutputFile::at(holding.key.clone()) })
        };
        let record = Record {
            outputs: source.holdings.iter().map(output).collect(),
            // One with no rows left must not be taken for an empty file.
            is_unranked: source.holdings.is_empty() && (!before.outputs.is_empty() || before.is_unranked),
            // Under `append` it keeps its old mode, so that it is loaded in full if it ever comes back.
            ranking: recipe.ranking.clone().or(before.ranking.clone()),
            key_files: Vec::new(),
            ..before.clone()
        };
        (source.hash.clone(), record)
    };
    // Its keys are not known.
    let sources = survey.sources.iter().filter(|_| !recipe.write.is_upsert());
    sources.map(|source| &source.facts).filter(has_claim).map(under_new_mode).collect()
}

pub async fn begin(survey: &Survey<'_>) -> Result<()> {
    let ledger = &survey.ledger;
    let recipe = survey.recipe;
    let sources = survey.sources.iter().map(|source| &source.facts).filter(|_| recipe.write.is_upsert());
    let unkeyed = sources
        .filter(|source| !source.is_present() && source.record().has_claim() && !source.record().follows(recipe));
    let unkeyed = unkeyed.map(SourceFacts::arrival).max_by_key(|arrival| recipe.rank(arrival));
    let changing =
        Marker { is_changing_mode: true, table_uuid: table_uuid(recipe), unkeyed, ..survey.marker.value.clone() };
    ledger.replace(&mut survey.marker.clone(), changing).await?;
    let write = async |(hash, record): (String, Record)| {
        let mut stored = read_when_free(ledger, ledger.record(&hash)).await?;
        let is_as_surveyed = (&stored.value.last, stored.value.incomplete) == (&record.last, record.incomplete);
        let is_written = is_as_surveyed && amend(ledger, &mut stored, |old| *old = record).await?;
        is_written.then_some(()).ok_or_else(|| changed("the ledger"))
    };
    each(records_of_gone_sources(survey), write).await?;
    forget_keys_of_other_modes(ledger, survey.recipe).await
}

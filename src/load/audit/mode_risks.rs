//! What a change of write mode, or a rebuild of its ledger, could do to sources that cannot be loaded again.

use std::collections::BTreeSet;

use super::survey::Survey;
use crate::{
    error::{Error, Result},
    load::plan::{Action, Intent, SourceFacts, decide},
    partition::Partition,
    table::{Recipe, WriteMode, iceberg::REWRITE_ALL},
};

pub fn has_deletions(recipe: &Recipe) -> bool {
    matches!(&recipe.write, WriteMode::Upsert(upsert) if !upsert.deleting_values.is_empty())
}

/// Refuses a change in which a source that cannot be loaded again would lose rows that it should keep.
pub fn check_gone_sources(survey: &Survey) -> Result<()> {
    let (present, gone): (Vec<&SourceFacts>, Vec<_>) =
        survey.sources.iter().map(|source| &source.facts).partition(|source| source.is_present());
    match survey.recipe.write {
        WriteMode::Append => Ok(()),
        WriteMode::ReplaceTable => {
            check_batches_are_whole(survey, &gone)?;
            check_orphans_are_older(survey, &present)
        }
        WriteMode::ReplacePartitions => {
            check_batches_are_whole(survey, &gone)?;
            let fixed = gone.iter().chain(present.iter().filter(|source| source.is_turned_away()));
            check_rows_are_placed(survey, fixed.map(|source| &source.hash).chain(&survey.orphans))
        }
        WriteMode::Upsert(_) => check_gone_are_older(survey.recipe, &present, &gone),
    }
}

/// A batch with a rejected part loses all its rows, and those of a part that is gone could never come back.
fn check_batches_are_whole(survey: &Survey, gone: &[&SourceFacts]) -> Result<()> {
    let recipe = survey.recipe;
    let has_rows = |source: &SourceFacts| !source.holdings.is_empty();
    let at_stake: BTreeSet<&str> =
        gone.iter().filter(|source| has_rows(source)).filter_map(|source| recipe.batch_of(&source.uri)).collect();
    let blocks_batch = |part: &&SourceFacts| {
        part.is_rejected()
            && !has_rows(part)
            && recipe.exclusion(&part.uri).is_none()
            && recipe.batch_of(&part.uri).is_some_and(|batch| at_stake.contains(batch))
    };
    match survey.sources.iter().map(|source| &source.facts).find(blocks_batch) {
        Some(part) => Err(Error::usage(format!(
            "{} was rejected, so its batch would lose the rows of parts that are gone; first match it in hivedrop.ignore_keys",
            part.uri
        ))),
        None => Ok(()),
    }
}

/// An orphan has no name to be ranked by, so only a source that came after its rows is known to replace them.
fn check_orphans_are_older(survey: &Survey, present: &[&SourceFacts]) -> Result<()> {
    let written = survey.orphans.iter().flat_map(|hash| survey.holdings_of(hash)).map(|file| file.modified).max();
    let newest = present.iter().max_by_key(|source| source.rank(survey.recipe));
    match newest.and_then(|source| source.presence.version()).zip(written) {
        Some((version, written)) if version.modified <= written => Err(Error::usage(
            "the table has rows of a source that is gone and not in the ledger, and every other source may be older; first upload the newest again",
        )),
        _ => Ok(()),
    }
}

fn check_rows_are_placed<'h>(survey: &Survey, gone: impl Iterator<Item = &'h String>) -> Result<()> {
    if gone.flat_map(|hash| survey.holdings_of(hash)).any(|file| file.partition == Partition::unknown()) {
        return Err(Error::usage(format!(
            "sources that are gone or rejected have rows in files of an earlier partition spec; first {REWRITE_ALL}"
        )));
    }
    Ok(())
}

fn check_gone_are_older(recipe: &Recipe, present: &[&SourceFacts], gone: &[&SourceFacts]) -> Result<()> {
    let has_unknown_keys = |source: &&&SourceFacts| source.record().has_claim() && !source.record().follows(recipe);
    let would_load = |source: &&&SourceFacts| {
        matches!(decide(recipe, source, Intent::Force { is_named: false }), Action::Convert(_))
    };
    let newest_gone = gone.iter().filter(has_unknown_keys).max_by_key(|source| source.rank(recipe));
    let oldest = present.iter().filter(would_load).min_by_key(|source| source.rank(recipe));
    match newest_gone.zip(oldest) {
        Some((gone, older)) if older.rank(recipe) < gone.rank(recipe) => Err(Error::usage(format!(
            "{} is gone or left out, so its keys are not known, and older sources such as {} would undo its changes; \
             leave those out for good with hivedrop.ignore_keys or hivedrop.start. \
             If its changes do not matter, change the settings back and `unload` it first",
            gone.uri, older.uri
        ))),
        _ => Ok(()),
    }
}

/// What a rebuild cannot know, since only a lost ledger told it.
pub fn what_is_forgotten(survey: &Survey) -> Option<&'static str> {
    let is_partly_replaced = matches!(survey.recipe.write, WriteMode::ReplacePartitions | WriteMode::Upsert(_));
    // A Hive table's stay, since they may be another writer's files.
    let are_orphans_replaced = !survey.orphans.is_empty() && survey.recipe.iceberg().is_some();
    if is_partly_replaced && are_orphans_replaced {
        Some(
            "no ledger tells how new the sources that are gone were, so even an older source replaces their rows; upload any newer one again first",
        )
    } else if !survey.marker.exists() && has_deletions(survey.recipe) {
        Some(
            "no ledger tells which keys were deleted, so a row comes back if the file that deleted it is gone and an older one is not",
        )
    } else {
        None
    }
}

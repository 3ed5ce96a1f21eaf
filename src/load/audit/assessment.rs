//! Reads a survey's records, and compares each source with its share of the table.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::{
    shares::{Share, Shares},
    survey::{Assessment, Scope, Survey},
    traces::Traces,
};
use crate::{
    catalog::Listing,
    error::{Fault, Result},
    ledger::{
        Record, Records,
        checkpoint::{self, Upkeep},
    },
    load::{
        loader::Loader,
        plan::{
            FileState, Intent, Presence, SourceFacts, Standing,
            comparison::{Difference, is_vouched_for},
            decide,
        },
        run::{members::have_types_changed, mode_guard},
    },
    partition::Partition,
    store::each,
    table::{Recipe, WriteMode},
    target::{Holding, naming::source_hash},
};

/// A load may merge or expire what is being read.
const MAX_ATTEMPTS: u32 = 3;

pub async fn take_survey<'a>(
    loader: &'a Loader,
    listing: &Listing,
    recipe: &'a Recipe,
    scope: &Scope,
    upkeep: Upkeep,
) -> Result<Survey<'a>> {
    let attempt = async || assess(Survey::list(loader, listing, recipe, scope.clone()).await?, upkeep).await;
    for _ in 1..MAX_ATTEMPTS {
        match Box::pin(attempt()).await {
            Err(error) if error.fault == Fault::Changed => {}
            surveyed => return surveyed,
        }
    }
    Box::pin(attempt()).await
}

async fn assess(mut survey: Survey<'_>, upkeep: Upkeep) -> Result<Survey<'_>> {
    let wanted = wanted_hashes(&survey);
    let Survey { recipe, ledger, listed_records, objects, .. } = &survey;
    let replaces = recipe.write.replaces();
    let mut records =
        checkpoint::read(ledger, listed_records, |hash| replaces || wanted.contains(hash), upkeep).await?;
    // A new source is compared with those that have left, though not each time that somebody asks what is recent.
    let is_new = |hash: &String| {
        objects.contains_key(hash) && !matches!(records.get(hash), Some(Ok(stored)) if stored.value.last.is_some())
    };
    let checks_traces = recipe.ranking.is_none() && survey.scope.since.is_none() && wanted.iter().any(is_new);
    if checks_traces {
        records
            .extend(checkpoint::read(ledger, listed_records, |hash| !wanted.contains(hash), Upkeep::ReadOnly).await?);
    }
    // As the next load will find them.
    if mode_guard::is_of_dropped_table(
        recipe,
        &survey.marker.value,
        records.values().flatten().map(|stored| &stored.value),
    ) {
        records
            .values_mut()
            .flatten()
            .map(|stored| &mut stored.value)
            .filter(|record| record.has_claim())
            .for_each(Record::unrank);
    }
    let shares = Shares::of(&survey, &records, &wanted).await?;
    let others_files = others_files(&survey, &records);
    let traces = match &recipe.write {
        _ if checks_traces => Traces::of(&survey, &records, &others_files),
        WriteMode::Upsert(_) => Traces::of_foreign_rows(&survey),
        _ => Traces::default(),
    };

    let (mut found, mut unreadable, mut orphans) = (Vec::new(), BTreeMap::new(), BTreeSet::new());
    let named = survey.named_source().and(survey.scope.uri.as_ref());
    for hash in wanted {
        let stored = match records.remove(&hash).unwrap_or_else(|| Ok(survey.ledger.record(&hash).absent())) {
            Ok(stored) => stored,
            Err(error) => {
                unreadable.insert(hash, error);
                continue;
            }
        };
        let object = survey.objects.get(&hash);
        match object.map(|object| &object.uri).or(stored.value.source.as_ref()).or(named).cloned() {
            Some(source) if survey.scope.holds(&source) => {
                let presence =
                    Presence::of(survey.recipe, &source, &stored.value, object.map(|object| object.version.clone()));
                let mut facts =
                    SourceFacts::new(survey.recipe, source, stored, presence, survey.lookups.stamp.as_ref());
                facts.holdings = survey.holdings_of(&hash).to_vec();
                facts.may_be_in_other_files = object.is_some_and(|object| traces.may_hold(survey.recipe, object));
                found.push(facts);
            }
            Some(_) => {}
            None => drop(orphans.insert(hash)),
        }
    }
    let mut sources = each(found, |facts| compare(&survey, facts, &shares, &others_files)).await?;
    sources.sort_by(|a, b| a.facts.uri.cmp(&b.facts.uri));
    (survey.sources, survey.unreadable, survey.orphans) = (sources, unreadable, orphans);
    Ok(survey)
}

/// Those of the scope. What Athena cannot show is wanted however old it is.
fn wanted_hashes(survey: &Survey) -> BTreeSet<String> {
    let flawed: HashSet<&Partition> = survey.flaws.iter().map(|flaw| &flaw.partition).collect();
    let is_recent = |time| survey.scope.is_recent(time);
    let objects =
        survey.objects.iter().chain(&survey.listed_records).filter(|(_, object)| is_recent(object.version.modified));
    let holdings =
        survey.holdings.iter().filter(|holding| is_recent(holding.modified) || flawed.contains(&holding.partition));
    let all = objects.map(|(hash, _)| hash).chain(holdings.flat_map(|holding| &holding.owner));
    let missed = Vec::from_iter(survey.missed.iter().map(|upload| source_hash(&upload.source)));
    let known_missed =
        missed.iter().filter(|hash| survey.objects.contains_key(*hash) || survey.listed_records.contains_key(*hash));
    let only = survey.named_source();
    all.chain(known_missed).filter(|hash| only.as_ref().is_none_or(|only| only == *hash)).cloned().collect()
}

/// What is not as hivedrop wrote it, as far as these records tell.
fn others_files<'s>(survey: &'s Survey, records: &Records) -> Vec<&'s Holding> {
    let is_ours = |holding: &Holding, owner: &String| match records.get(owner) {
        Some(Ok(stored)) if stored.value.source.is_some() => is_vouched_for(holding, &stored.value),
        Some(_) => survey.objects.contains_key(owner),
        None => survey.objects.contains_key(owner) || survey.listed_records.contains_key(owner),
    };
    let is_others = |holding: &&Holding| {
        !holding.is_empty() && !holding.owner.as_ref().is_some_and(|owner| is_ours(holding, owner))
    };
    survey.holdings.iter().filter(is_others).collect()
}

async fn compare(
    survey: &Survey<'_>,
    mut facts: SourceFacts,
    shares: &Shares,
    others_files: &[&Holding],
) -> Result<Assessment> {
    let recipe = survey.recipe;
    let Share { expected, kept, standing, original } = shares.of_source(survey, &facts);
    let difference = Difference::between(&facts, &expected, &kept);
    let mut missing = difference.missing;
    facts.files = difference
        .summary(!difference.vacated.is_empty() && others_files.iter().any(|file| difference.could_be_in(file)));
    if standing == Standing::Unranked {
        missing = usize::from(!kept.is_empty());
    } else if facts.files == FileState::Unlisted
        && recipe.ranking.is_some()
        && recipe.iceberg().is_some()
        && facts.record().last.is_some()
    {
        // Another engine has moved its rows, or rolled the table back. Only a person knows whether that was meant.
        (facts.files, missing) = (FileState::Missing, 1);
    }
    let was_undone = facts
        .record()
        .commit
        .as_ref()
        .is_some_and(|commit| survey.rollbacks.iter().any(|rollback| rollback.undid(commit)));
    if was_undone && missing == 0 && standing == Standing::Holds && !facts.record().incomplete {
        (facts.files, missing) = (FileState::Missing, 1);
    }
    facts.standing = standing;
    facts.have_types_changed = have_types_changed(recipe, &*survey.table, &facts).await?;
    let (action, has_displaced_rows) = (decide(recipe, &facts, Intent::Load), kept.len() < facts.holdings.len());
    Ok(Assessment { facts, action, expected, missing, has_displaced_rows, original })
}

//! AWS DMS reloads a table by deleting its files, and writing a full load again. The old run's changes must not beat that.

use std::collections::BTreeMap;

use super::{
    facts::Facts,
    holds::{self, Doubt},
    step::Step,
};
use crate::{
    ledger::{Record, RecordedOutcome},
    report::HoldCause,
    table::{Recipe, Uri},
};

/// Adds the old run to `retired` if a full load comes after its changes, and holds the full load while any of them is there.
pub fn start_afresh<'f>(
    recipe: &Recipe,
    facts: &'f Facts,
    retired: &mut BTreeMap<&'f Uri, RecordedOutcome>,
) -> Option<Step> {
    let full_loads = || {
        let deliveries = facts.deliveries().filter(|(_, member)| member.record().place.origin.is_none());
        deliveries.filter(|(_, member)| recipe.is_full_load(&member.source.uri))
    };
    let began = full_loads().map(|(_, member)| member.source.modified()).min()?;
    let is_earlier = |record: &&Record| record.published.as_ref().is_some_and(|version| version.modified < began);
    let records = facts.records.iter().flatten().map(|(_, stored)| &stored.value);
    let old_run = Vec::from_iter(records.filter(is_earlier).flat_map(|record| &record.source));
    let changes = || old_run.iter().filter(|source| !recipe.is_full_load(source));
    changes().next()?;
    if let Some(step) = Step::need_sources(facts, old_run.iter().copied()) {
        return Some(step);
    }
    let is_present =
        |source: &&&Uri| facts.number_of(source).is_some_and(|number| facts.members[number].source.is_present());
    let Some(present) = changes().find(is_present) else {
        retired.extend(old_run.iter().map(|source| (*source, RecordedOutcome::Removed)));
        return None;
    };
    let stakes = format!(
        "it is a full load that comes after {} change files, whose older rows would beat its own; \
         to start afresh, delete those, such as {present}, and run `hivedrop load`",
        changes().count()
    );
    holds::hold(
        recipe,
        facts,
        full_loads().map(|(number, _)| Doubt { number, cause: HoldCause::Reload, stakes: stakes.clone() }),
    )
}

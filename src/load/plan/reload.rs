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
    let earlier_etags = || {
        full_loads().filter_map(|(_, member)| {
            Some((&member.record().published.as_ref()?.etag, &member.source.presence.version()?.etag))
        })
    };
    let has_new_version = earlier_etags().any(|(earlier, present)| earlier != present);
    if changes().next().is_none() && !has_new_version {
        return None;
    }
    if let Some(step) = Step::need_sources(facts, old_run.iter().copied()) {
        return Some(step);
    }
    let is_present =
        |source: &&&Uri| facts.number_of(source).is_some_and(|number| facts.members[number].source.is_present());
    let count = changes().count();
    let stakes = if let Some(present) = changes().find(is_present) {
        format!(
            "it is a full load that comes after {count} change files, whose older rows would beat its own; \
             to start afresh, delete those, such as {present}, and run `hivedrop load`"
        )
    } else if !has_new_version && earlier_etags().count() == full_loads().count() {
        format!(
            "it has the bytes of the full load that {count} change files have followed, so it may be a copy and no reload; \
             to start afresh, take those out with `unload --force`, and run `hivedrop load`"
        )
    } else {
        retired.extend(old_run.iter().map(|source| (*source, RecordedOutcome::Removed)));
        return None;
    };
    holds::hold(
        recipe,
        facts,
        full_loads().map(|(number, _)| Doubt { number, cause: HoldCause::Reload, stakes: stakes.clone() }),
    )
}

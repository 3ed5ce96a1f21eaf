//! A batch wins only when it is whole. Until then its parts wait, unread, and then they are all loaded in one change.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::{
    decide::Action,
    facts::{BatchListing, Facts},
    holds::{self, Doubt},
    step::{Change, Rivals, Step},
};
use crate::{
    ledger::{Record, RecordedOutcome},
    report::HoldCause,
    store::Object,
    table::{Recipe, Uri, names},
};

/// With no marker declared, a batch is whole once no part has come for so long.
pub const QUIET: SignedDuration = SignedDuration::from_mins(15);

/// By their batches, then by their sources.
type Recorded<'f> = BTreeMap<&'f str, BTreeMap<&'f Uri, &'f Record>>;

struct Batch<'f> {
    name: &'f str,
    listing: &'f BatchListing,
    recorded: &'f BTreeMap<&'f Uri, &'f Record>,
}

/// Adds to `retired` the parts that were deleted before their batch was written again. `None` once each batch that the members
/// bring parts to is waiting, or has all its new parts among them.
pub fn gather<'f>(recipe: &Recipe, facts: &'f Facts, retired: &mut BTreeMap<&'f Uri, RecordedOutcome>) -> Option<Step> {
    let arriving: BTreeMap<&str, usize> = facts
        .deliveries()
        .filter_map(|(number, member)| Some((recipe.whole_of(&member.source.uri)?, number)))
        .collect();
    let unlisted = arriving.iter().filter(|(name, _)| !facts.batches.contains_key(**name));
    let unlisted = Vec::from_iter(unlisted.map(|(_, number)| facts.members[*number].source.uri.clone()));
    if arriving.is_empty() || !unlisted.is_empty() {
        return (!unlisted.is_empty()).then_some(Step::NeedRivals(Rivals::BatchesOf(unlisted)));
    }
    let (recorded, none) = (recorded_parts(recipe, facts), BTreeMap::new());
    let spoiled =
        facts.members.iter().filter(|member| Change::of(member) == Change::Reject || member.action == Action::Replay);
    let spoiled: BTreeSet<&str> = spoiled.filter_map(|member| recipe.whole_of(&member.source.uri)).collect();
    let (mut needed, mut doubts) = (Vec::new(), Vec::new());
    for (name, number) in arriving {
        let (listing, own) = (&facts.batches[name], recorded.get(name).unwrap_or(&none));
        let batch = Batch { name, listing, recorded: own };
        let cause = HoldCause::UnfinishedBatch;
        let doubt = batch.of_being_rewritten(recipe, facts, number);
        // Waiting would take the place of the rejection in its record.
        let is_questioned_at_once = doubt.is_some() && batch.mends_a_rejection();
        if let Some(awaited) = batch.awaits(recipe, &recorded, facts.now)
            && !is_questioned_at_once
            && !holds::is_approved(recipe, facts, number, cause)
        {
            doubts.push(Doubt { number, cause, stakes: format!("its batch waits for {awaited}") });
            continue;
        }
        let listed: BTreeSet<&Uri> = listing.parts.iter().map(|part| &part.uri).collect();
        let not_listed = || own.iter().filter(|(source, _)| !listed.contains(**source));
        needed.extend(listing.parts.iter().filter(|part| !batch.has_taken(part)).map(|part| &part.uri));
        needed.extend(not_listed().filter(|(_, record)| !record.has_claim()).map(|(source, _)| *source));
        if spoiled.contains(name) {
            continue;
        }
        if batch.is_rewritten(recipe)
            || (doubt.is_some() && holds::is_approved(recipe, facts, number, HoldCause::Unrestorable))
        {
            retired.extend(not_listed().map(|(source, _)| (*source, RecordedOutcome::Removed)));
        }
        doubts.extend(doubt);
    }
    holds::hold(recipe, facts, doubts).or_else(|| Step::need_sources(facts, needed))
}

fn recorded_parts<'f>(recipe: &Recipe, facts: &'f Facts) -> Recorded<'f> {
    let mut recorded = Recorded::new();
    for record in facts.records.iter().flatten().map(|(_, stored)| &stored.value) {
        if let Some(source) = &record.source
            && let Some(batch) = recipe.whole_of(source)
            && record.outcome().is_some_and(|outcome| !outcome.is_removal())
        {
            recorded.entry(batch).or_default().insert(source, record);
        }
    }
    recorded
}

/// Its correction may have been held since.
fn was_rejected(record: &Record) -> bool {
    record.last.as_ref().is_some_and(|last| {
        last.outcome == RecordedOutcome::Rejected || last.held_for.contains(&HoldCause::Unrestorable)
    })
}

impl Batch<'_> {
    /// In words. `None` if it is whole.
    fn awaits(&self, recipe: &Recipe, all: &Recorded, now: Timestamp) -> Option<String> {
        let BatchListing { parts, manifest, .. } = self.listing;
        let marker = recipe.marker_name(self.name);
        if let Some(manifest) = manifest {
            let present: BTreeSet<Uri> = parts.iter().map(|part| part.uri.clone()).collect();
            let missing = manifest.difference(&present).next().map(|part| format!("{part}, which {marker} lists"));
            return missing.or(present.difference(manifest).next().map(|part| format!("a {marker} that lists {part}")));
        }
        let is_quiet = self.last_arrival().is_none_or(|last| now.duration_since(last) >= QUIET);
        // A copy may bring its marker first, and a correction leaves it as it was.
        let will_old_marker_do =
            (is_quiet || !self.has_new_name()) && !parts.iter().any(|part| recipe.shares_marker(&part.uri));
        if self.is_marked_since(if will_old_marker_do { None } else { self.last_arrival() }) {
            return None;
        } else if recipe.reading.complete_when.is_some() {
            return Some(marker);
        } else if is_quiet {
            return None;
        }
        let quiet = format!("{marker} or {} minutes with no new part", QUIET.as_mins());
        match self.parts_it_replaces(all) {
            Some(count) => {
                (parts.len() < count).then(|| format!("{count} parts, of which {} are there, or {quiet}", parts.len()))
            }
            None => Some(quiet),
        }
    }

    fn last_arrival(&self) -> Option<Timestamp> {
        let of_records = self.recorded.values().filter_map(|record| record.version());
        self.listing.parts.iter().map(|part| &part.version).chain(of_records).map(|version| version.modified).max()
    }

    /// Whether each part has a marker in its folder, or in one above.
    fn is_marked_since(&self, time: Option<Timestamp>) -> bool {
        let BatchListing { parts, markers, .. } = self.listing;
        let recent = || markers.iter().filter(|marker| Some(marker.version.modified) >= time);
        parts.iter().all(|part| recent().any(|marker| part.uri.key.starts_with(names::folder(&marker.uri.key))))
    }

    /// Its own earlier ones, or else those of the batch that came last.
    fn parts_it_replaces(&self, all: &Recorded) -> Option<usize> {
        let time_and_count = |parts: &BTreeMap<&Uri, &Record>| {
            let times =
                || parts.values().filter(|part| part.has_claim()).filter_map(|part| Some(part.version()?.modified));
            Some((times().max()?, times().count()))
        };
        time_and_count(self.recorded).or_else(|| all.values().filter_map(time_and_count).max()).map(|(_, count)| count)
    }

    fn has_taken(&self, part: &Object) -> bool {
        self.recorded.get(&part.uri).is_some_and(|record| record.has_claim() && record.version() == Some(&part.version))
    }

    fn has_new_name(&self) -> bool {
        let is_new = |record: &&Record| !record.has_claim() && !was_rejected(record);
        self.listing.parts.iter().any(|part| self.recorded.get(&part.uri).is_none_or(is_new))
    }

    fn mends_a_rejection(&self) -> bool {
        self.listing.parts.iter().any(|part| {
            self.recorded.get(&part.uri).is_some_and(|record| {
                let is_same_rejection =
                    record.outcome() == Some(RecordedOutcome::Rejected) && record.version() == Some(&part.version);
                !record.has_claim() && was_rejected(record) && !is_same_rejection
            })
        })
    }

    /// If a rejected part or all that are there have new versions, and others are gone, those may have been deleted or have expired.
    fn of_being_rewritten(&self, recipe: &Recipe, facts: &Facts, number: usize) -> Option<Doubt> {
        let is_new = |part: &Object| {
            let published = self.recorded.get(&part.uri).and_then(|record| record.published.as_ref());
            published.is_some_and(|published| published.etag != part.version.etag)
        };
        let parts = &self.listing.parts;
        if self.is_rewritten(recipe) || !(parts.iter().all(is_new) || self.mends_a_rejection()) {
            return None;
        }
        let is_being_removed = |number: usize| {
            let member = &facts.members[number];
            matches!(member.action_unless_retired.unwrap_or(member.action), Action::Remove(_))
        };
        let is_gone = |source: &Uri| {
            parts.iter().all(|part| part.uri != *source) && !facts.number_of(source).is_some_and(is_being_removed)
        };
        let (gone, _) = self.recorded.iter().find(|(source, record)| record.has_claim() && is_gone(source))?;
        let stakes = format!(
            "its batch has come again with fewer parts, so the rows of the others, such as {gone}, which is gone, would be lost; to keep them, upload those again"
        );
        Some(Doubt { number, cause: HoldCause::Unrestorable, stakes })
    }

    /// As against a correction of some parts, after others have expired.
    fn is_rewritten(&self, recipe: &Recipe) -> bool {
        let has_own_marker = !self.listing.parts.iter().any(|part| recipe.shares_marker(&part.uri));
        self.has_new_name() || (has_own_marker && self.is_marked_since(self.last_arrival()))
    }
}

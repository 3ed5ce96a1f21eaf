//! Where sources displace each other, a file that is filed away under another key keeps its place.
//!
//! Equal bytes are not enough, since tonight's master may equal last week's. The new key must also keep the old one's name.

use std::collections::{BTreeMap, HashMap};

use super::{
    facts::{Facts, Member, Ruling, Wanted},
    holds::{self, Doubt},
    step::Step,
};
use crate::{
    ledger::{Record, RecordedOutcome},
    report::HoldCause,
    table::{Arrival, Place, Recipe, Uri, names},
};

/// Whether a key is so unlike the newest one's that it may be an older file's new name.
pub fn is_out_of_line(source: &Uri, newest: &Uri) -> bool {
    let [name, newest_name] = [source, newest].map(|uri| names::shape(names::file_name(&uri.key)));
    let stem = newest_name.split(|byte| *byte == b'.').next().unwrap_or_default();
    names::shape(names::folder(&source.key)) != names::shape(names::folder(&newest.key))
        || (name.len() > newest_name.len() && (0..name.len()).any(|start| name[start..].starts_with(stem)))
}

/// Adds the keys that newcomers have moved from to `retired`. `None` once each has its origin.
pub fn follow<'f>(recipe: &Recipe, facts: &'f Facts, retired: &mut BTreeMap<&'f Uri, RecordedOutcome>) -> Option<Step> {
    let (mut unread, mut places, mut doubts) = (Vec::new(), Vec::new(), Vec::new());
    let mut unseen = Vec::new();
    for (number, old) in namesakes(recipe, facts)? {
        let (member, old_key) = (&facts.members[number], old.source.as_ref()?);
        match (is_same_etag(member, old), &member.read) {
            (true, _) => {}
            (false, None) => {
                unread.push((number, Wanted::All));
                continue;
            }
            (false, Some(read)) if read.digest == old.digest => {}
            (false, Some(_)) => continue,
        }
        let Some(original) = facts.number_of(old_key) else {
            unseen.push(old_key);
            continue;
        };
        // `wed/m.csv` may be a copy of `mon/m.csv`, or a delivery that happens to equal it.
        let mut folders = member.source.uri.key.split('/');
        let is_added_to = names::folder(&old_key.key).split_terminator('/').all(|old| folders.any(|new| new == old));
        if !is_added_to
            && (facts.members[original].source.is_present() || is_next_in_series(facts, old_key, &member.source.uri))
        {
            let stakes =
                format!("it has the name and the bytes of {old_key}, so it may be a copy, and no newer than that");
            doubts.extend(recipe.newest_by.is_none().then_some(Doubt { number, cause: HoldCause::Order, stakes }));
            continue;
        }
        doubts.extend(holds::of_edits(number, member, old));
        if !old.fields.is_empty() && old.fields != recipe.fields_by_position() {
            let stakes =
                format!("it has moved from {old_key}, which was read with other columns, so its fields may shift");
            doubts.push(Doubt { number, cause: HoldCause::Unrestorable, stakes });
        }
        retired.extend(old.has_claim().then_some((old_key, RecordedOutcome::Moved)));
        let Arrival { source, modified, place } = old.arrival()?;
        let place = Place { origin: place.origin.or(Some((source, modified))), ..place };
        places.extend((!member.is_placed).then_some((number, place)));
    }
    Step::need_sources(facts, unseen)
        .or_else(|| Step::need_to_read(unread))
        .or_else(|| holds::hold(recipe, facts, doubts))
        .or_else(|| (!places.is_empty()).then_some(Step::Rule(Ruling::Place(places))))
}

/// Whether only their folders tell the files apart, as with `mon/m.csv` and `tue/m.csv`, and `new` has another one than `old`.
fn is_next_in_series(facts: &Facts, old: &Uri, new: &Uri) -> bool {
    let mut others = facts.records.iter().flatten().flat_map(|(_, stored)| &stored.value.source);
    old.key.rsplit('/').nth(1).is_some_and(|own| new.key.split('/').all(|folder| folder != own))
        && others
            .any(|other| other != old && other != new && names::file_name(&other.key) == names::file_name(&old.key))
}

/// For each newcomer, the latest source that it could be by its name and size. An ETag changes with encryption or with parts.
fn namesakes<'f>(recipe: &Recipe, facts: &'f Facts) -> Option<Vec<(usize, &'f Record)>> {
    let mut alike: HashMap<(u64, &str), Vec<usize>> = HashMap::new();
    for (number, member) in facts.numbered().filter(|(_, member)| member.is_newcomer()) {
        let version = member.source.presence.version()?;
        for likeness in [&version.etag, names::file_name(&member.source.uri.key)] {
            alike.entry((version.size, likeness)).or_default().push(number);
        }
    }
    let mut latest: BTreeMap<usize, (_, &Record)> = BTreeMap::new();
    let records = facts.records.iter().flatten().map(|(_, stored)| &stored.value).filter(|_| !alike.is_empty());
    for old in records.filter(|old| {
        old.follows(recipe) && (old.has_claim() || !old.outcome().is_some_and(RecordedOutcome::is_turned_away))
    }) {
        let (Some(old_key), Some(version)) = (&old.source, old.version()) else { continue };
        let by_name = old.digest.as_ref().map(|_| names::file_name(&old_key.key));
        let likenesses = by_name.into_iter().chain([version.etag.as_str()]);
        for number in likenesses.filter_map(|likeness| alike.get(&(version.size, likeness))).flatten() {
            let new = &facts.members[*number].source;
            if new.uri != *old_key
                && new.modified() >= version.modified
                && names::could_be_renamed(&old_key.key, &new.uri.key)
                && recipe.values_from_key(old_key) == recipe.values_from_key(&new.uri)
                && latest.get(number).is_none_or(|(time, _)| *time < version.modified)
            {
                latest.insert(*number, (version.modified, old));
            }
        }
    }
    Some(latest.into_iter().map(|(number, (_, old))| (number, old)).collect())
}

fn is_same_etag(member: &Member, old: &Record) -> bool {
    member.source.presence.version().zip(old.version()).is_some_and(|(new, old)| new.etag == old.etag)
}

//! Plans a change under `upsert`.
//!
//! A file is written as its keys are noted. Only if some of those rows turn out to be beaten is it read a second time.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    contest::Contest,
    decide::Action,
    facts::{Facts, Member, Wanted},
    holds::{self, Doubt},
    moves, order, reload,
    step::{Change, Plan, Rivals, Step, cannot_restore},
};
use crate::{
    error::{Error, Fault, Result},
    ledger::RecordedOutcome,
    report::HoldCause,
    row_keys::{KeySet, KeyValues},
    table::{Recipe, Uri},
    target::Clearing,
};

pub fn plan(recipe: &Recipe, facts: &Facts) -> Result<Step> {
    let due =
        facts.numbered().filter(|(_, member)| matches!(member.action, Action::Convert(_)) && member.read.is_none());
    if let Some(step) = Step::need_to_read(due.map(|(number, _)| (number, Wanted::Keyed(None)))) {
        return Ok(step);
    }
    let changing: Vec<usize> =
        facts.numbered().filter(|(_, member)| changes_keys(member)).map(|(number, _)| number).collect();
    if !facts.members.iter().any(|member| changes_keys(member) && member.action_unless_retired.is_none()) {
        return Ok(Step::retire(facts, &BTreeMap::new()).unwrap_or_else(|| Plan::without_rivals(facts).ready()));
    }
    let Some(contest) = facts.contest.as_ref().filter(|contest| contest.changing == changing) else {
        return Ok(Step::NeedRivals(Rivals::KeysOf(changing)));
    };
    if let Some(step) = question_deliveries(recipe, facts, contest) {
        return Ok(step);
    }
    // Nobody knows whether the table has the rows of a load that was cut short, so it is done again before it can win.
    let cut_short = || facts.unfinished.iter().flat_map(|unfinished| unfinished.intersection(&contest.other_winners));
    if let Some(step) = Step::need_sources(facts, cut_short().chain(contest.restored.keys())) {
        return Ok(step);
    } else if !facts.is_forced() {
        check_can_be_restored(facts, contest)?;
    }
    match need_to_read_winning_rows(facts, contest)? {
        Some(step) => Ok(step),
        None => settle(recipe, facts, contest).map(Plan::ready),
    }
}

/// `None` once each is held, or known to be in order and meant.
fn question_deliveries(recipe: &Recipe, facts: &Facts, contest: &Contest) -> Option<Step> {
    let needs_records = |member: &Member, newest: &Uri| {
        let source = &member.source.uri;
        if recipe.is_full_load(source) {
            !recipe.is_full_load(newest) || member.record().has_claim()
        } else {
            member.is_newcomer() && moves::is_out_of_line(source, newest)
        }
    };
    if facts.records.is_none()
        && let Some(newest) = &contest.newest
        && facts.deliveries().any(|(_, member)| needs_records(member, recipe.ranked_as(newest).0))
    {
        return Some(Step::NeedRivals(Rivals::AllRecords));
    }
    let mut retired = BTreeMap::new();
    let corrections = || facts.deliveries().flat_map(|(number, member)| holds::of_correction(recipe, number, member));
    moves::follow(recipe, facts, &mut retired)
        .or_else(|| reload::start_afresh(recipe, facts, &mut retired))
        .or_else(|| Step::retire(facts, &retired))
        .or_else(|| order::judge(recipe, facts, &contest.neighbours))
        .or_else(|| holds::hold(recipe, facts, older_than_unkeyed(recipe, facts)))
        .or_else(|| holds::hold(recipe, facts, corrections().filter(|_| !starts_afresh(facts))))
}

fn older_than_unkeyed(recipe: &Recipe, facts: &Facts) -> Vec<Doubt> {
    let Some(gone) = facts.marker.unkeyed.as_ref().filter(|_| !facts.is_forced()) else { return Vec::new() };
    let stakes =
        format!("it is older than {}, whose keys are not known, so it may undo that one's changes", gone.source);
    let older = facts.deliveries().filter(|(_, member)| member.source.rank(recipe) < recipe.rank(gone));
    older.map(|(number, _)| Doubt { number, cause: HoldCause::Unrestorable, stakes: stakes.clone() }).collect()
}

fn starts_afresh(facts: &Facts) -> bool {
    let is_of_old_run = |member: &Member| {
        member.action_unless_retired.is_some() && member.action == Action::Remove(RecordedOutcome::Removed)
    };
    facts.members.iter().any(is_of_old_run)
}

fn changes_keys(member: &Member) -> bool {
    member.action.writes()
        && Change::of(member).replaces_rows()
        && !member.read.as_ref().is_some_and(|read| read.is_assumed)
}

fn check_can_be_restored(facts: &Facts, contest: &Contest) -> Result<()> {
    if let Some(source) = contest.dropped_beneath.as_ref().filter(|_| !starts_afresh(facts)) {
        return Err(Error::new(
            Fault::NeedsApproval,
            format!(
                "the table would need the rows of sources older than {source}, which are gone, so it is left as it is; have their rows sent again"
            ),
        ));
    }
    if facts.marker.foreign_until.is_some() && contest.vacated > 0 && !starts_afresh(facts) {
        let message = format!(
            "{} keys would be left with no row, though another writer's may have been there before; have their rows sent again",
            contest.vacated
        );
        return Err(Error::new(Fault::NeedsApproval, message));
    }
    let is_in_the_way = |member: &&Member| {
        let source = &member.source.uri;
        let is_needed = contest.restored.contains_key(source)
            || (member.record().incomplete && contest.other_winners.contains(source));
        is_needed && !member.can_be_read_again() && member.rows().is_none()
    };
    facts.members.iter().find(is_in_the_way).map_or(Ok(()), |member| Err(cannot_restore(&member.source.uri)))
}

fn need_to_read_winning_rows(facts: &Facts, contest: &Contest) -> Result<Option<Step>> {
    let mut reads = Vec::new();
    for (number, member) in facts.numbered() {
        let restored = contest.restored.get(&member.source.uri).filter(|_| member.can_be_read_again());
        let (read, winning) = match (&member.read, restored) {
            (Some(read), _) if read.is_assumed => continue,
            (Some(read), None) if changes_keys(member) => {
                (read, contest.winning.get(&number).map_or(&[][..], Vec::as_slice))
            }
            (Some(read), Some(keys)) if read.conversion.error.is_none() && read.keys.rows.len() == keys.len() => {
                (read, &read.keys.rows[..])
            }
            (Some(_), Some(_)) => return Err(cannot_restore(&member.source.uri)),
            (None, Some(keys)) => {
                reads.push((number, Wanted::Keyed(Some(Arc::new(KeySet::new(keys.clone()))))));
                continue;
            }
            (_, None) => continue,
        };
        let to_write = || winning.iter().copied().filter(|row| !row.is_deletion());
        if read.conversion.counts.rows_written == to_write().count() as u64 {
            continue;
        } else if read.is_second_pass {
            return Err(gave_other_rows());
        }
        let mut rows = Vec::from_iter(to_write());
        rows.sort_unstable_by_key(|row| row.row());
        reads.push((number, Wanted::Exactly(rows.into())));
    }
    Ok(Step::need_to_read(reads))
}

fn settle(recipe: &Recipe, facts: &Facts, contest: &Contest) -> Result<Plan> {
    let mut plan = Plan::without_rivals(facts);
    let mut values = KeyValues::default();
    for (number, member) in facts.numbered() {
        let Some(read) = member.rows() else { continue };
        values.add(&read.keys.values)?;
        let is_superseded = !read.keys.rows.is_empty() && !contest.winning.contains_key(&number);
        plan.changes[number] = if member.action.writes() {
            Change::Load { lost: BTreeSet::new(), is_superseded }
        } else {
            Change::Restore { erased: read.keys.rows.iter().filter(|row| row.is_deletion()).count() as u64 }
        };
    }
    let columns = recipe.write.upsert().map_or_else(Vec::new, |upsert| upsert.key.clone());
    Ok(Plan { clearing: Some(Arc::new(Clearing::Keys { columns, keys: Arc::clone(&contest.keys), values })), ..plan })
}

pub fn gave_other_rows() -> Error {
    Error::usage(
        "it gave other rows when it was read again; if the table has a query, give that an ORDER BY and no random values",
    )
}

//! The sources that a delivery's order is judged against: those that it meets in slots which it did not claim before.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use super::{
    facts::{Facts, Member},
    winners::Contender,
};
use crate::{
    ledger::{Record, Stored},
    partition::Partition,
    table::{Arrival, Recipe},
};

/// A source that a member is compared with.
pub struct Neighbour {
    pub arrival: Arrival,
    /// How many rows are at stake between them, if that is known.
    pub rows: u64,
}

/// By the members' numbers.
pub type Neighbours = BTreeMap<usize, Vec<Neighbour>>;

/// Whom to compare in one slot, in both directions: each new source with the next, and with the slot's winner so far.
pub fn pairs<T: Copy>(newest_first: &[T], winner: Option<T>) -> impl Iterator<Item = (T, T)> {
    let adjacent = newest_first.windows(2).flat_map(|pair| [(pair[0], pair[1]), (pair[1], pair[0])]);
    adjacent.chain(newest_first.iter().filter_map(move |new| Some((*new, winner?))))
}

/// Under `replace_table` and `replace_partitions`.
pub fn in_slots(
    recipe: &Recipe,
    facts: &Facts,
    records: &BTreeMap<String, Stored<Record>>,
    contenders: &BTreeMap<&String, Contender>,
) -> Neighbours {
    let new_slots = |member: &Member| {
        let slots = &contenders.get(&member.source.hash)?.slots;
        match member.needs_place() {
            true => Some(slots.clone()),
            false => member.corrected().map(|_| slots - &Contender::slots_of(recipe, &member.record().outputs)),
        }
    };
    let new: BTreeMap<_, _> =
        facts.members.iter().filter_map(|member| Some((&member.source.hash, new_slots(member)?))).collect();
    let mut slots: BTreeMap<&Partition, (Vec<&String>, Option<&String>)> = BTreeMap::new();
    for (hash, own) in &new {
        own.iter().for_each(|slot| slots.entry(slot).or_default().0.push(hash));
    }
    for (hash, contender) in contenders {
        for slot in contender.slots.iter().filter(|slot| new.get(hash).is_none_or(|new| !new.contains(slot))) {
            if let Some((_, winner)) = slots.get_mut(slot)
                && winner.is_none_or(|winner| contenders[winner].rank < contender.rank)
            {
                *winner = Some(hash);
            }
        }
    }
    let mut pairs = BTreeSet::new();
    for (mut new, winner) in slots.into_values() {
        new.sort_by_key(|hash| Reverse(&contenders[hash].rank));
        pairs.extend(self::pairs(&new, winner));
    }
    let mut neighbours = Neighbours::new();
    for (own, rival) in pairs {
        if contenders[own].batch.is_none() || contenders[own].batch != contenders[rival].batch {
            let (arrival, rows) =
                (contenders[rival].arrival.clone(), records.get(rival).map_or(0, |rival| rival.value.rows()));
            neighbours.entry(facts.numbers[own]).or_default().push(Neighbour { arrival, rows });
        }
    }
    neighbours
}

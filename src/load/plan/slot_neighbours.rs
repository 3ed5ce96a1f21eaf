//! Finds each delivery's neighbours under `replace_table` and `replace_partitions`. An upsert's come from its contest.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use super::{
    facts::{Facts, Member},
    neighbours::{self, Neighbour, Neighbours},
    winners::Contender,
};
use crate::{
    ledger::{Record, Stored},
    partition::Partition,
    table::Recipe,
};

pub fn find(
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
        pairs.extend(neighbours::pairs(&new, winner));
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

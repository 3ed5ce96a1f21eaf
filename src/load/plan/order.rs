//! Gives each newcomer its place among the sources that claim the same slots, or holds it if their order is in doubt.

use std::{
    cmp::{Ordering, Reverse},
    collections::HashMap,
};

use super::{
    facts::{Facts, Member, Ruling},
    holds::{self, Doubt},
    neighbours::{Neighbour, Neighbours},
    step::Step,
};
use crate::{
    report::HoldCause,
    table::{Arrival, Place, Rank, Recipe},
};

/// Newcomers are taken in the order of their uploads, as their events would have been. `None` if there are none.
pub fn judge(recipe: &Recipe, facts: &Facts, neighbours: &Neighbours) -> Option<Step> {
    let mut newcomers = Vec::from_iter(facts.numbered().filter(|(_, member)| member.needs_place()));
    newcomers.sort_by_cached_key(|(_, member)| {
        (recipe.ranked_as(&member.source.arrival()).1, Reverse(member.source.rank(recipe)))
    });
    let (mut eras, mut doubts) = (HashMap::new(), of_corrections(recipe, facts, neighbours));
    for (number, member) in &newcomers {
        let with_era = |rival: &'_ Neighbour| match facts.number_of(&rival.arrival.source) {
            Some(other) if facts.members[other].needs_place() => eras.get(&other).copied(),
            _ => Some(rival.arrival.place.era),
        };
        let rivals = neighbours.get(number).into_iter().flatten().filter_map(|rival| Some((rival, with_era(rival)?)));
        let is_approved = || holds::is_approved(recipe, facts, *number, HoldCause::Order);
        match era_among(recipe, &member.source.arrival(), rivals, is_approved) {
            Ok(era) => drop(eras.insert(*number, era)),
            Err(rival) => doubts.push(Doubt {
                number: *number,
                cause: HoldCause::Order,
                stakes: stakes(recipe, &member.source.arrival(), rival),
            }),
        }
    }
    let place =
        |(number, member): &(usize, &Member)| (*number, Place { era: eras[number], ..member.record().place.clone() });
    holds::hold(recipe, facts, doubts)
        .or_else(|| (!newcomers.is_empty()).then(|| Step::Rule(Ruling::Place(newcomers.iter().map(place).collect()))))
}

/// The first era in which it beats all the rivals that are older. Fails with one beside which it has no sure place.
fn era_among<'n>(
    recipe: &Recipe,
    own: &Arrival,
    rivals_with_eras: impl Iterator<Item = (&'n Neighbour, u32)>,
    is_approved: impl Fn() -> bool,
) -> Result<u32, &'n Neighbour> {
    let (mut rank, mut newer) = (Rank { era: 0, ..recipe.rank(own) }, Vec::new());
    for (rival, era) in rivals_with_eras {
        let rival_rank = Rank { era, ..recipe.rank(&rival.arrival) };
        // A full load stays beneath its changes.
        let approved = if recipe.is_full_load(&own.source) { Ordering::Less } else { Ordering::Greater };
        match recipe.order(own, &rival.arrival).or_else(|| is_approved().then_some(approved)).ok_or(rival)? {
            Ordering::Less => newer.push((rival, rival_rank)),
            _ => rank.era = rank.era.max(era + u32::from(rank.within_era < rival_rank.within_era)),
        }
    }
    match newer.into_iter().find(|(_, newer)| *newer < rank) {
        Some((rival, _)) if !is_approved() => Err(rival),
        _ => Ok(rank.era),
    }
}

/// A correction keeps its place, but nobody has judged that against the sources which it meets for the first time.
fn of_corrections(recipe: &Recipe, facts: &Facts, neighbours: &Neighbours) -> Vec<Doubt> {
    let doubt = |(number, member): (usize, &Member)| {
        let own = member.corrected()?;
        let rival = neighbours.get(&number)?.iter().find(|rival| recipe.order(&own, &rival.arrival).is_none())?;
        Some(Doubt { number, cause: HoldCause::Order, stakes: stakes(recipe, &own, rival) })
    };
    facts.numbered().filter_map(doubt).collect()
}

fn stakes(recipe: &Recipe, own: &Arrival, Neighbour { arrival: rival, rows }: &Neighbour) -> String {
    let by_name = if recipe.rank(own).within_era < recipe.rank(rival).within_era { "older" } else { "newer" };
    let by_time = match recipe.ranked_as(own).1.cmp(&recipe.ranked_as(rival).1) {
        Ordering::Less => "before",
        Ordering::Equal => "in the same second as",
        Ordering::Greater => "after",
    };
    let at_stake = if *rows > 0 { format!(", which decides {rows} rows") } else { String::new() };
    format!(
        "it is not clear whether it is newer than {}{at_stake}: its key makes it the {by_name}, and it was uploaded {by_time} that",
        rival.source
    )
}

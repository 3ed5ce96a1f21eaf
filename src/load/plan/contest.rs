//! Who wins each key that the members of an upsert have or had.

use std::{
    cell::LazyCell,
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use hashbrown::HashMap;

use super::neighbours::{self, Neighbour, Neighbours};
use crate::{
    ledger::keys::{Entry, RankedVersion, Slice},
    report::RowChanges,
    row_keys::{KEY_MASK, KeySet, RowKey},
    table::{Arrival, Rank, Uri},
};

/// A key, then its row's number in the source, then whether that row is a deletion. So they sort by key, then row.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeyedRow(u128);

impl KeyedRow {
    pub fn new(key: RowKey, row: u32, is_deletion: bool) -> Self {
        Self(key | u128::from(row) << 1 | u128::from(is_deletion))
    }

    pub fn key(self) -> RowKey {
        self.0 & KEY_MASK
    }

    pub fn row(self) -> u32 {
        (self.0 >> 1) as u32
    }

    pub fn is_deletion(self) -> bool {
        self.0 & 1 == 1
    }

    /// `orders` are its source's, by row, and are empty without `order_by`.
    pub fn order_in(self, orders: &[i64]) -> i64 {
        orders.get(self.row() as usize).copied().unwrap_or(0)
    }
}

#[derive(Default)]
pub struct Contest {
    /// The numbers of the members whose rows change.
    pub changing: Vec<usize>,
    /// By member, its new rows that win their keys.
    pub winning: BTreeMap<usize, Vec<KeyedRow>>,
    /// The keys whose winner changes.
    pub keys: Arc<KeySet>,
    /// For each of those, the member that is the cause, and whether the key then has a row.
    pub causes: Vec<(u32, bool)>,
    /// The keys whose winner was removed, by the next newest source, from which their rows are to be restored.
    pub restored: BTreeMap<Uri, Vec<RowKey>>,
    /// The other sources that win any of the keys.
    pub other_winners: BTreeSet<Uri>,
    /// A source beneath which the ledger has dropped keys that would have to be restored.
    pub dropped_beneath: Option<Uri>,
    pub neighbours: Neighbours,
    /// Of all the table's sources before this change.
    pub newest: Option<Arrival>,
    /// How many keys lose their row, and no other source has them.
    pub vacated: u64,
    /// Where the index has the members' earlier versions: a run's name, and a number in it.
    pub earlier_versions: Vec<(String, u32)>,
}

impl Contest {
    /// What each of so many members does to the table, given the numbers of the keys that had a row.
    pub fn row_changes(&self, members: usize, had_rows: &[u32]) -> Vec<RowChanges> {
        let mut had_row = vec![false; self.causes.len()];
        had_rows.iter().for_each(|number| had_row[*number as usize] = true);
        let mut changes = vec![RowChanges::default(); members];
        for ((member, has_row), had_row) in self.causes.iter().zip(had_row) {
            let changes = &mut changes[*member as usize];
            match (had_row, has_row) {
                (false, true) => changes.inserted += 1,
                (true, true) => changes.updated += 1,
                (true, false) => changes.deleted += 1,
                (false, false) => {}
            }
        }
        changes
    }
}

/// A version of a source that has a key.
#[derive(Clone, Copy)]
enum Rival {
    /// Of the member with this number.
    New(usize),
    /// The member's, which is being replaced.
    Earlier(usize),
    Other,
    Retired,
}

/// A member whose rows change.
pub struct Entrant<'a> {
    pub number: usize,
    pub arrival: Arrival,
    pub rank: Rank,
    pub rows: &'a [KeyedRow],
    pub orders: &'a [i64],
}

/// Decides a contest, a slice of the keys at a time.
pub struct Referee<'a> {
    /// The newest first.
    rivals: Vec<(Rival, Arrival)>,
    /// By a version's number in the entries, its place in `rivals`.
    places: Vec<u32>,
    /// The place, the rows and the orders of each new version.
    new_rows: Vec<(u32, &'a [KeyedRow], &'a [i64])>,
    /// By their places.
    other_winners: BTreeSet<u32>,
    /// How many keys each pair that is to be compared has in common, by their places.
    shared_keys: HashMap<(u32, u32), u64>,
    keys: Vec<RowKey>,
    contest: Contest,
}

impl<'a> Referee<'a> {
    /// `versions` number the entries.
    pub fn new(members: Vec<Entrant<'a>>, versions: &[RankedVersion]) -> Self {
        let mut contest =
            Contest { changing: members.iter().map(|member| member.number).collect(), ..Contest::default() };
        let numbers: HashMap<&Uri, usize> =
            members.iter().map(|member| (&member.arrival.source, member.number)).collect();
        let mut rivals: Vec<_> =
            members.iter().map(|member| (&member.rank, Rival::New(member.number), &member.arrival)).collect();
        for RankedVersion { version, rank, is_retired, place } in versions {
            let member = numbers.get(&version.arrival.source).filter(|_| !is_retired);
            contest.earlier_versions.extend(member.map(|_| place.clone()));
            let other = if *is_retired { Rival::Retired } else { Rival::Other };
            rivals.push((rank, member.map_or(other, |number| Rival::Earlier(*number)), &version.arrival));
        }
        // The sort is stable, so a new version goes before an earlier one of the same rank.
        let mut order = Vec::from_iter(0..rivals.len());
        order.sort_by_key(|index| Reverse(rivals[*index].0));
        let mut places = vec![0; rivals.len()];
        (0..).zip(&order).for_each(|(place, index)| places[*index] = place);
        Self {
            rivals: order.iter().map(|index| (rivals[*index].1, rivals[*index].2.clone())).collect(),
            new_rows: places
                .drain(..members.len())
                .zip(&members)
                .map(|(place, member)| (place, member.rows, member.orders))
                .collect(),
            places,
            other_winners: BTreeSet::new(),
            shared_keys: HashMap::new(),
            keys: Vec::new(),
            contest,
        }
    }

    pub fn has_new_rows_in(&self, slice: Slice) -> bool {
        self.new_rows.iter().any(|(_, rows, _)| !slice.of(rows, |row| row.key()).is_empty())
    }

    /// Whether a member had a key among `entries` that none has now, so that its next winner may be of any age.
    pub fn gives_up_a_key(&self, slice: Slice, entries: &[Entry]) -> bool {
        let is_earlier =
            |entry: &&Entry| matches!(self.rivals[self.places[entry.version() as usize] as usize].0, Rival::Earlier(_));
        let new_rows = || self.new_rows.iter().flat_map(|(_, rows, _)| slice.of(rows, |row| row.key()));
        let new_keys = LazyCell::new(|| KeySet::new(new_rows().map(|row| row.key()).collect()));
        entries.iter().filter(is_earlier).any(|entry| new_keys.number_of(entry.key()).is_none())
    }

    /// `entries` are the index's in this slice. Slices come in order.
    pub fn decide(&mut self, slice: Slice, entries: &[Entry]) {
        let mut claims: Vec<Claim> = Vec::new();
        for (place, rows, orders) in &self.new_rows {
            claims.extend(slice.of(rows, |row| row.key()).iter().map(|row| Claim {
                row: *row,
                order: row.order_in(orders),
                place: *place,
                covers_dropped: false,
            }));
        }
        claims.extend(entries.iter().map(|entry| Claim {
            row: KeyedRow::new(entry.key(), 0, entry.is_deletion()),
            order: entry.order(),
            place: self.places[entry.version() as usize],
            covers_dropped: entry.covers_dropped(),
        }));
        claims.sort_by_key(|claim| (claim.row.key(), Reverse(claim.order), claim.place));
        for of_key in claims.chunk_by(|a, b| a.row.key() == b.row.key()) {
            let is_of_member =
                |claim: &Claim| matches!(self.rivals[claim.place as usize].0, Rival::New(_) | Rival::Earlier(_));
            if !of_key.iter().any(is_of_member) {
                continue;
            } else if of_key.len() > 1 {
                self.note_neighbours(of_key);
            }
            if let Some((member, has_row)) = self.decide_key(of_key) {
                self.keys.push(of_key[0].row.key());
                self.contest.causes.push((member as u32, has_row));
            }
        }
    }

    fn note_neighbours(&mut self, newest_first: &[Claim]) {
        let rivals = &self.rivals;
        let rival = |place: &u32| rivals[*place as usize].0;
        let places = || newest_first.iter().map(|claim| claim.place);
        let new = Vec::from_iter(places().filter(|place| matches!(rival(place), Rival::New(_))));
        let winner = places().find(|place| matches!(rival(place), Rival::Other));
        let earlier =
            places().filter_map(|place| if let Rival::Earlier(member) = rival(&place) { Some(member) } else { None });
        let earlier = BTreeSet::from_iter(earlier);
        let had_key = |own: &u32| matches!(rival(own), Rival::New(member) if earlier.contains(&member));
        for pair in neighbours::pairs(&new, winner).filter(|(own, _)| !had_key(own)) {
            *self.shared_keys.entry(pair).or_default() += 1;
        }
    }

    /// If the key's winner changes: the member that is the cause, and whether the key then has a row.
    fn decide_key(&mut self, newest_first: &[Claim]) -> Option<(usize, bool)> {
        let mut removed_winner = None;
        for Claim { row, place, covers_dropped, .. } in newest_first.iter().copied() {
            let (rival, Arrival { source, .. }) = &self.rivals[place as usize];
            match *rival {
                Rival::New(member) => {
                    self.contest.winning.entry(member).or_default().push(row);
                    return Some((member, !row.is_deletion()));
                }
                Rival::Other => {
                    self.other_winners.insert(place);
                    if removed_winner.is_some() && !row.is_deletion() {
                        self.contest.restored.entry(source.clone()).or_default().push(row.key());
                    }
                    return removed_winner.map(|member| (member, !row.is_deletion()));
                }
                Rival::Earlier(member) => removed_winner = removed_winner.or(Some(member)),
                Rival::Retired => {}
            }
            if covers_dropped && removed_winner.is_some() {
                self.contest.dropped_beneath = Some(source.clone());
            }
        }
        self.contest.vacated += u64::from(removed_winner.is_some());
        removed_winner.map(|member| (member, false))
    }

    pub fn finish(mut self) -> Contest {
        for ((own, rival), rows) in BTreeMap::from_iter(self.shared_keys) {
            if let (Rival::New(member), _) = self.rivals[own as usize] {
                let arrival = self.rivals[rival as usize].1.clone();
                self.contest.neighbours.entry(member).or_default().push(Neighbour { arrival, rows });
            }
        }
        let other_winners =
            self.other_winners.iter().map(|place| self.rivals[*place as usize].1.source.clone()).collect();
        Contest { keys: Arc::new(KeySet::new(self.keys)), other_winners, ..self.contest }
    }
}

#[derive(Clone, Copy)]
struct Claim {
    row: KeyedRow,
    order: i64,
    place: u32,
    covers_dropped: bool,
}

//! The sources that a delivery's order is judged against: those that it meets in slots which it did not claim before.

use std::collections::BTreeMap;

use crate::table::Arrival;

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

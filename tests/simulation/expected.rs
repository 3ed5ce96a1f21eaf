//! The one table that a run of deliveries, approvals and erasures must give, and which deliveries must be held.

use std::collections::{BTreeMap, BTreeSet};

use super::modes::{Mode, Row};

/// A file, or a batch. A row's `value` is also its order.
#[derive(Clone, Debug)]
pub struct Delivery {
    /// Greater is newer.
    pub day: u32,
    pub rows: Vec<Row>,
}

#[derive(Clone)]
pub struct Expected {
    pub mode: Mode,
    pub has_order_by: bool,
    /// By their days, those that were loaded.
    pub taken: BTreeMap<u32, Vec<Row>>,
    pub erased_keys: BTreeSet<u8>,
    pub erased_partitions: BTreeSet<u8>,
}

impl Expected {
    pub fn new(mode: Mode, has_order_by: bool) -> Self {
        let (taken, erased_keys, erased_partitions) = Default::default();
        Self { mode, has_order_by, taken, erased_keys, erased_partitions }
    }

    /// `None` under `append`, where no two rows compete.
    fn slot(&self, row: &Row) -> Option<u8> {
        match self.mode {
            Mode::Append => None,
            Mode::ReplaceTable => Some(0),
            Mode::ReplacePartitions => Some(row.partition),
            Mode::Upsert => Some(row.key),
        }
    }

    /// Each row with its day and its number there, the oldest first.
    fn claims(&self, slot: Option<u8>) -> impl Iterator<Item = (u32, usize, &Row)> {
        let all =
            self.taken.iter().flat_map(|(day, rows)| rows.iter().enumerate().map(|(number, row)| (*day, number, row)));
        all.filter(move |(.., row)| self.slot(row) == slot)
    }

    fn rows_in(&self, slot: Option<u8>) -> Vec<&Row> {
        let place = |(day, number, row): &(u32, usize, &Row)| (self.has_order_by.then_some(row.value), *day, *number);
        let Some((best_day, best_number, _)) = self.claims(slot).max_by_key(place) else { return Vec::new() };
        let wins = |(day, number, row): &(u32, usize, &Row)| match self.mode {
            Mode::Append => true,
            Mode::Upsert => (*day, *number) == (best_day, best_number) && !row.is_deletion,
            Mode::ReplaceTable | Mode::ReplacePartitions => *day == best_day,
        };
        let is_kept =
            |row: &&Row| !self.erased_keys.contains(&row.key) && !self.erased_partitions.contains(&row.partition);
        self.claims(slot).filter(wins).map(|(.., row)| row).filter(is_kept).collect()
    }

    fn slots(&self) -> BTreeSet<Option<u8>> {
        self.taken.values().flatten().map(|row| self.slot(row)).collect()
    }

    /// Sorted.
    pub fn table(&self) -> Vec<String> {
        let mut rows = Vec::from_iter(self.slots().into_iter().flat_map(|slot| self.rows_in(slot)).map(Row::shown));
        rows.sort();
        rows
    }

    pub fn take(&mut self, delivery: &Delivery) {
        self.taken.insert(delivery.day, delivery.rows.clone());
    }

    /// Under `max_shrink = 50%`.
    pub fn would_shrink(&self, delivery: &Delivery) -> bool {
        let mut after = self.clone();
        after.take(delivery);
        match self.mode {
            Mode::Append | Mode::Upsert => {
                self.taken.get(&delivery.day).is_some_and(|old| old.len() > 2 * delivery.rows.len())
            }
            _ => self.slots().into_iter().any(|slot| self.rows_in(slot).len() > 2 * after.rows_in(slot).len()),
        }
    }

    /// The days of the newest deliveries in the slots that it claims.
    pub fn rivals(&self, delivery: &Delivery) -> impl Iterator<Item = u32> {
        let slots = delivery.rows.iter().filter_map(|row| self.slot(row));
        slots.filter_map(|slot| self.claims(Some(slot)).last()).map(|(day, ..)| day)
    }
}

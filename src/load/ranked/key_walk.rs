//! Decides each key of a round, by meeting the sources that have it from the newest to the oldest.

use super::key_file::KeyedRow;
use crate::{
    report::RowChanges,
    row_keys::{KeySet, RowKey},
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// No source so far has it.
    Open,
    /// A member's old version had the last word on it, so whoever has it next comes back.
    Vacated,
    /// A newer source that is not changing has it.
    Kept,
    Written,
    Deleted,
}

pub struct KeyWalk {
    pub keys: KeySet,
    /// By the key's number, with the member that is the cause.
    states: Vec<(State, u16)>,
}

impl KeyWalk {
    pub fn new(keys: Vec<RowKey>) -> Self {
        let keys = KeySet::new(keys);
        Self { states: vec![(State::Open, 0); keys.len()], keys }
    }

    fn undecided(&mut self, row: KeyedRow) -> Option<&mut (State, u16)> {
        let number = self.keys.number_of(row.key())?;
        Some(&mut self.states[number]).filter(|(state, _)| matches!(state, State::Open | State::Vacated))
    }

    /// A member's new version. Returns the rows that have the last word.
    pub fn meet_new(&mut self, member: usize, rows: &[KeyedRow]) -> Vec<KeyedRow> {
        let mut winning = rows.to_vec();
        winning.retain(|row| self.undecided(*row).map(|state| *state = (ending(*row), member as u16)).is_some());
        winning
    }

    pub fn meet_old(&mut self, member: usize, rows: impl Iterator<Item = KeyedRow>) {
        for row in rows {
            if let Some(state @ (State::Open, _)) = self.undecided(row) {
                *state = (State::Vacated, member as u16);
            }
        }
    }

    /// A source that is not changing. Returns whether it decides any key, and those whose rows must come back.
    pub fn meet_other(&mut self, rows: impl Iterator<Item = KeyedRow>) -> (bool, Vec<RowKey>) {
        let (mut decides, mut returning) = (false, Vec::new());
        for row in rows {
            let Some((state, _)) = self.undecided(row) else { continue };
            decides = true;
            *state = if *state == State::Open { State::Kept } else { ending(row) };
            returning.extend((*state == State::Written).then(|| row.key()));
        }
        (decides, returning)
    }

    pub fn has_vacated(&self) -> bool {
        self.states.iter().any(|(state, _)| *state == State::Vacated)
    }

    /// Whether each key's present rows are to go.
    pub fn cleared(&self) -> Vec<bool> {
        self.states.iter().map(|(state, _)| *state != State::Kept).collect()
    }

    /// What each member does to the table, given the numbers of the keys that had a row.
    pub fn finish(self) -> (KeySet, impl Fn(usize, &[u32]) -> Vec<RowChanges>) {
        let Self { keys, states } = self;
        let changes = move |members, had_rows: &[u32]| {
            let mut had_row = vec![false; states.len()];
            had_rows.iter().for_each(|number| had_row[*number as usize] = true);
            let mut changes = vec![RowChanges::default(); members];
            for ((state, member), had_row) in states.iter().zip(had_row) {
                let changes = &mut changes[usize::from(*member)];
                match (state, had_row) {
                    (State::Written, false) => changes.inserted += 1,
                    (State::Written, true) => changes.updated += 1,
                    (_, true) => changes.deleted += 1,
                    (_, false) => {}
                }
            }
            changes
        };
        (keys, changes)
    }
}

fn ending(row: KeyedRow) -> State {
    if row.is_deletion() { State::Deleted } else { State::Written }
}

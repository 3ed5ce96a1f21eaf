//! Notes the key of each row as a file is converted, and chooses the rows that are written.

use std::sync::Arc;

use arrow::{
    array::ArrayRef,
    compute::{SortOptions, concat, sort_limit},
};
use parking_lot::Mutex;

use super::key_file::KeyedRow;
use crate::{
    convert::Selection,
    error::{Error, Result},
    memory::Ceiling,
    read::batch::Batch,
    row_keys::{self, Deletions, KeySet},
    table::{Recipe, WriteMode},
};

/// The most that a round holds for one key: in its row, in the set of all, and in its state.
pub const BYTES_PER_KEY: usize = 56;

pub enum Wanted {
    /// Every row that is no deletion.
    All,
    /// The same, among these keys.
    Keys(KeySet),
    /// Exactly these, in the order of their rows.
    Rows(Vec<KeyedRow>),
}

pub struct KeySelection {
    wanted: Wanted,
    columns: Vec<usize>,
    deletions: Deletions,
    ceiling: Ceiling,
    noted: Mutex<Noted>,
}

#[derive(Default)]
pub struct Noted {
    rows_seen: usize,
    /// How many rows were wanted, whether or not there was the memory to keep them in `rows`.
    pub wanted: usize,
    pub rows: Vec<KeyedRow>,
    /// For each column of the key, its least and greatest value.
    pub extremes: Vec<ArrayRef>,
}

impl KeySelection {
    pub fn new(recipe: &Recipe, wanted: Wanted, ceiling: Ceiling) -> Arc<Self> {
        let columns = if let WriteMode::Upsert(upsert) = &recipe.write { upsert.key.clone() } else { Vec::new() };
        Arc::new(Self { wanted, columns, deletions: Deletions::of(recipe), ceiling, noted: Mutex::default() })
    }

    /// With only the last row of each key.
    pub fn finish(&self) -> Noted {
        let mut noted = std::mem::take(&mut *self.noted.lock());
        noted.rows.sort_unstable_by(|a, b| b.cmp(a));
        noted.rows.dedup_by_key(|row| row.key());
        noted.rows.shrink_to_fit();
        noted
    }
}

impl Selection for KeySelection {
    fn select(&self, batch: &mut Batch) -> Result<()> {
        if batch.arrays.is_empty() {
            return Ok(());
        }
        let columns: Vec<ArrayRef> = self.columns.iter().map(|column| Arc::clone(&batch.arrays[*column])).collect();
        let keys = row_keys::of_rows(&columns)?;
        let noted = &mut *self.noted.lock();
        let first = noted.rows_seen;
        noted.rows_seen += keys.len();
        if u32::try_from(noted.rows_seen).is_err() {
            return Err(Error::data("an upsert takes at most 4 billion rows in a file; split it"));
        }
        let kept_before = noted.rows.len();
        batch.grouping.retain(|_, row| {
            let Some(key) = keys[row as usize] else { return false };
            let keyed = KeyedRow::new(key, first as u32 + row, self.deletions.has(&batch.arrays, row as usize));
            match &self.wanted {
                Wanted::Rows(rows) => {
                    return rows
                        .binary_search_by_key(&keyed.row(), |wanted| wanted.row())
                        .is_ok_and(|index| rows[index] == keyed);
                }
                Wanted::Keys(keys) if keys.number_of(key).is_none() => return false,
                Wanted::All | Wanted::Keys(_) => noted.rows.push(keyed),
            }
            !keyed.is_deletion()
        });
        noted.extremes = widen(&noted.extremes, &columns)?;
        noted.wanted += noted.rows.len() - kept_before;
        // The rest of the file is then only counted, so that the memory which is asked for will do.
        if !self.ceiling.allows(noted.wanted * BYTES_PER_KEY) {
            noted.rows = Vec::new();
            batch.grouping.partitions.clear();
        }
        Ok(())
    }
}

/// The least and greatest of each column, in either.
pub fn widen(extremes: &[ArrayRef], columns: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
    let of_column = |(index, column): (usize, &ArrayRef)| {
        let all = match extremes.get(index) {
            Some(known) => concat(&[known, column])?,
            None => Arc::clone(column),
        };
        let first = |descending| sort_limit(&all, Some(SortOptions { descending, nulls_first: false }), Some(1));
        Ok(concat(&[&first(false)?, &first(true)?])?)
    };
    if columns.is_empty() { Ok(extremes.to_vec()) } else { columns.iter().enumerate().map(of_column).collect() }
}

//! Chooses the rows of a file that are written, and notes what the file claims.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use arrow::array::ArrayRef;
use parking_lot::Mutex;

use super::sampling::Sampler;
use crate::{
    convert::Selection,
    deletions::Deletions,
    error::{Error, Result},
    load::plan::{KeyedRow, NotedKeys, Read, Wanted},
    memory::{Ceiling, too_little_memory},
    partition::Partition,
    read::batch::Batch,
    row_keys::{self, KeyValues},
    table::{Recipe, Uri, WriteMode},
    target::OutputFile,
};

/// The most that a change holds for one key: in its row, among the winners, in the set of all, for its cause, and for its order.
pub fn bytes_per_key(recipe: &Recipe) -> usize {
    56 + recipe.order_by().map_or(0, |_| 16)
}

pub struct RowChooser {
    wanted: Wanted,
    key_columns: Vec<usize>,
    order_by: Option<usize>,
    bytes_per_key: usize,
    deletions: Deletions,
    ceiling: Ceiling,
    /// By all the files that are read together.
    keys_noted: Arc<AtomicUsize>,
    noted: Mutex<Noted>,
}

#[derive(Default)]
struct Noted {
    rows_seen: usize,
    rows_by_partition: BTreeMap<Partition, u64>,
    keys: NotedKeys,
    sampler: Sampler,
}

impl RowChooser {
    pub fn new(
        recipe: &Recipe,
        wanted: Wanted,
        sampler: Sampler,
        ceiling: Ceiling,
        keys_noted: &Arc<AtomicUsize>,
    ) -> Self {
        let key_columns = if let WriteMode::Upsert(upsert) = &recipe.write { upsert.key.clone() } else { Vec::new() };
        let (deletions, keys_noted) = (Deletions::of(recipe), Arc::clone(keys_noted));
        Self {
            wanted,
            key_columns,
            order_by: recipe.order_by(),
            bytes_per_key: bytes_per_key(recipe),
            deletions,
            ceiling,
            keys_noted,
            noted: Noted { sampler, ..Noted::default() }.into(),
        }
    }

    /// Adds what was noted to `read`.
    pub fn finish(&self, recipe: &Recipe, source: &Uri, read: &mut Read) -> Result<()> {
        let Noted { mut rows_by_partition, mut keys, sampler, .. } = std::mem::take(&mut *self.noted.lock());
        (read.sample, read.has_nothing_in_common) = (sampler.hashes, !sampler.unfound.is_empty());
        keys.overflowed_at = (keys.rows.len() < keys.count).then(|| self.keys_noted.load(Relaxed));
        match &self.wanted {
            Wanted::All => {
                rows_by_partition.extend(read.conversion.outputs.iter().map(|file| (file.partition.clone(), file.rows)))
            }
            // For a member's own keys, the contest tells how much is needed.
            Wanted::Keyed(Some(_)) if let Some(keys) = keys.overflowed_at => return Err(too_many_keys(recipe, keys)),
            Wanted::Keyed(_) => rows_by_partition.extend((keys.count > 0).then(|| (Partition::default(), 0))),
            Wanted::Exactly(_) => read.is_second_pass = true,
            Wanted::Winnable(..) => {}
        }
        read.claims =
            OutputFile::counted(recipe, source, rows_by_partition.iter().map(|(partition, rows)| (partition, *rows)));
        keys.rows.sort_unstable_by_key(|row| (row.key(), Reverse((row.order_in(&keys.orders), row.row()))));
        keys.rows.dedup_by_key(|row| row.key());
        keys.rows.shrink_to_fit();
        read.keys = keys;
        Ok(())
    }

    fn choose_by_key(&self, batch: &mut Batch, noted: &mut Noted) -> Result<()> {
        let columns: Vec<ArrayRef> = self.key_columns.iter().map(|column| Arc::clone(&batch.arrays[*column])).collect();
        let (keys, first) = (row_keys::of_rows(&columns)?, noted.rows_seen);
        noted.rows_seen += keys.len();
        if u32::try_from(noted.rows_seen).is_err() {
            return Err(Error::data("an upsert takes at most 4 billion rows in a file; split it"));
        }
        let NotedKeys { count, rows, values, orders, .. } = &mut noted.keys;
        if let Some(column) = self.order_by {
            orders.extend(row_keys::orders(&batch.arrays[column])?);
        }
        let kept_before = rows.len();
        batch.grouping.retain(|_, row| {
            let Some(key) = keys[row as usize] else { return false };
            // An older row must not stand in for one that is erased.
            let is_deletion = self.deletions.has(&batch.arrays, row as usize) || batch.erased.contains(&row);
            let keyed = KeyedRow::new(key, first as u32 + row, is_deletion);
            match &self.wanted {
                Wanted::Exactly(wanted) => {
                    return wanted
                        .binary_search_by_key(&keyed.row(), |row| row.row())
                        .is_ok_and(|index| wanted[index] == keyed);
                }
                Wanted::Keyed(Some(wanted)) if wanted.number_of(key).is_none() => return false,
                _ => rows.push(keyed),
            }
            !keyed.is_deletion()
        });
        values.add(&KeyValues { columns, is_range: false })?;
        let more = rows.len() - kept_before;
        *count += more;
        // The rest is then only counted, so that the memory which is asked for will do.
        if !self.ceiling.allows((self.keys_noted.fetch_add(more, Relaxed) + more) * self.bytes_per_key) {
            (*rows, *orders) = (Vec::new(), Vec::new());
            batch.grouping.partitions.clear();
        }
        Ok(())
    }
}

impl Selection for RowChooser {
    fn select(&self, batch: &mut Batch) -> Result<()> {
        let noted = &mut *self.noted.lock();
        noted.sampler.add(batch);
        let Wanted::Winnable(winners, rank) = &self.wanted else {
            let takes_all = matches!(self.wanted, Wanted::All) || batch.arrays.is_empty();
            return if takes_all { Ok(()) } else { self.choose_by_key(batch, noted) };
        };
        for (partition, rows) in &batch.grouping.partitions {
            // It claims a partition even if all its rows there are erased.
            let kept = batch.grouping.rows[rows.clone()].iter().filter(|row| !batch.erased.contains(*row)).count();
            *noted.rows_by_partition.entry(partition.clone()).or_default() += kept as u64;
        }
        batch.grouping.partitions.retain(|(partition, _)| !winners.beats(rank.as_ref(), partition));
        Ok(())
    }
}

pub fn too_many_keys(recipe: &Recipe, keys: usize) -> Error {
    too_little_memory(keys * bytes_per_key(recipe), &format!("{keys} keys"))
}

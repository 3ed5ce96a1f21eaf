//! Sorts a batch's rows into partitions.

use std::{hash::Hash, ops::Range};

use arrow::{
    array::{Array, ArrayRef, AsArray},
    datatypes::*,
};
use hashbrown::{HashMap, HashSet};

use super::assemble::BadCell;
use crate::{
    error::Result,
    partition::{Partition, Partitioning, Unplaceable},
    values::show,
};

/// A batch's good rows, by partition.
#[derive(Default)]
pub struct Grouping {
    /// Row numbers: each partition's together, in their original order.
    pub rows: Vec<u32>,
    pub partitions: Vec<(Partition, Range<usize>)>,
}

impl Grouping {
    pub fn good_rows(&self) -> impl Iterator<Item = u32> {
        self.partitions.iter().flat_map(|(_, range)| &self.rows[range.clone()]).copied()
    }

    /// Keeps the rows that `is_wanted` picks, and the partitions that still have some.
    pub fn retain(&mut self, mut is_wanted: impl FnMut(&Partition, u32) -> bool) {
        let all = std::mem::take(&mut self.rows);
        self.partitions.retain_mut(|(partition, range)| {
            let start = self.rows.len();
            self.rows.extend(all[range.clone()].iter().filter(|row| is_wanted(partition, **row)));
            *range = start..self.rows.len();
            start < self.rows.len()
        });
    }
}

/// Leaves out the rows in `bad`, and adds to it those that can be in no partition.
pub fn group(partitioning: &dyn Partitioning, columns: &[ArrayRef], bad: &mut Vec<BadCell>) -> Result<Grouping> {
    let unfit = partitioning.unfit_rows(columns);
    if !unfit.is_empty() {
        // A cell that could not be read is NULL too, and has its cause already.
        let known: HashSet<(u32, usize)> = bad.iter().map(|cell| (cell.row, cell.column)).collect();
        let cells = unfit.into_iter().map(|(row, Unplaceable { column, cause })| BadCell { row, column, cause });
        bad.extend(cells.filter(|cell| !known.contains(&(cell.row, cell.column))));
    }
    let keys = partitioning.keys(columns)?;
    let count = columns[0].len();
    let (rows, ranges) = if keys.is_empty() && bad.is_empty() {
        ((0..count as u32).collect(), std::iter::once(0..count).collect())
    } else {
        let mut groups = vec![0; count];
        for key in &keys {
            subdivide(&mut groups, key);
        }
        sort_by_group(groups, bad)
    };
    let mut partitions = Vec::new();
    for range in ranges.into_iter().filter(|range| !range.is_empty()) {
        let members = &rows[range.clone()];
        match partitioning.partition_of(&keys, members[0] as usize) {
            Ok(partition) => partitions.push((partition, range)),
            Err(Unplaceable { column, cause }) => {
                bad.extend(members.iter().map(|row| BadCell { row: *row, column, cause }))
            }
        }
    }
    Ok(Grouping { rows, partitions })
}

/// A counting sort of the good rows. Returns them, and where each group lies among them.
fn sort_by_group(mut groups: Vec<u32>, bad: &[BadCell]) -> (Vec<u32>, Vec<Range<usize>>) {
    const LEFT_OUT: u32 = u32::MAX;
    let mut sizes = vec![0; groups.iter().max().map_or(0, |last| *last as usize + 1)];
    for cell in bad {
        groups[cell.row as usize] = LEFT_OUT;
    }
    for group in groups.iter().filter(|group| **group != LEFT_OUT) {
        sizes[*group as usize] += 1;
    }
    let mut ranges = Vec::with_capacity(sizes.len());
    let mut total = 0;
    for size in sizes {
        ranges.push(total..total);
        total += size;
    }
    let mut rows = vec![0; total];
    for (row, group) in (0..).zip(groups).filter(|(_, group)| *group != LEFT_OUT) {
        let range = &mut ranges[group as usize];
        rows[range.end] = row;
        range.end += 1;
    }
    (rows, ranges)
}

/// Renumbers the groups so that rows share one only if they also share their value in `array`.
fn subdivide(groups: &mut [u32], array: &dyn Array) {
    fn by<K: Hash + Eq + Copy>(groups: &mut [u32], values: impl Iterator<Item = K>) {
        let mut numbers = HashMap::new();
        let mut previous = None;
        for (group, value) in groups.iter_mut().zip(values) {
            let key = (*group, value);
            *group = match previous {
                Some((same, number)) if same == key => number,
                _ => {
                    let next = numbers.len() as u32;
                    *numbers.entry(key).or_insert(next)
                }
            };
            previous = Some((key, *group));
        }
    }
    match array.data_type() {
        DataType::Date32 => by(groups, array.as_primitive::<Date32Type>().iter()),
        DataType::Int8 => by(groups, array.as_primitive::<Int8Type>().iter()),
        DataType::Int16 => by(groups, array.as_primitive::<Int16Type>().iter()),
        DataType::Int32 => by(groups, array.as_primitive::<Int32Type>().iter()),
        DataType::Int64 => by(groups, array.as_primitive::<Int64Type>().iter()),
        DataType::Utf8 => by(groups, array.as_string::<i32>().iter()),
        _ => by(groups, (0..array.len()).map(|row| show(array, row)).collect::<Vec<_>>().iter()),
    }
}

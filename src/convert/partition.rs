//! Hive's `key=value/` folders, and the sorting of a batch's rows into them.

use std::{hash::Hash, ops::Range};

use arrow::{
    array::{Array, ArrayRef, AsArray},
    datatypes::*,
};
use hashbrown::HashMap;
use percent_encoding::percent_decode_str;

use super::{assemble::BadCell, cause::Cause, values::show};
use crate::{error::Error, table::Column};

const NULL_VALUE: &str = "__HIVE_DEFAULT_PARTITION__";

/// The folders below the table's location, each ending in `/`. Empty for an unpartitioned table.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Partition(String);

impl Partition {
    pub fn folder(&self) -> &str {
        &self.0
    }

    /// The values as Glue keeps them: unescaped, with Hive's marker for NULL.
    pub fn values(&self) -> Vec<String> {
        let escaped = self.0.split_terminator('/').filter_map(|folder| folder.split_once('='));
        escaped.map(|(_, value)| unescape(value).unwrap_or_else(|| NULL_VALUE.into())).collect()
    }

    pub fn hide_in(&self, error: Error) -> Error {
        hide_values(&self.0, error)
    }

    /// Fails with the index of the key at fault.
    fn of_row(keys: &[Column], arrays: &[ArrayRef], row: usize, room: usize) -> Result<Self, (usize, Cause)> {
        let mut folder = String::new();
        for (index, (key, array)) in keys.iter().zip(arrays).enumerate() {
            escape(&key.name, &mut folder);
            folder.push('=');
            match show(array, row).as_deref() {
                None | Some("") => folder.push_str(NULL_VALUE),
                Some(NULL_VALUE) => return Err((index, Cause::ReservedPartitionValue)),
                Some(value) => escape(value, &mut folder),
            }
            folder.push('/');
            if folder.len() > room {
                return Err((index, Cause::PartitionTooLong));
            }
        }
        Ok(Self(folder))
    }
}

/// A partition's values are cell values, so an error about the file at `key` may show them only as its value.
pub fn hide_values(key: &str, error: Error) -> Error {
    let Some((folders, _)) = key.rsplit_once('/').filter(|(folders, _)| error.message.contains(folders)) else {
        return error;
    };
    let hidden: Vec<_> =
        folders.split('/').map(|folder| format!("{}=…", folder.split('=').next().unwrap_or_default())).collect();
    error.reworded(|message| message.replace(folders, &hidden.join("/"))).with_value(folders)
}

/// Exactly Hive's set: space, `+`, `}` and non-ASCII stay as they are.
fn escape(text: &str, into: &mut String) {
    for c in text.chars() {
        if c.is_ascii_control()
            || matches!(c, '"' | '#' | '%' | '\'' | '*' | '/' | ':' | '=' | '?' | '\\' | '{' | '[' | ']' | '^')
        {
            into.push_str(percent_encoding::percent_encode_byte(c as u8));
        } else {
            into.push(c);
        }
    }
}

/// `None` for NULL.
pub fn unescape(value: &str) -> Option<String> {
    (!value.is_empty() && value != NULL_VALUE)
        .then(|| percent_decode_str(value).decode_utf8().unwrap_or(value.into()).into_owned())
}

/// A batch's good rows, by partition.
#[derive(Default)]
pub struct Grouping {
    /// Row numbers: each partition's together, in their original order.
    pub rows: Vec<u32>,
    pub partitions: Vec<(Partition, Range<usize>)>,
}

/// `arrays` holds the table's columns, of which `keys` are the last. Leaves out the rows in `bad`, and adds to it
/// those whose folder is impossible or longer than `room`.
pub fn group(keys: &[Column], arrays: &[ArrayRef], room: usize, bad: &mut Vec<BadCell>) -> Grouping {
    const LEFT_OUT: u32 = u32::MAX;
    let first_key = arrays.len() - keys.len();
    let mut groups = vec![0; arrays[0].len()];
    for array in &arrays[first_key..] {
        subdivide(&mut groups, array);
    }
    let mut sizes = vec![0; groups.iter().max().map_or(0, |last| *last as usize + 1)];
    for cell in bad.iter() {
        groups[cell.row as usize] = LEFT_OUT;
    }
    let kept =
        || (0..).zip(&groups).filter(|(_, group)| **group != LEFT_OUT).map(|(row, group)| (row, *group as usize));
    kept().for_each(|(_, group)| sizes[group] += 1);
    let mut ends: Vec<usize> =
        sizes.iter().scan(0, |start, size| Some(std::mem::replace(start, *start + size))).collect();
    let mut grouping = Grouping { rows: vec![0; sizes.iter().sum()], partitions: Vec::new() };
    for (row, group) in kept() {
        grouping.rows[ends[group]] = row;
        ends[group] += 1;
    }
    for range in sizes.into_iter().zip(ends).map(|(size, end)| end - size..end).filter(|range| !range.is_empty()) {
        let rows = &grouping.rows[range.clone()];
        match Partition::of_row(keys, &arrays[first_key..], rows[0] as usize, room) {
            Ok(partition) => grouping.partitions.push((partition, range)),
            Err((key, cause)) => {
                bad.extend(rows.iter().map(|row| BadCell { row: *row, column: first_key + key, cause }))
            }
        }
    }
    grouping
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
        DataType::Utf8 => by(groups, array.as_string::<i32>().iter().map(Option::unwrap_or_default)),
        _ => by(groups, (0..array.len()).map(|row| show(array, row)).collect::<Vec<_>>().iter()),
    }
}

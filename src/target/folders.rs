//! Hive's `key=value/` folders. A partition's name is its path below the table's location, ending in `/`.

use arrow::array::ArrayRef;
use jiff::Timestamp;

use super::naming;
use crate::{
    error::Result,
    partition::{Partition, Partitioning, Unplaceable},
    table::{
        Column, Projection, Recipe, Spelling, Type, Uri,
        hive_path::{self, NULL_VALUE},
    },
    values::{Cause, Dialect, Field, Gathered, Parser, show},
};

const MAX_KEY_BYTES: usize = 1024;
/// Athena reads this partition value as NULL too.
pub const NULL_MARKER: &str = "\\N";

pub struct Folders {
    key_names: Vec<String>,
    /// The index of the first partition key among the table's columns.
    first_key: usize,
    /// The bytes of an S3 key that are left for the folders.
    room: usize,
    projection: Option<Projection>,
    /// Stands for the projection's `NOW`, so that a retry gives the same rows.
    modified: Timestamp,
}

impl Folders {
    pub fn new(recipe: &Recipe, source: &Uri, modified: Timestamp) -> Self {
        Self {
            projection: recipe.projection.clone(),
            modified,
            key_names: recipe.partition_keys().iter().map(|key| key.name.clone()).collect(),
            first_key: recipe.stored_columns().len(),
            room: MAX_KEY_BYTES.saturating_sub(recipe.location.key.len() + naming::file_name(source).len()),
        }
    }
}

impl Partitioning for Folders {
    fn keys(&self, columns: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        Ok(columns[self.first_key..].to_vec())
    }

    fn partition_of(&self, keys: &[ArrayRef], row: usize) -> Result<Partition, Unplaceable> {
        let mut path = String::new();
        for (index, (name, key)) in self.key_names.iter().zip(keys).enumerate() {
            let refuse = |cause| Err(Unplaceable { column: self.first_key + index, cause });
            let shown = show(key, row);
            let value = match shown.as_deref() {
                None | Some("") => NULL_VALUE,
                Some(NULL_VALUE | NULL_MARKER) => return refuse(Cause::ReservedPartitionValue),
                Some(value) => value,
            };
            if self.projection.as_ref().is_some_and(|projection| !projection.includes(index, value, self.modified)) {
                return refuse(Cause::NotProjected);
            }
            push_folder(name, value, &mut path);
            if path.len() > self.room {
                return refuse(Cause::PartitionTooLong);
            }
        }
        Ok(Partition::named(path))
    }
}

/// The values as Glue keeps them: unescaped, with Hive's marker for NULL.
pub fn values(partition: &Partition) -> Vec<String> {
    let escaped = partition.name().split_terminator('/').filter_map(|folder| folder.split_once('='));
    escaped.map(|(_, value)| hive_path::unescape(value).unwrap_or_else(|| NULL_VALUE.into())).collect()
}

/// The partition that has these values, as Glue keeps them.
pub fn with_values(recipe: &Recipe, values: &[String]) -> Partition {
    let mut path = String::new();
    for (key, value) in recipe.partition_keys().iter().zip(values) {
        push_folder(&key.name, value, &mut path);
    }
    Partition::named(path)
}

/// The partition of a file, from its key below the table's location.
pub fn holding(key: &str) -> Partition {
    Partition::named(&key[..key.rfind('/').map_or(0, |slash| slash + 1)])
}

fn push_folder(name: &str, value: &str, path: &mut String) {
    hive_path::escape(name, path);
    path.push('=');
    hive_path::escape(value, path);
    path.push('/');
}

/// Whether the folders are those of the table's partition keys, spelt as hivedrop spells them.
pub fn is_partition_of(recipe: &Recipe, partition: &Partition) -> bool {
    let values = values(partition);
    values.len() == recipe.partition_keys().len() && with_values(recipe, &values) == *partition
}

/// A key without its partition's folders, which Athena enters even if their names start with `_`.
pub fn below_partition<'a>(recipe: &Recipe, mut key: &'a str) -> &'a str {
    for column in recipe.partition_keys() {
        match key.split_once('/') {
            Some((folder, rest))
                if folder
                    .split_once('=')
                    .is_some_and(|(name, _)| hive_path::unescape(name).as_ref() == Some(&column.name)) =>
            {
                key = rest
            }
            _ => break,
        }
    }
    key
}

/// Whether each value is one of its key's type, in the spelling that hivedrop would give it.
pub fn has_valid_values(recipe: &Recipe, values: &[String]) -> bool {
    let is_valid = |(key, value): (&Column, &String)| {
        let mut cell = Gathered::default();
        cell.push(value, Field::QUOTED);
        let typed = Parser::new(&Spelling::default(), None).parse(cell.cells(Dialect::PLAIN), &key.ty);
        // Other writers pad numbers and fractions, which Athena reads as well.
        let is_padded =
            |shown: &str| key.ty != Type::Date && value.trim_matches(['0', '.']) == shown.trim_matches(['0', '.']);
        value == NULL_VALUE || show(&typed.array, 0).is_some_and(|shown| shown == *value || is_padded(&shown))
    };
    recipe.partition_keys().iter().zip(values).all(is_valid)
}

//! Hive's `key=value/` folders. A partition's name is its path below the table's location, ending in `/`.

use arrow::array::ArrayRef;

use super::naming;
use crate::{
    error::Error,
    partition::{Partition, Partitioning, Unplaceable},
    table::{
        Recipe, Uri,
        hive_path::{self, NULL_VALUE},
    },
    values::{Cause, show},
};

const MAX_KEY_BYTES: usize = 1024;

pub struct Folders {
    key_names: Vec<String>,
    /// The index of the first partition key among the table's columns.
    first_key: usize,
    /// The bytes of an S3 key that are left for the folders.
    room: usize,
}

impl Folders {
    pub fn new(recipe: &Recipe, source: &Uri) -> Self {
        Self {
            key_names: recipe.partition_keys().iter().map(|key| key.name.clone()).collect(),
            first_key: recipe.stored_columns().len(),
            room: MAX_KEY_BYTES.saturating_sub(recipe.location.key.len() + naming::file_name(source).len()),
        }
    }
}

impl Partitioning for Folders {
    fn keys(&self, columns: &[ArrayRef]) -> Vec<ArrayRef> {
        columns[self.first_key..].to_vec()
    }

    fn partition_of(&self, keys: &[ArrayRef], row: usize) -> Result<Partition, Unplaceable> {
        let mut path = String::new();
        for (index, (name, key)) in self.key_names.iter().zip(keys).enumerate() {
            let refuse = |cause| Err(Unplaceable { column: self.first_key + index, cause });
            hive_path::escape(name, &mut path);
            path.push('=');
            match show(key, row).as_deref() {
                None | Some("") => path.push_str(NULL_VALUE),
                Some(NULL_VALUE) => return refuse(Cause::ReservedPartitionValue),
                Some(value) => hive_path::escape(value, &mut path),
            }
            path.push('/');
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

/// A partition's values are cell values, so an error about the file at `key` may show them only as its value.
pub fn hide_values(key: &str, error: Error) -> Error {
    let Some((folders, _)) = key.rsplit_once('/').filter(|(folders, _)| error.message.contains(folders)) else {
        return error;
    };
    let hidden: Vec<_> =
        folders.split('/').map(|folder| format!("{}=…", folder.split('=').next().unwrap_or_default())).collect();
    error.reworded(|message| message.replace(folders, &hidden.join("/"))).with_value(folders)
}

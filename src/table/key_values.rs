//! The values that an object's key gives: `name=value` folders, a source table's folders, and named groups.

use std::collections::BTreeMap;

use super::{hive_path, origin::normalise_name, reading::Reading};

/// By normalised name. `None` is NULL.
pub fn key_values(key: &str, reading: &Reading) -> BTreeMap<String, Option<String>> {
    let folders: Vec<&str> = key.rsplit_once('/').map_or(Vec::new(), |(folders, _)| folders.split('/').collect());
    let named = folders.iter().filter_map(|folder| folder.split_once('='));
    let mut values: BTreeMap<_, _> =
        named.map(|(name, value)| (normalise_name(name), hive_path::unescape(value))).collect();

    let unnamed_keys: Vec<_> = reading.folder_keys.iter().filter(|name| !values.contains_key(*name)).cloned().collect();
    let unnamed_folders = folders.iter().filter(|folder| !folder.contains('=') && !folder.is_empty());
    values.extend(unnamed_keys.into_iter().zip(unnamed_folders.map(|folder| Some((*folder).to_owned()))));

    if let Some(pattern) = &reading.key_pattern
        && let Some(groups) = pattern.captures(key)
    {
        let matched = pattern.capture_names().flatten().filter_map(|name| Some((name, groups.name(name)?.as_str())));
        values.extend(matched.map(|(name, value)| (normalise_name(name), Some(value.to_owned()))));
    }
    values
}

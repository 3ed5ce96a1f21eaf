//! A hash of all that decides how a table's files load.

use serde_json::json;
use sha2::{Digest, Sha256};

use super::{
    definition::{ColumnDefinition, Definition},
    properties::Properties,
    serde_settings,
    uri::Uri,
};

fn essence_of_columns(columns: &[ColumnDefinition]) -> Vec<String> {
    columns.iter().map(ColumnDefinition::essence).collect()
}

/// What decides how a source table or a lookup is read.
pub(super) fn essence_of_input(table: &Definition) -> serde_json::Value {
    let settings: Vec<_> =
        serde_settings::NAMES.iter().filter_map(|name| Some((name, table.serde_setting(name)?))).collect();
    let (columns, keys) = (essence_of_columns(&table.columns), essence_of_columns(&table.partition_keys));
    json!([columns, keys, table.location, table.format.serde, settings])
}

/// Leaves out comments, statistics and timestamps, which crawlers and Athena rewrite all the time.
pub(super) fn fingerprint(
    target: &Definition,
    location: &Uri,
    source_table: Option<&Definition>,
    properties: &Properties,
    lookups: &[&serde_json::Value],
) -> String {
    let properties: Vec<_> =
        properties.iter().filter(|(name, _)| !matches!(*name, "on_delete" | "on_lookup_change")).collect();
    let compression = target.parameter("parquet.compression").map(str::to_ascii_lowercase);
    let essence = json!([
        essence_of_columns(&target.columns),
        essence_of_columns(&target.partition_keys),
        location.to_string(),
        compression,
        properties,
        source_table.map(essence_of_input)
    ]);
    let essences = lookups.iter().fold(essence.to_string(), |text, lookup| text + &lookup.to_string());
    hex::encode(&Sha256::digest(essences)[..16])
}

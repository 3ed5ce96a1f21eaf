//! Opens a ledger of format 2.
//!
//! It stored the write mode as a sentence, a move as work still to follow, and an upsert's keys as a file for each source.

use serde::de::Error as _;
use serde_json::{Value, json};

use crate::{
    row_keys::{KEY_MASK, RowKey},
    table::{Ranking, Slot},
};

const CHANGING_MODE: &str = "a change of mode that was cut short";
const DISPLACED: &str = "none, as all its rows were displaced";

/// Big-endian: the 95 bits of a key's hash, then 1 if its last row was a deletion.
pub const KEY_BYTES: usize = 12;

/// For a record or the marker. Other objects are the same in format 3.
pub fn upgrade(object: &mut Value) -> serde_json::Result<()> {
    match object.get("mode").or(object.get("write")).and_then(Value::as_str) {
        Some(CHANGING_MODE) => object["changing_mode"] = true.into(),
        Some(DISPLACED) => object["unranked"] = true.into(),
        Some(sentence) => {
            object["ranking"] = json!(ranking(sentence).ok_or(serde_json::Error::custom("its mode is not known"))?)
        }
        None => {}
    }
    if let Some(content) = object.pointer("/original/content") {
        object["content"] = content.clone();
    }
    // A copy that was still to be woken needs no note: it wins its content, so `status` and `load` find it.
    if let Some(follow_ups) = object.get("follow_ups").and_then(Value::as_array) {
        let moves = follow_ups.iter().filter(|follow_up| follow_up["release"].is_string());
        object["moved_from"] = moves.map(|follow_up| follow_up["source"].clone()).collect();
    }
    for output in object.get_mut("outputs").and_then(Value::as_array_mut).into_iter().flatten() {
        if let Some([table_uuid, first, last]) = output.get("commits").and_then(Value::as_array).map(Vec::as_slice) {
            output["commits"] = json!({ "table_uuid": table_uuid, "first": first, "last": last });
            // It repeated the number of rows.
            output["etag"] = Value::Null;
        }
    }
    Ok(())
}

/// From a sentence like `replace_table, newest by key in s3://lake/in/, in batches of PATTERN`.
fn ranking(sentence: &str) -> Option<Ranking> {
    let (mode, rest) = sentence.split_once(", newest by ")?;
    let (order, rest) = rest.split_once(" in ")?;
    let (source, batches) = match rest.split_once("/, in batches of ") {
        Some((folder, pattern)) => (format!("{folder}/"), Some(pattern.to_owned())),
        None => (rest.to_owned(), None),
    };
    let slot = match mode {
        "replace_table" => Slot::Table,
        "replace_partitions" => Slot::Partition(Vec::new()),
        _ if let Some(fields) = mode.strip_prefix("replace_partitions by ") => {
            Slot::Partition(fields.split(", ").map(str::to_owned).collect())
        }
        _ => {
            let ids = mode.strip_prefix("upsert on Iceberg's field ")?.split(" and ");
            Slot::Key(ids.map(|id| id.parse().ok()).collect::<Option<_>>()?)
        }
    };
    Some(Ranking { slot, newest_by_time: order == "time", newest_by_date: None, order_by: None, source, batches })
}

/// Each key in a key file, with whether it was deleted. They are in descending order.
pub fn keys(file: &[u8]) -> impl DoubleEndedIterator<Item = (RowKey, bool)> {
    file.chunks_exact(KEY_BYTES).map(|entry| {
        let mut bytes = [0; 16];
        bytes[..KEY_BYTES].copy_from_slice(entry);
        (u128::from_be_bytes(bytes) & KEY_MASK, entry[KEY_BYTES - 1] & 1 == 1)
    })
}

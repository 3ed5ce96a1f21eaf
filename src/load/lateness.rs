//! Whether a table has gone longer than `hivedrop.expect_every` without a file.

use std::{cmp::Reverse, collections::BTreeMap};

use jiff::Timestamp;

use super::ledger::Ledger;
use crate::{error::Result, store::Object, table::Recipe};

/// If it is late, a time since which no file has arrived. `objects` and `records` are by their sources' hashes.
pub async fn late_since(
    recipe: &Recipe,
    ledger: &Ledger<'_>,
    objects: &BTreeMap<String, Object>,
    records: &BTreeMap<String, Object>,
    now: Timestamp,
) -> Result<Option<Timestamp>> {
    let Some(interval) = recipe.expect_every else { return Ok(None) };
    let is_late = |time: Timestamp| now.duration_since(time) > interval;
    let counts = |time: &Timestamp| !recipe.is_before_start(*time);
    let mut last = objects.values().map(|object| object.version.modified).filter(counts).max();

    let mut of_gone: Vec<&Object> =
        records.iter().filter(|(hash, _)| !objects.contains_key(*hash)).map(|(_, record)| record).collect();
    of_gone.sort_by_key(|record| Reverse(record.version.modified));
    for listed in of_gone {
        let written = listed.version.modified;
        if last.is_some_and(|last| !is_late(last)) {
            break;
        } else if is_late(written) {
            last = last.max(Some(written).filter(counts));
            break;
        }
        // A record is also written when its source is removed or rewritten, which is no arrival.
        let record = ledger.record(&listed.uri).await.ok().flatten().map(|found| found.value).unwrap_or_default();
        let version = record.last.and_then(|last| last.version).or(record.published);
        last = last.max(version.map(|version| version.modified).filter(counts));
    }
    if last.is_none() {
        last = ledger.watch().await?.map(|found| found.value.since);
    }
    Ok(last.filter(|last| is_late(*last)))
}

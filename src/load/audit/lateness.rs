//! Whether a table has gone longer than `hivedrop.expect_every` without a file.

use std::cmp::Reverse;

use jiff::Timestamp;

use super::survey::Survey;
use crate::error::Result;

/// If it is late, a time since which no file has arrived.
pub async fn late_since(survey: &Survey<'_>, now: Timestamp) -> Result<Option<Timestamp>> {
    let Survey { recipe, ledger, objects, listed_records, .. } = survey;
    let Some(interval) = recipe.expect_every else { return Ok(None) };
    let is_late = |time: Timestamp| now.duration_since(time) > interval;
    let counts = |time: &Timestamp| !recipe.is_before_start(*time);
    let mut last = objects.values().map(|object| object.version.modified).filter(counts).max();

    let mut of_gone: Vec<_> = listed_records.iter().filter(|(hash, _)| !objects.contains_key(*hash)).collect();
    of_gone.sort_by_key(|(_, record)| Reverse(record.version.modified));
    for (hash, listed) in of_gone {
        let written = listed.version.modified;
        if last.is_some_and(|last| !is_late(last)) {
            break;
        } else if is_late(written) {
            last = last.max(Some(written).filter(counts));
            break;
        }
        // A record is also written when its source is removed or rewritten, which is no arrival.
        let record = ledger.read(ledger.record(hash)).await.map(|found| found.value).unwrap_or_default();
        let version = record.last.and_then(|last| last.version).or(record.published);
        last = last.max(version.map(|version| version.modified).filter(counts));
    }
    if last.is_none() {
        last = survey.watch.exists().then_some(survey.watch.value.since);
    }
    Ok(last.filter(|last| is_late(*last)))
}

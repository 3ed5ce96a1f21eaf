//! Merges runs, so that there are few, and drops the entries that can never matter again.

use std::collections::BTreeSet;

use super::{
    index::KeyIndex,
    reader::{KeyReader, RankedVersion},
    run::{Entry, Run, RunWriter, SEGMENT_ENTRIES, Slice, SourceVersion},
};
use crate::{
    error::Result,
    ledger::layout::{Ledger, Stored},
    table::{Recipe, Uri},
};

const MAX_RUNS: usize = 8;
/// The most that a load merges after its own work, and about the most that any merge holds at once: 32 MB.
const QUICK_ENTRIES: u64 = (32 << 20) / size_of::<Entry>() as u64;
/// Fewer are not worth rewriting every run for.
const MIN_DROPPED_ENTRIES: u64 = 10_000;
/// Format 2 can leave many.
const MAX_MERGED_RUNS: usize = 1000;

#[derive(Clone, Copy)]
pub enum Effort<'a> {
    Quick,
    /// With a way to tell whether a source is gone.
    Thorough(&'a dyn Fn(&Uri) -> bool),
}

pub async fn merge_is_due(ledger: &Ledger<'_>, recipe: &Recipe, index: &KeyIndex, effort: Effort<'_>) -> Result<bool> {
    Ok(!choose(ledger, recipe, index, effort).await?.is_empty())
}

/// Needs the table's lease. False if no merge was due.
pub async fn merge(
    ledger: &Ledger<'_>,
    recipe: &Recipe,
    index: &mut Stored<KeyIndex>,
    effort: Effort<'_>,
) -> Result<bool> {
    let chosen = choose(ledger, recipe, &index.value, effort).await?;
    if chosen.is_empty() {
        return Ok(false);
    }
    let mut reader = KeyReader::open(ledger, recipe, &chosen).await?;
    // Only with every run at hand can a key's winner be told.
    let is_gone = |source: &Uri| matches!(effort, Effort::Thorough(is_gone) if chosen.len() == index.value.runs.len() && is_gone(source));
    let are_gone: Vec<bool> = reader.versions.iter().map(|ranked| is_gone(&ranked.version.arrival.source)).collect();
    let merged_version = |(RankedVersion { version, is_retired, .. }, is_gone): (&RankedVersion, &bool)| {
        SourceVersion { is_thinned: version.is_thinned || *is_retired || *is_gone, ..version.clone() }
    };
    let versions: Vec<SourceVersion> = reader.versions.iter().zip(&are_gone).map(merged_version).collect();
    let mut runs = index.value.runs.clone();
    runs.retain(|run| chosen.iter().all(|merged| merged.name != run.name));
    if !versions.is_empty() {
        let mut writer = RunWriter::new(ledger, recipe, versions, chosen.iter().map(|run| run.entries).sum());
        let mut retired = BTreeSet::new();
        for slice in Slice::all(reader.bits().max(writer.bits())) {
            let entries = reader.read(slice, |_| true).await?;
            let kept = worth_keeping(
                &entries,
                |entry| reader.version_of(entry).is_retired,
                |entry| are_gone[entry.version() as usize],
            );
            retired
                .extend(kept.iter().filter(|entry| reader.version_of(**entry).is_retired).map(|entry| entry.version()));
            writer.write(slice, &kept).await?;
        }
        runs.push(Run { retired, ..writer.finish().await? });
    }
    ledger.replace(index, KeyIndex::of(recipe, runs)).await?;
    ledger.delete(chosen.iter().flat_map(|run| run.objects(ledger))).await.map(|()| true)
}

/// The smallest runs, as far as they are of a size. Or all, if that would drop much.
async fn choose(ledger: &Ledger<'_>, recipe: &Recipe, index: &KeyIndex, effort: Effort<'_>) -> Result<Vec<Run>> {
    let mut runs: Vec<&Run> = index.runs.iter().collect();
    runs.sort_by_key(|run| run.entries);
    if index.has_large_key_files() {
        return Ok(as_many_as_fit(runs.into_iter().filter(|run| run.is_of_format_2), |run| run.entries));
    } else if runs.len() > MAX_RUNS {
        let mut smaller = 0;
        let of_a_size = (0..).zip(runs).take_while(|(place, run)| {
            let is_of_a_size = *place < 2 || run.entries <= 2 * smaller;
            smaller += run.entries;
            is_of_a_size
        });
        let weight =
            |run: &Run| if matches!(effort, Effort::Quick) { run.entries } else { run.entries.min(SEGMENT_ENTRIES) };
        let chosen = as_many_as_fit(of_a_size.map(|(_, run)| run), weight);
        return Ok(if chosen.len() < 2 { Vec::new() } else { chosen });
    }
    let total: u64 = runs.iter().map(|run| run.entries).sum();
    let Effort::Thorough(is_gone) = effort else { return Ok(Vec::new()) };
    if total < MIN_DROPPED_ENTRIES {
        return Ok(Vec::new());
    }
    let may_lose_entries = |RankedVersion { version, is_retired, .. }: &&RankedVersion| {
        !version.is_thinned && (*is_retired || is_gone(&version.arrival.source))
    };
    let versions = KeyReader::open(ledger, recipe, runs).await?.versions;
    let doubtful: u64 = versions.iter().filter(may_lose_entries).map(|ranked| ranked.version.entries).sum();
    Ok(if doubtful >= MIN_DROPPED_ENTRIES.max(total / 4) { index.runs.clone() } else { Vec::new() })
}

/// The first, and so many more as keep within `QUICK_ENTRIES`.
fn as_many_as_fit<'r>(runs: impl Iterator<Item = &'r Run>, weight: impl Fn(&Run) -> u64) -> Vec<Run> {
    let (mut chosen, mut total) = (Vec::new(), 0);
    for run in runs.take(MAX_MERGED_RUNS) {
        total += weight(run);
        if total > QUICK_ENTRIES && !chosen.is_empty() {
            break;
        }
        chosen.push(run.clone());
    }
    chosen
}

/// For each key: its winner, every source that could give its row back, and the newest that could not, since it is gone.
///
/// That last one stands for any older ones that are gone, so it stays even when it is retired. A change that needs their
/// rows is then refused, where otherwise it would bring back the wrong row.
fn worth_keeping(entries: &[Entry], is_retired: impl Fn(Entry) -> bool, is_gone: impl Fn(Entry) -> bool) -> Vec<Entry> {
    let mut kept: Vec<Entry> = Vec::with_capacity(entries.len());
    for of_key in entries.chunk_by(|a, b| a.key() == b.key()) {
        let (mut has_winner, mut newest_gone) = (false, None);
        for entry in of_key.iter().copied() {
            if is_retired(entry) {
                kept.extend(entry.covers_dropped().then_some(entry));
            } else if !std::mem::replace(&mut has_winner, true) || !is_gone(entry) {
                kept.push(entry);
            } else if let Some(newest) = newest_gone {
                kept[newest] = Entry::covering_dropped(kept[newest]);
            } else {
                newest_gone = Some(kept.len());
                kept.push(entry);
            }
        }
    }
    kept
}

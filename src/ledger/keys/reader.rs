//! Reads several runs as one.

use std::collections::HashMap;

use super::run::{Entry, Run, Slice, SourceVersion, lost_keys};
use crate::{
    error::{Fault, Result},
    ledger::layout::Ledger,
    store::each,
    table::{Rank, Recipe},
};

/// A version in one of the runs that are being read.
pub struct RankedVersion {
    pub version: SourceVersion,
    pub rank: Rank,
    pub is_retired: bool,
    /// Its run's name, and its number there.
    pub place: (String, u32),
}

pub struct KeyReader<'a> {
    ledger: &'a Ledger<'a>,
    /// The newest first. The entries that are read are numbered by this, so the first entry of a key is its winner.
    pub versions: Vec<RankedVersion>,
    runs: Vec<OpenRun<'a>>,
}

struct OpenRun<'a> {
    run: &'a Run,
    /// From a version's number in the run to its number in the reader.
    numbers: HashMap<u32, u32>,
    segment: u32,
    entries: Vec<Entry>,
}

impl<'a> KeyReader<'a> {
    pub async fn open(
        ledger: &'a Ledger<'a>,
        recipe: &Recipe,
        runs: impl IntoIterator<Item = &'a Run>,
    ) -> Result<Self> {
        let first_segments = each(runs, async |run: &'a Run| Ok((run, run.read_segment(ledger, 0).await?))).await?;
        let (mut runs, mut versions) = (Vec::new(), Vec::new());
        for (run, (entries, its_versions)) in first_segments {
            for (number, version) in its_versions {
                let (rank, is_retired) = (recipe.rank(&version.arrival), run.retired.contains(&number));
                versions
                    .push((runs.len(), RankedVersion { version, rank, is_retired, place: (run.name.clone(), number) }));
            }
            runs.push(OpenRun { run, numbers: HashMap::new(), segment: 0, entries });
        }
        versions.sort_by(|(_, a), (_, b)| b.rank.cmp(&a.rank).then(a.is_retired.cmp(&b.is_retired)));
        for (number, (run, version)) in (0..).zip(&versions) {
            runs[*run].numbers.insert(version.place.1, number);
        }
        Ok(Self { ledger, versions: versions.into_iter().map(|(_, version)| version).collect(), runs })
    }

    /// Slices must have at least so many.
    pub fn bits(&self) -> u32 {
        self.runs.iter().map(|open| open.run.bits.max(Slice::bits_for(open.run.entries))).max().unwrap_or(0)
    }

    pub fn version_of(&self, entry: Entry) -> &RankedVersion {
        &self.versions[entry.version() as usize]
    }

    /// The entries of the runs that `is_wanted` picks, in order. Slices are best asked for in theirs.
    pub async fn read(&mut self, slice: Slice, is_wanted: impl Fn(&Run) -> bool) -> Result<Vec<Entry>> {
        let ledger = self.ledger;
        let read = async |open: &mut OpenRun<'_>| {
            let segment = slice.number >> (slice.bits - open.run.bits);
            if open.segment != segment {
                (open.entries, open.segment) = (open.run.read_segment(ledger, segment).await?.0, segment);
            }
            let renumbered = |entry: &Entry| open.numbers.get(&entry.version()).map(|number| entry.of_version(*number));
            let entries: Option<Vec<Entry>> =
                slice.of(&open.entries, |entry| entry.key()).iter().map(renumbered).collect();
            entries.ok_or_else(|| lost_keys(&ledger.keys_folder().join(&open.run.name), Fault::Service))
        };
        let mut entries = each(self.runs.iter_mut().filter(|open| is_wanted(open.run)), read).await?.concat();
        entries.sort();
        Ok(entries)
    }
}

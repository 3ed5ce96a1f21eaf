//! Compares what a table has from a source with what it should have, and tells compaction from deletion.

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;

use super::source_facts::{FileState, SourceFacts};
use crate::{
    ledger::Record,
    partition::Partition,
    target::{Holding, OutputFile},
};

pub struct Difference {
    has_unlisted: bool,
    has_replaced_file: bool,
    /// How many outputs are gone or replaced.
    pub missing: usize,
    /// The partitions of those that are not there.
    pub vacated: BTreeSet<Partition>,
    /// No file older than this can hold the source's rows.
    since: Timestamp,
}

impl Difference {
    pub fn between(source: &SourceFacts, expected: &[OutputFile], found: &[Holding]) -> Self {
        let record = source.record();
        let mut unlisted: HashMap<&String, &Holding> = found.iter().map(|holding| (&holding.key, holding)).collect();
        let (mut vacated, mut missing, mut has_replaced_file) = (BTreeSet::new(), 0, false);
        for output in expected {
            match unlisted.remove(&output.key) {
                None if output.is_empty() => continue,
                None => drop(vacated.insert(output.partition())),
                Some(holding) if holding.differs_from(output) => has_replaced_file |= holding.file().is_some(),
                Some(_) => continue,
            }
            missing += 1;
        }
        // An incomplete record lists files that its own load may have replaced, deleted or never written.
        Self {
            has_unlisted: !unlisted.is_empty(),
            has_replaced_file: has_replaced_file && !record.incomplete,
            missing: if record.incomplete { 0 } else { missing },
            vacated,
            since: record
                .published
                .as_ref()
                .or(source.presence.version())
                .map_or(Timestamp::MIN, |version| version.modified),
        }
    }

    /// Whether the source's rows could have been moved into `other`, if that is not as hivedrop wrote it. An Iceberg row
    /// names its source, wherever it lies.
    pub fn could_be_in(&self, other: &Holding) -> bool {
        other.file().is_some()
            && !other.is_empty()
            && self.vacated.contains(&other.partition)
            && other.modified >= self.since
    }

    pub fn summary(&self, could_be_in_others_files: bool) -> FileState {
        if could_be_in_others_files || self.has_replaced_file {
            FileState::Compacted
        } else if self.has_unlisted {
            FileState::Unlisted
        } else if self.missing > 0 {
            FileState::Missing
        } else {
            FileState::AsRecorded
        }
    }
}

/// Whether a file whose name looks like ours is as its source's record has it. Other writers use such names too.
pub fn is_vouched_for(holding: &Holding, record: &Record) -> bool {
    let is_listed = || record.outputs.iter().any(|output| output.key == holding.key && !holding.differs_from(output));
    record.source.is_some() && (record.incomplete || holding.file().is_none() || is_listed())
}

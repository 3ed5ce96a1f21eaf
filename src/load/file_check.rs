//! Compares a source's files with its record, and tells compaction from deletion.

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;

use super::{
    decide::Files,
    ledger::{Ledger, LedgerRecord},
};
use crate::{
    error::Result,
    partition::Partition,
    store::Version,
    target::{CatalogTable, TableFile},
};

pub struct Difference {
    has_unlisted: bool,
    has_replaced: bool,
    /// How many are gone or replaced.
    pub missing: usize,
    /// The partitions of those that are not there.
    pub vacated: BTreeSet<Partition>,
    /// No file older than this can hold the source's rows.
    since: Timestamp,
}

impl Difference {
    /// `version` is the source's, if it exists.
    pub fn between(
        table: &dyn CatalogTable,
        record: &LedgerRecord,
        files: &[TableFile],
        version: Option<&Version>,
    ) -> Self {
        let mut unlisted: HashMap<&str, &TableFile> = files.iter().map(|file| (file.key.as_str(), file)).collect();
        let mut vacated = BTreeSet::new();
        let mut gone = 0;
        let mut replaced = 0;
        for output in &record.outputs {
            match unlisted.remove(output.key.as_str()) {
                None => {
                    gone += 1;
                    vacated.extend((!table.finds_moved_rows()).then(|| table.partition_of(&output.key)));
                }
                Some(file) if file.differs_from(output) => replaced += 1,
                Some(_) => {}
            }
        }
        // An incomplete record lists files that its own load may have replaced, deleted or never written.
        Self {
            has_unlisted: !unlisted.is_empty(),
            has_replaced: replaced > 0 && !record.incomplete && !table.finds_moved_rows(),
            missing: if record.incomplete { 0 } else { gone + replaced },
            vacated,
            since: record.published.as_ref().or(version).map_or(Timestamp::MIN, |version| version.modified),
        }
    }

    /// Whether the source's rows could have been moved into `file`, if it is not as hivedrop wrote it.
    pub fn could_be_in(&self, file: &TableFile) -> bool {
        self.vacated.contains(&file.partition) && file.version.size > 0 && file.version.modified >= self.since
    }

    pub fn summary(&self, could_be_in_others_files: bool) -> Files {
        if could_be_in_others_files || self.has_replaced {
            Files::Compacted
        } else if self.has_unlisted {
            Files::Unlisted
        } else if self.missing > 0 {
            Files::Missing
        } else {
            Files::AsRecorded
        }
    }
}

/// Whether a file whose name looks like ours is as its source's record has it. Other writers use such names too.
pub fn is_vouched_for(file: &TableFile, record: &LedgerRecord) -> bool {
    // An Iceberg row names its source, wherever it lies.
    let is_listed = || {
        file.commit.is_some()
            || record.outputs.iter().any(|output| output.key == file.key && !file.differs_from(output))
    };
    record.source.is_some() && (record.incomplete || is_listed())
}

/// Asks after each file that a record lists, and any of `suspects`. Returns those that exist.
pub async fn check(
    table: &dyn CatalogTable,
    ledger: &Ledger<'_>,
    record: &LedgerRecord,
    suspects: &[String],
    version: Option<&Version>,
) -> Result<(Vec<TableFile>, Files)> {
    let keys: BTreeSet<&str> =
        record.outputs.iter().map(|output| &output.key).chain(suspects).map(String::as_str).collect();
    let files = table.find(&Vec::from_iter(keys)).await?;
    let difference = Difference::between(table, record, &files, version);
    for neighbour in table.files_in(&difference.vacated).await?.iter().filter(|file| difference.could_be_in(file)) {
        let its_record = match &neighbour.owner {
            Some(owner) => ledger.record(&ledger.record_uri_by_hash(owner)).await?,
            None => None,
        };
        if !its_record.is_some_and(|found| is_vouched_for(neighbour, &found.value)) {
            return Ok((files, difference.summary(true)));
        }
    }
    Ok((files, difference.summary(false)))
}

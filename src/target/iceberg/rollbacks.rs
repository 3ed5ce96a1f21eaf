//! Finds the commits that a rollback has undone. Compaction can hide that from the files, but not from the snapshots' lineage.

use std::collections::BTreeSet;

use iceberg::spec::TableMetadata;

use crate::target::holding::Rollback;

/// The gaps in the sequence numbers of the current snapshot's ancestors, as far back as those are kept.
pub fn find(metadata: &TableMetadata) -> BTreeSet<Rollback> {
    let parent = |id: Option<i64>| metadata.snapshot_by_id(id?);
    let lineage = std::iter::successors(metadata.current_snapshot(), |snapshot| parent(snapshot.parent_snapshot_id()));
    let mut later = metadata.next_sequence_number();
    let mut gaps = BTreeSet::new();
    for sequence in lineage.take(metadata.snapshots().len()).map(|snapshot| snapshot.sequence_number()) {
        if sequence + 1 < later {
            gaps.insert(Rollback { table_uuid: metadata.uuid().to_string(), first: sequence + 1, last: later - 1 });
        }
        later = sequence;
    }
    gaps
}

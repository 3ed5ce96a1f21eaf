//! Tells when compaction and snapshot expiry, which are left to Athena and Glue, are overdue.

use iceberg::spec::{Operation, TableMetadata};

/// Athena keeps five days of snapshots, which at a file a minute is 7,200.
const MAX_SNAPSHOTS: usize = 10_000;
const MAX_SNAPSHOT_DAYS: i64 = 14;
/// Fewer cost too little to matter, however old they are.
const FEW_SNAPSHOTS: usize = 500;
const MAX_FILES_SINCE_COMPACTION: u64 = 1000;
const SMALL_FILE_BYTES: u64 = 16 << 20;
const MAX_DELETE_FILES: u64 = 100;

pub fn overdue(metadata: &TableMetadata) -> Vec<String> {
    let mut warnings = Vec::new();
    let snapshots = metadata.snapshots().len();
    let oldest = metadata.snapshots().map(|snapshot| snapshot.timestamp_ms()).min().unwrap_or(0);
    let days = (metadata.last_updated_ms() - oldest) / 86_400_000;
    if snapshots > MAX_SNAPSHOTS || (snapshots > FEW_SNAPSHOTS && days > MAX_SNAPSHOT_DAYS) {
        warnings.push(format!(
            "{snapshots} snapshots of {days} days slow every commit; run VACUUM, or turn on Glue's snapshot retention"
        ));
    }

    let ancestors = std::iter::successors(metadata.current_snapshot(), |snapshot| {
        metadata.snapshot_by_id(snapshot.parent_snapshot_id()?)
    });
    let figure = |snapshot: &iceberg::spec::SnapshotRef, name| {
        snapshot.summary().additional_properties.get(name).and_then(|count| count.parse().ok()).unwrap_or(0_u64)
    };
    let uncompacted = ancestors.take_while(|snapshot| snapshot.summary().operation != Operation::Replace);
    // One large load into many partitions leaves nothing to join.
    let (commits, files, bytes) = uncompacted.fold((0, 0, 0), |(commits, files, bytes), snapshot| {
        (commits + 1, files + figure(snapshot, "added-data-files"), bytes + figure(snapshot, "added-files-size"))
    });
    let [live_files, deletes] = ["total-data-files", "total-delete-files"]
        .map(|name| metadata.current_snapshot().map_or(0, |snapshot| figure(snapshot, name)));
    let advice = "run OPTIMIZE, or turn on Glue's compaction";
    if commits > 100 && files.min(live_files) >= MAX_FILES_SINCE_COMPACTION && bytes / files < SMALL_FILE_BYTES {
        warnings
            .push(format!("{} small files since the last compaction slow queries; {advice}", files.min(live_files)));
    } else if deletes >= MAX_DELETE_FILES {
        warnings.push(format!("{deletes} delete files slow queries; {advice}"));
    }
    warnings
}

//! Tells when compaction and snapshot expiry, which are left to Athena and Glue, are overdue.

use std::collections::HashMap;

use futures::TryStreamExt;
use iceberg::spec::{ManifestContentType, TableMetadata};

use super::manifests;
use crate::{
    error::Result,
    store::Store,
    table::{TableName, ddl, iceberg_properties::CODEC},
};

/// Athena keeps five days of snapshots, which at a file a minute is 7,200.
const MAX_SNAPSHOTS: usize = 10_000;
const MAX_SNAPSHOT_DAYS: i64 = 14;
/// Fewer cost too little to matter, however old they are.
const FEW_SNAPSHOTS: usize = 500;
const MAX_SMALL_FILES: usize = 1000;
const SMALL_FILE_BYTES: u64 = 16 << 20;
/// By default, Athena's OPTIMIZE skips a partition that has fewer.
const FILES_WORTH_JOINING: usize = 5;
const MAX_DELETE_FILES: usize = 200;

pub async fn overdue(store: &dyn Store, table: &TableName, metadata: &TableMetadata) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    let snapshots = metadata.snapshots().len();
    let oldest = metadata.snapshots().map(|snapshot| snapshot.timestamp_ms()).min().unwrap_or(0);
    let days = (metadata.last_updated_ms() - oldest) / 86_400_000;
    if snapshots > MAX_SNAPSHOTS || (snapshots > FEW_SNAPSHOTS && days > MAX_SNAPSHOT_DAYS) {
        warnings.push(format!(
            "{snapshots} snapshots of {days} days slow every commit; run VACUUM with a shorter vacuum_max_snapshot_age_seconds \
             than that, or turn on Glue's snapshot retention"
        ));
    }

    let set = |property: &str, value: &str| {
        format!("ALTER TABLE {} SET TBLPROPERTIES ('{property}' = '{value}')", ddl::table_name(table))
    };
    let total = |name: &str| {
        let summary = &metadata.current_snapshot()?.summary().additional_properties;
        summary.get(name)?.parse::<usize>().ok()
    };
    if total("total-data-files") >= Some(MAX_SMALL_FILES)
        && let small @ MAX_SMALL_FILES.. = joinable_files(store, metadata).await?
    {
        warnings.push(format!("{small} small files slow queries; run OPTIMIZE, or turn on Glue's compaction"));
    }
    if let Some(deletes @ MAX_DELETE_FILES..) = total("total-delete-files") {
        warnings.push(format!(
            "{deletes} delete files slow queries; run {} and then OPTIMIZE, or turn on Glue's compaction",
            set("optimize_rewrite_delete_file_threshold", "1")
        ));
    }
    if metadata.properties().get(CODEC).is_some_and(|codec| codec.eq_ignore_ascii_case("none")) {
        warnings.push(format!("OPTIMIZE fails on the codec `none`; run {}", set("write_compression", "zstd")));
    }
    Ok(warnings)
}

/// The small files that OPTIMIZE would join.
async fn joinable_files(store: &dyn Store, metadata: &TableMetadata) -> Result<usize> {
    let all = manifests::of_current_snapshot(store, metadata).await?;
    let data = all.iter().filter(|manifest| manifest.content == ManifestContentType::Data);
    let mut by_partition = HashMap::new();
    let mut manifests = std::pin::pin!(manifests::read_each(store, data));
    while let Some(listed) = manifests.try_next().await? {
        for entry in listed.entries.iter().filter(|entry| entry.file.file_size_in_bytes() < SMALL_FILE_BYTES) {
            *by_partition.entry((listed.kind.spec.spec_id(), entry.file.partition().clone())).or_insert(0) += 1;
        }
    }
    Ok(by_partition.into_values().filter(|files| *files >= FILES_WORTH_JOINING).sum())
}

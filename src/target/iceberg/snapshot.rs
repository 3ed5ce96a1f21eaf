//! Builds the snapshot that follows the current one: its manifests, their list and its summary.

use std::collections::HashMap;

use bytes::Bytes;
use iceberg::spec::{DataContentType, DataFile, ManifestFile, Operation, Snapshot, Summary, TableMetadata};

use super::{
    manifests::{self, Draft, Kind},
    merging,
    metadata::unique_name,
    removal::Removed,
};
use crate::{
    error::Result,
    store::Store,
    table::{IcebergLayout, Uri},
};

/// A manifest is held whole, and parsed, while it is written or read.
const MAX_NEW_ENTRIES: usize = 1000;

/// Each total, and its names for what was added and what was removed.
const TOTALS: [[&str; 3]; 6] = [
    ["total-data-files", "added-data-files", "deleted-data-files"],
    ["total-records", "added-records", "deleted-records"],
    ["total-files-size", "added-files-size", "removed-files-size"],
    ["total-delete-files", "added-delete-files", "removed-delete-files"],
    ["total-position-deletes", "added-position-deletes", "removed-position-deletes"],
    ["total-equality-deletes", "added-equality-deletes", "removed-equality-deletes"],
];

/// In the order of `TOTALS`.
#[derive(Default)]
struct Tally([u64; 6]);

impl Tally {
    fn count(&mut self, file: &DataFile) {
        let (rows, bytes) = (file.record_count(), file.file_size_in_bytes());
        let amounts = match file.content_type() {
            DataContentType::Data => [1, rows, bytes, 0, 0, 0],
            DataContentType::PositionDeletes => [0, 0, bytes, 1, rows, 0],
            DataContentType::EqualityDeletes => [0, 0, bytes, 1, 0, rows],
        };
        self.0.iter_mut().zip(amounts).for_each(|(sum, amount)| *sum += amount);
    }
}

/// Returns it with the files that it needs uploaded. `new_files` are the data files that it adds.
pub async fn build(
    store: &dyn Store,
    layout: &IcebergLayout,
    metadata: &TableMetadata,
    mut kept: Vec<ManifestFile>,
    (data_kind, new_files): (&Kind, &[&DataFile]),
    removed: Removed,
) -> Result<(Snapshot, Vec<(Uri, Bytes)>)> {
    let snapshot_id = (super::new_uuid().as_u64_pair().1 >> 2) as i64;
    let draft =
        |kind: &Kind| Draft::new(layout.metadata_folder.join(&format!("{}-m0.avro", unique_name())), kind, snapshot_id);
    // A rival's compaction checks for conflicts only against snapshots that say they remove something.
    let operation = match (removed.is_empty(), new_files.is_empty()) {
        (true, _) => Operation::Append,
        (false, true) => Operation::Delete,
        (false, false) => Operation::Overwrite,
    };
    let [mut added, mut taken_away] = [Tally::default(), Tally::default()];
    let mut by_kind = vec![(data_kind, new_files.to_vec())];
    for (kind, file) in &removed.new_deletes {
        match by_kind.iter_mut().find(|(other, _)| *other == kind) {
            Some((_, files)) => files.push(file),
            None => by_kind.push((kind, vec![file])),
        }
    }
    let mut written = Vec::new();
    for (kind, files) in &by_kind {
        for some in files.chunks(MAX_NEW_ENTRIES) {
            let mut new = draft(kind)?;
            for file in some {
                added.count(file);
                new.add(DataFile::clone(file))?;
            }
            written.push(new.finish().await?);
        }
    }

    kept.retain(|manifest| {
        removed.touched.iter().all(|listed| listed.manifest.manifest_path != manifest.manifest_path)
    });
    let merged = merging::take_mergeable(store, &mut kept).await?;
    for group in removed.touched.into_iter().map(|listed| vec![listed]).chain(merged) {
        let mut rewritten = draft(&group[0].kind)?;
        for entry in group.into_iter().flat_map(|listed| listed.entries) {
            if removed.dropped.contains(entry.file.file_path()) {
                taken_away.count(&entry.file);
                rewritten.remove(entry)?;
            } else {
                rewritten.keep(entry)?;
            }
        }
        written.push(rewritten.finish().await?);
    }

    let (mut all, mut uploads): (Vec<_>, Vec<_>) =
        written.into_iter().map(|(manifest, uri, bytes)| (manifest, (uri, bytes))).unzip();
    all.extend(kept);
    let list = layout.metadata_folder.join(&format!("snap-{snapshot_id}-1-{}.avro", unique_name()));
    let snapshot = Snapshot::builder()
        .with_snapshot_id(snapshot_id)
        .with_parent_snapshot_id(metadata.current_snapshot_id())
        .with_sequence_number(metadata.next_sequence_number())
        .with_timestamp_ms(jiff::Timestamp::now().as_millisecond().max(metadata.last_updated_ms()))
        .with_manifest_list(list.to_string())
        .with_summary(Summary { operation, additional_properties: summary(metadata, &added, &taken_away) })
        .with_schema_id(metadata.current_schema_id())
        .build();
    uploads.push((list, manifests::write_list(&snapshot, all).await?));
    Ok((snapshot, uploads))
}

fn summary(metadata: &TableMetadata, added: &Tally, removed: &Tally) -> HashMap<String, String> {
    let mut summary = HashMap::from([("engine-name".to_owned(), "hivedrop".to_owned())]);
    for (([total, added_name, removed_name], added), removed) in TOTALS.into_iter().zip(added.0).zip(removed.0) {
        let before = match metadata.current_snapshot() {
            Some(parent) => {
                parent.summary().additional_properties.get(total).and_then(|count| count.parse::<u64>().ok())
            }
            None => Some(0),
        };
        let changes = [(added_name, added), (removed_name, removed)].into_iter().filter(|(_, count)| *count > 0);
        let total = before.map(|before| (total, (before + added).saturating_sub(removed)));
        summary.extend(changes.chain(total).map(|(name, count)| (name.to_owned(), count.to_string())));
    }
    summary
}

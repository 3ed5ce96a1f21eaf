//! Chooses small manifests to be written as one, since every query and commit reads the list of them.

use futures::TryStreamExt;
use iceberg::spec::{ManifestContentType, ManifestFile};

use super::manifests::{self, Listed};
use crate::{error::Result, store::Store};

/// Far fewer than Iceberg's Java library waits for, since an upsert's every load reads them all.
const MANIFESTS_TO_MERGE: usize = 10;
/// A larger one is left alone, so that a merge costs the same however large the table is.
const SMALL_BYTES: i64 = 256 << 10;
/// Bounds the memory that one merge takes.
const MAX_MERGED_BYTES: i64 = 4 << 20;

/// Takes them out of `manifests`, in groups that can share a file.
pub async fn take_mergeable(store: &dyn Store, manifests: &mut Vec<ManifestFile>) -> Result<Vec<Vec<Listed>>> {
    let mut groups: Vec<Vec<Listed>> = Vec::new();
    for content in [ManifestContentType::Data, ManifestContentType::Deletes] {
        let is_small = |manifest: &ManifestFile| manifest.content == content && manifest.manifest_length < SMALL_BYTES;
        if manifests.iter().filter(|manifest| is_small(manifest)).count() < MANIFESTS_TO_MERGE {
            continue;
        }
        let mut bytes = 0;
        let taken: Vec<ManifestFile> = manifests
            .extract_if(.., |manifest| {
                bytes += if is_small(manifest) { manifest.manifest_length } else { 0 };
                is_small(manifest) && bytes <= MAX_MERGED_BYTES
            })
            .collect();
        for listed in manifests::read_each(store, taken.iter()).try_collect::<Vec<_>>().await? {
            match groups.iter_mut().find(|group| group[0].kind == listed.kind) {
                Some(group) => group.push(listed),
                None => groups.push(vec![listed]),
            }
        }
    }
    Ok(groups)
}

//! Notes of versions that did not load. No load reads them: a note counts until a record shows that its version was dealt with.

use super::{encoding, layout::Ledger, side_files::Upload};
use crate::{
    error::Result,
    store::{each, list_all, read_whole},
    table::Uri,
    target::naming::path_hash,
};

pub fn address(ledger: &Ledger, upload: &Upload) -> Uri {
    let version = format!("{} {}", upload.source, upload.etag.as_deref().unwrap_or_default());
    ledger.folder.join(&format!("missed/{}.json", path_hash(&version)))
}

pub async fn note(ledger: &Ledger<'_>, upload: &Upload) -> Result<()> {
    ledger.put(&address(ledger, upload), encoding::encode(upload)).await
}

pub async fn all(ledger: &Ledger<'_>) -> Result<Vec<Upload>> {
    let listed = list_all(ledger.store, &ledger.folder.join("missed/")).await?;
    let found = each(&listed, |note| read_whole(ledger.store, &note.uri)).await?;
    listed.iter().zip(found).filter_map(|(note, found)| Some(encoding::decode(&found?.0, &note.uri))).collect()
}

pub async fn forget<'u>(ledger: &Ledger<'_>, uploads: impl IntoIterator<Item = &'u Upload>) -> Result<()> {
    ledger.delete(uploads.into_iter().map(|upload| address(ledger, upload))).await
}

//! The keys of one version of a source, which the ledger keeps so that they outlive the source and its rows.
//!
//! A file has 12 bytes for each key: big-endian, the 95 bits of its hash, then 1 if its last row was a deletion.

use crate::{
    error::{Error, Result},
    load::ledger::{KeyFile, Ledger},
    row_keys::{KEY_MASK, RowKey},
    store::{Condition, read_whole, with_retries},
};

const ENTRY_BYTES: usize = 12;

/// A key, then its row's number in the source, then whether that row is a deletion. So they sort by key, then row.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeyedRow(u128);

impl KeyedRow {
    pub fn new(key: RowKey, row: u32, is_deletion: bool) -> Self {
        Self(key | u128::from(row) << 1 | u128::from(is_deletion))
    }

    pub fn key(self) -> RowKey {
        self.0 & KEY_MASK
    }

    pub fn row(self) -> u32 {
        (self.0 >> 1) as u32
    }

    pub fn is_deletion(self) -> bool {
        self.0 & 1 == 1
    }
}

pub async fn write(ledger: &Ledger<'_>, file: &KeyFile, rows: &[KeyedRow]) -> Result<()> {
    let mut bytes = Vec::with_capacity(rows.len() * ENTRY_BYTES);
    for row in rows {
        bytes.extend_from_slice(&(row.key() | u128::from(row.is_deletion()) << 32).to_be_bytes()[..ENTRY_BYTES]);
    }
    let (uri, bytes) = (ledger.key_file_uri(&file.name), bytes::Bytes::from(bytes));
    with_retries(|| ledger.store.put(&uri, bytes.clone(), Condition::Always)).await.map(drop)
}

pub async fn count(ledger: &Ledger<'_>, file: &KeyFile) -> Result<usize> {
    let version = ledger.store.head(&ledger.key_file_uri(&file.name)).await?;
    Ok(version.map_or(0, |version| version.size as usize / ENTRY_BYTES))
}

/// Rows' numbers are not stored.
pub struct StoredKeys(bytes::Bytes);

impl StoredKeys {
    pub async fn read(ledger: &Ledger<'_>, file: &KeyFile) -> Result<Self> {
        let uri = ledger.key_file_uri(&file.name);
        match read_whole(ledger.store, &uri).await? {
            Some((bytes, _)) if bytes.len() % ENTRY_BYTES == 0 => Ok(Self(bytes)),
            _ => Err(Error::service(format!(
                "{uri}, in the ledger, is missing or damaged; if that lasts, delete the table's ledger, then run `hivedrop load`, which says what that risks"
            ))),
        }
    }

    pub fn rows(&self) -> impl ExactSizeIterator<Item = KeyedRow> {
        self.0.chunks_exact(ENTRY_BYTES).map(|entry| {
            let mut bytes = [0; 16];
            bytes[..ENTRY_BYTES].copy_from_slice(entry);
            let entry = u128::from_be_bytes(bytes);
            KeyedRow::new(entry & KEY_MASK, 0, entry >> 32 & 1 == 1)
        })
    }
}

//! Reads the footer of one of a table's Parquet files.

use std::ops::Range;

use bytes::Bytes;
use parquet::file::metadata::ParquetMetaData;

use crate::{
    error::Result,
    read::parquet::footer,
    store::{Store, with_retries},
    table::Uri,
};

/// Holds nearly any footer, and many small files whole, so that one call is enough.
const ENDING_BYTES: u64 = 64 << 10;

/// With the last bytes of the file, which were fetched for it. Fails with `Fault::Changed` if the file is gone.
pub async fn fetch(store: &dyn Store, uri: &Uri, size: u64, etag: Option<&str>) -> Result<(ParquetMetaData, Bytes)> {
    let last = |bytes: u64| fetch_range(store, uri, size.saturating_sub(bytes)..size, etag);
    let mut ending = last(ENDING_BYTES).await?;
    let length = footer::length(&ending)?;
    if length > ending.len() {
        ending = last(length as u64).await?;
    }
    Ok((footer::metadata(&ending)?, ending))
}

pub async fn fetch_range(store: &dyn Store, uri: &Uri, range: Range<u64>, etag: Option<&str>) -> Result<Bytes> {
    if range.is_empty() { Ok(Bytes::new()) } else { with_retries(|| store.get_range(uri, range.clone(), etag)).await }
}

//! The files of the tables that a query reads whole.

use crate::{
    error::{Error, Result},
    read::Input,
    table::TableName,
};

#[derive(Clone, Debug)]
pub struct LookupFile {
    pub table: TableName,
    pub input: Input,
    pub bytes: bytes::Bytes,
}

/// All of a query's lookup files together. They are held in memory.
const MAX_LOOKUP_BYTES: u64 = 64 << 20;

pub fn check_lookup_size(bytes: u64) -> Result<()> {
    if bytes <= MAX_LOOKUP_BYTES {
        return Ok(());
    }
    Err(Error::usage(format!(
        "the query's lookups are {} MiB of files, above the limit of {} MiB; make them smaller, or join them in Athena",
        bytes.div_ceil(1 << 20),
        MAX_LOOKUP_BYTES >> 20
    )))
}

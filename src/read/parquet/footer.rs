//! What a Parquet file's footer tells of its columns.

use std::fs::File;

use bytes::Bytes;
use parquet::{
    arrow::parquet_to_arrow_schema,
    file::{
        metadata::{ColumnChunkMetaData, FooterTail, ParquetMetaData, ParquetMetaDataReader},
        reader::{ChunkReader, Length},
    },
};

use super::{damage::guarded, depth};
use crate::{
    error::Result,
    table::{StoredColumn, Type},
};

/// The footer's length, and Parquet's mark.
const TAIL_BYTES: usize = 8;

/// Given some last bytes of a file, how many of them are its footer.
pub fn length(ending: &[u8]) -> Result<usize> {
    let tail = guarded(|| ending.last_chunk::<TAIL_BYTES>().ok_or("it is too short"))?;
    Ok(guarded(|| FooterTail::try_new(tail))?.metadata_length() + TAIL_BYTES)
}

pub(super) fn of_file(file: &File) -> Result<Bytes> {
    let ending = |bytes: usize| {
        let start = guarded(|| file.len().checked_sub(bytes as u64).ok_or("it is too short"))?;
        guarded(|| file.get_bytes(start, bytes))
    };
    ending(length(&ending(TAIL_BYTES)?)?)
}

/// `ending` holds at least the whole footer.
pub fn metadata(ending: &[u8]) -> Result<ParquetMetaData> {
    let length = length(ending)?;
    let start = guarded(|| ending.len().checked_sub(length).ok_or("its footer is longer than it is"))?;
    depth::check(&ending[start..])?;
    guarded(|| ParquetMetaDataReader::decode_metadata(&ending[start..ending.len() - TAIL_BYTES]))
}

pub fn columns(metadata: &ParquetMetaData) -> Result<Vec<StoredColumn>> {
    let schema = guarded(|| parquet_to_arrow_schema(metadata.file_metadata().schema_descr(), None))?;
    let has_values = |name: &String| {
        let may_have = |chunk: &ColumnChunkMetaData| {
            let nulls = chunk.statistics().and_then(|statistics| statistics.null_count_opt());
            chunk.column_path().parts().first() == Some(name) && nulls != u64::try_from(chunk.num_values()).ok()
        };
        metadata.row_groups().iter().flat_map(|group| group.columns()).any(may_have)
    };
    let columns = schema.fields().iter().map(|field| StoredColumn {
        name: field.name().to_lowercase(),
        ty: Type::stored_as(field.data_type()),
        has_values: has_values(field.name()),
        from: Vec::new(),
    });
    Ok(columns.collect())
}

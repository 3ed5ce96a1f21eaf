//! Reads a few columns of one of the table's files, fetching only their bytes, a row group at a time.

use std::{ops::Range, sync::Arc};

use arrow::array::{ArrayRef, new_null_array};
use bytes::Bytes;
use futures::future::try_join_all;
use iceberg::spec::{DataFile, DataFileFormat};
use parquet::{
    DecodeResult,
    arrow::{ProjectionMask, arrow_reader::ArrowReaderOptions, push_decoder::ParquetPushDecoderBuilder},
    file::metadata::ParquetMetaData,
};

use crate::{
    error::{Error, Fault, Result},
    ports::Store,
    read::parquet::{footer, guarded},
    retry::with_retries,
    table::Uri,
};

/// Holds nearly any footer, and many small files whole.
const ENDING_BYTES: u64 = 64 << 10;
const BATCH_ROWS: usize = 8192;

/// A top-level column. Files that were added from outside Iceberg have no ids, and are read by name.
#[derive(Clone)]
pub struct Wanted {
    pub id: i32,
    pub name: String,
}

pub struct Scan<'a> {
    store: &'a dyn Store,
    uri: Uri,
    size: u64,
    ending: Bytes,
    footer: Arc<ParquetMetaData>,
}

impl<'a> Scan<'a> {
    pub async fn open(store: &'a dyn Store, file: &DataFile) -> Result<Self> {
        if file.file_format() != DataFileFormat::Parquet {
            return Err(Error::usage(format!(
                "the table has {} files, which cannot be searched; rewrite them as Parquet",
                file.file_format()
            )));
        }
        let uri: Uri = file.file_path().parse()?;
        let size = file.file_size_in_bytes();
        let last = |bytes: u64| fetch(store, &uri, size.saturating_sub(bytes)..size);
        let mut ending = last(ENDING_BYTES).await?;
        let length = footer::length(&ending).map_err(blame_table)?;
        if length > ending.len() {
            ending = last(length as u64).await?;
        }
        let footer = footer::metadata(&ending).map_err(blame_table)?.into();
        Ok(Self { store, uri, size, ending, footer })
    }

    /// Gives `visit` the position of each batch's first row, and its columns. One that the file lacks is NULL.
    pub async fn each(&self, wanted: &[Wanted], mut visit: impl FnMut(usize, &[ArrayRef]) -> Result<()>) -> Result<()> {
        let schema = self.footer.file_metadata().schema_descr();
        let root_of = |wanted: &Wanted| {
            schema.root_schema().get_fields().iter().position(|field| match field.get_basic_info() {
                info if info.has_id() => info.id() == wanted.id,
                info => info.name().eq_ignore_ascii_case(&wanted.name),
            })
        };
        let roots: Vec<Option<usize>> = wanted.iter().map(root_of).collect();
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let mut decoder = guarded(|| {
            let builder = ParquetPushDecoderBuilder::try_new_decoder_with_options(Arc::clone(&self.footer), options)?;
            builder
                .with_projection(ProjectionMask::roots(schema, roots.iter().flatten().copied()))
                .with_batch_size(BATCH_ROWS)
                .build()
        })
        .map_err(blame_table)?;
        let mut position = 0;
        loop {
            match guarded(|| decoder.try_decode()).map_err(blame_table)? {
                DecodeResult::NeedsData(ranges) => {
                    let bytes = try_join_all(ranges.iter().map(|range| self.read(range.clone()))).await?;
                    guarded(|| decoder.push_ranges(ranges, bytes)).map_err(blame_table)?;
                }
                DecodeResult::Data(batch) => {
                    let column = |root: &Option<usize>| match root {
                        Some(root) => {
                            Arc::clone(batch.column(roots.iter().flatten().filter(|other| *other < root).count()))
                        }
                        None => new_null_array(&arrow::datatypes::DataType::Utf8, batch.num_rows()),
                    };
                    visit(position, &roots.iter().map(column).collect::<Vec<_>>())?;
                    position += batch.num_rows();
                    // Leases are renewed on this thread.
                    tokio::task::yield_now().await;
                }
                DecodeResult::Finished => return Ok(()),
            }
        }
    }

    async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        match range.start.checked_sub(self.size - self.ending.len() as u64) {
            Some(start) if range.end <= self.size => {
                Ok(self.ending.slice(start as usize..(start + range.end - range.start) as usize))
            }
            _ => fetch(self.store, &self.uri, range).await,
        }
    }
}

async fn fetch(store: &dyn Store, uri: &Uri, range: Range<u64>) -> Result<Bytes> {
    if range.is_empty() { Ok(Bytes::new()) } else { with_retries(|| store.get_range(uri, range.clone(), None)).await }
}

/// The source is not at fault.
fn blame_table(error: Error) -> Error {
    Error::new(Fault::Service, "one of the table's own files cannot be read as Parquet").with_detail(&error.message)
}

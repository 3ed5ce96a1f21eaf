//! Reads a few columns of one of the table's files, fetching only their bytes, a row group at a time.

use std::{collections::BTreeSet, ops::Range, sync::Arc};

use arrow::{
    array::{
        ArrayRef, BinaryArray, BooleanArray, Decimal128Array, Int32Array, Int64Array, StringArray, new_null_array,
    },
    compute::cast,
    datatypes::DataType,
};
use bytes::Bytes;
use futures::future::try_join_all;
use iceberg::spec::{DataFile, DataFileFormat, PartitionSpec, PrimitiveLiteral, Transform};
use parquet::{
    DecodeResult,
    arrow::{ProjectionMask, arrow_reader::ArrowReaderOptions, push_decoder::ParquetPushDecoderBuilder},
    file::metadata::ParquetMetaData,
};

use super::footers;
use crate::{
    error::{Error, Fault, Result},
    read::parquet::guarded,
    store::Store,
    table::Uri,
};

const BATCH_ROWS: usize = 8192;

/// In place of a field id, which a Hive table's columns lack.
pub const BY_NAME: i32 = -1;

/// A top-level column.
#[derive(Clone)]
pub struct Wanted {
    pub id: i32,
    /// Files that were added from outside Iceberg have no ids, and hold it under one of these.
    pub names: Vec<String>,
    /// What it is cast to, since other writers store times in other units.
    pub ty: Option<DataType>,
}

pub struct Scan<'a> {
    store: &'a dyn Store,
    uri: Uri,
    size: u64,
    ending: Bytes,
    footer: Arc<ParquetMetaData>,
    /// By field id, the columns that partition the file, which it need not hold if it was added from outside.
    partition_values: Vec<(i32, PrimitiveLiteral)>,
}

impl<'a> Scan<'a> {
    pub async fn open(store: &'a dyn Store, spec: &PartitionSpec, file: &DataFile) -> Result<Self> {
        if file.file_format() != DataFileFormat::Parquet {
            return Err(Error::usage(format!(
                "the table has {} files, which cannot be searched; rewrite them as Parquet",
                file.file_format()
            )));
        }
        let as_it_is = spec
            .fields()
            .iter()
            .zip(file.partition().iter())
            .filter(|(field, _)| field.transform == Transform::Identity);
        let partition_values =
            as_it_is.filter_map(|(field, value)| Some((field.source_id, value?.as_primitive_literal()?))).collect();
        Ok(Self { partition_values, ..Self::at(store, file.file_path().parse()?, file.file_size_in_bytes()).await? })
    }

    pub async fn at(store: &'a dyn Store, uri: Uri, size: u64) -> Result<Self> {
        let unreadable = |error: Error| if error.fault == Fault::Data { blame_table(error) } else { error };
        let (footer, ending) = footers::fetch(store, &uri, size, None).await.map_err(unreadable)?;
        Ok(Self { store, uri, size, ending, footer: footer.into(), partition_values: Vec::new() })
    }

    /// Gives `visit` the position of each batch's first row, and its columns.
    pub async fn each(&self, wanted: &[Wanted], mut visit: impl FnMut(usize, &[ArrayRef]) -> Result<()>) -> Result<()> {
        let schema = self.footer.file_metadata().schema_descr();
        let root_of = |wanted: &Wanted| {
            schema.root_schema().get_fields().iter().position(|field| match field.get_basic_info() {
                info if info.has_id() && wanted.id != BY_NAME => info.id() == wanted.id,
                info => wanted.names.iter().any(|name| info.name().eq_ignore_ascii_case(name)),
            })
        };
        let roots: Vec<Option<usize>> = wanted.iter().map(root_of).collect();
        let read: BTreeSet<usize> = roots.iter().flatten().copied().collect();
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let mut decoder = guarded(|| {
            let builder = ParquetPushDecoderBuilder::try_new_decoder_with_options(Arc::clone(&self.footer), options)?;
            builder
                .with_projection(ProjectionMask::roots(schema, read.iter().copied()))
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
                    let column = |(wanted, root): (&Wanted, &Option<usize>)| {
                        let found = match root {
                            Some(root) => Arc::clone(batch.column(read.range(..root).count())),
                            None => self.absent(wanted, batch.num_rows())?,
                        };
                        Ok(cast(&found, wanted.ty.as_ref().unwrap_or(found.data_type()))?)
                    };
                    visit(position, &wanted.iter().zip(&roots).map(column).collect::<Result<Vec<_>>>()?)?;
                    position += batch.num_rows();
                    // Leases are renewed on this thread.
                    tokio::task::yield_now().await;
                }
                DecodeResult::Finished => return Ok(()),
            }
        }
    }

    fn absent(&self, wanted: &Wanted, rows: usize) -> Result<ArrayRef> {
        let value = self.partition_values.iter().find(|(id, _)| *id == wanted.id).map(|(_, value)| value);
        Ok(match (value, &wanted.ty) {
            (Some(PrimitiveLiteral::Boolean(value)), _) => Arc::new(BooleanArray::from(vec![*value; rows])),
            (Some(PrimitiveLiteral::Int(value)), _) => Arc::new(Int32Array::from_value(*value, rows)),
            (Some(PrimitiveLiteral::Long(value)), _) => Arc::new(Int64Array::from_value(*value, rows)),
            (Some(PrimitiveLiteral::String(value)), _) => Arc::new(StringArray::new_repeated(value, rows)),
            (Some(PrimitiveLiteral::Binary(value)), _) => Arc::new(BinaryArray::new_repeated(value, rows)),
            (
                Some(PrimitiveLiteral::Int128(value)),
                Some(DataType::Decimal32(_, scale) | DataType::Decimal64(_, scale) | DataType::Decimal128(_, scale)),
            ) => Arc::new(Decimal128Array::from_value(*value, rows).with_precision_and_scale(38, *scale)?),
            _ => new_null_array(wanted.ty.as_ref().unwrap_or(&DataType::Utf8), rows),
        })
    }

    async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        match range.start.checked_sub(self.size - self.ending.len() as u64) {
            Some(start) if range.end <= self.size => {
                Ok(self.ending.slice(start as usize..(start + range.end - range.start) as usize))
            }
            _ => footers::fetch_range(self.store, &self.uri, range, None).await,
        }
    }
}

/// The source is not at fault.
fn blame_table(error: Error) -> Error {
    Error::new(Fault::Service, "one of the table's own files cannot be read as Parquet").with_detail(&error.message)
}

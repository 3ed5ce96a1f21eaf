//! Reads some fields of one row group, a batch at a time.
//!
//! A reader holds a page and a dictionary of every column. Where those would not fit together, flat columns are read
//! one after another first, and wait in the spool.

use std::{collections::BTreeMap, fs::File, vec};

use arrow::{
    array::{ArrayRef, RecordBatch},
    compute::cast,
    datatypes::DataType,
};
use parquet::arrow::{
    ProjectionMask,
    arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder},
};
use parquet::file::metadata::RowGroupMetaData;

use super::damage::{damaged, guarded};
use crate::{
    error::Result,
    memory::{Blob, Budget, packed, too_little_memory},
    read::columnar::batch_weight,
};

/// A dictionary and a page, as most writers size them.
const USUAL_BYTES_PER_COLUMN: usize = 3 << 20;

pub struct RowGroup {
    live_fields: Vec<usize>,
    live: ParquetRecordBatchReader,
    set_aside: Vec<(Vec<usize>, vec::IntoIter<Blob>)>,
}

impl RowGroup {
    /// `fields` are in order.
    pub fn open(
        file: &File,
        metadata: &ArrowReaderMetadata,
        index: usize,
        fields: &[usize],
        rows: usize,
        budget: &Budget,
    ) -> Result<Self> {
        let reader = |fields: &[usize]| {
            guarded(|| {
                ParquetRecordBatchReaderBuilder::new_with_metadata(file.try_clone()?, metadata.clone())
                    .with_projection(ProjectionMask::roots(metadata.parquet_schema(), fields.iter().copied()))
                    .with_row_groups(vec![index])
                    .with_batch_size(rows)
                    .build()
            })
        };
        let field_sizes = |group: &RowGroupMetaData, most_per_column: usize| {
            let mut sizes = vec![0_usize; metadata.schema().fields().len()];
            for (leaf, chunk) in group.columns().iter().enumerate() {
                let size = usize::try_from(chunk.uncompressed_size()).unwrap_or(0);
                sizes[metadata.parquet_schema().get_column_root_idx(leaf)] += size.min(most_per_column);
            }
            sizes
        };
        let groups = metadata.metadata().row_groups();
        let sizes = field_sizes(&groups[index], u32::MAX as usize);
        let allowance = budget.ceiling.0 / 4;
        let total = |sizes: &[usize], fields: &[usize]| fields.iter().map(|field| sizes[*field]).sum::<usize>();
        let fits = total(&sizes, fields) <= allowance;
        let (live_fields, mut flat): (Vec<usize>, Vec<usize>) =
            fields.iter().partition(|field| fits || metadata.schema().field(**field).data_type().is_nested());
        let needed = |group| 2 * total(&field_sizes(group, USUAL_BYTES_PER_COLUMN), &live_fields);
        if !budget.ceiling.allows(needed(&groups[index])) {
            let largest = groups.iter().map(needed).max().unwrap_or(0);
            return Err(too_little_memory(largest, "the nested columns of a row group"));
        }

        let mut set_aside = Vec::new();
        while !flat.is_empty() {
            let count = (1..flat.len()).find(|count| total(&sizes, &flat[..=*count]) > allowance).unwrap_or(flat.len());
            let some: Vec<usize> = flat.drain(..count).collect();
            let blobs = pack_all(reader(&some)?, budget)?;
            set_aside.push((some, blobs.into_iter()));
        }
        Ok(Self { live: reader(&live_fields)?, live_fields, set_aside })
    }

    pub fn next(&mut self) -> Result<Option<RecordBatch>> {
        let live = guarded(|| self.live.next().transpose())?;
        let Some(live) = live.as_ref().filter(|_| !self.set_aside.is_empty()) else { return Ok(live) };
        let mut arrays: BTreeMap<usize, ArrayRef> =
            self.live_fields.iter().copied().zip(live.columns().to_vec()).collect();
        for (fields, blobs) in &mut self.set_aside {
            let blob = blobs.next().ok_or_else(|| damaged("its columns have different lengths"))?;
            arrays.extend(fields.iter().copied().zip(packed::unpack(&blob.read()?)?.0.columns().to_vec()));
        }
        RecordBatch::try_from_iter(arrays.into_values().map(|array| ("", array))).map(Some).map_err(damaged)
    }
}

fn pack_all(mut reader: ParquetRecordBatchReader, budget: &Budget) -> Result<Vec<Blob>> {
    // A view would take its whole page along.
    let without_views = |array: &ArrayRef| match array.data_type() {
        DataType::Utf8View => cast(array, &DataType::Utf8),
        DataType::BinaryView => cast(array, &DataType::Binary),
        _ => Ok(array.clone()),
    };
    let mut blobs = Vec::new();
    while let Some(batch) = guarded(|| reader.next().transpose())? {
        budget.ceiling.ensure(4 * batch_weight(&batch), || "the long values of a row group".into())?;
        let arrays = batch.columns().iter().map(without_views).collect::<Result<Vec<_>, _>>()?;
        let batch = RecordBatch::try_from_iter(arrays.into_iter().map(|array| ("", array)))?;
        blobs.push(budget.spool.put(packed::pack(&batch)?)?);
    }
    Ok(blobs)
}

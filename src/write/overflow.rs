//! Rows of partitions that have no open file yet, packed for the spool.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, RecordBatch, UInt64Array},
    compute::interleave,
    datatypes::{DataType, Field, Schema, UInt64Type},
};

use super::output::Piece;
use crate::{error::Result, memory::packed};

/// One batch of the stored columns, sorted by output, with each row's output as a last column.
pub fn pack(schema: &Schema, mut pieces: Vec<Piece>) -> Result<Vec<u8>> {
    let mut batches: Vec<&[ArrayRef]> = pieces.iter().map(|piece| piece.arrays).collect();
    batches.dedup_by_key(|arrays| arrays.as_ptr());
    pieces.sort_by_key(|piece| piece.output);
    let mut cells = Vec::new();
    for piece in &pieces {
        let batch = batches.iter().position(|arrays| arrays.as_ptr() == piece.arrays.as_ptr()).unwrap_or_default();
        cells.extend(piece.rows.iter().map(|row| (batch, *row as usize)));
    }
    let gather = |column: usize| {
        interleave(&batches.iter().map(|arrays| arrays[column].as_ref()).collect::<Vec<&dyn Array>>(), &cells)
    };
    let mut arrays = (0..schema.fields().len()).map(gather).collect::<Result<Vec<_>, _>>()?;
    let outputs = pieces.iter().flat_map(|piece| std::iter::repeat_n(piece.output as u64, piece.rows.len()));
    arrays.push(Arc::new(UInt64Array::from_iter_values(outputs)));

    let fields = schema.fields().iter().cloned().chain([Arc::new(Field::new("", DataType::UInt64, false))]);
    let batch = RecordBatch::try_new(Arc::new(Schema::new(fields.collect::<Vec<_>>())), arrays)?;
    packed::pack(&batch)
}

pub struct Unpacked {
    batch: RecordBatch,
    rows: Vec<u32>,
    pub bytes: usize,
}

pub fn unpack(blob: &[u8]) -> Result<Unpacked> {
    let (batch, bytes) = packed::unpack(blob)?;
    Ok(Unpacked { rows: (0..batch.num_rows() as u32).collect(), batch, bytes })
}

impl Unpacked {
    pub fn pieces(&self) -> impl Iterator<Item = Piece<'_>> {
        let arrays = self.batch.columns();
        let outputs = arrays[arrays.len() - 1].as_primitive::<UInt64Type>().values();
        let runs = self.rows.chunk_by(|a, b| outputs[*a as usize] == outputs[*b as usize]);
        runs.map(|rows| Piece { output: outputs[rows[0] as usize] as usize, arrays, rows })
    }
}

//! The rows that a query reads: the arriving file's, and each lookup's.

use std::{collections::HashMap, sync::Arc};

use arrow::{
    array::{ArrayRef, RecordBatch, UInt32Array, new_null_array},
    compute::{cast, take, take_record_batch},
    datatypes::{DataType, Field, Fields, Schema, SchemaRef},
};
use datafusion::{
    error::DataFusionError,
    execution::{SendableRecordBatchStream, TaskContext},
    physical_plan::{stream::RecordBatchStreamAdapter, streaming::PartitionStream},
};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::scalar::BATCH_ROWS;
use crate::{
    error::{Error, Result},
    memory::{Blob, packed},
    read::batch::Batch,
    table::{Column, Type},
};

pub enum Supply {
    Held(Vec<RecordBatch>),
    Spooled(Vec<Arc<Blob>>),
    Live(mpsc::Receiver<RecordBatch>),
}

/// One file's supplies, by the numbers of their tables. They come after planning, which tells what columns are needed.
#[derive(Default)]
pub struct Supplies(Mutex<HashMap<usize, Supply>>);

impl Supplies {
    pub fn set(&self, rows: &Rows, supply: Supply) {
        self.0.lock().insert(rows.number, supply);
    }
}

/// A table as a plan sees it.
#[derive(Debug)]
pub struct Rows {
    number: usize,
    schema: SchemaRef,
}

impl Rows {
    pub fn new(number: usize, columns: &[Column]) -> Arc<Self> {
        let field = |column: &Column| match column.ty {
            // An expression's decimals all have one width.
            Type::Decimal { precision, scale } => {
                Arc::new(Field::new(&column.name, DataType::Decimal128(precision, scale as i8), true))
            }
            _ => column.ty.field(&column.name),
        };
        Arc::new(Self { schema: Schema::new(columns.iter().map(field).collect::<Fields>()).into(), number })
    }

    /// Takes the good rows out of `batch`, leaving its counts and bad rows.
    pub fn good_rows(&self, batch: &mut Batch) -> Result<Option<RecordBatch>> {
        let (arrays, good) = (std::mem::take(&mut batch.arrays), std::mem::take(&mut batch.grouping).rows);
        if good.is_empty() {
            return Ok(None);
        }
        let good = UInt32Array::from(good);
        let column = |(array, field): (&ArrayRef, &Arc<Field>)| match array.len() {
            all if all == array.null_count() => Ok(new_null_array(field.data_type(), good.len())),
            all if all == good.len() => cast(array, field.data_type()),
            _ => cast(&take(array, &good, None)?, field.data_type()),
        };
        let arrays = arrays.iter().zip(self.schema.fields()).map(column).collect::<Result<_, _>>()?;
        Ok(Some(RecordBatch::try_new(self.schema.clone(), arrays)?))
    }
}

impl PartitionStream for Rows {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, task: Arc<TaskContext>) -> SendableRecordBatchStream {
        let supplies = task.session_config().get_extension::<Supplies>().unwrap_or_default();
        let mut supplies = supplies.0.lock();
        let batches = match supplies.get(&self.number) {
            Some(Supply::Held(batches)) => stream::iter(batches.clone()).map(Ok).boxed(),
            Some(Supply::Spooled(blobs)) => {
                stream::iter(blobs.clone()).map(|blob| Ok(packed::unpack(&blob.read()?)?.0)).boxed()
            }
            _ => match supplies.remove(&self.number) {
                Some(Supply::Live(mut receiver)) => {
                    stream::poll_fn(move |context| receiver.poll_recv(context)).map(Ok).boxed()
                }
                _ => stream::iter([Err(Error::service("the query needs more memory to read the file only once"))])
                    .boxed(),
            },
        };
        let batches = batches
            .map(|batch| pieces(&batch?))
            .map_ok(|pieces| stream::iter(pieces).map(Ok::<_, Error>))
            .try_flatten();
        let batches = batches.map(|batch| batch.map_err(|error| DataFusionError::External(error.into())));
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches))
    }
}

/// Copies, since DataFusion counts a slice as the whole of its batch: a join would seem to pass its memory, and a sort
/// would spill many small files.
pub fn pieces(batch: &RecordBatch) -> Result<Vec<RecordBatch>> {
    if batch.num_rows() <= BATCH_ROWS {
        return Ok(vec![batch.clone()]);
    }
    let rows = batch.num_rows() as u32;
    let piece = |start: u32| {
        take_record_batch(batch, &UInt32Array::from_iter_values(start..rows.min(start + BATCH_ROWS as u32)))
    };
    Ok((0..rows).step_by(BATCH_ROWS).map(piece).collect::<Result<_, _>>()?)
}

//! The rows that a query reads: the arriving file's, and each lookup's.

use std::{collections::BTreeSet, fmt, sync::Arc};

use arrow::{
    array::{ArrayRef, RecordBatch, UInt32Array, new_null_array},
    compute::{cast, take},
    datatypes::{DataType, Field, Fields, Schema, SchemaRef},
};
use datafusion::{
    error::DataFusionError,
    execution::{SendableRecordBatchStream, TaskContext},
    physical_plan::{stream::RecordBatchStreamAdapter, streaming::PartitionStream},
};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::plan::Plan;
use crate::{
    convert::{
        Budget, LookupFile,
        batch::{Batch, Settler},
        binding::{Binding, Feed, Wants},
        columnar::weight,
        packed,
        source::Opened,
        spool::Blob,
    },
    error::{Error, Fault, Result},
    table::{Column, Lookup, Query, Type, ddl},
};

/// The least that the lookups' rows may take, however small the budget.
const MIN_LOOKUP_MEMORY: usize = 64 << 20;
/// What a join's hash table takes for each row, with room to spare.
const JOIN_BYTES_PER_ROW: usize = 64;

pub enum Supply {
    Held(Vec<RecordBatch>),
    Spooled(Vec<Arc<Blob>>),
    Live(mpsc::Receiver<RecordBatch>),
}

/// A table's rows. They are supplied after planning, which tells what columns are needed.
pub struct Rows {
    schema: SchemaRef,
    supply: Mutex<Option<Supply>>,
}

impl Rows {
    pub fn new(columns: &[Column]) -> Arc<Self> {
        let field = |column: &Column| match column.ty {
            // DataFusion's arithmetic would overflow the narrow decimals.
            Type::Decimal { precision, scale } => {
                Arc::new(Field::new(&column.name, DataType::Decimal128(precision, scale as i8), true))
            }
            _ => column.ty.field(&column.name),
        };
        Arc::new(Self {
            schema: Schema::new(columns.iter().map(field).collect::<Fields>()).into(),
            supply: None.into(),
        })
    }

    pub fn supply(&self, supply: Supply) {
        *self.supply.lock() = Some(supply);
    }

    /// Takes the good rows out of `batch`, leaving its counts and bad rows.
    pub fn good_rows(&self, batch: &mut Batch) -> Result<Option<RecordBatch>> {
        let (arrays, good) = (std::mem::take(&mut batch.arrays), std::mem::take(&mut batch.grouping).rows);
        if good.is_empty() {
            return Ok(None);
        }
        let good = UInt32Array::from(good);
        let column = |(array, field): (&ArrayRef, &Arc<Field>)| match array.len() == good.len() {
            true => cast(array, field.data_type()),
            false => cast(&take(array, &good, None)?, field.data_type()),
        };
        let arrays = arrays.iter().zip(self.schema.fields()).map(column).collect::<Result<_, _>>()?;
        Ok(Some(RecordBatch::try_new(self.schema.clone(), arrays)?))
    }
}

impl fmt::Debug for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Rows")
    }
}

impl PartitionStream for Rows {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let supply = &mut *self.supply.lock();
        let batches = match supply {
            Some(Supply::Held(batches)) => stream::iter(batches.clone()).map(Ok).boxed(),
            Some(Supply::Spooled(blobs)) => {
                stream::iter(blobs.clone()).map(|blob| Ok(packed::unpack(&blob.read()?)?.0)).boxed()
            }
            _ => match supply.take() {
                Some(Supply::Live(mut receiver)) => {
                    stream::poll_fn(move |context| receiver.poll_recv(context)).map(Ok).boxed()
                }
                _ => stream::iter([Err(Error::service("the query needs more memory to read the file only once"))])
                    .boxed(),
            },
        };
        let batches = batches.map(|batch| batch.map_err(|error| DataFusionError::External(error.into())));
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches))
    }
}

/// For rows that go to a query, and so to no partition yet.
pub fn settler(rejects_room: usize) -> Settler<'static> {
    Settler { partition_keys: &[], folder_room: 0, rejects_room }
}

/// Makes the fields that a query never looks at into extras, which are not parsed and cannot be bad.
pub fn read_only_used(binding: &mut Binding, columns: &[Column], used: &BTreeSet<usize>) {
    let origin = |index: &usize| if let Feed::Derived(_, of) = binding.feeds[*index] { of } else { *index };
    let needed: BTreeSet<usize> = used.iter().map(origin).chain(used.iter().copied()).collect();
    let is_rescuing = needed.iter().any(|index| matches!(binding.feeds[*index], Feed::Extra));
    for (index, column) in columns.iter().enumerate().filter(|(index, _)| !needed.contains(index)) {
        let unused =
            std::mem::replace(&mut binding.feeds[index], Feed::Constant(new_null_array(&column.ty.arrow(), 1)));
        binding.extras.extend(unused.field().filter(|_| !is_rescuing).map(|field| (column.name.clone(), field)));
    }
}

/// Reads every lookup, and returns the memory that joining them may take.
pub fn fill_lookups(query: &Query, plan: &Plan, files: &[LookupFile], budget: &Budget) -> Result<usize> {
    let limit = (budget.memory / 4).max(MIN_LOOKUP_MEMORY);
    let (mut bytes, mut row_count) = (0, 0);
    for (lookup, rows) in query.lookups.iter().zip(&plan.lookups) {
        let (used, mut held) = (plan.used_columns(rows), Vec::new());
        let mut hold = |mut batch: Batch| {
            let Some(good) = rows.good_rows(&mut batch)? else { return Ok(()) };
            bytes += good.columns().iter().map(|array| weight(array)).sum::<usize>();
            row_count += good.num_rows();
            held.push(good);
            if bytes + 8 * row_count <= limit {
                return Ok(());
            }
            Err(Error::usage(format!(
                "the lookups' rows pass the limit of {} MiB in memory; make them smaller, or give the function more memory",
                limit >> 20
            )))
        };
        for file in files.iter().filter(|file| file.table == lookup.name) {
            read_lookup_file(lookup, file, &used, budget, &mut hold).map_err(|error| blame(lookup, file, &error))?;
        }
        if held.is_empty() {
            return Err(Error::service(format!(
                "the lookup {} is empty; this file is tried again when one arrives in {}",
                lookup.name, lookup.location
            )));
        }
        rows.supply(Supply::Held(held));
    }
    Ok(2 * bytes + JOIN_BYTES_PER_ROW * row_count)
}

fn read_lookup_file(
    lookup: &Lookup,
    file: &LookupFile,
    used: &BTreeSet<usize>,
    budget: &Budget,
    hold: &mut dyn FnMut(Batch) -> Result<()>,
) -> Result<()> {
    let Lookup { columns, reading, .. } = lookup;
    let wants = Wants::new(&columns.all, columns.first_key, reading, &file.input)?;
    let mut opened = Opened::new(&file.input.key, &file.bytes[..], &wants, budget)?;
    read_only_used(opened.binding(), &columns.all, used);
    let mut batches = opened.into_batches(&columns.all, &reading.spelling, budget)?;
    while let Some(job) = batches.next()? {
        let batch = job(&settler(0))?;
        batch.found.first.clone().map_or_else(|| hold(batch), Err)?;
    }
    Ok(())
}

/// The arriving file is not at fault, so it fails and is not rejected.
fn blame(lookup: &Lookup, file: &LookupFile, error: &Error) -> Error {
    let fix =
        error.fix.as_ref().map(|fix| format!(". Fix: {}", ddl::alter_table(&lookup.name, &fix.property, &fix.value)));
    // A partition's folders are cell values.
    let name = file.input.key.rsplit('/').next().unwrap_or_default();
    let message = format!("in the lookup {}, file {name}: {error}{}", lookup.name, fix.unwrap_or_default());
    let failure = Error::new(if error.fault == Fault::Data { Fault::Service } else { error.fault }, message);
    error.value.iter().fold(failure, Error::with_value)
}

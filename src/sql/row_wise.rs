//! A query that only filters and selects. No row depends on another, so it needs no stream and runs on every thread.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::{
    error::Result as Planned,
    physical_plan::{
        ExecutionPlan,
        coop::CooperativeExec,
        filter::{FilterExec, batch_filter},
        projection::ProjectionExec,
        streaming::StreamingTableExec,
    },
};
use rayon::prelude::*;

use super::{lineage::LINE, plan::Operators, rows::Rows, scalar::BATCH_ROWS, watch::Watch};
use crate::{error::Error, read::columnar::batch_weight};

/// Results may be far larger than their rows. Beyond this, each waits until it is wanted.
const MAX_BYTES_AHEAD: usize = 8 << 20;

pub struct RowWise(Arc<dyn ExecutionPlan>);

/// Some of the file's rows, and what the query made of them once it has run.
pub struct Slice {
    rows: RecordBatch,
    answer: Option<Answer>,
}

pub struct Answer {
    pub rows: Planned<RecordBatch>,
    /// The first failure on each line, with its formula's number.
    pub failures: Vec<(usize, Error)>,
}

impl Slice {
    pub fn all_of(rows: &RecordBatch) -> impl Iterator<Item = Self> {
        let slice = |start| Self { rows: rows.slice(start, BATCH_ROWS.min(rows.num_rows() - start)), answer: None };
        (0..rows.num_rows()).step_by(BATCH_ROWS).map(slice)
    }
}

impl RowWise {
    pub fn of(operators: &Operators, file: &Rows) -> Option<Self> {
        (is_row_wise(&*operators.0) && operators.scans(file).len() == 1).then(|| Self(Arc::clone(&operators.0)))
    }

    pub fn run_ahead(&self, slices: Vec<&mut Slice>) {
        let made = AtomicUsize::new(0);
        slices.into_par_iter().filter(|_| made.load(Relaxed) < MAX_BYTES_AHEAD).for_each(|slice| {
            let answer = slice.answer.insert(self.run(&slice.rows));
            made.fetch_add(answer.rows.as_ref().map_or(0, batch_weight), Relaxed);
        });
    }

    pub fn answer(&self, slice: Slice) -> Answer {
        slice.answer.unwrap_or_else(|| self.run(&slice.rows))
    }

    fn run(&self, rows: &RecordBatch) -> Answer {
        let mut watch = Watch::of(rows.column_by_name(LINE));
        Answer { rows: watch.during(|| apply(&*self.0, rows)), failures: watch.failures }
    }
}

fn is_row_wise(plan: &dyn ExecutionPlan) -> bool {
    let is_step = plan.is::<ProjectionExec>() || plan.is::<FilterExec>() || plan.is::<CooperativeExec>();
    plan.fetch().is_none() && (plan.is::<StreamingTableExec>() || (is_step && is_row_wise(&**plan.children()[0])))
}

fn apply(plan: &dyn ExecutionPlan, file: &RecordBatch) -> Planned<RecordBatch> {
    let projected = |rows: RecordBatch, columns: &Option<Arc<[usize]>>| match columns {
        Some(columns) => Ok(rows.project(columns)?),
        None => Ok(rows),
    };
    if let Some(scan) = plan.downcast_ref::<StreamingTableExec>() {
        return projected(file.clone(), scan.projection());
    }
    let rows = apply(&**plan.children()[0], file)?;
    if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        projected(batch_filter(&rows, filter.predicate())?, filter.projection())
    } else if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        let columns = projection.expr().iter().map(|column| column.expr.evaluate(&rows)?.into_array(rows.num_rows()));
        let options = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
        Ok(RecordBatch::try_new_with_options(plan.schema(), columns.collect::<Planned<_>>()?, &options)?)
    } else {
        Ok(rows)
    }
}

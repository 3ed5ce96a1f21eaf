//! Keeps window functions within the memory. DataFusion holds their rows without counting them, and cannot spill them.

use std::{fmt, sync::Arc};

use arrow::array::RecordBatch;
use datafusion::{
    common::tree_node::{Transformed, TreeNode},
    error::{DataFusionError, Result as Planned},
    execution::{SendableRecordBatchStream, TaskContext},
    physical_plan::{
        DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties,
        stream::RecordBatchStreamAdapter,
        windows::{BoundedWindowAggExec, WindowAggExec},
    },
};
use futures::{StreamExt, TryStreamExt, future::ready, stream};
use parking_lot::Mutex;

use crate::{
    memory::{Ceiling, too_little_memory},
    read::columnar::batch_weight,
};

const BYTES_PER_RESULT: usize = 32;

/// Puts a meter before and after each window.
pub fn metered(plan: Arc<dyn ExecutionPlan>, ceiling: Ceiling) -> Planned<Arc<dyn ExecutionPlan>> {
    let is_window = |node: &Arc<dyn ExecutionPlan>| node.is::<WindowAggExec>() || node.is::<BoundedWindowAggExec>();
    let mut windows = 0;
    plan.exists(|node| {
        windows += usize::from(is_window(node));
        Ok(false)
    })?;
    let with_meters = plan.transform_up(|node| {
        if !is_window(&node) {
            return Ok(Transformed::no(node));
        }
        let input = Arc::clone(node.children()[0]);
        let results = node.schema().fields().len() - input.schema().fields().len();
        let held = Arc::new(Mutex::new(Held { ceiling: ceiling.0, windows, results, ..Held::default() }));
        let before = Arc::new(Meter { input, held: Arc::clone(&held), is_before: true });
        let input = node.with_new_children(vec![before])?;
        Ok(Transformed::yes(Arc::new(Meter { input, held, is_before: false }) as Arc<dyn ExecutionPlan>))
    });
    Ok(with_meters?.data)
}

/// What has gone into one window, and what has come out.
#[derive(Debug, Default)]
struct Held {
    ceiling: usize,
    /// How many the query has.
    windows: usize,
    results: usize,
    bytes_in: usize,
    rows_in: usize,
    rows_out: usize,
    has_overflowed: bool,
}

impl Held {
    /// False once they do not fit. The rest are then only counted, so that the memory which is asked for will do.
    fn admit(&mut self, batch: &RecordBatch) -> bool {
        // Each window joins the rows into a batch of its own.
        self.bytes_in += (1 + self.windows) * batch_weight(batch) + BYTES_PER_RESULT * self.results * batch.num_rows();
        self.rows_in += batch.num_rows();
        self.has_overflowed |= self.bytes_in / self.rows_in.max(1) * (self.rows_in - self.rows_out) > self.ceiling;
        !self.has_overflowed
    }

    fn refusal(&self) -> Option<DataFusionError> {
        let what = format!("the {} rows of a window function, which cannot wait on disk", self.rows_in);
        // A later window's rows are wider, by the results of this one.
        let enough = self.bytes_in * (1 + self.windows) / 2;
        self.has_overflowed.then(|| DataFusionError::External(too_little_memory(enough, &what).into()))
    }
}

#[derive(Debug)]
struct Meter {
    input: Arc<dyn ExecutionPlan>,
    held: Arc<Mutex<Held>>,
    is_before: bool,
}

impl DisplayAs for Meter {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for Meter {
    fn name(&self) -> &str {
        "Meter"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, mut inputs: Vec<Arc<dyn ExecutionPlan>>) -> Planned<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self { input: inputs.remove(0), held: Arc::clone(&self.held), is_before: self.is_before }))
    }

    fn execute(&self, partition: usize, task: Arc<TaskContext>) -> Planned<SendableRecordBatchStream> {
        let (batches, held) = (self.input.execute(partition, task)?, Arc::clone(&self.held));
        let metered = if self.is_before {
            let at_end = Arc::clone(&held);
            let refusal =
                stream::once(async move { at_end.lock().refusal() }).filter_map(|error| ready(error.map(Err)));
            batches.try_filter(move |batch| ready(held.lock().admit(batch))).chain(refusal).boxed()
        } else {
            batches.inspect_ok(move |batch| held.lock().rows_out += batch.num_rows()).boxed()
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), metered)))
    }
}

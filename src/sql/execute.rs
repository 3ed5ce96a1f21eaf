//! Streams a file through its table's query, on DataFusion. The result is typed and partitioned like any other rows.

use std::{
    collections::VecDeque,
    io::Read,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use arrow::{array::RecordBatch, error::ArrowError};
use datafusion::{error::DataFusionError, execution::SendableRecordBatchStream};
use futures::StreamExt;
use tokio::{runtime::Runtime, sync::mpsc};

use super::{
    lookup_file::LookupFile,
    lookups,
    plan::{self, Plan, Planner},
    rows::{self, Supply},
};
use crate::{
    error::{Error, Fix, Result},
    memory::{Blob, Budget, packed},
    partition::OnePartition,
    read::{
        Input, Mismatch, Opened,
        batch::{Batch, Batches, Finisher, Job, pull, stopped},
        binding::{Binder, Feed},
        columnar::{self, Columnar},
        rejects::MAX_KEPT,
    },
    table::{ExtraColumns, Query, Reading, Recipe, Spelling},
};

/// How often a query that is busy, and yields nothing, is asked to stop.
const STOP_INTERVAL: Duration = Duration::from_millis(200);

pub fn open<'a>(
    recipe: &'a Recipe,
    query: &'a Query,
    input: &Input,
    bytes: impl Read + Send + 'a,
    lookup_files: &[LookupFile],
    budget: &'a Budget,
    stop: &'a AtomicBool,
) -> Result<Box<dyn Batches<'a> + 'a>> {
    let planner = Planner::new(recipe, query)?;
    let mut columns = planner.source_columns()?;
    let reading = Reading { extra_columns: ExtraColumns::Ignore, ..recipe.reading.clone() };
    let mut file =
        Opened::new(&input.key, bytes, &Binder::new(&columns.all, columns.first_key, &reading, input)?, budget)?;
    let points_may_group = matches!(&file, Opened::Text(text) if text.shape.dialect.points_may_group());
    let binding = file.binding();
    if query.source_columns.is_none() {
        for (name, field) in std::mem::take(&mut binding.extras) {
            columns.all.push(plan::text_column(&name.to_lowercase()));
            binding.feeds.push(Feed::Field(field));
        }
    }
    // The table's query has been planned already, so it is this file's header that does not suit it.
    let plan = planner.plan(&columns.all).map_err(|error| Error::data(format!("with this file's columns, {error}")))?;
    rows::read_only_used(binding, &columns.all, &plan.used_columns(&plan.source));
    binding.check_extras(&recipe.reading, "the file")?;
    if let (Opened::Parquet(parquet), None) = (&file, &query.source_columns)
        && let Some(name) = parquet.binary_field()
    {
        return Err(
            Error::data("it holds bytes, and `source` is all text; give the files a source table").in_column(name)
        );
    }

    let result_schema = plan.physical.schema();
    let names: Vec<String> = result_schema.fields().iter().map(|field| field.name().clone()).collect();
    let binder = Binder::new(&recipe.columns, recipe.stored_columns().len(), &query.result_reading, input)?;
    let columnar = Columnar {
        binding: binder.bind(&names, plan::RESULT)?,
        columns: recipe.columns.clone(),
        spelling: Spelling { points_may_group, ..query.result_reading.spelling.clone() },
        rounds_floats: true,
    };
    columnar.check_types(&result_schema, plan::RESULT)?;
    let join_memory = lookups::fill_lookups(query, &plan, lookup_files, budget)?;

    let state = if plan.scans(&plan.source).len() > 1 {
        State::Storing(Vec::new())
    } else {
        let (sender, receiver) = mpsc::channel(1);
        plan.source.supply(Supply::Live(receiver));
        State::Streaming(sender)
    };
    Ok(Box::new(QueryBatches {
        file: file.into_batches(&columns.all, &reading.spelling, budget)?,
        chunks_per_run: budget.chunks_per_run(&columns.all),
        typed: VecDeque::new(),
        state,
        results: None,
        memory: (budget.memory / 4).max(32 << 20) + join_memory,
        must_keep_rows: query.joins_keep_rows && plan.has_join,
        plan,
        columnar: Arc::new(columnar),
        slices: Vec::new(),
        rows_in: 0,
        rows_out: 0,
        rows_bad: 0,
        budget,
        stop,
        runtime: planner.runtime,
    }))
}

enum State {
    /// The query reads the file more than once, so its rows are spooled first.
    Storing(Vec<Arc<Blob>>),
    Streaming(mpsc::Sender<RecordBatch>),
    /// The whole file has been given to the query.
    Finishing,
    /// The query has ended. What it left unread, as LIMIT does, is still counted and checked.
    Draining,
}

enum Step {
    Result(Option<datafusion::error::Result<RecordBatch>>),
    WantsRows,
    Busy,
}

struct QueryBatches<'a> {
    file: Box<dyn Batches<'a> + 'a>,
    chunks_per_run: usize,
    typed: VecDeque<Result<Batch>>,
    state: State,
    results: Option<SendableRecordBatchStream>,
    plan: Plan,
    memory: usize,
    must_keep_rows: bool,
    columnar: Arc<Columnar>,
    slices: Vec<RecordBatch>,
    rows_in: usize,
    rows_out: usize,
    rows_bad: usize,
    budget: &'a Budget,
    stop: &'a AtomicBool,
    /// Last, so that the query is dropped before it.
    runtime: Runtime,
}

impl<'a> QueryBatches<'a> {
    /// Runs the query until it has a result or needs rows. Typing and writing stay outside the runtime, as they block.
    fn step(&mut self) -> Result<Step> {
        let sender = match &self.state {
            State::Storing(_) | State::Draining => return Ok(Step::WantsRows),
            State::Streaming(sender) => Some(sender),
            State::Finishing => None,
        };
        self.runtime.block_on(async {
            let results = match self.results.take() {
                Some(results) => results,
                None => self.plan.execute(self.memory, self.budget.spool.folder()).map_err(blame)?,
            };
            let results = self.results.insert(results);
            let has_room = async { sender?.reserve().await.ok().map(drop) };
            Ok(tokio::select! {
                biased;
                result = results.next() => Step::Result(result),
                Some(()) = has_room => Step::WantsRows,
                () = tokio::time::sleep(STOP_INTERVAL) => Step::Busy,
            })
        })
    }

    /// Gives the query the file's next good rows. Returns their counts and bad rows, or `None` at the file's end.
    fn feed(&mut self) -> Result<Option<Batch>> {
        if self.typed.is_empty() {
            let finisher = Finisher {
                partitioning: &OnePartition::default(),
                rejects_room: MAX_KEPT.saturating_sub(self.rows_bad),
            };
            self.typed.extend(pull(&mut *self.file, self.chunks_per_run, &finisher).into_iter().rev());
        }
        let Some(mut batch) = self.typed.pop_front().transpose()? else { return Ok(None) };
        self.rows_bad += batch.found.rows as usize;
        batch.found.mark_as_never_stored();
        if let Some(rows) = self.plan.source.good_rows(&mut batch)? {
            self.rows_in += rows.num_rows();
            match &mut self.state {
                State::Storing(blobs) => blobs.push(self.budget.spool.put(packed::pack(&rows)?)?.into()),
                // There is room, unless the query wants no more.
                State::Streaming(sender) => drop(sender.try_send(rows)),
                State::Finishing | State::Draining => {}
            }
        }
        Ok(Some(batch))
    }

    fn check_row_count(&self) -> Result<()> {
        let Self { rows_in, rows_out, .. } = *self;
        if !self.must_keep_rows || rows_in == rows_out {
            return Ok(());
        }
        let advice = if rows_out < rows_in {
            "add the missing keys to the lookup, use a LEFT JOIN"
        } else {
            "remove the lookup's repeated keys"
        };
        let message = format!(
            "the query joins, and made {rows_out} rows of {rows_in}; {advice}, or allow it with hivedrop.sql_rows"
        );
        Err(Error::data(message).with_fix(Fix::new("sql_rows", "any")))
    }
}

impl<'a> Batches<'a> for QueryBatches<'a> {
    fn next(&mut self) -> Result<Option<Job<'a>>> {
        while !self.stop.load(Relaxed) {
            if let Some(slice) = self.slices.pop() {
                let columnar = Arc::clone(&self.columnar);
                return Ok(Some(Box::new(move |finisher| columnar.convert(&slice, None, finisher))));
            }
            let step = catch_unwind(AssertUnwindSafe(|| self.step()));
            match step.map_err(|_| Error::data("the query failed: one of its functions crashed on a value"))?? {
                Step::Result(Some(result)) => {
                    let result = result.map_err(blame)?;
                    self.rows_out += result.num_rows();
                    columnar::push_slices(result, &mut self.slices)?;
                }
                Step::Result(None) => self.state = State::Draining,
                Step::Busy => {}
                Step::WantsRows => match (self.feed()?, &mut self.state) {
                    (Some(tally), _) => return Ok(Some(Box::new(|_| Ok(tally)))),
                    (None, State::Draining) => return self.check_row_count().map(|()| None),
                    (None, state) => {
                        if let State::Storing(blobs) = std::mem::replace(state, State::Finishing) {
                            self.plan.source.supply(Supply::Spooled(blobs));
                        }
                    }
                },
            }
        }
        Err(stopped())
    }

    fn mismatch(&self) -> Mismatch {
        let (file, result) = (self.file.mismatch(), self.columnar.binding.mismatch());
        Mismatch { ignored: [file.ignored, result.ignored].concat(), missing: [file.missing, result.missing].concat() }
    }

    fn lines_dropped(&self) -> u64 {
        self.file.lines_dropped()
    }
}

/// DataFusion's own words may quote a cell, so they are kept only as the error's value.
fn blame(error: DataFusionError) -> Error {
    let (cause, said) = match error.find_root() {
        DataFusionError::External(inner) if let Some(ours) = inner.downcast_ref::<Error>() => return ours.clone(),
        DataFusionError::ResourcesExhausted(_) | DataFusionError::IoError(_) => {
            return Error::service(
                "the query ran out of memory or temporary disk; give the function more, or run `hivedrop load --memory`",
            );
        }
        DataFusionError::ArrowError(inner, _) => match &**inner {
            ArrowError::ArithmeticOverflow(said) => ("overflow; CAST to a wider type first", said.clone()),
            ArrowError::DivideByZero => return Error::data("the query divides by zero; write x / NULLIF(y, 0)"),
            ArrowError::CastError(said) | ArrowError::ParseError(said) => {
                ("a value cannot be cast; correct it, or use TRY_CAST for a NULL", said.clone())
            }
            other => ("a value does not suit it, or overflows; `hivedrop check` shows which", other.to_string()),
        },
        other => ("a value does not suit it; `hivedrop check` shows which", other.message().into_owned()),
    };
    Error::data(format!("the query failed: {cause}")).with_value(said)
}

//! Streams a file through its table's query, on DataFusion. The result is typed and partitioned like any other rows.

use std::{
    collections::VecDeque,
    io::Read,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use arrow::{array::RecordBatch, error::ArrowError};
use datafusion::{
    error::{DataFusionError, Result as Planned},
    execution::{SendableRecordBatchStream, TaskContext, runtime_env::RuntimeEnvBuilder},
    physical_plan::execute_stream,
};
use futures::StreamExt;
use tokio::{runtime::Runtime, sync::mpsc};

use super::{
    lineage::LINE,
    lookup_file::LookupFile,
    lookups,
    plan::{self, Operators, Plan, Planner},
    row_wise::{RowWise, Slice},
    rows::{Supplies, Supply},
    watch::{Watch, broken_join},
    window_memory,
};
use crate::{
    error::{Error, Result},
    memory::{Blob, Budget, packed},
    partition::OnePartition,
    read::{
        Input, Mismatch, Opened,
        batch::{Batch, Batches, Finisher, Job, Run, pull, stopped},
        binding::{Binder, Feed},
        columnar::{self, Columnar},
        member_names::MemberNames,
        rejects::{Found, MAX_KEPT},
    },
    table::{Column, ExtraColumns, Origin, Query, Reading, Recipe, Spelling},
};

/// How often a query that is busy, and yields nothing, is asked to stop.
const STOP_INTERVAL: Duration = Duration::from_millis(200);

/// For sorts and groups, unless the function is too small for it.
const MIN_POOL_BYTES: usize = 32 << 20;

/// DataFusion has one kind of error for these and for a failed spill.
const CAUSED_BY_VALUES: [&str; 2] = ["Overflow", "more than one row"];

pub fn open<'a>(
    recipe: &'a Recipe,
    query: &'a Query,
    input: &Input,
    bytes: impl Read + Send + 'a,
    lookup_files: &[LookupFile],
    budget: &'a Budget,
    stop: &'a AtomicBool,
) -> Result<Box<dyn Batches<'a> + 'a>> {
    let mut columns = Planner::new(recipe, query, false)?.source_columns()?;
    let reading = Reading { extra_columns: ExtraColumns::Ignore, ..recipe.reading.clone() };
    let mut file = Opened::new(bytes, &Binder::new(&columns.all, columns.first_key, &reading, input)?, budget)?;
    let points_may_group = file.points_may_group();
    let binding = file.binding();
    if query.source_columns.is_none() {
        for (name, field) in std::mem::take(&mut binding.extras) {
            // The origin finds the field in a zip's later members.
            let origin =
                if name == format!("#{}", field + 1) { Origin::Position(field) } else { Origin::Header(name.clone()) };
            columns.all.push(Column { origin, ..plan::text_column(&name.to_lowercase()) });
            binding.feeds.push(Feed::Field(field));
        }
    }
    // The table's query has been planned already, so it is this file's header that does not suit it.
    let unsuited = |error| Error::data(format!("with this file's columns, {error}"));
    let planner = Planner::new(recipe, query, points_may_group)?;
    let plan = planner.plan(&columns.all).map_err(unsuited)?;
    let operators = planner.operators(&plan).map_err(unsuited)?;
    binding.keep_only(&operators.used_columns(&plan.source), &columns.all);
    binding.mismatch().check_extras(&recipe.reading, "the file")?;
    if query.source_columns.is_none()
        && let Some(name) = file.binary_field()
    {
        return Err(
            Error::data("it holds bytes, and `source` is all text; give the files a source table").in_column(name)
        );
    }

    let result_schema = operators.0.schema();
    let mut names: Vec<String> = result_schema.fields().iter().map(|field| field.name().clone()).collect();
    let line_field = names.pop_if(|name| name == LINE).map(|_| names.len());
    let binder = Binder::new(&recipe.columns, recipe.stored_columns().len(), &query.result_reading, input)?;
    let mut result_binding = binder.bind(&names, plan::RESULT)?;
    // `*` takes the path along, once the query names it.
    result_binding.extras.retain(|(name, _)| name != plan::PATH);
    let columnar = Columnar {
        binding: result_binding,
        line_field,
        columns: recipe.columns.clone(),
        spelling: Spelling { points_may_group, ..query.result_reading.spelling.clone() },
        rounds_floats: true,
    };
    columnar.check_types(&result_schema, plan::RESULT)?;
    let supplies = Arc::new(Supplies::default());
    let join_memory = lookups::fill_lookups(query, &plan, &operators, &supplies, lookup_files, budget)?;

    let state = if let Some(query) = RowWise::of(&operators, &plan.source) {
        State::RowWise(query, VecDeque::new())
    } else if operators.scans(&plan.source).len() > 1 {
        State::Storing(Vec::new())
    } else {
        let (sender, receiver) = mpsc::channel(1);
        supplies.set(&plan.source, Supply::Live(receiver));
        State::Streaming(sender)
    };
    Ok(Box::new(QueryBatches {
        file: file.into_batches(&columns.all, &reading, budget)?,
        reading: &recipe.reading,
        run: Run::of(budget, &columns.all),
        last_bytes: 0,
        typed: VecDeque::new(),
        state,
        results: None,
        memory: budget.memory.max(MIN_POOL_BYTES).min(budget.ceiling.0 / 4) + join_memory,
        plan,
        operators,
        supplies,
        watch: Watch::default(),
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
    /// With the slices of the rows that were last taken.
    RowWise(RowWise, VecDeque<Slice>),
    /// The query reads the file more than once, so its rows are spooled first.
    Storing(Vec<Arc<Blob>>),
    Streaming(mpsc::Sender<RecordBatch>),
    /// The whole file has been given to the query.
    Finishing,
    /// The query has ended. What it left unread, as LIMIT does, is still counted and checked.
    Draining,
}

enum Step {
    Result(Option<RecordBatch>),
    WantsRows,
    Busy,
}

/// One batch of the file.
struct Typed {
    /// Its counts and bad rows.
    tally: Batch,
    rows: Option<RecordBatch>,
    /// The same rows, for a query that is row-wise.
    slices: VecDeque<Slice>,
}

struct QueryBatches<'a> {
    file: Box<dyn Batches<'a> + 'a>,
    reading: &'a Reading,
    run: Run,
    last_bytes: usize,
    typed: VecDeque<Result<Typed>>,
    state: State,
    results: Option<SendableRecordBatchStream>,
    plan: Arc<Plan>,
    operators: Operators,
    supplies: Arc<Supplies>,
    watch: Watch,
    memory: usize,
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
    fn step(&mut self) -> Planned<Step> {
        let sender = match &mut self.state {
            State::RowWise(query, slices) => {
                let Some(slice) = slices.pop_front() else { return Ok(Step::WantsRows) };
                let answer = query.answer(slice);
                self.watch.failures.extend(answer.failures);
                return answer.rows.map(Some).map(Step::Result);
            }
            State::Storing(_) | State::Draining => return Ok(Step::WantsRows),
            State::Streaming(sender) => Some(&*sender),
            State::Finishing => None,
        };
        let step = async {
            let results = match self.results.take() {
                Some(results) => results,
                None => start(&self.plan, &self.operators, &self.supplies, self.memory, self.budget)?,
            };
            let results = self.results.insert(results);
            let has_room = async { sender?.reserve().await.ok().map(drop) };
            Ok(tokio::select! {
                biased;
                result = results.next() => Step::Result(result.transpose()?),
                Some(()) = has_room => Step::WantsRows,
                () = tokio::time::sleep(STOP_INTERVAL) => Step::Busy,
            })
        };
        self.watch.during(|| self.runtime.block_on(step))
    }

    /// Types a run of the file on all threads, and runs a row-wise query on it.
    fn read_ahead(&mut self) {
        let finisher = Finisher {
            partitioning: &OnePartition::default(),
            screen: None,
            rejects_room: MAX_KEPT.saturating_sub(self.rows_bad),
        };
        for batch in pull(&mut *self.file, self.run, &finisher).into_iter().rev() {
            self.typed.push_back(batch.and_then(|mut tally| {
                Ok(Typed { rows: self.plan.source.good_rows(&mut tally)?, tally, slices: VecDeque::new() })
            }));
        }
        if let State::RowWise(query, _) = &self.state {
            let batches = self.typed.iter_mut().flatten();
            let slices = batches.flat_map(|Typed { rows, slices, .. }| {
                slices.extend(rows.iter().flat_map(Slice::all_of));
                slices
            });
            query.run_ahead(slices.collect());
        }
    }

    /// Gives the query the file's next good rows. Returns their counts and bad rows, or `None` at the file's end.
    fn feed(&mut self) -> Result<Option<Batch>> {
        if self.typed.is_empty() {
            self.read_ahead();
        }
        let Some(Typed { mut tally, rows, slices }) = self.typed.pop_front().transpose()? else { return Ok(None) };
        self.rows_bad += tally.found.rows as usize;
        tally.found.mark_as_never_stored();
        if let Some(rows) = rows {
            self.rows_in += rows.num_rows();
            if let Some(lines) = rows.column_by_name(LINE).filter(|_| self.plan.is_guarded) {
                self.watch.note_given(lines);
            }
            match &mut self.state {
                State::RowWise(_, waiting) => *waiting = slices,
                State::Storing(blobs) => blobs.push(self.budget.spool.put(packed::pack(&rows)?)?.into()),
                // There is room, unless the query wants no more.
                State::Streaming(sender) => drop(sender.try_send(rows)),
                State::Finishing | State::Draining => {}
            }
        }
        Ok(Some(tally))
    }

    fn check_row_count(&self) -> Result<()> {
        let Self { rows_in, rows_out, .. } = *self;
        if !self.plan.must_keep_rows || rows_in == rows_out {
            return Ok(());
        }
        let advice = if rows_out < rows_in {
            "add the missing keys to the lookup, use a LEFT JOIN"
        } else {
            "remove the lookup's repeated keys"
        };
        Err(broken_join(&format!("made {rows_out} rows of {rows_in}; {advice}")))
    }
}

/// Sorts and groups spill to disk beyond `memory`.
fn start(
    plan: &Plan,
    operators: &Operators,
    supplies: &Arc<Supplies>,
    memory: usize,
    budget: &Budget,
) -> Planned<SendableRecordBatchStream> {
    let limits = RuntimeEnvBuilder::new().with_memory_limit(memory, 1.0).with_temp_file_path(budget.spool.folder());
    let mut config = plan.session.config().clone().with_extension(Arc::clone(supplies));
    let for_merging = &mut config.options_mut().execution.sort_spill_reservation_bytes;
    *for_merging = (memory / 3).min(*for_merging);
    let task = TaskContext::from(&plan.session).with_session_config(config).with_runtime(limits.build_arc()?);
    execute_stream(window_memory::metered(Arc::clone(&operators.0), budget.ceiling)?, Arc::new(task))
}

impl<'a> Batches<'a> for QueryBatches<'a> {
    fn next(&mut self) -> Result<Option<Job<'a>>> {
        self.last_bytes = 0;
        while !self.stop.load(Relaxed) {
            let names = self.file.member_names();
            if let Some(slice) = self.slices.pop() {
                let columnar = Arc::clone(&self.columnar);
                self.last_bytes = columnar::batch_weight(&slice);
                return Ok(Some(Box::new(move |finisher| {
                    let mut batch = columnar.convert(&slice, None, finisher)?;
                    batch.found.change_errors(|error| names.place(error));
                    Ok(batch)
                })));
            }
            if !self.watch.failures.is_empty() {
                let failures = std::mem::take(&mut self.watch.failures);
                self.rows_in -= failures.len();
                return Ok(Some(Box::new(move |finisher| {
                    let mut found = Found::of_expressions(failures, finisher.rejects_room);
                    found.change_errors(|error| names.place(error));
                    Ok(Batch { found, ..Batch::default() })
                })));
            }
            match self.step().map_err(|error| names.place(blame(error)))? {
                Step::Result(Some(result)) => {
                    self.rows_out += result.num_rows();
                    if self.rows_out > self.rows_in {
                        self.check_row_count()?;
                    }
                    columnar::push_slices(result, &mut self.slices)?;
                }
                Step::Result(None) => self.state = State::Draining,
                Step::Busy => {}
                Step::WantsRows => match (self.feed()?, &mut self.state) {
                    (Some(tally), _) => return Ok(Some(Box::new(|_| Ok(tally)))),
                    (None, State::Draining | State::RowWise(..)) => {
                        self.file.mismatch().check_extras(self.reading, "the file")?;
                        self.watch.check_none_lost().map_err(|error| names.place(error))?;
                        return self.check_row_count().map(|()| None);
                    }
                    (None, state) => {
                        if let State::Storing(blobs) = std::mem::replace(state, State::Finishing) {
                            self.supplies.set(&self.plan.source, Supply::Spooled(blobs));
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

    fn last_job_bytes(&self) -> usize {
        self.last_bytes
    }

    fn last_line(&self) -> u64 {
        self.file.last_line()
    }

    fn member_names(&self) -> MemberNames {
        self.file.member_names()
    }

    fn lines_dropped(&self) -> u64 {
        self.file.lines_dropped()
    }
}

/// Only what is known to come from a value rejects the file. DataFusion's own words may quote a cell, so only the
/// command shows them.
fn blame(error: DataFusionError) -> Error {
    let root = error.find_root();
    let unsuited = || Error::data("the query failed: a value does not suit it; `hivedrop check` shows which");
    match root {
        DataFusionError::External(inner) if let Some(ours) = inner.downcast_ref::<Error>() => ours.clone(),
        DataFusionError::ArrowError(cause, _)
            if matches!(**cause, ArrowError::ArithmeticOverflow(_) | ArrowError::DivideByZero | ArrowError::CastError(_)) =>
        {
            unsuited().with_value(root.message())
        }
        DataFusionError::Execution(said) if CAUSED_BY_VALUES.iter().any(|words| said.contains(words)) => {
            unsuited().with_value(said)
        }
        _ => Error::service(
            "the query failed, most likely for lack of memory or temporary disk; give the function more of each, or run \
             `hivedrop load`, which shows the cause",
        )
        .with_detail(root.message()),
    }
}

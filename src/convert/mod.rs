//! Bytes to Parquet. Knows no AWS, clock or environment.
//!
//! A file is taken a *run* of chunks at a time: one run is read and typed while the one before is encoded, on all
//! threads. Rows keep the file's order, and memory follows the [`Budget`], not the file.

mod assemble;
mod batch;
mod binding;
pub mod cause;
mod columnar;
pub mod infer;
mod key;
pub mod naming;
mod packed;
mod parquet_source;
pub mod partition;
pub mod rejects;
mod source;
pub mod spool;
#[cfg(feature = "sql")]
mod sql;
pub mod text;
pub mod values;
mod write;

use std::{
    io::Read,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use batch::{Batch, Batches, Settler, pull};
use binding::Wants;
use hashbrown::HashMap;
pub use partition::Partition;
use rejects::Rejects;
use source::Opened;
use spool::Spool;
use write::{Piece, Writer};

use crate::{
    error::{Error, Fault, Fix, Result},
    report::{Counts, Report},
    table::{BadRowLimit, Column, DEEP_STACK_BYTES, Recipe, TableName},
};

const MAX_KEY_BYTES: usize = 1024;
const SAMPLE_ROWS: usize = 5;

/// The file being converted.
#[derive(Clone, Debug)]
pub struct Input {
    /// Its key below the table's source.
    pub key: String,
    /// Its whole address, for `$path` and the rejects.
    pub path: String,
    pub modified: jiff::Timestamp,
}

/// One file of a table that the query reads whole.
#[derive(Clone, Debug)]
pub struct LookupFile {
    pub table: TableName,
    pub input: Input,
    pub bytes: bytes::Bytes,
}

/// All of a query's lookup files together. They are held in memory.
pub const MAX_LOOKUP_BYTES: u64 = 64 << 20;

pub fn check_lookup_size(bytes: u64) -> Result<()> {
    if bytes <= MAX_LOOKUP_BYTES {
        return Ok(());
    }
    Err(Error::usage(format!(
        "the query's lookups are {} MiB of files, above the limit of {} MiB; make them smaller, or join them in Athena",
        bytes.div_ceil(1 << 20),
        MAX_LOOKUP_BYTES >> 20
    )))
}

/// What a conversion may use.
#[derive(Clone)]
pub struct Budget {
    pub threads: usize,
    /// A quarter goes to unfinished pages, a quarter to dictionaries and rows in flight, and half to the spool.
    pub memory: usize,
    /// A chunk, its fields and its arrays should fit one core's cache together.
    pub chunk_bytes: usize,
    pub spool: Spool,
}

impl Budget {
    pub fn new(threads: usize, memory: usize, temporary_folder: std::path::PathBuf) -> Self {
        Self { threads, memory, chunk_bytes: 256 << 10, spool: Spool::new(memory / 2, temporary_folder) }
    }

    /// Very wide tables need longer chunks to repay the cost of an array per column.
    fn chunk_bytes_for(&self, columns: &[Column]) -> usize {
        self.chunk_bytes * columns.len().div_ceil(256).clamp(1, 8)
    }

    fn chunks_per_run(&self, columns: &[Column]) -> usize {
        (self.memory / 32 / self.chunk_bytes_for(columns)).clamp(1, 8 * self.threads)
    }
}

/// Takes the bytes of each partition's file, in order. Files of different partitions may be written at once.
pub trait Sink: Sync {
    fn append(&self, partition: &Partition, bytes: &[u8]) -> Result<()>;
}

#[derive(Clone, Debug)]
pub struct Output {
    pub partition: Partition,
    pub rows: u64,
}

#[derive(Debug, Default)]
pub struct Conversion {
    pub counts: Counts,
    pub ignored_columns: Vec<String>,
    pub outputs: Vec<Output>,
    pub rejects: Rejects,
    /// The first good rows, as text.
    pub sample: Vec<Vec<Option<String>>>,
    /// If present, whatever reached the sink must be thrown away.
    pub error: Option<Error>,
}

impl Conversion {
    /// `report`, with this conversion's figures and error.
    pub fn report(&self, recipe: &Recipe, report: Report) -> Report {
        let partitions = if recipe.partition_keys().is_empty() { 0 } else { self.outputs.len() };
        let report =
            Report { counts: self.counts, partitions, ignored_columns: self.ignored_columns.clone(), ..report };
        self.error.iter().cloned().fold(report, Report::failing)
    }
}

/// Plans the table's query, if it has one, to find before any file arrives what would fail them all.
#[cfg_attr(not(feature = "sql"), expect(unused_variables))]
pub fn check_query(recipe: &Recipe) -> Result<()> {
    #[cfg(feature = "sql")]
    if let Some(query) = &recipe.query {
        return crate::table::on_query_stack(|| sql::check(recipe, query));
    }
    Ok(())
}

/// Converts one file. Without a sink it is only checked. Setting `stop` ends the work early, with an error.
pub fn convert(
    recipe: &Recipe,
    input: &Input,
    bytes: impl Read + Send,
    lookups: &[LookupFile],
    sink: Option<&dyn Sink>,
    budget: &Budget,
    stop: &AtomicBool,
) -> Conversion {
    let mut converter =
        Converter { recipe, input, budget, stop, conversion: Conversion::default(), numbers: HashMap::new() };
    // A Parquet schema is walked by recursion too, before its depth is known.
    let is_deep = recipe.query.is_some() || recipe.reading.takes_as_parquet(&input.key);
    let stack_bytes = if is_deep { DEEP_STACK_BYTES } else { 8 << 20 };
    let pool = rayon::ThreadPoolBuilder::new().num_threads(budget.threads).stack_size(stack_bytes).build();
    let result = pool
        .map_err(|error| Error::service(format!("cannot start threads: {error}")))
        .and_then(|pool| pool.install(|| converter.run(bytes, lookups, sink)));
    let mut conversion = converter.conversion;
    let error = match result {
        Err(error) => {
            if error.fault == Fault::Data {
                conversion.rejects.keep(&input.path, &error, None);
            }
            Some(error)
        }
        Ok(()) => too_many_bad_rows(recipe.reading.max_bad_rows, &conversion),
    };
    if error.is_some() {
        conversion.counts.rows_written = 0;
    }
    Conversion { error, ..conversion }
}

fn stopped() -> Error {
    Error::service("the conversion was stopped")
}

fn too_many_bad_rows(limit: BadRowLimit, conversion: &Conversion) -> Option<Error> {
    let Counts { rows_read, rows_rejected, .. } = conversion.counts;
    let first = conversion.rejects.first().filter(|_| !limit.allows(rows_rejected, rows_read))?;
    let tally = format!("{rows_rejected} of {rows_read} rows bad, more than hivedrop.max_bad_rows allows");
    Some(first.clone().reworded(|reason| format!("{reason} ({tally})")))
}

struct Converter<'a> {
    recipe: &'a Recipe,
    input: &'a Input,
    budget: &'a Budget,
    stop: &'a AtomicBool,
    conversion: Conversion,
    /// Each partition's index in the outputs.
    numbers: HashMap<Partition, usize>,
}

impl<'a> Converter<'a> {
    #[cfg_attr(not(feature = "sql"), expect(unused_variables))]
    fn run(&mut self, bytes: impl Read + Send + 'a, lookups: &[LookupFile], sink: Option<&dyn Sink>) -> Result<()> {
        let (recipe, input, budget) = (self.recipe, self.input, self.budget);
        let mut batches = match &recipe.query {
            #[cfg(feature = "sql")]
            Some(query) => sql::open(recipe, query, input, bytes, lookups, budget, self.stop)?,
            _ => {
                let wants = Wants::new(&recipe.columns, recipe.stored_columns().len(), &recipe.reading, input)?;
                let opened = Opened::new(&input.key, bytes, &wants, budget)?;
                opened.into_batches(&recipe.columns, &recipe.reading.spelling, budget)?
            }
        };
        self.conversion.ignored_columns = batches.ignored_columns();
        let result = self.drain(&mut *batches, budget.chunks_per_run(&recipe.columns), sink);
        self.conversion.counts.lines_skipped += batches.lines_dropped();
        result
    }

    fn drain(&mut self, batches: &mut dyn Batches<'a>, chunks_per_run: usize, sink: Option<&dyn Sink>) -> Result<()> {
        let recipe = self.recipe;
        let file_name = naming::file_name(&recipe.source.join(&self.input.key));
        let folder_room = MAX_KEY_BYTES.saturating_sub(recipe.location.key.len() + file_name.len());
        let mut writer = sink.map(|sink| Writer::new(recipe, self.budget, sink)).transpose()?;
        let mut run = Vec::new();
        let mut is_exhausted = false;
        loop {
            if self.stop.load(Relaxed) {
                return Err(stopped());
            }
            let pieces = self.account(&mut run)?;
            // A file that is sure to be rejected is still read to its end, so that one run shows every problem.
            if !recipe.reading.max_bad_rows.allows(self.conversion.counts.rows_rejected, u64::MAX) {
                writer = None;
            }
            let settler = Settler {
                partition_keys: recipe.partition_keys(),
                folder_room,
                rejects_room: self.conversion.rejects.room(),
            };
            let (next, written) = rayon::join(
                || pull(batches, if is_exhausted { 0 } else { chunks_per_run }, &settler),
                || writer.as_mut().map_or(Ok(()), |writer| writer.write(&pieces, &self.conversion.outputs)),
            );
            written?;
            if next.is_empty() {
                let is_accepted = too_many_bad_rows(recipe.reading.max_bad_rows, &self.conversion).is_none();
                return writer.filter(|_| is_accepted).map_or(Ok(()), |writer| writer.finish(&self.conversion.outputs));
            }
            is_exhausted = next.len() < chunks_per_run;
            run = next;
            run.reverse();
        }
    }

    /// Counts a run's rows, in the file's order, and gives each partition its number.
    fn account<'r>(&mut self, run: &'r mut [Result<Batch>]) -> Result<Vec<Piece<'r>>> {
        let Conversion { counts, outputs, rejects, sample, .. } = &mut self.conversion;
        let mut pieces = Vec::new();
        for batch in run {
            let Batch { arrays, grouping, found, rows_read, lines_skipped } =
                batch.as_mut().map_err(|error| error.clone())?;
            counts.rows_read += *rows_read;
            counts.rows_rejected += found.rows;
            counts.lines_skipped += *lines_skipped;
            rejects.add(&self.input.path, std::mem::take(found));
            if sample.len() < SAMPLE_ROWS {
                let mut rows: Vec<u32> =
                    grouping.partitions.iter().flat_map(|(_, range)| &grouping.rows[range.clone()]).copied().collect();
                rows.sort_unstable();
                let shown = |row: &u32| arrays.iter().map(|array| values::show(array, *row as usize)).collect();
                sample.extend(rows.iter().take(SAMPLE_ROWS - sample.len()).map(shown));
            }
            for (partition, range) in &grouping.partitions {
                let number = *self.numbers.entry_ref(partition).or_insert_with(|| {
                    outputs.push(Output { partition: partition.clone(), rows: 0 });
                    outputs.len() - 1
                });
                outputs[number].rows += range.len() as u64;
                counts.rows_written += range.len() as u64;
                pieces.push(Piece { output: number, arrays, rows: &grouping.rows[range.clone()] });
            }
            let most = self.recipe.max_partitions;
            if outputs.len() > most {
                let message = format!(
                    "the file touches more than {most} partitions; partition by something coarser, or raise the limit"
                );
                return Err(
                    Error::data(message).with_fix(Fix::new("max_partitions", most.saturating_mul(10).to_string()))
                );
            }
        }
        Ok(pieces)
    }
}

impl From<arrow::error::ArrowError> for Error {
    fn from(error: arrow::error::ArrowError) -> Self {
        Self::service(format!("building rows failed: {error}"))
    }
}

//! What every kind of source is turned into: batches of typed rows, sorted by partition, with their bad rows.

use std::collections::HashSet;

use arrow::array::ArrayRef;

use super::{
    assemble::Assembled,
    grouping::{self, Grouping},
    labels::Mismatch,
    member_names::MemberNames,
    rejects::{Evidence, Flagged, Found},
};
use crate::{
    error::{Error, Result},
    memory::Budget,
    partition::Partitioning,
    table::{Column, Spelling},
};

#[derive(Default)]
pub struct Batch {
    /// One array per column. Only the rows that `grouping` lists are good.
    pub arrays: Vec<ArrayRef>,
    pub grouping: Grouping,
    /// The rows that `hivedrop erase` keeps out. They are good, and not to be written.
    pub erased: HashSet<u32>,
    pub found: Found,
    pub rows_read: u64,
    pub lines_skipped: u64,
    /// Each row's, if the screen asks for them. They are counted on through the members of an archive, as is the footer's.
    pub lines: Vec<Option<u64>>,
    /// In a file's last batch, the first of the lines that were dropped at its end, with its number.
    pub footer: Option<(u64, String)>,
}

/// The table's own rules for a row, beyond its types.
pub trait Screen: Sync {
    /// Adds to the bad cells, and takes away those that do not matter.
    fn screen(&self, rows: &mut Assembled) -> Result<()>;
    fn needs_lines(&self) -> bool;
}

/// The part of making a batch that can run on any thread.
pub type Job<'a> = Box<dyn FnOnce(&Finisher) -> Result<Batch> + Send + 'a>;

pub trait Batches<'a>: Send {
    fn next(&mut self) -> Result<Option<Job<'a>>>;
    /// About the bytes of the last job's rows.
    fn last_job_bytes(&self) -> usize;
    /// As far as the file has been read.
    fn mismatch(&self) -> Mismatch;
    /// No job so far has a greater line.
    fn last_line(&self) -> u64;

    /// Turns the running lines of an archive into its members' own.
    fn member_names(&self) -> MemberNames {
        MemberNames::default()
    }

    /// Lines that never reached a batch.
    fn lines_dropped(&self) -> u64;
}

/// The job that ends a file, if it has a footer.
pub fn footer_job<'a>(footer: Option<(u64, String)>) -> Option<Job<'a>> {
    footer.is_some().then(|| Box::new(|_: &Finisher| Ok(Batch { footer, ..Batch::default() })) as Job)
}

/// How much of a file is typed at once.
#[derive(Clone, Copy)]
pub struct Run {
    chunks: usize,
    chunk_bytes: usize,
}

impl Run {
    pub fn of(budget: &Budget, columns: &[Column]) -> Self {
        Self { chunks: budget.chunks_per_run(columns), chunk_bytes: budget.chunk_bytes_for(columns).max(1) }
    }
}

/// Makes a run of batches, last first. A thread types the chunk that it has just split, while it is in cache.
pub fn pull<'a>(batches: &mut dyn Batches<'a>, run: Run, finisher: &Finisher) -> Vec<Result<Batch>> {
    match if run.chunks == 0 { Ok(None) } else { batches.next() } {
        Ok(Some(job)) => {
            // One huge record counts as many chunks.
            let chunks = run.chunks.saturating_sub((batches.last_job_bytes() / run.chunk_bytes).max(1));
            let (batch, mut later) = rayon::join(|| job(finisher), || pull(batches, Run { chunks, ..run }, finisher));
            later.push(batch);
            later
        }
        Ok(None) => Vec::new(),
        Err(error) => vec![Err(error)],
    }
}

/// The last steps of every job.
#[derive(Clone, Copy)]
pub struct Finisher<'a> {
    pub partitioning: &'a dyn Partitioning,
    pub screen: Option<&'a dyn Screen>,
    /// How many more bad rows are wanted in full.
    pub rejects_room: usize,
}

impl Finisher<'_> {
    /// `misshapen` are the records that gave no row. The counts are left to the caller.
    pub fn finish(
        &self,
        mut rows: Assembled,
        record_of_row: impl Fn(u32) -> u32,
        mut misshapen: Vec<Flagged>,
        evidence: &dyn Evidence,
        columns: &[Column],
        spelling: &Spelling,
    ) -> Result<Batch> {
        let mut lines = Vec::new();
        if let Some(screen) = self.screen {
            screen.screen(&mut rows)?;
            if screen.needs_lines() {
                lines.extend((0..rows.count()).map(|row| evidence.line(record_of_row(row))));
            }
        }
        let grouping = grouping::group(self.partitioning, &rows.arrays, &mut rows.bad)?;
        misshapen.extend(rows.flagged(record_of_row));
        let found = self.describe(misshapen, evidence, columns, spelling);
        Ok(Batch { arrays: rows.arrays, grouping, erased: rows.erased, found, lines, ..Batch::default() })
    }

    pub fn describe(
        &self,
        flagged: Vec<Flagged>,
        evidence: &dyn Evidence,
        columns: &[Column],
        spelling: &Spelling,
    ) -> Found {
        Found::new(flagged, evidence, columns, spelling, self.rejects_room)
    }
}

pub fn stopped() -> Error {
    Error::service("the conversion was stopped")
}

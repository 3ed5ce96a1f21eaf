//! What every kind of source is turned into: batches of typed rows, sorted by partition, with their bad rows.

use arrow::array::ArrayRef;

use super::{
    assemble::Assembled,
    grouping::{self, Grouping},
    labels::Mismatch,
    rejects::{Evidence, Flagged, Found},
};
use crate::{
    error::{Error, Result},
    partition::Partitioning,
    table::{Column, Spelling},
};

#[derive(Default)]
pub struct Batch {
    /// One array per column. Only the rows that `grouping` lists are good.
    pub arrays: Vec<ArrayRef>,
    pub grouping: Grouping,
    pub found: Found,
    pub rows_read: u64,
    pub lines_skipped: u64,
}

/// The part of making a batch that can run on any thread.
pub type Job<'a> = Box<dyn FnOnce(&Finisher) -> Result<Batch> + Send + 'a>;

pub trait Batches<'a>: Send {
    fn next(&mut self) -> Result<Option<Job<'a>>>;
    fn mismatch(&self) -> Mismatch;
    /// Lines that never reached a batch.
    fn lines_dropped(&self) -> u64;
}

/// Makes up to `count` batches, last first. A thread types the chunk that it has just split, while it is in cache.
pub fn pull<'a>(batches: &mut dyn Batches<'a>, count: usize, finisher: &Finisher) -> Vec<Result<Batch>> {
    match if count == 0 { Ok(None) } else { batches.next() } {
        Ok(Some(job)) => {
            let (batch, mut later) = rayon::join(|| job(finisher), || pull(batches, count - 1, finisher));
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
    /// How many more bad rows are wanted in full.
    pub rejects_room: usize,
}

impl Finisher<'_> {
    pub fn group(&self, assembled: &mut Assembled) -> Grouping {
        grouping::group(self.partitioning, &assembled.arrays, &mut assembled.bad)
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

//! One evaluation of an expression on a batch of rows.
//!
//! A row that fails is NULL from there on, and only its first failure counts. So each row ends as if it had been evaluated
//! alone, from left to right.

use std::sync::Arc;

use arrow::array::BooleanBufferBuilder;

use super::{
    builder::Builder,
    failure::{Checked, Failure, too_large},
    ty::Ty,
    value::Outcome,
    values::{Rows, Values, is_none},
};
use crate::{error::Fault, read::text::spans::MAX_RECORD_BYTES};

/// What the parts of an expression may make for several rows at once. One value may be larger, so the batch is then halved.
const MAX_MADE_BYTES: usize = 8 << 20;

/// Why a batch has no values at all.
pub enum Stop {
    TooManyRows,
    /// Nothing in the rows is to blame.
    Broken(Failure),
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Broken(failure)
    }
}

pub type Evaluated = Result<Values, Stop>;

pub struct Scope {
    pub inputs: Vec<Values>,
    /// The values that are being used more than once, each with its key.
    pub bound: Vec<(usize, Values)>,
    /// The innermost that is being evaluated.
    pub expression: Option<Arc<str>>,
    failed: BooleanBufferBuilder,
    /// Absent within `try`, where nobody asks why.
    failures: Option<Vec<(usize, Failure)>>,
    room: usize,
}

impl Scope {
    pub fn new(inputs: Vec<Values>, rows: usize) -> Self {
        let room = if rows > 1 { MAX_MADE_BYTES } else { usize::MAX };
        Self { inputs, bound: Vec::new(), expression: None, failed: no_rows(rows), failures: Some(Vec::new()), room }
    }

    /// The values of `rows`, which are NULL where they fail.
    #[inline(always)]
    pub fn make<'a>(&mut self, ty: &Ty, rows: &Rows, mut value_at: impl FnMut(usize) -> Outcome<'a>) -> Evaluated {
        let mut builder = Builder::new(ty, rows);
        for row in rows.set_indices() {
            if let Err(failure) = value_at(row).and_then(|value| builder.set(row, value)) {
                builder.set_null(row);
                self.note(row, failure)?;
            }
            if builder.size > self.room {
                return Err(Stop::TooManyRows);
            }
        }
        self.reserve(builder.size)?;
        Ok(builder.finish()?)
    }

    pub fn reserve(&mut self, bytes: usize) -> Result<(), Stop> {
        self.room = self.room.checked_sub(bytes).ok_or(Stop::TooManyRows)?;
        Ok(())
    }

    /// Each row from the choice that has it. The others are NULL.
    pub fn merge(&mut self, ty: &Ty, mut choices: Vec<(Rows, Values)>, rows: &Rows) -> Evaluated {
        choices.retain(|(chosen, _)| !is_none(chosen));
        if let [(chosen, values)] = &choices[..]
            && chosen == rows
        {
            return Ok(values.clone());
        }
        let (mut filled, mut choice_of) = (Rows::new_unset(rows.len()), vec![0; rows.len()]);
        for (choice, (chosen, values)) in choices.iter().enumerate() {
            filled = &filled | &values.filled_among(chosen);
            chosen.set_indices().for_each(|row| choice_of[row] = choice);
        }
        self.make(ty, &filled, |row| Ok(choices[choice_of[row]].1.filled_at(row)))
    }

    /// Gives a constant a value in each row.
    pub fn spread(&mut self, values: Values, ty: &Ty, rows: &Rows) -> Evaluated {
        match values.is_constant() {
            true => self.make(ty, &values.filled_among(rows), |row| Ok(values.filled_at(row))),
            false => Ok(values),
        }
    }

    /// Whether a function may go on to make a value from `bytes` of arguments. If not, `rows` have failed.
    pub fn may_hold(&mut self, bytes: usize, rows: &Rows) -> Result<bool, Stop> {
        match rows.len() {
            _ if bytes <= MAX_RECORD_BYTES => return Ok(true),
            1 => rows.set_indices().for_each(|row| self.fail(row, too_large)),
            _ => return Err(Stop::TooManyRows),
        }
        Ok(false)
    }

    #[cold]
    fn note(&mut self, row: usize, failure: Failure) -> Checked<()> {
        if failure.error.fault != Fault::Data {
            return Err(failure);
        }
        self.fail(row, || failure);
        Ok(())
    }

    pub fn fail(&mut self, row: usize, why: impl FnOnce() -> Failure) {
        if let Some(failures) = self.failures.as_mut().filter(|_| !self.failed.get_bit(row)) {
            failures.push((row, Failure { expression: self.expression.clone(), ..why() }));
        }
        self.failed.set_bit(row, true);
    }

    /// Also returns the rows that failed in `evaluate`, which count as failed nowhere else.
    pub fn attempt(&mut self, evaluate: impl FnOnce(&mut Self) -> Evaluated) -> Result<(Values, Rows), Stop> {
        let fresh = no_rows(self.failed.len());
        let (failed, failures) = (std::mem::replace(&mut self.failed, fresh), self.failures.take());
        let values = evaluate(self);
        self.failures = failures;
        Ok((values?, std::mem::replace(&mut self.failed, failed).finish()))
    }

    /// The rows that have not failed, and in their order, why the others did.
    pub fn finish(mut self) -> (Rows, Vec<(usize, Failure)>) {
        let mut failures = self.failures.unwrap_or_default();
        failures.sort_by_key(|(row, _)| *row);
        (!&self.failed.finish(), failures)
    }
}

fn no_rows(count: usize) -> BooleanBufferBuilder {
    let mut rows = BooleanBufferBuilder::new(count);
    rows.append_n(count, false);
    rows
}

//! What becomes of each line of the file inside a query: whether an expression failed on it, and whether joins kept it once.

use std::{
    cell::RefCell,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use arrow::{
    array::{ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder},
    compute::min,
    datatypes::{DataType, Int64Type},
};
use datafusion::{
    error::{DataFusionError, Result as Planned},
    logical_expr::{ColumnarValue, Expr, Volatility, create_udf},
};

use crate::error::{Error, Result};

thread_local! {
    /// A plan serves many files at once, but each step of a file's query stays on one thread.
    static CURRENT: RefCell<Watch> = RefCell::default();
}

/// A set of lines from `first` on.
struct Lines {
    first: usize,
    bits: BooleanBufferBuilder,
}

impl Default for Lines {
    fn default() -> Self {
        Self { first: 0, bits: BooleanBufferBuilder::new(0) }
    }
}

impl Lines {
    fn contains(&self, line: usize) -> bool {
        line - self.first < self.bits.len() && self.bits.get_bit(line - self.first)
    }

    /// False if it was there.
    fn insert(&mut self, line: usize) -> bool {
        let (is_new, place) = (!self.contains(line), line - self.first);
        if place >= self.bits.len() {
            self.bits.append_n((place + 1).next_multiple_of(4096) - self.bits.len(), false);
        }
        self.bits.set_bit(place, true);
        is_new
    }
}

#[derive(Default)]
pub struct Watch {
    given: Lines,
    failed: Lines,
    joined: Lines,
    /// The first failure on each line since they were last taken, with its formula's number.
    pub failures: Vec<(usize, Error)>,
}

impl Watch {
    /// For only these lines of the file, in a query with no join.
    pub fn of(lines: Option<&ArrayRef>) -> Self {
        let first = lines.and_then(|lines| min(lines.as_primitive::<Int64Type>()));
        Self { failed: Lines { first: first.unwrap_or(0) as usize, ..Lines::default() }, ..Self::default() }
    }

    pub fn during<T>(&mut self, step: impl FnOnce() -> Planned<T>) -> Planned<T> {
        CURRENT.set(std::mem::take(self));
        let result = catch_unwind(AssertUnwindSafe(step));
        *self = CURRENT.take();
        let crashed =
            |_| DataFusionError::External(Error::service("the query crashed, which is a bug in hivedrop").into());
        result.map_err(crashed)?
    }

    pub fn note_given(&mut self, lines: &ArrayRef) {
        for line in lines.as_primitive::<Int64Type>().iter().flatten() {
            self.given.insert(line as usize);
        }
    }

    /// Once a guarded query has ended.
    pub fn check_none_lost(&self) -> Result<()> {
        let is_lost =
            |line: &usize| self.given.contains(*line) && !self.failed.contains(*line) && !self.joined.contains(*line);
        let mut lost = (0..self.given.bits.len()).filter(is_lost);
        let Some(first) = lost.next() else { return Ok(()) };
        let fault = format!(
            "lost {} of the rows, starting with this one; add the missing keys to the lookup, use a LEFT JOIN",
            1 + lost.count()
        );
        Err(broken_join(&fault).at_line(first as u64))
    }
}

pub fn broken_join(fault_and_advice: &str) -> Error {
    Error::data(format!(
        "the query joins, and {fault_and_advice}, or let joins drop and repeat rows with hivedrop.sql_rows = any"
    ))
}

/// Makes the line a bad row.
pub fn note_failure(formula: usize, line: usize, error: impl FnOnce() -> Error) {
    CURRENT.with_borrow_mut(|watch| {
        if watch.failed.insert(line) {
            watch.failures.push((formula, error()));
        }
    });
}

/// Holds for the rows on which nothing has failed.
pub fn is_good(line: Expr) -> Expr {
    filter("is_good", line, |watch, line| Ok(line.is_none_or(|line| !watch.failed.contains(line))))
}

/// The same, but stops the query at a row that it has seen before, or that is none of the file's.
pub fn is_good_and_new(line: Expr) -> Expr {
    filter("is_good_and_new", line, |watch, line| match line {
        Some(line) if watch.failed.contains(line) => Ok(false),
        Some(line) if watch.joined.insert(line) => Ok(true),
        Some(line) => {
            Err(broken_join("made several rows of this one; remove the lookup's repeated keys").at_line(line as u64))
        }
        None => Err(broken_join("made a row that is only the lookup's; use a LEFT JOIN from the file")),
    })
}

fn filter(name: &str, line: Expr, keeps: fn(&mut Watch, Option<usize>) -> Result<bool>) -> Expr {
    let run = move |arguments: &[ColumnarValue]| -> Planned<ColumnarValue> {
        let lines = arguments[0].to_array(1)?;
        let lines = lines.as_primitive::<Int64Type>().iter().map(|line| line.map(|line| line as usize));
        let kept: Result<Vec<bool>> = CURRENT.with_borrow_mut(|watch| lines.map(|line| keeps(watch, line)).collect());
        let kept = kept.map_err(|error| DataFusionError::External(error.into()))?;
        Ok(ColumnarValue::Array(Arc::new(BooleanArray::from(kept))))
    };
    create_udf(name, vec![DataType::Int64], DataType::Boolean, Volatility::Volatile, Arc::new(run)).call(vec![line])
}

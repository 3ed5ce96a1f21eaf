//! Why a query is refused, and why an expression has no value in a row.

use std::sync::Arc;

use arrow::error::ArrowError;

use crate::{error::Error, read::text::spans::MAX_RECORD_BYTES};

/// The error says why a query is refused.
pub type Refusable<T> = Result<T, String>;
pub type Checked<T> = Result<T, Failure>;

#[derive(Debug)]
pub struct Failure {
    pub error: Error,
    /// The innermost expression that failed.
    pub expression: Option<Arc<str>>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, expression: None }
    }
}

impl From<ArrowError> for Failure {
    fn from(error: ArrowError) -> Self {
        Error::from(error).into()
    }
}

impl From<&str> for Failure {
    #[cold]
    fn from(reason: &str) -> Self {
        Error::data(reason).into()
    }
}

/// Types are checked when an expression is compiled, so this is no fault of the row's, and stops the whole query.
#[cold]
pub fn wrong_type() -> Failure {
    Error::service("the query met a value of the wrong type, which is a bug in hivedrop").into()
}

#[cold]
pub fn too_large() -> Failure {
    "the value would be larger than the limit of 16 MiB".into()
}

/// To be called before a value is made, if its size comes from the data.
#[inline]
pub fn check_size(bytes: usize) -> Checked<()> {
    if bytes <= MAX_RECORD_BYTES { Ok(()) } else { Err(too_large()) }
}

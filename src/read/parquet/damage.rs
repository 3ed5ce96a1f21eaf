//! The error for a file that is not sound Parquet.

use std::{
    fmt::Display,
    panic::{AssertUnwindSafe, catch_unwind},
};

use crate::error::{Error, Result};

/// The reader trusts parts of the file, and panics on some damage.
pub fn guarded<T, E: Display>(read: impl FnOnce() -> Result<T, E>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(read)).map_err(|_| damaged("its parts disagree"))?.map_err(damaged)
}

pub fn damaged(cause: impl Display) -> Error {
    Error::data(format!("the file cannot be read as Parquet ({cause}); export and upload it again"))
        .unless_the_disk_failed(cause)
}

//! Parsing, planning and running all recurse through a query, so they get a deep stack.

use crate::{
    error::{Error, Result},
    memory::DEEP_STACK_BYTES,
};

/// Runs `work` on a thread whose stack is deep enough for any query.
pub fn on_query_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(DEEP_STACK_BYTES).spawn_scoped(scope, work);
        let thread = thread.map_err(|error| Error::service(format!("cannot start a thread: {error}")))?;
        thread.join().unwrap_or_else(|_| Err(Error::usage("the SQL engine crashed on hivedrop.sql")))
    })
}

//! Compares a table's sources, ledger, files and partitions, to tell what has landed and what needs attention.

mod entry;
mod overview;
mod source_state;

pub use entry::{Entry, State};
pub(super) use overview::Overview;
pub use overview::{entries, warnings};

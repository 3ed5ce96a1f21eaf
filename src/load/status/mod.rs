//! Compares a table's sources, ledger, files and partitions, to tell what has landed and what needs attention.

mod entry;
mod lost_settings;
mod overview;
mod source_state;

pub use entry::{Entry, State};
pub use lost_settings::lost_settings;
pub(super) use overview::Overview;
pub use overview::{entries, warnings};

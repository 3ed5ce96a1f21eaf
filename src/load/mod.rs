//! Makes a table hold the rows that its sources give it, and tells whether it does. Knows no kind of table.
//!
//! `plan` decides, `run` carries out, and `audit` compares a whole table with what `plan` says that it should hold.

pub mod audit;
mod deadline;
mod loader;
pub mod plan;
pub mod run;

pub use deadline::Deadline;
pub use loader::{CONCURRENT_LOADS, Loader};

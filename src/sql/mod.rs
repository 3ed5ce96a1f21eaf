//! Batches to batches, through a table's query. All of DataFusion is here.

#[cfg(not(feature = "sql"))]
mod absent;
#[cfg(feature = "sql")]
mod arithmetic;
#[cfg(feature = "sql")]
mod dates;
#[cfg(feature = "sql")]
mod execute;
mod lookup_file;
#[cfg(feature = "sql")]
mod lookups;
#[cfg(feature = "sql")]
mod names;
#[cfg(feature = "sql")]
mod plan;
#[cfg(feature = "sql")]
mod rewrite;
#[cfg(feature = "sql")]
mod rows;
#[cfg(feature = "sql")]
mod stack;
#[cfg(feature = "sql")]
mod subqueries;
#[cfg(feature = "sql")]
mod syntax;
#[cfg(feature = "sql")]
mod using;

#[cfg(not(feature = "sql"))]
pub use absent::{check, open, tables_named};
pub use lookup_file::{LookupFile, check_lookup_size};
#[cfg(feature = "sql")]
pub use {execute::open, names::tables_named, plan::check};

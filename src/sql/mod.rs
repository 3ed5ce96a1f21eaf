//! Batches to batches, through a table's query. All of DataFusion is here.

#[cfg(not(feature = "sql"))]
mod absent;
#[cfg(feature = "sql")]
mod aggregates;
#[cfg(feature = "sql")]
mod coercion;
#[cfg(feature = "sql")]
mod engine;
#[cfg(feature = "sql")]
mod execute;
#[cfg(feature = "sql")]
mod formula;
#[cfg(feature = "sql")]
mod lineage;
mod lookup_file;
#[cfg(feature = "sql")]
mod lookups;
#[cfg(feature = "sql")]
mod lower;
#[cfg(feature = "sql")]
mod moving_sum;
#[cfg(feature = "sql")]
mod names;
#[cfg(feature = "sql")]
mod plan;
#[cfg(feature = "sql")]
mod rewrite;
#[cfg(feature = "sql")]
mod rows;
#[cfg(feature = "sql")]
mod scalar;
#[cfg(feature = "sql")]
mod stack;
#[cfg(feature = "sql")]
mod steps;
#[cfg(feature = "sql")]
mod subqueries;
#[cfg(feature = "sql")]
mod syntax;
#[cfg(feature = "sql")]
mod using;
#[cfg(feature = "sql")]
mod watch;

#[cfg(not(feature = "sql"))]
pub use absent::{check, open, tables_named};
pub use lookup_file::{LookupFile, check_lookup_size};
#[cfg(feature = "sql")]
pub use {execute::open, names::tables_named, plan::check};

/// Every function that a query can call.
#[cfg(all(test, feature = "sql"))]
pub fn function_names() -> impl Iterator<Item = &'static str> {
    scalar::names().chain(aggregates::AGGREGATES).chain(aggregates::WINDOWS)
}

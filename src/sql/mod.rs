//! Batches to batches, through a table's query. All of DataFusion is here.

mod aggregates;
mod coercion;
mod condition;
mod engine;
mod execute;
mod formula;
mod kept;
mod keys;
mod lineage;
mod lookup_file;
mod lookups;
mod lower;
mod moving_sum;
mod names;
mod plan;
mod prepared;
mod rewrite;
mod row_wise;
mod rows;
mod scalar;
mod stack;
mod steps;
mod subqueries;
mod syntax;
mod using;
mod watch;
mod window_memory;
mod windows;

pub use condition::Condition;
pub use execute::open;
pub use lookup_file::{LookupFile, check_lookup_size};
pub use names::tables_named;
pub use plan::check;

/// Every function that a query can call.
#[cfg(test)]
pub fn function_names() -> impl Iterator<Item = &'static str> {
    scalar::names().chain(aggregates::AGGREGATES).chain(aggregates::WINDOWS)
}

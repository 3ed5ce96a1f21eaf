//! These are compiled into the library's own test binary: it sees private items, and each further binary costs a long link.

mod advice;
mod casts;
mod contract;
mod controls;
mod exports;
mod formats;
mod function;
mod inference;
mod leaks;
mod load;
mod memory;
mod page_encoder;
mod parquet_sources;
mod projection;
mod properties;
mod reading;
mod round_trip;
mod simulation;
mod sorting;
#[cfg(feature = "sql")]
mod sql;
#[cfg(feature = "sql")]
mod sql_batches;
mod support;
mod tables;
mod values;

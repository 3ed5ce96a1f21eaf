//! These are compiled into the library's own test binary: it sees private items, and each further binary costs a long link.

mod casts;
mod contract;
mod function;
mod inference;
mod leaks;
mod load;
mod page_encoder;
mod parquet_sources;
mod projection;
mod reading;
mod round_trip;
mod simulation;
#[cfg(feature = "sql")]
mod sql;
mod support;
mod tables;
mod values;

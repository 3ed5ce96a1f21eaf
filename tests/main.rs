//! Every test that links the library is in this one binary, since each binary costs a long link.

mod casts;
mod contract;
mod function;
mod inference;
#[cfg(feature = "sql")]
mod lookups;
mod parquet_sources;
mod protocol;
mod reading;
mod round_trip;
mod simulation;
#[cfg(feature = "sql")]
mod sql;
mod support;
mod tables;
mod values;

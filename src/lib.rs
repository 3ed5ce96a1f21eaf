//! CSV and TSV files in S3 become typed, partitioned Parquet that Athena can query, with one copy of each row.
//!
//! A module imports only those listed before it: `error`, `table`, `report`, `ports`, `convert`, `aws`, `load`, then
//! `lambda` and `cli`.

#![forbid(unsafe_code)]

pub mod aws;
pub mod cli;
pub mod convert;
pub mod error;
pub mod lambda;
pub mod load;
pub mod ports;
pub mod report;
pub mod table;

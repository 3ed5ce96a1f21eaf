//! A Hive table: one file of a fixed name per source and partition, and partitions registered in Glue.

mod clearing;
mod files;
mod inspection;
mod partitions;
mod registration;
mod table;
mod transaction;

pub use table::HiveTable;

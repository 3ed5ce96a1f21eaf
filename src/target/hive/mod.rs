//! A Hive table: one file of a fixed name per source and partition, and partitions registered in Glue.

mod commit;
mod files;
mod inspection;
mod partitions;
mod registration;
mod table;

pub use table::HiveTable;

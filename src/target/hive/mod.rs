//! A Hive table: one file of a fixed name per source and partition, and partitions registered in Glue.

mod files;
mod inspection;
mod partitions;
mod registration;
mod staging;
mod table;
mod transaction;

pub use staging::UploadMemory;
pub use table::HiveTable;

//! Where rows go: how they are split and files are named, what a table holds now, and a commit.

mod change;
mod folders;
mod footers;
mod hive;
mod holding;
pub mod iceberg;
mod interface;
mod local;
pub mod naming;
mod partitioning;
pub mod permit;
mod scan;
mod stage;

pub use change::{Addition, Cleared, Clearing, Committed, EarlierRows, Holders, Precautions, Removal, TableChange};
pub use hive::HiveTable;
pub use holding::{Commit, Holding, OutputFile, Rollback};
pub use interface::{Flaw, FlawKind, RowCounts, Table, Within};
pub use local::LocalFolder;
pub use partitioning::partitioning;
pub use stage::{Stage, UploadMemory};

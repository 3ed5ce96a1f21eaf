//! Where rows go: how they are split and files are named, what a source holds now, and a commit.

mod folders;
mod footers;
mod hive;
pub mod iceberg;
mod interface;
mod local;
pub mod naming;
mod partitioning;
pub mod permit;
mod staging;

pub use hive::HiveTable;
pub use interface::{
    CatalogTable, Cleared, Clearing, Commit, Commits, Flaw, FlawKind, Holders, KeyClearing, OutputFile, Precautions,
    Replacement, TableFile, Target, Transaction,
};
pub use local::LocalFolder;
pub use partitioning::partitioning;
pub use staging::UploadMemory;

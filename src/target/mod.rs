//! Where rows go: how they are split and files are named, what a source holds now, and a commit.

mod folders;
mod hive;
mod interface;
mod local;
pub mod naming;
pub mod permit;

pub use folders::Folders;
pub use hive::{HiveTable, UploadMemory};
pub use interface::{
    CatalogTable, Commit, Flaw, FlawKind, OutputFile, Precautions, Replacement, TableFile, Target, Transaction,
};
pub use local::LocalFolder;

//! A file's bytes to batches of typed rows, with its bad rows. Knows nothing of Parquet output.

mod assemble;
pub mod batch;
pub mod binding;
pub mod columnar;
pub mod footer;
mod grouping;
pub mod infer;
mod input;
mod labels;
mod parquet_file;
pub mod rejects;
mod source;
pub mod text;

pub use input::Input;
pub use labels::Mismatch;
pub use source::Opened;

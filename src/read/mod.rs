//! A file's bytes to batches of typed rows, with its bad rows. Knows nothing of Parquet output.

mod archive;
pub mod assemble;
pub mod batch;
pub mod binding;
pub mod columnar;
mod grouping;
pub mod infer;
mod input;
mod json_lines;
mod labels;
mod matching;
pub mod member_names;
pub mod parquet;
pub mod rejects;
mod single_file;
mod source;
pub mod text;
mod workbook;

pub use input::Input;
pub use labels::Mismatch;

pub use source::Opened;

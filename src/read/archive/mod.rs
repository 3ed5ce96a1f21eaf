//! Zip archives.

mod directory;
mod members;

pub use directory::{Part, open_zip};
pub use members::Members;

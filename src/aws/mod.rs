//! The ports, on S3 and Glue.

mod config;
mod errors;
mod glue;
mod glue_types;
mod s3;

pub use config::config;
pub use glue::Glue;
pub use s3::S3;

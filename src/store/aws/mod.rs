//! The ports, on S3, Glue and EventBridge.

mod config;
mod errors;
mod event_bridge;
mod glue;
mod glue_types;
mod s3;

pub use config::{choose_account, config};
pub use errors::fault_of_write;
pub use event_bridge::EventBridge;
pub use glue::Glue;
pub use s3::S3;

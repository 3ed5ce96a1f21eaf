//! The Lambda function.

mod batch_operations;
mod envelope;
pub mod handler;
mod metrics;
mod notice;
mod runtime;

pub use runtime::run;

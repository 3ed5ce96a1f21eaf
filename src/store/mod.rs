//! Object storage and the catalog: the ports that the rest of the crate calls, and those ports on AWS.

pub mod aws;
mod concurrent;
mod download;
mod ports;
mod retry;

pub use concurrent::each;
pub use download::{Body, read_whole};
pub use ports::*;
pub use retry::{back_off, with_retries};

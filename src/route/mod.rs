//! Which tables an event concerns, and the hourly check's schedule.

mod dependents;
mod hourly_check;
mod service;

pub use dependents::load_readers;
pub use hourly_check::Checked;
pub use service::{Announced, Change, Service};

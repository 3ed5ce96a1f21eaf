//! Gets each source's rows into its table exactly once, and tells whether they are there. Knows no kind of table.
//!
//! `docs/guarantee.md` gives the steps of a load, and why each is there.

pub mod accept;
mod attempt;
pub mod backfill;
mod conversion;
mod copies;
mod deadline;
pub mod decide;
mod dependents;
mod file_check;
mod follow_ups;
mod lease;
pub mod ledger;
mod listing;
mod loader;
mod look;
pub mod lookups;
mod observe;
mod publish;
mod request;
mod retype;
pub mod served;
mod service;
pub mod status;
mod survey;
mod traces;
mod upkeep;

pub use deadline::Deadline;
pub use listing::Listing;
pub use loader::{CONCURRENT_LOADS, Loader};

pub use service::{Change, Service};

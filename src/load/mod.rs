//! Gets each source's rows into its table exactly once, and tells whether they are there. Knows no kind of table.
//!
//! `docs/guarantee.md` gives the steps of a load, and why each is there.

pub mod accept;
mod announcing;
mod attempt;
pub mod backfill;
pub mod change_check;
mod conversion;
mod copies;
mod deadline;
pub mod decide;
pub mod defining;
mod definitions;
mod dependents;
mod ending;
mod file_check;
mod follow_ups;
mod growth;
mod lateness;
mod lease;
pub mod ledger;
mod listing;
mod loader;
mod look;
pub mod lookups;
mod mode;
mod mode_change;
mod mode_risks;
mod observe;
mod publish;
mod ranked;
mod request;
mod retype;
mod route;
pub mod served;
mod service;
pub mod status;
mod survey;
mod telling;
mod traces;
mod upkeep;
pub mod watch;

pub use deadline::Deadline;
pub use listing::Listing;
pub use loader::{CONCURRENT_LOADS, Loader};

pub use service::{Change, Service};

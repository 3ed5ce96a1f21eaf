//! Gets each source's rows into its table exactly once, and tells whether they are there. Knows no kind of table.
//!
//! `docs/guarantee.md` gives the steps of a load, and why each is there.

pub mod accept;
mod announcing;
mod attempt;
pub mod backfill;
mod conversion;
mod copies;
pub mod deadline;
pub mod decide;
mod ending;
mod file_check;
mod follow_ups;
mod growth;
pub mod lateness;
mod lease;
pub mod ledger;
pub mod loader;
mod look;
pub mod lookups;
mod mode;
mod mode_change;
mod mode_risks;
mod observe;
mod publish;
mod ranked;
pub mod request;
mod retype;
pub mod status;
pub mod survey;
mod telling;
mod traces;
mod upkeep;

pub use deadline::Deadline;
pub use loader::{CONCURRENT_LOADS, Loader};

//! The ledger: small JSON objects beside a table, which give it the commit and the memory that it lacks.

mod layout;
mod record;
mod side_files;
mod wire;

pub use layout::{Ledger, Stored};
pub use record::{FollowUp, Holding, KeyFile, LastLoad, LedgerRecord, Original, PROGRAM, RecordedOutcome};
pub use side_files::{Acceptance, Holders, Marker, Newest, Watch};

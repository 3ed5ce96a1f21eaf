//! Keeps a conversion within its memory: the budget, and the spool for what does not fit.

mod budget;
pub mod packed;
mod spool;

pub use budget::{Budget, DEEP_STACK_BYTES};
pub use spool::{Blob, Spool};

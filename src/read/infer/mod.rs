//! Proposes a table for some files, from all of their rows.

mod escapes;
mod inference;
mod layout;
mod names;
mod profile;

pub use inference::{Inference, Proposal};

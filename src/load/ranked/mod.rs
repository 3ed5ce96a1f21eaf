//! The write modes in which newer sources displace the rows of older ones.
//!
//! One source's load can then change the rows of others. So the loads of a table take turns under one lease, and those
//! that are waiting in a process go together, as one *round*.

mod key_file;
mod key_selection;
mod key_walk;
mod member;
mod newest;
mod publishing;
mod replacing;
mod round;
mod shares;
mod turn;
mod upserting;
mod winners;

pub use shares::{Standing, shares};

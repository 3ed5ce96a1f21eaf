//! The keys of an upsert's sources, which the ledger keeps so that they outlive the sources and their rows.
//!
//! Each change writes a *run*: its keys in order, each with the version of the source that has it. Runs are merged, so
//! that there are only a few. Keys are hashes, so a run is cut by their top bits into *segments* of about one size, and
//! work goes through the keys a slice at a time, holding one segment of each run.

mod index;
mod merge;
mod reader;
mod run;

pub use index::KeyIndex;
pub use merge::{Effort, merge, merge_is_due};
pub use reader::{KeyReader, RankedVersion};
pub use run::{Entry, Run, RunWriter, Slice, SourceVersion};

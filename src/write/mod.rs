//! Batches to Parquet files. Knows nothing of where they go.

mod bounds;
mod dictionary;
mod facts;
mod file;
mod key_table;
mod layout;
mod leaf;
mod output;
mod overflow;
mod page;
mod page_index;
mod shred;
mod sorter;
mod writer;

pub use bounds::Bounds;
pub use facts::{LeafFacts, MAX_DESCRIBED_LEAVES};
pub use output::{DataFile, Piece, Sink};
pub use writer::Writer;

//! Excel workbooks. One sheet is written out as text, so that it has the same header, binding and rejects as a CSV.

mod book;
mod limits;
mod sheet;

pub use book::open;

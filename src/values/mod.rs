//! A cell to a typed value, a typed value to another type, and either to text. Knows nothing of files.

pub mod cast;
mod cause;
mod cells;
mod date_part;
mod field;
mod nested;
pub mod number;
mod parser;
mod show;
pub mod time;
mod width;

pub use cause::Cause;
pub use cells::{Cells, Gathered};
pub use date_part::derive;
pub use field::{Dialect, Field, content};
pub use parser::{Parser, Typed};
pub use show::show;

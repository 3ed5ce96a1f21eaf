//! A cell to a typed value, a typed value to another type, and either to text. Knows nothing of files.

mod bytes;
mod candidates;
pub mod cast;
mod cause;
mod cells;
mod date_part;
mod field;
pub mod json;
mod json_shape;
mod nested;
pub mod number;
mod parser;
mod plain;
mod short_texts;
mod show;
pub mod time;
mod time_layout;
mod time_spellings;

pub use candidates::CURRENCIES;
pub use cause::Cause;
pub use cells::{Cells, Gathered};
pub use date_part::derive;
pub use field::{Dialect, Field, content, control_named};
pub use json_shape::Shape;
pub use nested::field_named;
pub use parser::{Parser, Typed};
pub use show::show;

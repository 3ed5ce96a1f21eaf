//! Scalar expressions with Athena's types and meanings. What is not defined here does not exist in a query.
//!
//! Each part of an expression works on a whole column, but only on the rows that reach it. That is what lets `CASE`, `AND`
//! and `try` keep a failure from happening, and a failure that does happen spoil only its own row.

mod arithmetic;
mod builder;
mod call;
mod casts;
mod cells;
mod clock;
mod collections;
mod comparisons;
mod compile;
mod conditions;
mod encodings;
mod failure;
mod functions;
mod literals;
mod maths;
mod node;
mod patterns;
mod scope;
mod text;
mod time_formats;
mod times;
mod ty;
mod value;
mod values;

pub use builder::{build, joined};
pub use casts::{Range, divide_rounding, widen};
pub use comparisons::{comparable, equality_key};
pub use compile::compile;
pub use failure::{Checked, Failure, Refusable};
#[cfg(test)]
pub use functions::names;
pub use node::{BATCH_ROWS, Context, Node};
pub use ty::Ty;
pub use value::Value;

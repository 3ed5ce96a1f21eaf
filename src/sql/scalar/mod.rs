//! Scalar expressions with Athena's types and meanings. What is not defined here does not exist in a query.
//!
//! An expression is evaluated a row at a time. That is what lets `CASE`, `AND` and `try` keep a failure from happening,
//! and a failure that does happen spoil only its own row.

mod arithmetic;
mod call;
mod casts;
mod cells;
mod clock;
mod collections;
mod compile;
mod conditions;
mod encodings;
mod functions;
mod literals;
mod maths;
mod node;
mod patterns;
mod text;
mod time_formats;
mod times;
mod ty;
mod value;

pub use casts::{divide_rounding, fit, widen};
pub use compile::compile;
pub use conditions::{comparable, equality_key};
#[cfg(test)]
pub use functions::names;
pub use node::{Context, Failure, Node, Refusable, Row};
pub use ty::Ty;
pub use value::{Value, build};

//! Table definitions, from Glue or from Athena DDL, validated into a [`Recipe`]. Knows no AWS, clock or environment.

pub mod ddl;
mod definition;
mod origin;
mod properties;
mod query;
mod reading;
mod recipe;
mod refusals;
mod scanner;
mod serde_settings;
mod time_format;
mod types;
mod uri;

pub use definition::{ColumnDefinition, Definition, Format, TableName};
pub use origin::{DatePart, Origin, normalise_name};
pub use query::{Columns, DEEP_STACK_BYTES, Lookup, Query, on_query_stack};
pub use reading::{BadRowLimit, Collections, Layout, Reading, SourceTable, Spelling};
pub use recipe::{Column, Compression, OnDelete, Recipe, Source};
pub use time_format::TimeFormat;
pub use types::{MAX_NESTING, Type};
pub use uri::Uri;

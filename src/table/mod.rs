//! Table definitions, from Glue or from Athena DDL, validated into a [`Recipe`]. Knows no AWS, clock or environment.

mod column;
pub mod ddl;
mod definition;
mod fingerprint;
pub mod hive_path;
mod origin;
mod properties;
mod query;
mod reading;
mod reading_settings;
mod recipe;
mod refusals;
mod scanner;
mod serde_settings;
mod source;
mod time_format;
mod types;
mod uri;

pub use column::{Column, Columns};
pub use definition::{ColumnDefinition, Definition, Format, TableName};
pub use origin::{DatePart, Origin, normalise_name};
pub use query::{Lookup, Query};
pub use reading::{BadRowLimit, Collections, Layout, Reading, SourceTable, Spelling};
pub use recipe::{Compression, OnDelete, Recipe};
pub use source::Source;
pub use time_format::TimeFormat;
pub use types::{MAX_NESTING, Type};
pub use uri::Uri;

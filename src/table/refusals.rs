//! Tables that plain Parquet files under `key=value/` folders would corrupt, or that would not show them.

use std::sync::LazyLock;

use iceberg::spec::Transform;
use jiff::{Timestamp, tz::TimeZone};
use regex::Regex;

use super::{
    column::Column,
    ddl,
    definition::{Definition, TableName},
    origin::Origin,
    types::Type,
    uri::Uri,
};
use crate::error::{Error, Result};

pub fn check_kind(table: &Definition) -> Result<()> {
    let is = |name, value: &str| table.parameter(name).is_some_and(|found| found.eq_ignore_ascii_case(value));
    let kind = table.kind.as_deref().unwrap_or_default().to_ascii_uppercase();
    let refused = if is("table_type", "delta") || is("spark.sql.sources.provider", "delta") {
        "a Delta table"
    } else if table.format.input.to_ascii_lowercase().starts_with("org.apache.hudi") {
        "a Hudi table"
    } else if table.buckets > 0 {
        "a bucketed table"
    } else if kind.ends_with("VIEW") {
        "a view"
    } else if kind == "GOVERNED" {
        "a governed table"
    } else {
        return Ok(());
    };
    Err(Error::usage(format!("it is {refused}, and only Hive and Iceberg tables are supported")))
}

/// For a source table or a lookup, whose files are found by listing its folder.
pub fn check_readable(table: &Definition) -> Result<()> {
    if table.is_iceberg() {
        return Err(Error::usage(
            "it is an Iceberg table, which can be loaded but not read; load the same files into a Hive table for this",
        ));
    }
    check_kind(&Definition { buckets: 0, ..table.clone() })
}

/// Only a column still tells a source's rows after compaction.
pub fn check_path_column(table: &TableName, columns: &[Column]) -> Result<()> {
    if columns.iter().any(|column| column.origin == Origin::Path) {
        return Ok(());
    }
    let mut advice = "give it the setting hivedrop.column.source_file.from=$path".to_owned();
    if columns.iter().all(|column| column.name != "source_file") {
        advice = format!("run ALTER TABLE {} ADD COLUMNS (source_file string), and {advice}", ddl::table_name(table));
    }
    Err(Error::usage(format!(
        "an Iceberg table needs a column from $path, by which a file's rows are found again; {advice}"
    )))
}

pub fn check_location(location: &Uri) -> Result<()> {
    if location.key.is_empty() {
        Err(Error::usage(
            "its LOCATION is the root of a bucket, so Athena would read every file there as its rows; give it a folder",
        ))
    } else if location.key.starts_with('/') || location.key.contains("//") {
        Err(Error::usage("its LOCATION holds //, which Athena reads as /, so it would look elsewhere; write one slash"))
    } else {
        Ok(())
    }
}

/// Glue takes any name for a struct's field, but one that the engine cannot parse fails every query.
pub fn check_field_names(column: &Column) -> Result<()> {
    static ALLOWED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^[\p{L}\p{Nd}_. $]+$").expect("the pattern is valid"));
    let mut types = vec![&column.ty];
    while let Some(ty) = types.pop() {
        match ty {
            Type::Array(inner) | Type::Map(_, inner) => types.push(inner),
            Type::Struct(fields) => {
                if let Some((name, _)) = fields.iter().find(|(name, _)| !ALLOWED.is_match(name)) {
                    let message = format!(
                        "Athena cannot read a struct with the field {name:?}; use letters, digits and _, or make the column a map or a string"
                    );
                    return Err(Error::usage(message).in_column(&column.name));
                }
                types.extend(fields.iter().map(|(_, ty)| ty));
            }
            _ => {}
        }
    }
    Ok(())
}

/// `replace_partitions` takes a file to hold the whole of each partition that it touches, so those must be the sender's own.
pub fn check_replaceable(table: &Definition, zone: &TimeZone) -> Result<()> {
    let Some(Ok(layout)) = &table.iceberg else { return Ok(()) };
    // The starts of January and July 2026.
    let offsets = [1_767_225_600, 1_782_864_000].map(|second| zone.to_offset(Timestamp::constant(second, 0)).seconds());
    for field in layout.spec.fields() {
        let is_shifted = |length: i32| {
            let column = layout.schema.as_struct().fields().iter().position(|column| column.id == field.source_id);
            column.is_some_and(|column| layout.has_instants(column))
                && offsets.iter().any(|offset| offset % length != 0)
        };
        let in_utc = "counts in UTC, and the files in hivedrop.timezone";
        let cause = match field.transform {
            Transform::Bucket(_) | Transform::Truncate(_) => "mixes the rows of many values",
            Transform::Hour if is_shifted(3600) => in_utc,
            Transform::Day | Transform::Month | Transform::Year if is_shifted(86_400) => in_utc,
            _ => continue,
        };
        return Err(Error::usage(format!(
            "its partition field {} {cause}, so under replace_partitions a file would remove rows that it does not replace; \
             partition by a column that says what a file covers, such as its date, or use upsert",
            field.name
        )));
    }
    Ok(())
}

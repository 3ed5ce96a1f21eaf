//! Tables that plain Parquet files under `key=value/` folders would corrupt, or that would not show them.

use super::{Column, Definition, Origin, Type, Uri};
use crate::error::{Error, Result};

pub fn check_kind(table: &Definition) -> Result<()> {
    let is = |name, value: &str| table.parameter(name).is_some_and(|found| found.eq_ignore_ascii_case(value));
    let kind = table.kind.as_deref().unwrap_or_default().to_ascii_uppercase();
    let refused = if is("table_type", "iceberg") {
        "an Iceberg table"
    } else if is("table_type", "delta") || is("spark.sql.sources.provider", "delta") {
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
    Err(Error::usage(format!("it is {refused}, and only plain Hive tables are supported")))
}

/// With projection on, Athena ignores registered partitions and computes their paths itself.
pub fn check_projection(table: &Definition, location: &Uri, keys: &[Column]) -> Result<()> {
    if !table.parameter("projection.enabled").is_some_and(|enabled| enabled.eq_ignore_ascii_case("true")) {
        return Ok(());
    }
    let elsewhere = |advice: String| {
        Err(Error::usage(format!("partition projection would look elsewhere than hivedrop writes: {advice}")))
    };
    let ours = keys.iter().fold(location.to_string(), |path, key| format!("{path}{0}=${{{0}}}/", key.name));
    if let Some(template) = table.parameter("storage.location.template")
        && template.trim_end_matches('/') != ours.trim_end_matches('/')
    {
        return elsewhere(format!("remove storage.location.template, or set it to {ours}"));
    }
    for key in keys {
        let property = |name| format!("projection.{}.{name}", key.name);
        let setting = |name| table.parameter(&property(name)).map(str::trim);
        let part = match key.origin {
            Origin::Derived(part, _) => Some(part),
            _ => None,
        };
        match setting("type").map(str::to_ascii_lowercase).as_deref() {
            Some("integer") => {
                let written = match part {
                    Some(part) if key.ty.is_text() => part.width(),
                    None if key.ty.is_text() => continue,
                    _ => 1,
                };
                let digits = setting("digits").and_then(|digits| digits.parse().ok()).unwrap_or(1).max(1);
                let is_year = part == Some(super::DatePart::Year) && digits <= 4;
                if digits != written && !is_year {
                    return elsewhere(format!("set {} to {written}", property("digits")));
                }
            }
            Some("date") => {
                let written = match part {
                    _ if key.ty == Type::Timestamp => {
                        return elsewhere(format!("{} is escaped in paths; make it a date", key.name));
                    }
                    Some(super::DatePart::Year) => "yyyy",
                    Some(super::DatePart::Date) => "yyyy-MM-dd",
                    None if key.ty == Type::Date => "yyyy-MM-dd",
                    _ => continue,
                };
                if setting("format") != Some(written) {
                    return elsewhere(format!("set {} to {written}", property("format")));
                }
            }
            _ => {}
        }
    }
    Ok(())
}

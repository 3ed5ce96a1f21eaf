//! A table's `hivedrop.` properties. Every name is a known one, or the table is refused.

use std::collections::BTreeMap;

use super::Definition;
use crate::error::{Error, Result};

const PREFIX: &str = "hivedrop.";

/// These describe the files, so they may also sit on a source table.
const READING: [&str; 26] = [
    "key_pattern",
    "ignore_keys",
    "delimiter",
    "quote",
    "escape",
    "encoding",
    "header",
    "skip_lines",
    "skip_footer_lines",
    "skip_pattern",
    "short_rows",
    "sheet",
    "number_marks",
    "timestamp_precision",
    "null",
    "trim",
    "decimal_mark",
    "date_format",
    "timestamp_format",
    "timezone",
    "round",
    "max_bad_rows",
    "extra_columns",
    "ignore_columns",
    "missing_columns",
    "optional",
];
const TARGET_ONLY: [&str; 16] = [
    "expect_every",
    "source",
    "write",
    "key",
    "delete_when",
    "newest_by",
    "required",
    "min_rows",
    "start",
    "same_bytes",
    "rejects_raw",
    "max_partitions",
    "on_delete",
    "sql",
    "sql_rows",
    "on_lookup_change",
];
const PER_COLUMN: [&str; 2] = ["from", "format"];

/// Names are in lower case and lack the prefix.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Properties(BTreeMap<String, String>);

impl Properties {
    /// The target's properties, over its source table's.
    pub fn of(target: &Definition, source: Option<&Definition>) -> Result<Self> {
        let mut properties = Self::default();
        if let Some(source) = source {
            // Several tables may read one source table, so it may describe columns that this one lacks.
            let mut known = reading_names(source);
            known.extend(reading_names(target));
            properties
                .add(source, &known)
                .map_err(|error| error.reworded(|cause| format!("in its source table {}, {cause}", source.name)))?;
        }
        let mut known = reading_names(target);
        known.extend(TARGET_ONLY.map(str::to_owned));
        known.extend(source.filter(|_| target.parameter("hivedrop.sql").is_some()).into_iter().flat_map(reading_names));
        properties.add(target, &known)?;
        Ok(properties)
    }

    fn add(&mut self, table: &Definition, known: &[String]) -> Result<()> {
        for (key, value) in &table.parameters {
            let key = key.to_lowercase();
            let Some(name) = key.strip_prefix(PREFIX) else { continue };
            if known.iter().any(|known| known == name) {
                self.0.insert(name.to_owned(), value.clone());
            } else if TARGET_ONLY.contains(&name) {
                return Err(Error::usage(format!("{key} belongs on the Parquet table")));
            } else {
                let nearest = nearest(name, known.iter().map(String::as_str));
                return Err(Error::usage(format!("{key:?} is not a known property; the nearest is {PREFIX}{nearest}")));
            }
        }
        Ok(())
    }

    /// Moves out the properties that `is_wanted` picks by name.
    pub fn take(&mut self, is_wanted: impl Fn(&str) -> bool) -> Self {
        Self(self.0.extract_if(.., |name, _| is_wanted(name)).collect())
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// The property read by `parse`, which fails with what it expected.
    pub fn get<T, E: AsRef<str>>(&self, name: &str, parse: impl FnOnce(&str) -> Result<T, E>) -> Result<Option<T>> {
        let Some(value) = self.text(name) else { return Ok(None) };
        parse(value)
            .map(Some)
            .map_err(|expected| Error::usage(format!("{PREFIX}{name} is {value:?}, but must be {}", expected.as_ref())))
    }

    pub fn choice<T: Copy, const N: usize>(&self, name: &str, choices: [(&str, T); N]) -> Result<Option<T>> {
        self.get(name, |value| {
            let chosen = choices.iter().find(|(word, _)| value.trim().eq_ignore_ascii_case(word));
            chosen.map(|(_, meaning)| *meaning).ok_or_else(|| choices.map(|(word, _)| format!("`{word}`")).join(" or "))
        })
    }

    /// Names separated by `|` or by commas. A name that holds a comma is there whole, too.
    pub fn names(&self, name: &str) -> Vec<&str> {
        let pieces = self.text(name).into_iter().flat_map(|text| text.split('|'));
        pieces
            .flat_map(|piece| piece.split(',').chain([piece]))
            .map(str::trim)
            .filter(|name| !name.is_empty())
            .collect()
    }

    pub fn flag(&self, name: &str) -> Result<Option<bool>> {
        self.choice(name, [("true", true), ("false", false)])
    }

    pub fn count(&self, name: &str) -> Result<Option<usize>> {
        self.get(name, |value| value.trim().parse().map_err(|_| "a whole number"))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }
}

fn reading_names(table: &Definition) -> Vec<String> {
    let columns = table.columns.iter().chain(&table.partition_keys);
    let per_column =
        columns.flat_map(|column| PER_COLUMN.map(|end| format!("column.{}.{end}", column.name.to_lowercase())));
    READING.map(str::to_owned).into_iter().chain(per_column).collect()
}

pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> &'a str {
    known.into_iter().min_by_key(|known| strsim::damerau_levenshtein(name, known)).unwrap_or_default()
}

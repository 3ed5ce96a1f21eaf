//! What `create --replace` makes of an existing table, and how that is shown.

use super::definition::{ColumnDefinition, Definition};
use crate::error::{Error, Result};

/// Properties that a DDL file has the whole say on. Others may be a crawler's or Athena's, and are kept.
const DECLARED: [&str; 5] = ["hivedrop.", "projection.", "storage.location.", "parquet.compression", "skip."];

impl Definition {
    /// This table as `declared` describes it. Refuses what would strand the rows that it has.
    pub fn replaced_by(&self, declared: &Self) -> Result<Self> {
        let essences = |columns: &[ColumnDefinition]| columns.iter().map(ColumnDefinition::essence).collect::<Vec<_>>();
        let partition_fields = |table: &Self| {
            let layout = table.iceberg.clone()?.ok()?;
            Some(
                layout
                    .spec
                    .fields()
                    .iter()
                    .map(|field| (layout.schema.name_by_field_id(field.source_id).map(str::to_owned), field.transform))
                    .collect::<Vec<_>>(),
            )
        };
        let problem = if self.is_iceberg() != declared.is_iceberg()
            || self.format.is_parquet() != declared.format.is_parquet()
        {
            "its kind cannot change; create another table"
        } else if self.format.is_parquet() && self.folder().ok() != declared.folder().ok() {
            "its rows would stay at the old LOCATION; create another table"
        } else if essences(&self.partition_keys) != essences(&declared.partition_keys) {
            "its partitions would not fit other keys; create another table"
        } else if self.is_iceberg()
            && (essences(&self.columns) != essences(&declared.columns)
                || partition_fields(self) != partition_fields(declared))
        {
            "only ALTER TABLE tells Iceberg a renamed column from a new one; change its columns and partitioning so, then run this again"
        } else {
            let mut table =
                Self { columns: declared.columns.clone(), comment: declared.comment.clone(), ..self.clone() };
            table.feed = declared.feed.clone().or(table.feed);
            // Its feed table may be declared elsewhere.
            if self.is_iceberg() && declared.feed.is_none() && !declared.has_settings() {
                return Ok(table);
            }
            if !table.format.is_parquet() {
                (table.format, table.location) = (declared.format.clone(), declared.location.clone());
            }
            table.parameters.retain(|name, _| !DECLARED.iter().any(|prefix| name.to_lowercase().starts_with(prefix)));
            let is_stored = |name: &str| {
                !self.is_iceberg() || DECLARED.iter().any(|prefix| name.to_lowercase().starts_with(prefix))
            };
            declared
                .parameters
                .iter()
                .filter(|(name, _)| is_stored(name))
                .for_each(|(name, value)| table.set(name, value));
            if let Some(codec) = self.parameter("parquet.compression").filter(|_| self.is_iceberg()) {
                table.set("parquet.compression", codec);
            }
            return Ok(table);
        };
        Err(Error::usage(format!("table {} cannot be replaced: {problem}", self.name)))
    }

    /// A line for each thing that `new` lacks, led by `-`, and for each that it gains, led by `+`.
    pub fn difference(&self, new: &Self) -> Vec<String> {
        let (before, after) = (self.lines(), new.lines());
        let only_in = |sign, lines: &[String], others: &[String]| {
            lines.iter().filter(|line| !others.contains(line)).map(|line| format!("{sign} {line}")).collect::<Vec<_>>()
        };
        let mut lines = [only_in('-', &before, &after), only_in('+', &after, &before)].concat();
        if lines.is_empty() && before != after {
            lines.push("the columns are in another order".into());
        }
        lines
    }

    fn lines(&self) -> Vec<String> {
        let comment =
            |comment: &Option<String>| comment.iter().map(|comment| format!(" COMMENT {comment}")).collect::<String>();
        let columns = self.columns.iter().map(|column| column.essence() + &comment(&column.comment));
        let settings = self
            .parameters
            .iter()
            .chain(&self.format.serde_parameters)
            .map(|(name, value)| format!("{name} = {value}"));
        let storage = [
            format!("LOCATION {}", self.location.as_deref().unwrap_or_default()),
            format!("SERDE {}", self.format.serde),
        ];
        columns
            .chain(settings)
            .chain(storage)
            .chain(self.feed().ok().flatten().map(|feed| format!("FEED TABLE {}", feed.name)))
            .chain(self.comment.iter().map(|text| format!("COMMENT {text}")))
            .collect()
    }
}

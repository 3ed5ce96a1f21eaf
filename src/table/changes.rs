//! Whether a change to a table could change the rows that a file has given.

use std::collections::BTreeMap;

use super::{
    column::Column,
    key_values::key_values,
    origin::{Origin, normalise_name},
    reading::{ExtraColumns, Layout},
    recipe::Recipe,
    types::Type,
    uri::Uri,
};

/// Ends a label, or stands for the rest of a list, that was too long to keep.
pub const CUT_SHORT: &str = "…";

/// A column as some Parquet files hold it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredColumn {
    pub name: String,
    /// `None` if no Athena type is stored that way.
    pub ty: Option<Type>,
    pub has_values: bool,
}

/// The first column that has values in `before` and would have none in `after`.
pub fn emptied_column<'a>(before: &[StoredColumn], after: &'a [StoredColumn]) -> Option<&'a str> {
    let was_filled = |column: &StoredColumn| before.iter().any(|old| old.name == column.name && old.has_values);
    after.iter().find(|column| !column.has_values && was_filled(column)).map(|column| column.name.as_str())
}

impl Recipe {
    /// Whether a load under `other` would go the same way in everything.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.essence == other.essence
    }

    /// Whether a file that loaded with no bad row under `fingerprint` would give the same rows now, as far as that
    /// alone can tell.
    pub fn only_tolerates_more_than(&self, fingerprint: &str) -> bool {
        self.earlier_fingerprints.get_or_init(|| self.essence.earlier_fingerprints()).contains(fingerprint)
    }

    /// Format 1 left partition projection and Lake Formation out of its fingerprints.
    pub fn has_format_1_fingerprint(&self, fingerprint: &str) -> bool {
        self.essence.fingerprint_without(&[]) == fingerprint
    }

    /// Changes when a column's name or type does.
    pub fn columns_stamp(&self) -> String {
        self.essence.columns_stamp()
    }

    /// The values that the table's columns take from a source's key.
    pub fn values_from_key(&self, source: &Uri) -> BTreeMap<String, Option<String>> {
        let mut values = key_values(source.below(&self.source).unwrap_or(&source.key), &self.reading);
        // Which of them a query reads is known only once it is planned.
        if self.query.is_none() {
            values.retain(|name, _| self.columns.iter().any(|column| column.names_in_files().contains(name)));
        }
        values
    }

    /// Stands for all that decides the rows of a source with no bad row.
    pub fn rows_stamp(&self, source: &Uri) -> String {
        let names: Vec<&str> = self.stored_columns().iter().map(|column| column.name.as_str()).collect();
        self.essence.rows_stamp(&names, &self.values_from_key(source))
    }

    /// Whether a source that had no bad row would give the same rows as it did under `stamp`, when it filled `columns`
    /// and had the fields `ignored` besides.
    pub fn gives_same_rows(&self, source: &Uri, stamp: &str, columns: &[StoredColumn], ignored: &[String]) -> bool {
        let names: Vec<&str> = columns.iter().map(|column| column.name.as_str()).collect();
        let mut added = self.stored_columns().iter().filter(|column| !names.contains(&column.name.as_str()));
        self.essence.rows_stamp(&names, &self.values_from_key(source)) == stamp
            && added.all(|column| self.would_be_null(column, ignored))
            && (self.reading.extra_columns != ExtraColumns::Add
                || self.with_columns_for(&self.new_columns(ignored)).is_none())
            && !ignored.iter().any(|label| label == CUT_SHORT)
    }

    /// Whether Athena reads files of these columns as the table's types.
    pub fn reads_as_they_are(&self, columns: &[StoredColumn]) -> bool {
        columns.iter().all(|stored| match self.stored_columns().iter().find(|column| column.name == stored.name) {
            Some(column) => stored.ty.as_ref().is_some_and(|ty| ty.widens_to(&column.ty)),
            None => true,
        })
    }

    /// Whether a file that had only the fields `ignored` to spare would leave a new column NULL.
    fn would_be_null(&self, column: &Column, ignored: &[String]) -> bool {
        let names = column.names_in_files();
        let may_be_it = |label: &String| {
            label.contains('#') || label.ends_with(CUT_SHORT) || names.contains(&normalise_name(label))
        };
        self.query.is_none()
            && self.may_lack(column)
            && matches!(column.origin, Origin::OwnName | Origin::Header(_))
            && !matches!(self.reading.layout, Layout::Headerless)
            && !self.columns.iter().any(|column| column.origin == Origin::Extra)
            && !ignored.iter().any(may_be_it)
    }
}

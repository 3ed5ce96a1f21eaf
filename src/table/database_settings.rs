//! Settings kept on a database, as `hivedrop.TABLE.PROPERTY`. They are read, and moved off it when they change.

use std::collections::BTreeMap;

use super::definition::{Definition, SETTINGS_PREFIX as PREFIX, TableName};

/// A database's properties.
#[derive(Clone, Debug, Default)]
pub struct DatabaseSettings(pub BTreeMap<String, String>);

impl DatabaseSettings {
    /// The database's name for a table's `hivedrop.` property.
    pub fn name_for(table: &TableName, property: &str) -> String {
        format!("{PREFIX}{}.{}", table.table, property.get(PREFIX.len()..).unwrap_or_default().to_lowercase())
    }

    /// Each one's table, property and value. An empty value is unset, since Athena cannot remove one.
    fn settings(&self) -> impl Iterator<Item = (String, String, &str)> {
        self.0.iter().filter(|(_, value)| !value.is_empty()).filter_map(|(name, value)| {
            let name = name.to_lowercase();
            let rest = name.strip_prefix(PREFIX)?;
            let (table, property) = rest.split_once('.').unwrap_or((rest, ""));
            Some((table.to_owned(), format!("{PREFIX}{property}"), value.as_str()))
        })
    }

    /// One table's properties and their values.
    pub fn of(&self, table: &TableName) -> Vec<(String, &str)> {
        let own = self.settings().filter(|(name, ..)| *name == table.table);
        own.map(|(_, property, value)| (property, value)).collect()
    }

    /// The table's own properties win.
    pub fn apply_to(&self, table: &mut Definition) {
        for (property, value) in self.of(&table.name) {
            if table.parameter(&property).is_none() {
                table.set(&property, value);
            }
        }
    }

    /// The names that have settings and are none of `tables`.
    pub fn strays<'a>(&self, tables: impl Iterator<Item = &'a TableName>) -> Vec<String> {
        let mut names: Vec<String> = self.settings().map(|(table, ..)| table).collect();
        names.dedup();
        tables.for_each(|table| names.retain(|name| *name != table.table));
        names
    }
}

//! Feed tables: ordinary Glue tables that hold an Iceberg table's settings, which its engines would refuse or erase.
//!
//! `hivedrop.target` names the table to fill. Unlike a database, a feed table is changed on condition of its version.

use std::sync::Arc;

use super::{
    database_settings::DatabaseSettings,
    definition::{ColumnDefinition, Definition, Format, SETTINGS_PREFIX, TableName},
};
use crate::error::{Error, Result, SettingsHome};

const TARGET: &str = "hivedrop.target";

impl Definition {
    pub fn is_feed(&self) -> bool {
        self.parameter(TARGET).is_some() && !self.is_iceberg()
    }

    /// The table that this feed table fills.
    pub fn target(&self) -> Result<TableName> {
        let (written, own) = (self.parameter(TARGET).unwrap_or_default().trim(), &self.name.database);
        match written.parse().unwrap_or_else(|_| TableName::new(own, written)) {
            name if name.database == *own => Ok(name),
            _ => Err(Error::usage(format!("{TARGET} is {written:?}, but must be a table of its own database, {own}"))),
        }
    }

    pub fn settings_home(&self) -> SettingsHome {
        match self.feed() {
            Ok(Some(feed)) => SettingsHome::Feed(feed.name.table.clone()),
            _ if self.is_iceberg() => SettingsHome::Database,
            _ => SettingsHome::Table,
        }
    }

    /// Gives it the settings of a feed table, over those that it has. An empty value unsets one.
    pub fn take_settings_of(&mut self, feed: &Self) {
        for (name, value) in feed.settings().map(|(name, value)| (format!("{SETTINGS_PREFIX}{name}"), value)) {
            match value {
                _ if name == TARGET => {}
                "" => self.unset(&name),
                _ => self.set(&name, value),
            }
        }
        let problem = match self.feed() {
            _ if !self.is_iceberg() => {
                format!("{} names it in {TARGET}, but a Hive table holds its own settings", feed.name)
            }
            Ok(Some(other)) if other.name != feed.name => {
                format!("both {} and {} name it in {TARGET}; drop one", other.name, feed.name)
            }
            Ok(_) => return self.feed = Some(Ok(Arc::new(feed.clone()))),
            Err(_) => return,
        };
        self.feed = Some(Err(Error::usage(problem)));
    }

    /// This table with the settings of `feed`, in place of its own.
    pub fn fed_by(&self, feed: &Self) -> Self {
        let mut table = self.clone();
        table.parameters.retain(|name, _| !name.to_lowercase().starts_with(SETTINGS_PREFIX));
        table.take_settings_of(feed);
        table
    }

    /// The feed table that this table would get, with no settings yet. `location` is a folder that stays empty.
    pub fn blank_feed(&self, location: String) -> Self {
        Self {
            name: TableName::new(&self.name.database, &format!("{}_feed", self.name.table)),
            comment: Some(format!("hivedrop's settings for {}. It holds no rows.", self.name)),
            columns: vec![ColumnDefinition { name: "unused".into(), ty: "string".into(), comment: None }],
            location: Some(location),
            format: Format::text(),
            parameters: [(TARGET.to_owned(), self.name.to_string())].into(),
            ..Self::default()
        }
    }

    /// This feed table with the settings of `table`. It unsets any others that `table` has in `elsewhere`.
    pub fn holding_settings_of(&self, table: &Self, elsewhere: &Self) -> Self {
        let mut feed = self.clone();
        feed.parameters
            .retain(|name, _| name.eq_ignore_ascii_case(TARGET) || !name.to_lowercase().starts_with(SETTINGS_PREFIX));
        for (name, value) in elsewhere.settings().map(|(name, _)| (name, "")).chain(table.settings()) {
            feed.set(&format!("{SETTINGS_PREFIX}{name}"), value);
        }
        feed
    }
}

/// The tables among one database's `entries`, each with the settings that the database and its feed table give it.
/// A feed table is left out, unless it leads to no table: then it stands as a broken one, so that its files are reported.
pub fn with_settings(entries: &[Definition], database: &DatabaseSettings) -> Vec<Definition> {
    let mut tables: Vec<Definition> = entries.iter().filter(|entry| !entry.is_feed()).cloned().collect();
    tables.iter_mut().for_each(|table| database.apply_to(table));
    for feed in entries.iter().filter(|entry| entry.is_feed()) {
        let index = feed.target().and_then(|target| {
            let missing = || Error::usage(format!("its {TARGET}, {target}, does not exist or is a feed table too"));
            tables.iter().position(|table| table.name == target && !table.is_feed()).ok_or_else(missing)
        });
        match index {
            Ok(index) => tables[index].take_settings_of(feed),
            Err(error) => tables.push(Definition { feed: Some(Err(error)), location: None, ..feed.clone() }),
        }
    }
    tables
}

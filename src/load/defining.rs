//! Makes and changes tables in the catalog. A Hive table holds its own settings, and an Iceberg table's database holds its.

use std::collections::BTreeSet;

use super::{listing::Listing, loader::Loader, served};
use crate::{
    error::{Error, Result},
    sql,
    table::{DatabaseSettings, Definition, TableName, ddl::CreateTable},
    target::iceberg,
};

const OURS: &str = "hivedrop.";

fn is_ours(name: &str) -> bool {
    name.to_lowercase().starts_with(OURS)
}

pub fn exists(name: &TableName) -> Error {
    Error::usage(format!("table {name} exists already; add --replace to change it, or write IF NOT EXISTS"))
}

impl Loader {
    /// Refuses any of `tables` that could not be loaded, alone or beside those in its database. Changes nothing.
    pub async fn check_definitions(&self, tables: &[Definition]) -> Result<()> {
        // A Parquet table with any of our properties is meant to be served, perhaps with `source` misspelt.
        let is_meant = |table: &&Definition| {
            table.is_served() || (table.format.is_parquet() && table.parameters.keys().any(|name| is_ours(name)))
        };
        for table in tables.iter().filter(is_meant) {
            sql::check(&served::recipe(&*self.catalog, table, tables).await?)?;
        }
        let is_new = |name: &TableName| tables.iter().any(|table| table.name == *name);
        let mut neighbours = tables.to_vec();
        for database in tables.iter().map(|table| &table.name.database).collect::<BTreeSet<_>>() {
            if self.catalog.has_database(database).await? {
                neighbours.extend(self.definitions(database).await?.0.into_iter().filter(|table| !is_new(&table.name)));
            }
        }
        let mut listing = Listing::take(self, &[]).await;
        listing.add(&*self.catalog, &neighbours).await;
        listing.routes.iter().filter(|route| is_new(&route.name)).try_for_each(|route| listing.served(route).map(drop))
    }

    /// Its database must exist.
    pub async fn create_table(&self, CreateTable { table, metadata, .. }: &CreateTable) -> Result<()> {
        let entry = match metadata {
            Some(metadata) => {
                self.keep_on_database(table).await?;
                iceberg::create(&*self.store, table, metadata).await?
            }
            None => table.clone(),
        };
        if self.catalog.create_table(&entry).await? { Ok(()) } else { Err(exists(&table.name)) }
    }

    /// Makes the table `old`, as `definition` gave it, into `new`.
    pub async fn redefine(&self, old: &Definition, new: &Definition) -> Result<()> {
        if old.is_iceberg() {
            return self.keep_on_database(new).await;
        }
        let read = served::existing_table(&*self.catalog, &old.name).await?;
        let mut entry = new.clone();
        // A setting that the database gives stays there, until it changes.
        entry.parameters.retain(|name, value| read.parameter(name).is_some() || old.parameter(name) != Some(value));
        if read.columns != old.columns || !self.catalog.update_table(&read, &entry).await? {
            return Err(Error::service(format!("{} was changed meanwhile; run this again", old.name)));
        }
        let stored = self.catalog.database_settings(&old.name.database).await?;
        let unset = old
            .parameters
            .keys()
            .filter(|name| is_ours(name) && new.parameter(name).is_none())
            .map(|name| DatabaseSettings::name_for(&old.name, name));
        let unset = DatabaseSettings(
            unset
                .filter(|name| stored.0.keys().any(|key| key.eq_ignore_ascii_case(name)))
                .map(|name| (name, String::new()))
                .collect(),
        );
        if unset.0.is_empty() { Ok(()) } else { self.catalog.set_database_settings(&old.name.database, &unset).await }
    }

    /// In place of any that an earlier table of its name has left.
    async fn keep_on_database(&self, table: &Definition) -> Result<()> {
        let TableName { database, .. } = &table.name;
        let mut earlier = Definition { name: table.name.clone(), ..Definition::default() };
        self.catalog.database_settings(database).await?.apply_to(&mut earlier);
        let unset = earlier.parameters.into_keys().map(|name| (name, String::new()));
        let settings = unset.chain(table.parameters.clone().into_iter().filter(|(name, _)| is_ours(name)));
        let settings = DatabaseSettings(
            settings.map(|(name, value)| (DatabaseSettings::name_for(&table.name, &name), value)).collect(),
        );
        self.catalog.set_database_settings(database, &settings).await
    }
}

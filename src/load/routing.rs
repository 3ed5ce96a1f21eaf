//! Which tables a key belongs to.

use std::sync::Arc;

use tokio::time::Instant;

use super::ledger;
use crate::{
    error::{Error, Result},
    ports::{Catalog, all_pages},
    table::{Definition, Lookup, Reading, Recipe, Source, TableName, Uri},
};

const UNFINISHED_ENDINGS: [&str; 4] = [".tmp", ".part", ".filepart", "._copying_"];

/// A table's recipe, and when reading it began.
#[derive(Clone)]
pub struct Served {
    pub recipe: Arc<Recipe>,
    pub read: Instant,
}

impl Served {
    pub async fn read(catalog: &dyn Catalog, name: &TableName) -> Result<Self> {
        let read = Instant::now();
        let table = existing_table(catalog, name).await?;
        Ok(Self { recipe: Arc::new(recipe(catalog, &table, &[]).await?), read })
    }
}

pub async fn existing_table(catalog: &dyn Catalog, name: &TableName) -> Result<Definition> {
    catalog
        .table(name)
        .await?
        .ok_or_else(|| Error::usage(format!("table {name} does not exist in this account and region")))
}

/// The source table and lookups that exist, from `at_hand` if there, else from the catalog, and any failure to read one.
async fn related_tables(
    catalog: &dyn Catalog,
    table: &Definition,
    at_hand: &[Definition],
) -> (Vec<Definition>, Option<Error>) {
    let (mut related, mut failure) = (Vec::new(), None);
    for name in Recipe::related_tables(table, crate::sql::tables_named) {
        match at_hand.iter().find(|table| table.name == name) {
            Some(found) => related.push(found.clone()),
            None => {
                catalog.table(&name).await.map_or_else(|error| failure = Some(error), |found| related.extend(found))
            }
        }
    }
    (related, failure)
}

pub async fn recipe(catalog: &dyn Catalog, table: &Definition, at_hand: &[Definition]) -> Result<Recipe> {
    let (related, failure) = related_tables(catalog, table, at_hand).await;
    failure.map_or_else(
        || Recipe::new(table, &related, crate::sql::tables_named),
        |error| Err(Recipe::blame(&table.name, error)),
    )
}

/// Whether a key names a finished file that Athena would not take for hidden.
pub fn is_visible(key_below: &str) -> bool {
    let is_marker = key_below.is_empty() || key_below.ends_with('/') || key_below.ends_with("_$folder$");
    !is_marker && !key_below.split('/').any(|part| part.starts_with(['_', '.']))
}

pub fn reason_to_skip(recipe: &Recipe, source: &Uri) -> Option<&'static str> {
    let Some(key) = source.below(&recipe.source) else { return Some("it is not in the table's source folder") };
    reason_to_pass_over(key, &recipe.reading)
}

/// For a key below a source's or a lookup's folder.
pub fn reason_to_pass_over(key: &str, reading: &Reading) -> Option<&'static str> {
    reason_to_ignore(key).or_else(|| {
        let is_wanted = reading.key_pattern.as_ref().is_none_or(|pattern| pattern.is_match(key));
        (!is_wanted).then_some("it does not match hivedrop.key_pattern")
    })
}

/// Reasons that hold for every table.
pub fn reason_to_ignore(key_below: &str) -> Option<&'static str> {
    let lower_case = key_below.to_ascii_lowercase();
    if !is_visible(key_below) {
        Some("it is a folder marker, or part of its path starts with _ or .")
    } else {
        UNFINISHED_ENDINGS
            .iter()
            .any(|ending| lower_case.ends_with(ending))
            .then_some("its name marks an unfinished upload")
    }
}

/// A served table. A broken one keeps what could be made out, so that its files are reported and its output skipped.
pub struct Route {
    pub name: TableName,
    pub source: Option<Uri>,
    pub location: Option<Uri>,
    pub recipe: Result<Arc<Recipe>>,
}

/// The served tables of some databases.
pub struct Listing {
    pub routes: Vec<Route>,
    /// What could not be listed or read.
    pub failures: Vec<Error>,
    pub begun: Instant,
}

impl Listing {
    pub async fn take(catalog: &dyn Catalog, databases: &[String]) -> Self {
        let mut listing = Self { routes: Vec::new(), failures: Vec::new(), begun: Instant::now() };
        let mut tables = Vec::new();
        for listed in
            futures::future::join_all(databases.iter().map(|database| all_pages(|page| catalog.tables(database, page))))
                .await
        {
            listed.map_or_else(|error| listing.failures.push(error), |listed| tables.extend(listed));
        }
        listing.add(catalog, &tables).await;
        listing
    }

    /// Adds a route for each of `tables` that is served.
    pub async fn add(&mut self, catalog: &dyn Catalog, tables: &[Definition]) {
        for table in tables.iter().filter(|table| table.is_served()) {
            let (related, failure) = related_tables(catalog, table, tables).await;
            // Any key might concern this table, so every event is retried. A lasting refusal breaks only this table.
            self.failures.extend(failure.clone().filter(|error| error.fault.is_retryable()));
            let source = Source::of(table).and_then(|source| source.folder(&related));
            let recipe = match failure {
                Some(error) => Err(Recipe::blame(&table.name, error)),
                None => Recipe::new(table, &related, crate::sql::tables_named).map(Arc::new),
            };
            let location = table.folder().ok();
            self.routes.push(Route { name: table.name.clone(), source: source.ok(), location, recipe });
        }
        let conflicts: Vec<_> = self.routes.iter().map(|route| self.conflict(route)).collect();
        for (route, conflict) in self.routes.iter_mut().zip(conflicts) {
            if let (Ok(_), Some(conflict)) = (&route.recipe, conflict) {
                route.recipe = Err(Recipe::blame(&route.name, Error::usage(conflict)));
            }
        }
    }

    fn conflict(&self, route: &Route) -> Option<String> {
        let (location, source) = route.location.as_ref().zip(route.source.as_ref())?;
        for other in self.routes.iter().filter(|other| other.name != route.name) {
            let Some(theirs) = &other.location else { continue };
            if location.nests_with(theirs) {
                return Some(format!(
                    "its location and that of {} nest, so one would show the other's rows",
                    other.name
                ));
            } else if source.below(theirs).is_some() {
                return Some(format!(
                    "its source is inside {}, and hivedrop never reads its own output as a source",
                    other.name
                ));
            }
        }
        let mut downstream = vec![route];
        let mut visited = 0;
        while let Some(upstream) = downstream.get(visited).copied() {
            for reader in self.readers_of(upstream) {
                if reader.name == route.name {
                    return Some(format!("its query reads {}, which is made from it in turn", upstream.name));
                } else if downstream.iter().all(|known| known.name != reader.name) {
                    downstream.push(reader);
                }
            }
            visited += 1;
        }
        None
    }

    /// The tables that have a lookup which `is_wanted` picks.
    pub fn with_lookup(&self, is_wanted: impl Fn(&Lookup) -> bool) -> Vec<&Route> {
        let has_it = |route: &&Route| route.recipe.as_ref().is_ok_and(|recipe| recipe.lookups().iter().any(&is_wanted));
        self.routes.iter().filter(has_it).collect()
    }

    /// The tables whose queries read `table`'s files.
    pub fn readers_of(&self, table: &Route) -> Vec<&Route> {
        self.with_lookup(|lookup| table.location.as_ref().is_some_and(|location| lookup.location.nests_with(location)))
    }

    /// Whether hivedrop wrote this object, or could have.
    pub fn is_own(&self, uri: &Uri) -> bool {
        uri.key.starts_with(ledger::FOLDER)
            || self.routes.iter().flat_map(|route| &route.location).any(|location| uri.below(location).is_some())
    }

    pub fn served(&self, route: &Route) -> Result<Served> {
        route.recipe.clone().map(|recipe| Served { recipe, read: self.begun })
    }

    /// One table, checked against the others in its database.
    pub async fn for_table(catalog: &dyn Catalog, name: &TableName) -> Result<(Self, Served)> {
        let served = Served::read(catalog, name).await?;
        let listing = Self::take(catalog, std::slice::from_ref(&name.database)).await;
        match listing.routes.iter().find(|route| route.name == *name) {
            Some(route) => route.recipe.clone().map(|_| ()),
            None => listing.failures.first().cloned().map_or(Ok(()), Err),
        }?;
        Ok((listing, served))
    }
}

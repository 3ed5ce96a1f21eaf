//! Which tables a key belongs to.

use futures::{StreamExt, stream};
use tokio::time::Instant;

use super::{
    definitions::{Database, Definitions},
    route::Route,
    served::{self, Served},
};
use crate::{
    error::{Error, Result},
    store::{Catalog, Object},
    table::{Definition, Exclusion, Lookup, Recipe, TableName, Uri},
    target::naming::OWN_FOLDER,
};

const CONCURRENT_DATABASES: usize = 8;

pub const UNMATCHED: &str = "it does not match hivedrop.key_pattern, and no other table takes it; if that is meant, match it in hivedrop.ignore_keys";

/// The served tables of some databases. Making one reads nothing from S3, so no table's files can hold up another's.
pub struct Listing {
    pub routes: Vec<Route>,
    /// The names and locations of the tables that could be served, and are not.
    pub unserved: Vec<(TableName, Uri)>,
    /// What could not be listed or read.
    pub failures: Vec<Error>,
    /// Of settings that have no effect.
    pub warnings: Vec<String>,
    pub begun: Instant,
}

/// Those that can be read, and why the others cannot.
pub async fn read_databases(definitions: &Definitions, names: &[String]) -> (Vec<Database>, Vec<Error>) {
    let (mut databases, mut failures) = (Vec::new(), Vec::new());
    let mut reads = stream::iter(names).map(|name| definitions.database(name)).buffered(CONCURRENT_DATABASES);
    while let Some(read) = reads.next().await {
        match read {
            Ok(database) => databases.push(database),
            Err(error) => failures.push(error),
        }
    }
    (databases, failures)
}

impl Listing {
    pub async fn take(definitions: &Definitions, databases: &[String]) -> Self {
        let begun = Instant::now();
        let (databases, failures) = read_databases(definitions, databases).await;
        let mut listing = Self::of(&*definitions.catalog, &databases, &[], begun).await;
        listing.failures.splice(..0, failures);
        listing
    }

    /// As it would be if `changed`, which have their settings, were added or took the places of their namesakes.
    pub async fn of(catalog: &dyn Catalog, databases: &[Database], changed: &[Definition], begun: Instant) -> Self {
        let warnings = databases.iter().flat_map(Database::warnings).collect();
        let mut listing = Self { routes: Vec::new(), unserved: Vec::new(), failures: Vec::new(), warnings, begun };
        let entries: Vec<Definition> =
            changed.iter().chain(databases.iter().flat_map(|database| &database.entries)).cloned().collect();
        let is_unchanged = |table: &Definition| changed.iter().all(|other| other.name != table.name);
        for table in databases.iter().flat_map(Database::tables).filter(is_unchanged).chain(changed.iter().cloned()) {
            if table.is_served() {
                let route = Route::of(catalog, table, &entries, begun).await;
                // Any key might concern this table, so every event is retried. A lasting refusal breaks only this table.
                listing.failures.extend(route.passing_failure().cloned());
                listing.routes.push(route);
            } else if table.is_iceberg() || table.format.is_parquet() {
                listing.unserved.extend(table.apparent_folder().map(|location| (table.name, location)));
            }
        }
        let conflicts: Vec<_> = listing.routes.iter().map(|route| listing.conflict(route)).collect();
        for (route, conflict) in listing.routes.iter_mut().zip(conflicts) {
            if let (Ok(_), Some(conflict)) = (&route.intake, conflict) {
                route.intake = Err(Recipe::blame(&route.name, Error::usage(conflict)));
            }
        }
        listing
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
        self.cycle_through(route)
    }

    fn cycle_through(&self, route: &Route) -> Option<String> {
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

    /// `name` is the table's, or its feed table's.
    pub fn route(&self, name: &TableName) -> Option<&Route> {
        self.routes.iter().find(|route| route.is_named(name))
    }

    /// The tables whose source folder holds `object`.
    pub fn routes_of(&self, object: &Uri) -> Vec<&Route> {
        self.routes
            .iter()
            .filter(|route| route.source.as_ref().is_some_and(|source| object.below(source).is_some()))
            .collect()
    }

    /// Whether no table reads `object`, as a source or in a lookup, or leaves it out on purpose.
    pub fn is_unrouted(&self, object: &Uri) -> bool {
        let fails_pattern = |route: &&Route| route.exclusion(object) == Some(Exclusion::NoMatch);
        self.routes_of(object).iter().all(fails_pattern) && self.with_lookup(|lookup| lookup.holds(object)).is_empty()
    }

    /// Whether an object in a table's source folder is one that `status` and the hourly check count as unrouted.
    pub fn is_unmatched(&self, recipe: &Recipe, object: &Object) -> bool {
        recipe.exclusion(&object.uri) == Some(Exclusion::NoMatch)
            && !recipe.is_before_start(object.version.modified)
            && !self.is_own(&object.uri)
            && self.is_unrouted(&object.uri)
    }

    /// The tables that have a lookup which `is_wanted` picks.
    pub fn with_lookup(&self, is_wanted: impl Fn(&Lookup) -> bool) -> Vec<&Route> {
        self.routes.iter().filter(|route| route.lookups().iter().any(&is_wanted)).collect()
    }

    /// The tables whose queries read `table`'s files.
    pub fn readers_of(&self, table: &Route) -> Vec<&Route> {
        self.with_lookup(|lookup| table.location.as_ref().is_some_and(|location| lookup.location.nests_with(location)))
    }

    /// Whether hivedrop wrote this object, or could have.
    pub fn is_own(&self, uri: &Uri) -> bool {
        uri.key.starts_with(OWN_FOLDER)
            || self.routes.iter().flat_map(|route| &route.location).any(|location| uri.below(location).is_some())
    }

    /// One table, checked against the others in its database. `name` may be its feed table's.
    pub async fn for_table(definitions: &Definitions, name: &TableName) -> Result<(Self, Served)> {
        let listing = Self::take(definitions, std::slice::from_ref(&name.database)).await;
        let served = listing.served(definitions, name).await?;
        Ok((listing, served))
    }

    pub async fn served(&self, definitions: &Definitions, name: &TableName) -> Result<Served> {
        if let Some(route) = self.route(name) {
            return route.served(definitions).await;
        }
        // This tells why it is not served.
        served::recipe(&*definitions.catalog, &definitions.definition(name).await?, &[]).await?;
        Err(self.failures.first().cloned().unwrap_or_else(|| Error::service(format!("{name} changed; run this again"))))
    }
}

//! Which tables a key belongs to.

use std::sync::Arc;

use tokio::time::Instant;

use super::{
    loader::Loader,
    served::{Related, Served},
};
use crate::{
    error::{Error, Result},
    ports::Catalog,
    table::{Definition, Exclusion, Lookup, Recipe, Source, TableName, Uri},
    target::naming::OWN_FOLDER,
};

pub const UNMATCHED: &str = "it does not match hivedrop.key_pattern, and no other table takes it; if that is meant, match it in hivedrop.ignore_keys";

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
    /// Names that have settings on their database, and no table.
    pub strays: Vec<TableName>,
    pub begun: Instant,
}

impl Listing {
    pub async fn take(loader: &Loader, databases: &[String]) -> Self {
        let mut listing = Self { routes: Vec::new(), failures: Vec::new(), strays: Vec::new(), begun: Instant::now() };
        let mut tables = Vec::new();
        let lists = databases.iter().map(|database| loader.definitions(database));
        for (database, listed) in databases.iter().zip(futures::future::join_all(lists).await) {
            match listed {
                Ok((listed, strays)) => {
                    tables.extend(listed);
                    listing.strays.extend(strays.iter().map(|name| TableName::new(database, name)));
                }
                Err(error) => listing.failures.push(error),
            }
        }
        listing.add(&*loader.catalog, &tables).await;
        listing
    }

    /// Adds a route for each of `tables` that is served.
    pub async fn add(&mut self, catalog: &dyn Catalog, tables: &[Definition]) {
        for table in tables.iter().filter(|table| table.is_served()) {
            let related = Related::read(catalog, table, tables).await;
            // Any key might concern this table, so every event is retried. A lasting refusal breaks only this table.
            if let Some(error) = &related.failure
                && error.fault.is_retryable()
            {
                self.failures.push(error.clone());
            }
            self.routes.push(Route {
                name: table.name.clone(),
                source: Source::of(table).and_then(|source| source.folder(&related.tables)).ok(),
                location: table.folder().ok(),
                recipe: related.recipe(table).map(Arc::new),
            });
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

    pub fn route(&self, name: &TableName) -> Option<&Route> {
        self.routes.iter().find(|route| route.name == *name)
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
        let fails_pattern = |route: &&Route| {
            route.recipe.as_ref().is_ok_and(|recipe| recipe.exclusion(object) == Some(Exclusion::NoMatch))
        };
        self.routes_of(object).iter().all(fails_pattern) && self.with_lookup(|lookup| lookup.holds(object)).is_empty()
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
        uri.key.starts_with(OWN_FOLDER)
            || self.routes.iter().flat_map(|route| &route.location).any(|location| uri.below(location).is_some())
    }

    pub fn stray_settings(&self) -> impl Iterator<Item = String> {
        self.strays.iter().map(|name| {
            format!("database {} has settings for {:?}, which is none of its tables", name.database, name.table)
        })
    }

    pub fn served(&self, route: &Route) -> Result<Served> {
        route.recipe.clone().map(|recipe| Served { recipe, read: self.begun })
    }

    /// One table, checked against the others in its database.
    pub async fn for_table(loader: &Loader, name: &TableName) -> Result<(Self, Served)> {
        let served = loader.served(name).await?;
        let listing = Self::take(loader, std::slice::from_ref(&name.database)).await;
        if let Some(route) = listing.route(name) {
            listing.served(route)?;
        } else if let Some(failure) = listing.failures.first() {
            return Err(failure.clone());
        }
        Ok((listing, served))
    }
}

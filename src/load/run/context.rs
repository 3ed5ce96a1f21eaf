//! What every step of a change is handed.

use std::collections::BTreeMap;

use crate::{
    catalog::Served,
    error::Result,
    ledger::{Ledger, Record, changed},
    load::{deadline::Deadline, loader::Loader},
    table::Recipe,
    target::Table,
};

pub struct Context<'a> {
    pub loader: &'a Loader,
    pub served: &'a Served,
    pub recipe: &'a Recipe,
    pub table: Box<dyn Table + 'a>,
    pub ledger: Ledger<'a>,
    pub deadline: &'a Deadline,
    /// Present if nothing may be written: by their hashes, the records that the real run would have changed by now.
    pub dry_run: Option<&'a BTreeMap<String, Record>>,
}

impl<'a> Context<'a> {
    pub fn new(loader: &'a Loader, served: &'a Served, deadline: &'a Deadline) -> Self {
        let recipe = &*served.recipe;
        let (table, ledger) = (loader.table(recipe), Ledger::of(&*loader.store, &recipe.location));
        Self { loader, served, recipe, table, ledger, deadline, dry_run: None }
    }

    pub async fn check_table_is_unchanged(&self) -> Result<()> {
        let fresh = self.loader.reread(self.recipe).await?;
        if fresh.recipe.is_same_as(self.recipe) { Ok(()) } else { Err(changed("the table")) }
    }
}

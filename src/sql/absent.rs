//! Stands in for this module in a build without SQL.

mod lookup_file;

use std::{io::Read, sync::atomic::AtomicBool};

use arrow::array::ArrayRef;
pub use lookup_file::{LookupFile, check_lookup_size};

use crate::{
    error::{Error, Result},
    memory::Budget,
    read::{Input, batch::Batches},
    table::{Query, Recipe},
    values::Cause,
};

fn no_sql() -> Error {
    Error::usage(
        "it has hivedrop.sql or hivedrop.check, and this build has no SQL; deploy with `make deploy SQL=1`, \
         or install without `--no-default-features`",
    )
}

pub fn tables_named(_: &str) -> Result<Vec<(Option<String>, String)>> {
    Err(no_sql())
}

pub fn check(recipe: &Recipe) -> Result<()> {
    if recipe.has_sql() { Err(no_sql()) } else { Ok(()) }
}

pub enum Condition {}

impl Condition {
    pub fn of(recipe: &Recipe) -> Result<Option<Self>> {
        check(recipe).map(|()| None)
    }

    pub fn first_column(&self) -> usize {
        match *self {}
    }

    pub fn failures(&self, _: &[ArrayRef]) -> Result<Vec<(u32, Cause)>> {
        match *self {}
    }
}

pub fn open<'a>(
    _: &Recipe,
    _: &Query,
    _: &Input,
    _: impl Read,
    _: &[LookupFile],
    _: &Budget,
    _: &AtomicBool,
) -> Result<Box<dyn Batches<'a> + 'a>> {
    Err(no_sql())
}

//! Which objects concern a table. Routing needs no more than this, and it takes no columns and no Iceberg metadata.

use super::{
    definition::Definition,
    exclusion::Exclusion,
    properties::{Properties, SQL},
    query::{Lookup, Query, TableFinder},
    reading::Reading,
    source::Source,
    uri::Uri,
};
use crate::error::Result;

#[derive(Clone, Debug)]
pub struct Intake {
    source: Uri,
    reading: Reading,
    pub lookups: Vec<Lookup>,
}

impl Intake {
    /// `others` holds its source table and lookups, as far as they exist.
    pub fn new(table: &Definition, others: &[Definition], find_tables: TableFinder) -> Result<Self> {
        table.feed()?;
        let source = Source::of(table)?;
        let properties = Properties::unchecked(table, source.table(others));
        let lookups = match properties.get(&SQL)? {
            Some(text) => Lookup::all(&Query::names(table, &text, find_tables)?.1, others)?,
            None => Vec::new(),
        };
        Ok(Self { source: source.folder(others)?, reading: Reading::new(&properties, None)?, lookups })
    }

    pub fn is_marker(&self, object: &Uri) -> bool {
        self.reading.is_marker(&object.key)
    }

    /// Why no object at this address is a source of the table, if none is.
    pub fn exclusion(&self, object: &Uri) -> Option<Exclusion> {
        self.reading.exclusion_below(&self.source, object)
    }
}

//! What a file must satisfy beyond its types: `hivedrop.unique`, `hivedrop.check` and `hivedrop.trailer`.

use regex::Regex;

use super::{
    column::{Column, index_of},
    properties::{About, CHECK, Properties, SQL, TRAILER, UNIQUE},
};
use crate::error::{Error, Result};

/// Parsing recurses through it, so its length is bounded.
const MAX_CHECK_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, Default)]
pub struct Controls {
    /// The indices of its columns.
    pub unique: Vec<usize>,
    pub check: Option<String>,
    pub trailer: Option<Trailer>,
}

#[derive(Clone, Debug)]
pub struct Trailer {
    pub pattern: Regex,
    /// Each `sum_` group's name, with the index of its column.
    pub sums: Vec<(String, usize)>,
}

impl Controls {
    pub(super) fn of(properties: &Properties, columns: &[Column]) -> Result<Self> {
        let check = properties.get(&CHECK)?;
        if check.as_ref().is_some_and(|check| check.len() > MAX_CHECK_BYTES) {
            return Err(Error::usage("hivedrop.check is longer than the limit of 64 KiB"));
        }
        let trailer = properties.get(&TRAILER)?.map(|pattern| Trailer::new(pattern, columns)).transpose()?;
        if properties.has(&SQL) && trailer.as_ref().is_some_and(|trailer| !trailer.sums.is_empty()) {
            return Err(Error::usage(
                "hivedrop.trailer cannot have sums with hivedrop.sql, which may change the values",
            ));
        }
        let mut unique = identifying_columns(UNIQUE.about, &properties.get(&UNIQUE)?.unwrap_or_default(), columns)?;
        unique.dedup();
        Ok(Self { unique, check, trailer })
    }
}

impl Trailer {
    fn new(pattern: Regex, columns: &[Column]) -> Result<Self> {
        let mut sums = Vec::new();
        for group in pattern.capture_names().flatten().filter(|group| *group != "rows") {
            let Some(name) = group.strip_prefix("sum_") else {
                return Err(Error::usage(format!(
                    "hivedrop.trailer has the group {group:?}, which would check nothing; name it rows or sum_COLUMN"
                )));
            };
            let index = index_of(TRAILER.about, name, columns)?;
            let Column { name, ty, .. } = &columns[index];
            if ty.exact_scale().is_none() {
                return Err(Error::usage(format!("hivedrop.trailer cannot add up a {ty} exactly")).in_column(name));
            }
            sums.push((group.to_owned(), index));
        }
        Ok(Self { pattern, sums })
    }
}

/// The indices of the columns that `property` lists, whose values must be fit to tell rows apart.
pub(super) fn identifying_columns(property: About, names: &[String], columns: &[Column]) -> Result<Vec<usize>> {
    let find = |name: &String| {
        let index = index_of(property, name, columns)?;
        let Column { name, ty, .. } = &columns[index];
        if !ty.can_identify_rows() {
            return Err(Error::usage(format!("a {ty} cannot be part of {property}")).in_column(name));
        }
        Ok(index)
    };
    names.iter().filter(|name| !name.contains(',')).map(find).collect()
}

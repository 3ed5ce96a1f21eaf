//! How a file's fields are named in reports, logs and the ledger. A row may have been taken for the header, so a name is
//! told only if it is surely a name.

use std::collections::HashSet;

use crate::{
    error::{Error, Result},
    table::{CUT_SHORT, ExtraColumns, Reading},
};

const MAX_CHARACTERS: usize = 64;
const MAX_LISTED: usize = 200;
/// A message that lists more names than this is no longer read.
const MAX_NAMES_LISTED: usize = 20;
/// A date has this many. Card, account and telephone numbers have more.
const MAX_DIGITS: usize = 8;

/// Where a file's fields and the table's columns differ.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mismatch {
    /// The labels of the fields that no column takes.
    pub ignored: Vec<String>,
    /// The columns that the file lacks, which are NULL.
    pub missing: Vec<String>,
}

impl Mismatch {
    /// Refuses the fields that no column takes, if `reading` says to. `holder` is what has them.
    pub fn check_extras(&self, reading: &Reading, holder: &str) -> Result<()> {
        let unwanted: Vec<&str> =
            self.ignored.iter().map(String::as_str).filter(|label| !reading.ignores(label)).collect();
        let has = format!("{holder} has {}", list(unwanted.iter().copied()));
        match reading.extra_columns {
            _ if unwanted.is_empty() => Ok(()),
            ExtraColumns::Report | ExtraColumns::Ignore | ExtraColumns::Add => Ok(()),
            ExtraColumns::Fail => Err(Error::data(format!(
                "{has}, which the table does not take; add to the table, or leave out with hivedrop.ignore_columns or hivedrop.extra_columns"
            ))),
            ExtraColumns::MayBeHidden => Err(Error::data(format!(
                "{has}, which the table does not take, or Lake Formation hides from this role; grant the role every column, \
                 and name in hivedrop.ignore_columns any field that is left out on purpose"
            ))),
        }
    }

    /// Adds what another member of the same archive has.
    pub fn merge(&mut self, other: Self) {
        for (own, others) in [(&mut self.ignored, other.ignored), (&mut self.missing, other.missing)] {
            let known: HashSet<&String> = own.iter().collect();
            let new: Vec<String> = others.into_iter().filter(|name| !known.contains(name)).collect();
            own.extend(new);
        }
    }

    /// Cuts a very long list, keeping first what nobody has decided about.
    pub fn shortened(mut self, reading: &Reading) -> Self {
        if self.ignored.len() > MAX_LISTED {
            self.ignored.sort_by_key(|label| reading.ignores(label));
            let rest = self.ignored.split_off(MAX_LISTED);
            if !rest.iter().all(|label| reading.ignores(label)) {
                self.ignored.push(CUT_SHORT.into());
            }
        }
        self
    }
}

/// `is_surely_a_name` tells whether the record that gave `name` is beyond doubt a header.
pub fn label(name: &str, position: usize, is_surely_a_name: bool, reading: &Reading) -> String {
    let looks_like_a_value = name.chars().filter(|c| c.is_numeric()).count() > MAX_DIGITS
        || name.trim_start_matches('@').contains('@')
        || holds_rows(name);
    if reading.ignores(name) {
        name.to_owned()
    } else if !is_surely_a_name || looks_like_a_value {
        format!("#{}", position + 1)
    } else if let Some((end, _)) = name.char_indices().nth(MAX_CHARACTERS) {
        format!("{}{CUT_SHORT}", &name[..end])
    } else {
        name.to_owned()
    }
}

/// A stray quote in the header swallows the lines below it. A name that is merely wrapped has no delimiters.
fn holds_rows(name: &str) -> bool {
    name.split_once('\n').is_some_and(|(_, below)| below.contains([',', '\t', ';', '|']))
}

pub fn list<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let mut names: Vec<String> = names.map(|name| format!("{name:?}")).collect();
    if names.len() > MAX_NAMES_LISTED {
        let more = names.split_off(MAX_NAMES_LISTED).len();
        names.push(format!("and {more} more"));
    }
    names.join(", ")
}

//! How a file's fields are named in reports, logs and the ledger. A row may have been taken for the header, so a name is
//! told only if it is surely a name.

use crate::table::{CUT_SHORT, Reading};

const MAX_CHARACTERS: usize = 64;
const MAX_LISTED: usize = 200;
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
    let looks_like_a_value =
        name.chars().filter(|c| c.is_numeric()).count() > MAX_DIGITS || name.trim_start_matches('@').contains('@');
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

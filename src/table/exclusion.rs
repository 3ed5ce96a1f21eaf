//! Why an object is not one of a table's sources.

use super::hive_path;

const UNFINISHED_ENDINGS: [&str; 4] = [".tmp", ".part", ".filepart", "._copying_"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exclusion {
    OutsideSource,
    Hidden,
    Unfinished,
    IgnoredKey,
    NoMatch,
    BeforeStart,
}

impl Exclusion {
    /// The reasons that hold for every table.
    pub fn by_name(key_below_source: &str) -> Option<Self> {
        let lower_case = key_below_source.to_ascii_lowercase();
        if !hive_path::is_visible(key_below_source) {
            Some(Self::Hidden)
        } else if UNFINISHED_ENDINGS.iter().any(|ending| lower_case.ends_with(ending)) {
            Some(Self::Unfinished)
        } else {
            None
        }
    }

    pub fn reason(self) -> &'static str {
        match self {
            Self::OutsideSource => "it is not in the table's source folder",
            Self::Hidden => "it is a folder marker, or part of its path starts with _ or .",
            Self::Unfinished => "its name marks an unfinished upload",
            Self::IgnoredKey => "it matches hivedrop.ignore_keys",
            Self::NoMatch => "it does not match hivedrop.key_pattern",
            Self::BeforeStart => "it is older than hivedrop.start",
        }
    }
}

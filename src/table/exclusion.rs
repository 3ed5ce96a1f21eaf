//! Why an object is not one of a table's sources.

use super::{hive_path, reading::Reading, uri::Uri};

const UNFINISHED_ENDINGS: [&str; 4] = [".tmp", ".part", ".filepart", "._copying_"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exclusion {
    OutsideSource,
    Hidden,
    Unfinished,
    Marker,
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
            Self::Marker => "it marks a batch as whole",
            Self::IgnoredKey => "it matches hivedrop.ignore_keys",
            Self::NoMatch => "it does not match hivedrop.key_pattern",
            Self::BeforeStart => "it is older than hivedrop.start",
        }
    }
}

impl Reading {
    /// Why an object is not one of the files of `folder`, if it is not.
    pub fn exclusion_below(&self, folder: &Uri, object: &Uri) -> Option<Exclusion> {
        object.below(folder).map_or(Some(Exclusion::OutsideSource), |key| self.exclusion(key))
    }

    /// Why a key below the source's or a lookup's folder is not one of its files, if it is not.
    pub fn exclusion(&self, key: &str) -> Option<Exclusion> {
        if let Some(exclusion) = Exclusion::by_name(key) {
            Some(exclusion)
        } else if self.is_marker(key) {
            Some(Exclusion::Marker)
        } else if self.ignores_key(key) {
            Some(Exclusion::IgnoredKey)
        } else if self.key_pattern.as_ref().is_some_and(|pattern| !pattern.is_match(key)) {
            Some(Exclusion::NoMatch)
        } else {
            None
        }
    }
}

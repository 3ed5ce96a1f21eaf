//! Signs of rows in the table that no digest would recognise in a new source.

use std::collections::{BTreeSet, HashSet};

use jiff::Timestamp;

use crate::{store::Object, table::Recipe, target::naming};

#[derive(Default)]
pub struct Traces {
    pub foreign_until: Option<Timestamp>,
    /// Of sources that are gone, and whose content was never recorded.
    pub etags: HashSet<String>,
    /// The names of sources that are unknown, or were in another source folder. Where the content was recorded, with
    /// the size at which a new source is left for its digest to decide.
    pub stems: BTreeSet<(String, Option<u64>)>,
}

impl Traces {
    pub fn may_hold(&self, recipe: &Recipe, object: &Object) -> bool {
        let is_older_than_foreign =
            self.foreign_until.is_some_and(|until| recipe.may_be_in_foreign_files(object.version.modified, until));
        let stem = naming::safe_stem(&object.uri.key);
        let has_namesake = self.stems.range((stem.clone(), None)..).next().is_some_and(|(other, _)| *other == stem);
        is_older_than_foreign
            || self.etags.contains(&object.version.etag)
            || (has_namesake && !self.stems.contains(&(stem, Some(object.version.size))))
    }
}

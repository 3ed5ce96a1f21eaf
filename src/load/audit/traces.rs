//! Signs of rows in the table that no digest would recognise in a new source.

use std::collections::{BTreeSet, HashSet};

use jiff::Timestamp;

use super::survey::Survey;
use crate::{
    ledger::{Record, Records, Stored},
    load::run::mode_guard,
    store::Object,
    table::Recipe,
    target::{Holding, naming},
};

#[derive(Default)]
pub struct Traces {
    foreign_until: Option<Timestamp>,
    /// Of sources that are gone, and whose content was never recorded.
    etags: HashSet<String>,
    /// The names of sources that are unknown, or were in another source folder. Where the content was recorded, with
    /// the size at which a new source is left for its digest to decide.
    stems: BTreeSet<(String, Option<u64>)>,
}

impl Traces {
    /// Under `upsert`, an old file would overwrite another writer's newer rows.
    pub fn of_foreign_rows(survey: &Survey) -> Self {
        let now = || mode_guard::foreign_until(&survey.holdings);
        Self { foreign_until: survey.marker.value.foreign_until.or_else(now), ..Self::default() }
    }

    pub fn of(survey: &Survey, records: &Records, others_files: &[&Holding]) -> Self {
        let recipe = survey.recipe;
        let mut traces = Self { foreign_until: others_files.iter().map(|file| file.modified).max(), ..Self::default() };
        for (hash, holdings) in survey.owners().filter(|(hash, _)| !survey.objects.contains_key(*hash)) {
            let stem = naming::parse_file_name(&holdings[0].key).map(|(stem, _)| stem.to_owned());
            let Some(Ok(Stored { value: record @ Record { source: Some(source), .. }, .. })) = records.get(hash) else {
                traces.stems.extend(stem.filter(|_| !survey.is_accepted(&holdings[0])).map(|stem| (stem, None)));
                continue;
            };
            let known_content = record.content.as_ref().and(record.published.as_ref());
            if source.below(&recipe.source).is_none() {
                traces.stems.extend(stem.map(|stem| (stem, known_content.map(|version| version.size))));
            } else if survey.is_gone(source) && known_content.is_none() && !recipe.loads_copies {
                traces.etags.extend(record.published.as_ref().map(|version| version.etag.clone()));
            }
        }
        traces
    }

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

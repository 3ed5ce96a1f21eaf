//! Versions that were gone before they could be loaded. They need attention until they are sent again, or accepted.

use std::collections::HashMap;

use super::survey::{Assessment, Survey};
use crate::{
    error::Result,
    ledger::{Upload, missed},
    load::plan::{Action, Reason},
    store::each,
    target::naming::source_hash,
};

/// The survey's notes, sorted.
#[derive(Default)]
pub struct Missed<'s> {
    pub lost: Vec<&'s Upload>,
    /// Their versions have been dealt with since.
    pub outdated: Vec<&'s Upload>,
}

impl<'s> Missed<'s> {
    pub fn of(survey: &'s Survey) -> Self {
        let mut versions: HashMap<&str, Vec<&Assessment>> =
            survey.missed.iter().map(|upload| (&*upload.source.key, Vec::new())).collect();
        for source in &survey.sources {
            versions.get_mut(&*source.facts.uri.key).into_iter().for_each(|versions| versions.push(source));
        }
        let mut missed = Self::default();
        for upload in survey.missed.iter().filter(|upload| survey.scope.holds(&upload.source)) {
            let (recipe, etag, versions) = (survey.recipe, upload.etag.as_deref(), &versions[&*upload.source.key]);
            // Otherwise a later version takes its place.
            let stands_alone = recipe.adds_versions() || (upload.stands_alone && recipe.same_name.is_none());
            let is_there = |source: &&Assessment| {
                let version = source.facts.presence.version();
                version.is_some_and(|version| !stands_alone || etag.is_none_or(|etag| etag == version.etag))
            };
            let is_no_source = recipe.exclusion(&upload.source).is_some() || recipe.is_before_start(upload.time);
            if is_no_source || versions.iter().any(|source| upload.is_covered_by(source.record(), stands_alone)) {
                missed.outdated.push(upload);
            } else if !versions.iter().any(is_there) && !survey.unreadable.contains_key(&source_hash(&upload.source)) {
                missed.lost.push(upload);
            }
        }
        missed
    }
}

/// Forgets the notes that are outdated, and notes the versions among `unloaded` that no record tells of.
pub async fn keep_notes(survey: &Survey<'_>, unloaded: impl Iterator<Item = &Assessment>) -> Result<()> {
    let is_unrecorded = |source: &&Assessment| {
        matches!(source.action, Action::Convert(Reason::New | Reason::NewVersion) | Action::Refuse(_))
            && source.facts.last_of_this_version().is_none()
    };
    let upload = |source: &Assessment| Some(Upload::of(&source.facts.uri, source.facts.presence.version()?));
    let is_new = |new: &Upload| survey.missed.iter().all(|old| (&old.source, &old.etag) != (&new.source, &new.etag));
    let new = Vec::from_iter(unloaded.filter(is_unrecorded).filter_map(upload).filter(is_new));
    missed::forget(&survey.ledger, Missed::of(survey).outdated).await?;
    each(&new, |upload| missed::note(&survey.ledger, upload)).await.map(drop)
}

//! `hivedrop accept`: records that the table's unowned files, and its sources' missing ones, are meant to be so.

use super::{ledger::Acceptance, loader::Loader, status::Overview, survey::Scope, upkeep};
use crate::{
    catalog::Listing,
    error::{Error, Fault, Result},
    table::{Recipe, Uri},
    target::{FlawKind, TableFile},
};

/// What is accepted now, and was not before.
#[derive(Debug, Default)]
pub struct Accepted {
    /// Files that no record owns, and partitions that lie elsewhere.
    pub files: Vec<Uri>,
    /// Sources whose files are missing, or that are gone and were rejected.
    pub sources: Vec<Uri>,
}

pub async fn accept(loader: &Loader, listing: &Listing, recipe: &Recipe, is_dry_run: bool) -> Result<Accepted> {
    let overview = Overview::take(loader, listing, recipe, Scope::default()).await?;
    let survey = &overview.survey;
    let before = &survey.acceptance;
    let mut acceptance = Acceptance::default();
    let mut accepted = Accepted::default();

    let files: Vec<TableFile> = survey.unowned_files(&overview.assessments).cloned().collect();
    for file in &files {
        acceptance.files.insert(file.key.clone(), file.version.etag.clone());
        if !survey.is_accepted(file) {
            accepted.files.push(survey.table.uri(&file.key));
        }
    }
    if survey.table.can_read(&files).await? {
        acceptance.columns = Some(recipe.columns_stamp());
    }
    for flaw in &overview.flaws {
        if let FlawKind::Elsewhere(location) = &flaw.kind {
            acceptance.locations.push(location.clone());
            if !before.locations.contains(location) {
                accepted.files.push(survey.table.uri(flaw.partition.name()));
            }
        }
    }
    for source in overview.assessments.sources.iter().filter(|source| source.can_be_accepted()) {
        if !survey.is_source_accepted(source) {
            accepted.sources.push(source.source.clone());
        }
        let (version, rows) = survey.acceptance_stamp(source);
        acceptance.sources.insert(source.hash.clone(), (version, rows, survey.shortfall(source)));
    }

    if !is_dry_run {
        upkeep::record_keys_before_start(survey, &overview.assessments).await?;
        let etag = survey.ledger.acceptance().await?.map(|found| found.etag);
        if !survey.ledger.swap_acceptance(etag.as_deref(), &acceptance).await? {
            return Err(Error::new(Fault::Busy, "another `hivedrop accept` was running; run it again"));
        }
    }
    Ok(accepted)
}

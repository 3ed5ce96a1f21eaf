//! `hivedrop accept`: records that the table's unowned files, and its sources' missing ones, are meant to be so.

use arrow::array::ArrayRef;

use super::{
    assessment::take_survey,
    losses::Missed,
    survey::{Assessment, Scope, Survey},
    tidying,
};
use crate::{
    catalog::Listing,
    error::{Error, Fault, Result},
    ledger::{Acceptance, Marker, checkpoint::Upkeep, missed},
    load::{
        loader::Loader,
        plan::{Action, Refusal, Standing},
        run::lease::amend,
    },
    row_keys,
    store::each,
    table::{Recipe, Uri},
    target::{FlawKind, Holding},
};

/// What is accepted now, and was not before.
#[derive(Debug, Default)]
pub struct Accepted {
    /// Files that no record owns, and partitions that lie elsewhere.
    pub files: Vec<Uri>,
    /// Sources whose files are missing, or that are lost, or gone and rejected.
    pub sources: Vec<Uri>,
}

pub async fn accept(loader: &Loader, listing: &Listing, recipe: &Recipe, is_dry_run: bool) -> Result<Accepted> {
    let survey = &take_survey(loader, listing, recipe, &Scope::default(), Upkeep::ReadOnly).await?;
    let (mut acceptance, mut accepted) = (Acceptance::default(), Accepted::default());

    let unowned: Vec<Holding> = survey.unowned().cloned().collect();
    for holding in &unowned {
        acceptance.files.insert(holding.key.clone(), holding.stamp());
        accepted.files.extend((!survey.is_accepted(holding)).then(|| recipe.location.join(&holding.key)));
    }
    acceptance.columns = survey.can_read(&unowned).await?.then(|| recipe.columns_stamp());
    for flaw in &survey.flaws {
        if let FlawKind::Elsewhere(location) = &flaw.kind {
            acceptance.locations.push(location.clone());
            let is_new = !survey.acceptance.value.locations.contains(location);
            accepted.files.extend(is_new.then(|| recipe.location.join(flaw.partition.name())));
        }
    }
    for source in survey.sources.iter().filter(|source| can_be_accepted(source)) {
        accepted.sources.extend((!was_accepted(survey, source)).then(|| source.facts.uri.clone()));
        acceptance.sources.insert(source.facts.hash.clone(), as_accepted(recipe, source));
    }

    let lost = Missed::of(survey).lost;
    accepted.sources.extend(lost.iter().map(|upload| upload.source.clone()));
    accepted.sources.sort();
    accepted.sources.dedup();
    check_no_key_is_there_twice(survey).await?;

    if !is_dry_run {
        tidying::record_keys_before_start(survey).await?;
        mark_as_edited(survey).await?;
        missed::forget(&survey.ledger, lost).await?;
        let marker = Marker { foreign_until: survey.foreign_until(), ..survey.marker.value.clone() };
        if recipe.write.is_upsert() && survey.marker.exists() && marker != survey.marker.value {
            survey.ledger.replace(&mut survey.marker.clone(), marker).await?;
        }
        if !survey.ledger.swap(&mut survey.acceptance.clone(), acceptance).await? {
            return Err(Error::new(Fault::Busy, "another `hivedrop accept` was running; run it again"));
        }
    }
    Ok(accepted)
}

/// So that no load brings back what somebody took out.
async fn mark_as_edited(survey: &Survey<'_>) -> Result<()> {
    let mark = async |source: &Assessment| {
        let is_marked =
            amend(&survey.ledger, &mut source.facts.stored.clone(), |record| record.is_edited = true).await?;
        is_marked.then_some(()).ok_or_else(|| Error::new(Fault::Busy, "a load was running; run it again"))
    };
    let is_edited = |source: &&Assessment| {
        source.missing > 0
            && source.facts.standing != Standing::Unranked
            && !source.record().is_edited
            && !source.record().lock.leased
    };
    each(survey.sources.iter().filter(is_edited), mark).await.map(drop)
}

/// An upsert knows nothing of the keys of rows that it did not write.
async fn check_no_key_is_there_twice(survey: &Survey<'_>) -> Result<()> {
    let has_unknown_keys = survey.unowned().next().is_some()
        || survey.sources.iter().any(|source| source.facts.standing == Standing::Unranked && source.missing > 0);
    let Some(upsert) = survey.recipe.write.upsert().filter(|_| has_unknown_keys) else { return Ok(()) };
    let mut keys = Vec::new();
    let mut note = |_: &str, columns: &[ArrayRef]| {
        row_keys::of_rows(columns).map(|found| keys.extend(found.into_iter().flatten()))
    };
    survey.table.scan(&upsert.key, &mut note).await?;
    keys.sort_unstable();
    match keys.chunk_by(|a, b| a == b).filter(|rows| rows.len() > 1).count() {
        0 => Ok(()),
        count => Err(Error::data(format!(
            "{count} keys have more than one row, from before the table was an upsert or from another writer; \
             send their rows again, or DELETE the older ones, and then accept"
        ))),
    }
}

/// Whether nothing but `hivedrop accept` can settle it without changing rows.
pub(super) fn can_be_accepted(source: &Assessment) -> bool {
    source.missing > 0 || (is_gone_and_turned_away(source) && source.facts.standing != Standing::BlocksBatch)
}

pub(super) fn is_gone_and_turned_away(source: &Assessment) -> bool {
    matches!(source.action, Action::Refuse(Refusal::GoneAndRejected | Refusal::GoneAndNeverLoaded))
}

/// Whether `hivedrop accept` was shown this version, and the table cannot give other rows for it now.
pub(super) fn was_accepted(survey: &Survey, source: &Assessment) -> bool {
    survey.acceptance.value.sources.get(&source.facts.hash).is_some_and(|(version, rows, shortfall)| {
        let (version_now, rows_now, shortfall_now) = as_accepted(survey.recipe, source);
        // Newer files take over the keys of the rows that are missing too.
        let has_dwindled = survey.recipe.write.is_upsert() && (1..*shortfall).contains(&shortfall_now);
        *version == version_now
            && (source.missing == 0 || *shortfall == shortfall_now || has_dwindled)
            && (*rows == rows_now || !source.facts.has_table_changed)
    })
}

/// Stands for its last load, for its rows as the table now defines them, and for how much of it is missing: in rows where
/// they can be counted, and else in files.
fn as_accepted(recipe: &Recipe, source: &Assessment) -> (String, String, i64) {
    let version = source.record().last.as_ref().and_then(|last| last.version.as_ref());
    let (found, expected) = rows_found_and_expected(source);
    let counts_rows = recipe.iceberg().is_some() && source.facts.standing != Standing::Unranked;
    (
        version.map_or_else(String::new, |version| format!("{} {}", version.etag, version.modified)),
        recipe.rows_stamp(&source.facts.uri),
        if counts_rows { expected as i64 - found as i64 } else { source.missing as i64 },
    )
}

/// In Iceberg.
pub(super) fn rows_found_and_expected(source: &Assessment) -> (u64, u64) {
    (
        source.facts.holdings.iter().filter_map(Holding::rows).sum(),
        source.expected.iter().filter_map(|output| output.rows).sum(),
    )
}

//! Compares a record with the table's definition and files, for `decide`. A load and a survey both do it this way.

use super::{
    decide::{Files, Observed, Presence},
    ledger::{LedgerRecord, RecordedOutcome},
};
use crate::{
    error::{Fault, Result},
    store::{Store, Version},
    table::{Exclusion, Recipe, StoredColumn, Uri},
    target::{CatalogTable, TableFile},
};

impl Presence {
    /// `version` is the object's, if it exists.
    pub fn of(recipe: &Recipe, source: &Uri, version: Option<Version>) -> Self {
        match (recipe.exclusion(source), version) {
            (Some(exclusion), _) => Self::Excluded(exclusion, None),
            (None, None) => Self::Gone,
            (None, Some(version)) if recipe.is_before_start(version.modified) => {
                Self::Excluded(Exclusion::BeforeStart, Some(version))
            }
            (None, Some(version)) => Self::Present(version),
        }
    }

    /// Asks nothing about a key that is no source, since the role may have no right to.
    pub async fn ask(store: &dyn Store, recipe: &Recipe, source: &Uri) -> Result<Self> {
        let version = if recipe.exclusion(source).is_none() { store.head(source).await? } else { None };
        Ok(Self::of(recipe, source, version))
    }
}

impl Observed {
    /// What can be told with no further call. The rest is taken to be as recorded.
    pub fn at_first_sight(
        recipe: &Recipe,
        uri: &Uri,
        record: &LedgerRecord,
        source: Presence,
        lookups: Option<&String>,
    ) -> Self {
        Self {
            source,
            files: Files::AsRecorded,
            has_table_changed: has_table_changed(recipe, uri, record),
            have_lookups_changed: record.last.as_ref().is_some_and(|last| last.lookups.as_ref() != lookups),
            have_types_changed: false,
            has_lost_original: false,
            is_original_gone: false,
            may_be_held: false,
            on_delete: recipe.on_delete,
            reloads_on_lookup_change: recipe.reloads_on_lookup_change(),
            loads_copies: recipe.loads_copies,
            may_rewrite: !recipe.is_ranked(),
        }
    }
}

fn has_table_changed(recipe: &Recipe, source: &Uri, record: &LedgerRecord) -> bool {
    let Some(last) = &record.last else { return false };
    if record.holds_rows() && record.mode != recipe.mode_stamp() {
        return true;
    }
    let was_clean =
        matches!(last.outcome, RecordedOutcome::Loaded | RecordedOutcome::Duplicate) && last.counts.rows_rejected == 0;
    let is_same = match (&last.rows_stamp, &record.columns) {
        _ if last.fingerprint == recipe.fingerprint(source) => true,
        (Some(stamp), Some(columns)) if was_clean => {
            recipe.gives_same_rows(source, stamp, columns, &last.ignored_columns)
        }
        (Some(_), _) => false,
        (None, _) if was_clean => recipe.only_tolerates_more_than(&last.fingerprint),
        (None, _) => recipe.has_format_1_fingerprint(&last.fingerprint),
    };
    !is_same
}

/// `original` is the record of the source that `record` names as its original.
pub fn has_lost_original(source: &Uri, record: &LedgerRecord, original: Option<&LedgerRecord>) -> bool {
    let stands_for_it = |content: &str| {
        original.is_some_and(|original| original.content() == Some(content) && original.copies.contains(source))
    };
    record.original.as_ref().is_some_and(|original| !stands_for_it(&original.content))
}

/// Whether a source's files need other types or names. Their footers are read if the record cannot tell.
pub async fn have_types_changed(
    table: &dyn CatalogTable,
    recipe: &Recipe,
    record: &LedgerRecord,
    files: &[TableFile],
    observed: &Observed,
) -> Result<bool> {
    match &record.columns {
        _ if files.is_empty() => Ok(false),
        Some(columns) => Ok(recipe.has_outgrown(columns)),
        None if record.outcome() == Some(RecordedOutcome::Loaded) && !observed.has_table_changed => Ok(false),
        None => match table.columns_in(files).await {
            Ok(columns) => Ok(recipe.has_outgrown(&columns)),
            Err(error) if error.fault == Fault::Data => Ok(true),
            Err(error) => Err(error),
        },
    }
}

/// Whether a source's files are from this version of it. With the record lost, their times tell.
pub fn are_made_from(record: &LedgerRecord, files: &[TableFile], version: &Version) -> bool {
    match &record.published {
        Some(published) => published == version,
        None => files.iter().all(|file| file.version.modified >= version.modified),
    }
}

/// The columns of a source's files.
pub async fn stored_columns(
    table: &dyn CatalogTable,
    record: &LedgerRecord,
    files: &[TableFile],
) -> Result<Vec<StoredColumn>> {
    match &record.columns {
        _ if files.is_empty() => Ok(Vec::new()),
        Some(columns) => Ok(columns.clone()),
        None => table.columns_in(files).await,
    }
}

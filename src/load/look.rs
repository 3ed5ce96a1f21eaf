//! The first step of a load: read the source's record and version, and whatever else the decision turns on.

use super::{
    decide::{Action, Intent, Observed, Presence, decide},
    file_check, lease,
    ledger::{Ledger, LedgerRecord, Marker},
    lookups::{self, Lookups},
    mode, observe,
    request::Request,
};
use crate::{
    error::Result,
    store::{Body, with_retries},
    table::Recipe,
    target::{CatalogTable, Precautions, TableFile, naming::source_hash},
};

/// One source, and the table and ledger that it is loaded into.
#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub recipe: &'a Recipe,
    pub table: &'a dyn CatalogTable,
    pub ledger: &'a Ledger<'a>,
    pub request: &'a Request,
}

pub struct Seen {
    /// Blank if there is none. It lists any files that were found besides.
    pub record: LedgerRecord,
    pub etag: Option<String>,
    pub observed: Observed,
    pub lookups: Lookups,
    pub action: Action,
    /// The source's files, if the action writes.
    pub files: Vec<TableFile>,
    pub precautions: Precautions,
}

impl<'a> Scene<'a> {
    /// A source that is likely to be read is opened at once, which saves a call.
    pub async fn look(&self) -> Result<(Seen, Option<Body<'a>>)> {
        let Self { recipe, ledger, request, .. } = *self;
        let source = &request.source;
        let is_excluded = recipe.exclusion(source).is_some();
        let found = if is_excluded && request.intent.is_event() {
            None
        } else {
            lease::read_when_free(ledger, &ledger.record_uri(source)).await?
        };
        let (record, etag) = found.map(|found| (found.value, found.etag)).unzip();
        let mut record = record.unwrap_or_default();
        record.source = Some(source.clone());
        record.table = recipe.name().to_string();
        record.incomplete |= request.has_lost_lease;

        let is_likely_read = !is_excluded
            && !recipe.is_ranked()
            && record.last.is_none()
            && matches!(request.intent, Intent::Created | Intent::Load | Intent::Force { .. });
        let (presence, body) = if is_likely_read {
            let body = Body::open(ledger.store, source).await?;
            (Presence::of(recipe, source, body.as_ref().map(|body| body.version.clone())), body)
        } else {
            (Presence::ask(ledger.store, recipe, source).await?, None)
        };
        let lookups = Lookups::list(ledger.store, recipe.lookups()).await?;
        let mut observed = Observed::at_first_sight(recipe, source, &record, presence, lookups.stamp.as_ref());
        if let Some(original) = &record.original {
            observed.is_original_gone =
                Presence::ask(ledger.store, recipe, &original.source).await?.version().is_none();
            let original = ledger.record(&ledger.record_uri(&original.source)).await?.map(|found| found.value);
            observed.has_lost_original = observe::has_lost_original(source, &record, original.as_ref());
        }
        let mut seen = Seen {
            record,
            etag,
            observed,
            lookups,
            action: Action::Keep,
            files: Vec::new(),
            precautions: Precautions::default(),
        };
        seen.action = self.decide(&seen);

        let is_settled = seen.etag.is_some() && request.intent.is_event() && !seen.action.writes();
        // Where sources displace each other, the table is looked at once for all of them.
        if !is_settled && !recipe.is_ranked() && !matches!(seen.action, Action::Skip(_)) {
            self.look_closer(&mut seen).await?;
            seen.action = self.decide(&seen);
        }
        Ok((seen, body))
    }

    fn decide(&self, seen: &Seen) -> Action {
        let has_record = seen.etag.is_some() || seen.record.incomplete;
        decide(has_record.then_some(&seen.record), &seen.observed, &self.request.intent)
    }

    /// Keeps the note that the source waits for a lookup. True if the lookup it waits for has changed already.
    pub async fn follow_lookups(&self, seen: &Seen, has_failed: bool) -> Result<bool> {
        let Self { recipe, ledger, request, .. } = *self;
        match seen.observed.source {
            _ if recipe.lookups().is_empty() => Ok(false),
            Presence::Present(_) if has_failed => {
                lookups::note_waiting(ledger, &request.source).await?;
                Ok(Lookups::list(ledger.store, recipe.lookups()).await?.stamp != seen.lookups.stamp)
            }
            Presence::Gone if request.intent == Intent::DependencyChanged => {
                with_retries(|| lookups::clear_waiting(ledger, &request.source)).await.map(|()| false)
            }
            _ => Ok(false),
        }
    }

    /// Looks at the table itself.
    async fn look_closer(&self, seen: &mut Seen) -> Result<()> {
        let Self { recipe, table, ledger, request } = *self;
        let mut suspects = request.suspects.clone();
        let marker = match ledger.marker().await? {
            Some(marker) if !request.changes_mode => mode::admit(recipe, table, ledger, Some(marker)).await?,
            Some(marker) => marker.value,
            None if seen.etag.is_none() && request.may_be_held.is_none() => self.search_table(&mut suspects).await?,
            None => Marker::default(),
        };
        (seen.files, seen.observed.files) =
            file_check::check(table, ledger, &seen.record, &suspects, seen.observed.source.version()).await?;
        // From here on the record vouches for these too, even if this load fails.
        seen.record.incomplete |= seen.record.list(seen.files.iter().map(|file| file.key.clone()));

        // An object of the same second has only just arrived, as its event shows.
        let is_older_than_foreign = match (&seen.observed.source, marker.foreign_until) {
            (Presence::Present(version), Some(until)) => {
                version.modified != until && recipe.may_be_in_foreign_files(version.modified, until)
            }
            _ => false,
        };
        seen.observed.may_be_held = request.may_be_held.unwrap_or(is_older_than_foreign);
        if !request.intent.is_event() {
            seen.observed.have_types_changed =
                observe::have_types_changed(table, recipe, &seen.record, &seen.files, &seen.observed).await?;
        }
        seen.precautions = Precautions {
            types_may_differ: marker.columns != Some(recipe.columns_stamp()),
            may_retype: request.may_retype.clone(),
            follows_cut_short: seen.record.incomplete,
            was_loaded_before: seen.record.last.is_some(),
            is_forced: request.intent.is_forced(),
            may_be_unmarked: seen.record.last.as_ref().is_some_and(|last| last.program.is_none()),
        };
        Ok(())
    }

    /// With no marker, the ledger may have been lost, so the source's files are looked for by their names. If every
    /// file turns out to have a record, the marker is written, and no later load need search.
    async fn search_table(&self, suspects: &mut Vec<String>) -> Result<Marker> {
        let hash = source_hash(&self.request.source);
        let files = self.table.files().await?;
        suspects.extend(files.iter().filter(|file| file.owner.as_ref() == Some(&hash)).map(|file| file.key.clone()));
        let marker = Marker {
            foreign_until: files.iter().filter(|file| file.is_foreign()).map(|file| file.version.modified).max(),
            columns: files.is_empty().then(|| self.recipe.columns_stamp()),
            write: None,
        };
        let records = self.ledger.list_records().await?;
        if files.iter().flat_map(|file| &file.owner).all(|owner| records.contains_key(owner)) {
            self.ledger.write_marker(None, &marker).await?;
        }
        Ok(marker)
    }
}

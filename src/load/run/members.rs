//! Finds out what the planner must know of one source: its record and version, and under `append` its files.

use std::{collections::BTreeSet, sync::Arc};

use super::{context::Context, lease::read_when_free};
use crate::{
    error::{Fault, Result},
    ledger::{Ledger, Marker, Record, RecordedOutcome, Stored},
    load::plan::{
        Facts, FileState, Intent, Member, Presence, Request, SourceFacts,
        comparison::{Difference, is_vouched_for},
        decide,
    },
    store::{Body, Version},
    table::{Recipe, StoredColumn, Uri},
    target::{Table, Within, naming::source_hash},
};

/// Asks nothing about a key that is no source, since the role may have no right to.
pub async fn presence(context: &Context<'_>, source: &Uri, record: &Record) -> Result<Presence> {
    let Context { recipe, ledger, .. } = context;
    let version = if recipe.exclusion(source).is_none() { ledger.store.head(&source.object()).await? } else { None };
    Ok(Presence::of(recipe, source, record, version))
}

/// The source that an object is now, with its version. That takes calls only where each version is a source of its own.
pub async fn identify(ledger: &Ledger<'_>, recipe: &Recipe, object: &Uri) -> Result<(Uri, Option<Version>)> {
    if !recipe.adds_versions() {
        return Ok((object.clone(), None));
    }
    let (record, version) =
        futures::try_join!(ledger.read(ledger.record(&source_hash(object))), ledger.store.head(object))?;
    Ok((version.as_ref().map_or(object.clone(), |version| record.value.source_of(recipe, object, version)), version))
}

/// A source that `is_alone` in its change, and likely to be read, is opened at once, which saves a call.
pub async fn find<'a>(
    context: &'a Context<'a>,
    request: &Request,
    is_alone: bool,
) -> Result<((Stored<Record>, Presence), Option<Body<'a>>)> {
    let (Context { recipe, ledger, .. }, source) = (context, &request.source);
    let hash = source_hash(source);
    let stored = match context.dry_run {
        None => read_when_free(ledger, ledger.record(&hash)).await?,
        Some(changed) => {
            let stored = ledger.read(ledger.record(&hash)).await?;
            Stored { value: changed.get(&hash).cloned().unwrap_or(stored.value), ..stored }
        }
    };
    let is_likely_read = is_alone
        && recipe.exclusion(source).is_none()
        && stored.value.last.is_none()
        && matches!(request.intent, Intent::Created | Intent::Load | Intent::Force { .. });
    if !is_likely_read {
        let presence = presence(context, source, &stored.value).await?;
        return Ok(((stored, presence), None));
    }
    let body = Body::open(ledger.store, &source.object()).await?;
    let presence = Presence::of(recipe, source, &stored.value, body.as_ref().map(|body| body.version.clone()));
    Ok(((stored, presence), body))
}

pub fn member(
    context: &Context,
    facts: &Facts,
    request: &Request,
    (mut stored, presence): (Stored<Record>, Presence),
) -> Member {
    stored.value.incomplete |= request.has_lost_lease;
    let mut source = SourceFacts::new(context.recipe, request.source.clone(), stored, presence, facts.lookups.as_ref());
    source.has_missed_version = request.upload.as_ref().is_some_and(|upload| {
        upload.etag.is_some() && !upload.is_covered_by(source.record(), context.recipe.adds_versions())
    });
    Member {
        action: decide(context.recipe, &source, request.intent),
        request: request.clone(),
        source,
        action_unless_retired: None,
        is_placed: false,
        read: None,
        written: None,
    }
}

/// Looks at the source's own files, if its change could turn on them. Where sources displace each other, the planner asks
/// for those of all at once.
pub async fn look_closer(context: &Context<'_>, marker: &Marker, member: &mut Member) -> Result<()> {
    let (recipe, record) = (context.recipe, member.record());
    let may_have_moved = member.source.presence.version().is_none()
        && record.held_content().is_some()
        && (!record.copies.is_empty() || member.request.intent == Intent::DependencyChanged);
    if recipe.write.replaces() || (member.is_settled() && !may_have_moved) {
        return Ok(());
    }
    let Member { request, source, .. } = member;
    // An object of the same second has only just arrived, as its event shows.
    let is_older_than_foreign = matches!((&source.presence, marker.foreign_until), (Presence::Present(version), Some(until))
        if version.modified != until && recipe.may_be_in_foreign_files(version.modified, until));
    source.may_be_in_other_files = request.may_be_in_other_files.unwrap_or(is_older_than_foreign);
    if recipe.ranking.is_none() {
        look_at_files(context, request, source).await?;
    }
    member.action = decide(recipe, &member.source, member.request.intent);
    Ok(())
}

async fn look_at_files(context: &Context<'_>, request: &Request, source: &mut SourceFacts) -> Result<()> {
    let Context { recipe, table, .. } = context;
    let mut seen_files = request.seen_files.clone();
    if let Some(files) = table.files() {
        let listed = source.record().outputs.iter().map(|output| &output.key);
        let keys: BTreeSet<&str> = listed.chain(&seen_files).map(String::as_str).collect();
        source.holdings = files.find(&Vec::from_iter(keys)).await?;
        source.files = file_state(context, source).await?;
        seen_files = source.holdings.iter().map(|file| file.key.clone()).collect();
    }
    // From here on the record vouches for these too, even if this load fails.
    source.stored.value.incomplete |= source.stored.value.list(seen_files);
    if !request.intent.is_event() {
        source.have_types_changed = have_types_changed(recipe, &**table, source).await?;
    }
    Ok(())
}

async fn file_state(context: &Context<'_>, source: &SourceFacts) -> Result<FileState> {
    let Context { table, ledger, .. } = context;
    let difference = Difference::between(source, &source.record().outputs, &source.holdings);
    for neighbour in table
        .holdings(Within::Partitions(&difference.vacated))
        .await?
        .iter()
        .filter(|file| difference.could_be_in(file))
    {
        let is_ours = match &neighbour.owner {
            Some(owner) => is_vouched_for(neighbour, &ledger.read(ledger.record(owner)).await?.value),
            None => false,
        };
        if !is_ours {
            return Ok(difference.summary(true));
        }
    }
    Ok(difference.summary(false))
}

/// Whether a source's files need other types or names. Their footers are read if the record cannot tell.
pub async fn have_types_changed(recipe: &Recipe, table: &dyn Table, source: &SourceFacts) -> Result<bool> {
    let is_as_loaded = source.record().outcome() == Some(RecordedOutcome::Loaded) && !source.has_table_changed;
    if source.holdings.is_empty() || (source.record().columns.is_none() && is_as_loaded) {
        return Ok(false);
    }
    match stored_columns(table, source).await {
        Err(error) if error.fault == Fault::Data => Ok(true),
        columns => Ok(recipe.has_outgrown(&columns?)),
    }
}

/// The columns of the rows that the table has from a source.
pub async fn stored_columns(table: &dyn Table, source: &SourceFacts) -> Result<Arc<[StoredColumn]>> {
    match (&source.record().columns, table.files()) {
        (Some(columns), _) if source.files != FileState::Missing || !source.holdings.is_empty() => {
            Ok(Arc::clone(columns))
        }
        (None, Some(files)) => Ok(files.columns_in(&source.holdings).await?.into()),
        _ => Ok(Arc::default()),
    }
}

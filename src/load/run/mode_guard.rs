//! Keeps a table in the write mode that its rows were loaded under, until a load of all of it changes that.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{context::Context, lease::amend};
use crate::{
    error::{Error, Result},
    ledger::{
        Acceptance, Ledger, Marker, Record, Stored, changed,
        checkpoint::{self, Upkeep},
        keys::KeyIndex,
    },
    load::plan::Member,
    store::each,
    table::{Ranking, Recipe},
    target::{Holding, Within},
};

/// Whether the table's rows may follow another mode than its own.
pub fn differs(recipe: &Recipe, marker: &Marker, holdings: &[Holding]) -> bool {
    // An upsert adds to another writer's rows, where the other modes would remove them.
    let is_at_stake =
        |holding: &Holding| holding.owner.is_some() || (holding.is_foreign() && !recipe.write.is_upsert());
    !marker.follows(recipe) && holdings.iter().any(is_at_stake)
}

pub fn refusal(recipe: &Recipe, marker: &Stored<Marker>) -> String {
    let describe = |ranking: &Option<Ranking>| ranking.as_ref().map_or("append".to_owned(), Ranking::to_string);
    let (then, now) = (describe(&marker.value.ranking), describe(&recipe.ranking));
    let then = if marker.value.is_changing_mode { "a change of mode that was cut short" } else { &then };
    if marker.exists() {
        format!(
            "the table's rows follow {then}, and its settings now say {now}; run `hivedrop load --force` on the whole table, or change them back"
        )
    } else {
        format!(
            "the table has rows, and no ledger says that they follow {now}; `hivedrop load` on the whole table rebuilds it, or says why that needs --force"
        )
    }
}

/// Lets a change go ahead, and returns the marker. A table with no rows takes any mode.
pub async fn admit(context: &Context<'_>, mut marker: Stored<Marker>, members: &mut [Member]) -> Result<Marker> {
    let Context { recipe, table, ledger, .. } = context;
    // A command has looked at the whole table, and refuses for itself.
    if context.dry_run.is_some() || members.iter().all(|member| member.is_settled() || member.request.changes_mode) {
        return Ok(marker.value);
    } else if marker.exists() && recipe.ranking.is_some() && marker.value.table_uuid != table_uuid(recipe) {
        follow_new_table(ledger, recipe, &mut marker).await?;
    }
    if marker.value.follows(recipe) {
        return if marker.exists() { Ok(marker.value) } else { search_table(context, marker, members).await };
    }
    let holdings = table.holdings(Within::Table).await?;
    if differs(recipe, &marker.value, &holdings) {
        return Err(Error::usage(refusal(recipe, &marker)));
    } else if marker.exists() {
        forget_keys_of_other_modes(ledger, recipe).await?;
    }
    let columns = holdings.is_empty().then(|| recipe.columns_stamp());
    let admitted = Marker {
        ranking: recipe.ranking.clone(),
        is_changing_mode: false,
        columns,
        table_uuid: table_uuid(recipe),
        foreign_until: foreign_until(&holdings),
        unkeyed: None,
        ..marker.value.clone()
    };
    ledger.replace(&mut marker, admitted).await.map(|()| marker.value)
}

pub fn foreign_until(holdings: &[Holding]) -> Option<Timestamp> {
    holdings.iter().filter(|holding| holding.is_foreign()).map(|holding| holding.modified).max()
}

pub fn table_uuid(recipe: &Recipe) -> Option<String> {
    recipe.iceberg().filter(|_| recipe.ranking.is_some()).map(|layout| layout.uuid.to_string())
}

/// Whether the ledger ranks the sources of an Iceberg table that was dropped. Format 2 did not name the table in its marker,
/// so there the records tell.
pub fn is_of_dropped_table<'r>(recipe: &Recipe, marker: &Marker, records: impl Iterator<Item = &'r Record>) -> bool {
    let Some(uuid) = table_uuid(recipe) else { return false };
    let of_records = records
        .flat_map(|record| &record.outputs)
        .flat_map(|output| &output.commits)
        .map(|commits| &commits.table_uuid);
    let known: BTreeSet<&String> = marker.table_uuid.iter().chain(of_records).collect();
    !known.is_empty() && !known.contains(&uuid)
}

/// The sources of a table that was dropped have no claim on the one that is made in its place.
async fn follow_new_table(ledger: &Ledger<'_>, recipe: &Recipe, marker: &mut Stored<Marker>) -> Result<()> {
    let mut records = checkpoint::all_records(ledger, Upkeep::ReadOnly).await?;
    let is_new = is_of_dropped_table(recipe, &marker.value, records.values().map(|stored| &stored.value));
    let mut followed = Marker { table_uuid: table_uuid(recipe), ..marker.value.clone() };
    if is_new {
        records.retain(|_, stored| stored.value.has_claim());
        unrank(ledger, records).await?;
        forget_keys(ledger, |_| true).await?;
        (followed.foreign_until, followed.unkeyed) = (None, None);
    }
    ledger.replace(marker, followed).await?;
    if is_new { Err(changed("the table")) } else { Ok(()) }
}

/// With no marker, the ledger may have been lost, so the files of a source with no record are looked for by their names.
/// If every file turns out to have a record, the marker is written, and no later load need search.
async fn search_table(context: &Context<'_>, mut absent: Stored<Marker>, members: &mut [Member]) -> Result<Marker> {
    let Context { recipe, table, ledger, .. } = context;
    if members.iter().all(|member| member.source.stored.exists() || member.request.may_be_in_other_files.is_some()) {
        return Ok(absent.value);
    }
    let holdings = table.holdings(Within::Table).await?;
    for Member { request, source, .. } in members {
        let own = holdings.iter().filter(|holding| holding.owner.as_ref() == Some(&source.hash));
        request.seen_files.extend(own.map(|holding| holding.key.clone()));
    }
    let marker = Marker {
        foreign_until: foreign_until(&holdings),
        columns: holdings.is_empty().then(|| recipe.columns_stamp()),
        ..Marker::default()
    };
    let records = checkpoint::list(ledger).await?;
    if holdings.iter().flat_map(|holding| &holding.owner).all(|owner| records.contains_key(owner)) {
        ledger.swap(&mut absent, marker.clone()).await?;
    }
    Ok(marker)
}

/// No other mode keeps an upsert's keys up to date, so they must not count if its own mode ever comes back.
pub async fn forget_keys_of_other_modes(ledger: &Ledger<'_>, recipe: &Recipe) -> Result<()> {
    let mut records = checkpoint::all_records(ledger, Upkeep::ReadOnly).await?;
    records.retain(|_, stored| !stored.value.key_files.is_empty() && !stored.value.follows(recipe));
    unrank(ledger, records).await?;
    let mut acceptance = ledger.read(ledger.acceptance()).await?;
    // Rows that were fine under another mode may repeat a key.
    if recipe.write.is_upsert() && acceptance.exists() {
        ledger.replace(&mut acceptance, Acceptance::default()).await?;
    }
    forget_keys(ledger, |index| index.ranking != recipe.ranking).await
}

async fn unrank(ledger: &Ledger<'_>, mut records: BTreeMap<String, Stored<Record>>) -> Result<()> {
    let forget = async |stored: &mut Stored<Record>| {
        let is_amended = amend(ledger, stored, Record::unrank).await?;
        is_amended.then_some(()).ok_or_else(|| changed("the ledger"))
    };
    each(records.values_mut(), forget).await.map(drop)
}

async fn forget_keys(ledger: &Ledger<'_>, is_outdated: impl Fn(&KeyIndex) -> bool) -> Result<()> {
    let mut index = KeyIndex::read_as_stored(ledger).await?;
    if index.exists() && is_outdated(&index.value) {
        let objects = Vec::from_iter(index.value.runs.iter().flat_map(|run| run.objects(ledger)));
        ledger.replace(&mut index, KeyIndex::default()).await?;
        ledger.delete(objects).await?;
    }
    Ok(())
}

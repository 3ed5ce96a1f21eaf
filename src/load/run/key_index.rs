//! An upsert's use of the ledger's keys: finding who wins each, and storing the new ones.

use std::collections::HashSet;

use super::{
    context::Context,
    selection::{bytes_per_key, too_many_keys},
};
use crate::{
    error::Result,
    ledger::{
        Stored,
        keys::{Effort, Entry, KeyIndex, KeyReader, Run, RunWriter, Slice, SourceVersion, merge},
    },
    load::plan::{Contest, Entrant, Facts, KeyedRow, Member, Referee},
    table::{Rank, Uri},
};

/// Key files of format 2 can only be read whole, so if they are large they are made into runs first.
pub async fn read(context: &Context<'_>) -> Result<Stored<KeyIndex>> {
    let Context { recipe, ledger, dry_run, .. } = context;
    let mut index = KeyIndex::read(ledger, recipe).await?;
    if dry_run.is_none() && index.value.has_large_key_files() {
        while merge(ledger, recipe, &mut index, Effort::Thorough(&|_| false)).await? {}
    }
    Ok(index)
}

/// Reads only the runs, and the parts of them, that can matter. For new files in their turn that is none.
pub async fn contest(context: &Context<'_>, index: &KeyIndex, facts: &Facts, changing: &[usize]) -> Result<Contest> {
    let Context { recipe, ledger, loader, .. } = context;
    let members = || changing.iter().map(|number| (*number, &facts.members[*number]));
    let is_known = |member: &Member| member.source.stored.exists() || !member.request.seen_files.is_empty();
    let has_known = members().any(|(_, member)| is_known(member));
    let mut oldest =
        members().filter(|(_, member)| member.read.is_some()).map(|(_, member)| member.source.rank(recipe)).min();
    let to_judge = |(_, member): (usize, &Member)| {
        member.needs_place().then(|| member.source.arrival()).or_else(|| member.corrected())
    };
    let judged = Vec::from_iter(members().filter_map(to_judge));
    let is_in_doubt = |run: &&Run| judged.iter().any(|arrival| recipe.order(arrival, &run.newest).is_none());
    let in_doubt: HashSet<&String> = index.runs.iter().filter(is_in_doubt).map(|run| &run.name).collect();
    // The orders of an earlier version are not known until its run is read.
    let orders = members()
        .flat_map(|(_, member)| &member.read)
        .flat_map(|read| read.keys.rows.iter().map(|row| read.keys.order_of(*row)));
    let least_order = recipe
        .order_by()
        .and_then(|_| orders.min())
        .filter(|_| !members().any(|(_, member)| member.record().has_claim() || member.record().incomplete));
    let may_beat = |run: &Run, oldest: &Option<Rank>| {
        let by_rank =
            || in_doubt.contains(&run.name) || oldest.as_ref().is_some_and(|oldest| run.newest_rank(recipe) >= *oldest);
        run.greatest_order.map_or_else(by_rank, |greatest| Some(greatest) >= least_order)
    };
    let mut reader =
        KeyReader::open(ledger, recipe, index.runs.iter().filter(|run| has_known || may_beat(run, &oldest))).await?;

    let sources: HashSet<&Uri> = members().map(|(_, member)| &member.source.uri).collect();
    let earlier = || {
        reader.versions.iter().filter(|ranked| !ranked.is_retired && sources.contains(&ranked.version.arrival.source))
    };
    oldest = oldest.into_iter().chain(earlier().map(|ranked| ranked.rank.clone())).min();
    let earlier_keys = earlier().map(|ranked| ranked.version.entries as usize).sum::<usize>();
    let noted = || members().flat_map(|(_, member)| &member.read).map(|read| &read.keys);
    let (new_keys, overflow) =
        (noted().map(|keys| keys.count).sum::<usize>(), noted().flat_map(|keys| keys.overflowed_at).max());
    // An earlier key takes half as much, unless it comes back from an older source, which the advice allows for.
    if overflow.is_some() || !loader.budget.ceiling.allows((new_keys + earlier_keys / 2) * bytes_per_key(recipe)) {
        return Err(too_many_keys(recipe, new_keys.max(overflow.unwrap_or(0)) + earlier_keys));
    }

    let entrants = members().map(|(number, member)| Entrant {
        number,
        arrival: member.source.arrival(),
        rank: member.source.rank(recipe),
        rows: new_rows(member),
        orders: new_orders(member),
    });
    let mut referee = Referee::new(entrants.collect(), &reader.versions);
    for slice in Slice::all(reader.bits().max(Slice::bits_for(new_keys as u64))) {
        if earlier_keys > 0 || referee.has_new_rows_in(slice) {
            let mut entries = reader.read(slice, |run| may_beat(run, &oldest)).await?;
            if referee.gives_up_a_key(slice, &entries) {
                entries = reader.read(slice, |_| true).await?;
            }
            referee.decide(slice, &entries);
            // Leases are renewed on this thread.
            tokio::task::yield_now().await;
        }
    }
    let newest = index.runs.iter().max_by_key(|run| run.newest_rank(recipe)).map(|run| run.newest.clone());
    Ok(Contest { newest, ..referee.finish() })
}

fn new_rows(member: &Member) -> &[KeyedRow] {
    member.rows().map_or(&[], |read| &read.keys.rows)
}

fn new_orders(member: &Member) -> &[i64] {
    member.rows().map_or(&[], |read| &read.keys.orders)
}

/// Stores the members' new keys where nobody looks for them yet. `None` if they have none.
pub async fn write_run(context: &Context<'_>, facts: &Facts, contest: &Contest) -> Result<Option<Run>> {
    let members = Vec::from_iter(
        contest.changing.iter().map(|number| &facts.members[*number]).filter(|member| !new_rows(member).is_empty()),
    );
    if members.is_empty() {
        return Ok(None);
    }
    let version =
        |Member { source, .. }: &&Member| SourceVersion { arrival: source.arrival(), entries: 0, is_thinned: false };
    let count = members.iter().map(|member| new_rows(member).len() as u64).sum();
    let mut writer = RunWriter::new(&context.ledger, context.recipe, members.iter().map(version).collect(), count);
    for slice in Slice::all(writer.bits()) {
        let mut entries = Vec::new();
        for (version, member) in (0..).zip(&members) {
            let rows = slice.of(new_rows(member), |row| row.key()).iter();
            entries.extend(
                rows.map(|row| Entry::new(row.key(), version, row.is_deletion(), row.order_in(new_orders(member)))),
            );
        }
        entries.sort();
        writer.write(slice, &entries).await?;
    }
    writer.finish().await.map(Some)
}

/// Before the commit, so that after a crash the index has every version whose rows the table may hold. It is written
/// even with no run, so that no earlier holder's write can land any more.
pub async fn add_run(context: &Context<'_>, index: &mut Stored<KeyIndex>, run: Option<&Run>) -> Result<()> {
    let runs = index.value.runs.iter().chain(run).cloned().collect();
    context.ledger.replace(index, KeyIndex::of(context.recipe, runs)).await
}

/// After the commit.
pub async fn retire_earlier_versions(
    context: &Context<'_>,
    index: &mut Stored<KeyIndex>,
    contest: &Contest,
) -> Result<()> {
    if contest.earlier_versions.is_empty() {
        return Ok(());
    }
    let mut runs = index.value.runs.clone();
    for run in &mut runs {
        run.retired
            .extend(contest.earlier_versions.iter().filter(|(name, _)| *name == run.name).map(|(_, number)| number));
    }
    context.ledger.replace(index, KeyIndex::of(context.recipe, runs)).await
}

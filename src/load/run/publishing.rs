//! The writes of a change: claim, recheck, commit and finish.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    claims::{Claims, Guard},
    context::Context,
    key_index,
    lease::Lease,
    lookups::{self, Lookups},
    members::presence,
};
use crate::{
    error::{Error, Result},
    ledger::{
        ContentHolders, Stored, TableLease, Upload, changed,
        keys::{self, Effort, KeyIndex, Run},
        missed, unique_id,
    },
    load::plan::{Change, Facts, Member, Plan, Read, Request, records},
    store::{Condition, each},
    table::Uri,
    target::{
        Addition, Cleared, Committed, EarlierRows, Precautions, Removal, Stage, TableChange,
        permit::{self, Permit},
    },
};

pub struct Publication<'a> {
    pub context: &'a Context<'a>,
    pub plan: &'a Plan,
    /// By the members' numbers.
    pub stages: &'a BTreeMap<usize, Stage<'a>>,
    /// Without it there is one member, whose own record is leased.
    pub table_lease: Option<&'a Lease<'a, TableLease>>,
    pub key_index: Option<&'a mut Stored<KeyIndex>>,
}

/// `None` if another source has become the holder of a content, and then no row has changed.
pub async fn publish(
    mut publication: Publication<'_>,
    facts: &mut Facts,
    requests: &mut [Request],
) -> Result<Option<Cleared>> {
    let Publication { context, plan, .. } = publication;
    drop_lost_partitions(facts, plan);
    let mut claims: Claims = (facts.numbered().filter(|(number, _)| plan.changes[*number].writes_record()))
        .map(|(number, member)| (number, member.source.stored.clone()))
        .collect();
    let published = publication.run(facts, &mut claims).await;
    for (number, stored) in claims {
        // Its files may now be mixed with those of whoever took the lease.
        if let Some(request) = requests.get_mut(number)
            && published.as_ref().is_err_and(|error| *error == lease_lost())
            && plan.changes[number].replaces_rows()
        {
            request.has_lost_lease = true;
            request.seen_files.extend(
                records::claimed(context.recipe, facts, plan, number).outputs.into_iter().map(|output| output.key),
            );
        } else if published.is_ok() {
            facts.members[number].written = Some(stored);
        }
    }
    published
}

fn lease_lost() -> Error {
    changed("its lease")
}

fn drop_lost_partitions(facts: &mut Facts, plan: &Plan) {
    for (member, change) in facts.members.iter_mut().zip(&plan.changes) {
        if let (Some(Read { conversion, .. }), Change::Load { lost, .. }) = (&mut member.read, change) {
            conversion.outputs.retain(|file| !lost.contains(&file.partition));
            conversion.counts.rows_written = conversion.outputs.iter().map(|file| file.rows).sum();
        }
    }
}

impl Publication<'_> {
    async fn run(&mut self, facts: &Facts, claims: &mut Claims) -> Result<Option<Cleared>> {
        let Self { context, plan, stages, .. } = *self;
        let Context { recipe, deadline, .. } = context;
        let removal = removal(facts, plan);
        let added = facts.numbered().filter(|(number, _)| plan.changes[*number].adds_files());
        let add = added.filter_map(|(number, member)| {
            Some(Addition { stage: &stages[&number], files: &member.read.as_ref()?.conversion.outputs })
        });
        let change = TableChange { add: add.collect(), remove: &removal, precautions: self.precautions(facts) };

        let publishing_time =
            deadline.bound(each(&change.add, |addition| addition.stage.seal())).await?.into_iter().max();
        let run = match facts.contest.as_ref().filter(|_| plan.refusal.is_none()) {
            Some(contest) => deadline.bound(key_index::write_run(context, facts, contest)).await?,
            None => None,
        };
        deadline.ensure_left(publishing_time.unwrap_or_default())?;

        let claimed = |number| records::claimed(recipe, facts, plan, number);
        let guard = Guard::claim(context, self.table_lease, facts, plan, claims, claimed).await?;
        let prepared = guard.hold(deadline, self.recheck_and_prepare(facts, claims, &change)).await;
        if prepared != Ok(true) {
            guard.undo(context, facts, claims).await;
            return prepared.map(|_| None);
        }
        let committed = guard.commit(deadline, self.commit(facts, &change, run.as_ref(), guard.permit())).await?;
        let finished =
            |number| records::finished(recipe, facts, plan, number, &committed, run.as_ref().map(|run| &run.name));
        guard.finish(context, facts, claims, finished).await?.then_some(()).ok_or_else(lease_lost)?;

        if let Some(index) = &mut self.key_index {
            // The next load, or the hourly check, tries again.
            let _ = deadline.bound(keys::merge(&context.ledger, recipe, index, Effort::Quick)).await;
        }
        Ok(Some(committed.cleared))
    }

    fn precautions(&self, facts: &Facts) -> Precautions {
        let changing = || {
            facts
                .members
                .iter()
                .zip(&self.plan.changes)
                .filter(|(_, change)| change.replaces_rows())
                .map(|(member, _)| member.record())
        };
        Precautions {
            types_may_differ: facts.marker.columns != Some(self.context.recipe.columns_stamp()),
            may_retype: Arc::clone(&facts.members[0].request.may_retype),
            follows_cut_short: changing().any(|record| record.incomplete),
            is_forced: facts.is_forced(),
            may_be_unmarked: changing().flat_map(|record| &record.last).any(|last| last.program.is_none()),
        }
    }

    /// The recheck stops a slow worker from publishing an old version over a new one. False if a list of holders has changed.
    async fn recheck_and_prepare(&self, facts: &Facts, claims: &Claims, change: &TableChange<'_>) -> Result<bool> {
        let context = self.context;
        let Context { recipe, ledger, table, .. } = context;
        let check_source = async |number: &usize| {
            let source = &facts.members[*number].source;
            if presence(context, &source.uri, source.record()).await? == source.presence {
                Ok(())
            } else {
                Err(changed("the source"))
            }
        };
        let enlist = async |(content, sources): (&String, &Vec<Uri>)| {
            let holders = ContentHolders { sources: sources.clone(), writer: unique_id() };
            ledger.swap(&mut facts.holders[content].clone(), holders).await
        };
        let (sources, definition, lookups, enlisted) = futures::join!(
            each(claims.keys(), check_source),
            context.check_table_is_unchanged(),
            Lookups::list(ledger.store, recipe.lookups()),
            each(&self.plan.holders, enlist),
        );
        sources.and(definition)?;
        if lookups?.stamp != facts.lookups {
            return Err(changed("a lookup"));
        } else if enlisted?.contains(&false) {
            return Ok(false);
        }
        table.prepare(change).await.map(|()| true)
    }

    async fn commit(
        &mut self,
        facts: &Facts,
        change: &TableChange<'_>,
        run: Option<&Run>,
        permit: &dyn Permit,
    ) -> Result<Committed> {
        let Self { context, plan, .. } = *self;
        let writing = facts.members.iter().zip(&plan.changes).filter(|(_, change)| change.writes_record());
        each(writing, |(member, change)| write_side_files(context, member, change, permit)).await?;
        let mut keys = self.key_index.as_deref_mut().zip(facts.contest.as_ref()).filter(|_| plan.clearing.is_some());
        if let Some((index, _)) = &mut keys {
            key_index::add_run(context, index, run).await?;
        }
        let mut committed = Committed::default();
        if !change.add.is_empty() || !change.remove.is_empty() {
            committed = context.table.commit(change, permit).await?.ok_or_else(lease_lost)?;
        }
        if let Some((index, contest)) = keys {
            key_index::retire_earlier_versions(context, index, contest).await?;
        }
        Ok(committed)
    }
}

fn removal(facts: &Facts, plan: &Plan) -> Removal {
    let mut removal =
        Removal { clearing: plan.clearing.clone(), holdings: plan.displaced.clone(), sources: Vec::new() };
    for (member, change) in facts.members.iter().zip(&plan.changes) {
        let (Member { source, request, .. }, record) = (member, member.record());
        if change.replaces_rows() || *change == Change::Rewrite {
            let is_unknown = record.last.is_none() && record.outputs.is_empty() && !record.incomplete;
            let is_new = is_unknown && request.seen_files.is_empty() && !request.intent.is_forced();
            removal.sources.push(EarlierRows { source: source.uri.clone(), outputs: record.outputs.clone(), is_new });
            removal
                .holdings
                .extend(source.holdings.iter().filter(|file| file.owner.as_ref() == Some(&source.hash)).cloned());
        }
    }
    removal
}

/// Replaces a source's rejects, and ends any wait for a lookup.
async fn write_side_files(context: &Context<'_>, member: &Member, change: &Change, permit: &dyn Permit) -> Result<()> {
    let Context { loader, recipe, ledger, .. } = context;
    let uri = ledger.rejects(&member.source.uri);
    let rejects = member.read.as_ref().and_then(|read| read.rejects.as_ref());
    if let Some(rejects) = rejects {
        let (lines, _room) = loader.upload_memory.read(rejects).await?;
        permit::write(permit, || ledger.store.put(&uri, lines.clone(), Condition::Always))
            .await?
            .ok_or_else(lease_lost)?;
    }
    if let Some(version) = member.held_version_overwritten() {
        missed::note(ledger, &Upload { stands_alone: true, ..Upload::of(&member.source.uri, version) }).await?;
    }
    let old_rejects = (rejects.is_none() && member.record().has_rejects).then_some(uri.key.clone());
    let note = (!recipe.lookups().is_empty()).then(|| lookups::note_uri(ledger, &member.source.uri).key);
    let outdated = Vec::from_iter(old_rejects.into_iter().chain(note).filter(|_| change.replaces_rows()));
    if !outdated.is_empty() {
        permit::write(permit, || ledger.store.delete(&uri.bucket, &outdated)).await?.ok_or_else(lease_lost)?;
    }
    Ok(())
}

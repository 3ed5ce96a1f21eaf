//! The writes of a round. Each member's record is marked incomplete first, so that whoever comes after a crash does it again.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures::future::{join_all, try_join_all};

use super::{
    member::{Fate, Member, Staged},
    round::{Round, changed},
};
use crate::{
    error::{Error, Fault, Result},
    load::{
        conversion::Converted,
        ledger::{Ledger, LedgerRecord, RecordedOutcome},
        lookups::Lookups,
    },
    partition::Partition,
    report::Outcome,
    store::Version,
    table::WriteMode,
    target::{Cleared, Clearing, Commit, Holders, OutputFile, Precautions, Replacement, TableFile},
};

fn committed<T>(commit: Commit<T>) -> Result<T> {
    match commit {
        Commit::Committed(done) => Ok(done),
        Commit::Conflict => Err(changed("its lease")),
        Commit::Unknown(error) => Err(error),
    }
}

/// Those of `present` that the new files take the place of, name for name.
fn overwritten(staged: &Staged, present: &[TableFile]) -> Vec<OutputFile> {
    let keys: BTreeSet<String> =
        staged.converted.conversion.outputs.iter().map(|file| staged.transaction.key(&file.partition)).collect();
    let output =
        |file: &TableFile| OutputFile { etag: Some(file.version.etag.clone()), ..OutputFile::at(file.key.clone()) };
    present.iter().filter(|file| keys.contains(&file.key)).map(output).collect()
}

impl Round<'_> {
    /// Adds the members' files, then removes what `clearing` names. `present` are the table's files where it changes,
    /// and `recorded` the sources whose files may be deleted.
    pub async fn publish(
        &mut self,
        clearing: Option<Clearing>,
        present: &[TableFile],
        recorded: &Holders,
    ) -> Result<Cleared> {
        if clearing.is_none() && !self.members.iter().any(Member::changes_record) {
            return Ok(Cleared::default());
        }
        let deadline = self.deadline;
        let seals = self.members.iter().filter_map(Member::staged).map(|staged| staged.transaction.seal());
        let time: Duration = deadline.bound(try_join_all(seals)).await?.into_iter().sum();
        deadline.bound(self.check_table()).await?;
        let precautions = self.precautions(clearing.as_ref());
        let earlier: Vec<_> =
            self.members.iter().filter_map(Member::staged).map(|staged| overwritten(staged, present)).collect();
        self.has_begun_writing = true;
        let additions: Vec<_> = self
            .members
            .iter()
            .filter_map(Member::staged)
            .zip(&earlier)
            .map(|(staged, earlier)| {
                (
                    &staged.transaction,
                    Replacement { earlier, files: &staged.converted.conversion.outputs, precautions: &precautions },
                )
            })
            .collect();
        if let Some(clearing) = &clearing {
            deadline.bound(self.table.prepare_clearing(clearing, recorded, self.is_forced())).await?;
        }
        deadline
            .bound(try_join_all(additions.iter().map(|(transaction, replacement)| transaction.prepare(replacement))))
            .await?;
        deadline.ensure_left(time)?;

        let changing = || self.members.iter().filter(|member| member.changes_record());
        let claims = all(changing().map(|member| self.claim(member))).await?;
        let lookups = Lookups::list(self.ledger.store, self.recipe.lookups()).await?.stamp;
        if changing().any(|member| member.seen.lookups.stamp != lookups) {
            return Err(changed("a lookup"));
        }
        let added = all(additions
            .iter()
            .map(async |(transaction, replacement)| committed(transaction.add(replacement, self.lease).await?)))
        .await?
        .concat();
        let changes_table = clearing.is_some();
        let cleared = match clearing {
            Some(clearing) => committed(self.table.clear(clearing, self.lease).await?)?,
            None => Cleared::default(),
        };
        let written: Vec<_> =
            added.into_iter().map(|file| OutputFile { commits: cleared.commits.clone(), ..file }).collect();
        all(changing().zip(&claims).map(|(member, etag)| self.finish(member, etag, &written, changes_table))).await?;
        Ok(cleared)
    }

    fn precautions(&self, clearing: Option<&Clearing>) -> Precautions {
        let filled = self
            .members
            .iter()
            .filter_map(Member::staged)
            .flat_map(|staged| &staged.converted.conversion.outputs)
            .map(|file| &file.partition);
        let is_all_new = |partition: &&Partition| {
            clearing.and_then(|clearing| clearing.holders_of(partition)).is_some_and(BTreeSet::is_empty)
        };
        Precautions {
            types_may_differ: self.marker.columns != Some(self.recipe.columns_stamp()),
            may_retype: Arc::new(filled.filter(is_all_new).cloned().collect()),
            ..Precautions::default()
        }
    }

    /// Lists the old and the new together. Returns the record's ETag.
    async fn claim(&self, member: &Member<'_>) -> Result<String> {
        let mut record = LedgerRecord { incomplete: true, ..member.seen.record.clone() };
        if record.mode != self.recipe.mode_stamp() {
            (record.mode, record.key_files) = (self.recipe.mode_stamp(), Vec::new());
        }
        let rejects = member.staged().and_then(|staged| staged.converted.rejects.as_ref());
        record.has_rejects |= rejects.is_some();
        if let Some(staged) = member.staged() {
            record.list(staged.outputs.iter().map(|output| output.key.clone()));
            record.key_files.extend(staged.key_file.clone());
        }
        let etag = self
            .swap(member, member.seen.etag.as_deref(), LedgerRecord { counter: record.counter + 1, ..record })
            .await?;
        self.loader
            .write_side_files(self.scene(&member.request), &member.seen, rejects, true, self.lease)
            .await?
            .ok_or_else(|| changed("its lease"))?;
        Ok(etag)
    }

    async fn finish(&self, member: &Member<'_>, etag: &str, written: &[OutputFile], changes_table: bool) -> Result<()> {
        let Member { seen, request, .. } = member;
        let scene = self.scene(request);
        let mut record = LedgerRecord {
            counter: seen.record.counter + 2,
            source: seen.record.source.clone(),
            table: seen.record.table.clone(),
            mode: self.recipe.mode_stamp(),
            ..LedgerRecord::default()
        };
        match &member.fate {
            Fate::Loads(staged) => {
                let as_written =
                    |output: &OutputFile| written.iter().find(|file| file.key == output.key).unwrap_or(output).clone();
                record.outputs = staged.outputs.iter().map(as_written).collect();
                record.key_files.extend(staged.key_file.clone());
                record.published = seen.observed.source.version().cloned();
                record.columns = Some(staged.converted.conversion.columns.clone());
                record.has_rejects = staged.converted.rejects.is_some();
                record.last = Some(scene.last_load(seen, RecordedOutcome::Loaded, Some(&staged.converted)));
            }
            Fate::Leaves(outcome) => record.last = Some(scene.last_load(seen, *outcome, None)),
            Fate::Stays | Fate::Due(_) | Fate::Returns(_) => return Ok(()),
        }
        record.is_unannounced = seen.record.is_unannounced
            || seen.record.incomplete
            || (changes_table && member.report.outcome != Outcome::Superseded);
        self.swap(member, Some(etag), record).await?;
        for file in &seen.record.key_files {
            // One that is left over harms nobody.
            let uri = self.ledger.key_file_uri(&file.name);
            let _ = self.ledger.store.delete(&uri.bucket, &[uri.key]).await;
        }
        Ok(())
    }

    /// Its earlier rows, if it has any, keep their place.
    pub async fn record_rejection(&mut self, index: usize, converted: &Converted) -> Result<()> {
        self.has_begun_writing = true;
        let member = &self.members[index];
        let scene = self.scene(&member.request);
        self.loader
            .write_side_files(scene, &member.seen, converted.rejects.as_ref(), false, self.lease)
            .await?
            .ok_or_else(|| changed("its lease"))?;
        let mut record = member.seen.record.clone();
        record.counter += 1;
        // A load that was cut short before it named any file has left nothing to put right.
        record.incomplete &= record.published.is_some() || !record.outputs.is_empty() || !record.key_files.is_empty();
        if member.request.changes_mode && !matches!(self.recipe.write, WriteMode::Upsert(_)) {
            self.rank_earlier_rows(member, &mut record);
        }
        record.has_rejects |= converted.rejects.is_some();
        record.last = Some(scene.last_load(&member.seen, RecordedOutcome::Rejected, Some(converted)));
        let etag = self.swap(member, member.seen.etag.as_deref(), record.clone()).await?;
        let seen = &mut self.members[index].seen;
        (seen.record, seen.etag) = (record, Some(etag));
        Ok(())
    }

    /// It cannot be loaded under the new mode, so it competes with the rows that it has in the table.
    fn rank_earlier_rows(&self, member: &Member, record: &mut LedgerRecord) {
        let present = &member.request.suspects;
        if present.is_empty() {
            return;
        }
        record.outputs.retain(|output| present.contains(&output.key));
        record.list(present.iter().cloned());
        record.mode = self.recipe.mode_stamp();
        // With the ledger lost, the version that gave them is not known.
        record.published.get_or_insert(Version { etag: String::new(), modified: member.modified(), size: 0 });
    }

    async fn swap(&self, member: &Member<'_>, etag: Option<&str>, record: LedgerRecord) -> Result<String> {
        let uri = self.ledger.record_uri(member.source());
        let record = LedgerRecord { writer: self.lease.writer.clone(), ..record };
        if let Some(etag) = self.ledger.swap(&uri, etag, Ledger::record_bytes(&record)).await? {
            return Ok(etag);
        }
        // An earlier attempt of our own may be what it lost to.
        let found = self.ledger.record(&uri).await?;
        let own = found.filter(|found| (&found.value.writer, found.value.counter) == (&record.writer, record.counter));
        own.map(|found| found.etag).ok_or_else(|| changed("its record"))
    }
}

/// Awaits every write, even after one has failed, so that none outlives the lease unnoticed. One in doubt is told first.
async fn all<T>(writes: impl Iterator<Item = impl Future<Output = Result<T>>>) -> Result<Vec<T>> {
    let results = join_all(writes).await;
    let in_doubt = |error: &&Error| error.fault == Fault::Unanswered;
    match results.iter().filter_map(|result| result.as_ref().err()).find(in_doubt) {
        Some(error) => Err(error.clone()),
        None => results.into_iter().collect(),
    }
}

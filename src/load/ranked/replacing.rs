//! Plans a round under `replace_table` or `replace_partitions`.
//!
//! In each unit that a member touches, what the table holds is compared with who wins it. So the plan is the same after
//! a crash, and a winner whose rows were displaced is loaded again.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use parking_lot::Mutex;

use super::{
    member::{Fate, Member, cannot_restore},
    round::Round,
    winners::{Contender, Units, Winners},
};
use crate::{
    convert::Selection,
    error::Result,
    load::{
        decide::Reason,
        ledger::{LedgerRecord, RecordedOutcome},
    },
    partition::Partition,
    read::batch::Batch,
    report::{Outcome, RowChanges},
    table::Uri,
    target::{Clearing, Holders, OutputFile, TableFile},
};

/// Counts a file's rows in each partition, and writes none that a newer source would displace.
struct WinnablePartitions {
    out_of_reach: BTreeSet<Partition>,
    rows: Mutex<BTreeMap<Partition, u64>>,
}

impl Selection for WinnablePartitions {
    fn select(&self, batch: &mut Batch) -> Result<()> {
        let mut rows = self.rows.lock();
        for (partition, range) in &batch.grouping.partitions {
            *rows.entry(partition.clone()).or_default() += range.len() as u64;
        }
        batch.grouping.partitions.retain(|(partition, _)| !self.out_of_reach.contains(partition));
        Ok(())
    }
}

struct Plan<'r, 'a> {
    round: &'r mut Round<'a>,
    units: Units<'a>,
    records: BTreeMap<String, LedgerRecord>,
    touched: BTreeSet<Partition>,
    /// The table's files in those.
    present: Vec<TableFile>,
    /// Sources that cannot be converted.
    unavailable: BTreeSet<String>,
}

pub async fn run(round: &mut Round<'_>) -> Result<()> {
    let records = round.deadline.bound(round.ledger.all_records()).await?;
    // What a crash has left is not known, so it is done again before anything is built on it.
    for source in records.values().filter(|record| record.incomplete).flat_map(|record| &record.source) {
        round.take_up(source).await?;
    }
    let units = Units { recipe: round.recipe, table: round.table };
    let mut plan =
        Plan { round, units, records, touched: BTreeSet::new(), present: Vec::new(), unavailable: BTreeSet::new() };
    let winners = plan.convert_winners().await?;
    plan.publish(&winners).await
}

impl Plan<'_, '_> {
    async fn convert_winners(&mut self) -> Result<Winners> {
        loop {
            let contenders = self.contenders();
            let winners = Winners::among(self.round.recipe, &contenders);
            if let Some((index, reason)) = self.next_due(&winners) {
                self.convert(index, reason, &winners).await?;
                continue;
            }
            self.look_at_touched_units(&contenders).await?;
            let lacking = self.lacking(&winners).into_iter().find(|(hash, _)| !self.unavailable.contains(hash));
            let Some((hash, _)) = lacking else { return Ok(winners) };
            let index = self.round.take_up(&contenders[&hash].source).await?;
            match self.round.members[index].fate {
                Fate::Stays if !self.round.can_be_read_again(index) => drop(self.unavailable.insert(hash)),
                Fate::Stays | Fate::Loads(_) => self.round.members[index].fate = Fate::Due(Reason::Restored),
                Fate::Due(_) | Fate::Leaves(_) | Fate::Returns(_) => {}
            }
        }
    }

    /// Until it is read, a source is taken to claim the whole table, or no partition.
    fn contenders(&self) -> BTreeMap<String, Contender> {
        let mut contenders: BTreeMap<_, _> = self
            .records
            .iter()
            .filter_map(|(hash, record)| Some((hash.clone(), self.units.contender(record)?)))
            .collect();
        for member in &self.round.members {
            let units = match &member.fate {
                Fate::Stays | Fate::Returns(_) => continue,
                Fate::Leaves(_) => {
                    contenders.remove(&member.hash);
                    continue;
                }
                Fate::Due(_) => self.units.is_whole_table().then(Partition::default).into_iter().collect(),
                Fate::Loads(staged) => self.units.claimed_by(&staged.outputs),
            };
            contenders.insert(
                member.hash.clone(),
                Contender { source: member.source().clone(), modified: member.modified(), units, is_spoilt: false },
            );
        }
        contenders
    }

    /// The newest that has to be read.
    fn next_due(&self, winners: &Winners) -> Option<(usize, Reason)> {
        let due = self.round.members.iter().enumerate().filter_map(|(index, member)| match member.fate {
            Fate::Due(reason) if !self.units.is_whole_table() || winners.wins(&member.hash, &Partition::default()) => {
                Some((index, reason))
            }
            _ => None,
        });
        due.max_by_key(|(index, _)| self.round.members[*index].rank(self.round.recipe))
    }

    async fn convert(&mut self, index: usize, reason: Reason, winners: &Winners) -> Result<()> {
        let hash = self.round.members[index].hash.clone();
        let selection =
            Arc::new(WinnablePartitions { out_of_reach: winners.out_of_reach(&hash), rows: Mutex::default() });
        if let Some(mut staged) = self.round.convert(index, reason, selection.clone()).await? {
            staged.outputs = OutputFile::counted(
                &*staged.transaction,
                selection.rows.lock().iter().map(|(partition, rows)| (partition, *rows)),
            );
            self.round.members[index].fate = Fate::Loads(staged);
        } else {
            self.records.insert(hash.clone(), self.round.members[index].seen.record.clone());
            self.unavailable.insert(hash);
        }
        Ok(())
    }

    /// A member touches the units of its old and new rows, and those of its batch, whose rank or wholeness it can change.
    async fn look_at_touched_units(&mut self, contenders: &BTreeMap<String, Contender>) -> Result<()> {
        let Round { recipe, table, deadline, members, .. } = &*self.round;
        let mut touched = BTreeSet::new();
        for member in
            members.iter().filter(|member| !self.unavailable.contains(&member.hash) || member.report.error.is_some())
        {
            let old = self.records.get(&member.hash).and_then(|record| self.units.contender(record));
            touched.extend(old.into_iter().flat_map(|old| old.units));
            touched.extend(member.request.suspects.iter().map(|key| self.units.of_key(key)));
            let batch = recipe.batch_of(member.source());
            let is_related = |other: &&Contender| {
                other.source == *member.source() || (batch.is_some() && recipe.batch_of(&other.source) == batch)
            };
            touched.extend(contenders.values().filter(is_related).flat_map(|other| other.units.iter().cloned()));
        }
        let new = &touched - &self.touched;
        if !new.is_empty() {
            self.present.extend(
                deadline.bound(if self.units.is_whole_table() { table.files() } else { table.files_in(&new) }).await?,
            );
        }
        self.touched.extend(new);
        Ok(())
    }

    /// Each winner of a touched unit whose rows there are neither as recorded nor staged.
    fn lacking(&self, winners: &Winners) -> Vec<(String, Partition)> {
        let present: BTreeSet<String> = self.present.iter().map(|file| file.key.clone()).collect();
        let lacks = |hash: &String, unit: &Partition| {
            let is_any_absent = |outputs: &[OutputFile], found: &BTreeSet<String>| {
                outputs.iter().any(|output| self.units.of_key(&output.key) == *unit && !found.contains(&output.key))
            };
            match (self.round.member(hash).and_then(Member::staged), self.records.get(hash)) {
                (Some(staged), _) => is_any_absent(
                    &staged.outputs,
                    &staged
                        .converted
                        .conversion
                        .outputs
                        .iter()
                        .map(|file| staged.transaction.key(&file.partition))
                        .collect(),
                ),
                (None, Some(record)) => {
                    // A write that outlived its lease can leave a file of an earlier version.
                    let is_stray = |file: &TableFile| {
                        file.commit.is_none()
                            && file.owner.as_ref() == Some(hash)
                            && record.outputs.iter().all(|output| output.key != file.key)
                    };
                    record.incomplete
                        || record.published.is_none()
                        || is_any_absent(&record.outputs, &present)
                        || (self.units.is_whole_table() && self.present.iter().any(is_stray))
                }
                (None, None) => false,
            }
        };
        let won = self.touched.iter().flat_map(|unit| winners.of(unit).map(move |hash| (hash, unit)));
        won.filter(|(hash, unit)| lacks(hash, unit)).map(|(hash, unit)| (hash.clone(), unit.clone())).collect()
    }

    async fn publish(mut self, winners: &Winners) -> Result<()> {
        let with_source = self.records.iter().filter(|(_, record)| record.source.is_some()).map(|(hash, _)| hash);
        let recorded: Holders =
            with_source.chain(self.round.members.iter().map(|member| &member.hash)).cloned().collect();
        self.present = self.present.into_iter().map(|file| file.owned_only_if_in(&recorded)).collect();
        let lacking = self.lacking(winners);
        let mut changing = self.settle_members(winners);
        let is_rewritten = |hash: &String| self.round.member(hash).is_some_and(Member::changes_record);
        let mut holders: BTreeMap<Partition, Holders> = BTreeMap::new();
        let mut displaced = Vec::new();
        for file in &self.present {
            let (Some(owner), unit) = (&file.owner, self.units.of_key(&file.key)) else { continue };
            // Rows that another engine has moved here give way only to a newer source.
            let may_be_moved = file.commit.is_some() && !self.units.is_whole_table();
            let stays = if may_be_moved { winners.is_unbeaten(owner, &unit) } else { winners.wins(owner, &unit) };
            if stays && !is_rewritten(owner) {
                holders.entry(unit).or_default().insert(owner.clone());
            } else {
                displaced.push(file);
            }
        }
        let holders_of = |unit: &Partition| -> Holders {
            let winning = winners.of(unit).filter(|hash| !is_rewritten(hash));
            winning.chain(holders.get(unit).into_iter().flatten()).cloned().collect()
        };
        changing.extend(displaced.iter().map(|file| self.units.of_key(&file.key)));
        if let Some((hash, _)) = lacking.iter().find(|(_, unit)| changing.contains(unit) && !self.round.is_forced()) {
            return Err(cannot_restore(self.source_of(hash)));
        }
        let recorded_rows = |file: &&TableFile| {
            self.records.get(file.owner.as_ref()?)?.outputs.iter().find(|output| output.key == file.key)?.rows
        };
        let displaced_rows = displaced.iter().filter_map(recorded_rows).sum();
        let clearing = (!changing.is_empty()).then(|| {
            if self.units.is_whole_table() {
                Clearing::Table(holders_of(&Partition::default()))
            } else {
                Clearing::Partitions(changing.into_iter().map(|unit| (unit.clone(), holders_of(&unit))).collect())
            }
        });
        let deleted = self.round.publish(clearing, &self.present, &recorded).await?.rows.unwrap_or(displaced_rows);
        // The rows that a round removes are told once.
        let members = &mut self.round.members;
        let cause =
            members.iter().position(|member| matches!(member.report.outcome, Outcome::Loaded | Outcome::Removed));
        members[cause.unwrap_or(0)].report.changes.deleted = deleted;
        Ok(())
    }

    /// Leaves each member with the files that it wins. Returns the units that they fill.
    fn settle_members(&mut self, winners: &Winners) -> BTreeSet<Partition> {
        let units = self.units;
        let mut filled = BTreeSet::new();
        for Member { fate, hash, report, .. } in &mut self.round.members {
            let is_beaten = match fate {
                Fate::Due(_) => {
                    *fate = Fate::Leaves(RecordedOutcome::Superseded);
                    true
                }
                Fate::Loads(staged) => {
                    let conversion = &mut staged.converted.conversion;
                    conversion
                        .outputs
                        .retain(|file| winners.wins(hash, &units.of_key(&staged.transaction.key(&file.partition))));
                    conversion.counts.rows_written = conversion.outputs.iter().map(|file| file.rows).sum();
                    *report = conversion.report(units.recipe, report.clone());
                    filled
                        .extend(units.claimed_by(&staged.outputs).into_iter().filter(|unit| winners.wins(hash, unit)));
                    conversion.outputs.is_empty() && !staged.outputs.is_empty()
                }
                _ => false,
            };
            if is_beaten {
                (report.outcome, report.changes) = (Outcome::Superseded, RowChanges::default());
                report.reason = Some("a newer source holds all that it would, or its batch has a rejected file; check its name if that is not meant".into());
            }
        }
        filled
    }

    fn source_of(&self, hash: &str) -> &Uri {
        self.round.member(hash).expect("a lacking winner has been taken up").source()
    }
}

//! Plans a round under `upsert`.
//!
//! A file is written as its keys are noted. Only if some of those rows turn out to be beaten is it read a second time.

use std::{cmp::Reverse, collections::BTreeMap};

use arrow::array::ArrayRef;
use futures::future::try_join_all;

use super::{
    key_file::{self, KeyedRow, StoredKeys},
    key_selection::{BYTES_PER_KEY, KeySelection, Noted, Wanted, widen},
    key_walk::KeyWalk,
    member::{Fate, Member, Staged, cannot_restore},
    newest::{NewestSources, Records},
    round::Round,
};
use crate::{
    error::{Error, Result},
    load::{
        decide::Reason,
        lease::new_writer,
        ledger::{KeyFile, LedgerRecord},
    },
    memory::too_little_memory,
    partition::Partition,
    report::Outcome,
    row_keys::{KeySet, RowKey},
    table::{Rank, Recipe, Uri},
    target::{Clearing, Holders, KeyClearing, OutputFile},
};

/// One version of a source, as the walk meets it.
enum Layer<'l> {
    New(usize),
    Old(usize, &'l StoredKeys),
    Other(&'l Uri, &'l LedgerRecord, &'l KeyFile),
}

#[derive(Default)]
struct Decided {
    /// By member, the rows that have the last word.
    winning: BTreeMap<usize, Vec<KeyedRow>>,
    /// The sources that must give rows back, or whose load was cut short, with the keys wanted of each.
    needed: Vec<(Uri, Vec<RowKey>)>,
}

struct Plan<'r, 'a> {
    round: &'r mut Round<'a>,
    newest: NewestSources,
    noted: BTreeMap<usize, Noted>,
    /// Those of the versions that the members replace.
    old_keys: usize,
}

pub async fn run(round: &mut Round<'_>) -> Result<()> {
    let newest = round.deadline.bound(NewestSources::read(round)).await?;
    let mut plan = Plan { round, newest, noted: BTreeMap::new(), old_keys: 0 };
    loop {
        plan.convert_due().await?;
        if !plan.round.members.iter().any(Member::changes_record) {
            return Ok(());
        }
        let (walk, decided) = plan.round.deadline.bound(plan.walk()).await?;
        if plan.take_up_needed(&decided).await? {
            return plan.publish(walk, decided).await;
        }
    }
}

/// Those that were made under this mode.
pub fn key_files<'k>(recipe: &Recipe, record: &'k LedgerRecord) -> &'k [KeyFile] {
    if record.mode == recipe.mode_stamp() { &record.key_files } else { &[] }
}

impl<'a> Plan<'_, 'a> {
    async fn convert(
        &mut self,
        index: usize,
        reason: Reason,
        wanted: Wanted,
    ) -> Result<Option<(Box<Staged<'a>>, Noted)>> {
        let selection = KeySelection::new(self.round.recipe, wanted, self.round.loader.budget.ceiling);
        let staged = self.round.convert(index, reason, selection.clone()).await?;
        let Some(staged) = staged else { return Ok(None) };
        let noted = selection.finish();
        self.ensure_room(noted.wanted)?;
        Ok(Some((staged, noted)))
    }

    async fn convert_due(&mut self) -> Result<()> {
        self.old_keys = self.round.deadline.bound(self.count_old_keys()).await?;
        for index in 0..self.round.members.len() {
            if let Fate::Due(reason) = self.round.members[index].fate
                && let Some((staged, noted)) = self.convert(index, reason, Wanted::All).await?
            {
                self.round.members[index].fate = Fate::Loads(staged);
                self.noted.insert(index, noted);
            }
        }
        self.ensure_room(0)
    }

    async fn count_old_keys(&self) -> Result<usize> {
        let Round { recipe, ledger, members, .. } = &*self.round;
        let changing = members.iter().filter(|member| !matches!(member.fate, Fate::Stays));
        let files = changing.flat_map(|member| key_files(recipe, &member.seen.record));
        Ok(try_join_all(files.map(|file| key_file::count(ledger, file))).await?.into_iter().sum())
    }

    /// An old key takes half as much, unless it comes back from an older source, which the advice allows for.
    fn ensure_room(&self, more_keys: usize) -> Result<()> {
        let new_keys = more_keys + self.noted.values().map(|noted| noted.rows.len()).sum::<usize>();
        if self.round.loader.budget.ceiling.allows((new_keys + self.old_keys / 2) * BYTES_PER_KEY) {
            return Ok(());
        }
        let keys = new_keys + self.old_keys;
        Err(too_little_memory(keys * BYTES_PER_KEY, &format!("{keys} keys")))
    }

    async fn walk(&self) -> Result<(KeyWalk, Decided)> {
        let Round { recipe, ledger, members, .. } = &*self.round;
        let mut old = Vec::new();
        for (index, member) in members.iter().enumerate().filter(|(_, member)| member.changes_record()) {
            for file in key_files(recipe, &member.seen.record) {
                old.push((recipe.rank(member.source(), file.modified), index, StoredKeys::read(ledger, file).await?));
            }
        }
        let rows = self
            .noted
            .values()
            .flat_map(|noted| noted.rows.iter().copied())
            .chain(old.iter().flat_map(|(.., keys)| keys.rows()));
        let mut walk = KeyWalk::new(rows.map(KeyedRow::key).collect());
        let mut decided = Decided::default();

        // A new version goes before its old one, if their ranks are the same.
        let mut layers: Vec<(Rank, Layer)> =
            self.noted.keys().map(|index| (members[*index].rank(recipe), Layer::New(*index))).collect();
        layers.extend(old.iter().map(|(rank, index, keys)| (rank.clone(), Layer::Old(*index, keys))));
        let Some(lowest) = layers.iter().map(|(rank, _)| rank.clone()).min() else { return Ok((walk, decided)) };
        let newer = self.newest.records_above(self.round, &lowest).await?;
        layers.extend(self.others(&newer).filter(|(rank, _)| *rank > lowest));
        layers.sort_by_key(|(rank, _)| Reverse(rank.clone()));
        for (_, layer) in layers {
            self.meet(layer, &mut walk, &mut decided).await?;
        }
        if walk.has_vacated() {
            let all = ledger.all_records().await?;
            let mut older: Vec<_> = self.others(&all).filter(|(rank, _)| *rank < lowest).collect();
            older.sort_by(|(a, _), (b, _)| a.cmp(b));
            while let Some((_, layer)) = older.pop().filter(|_| walk.has_vacated()) {
                self.meet(layer, &mut walk, &mut decided).await?;
            }
        }
        Ok((walk, decided))
    }

    fn others<'l>(&self, records: &'l Records) -> impl Iterator<Item = (Rank, Layer<'l>)> {
        let recipe = self.round.recipe;
        let unchanged = records.iter().filter(|(hash, _)| !self.round.member(hash).is_some_and(Member::changes_record));
        unchanged.filter_map(|(_, record)| Some((record.source.as_ref()?, record))).flat_map(move |(source, record)| {
            key_files(recipe, record)
                .iter()
                .map(move |file| (recipe.rank(source, file.modified), Layer::Other(source, record, file)))
        })
    }

    async fn meet(&self, layer: Layer<'_>, walk: &mut KeyWalk, decided: &mut Decided) -> Result<()> {
        match layer {
            Layer::New(index) => drop(decided.winning.insert(index, walk.meet_new(index, &self.noted[&index].rows))),
            Layer::Old(index, keys) => walk.meet_old(index, keys.rows()),
            Layer::Other(source, record, file) => {
                let (decides, returning) = walk.meet_other(StoredKeys::read(self.round.ledger, file).await?.rows());
                if !returning.is_empty() || (decides && record.incomplete) {
                    decided.needed.push((source.clone(), returning));
                }
            }
        }
        Ok(())
    }

    /// False if one of them turns out to be changing too, so that the keys must be decided again.
    async fn take_up_needed(&mut self, decided: &Decided) -> Result<bool> {
        for (source, _) in &decided.needed {
            let index = self.round.take_up(source).await?;
            if !matches!(self.round.members[index].fate, Fate::Stays) {
                return Ok(false);
            } else if !self.round.can_be_read_again(index) && !self.round.is_forced() {
                return Err(cannot_restore(source));
            }
        }
        Ok(true)
    }

    /// Returns files that hold exactly `rows`, but for the deletions.
    async fn with_only(
        &mut self,
        index: usize,
        staged: Box<Staged<'a>>,
        mut rows: Vec<KeyedRow>,
    ) -> Result<Box<Staged<'a>>> {
        rows.retain(|row| !row.is_deletion());
        let count = rows.len() as u64;
        if staged.converted.conversion.counts.rows_written == count {
            return Ok(staged);
        }
        staged.transaction.discard().await;
        rows.sort_unstable_by_key(|row| row.row());
        match self.convert(index, Reason::Restored, Wanted::Rows(rows)).await? {
            Some((staged, _)) if staged.converted.conversion.counts.rows_written == count => Ok(staged),
            _ => Err(Error::usage(
                "it gave other rows when it was read again; if the table has a query, give that an ORDER BY and no random values",
            )),
        }
    }

    async fn stage_winners(&mut self, index: usize, winning: Vec<KeyedRow>) -> Result<()> {
        let Fate::Loads(staged) = std::mem::replace(&mut self.round.members[index].fate, Fate::Stays) else {
            return Ok(());
        };
        let is_beaten = winning.is_empty();
        let mut staged = self.with_only(index, staged, winning).await?;
        let member = &mut self.round.members[index];
        let rows = std::mem::take(&mut self.noted.entry(index).or_default().rows);
        if !rows.is_empty() {
            let file = KeyFile { name: format!("{}-{}", member.hash, new_writer()), modified: member.modified() };
            self.round.deadline.bound(key_file::write(self.round.ledger, &file, &rows)).await?;
            self.newest.add(self.round.recipe, member.source().clone(), file.modified);
            staged.key_file = Some(file);
            staged.outputs = vec![OutputFile::at(staged.transaction.key(&Partition::default()))];
            if is_beaten {
                member.report.outcome = Outcome::Superseded;
                member.report.reason =
                    Some("newer sources have all of its keys; check its name if that is not meant".into());
            }
        }
        member.fate = Fate::Loads(staged);
        Ok(())
    }

    async fn stage_returning(&mut self, source: &Uri, keys: Vec<RowKey>) -> Result<()> {
        let index = self.round.take_up(source).await?;
        if !self.round.can_be_read_again(index) {
            return Ok(());
        }
        let count = keys.len();
        let converted = self.convert(index, Reason::Restored, Wanted::Keys(KeySet::new(keys))).await?;
        let (staged, noted) =
            converted.filter(|(_, noted)| noted.rows.len() == count).ok_or_else(|| cannot_restore(source))?;
        self.round.members[index].fate = Fate::Returns(self.with_only(index, staged, noted.rows).await?);
        Ok(())
    }

    /// The range of the keys that are cleared. A member's old keys are known only by their hashes.
    fn extremes(&self) -> Result<Vec<ArrayRef>> {
        if self.round.members.iter().any(|member| member.changes_record() && !member.seen.record.key_files.is_empty()) {
            return Ok(Vec::new());
        }
        self.noted.values().try_fold(Vec::new(), |extremes, noted| widen(&extremes, &noted.extremes))
    }

    async fn publish(mut self, walk: KeyWalk, decided: Decided) -> Result<()> {
        // The keys that come back are among the old ones, and take their place in the count.
        self.old_keys = 0;
        for (index, winning) in decided.winning {
            self.stage_winners(index, winning).await?;
        }
        for (source, keys) in decided.needed {
            self.stage_returning(&source, keys).await?;
        }
        let recipe = self.round.recipe;
        let may_have_other_keys = |member: &&Member| {
            let Member { request, seen, .. } = member;
            let has_rows = !request.suspects.is_empty() || !seen.record.outputs.is_empty();
            member.changes_record()
                && has_rows
                && (request.intent.is_forced() || key_files(recipe, &seen.record).is_empty())
        };
        let paths =
            self.round.members.iter().filter(may_have_other_keys).map(|member| member.source().to_string()).collect();
        let is_cleared = walk.cleared();
        let (keys, changes) = walk.finish();
        let clearing = KeyClearing { keys, is_cleared, extremes: self.extremes()?, paths };
        self.round.deadline.bound(self.newest.write(self.round)).await?;
        let cleared = self.round.publish(Some(Clearing::Keys(clearing)), &[], &Holders::new()).await?;
        let changes = changes(self.round.members.len(), &cleared.keys);
        self.round.members.iter_mut().zip(changes).for_each(|(member, changes)| member.report.changes = changes);
        Ok(())
    }
}

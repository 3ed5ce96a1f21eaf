//! Under `replace_table` and `replace_partitions`, questions a change that leaves a slot with far fewer rows than it had, or
//! than it would have had if the files had been loaded one by one.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    facts::{Facts, Member, Wanted},
    holds::{self, Doubt},
    step::{Plan, Step},
    winners::{Contender, Winners, slot_of},
};
use crate::{
    ledger::Record,
    partition::Partition,
    report::HoldCause,
    table::{Rank, Recipe, WriteMode},
    target::{Holding, OutputFile},
};

pub struct Shrinking<'a> {
    pub recipe: &'a Recipe,
    pub facts: &'a Facts,
    pub contenders: &'a BTreeMap<&'a String, Contender>,
    pub winners: &'a Arc<Winners>,
}

/// The hashes of one file, or of a batch's parts.
type Delivery<'a> = Vec<&'a String>;

impl<'a> Shrinking<'a> {
    pub fn question(&self, plan: &Plan) -> Option<Step> {
        let Self { recipe, facts, winners, .. } = *self;
        if facts.members.iter().flat_map(Member::rows).any(|read| read.is_assumed) {
            return None;
        }
        let mut replaced: BTreeMap<Partition, u64> = BTreeMap::new();
        // A load that was cut short may have brought these back, and they are only written again.
        let was_restored = |holding: &&Holding| {
            holding.owner.as_ref().and_then(|owner| facts.member(owner)).is_some_and(|owner| {
                owner.record().incomplete
                    && !owner.is_delivery()
                    && winners.wins(&owner.source.hash, &slot_of(recipe, &holding.partition))
            })
        };
        for holding in plan.displaced.iter().filter(|holding| !was_restored(holding)) {
            *replaced.entry(slot_of(recipe, &holding.partition)).or_default() += facts.rows_of(holding);
        }
        let (claimed, mut passed_over, mut doubts) = (self.rows_claimed(), BTreeMap::new(), Vec::new());
        let rows_in = |slot: &Partition, hash: &String| claimed.get(&(hash, slot.clone())).copied().unwrap_or(0);
        let is_read = |hash: &&String| facts.member(hash).is_some_and(|member| member.rows().is_some());
        let added_to = |slot: &Partition| winners.of(slot).filter(is_read).map(|hash| rows_in(slot, hash)).sum();
        for (slot, overtaken) in self.overtaken() {
            if let Some(step) = self.need_to_count(slot, &overtaken) {
                return Some(step);
            }
            let (last, rows) = self.last_to_load(&overtaken, |hash| rows_in(slot, hash));
            doubts.extend(self.of_overtaken(slot, last, rows, winners.of(slot).map(|hash| rows_in(slot, hash)).sum()));
            passed_over.insert(slot, rows);
        }
        for (number, member) in facts.deliveries() {
            let Some(read) = member.rows() else { continue };
            let filled = Contender::slots_of(recipe, &read.claims);
            let filled = filled.into_iter().filter(|slot| winners.wins(&member.source.hash, slot));
            let vacated = Contender::slots_of(recipe, &member.record().outputs);
            let doubt = |slot| {
                let passed_over = passed_over.get(&slot).filter(|_| winners.wins(&member.source.hash, &slot));
                holds::of_shrinking(
                    recipe,
                    number,
                    *replaced.get(&slot).max(passed_over)?,
                    added_to(&slot),
                    self.place(),
                )
            };
            doubts.extend(filled.chain(vacated).filter_map(doubt));
        }
        holds::hold(recipe, facts, doubts)
    }

    /// A partition's name holds cell values.
    fn place(&self) -> &'static str {
        if self.recipe.write == WriteMode::ReplaceTable { "" } else { " of one partition" }
    }

    /// By source and slot, for the members and for the winners of their slots.
    fn rows_claimed(&self) -> BTreeMap<(&'a String, Partition), u64> {
        let members = self.facts.members.iter().map(|member| &member.source.hash);
        let slots: BTreeSet<_> =
            members.clone().filter_map(|hash| self.contenders.get(hash)).flat_map(|own| &own.slots).collect();
        let sources: BTreeSet<&String> =
            members.chain(slots.into_iter().flat_map(|slot| self.winners.of(slot))).collect();
        let mut rows = BTreeMap::new();
        for hash in sources {
            for claim in self.claims_of(hash) {
                *rows.entry((hash, slot_of(self.recipe, &claim.partition()))).or_default() += claim.rows.unwrap_or(0);
            }
        }
        rows
    }

    fn claims_of(&self, hash: &str) -> &'a [OutputFile] {
        match self.facts.member(hash).and_then(Member::rows) {
            Some(read) => &read.claims,
            None => self.record_of(hash).map_or(&[], |record| &record.outputs),
        }
    }

    fn record_of(&self, hash: &str) -> Option<&'a Record> {
        Some(&self.facts.records.as_ref()?.get(hash)?.value)
    }

    /// For each slot, the newcomers that come just before its winner, oldest first.
    fn overtaken(&self) -> BTreeMap<&'a Partition, Vec<Delivery<'a>>> {
        let is_new = |hash: &str| self.facts.member(hash).is_some_and(Member::is_newcomer);
        let losses = |of_newcomers: bool| {
            let contenders = self.contenders.iter().filter(move |(hash, _)| is_new(hash) == of_newcomers);
            let claims = contenders.flat_map(|(hash, contender)| contender.slots.iter().map(move |slot| (*hash, slot)));
            claims
                .filter(|(hash, slot)| !self.winners.wins(hash, slot))
                .filter_map(|(hash, slot)| Some((slot, self.winners.rank_of(hash)?, hash)))
        };
        let mut slots: BTreeMap<&Partition, BTreeMap<&Rank, Delivery>> = BTreeMap::new();
        for (slot, rank, hash) in losses(true) {
            slots.entry(slot).or_default().entry(rank).or_default().push(hash);
        }
        if !slots.is_empty() {
            for (slot, rank, _) in losses(false) {
                slots.get_mut(slot).into_iter().for_each(|newcomers| *newcomers = newcomers.split_off(rank));
            }
        }
        slots.retain(|_, newcomers| !newcomers.is_empty());
        slots.into_iter().map(|(slot, newcomers)| (slot, newcomers.into_values().collect())).collect()
    }

    /// The last that would not have been held, and its size.
    fn last_to_load<'d>(
        &self,
        deliveries: &'d [Delivery<'a>],
        size_of: impl Fn(&String) -> u64,
    ) -> (&'d Delivery<'a>, u64) {
        let sized = deliveries.iter().map(|delivery| (delivery, delivery.iter().map(|hash| size_of(hash)).sum()));
        sized.fold(
            (&deliveries[0], 0),
            |last, next| if holds::shrinks(self.recipe, last.1, next.1) { last } else { next },
        )
    }

    /// Under `replace_table` a file that has lost is not read, unless its bytes suggest that it has many more rows.
    fn need_to_count(&self, slot: &Partition, overtaken: &[Delivery<'a>]) -> Option<Step> {
        let bytes_of = |hash: &String| {
            let present = self.facts.member(hash).and_then(|member| member.source.presence.version());
            present.or_else(|| self.record_of(hash)?.version()).map_or(0, |version| version.size)
        };
        let (last, bytes) = self.last_to_load(overtaken, bytes_of);
        let lost = bytes.saturating_sub(self.winners.of(slot).map(bytes_of).sum());
        // Twice, since rows are not all of one length.
        if !holds::shrinks(self.recipe, bytes, bytes.saturating_sub(2 * lost)) {
            return None;
        }
        let unread = last.iter().filter(|hash| self.facts.member(hash).is_some_and(|member| member.read.is_none()));
        let wanted = |hash: &str| Wanted::Winnable(Arc::clone(self.winners), self.winners.rank_of(hash).cloned());
        Step::need_to_read(unread.map(|hash| (self.facts.numbers[*hash], wanted(hash))))
    }

    /// If events were swapped, the small file is in the table already. Holding the one before it is how a person hears of that.
    fn of_overtaken(&self, slot: &Partition, last: &Delivery, rows: u64, added: u64) -> Option<Doubt> {
        let Self { recipe, facts, contenders, winners } = *self;
        let winner = winners.of(slot).map(|hash| &contenders[hash].arrival).max_by_key(|arrival| arrival.modified)?;
        let were_swapped = last.iter().all(|hash| contenders[hash].arrival.modified <= winner.modified)
            && !winners.of(slot).filter_map(|hash| facts.member(hash)).any(Member::is_delivery);
        let is_told = || facts.members.iter().filter_map(Member::hold).any(|(cause, _)| cause == HoldCause::Shrink);
        (were_swapped && holds::shrinks(recipe, rows, added) && !is_told()).then(|| Doubt {
            number: facts.numbers[last[0]],
            cause: HoldCause::Shrink,
            stakes: format!(
                "the newer {} replaces its {rows} rows{} by {added}, so that may be cut short or partial; if it is, unload that, and run `hivedrop load`",
                winner.source,
                self.place()
            ),
        })
    }
}

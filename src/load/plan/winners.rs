//! Who wins each slot under `replace_table`, where the table is the only one, and under `replace_partitions`.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;

use crate::{
    error::Result,
    ledger::{Record, RecordedOutcome},
    partition::Partition,
    table::{Arrival, Rank, Recipe, WriteMode},
    target::{Holders, Holding, OutputFile},
};

/// The slot of an output or a holding in `partition`.
pub fn slot_of(recipe: &Recipe, partition: &Partition) -> Partition {
    if recipe.write == WriteMode::ReplaceTable { Partition::default() } else { partition.clone() }
}

/// A source's claim on the table.
pub struct Contender {
    pub arrival: Arrival,
    pub rank: Rank,
    pub batch: Option<String>,
    pub slots: BTreeSet<Partition>,
    /// Rejected, with no earlier version in its place. Its batch is then not whole.
    pub blocks_batch: bool,
}

impl Contender {
    pub fn new(recipe: &Recipe, arrival: Arrival, slots: BTreeSet<Partition>) -> Self {
        Self {
            rank: recipe.rank(&arrival),
            batch: recipe.batch_of(&arrival.source).map(str::to_owned),
            arrival,
            slots,
            blocks_batch: false,
        }
    }

    /// Those that a converted source claims.
    pub fn slots_of(recipe: &Recipe, outputs: &[OutputFile]) -> BTreeSet<Partition> {
        let empties_table = recipe.write == WriteMode::ReplaceTable && recipe.may_be_emptied;
        outputs
            .iter()
            .map(|output| slot_of(recipe, &output.partition()))
            .chain(empties_table.then(Partition::default))
            .collect()
    }

    /// Nobody knows how far a load that was cut short got, so beyond its earlier claims it has only its rows among `holdings`.
    pub fn recorded(recipe: &Recipe, hash: &str, record: &Record, holdings: &[Holding]) -> Option<Self> {
        let slots = match record.outcome() {
            _ if record.follows(recipe) && record.incomplete => {
                let own = holdings.iter().filter(|holding| holding.owner.as_deref() == Some(hash));
                let earlier = record.outputs.iter().filter(|output| output.rows.is_some()).map(OutputFile::partition);
                own.map(|holding| holding.partition.clone())
                    .chain(earlier)
                    .map(|partition| slot_of(recipe, &partition))
                    .collect()
            }
            Some(RecordedOutcome::Superseded) if record.follows(recipe) => [Partition::default()].into(),
            _ if record.follows(recipe) && record.published.is_some() => Self::slots_of(recipe, &record.outputs),
            Some(RecordedOutcome::Rejected) => BTreeSet::new(),
            _ => return None,
        };
        let mut arrival = record.arrival()?;
        // Any rows are not from the version that it knows.
        if !record.has_claim() {
            arrival.modified = Timestamp::MIN;
        }
        let blocks_batch = record.outcome() == Some(RecordedOutcome::Rejected)
            && record.published.is_none()
            && slots.is_empty()
            && recipe.exclusion(&arrival.source).is_none();
        Some(Self { blocks_batch, ..Self::new(recipe, arrival, slots) })
    }
}

pub struct Winners {
    /// The rank of the source or batch that wins each slot, and the hashes of those of its files that claim it.
    by_slot: BTreeMap<Partition, (Rank, Holders)>,
    /// Each source's, which is that of the newest in its batch. One whose batch is not whole has none.
    ranks: HashMap<String, Rank>,
}

impl Winners {
    pub fn of_records<'r>(
        recipe: &Recipe,
        records: impl Iterator<Item = (&'r String, &'r Record)>,
        holdings: &[Holding],
    ) -> Self {
        Self::among(
            &records
                .filter_map(|(hash, record)| Some((hash, Contender::recorded(recipe, hash, record, holdings)?)))
                .collect(),
        )
    }

    /// `contenders` are by their hashes.
    pub fn among(contenders: &BTreeMap<&String, Contender>) -> Self {
        let mut batches: BTreeMap<Result<&String, &String>, Vec<(&String, &Contender)>> = BTreeMap::new();
        for (hash, contender) in contenders {
            batches.entry(contender.batch.as_ref().ok_or(*hash)).or_default().push((hash, contender));
        }
        let mut winners = Self { by_slot: BTreeMap::new(), ranks: HashMap::new() };
        for parts in batches.values().filter(|parts| parts.iter().all(|(_, part)| !part.blocks_batch)) {
            let Some(rank) = parts.iter().map(|(_, part)| &part.rank).max() else { continue };
            for (hash, part) in parts {
                winners.ranks.insert((*hash).clone(), rank.clone());
                part.slots.iter().for_each(|slot| winners.enter(hash, rank, slot));
            }
        }
        winners
    }

    fn enter(&mut self, hash: &str, rank: &Rank, slot: &Partition) {
        match self.by_slot.get_mut(slot) {
            Some((best, _)) if *best > *rank => {}
            Some((best, holders)) if best == rank => drop(holders.insert(hash.to_owned())),
            _ => drop(self.by_slot.insert(slot.clone(), (rank.clone(), [hash.to_owned()].into()))),
        }
    }

    pub fn of(&self, slot: &Partition) -> impl Iterator<Item = &String> {
        self.by_slot.get(slot).into_iter().flat_map(|(_, holders)| holders)
    }

    pub fn wins(&self, hash: &str, slot: &Partition) -> bool {
        self.by_slot.get(slot).is_some_and(|(_, holders)| holders.contains(hash))
    }

    pub fn rank_of(&self, hash: &str) -> Option<&Rank> {
        self.ranks.get(hash)
    }

    /// Whether a source of this rank would lose the slot, if it claimed it.
    pub fn beats(&self, rank: Option<&Rank>, slot: &Partition) -> bool {
        self.by_slot.get(slot).is_some_and(|(best, _)| Some(best) > rank)
    }

    /// Whether what the table has from a source may stay. Rows that another engine has moved to a partition give way
    /// only to a newer source.
    pub fn keeps(&self, recipe: &Recipe, holding: &Holding) -> bool {
        let Some(owner) = &holding.owner else { return false };
        match self.rank_of(owner) {
            Some(rank) if holding.rows().is_some() && recipe.write == WriteMode::ReplacePartitions => {
                !self.beats(Some(rank), &holding.partition)
            }
            _ => self.wins(owner, &slot_of(recipe, &holding.partition)),
        }
    }
}

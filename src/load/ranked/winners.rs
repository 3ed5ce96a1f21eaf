//! Which sources hold each *unit* of a table: a partition, or under `replace_table` all of it.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use crate::{
    load::ledger::{LedgerRecord, RecordedOutcome},
    partition::Partition,
    table::{Rank, Recipe, Uri, WriteMode},
    target::{CatalogTable, Holders, OutputFile},
};

/// A source's claim on the table.
pub struct Contender {
    pub source: Uri,
    pub modified: Timestamp,
    pub units: BTreeSet<Partition>,
    /// Rejected, with no earlier version in its place. Its batch is then not whole.
    pub is_spoilt: bool,
}

#[derive(Clone, Copy)]
pub struct Units<'a> {
    pub recipe: &'a Recipe,
    pub table: &'a dyn CatalogTable,
}

impl Units<'_> {
    pub fn is_whole_table(&self) -> bool {
        self.recipe.write == WriteMode::ReplaceTable
    }

    pub fn of_key(&self, key: &str) -> Partition {
        if self.is_whole_table() { Partition::default() } else { self.table.partition_of(key) }
    }

    /// Those that a converted source claims.
    pub fn claimed_by(&self, outputs: &[OutputFile]) -> BTreeSet<Partition> {
        let empties_table = self.is_whole_table() && self.recipe.may_be_emptied;
        outputs.iter().map(|output| self.of_key(&output.key)).chain(empties_table.then(Partition::default)).collect()
    }

    pub fn contender(&self, record: &LedgerRecord) -> Option<Contender> {
        let is_ranked = record.mode == self.recipe.mode_stamp();
        let units = match record.outcome() {
            Some(RecordedOutcome::Superseded) if is_ranked => [Partition::default()].into(),
            _ if is_ranked && record.published.is_some() => self.claimed_by(&record.outputs),
            _ if is_ranked && record.incomplete => {
                record.outputs.iter().map(|output| self.of_key(&output.key)).collect()
            }
            Some(RecordedOutcome::Rejected) => BTreeSet::new(),
            _ => return None,
        };
        let version = record.published.as_ref().or(record.last.as_ref().and_then(|last| last.version.as_ref()));
        let source = record.source.as_ref()?;
        Some(Contender {
            source: source.clone(),
            modified: version.map_or(Timestamp::MIN, |version| version.modified),
            is_spoilt: self.recipe.exclusion(source).is_none()
                && record.outcome() == Some(RecordedOutcome::Rejected)
                && record.published.is_none()
                && units.is_empty(),
            units,
        })
    }
}

/// For each unit, the rank of the source or batch that wins it, and the hashes of those of its files that claim it.
pub struct Winners {
    by_unit: BTreeMap<Partition, (Rank, Holders)>,
    /// Each source's, which is that of the newest in its batch.
    ranks: BTreeMap<String, Rank>,
}

impl Winners {
    pub fn among(recipe: &Recipe, contenders: &BTreeMap<String, Contender>) -> Self {
        let mut batches: BTreeMap<Result<&str, &String>, Vec<(&String, &Contender)>> = BTreeMap::new();
        for (hash, contender) in contenders {
            batches.entry(recipe.batch_of(&contender.source).ok_or(hash)).or_default().push((hash, contender));
        }
        let mut winners = Self { by_unit: BTreeMap::new(), ranks: BTreeMap::new() };
        for parts in batches.values().filter(|parts| parts.iter().all(|(_, part)| !part.is_spoilt)) {
            let Some(rank) = parts.iter().map(|(_, part)| recipe.rank(&part.source, part.modified)).max() else {
                continue;
            };
            for (hash, part) in parts {
                winners.ranks.insert((*hash).clone(), rank.clone());
                for unit in &part.units {
                    let (best, holders) =
                        winners.by_unit.entry(unit.clone()).or_insert_with(|| (rank.clone(), Holders::new()));
                    if rank > *best {
                        (*best, *holders) = (rank.clone(), Holders::new());
                    }
                    if rank == *best {
                        holders.insert((*hash).clone());
                    }
                }
            }
        }
        winners
    }

    pub fn of(&self, unit: &Partition) -> impl Iterator<Item = &String> {
        self.by_unit.get(unit).into_iter().flat_map(|(_, holders)| holders)
    }

    pub fn wins(&self, hash: &str, unit: &Partition) -> bool {
        self.by_unit.get(unit).is_some_and(|(_, holders)| holders.contains(hash))
    }

    /// Whether it would win the unit if it claimed it.
    pub fn is_unbeaten(&self, hash: &str, unit: &Partition) -> bool {
        self.ranks.get(hash).is_some_and(|own| self.by_unit.get(unit).is_none_or(|(best, _)| own >= best))
    }

    /// The units that a source would lose, whatever it holds.
    pub fn out_of_reach(&self, hash: &str) -> BTreeSet<Partition> {
        let own = self.ranks.get(hash);
        self.by_unit.iter().filter(|(_, (best, _))| Some(best) > own).map(|(unit, _)| unit.clone()).collect()
    }
}

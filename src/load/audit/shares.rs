//! What the table should hold of each source, worked out from the ledger alone by the planner's rules.

use std::collections::{BTreeSet, HashMap};

use super::survey::Survey;
use crate::{
    error::Result,
    ledger::{
        Record, RecordedOutcome, Records, Stored,
        keys::{KeyIndex, KeyReader, Slice},
    },
    load::plan::{Contender, Reason, SourceFacts, Standing, Winners, slot_of},
    store::each,
    table::{Arrival, Recipe, Uri, WriteMode},
    target::{Holding, OutputFile, naming::source_hash},
};

/// The winners of the table's slots.
pub enum Shares {
    /// By content, the records of those that hold it.
    Contents(HashMap<String, Vec<Record>>),
    Slots(Winners),
    /// By source, how many keys it wins, and how many of those have a row.
    Keys(HashMap<Uri, (u64, u64)>),
}

pub struct Share {
    pub expected: Vec<OutputFile>,
    /// Those of its holdings that no newer source should have replaced.
    pub kept: Vec<Holding>,
    pub standing: Standing,
    pub original: Option<Uri>,
}

impl Shares {
    /// Enough for the `wanted` sources. Where sources replace each other, `records` are all of the table's.
    pub async fn of(survey: &Survey<'_>, records: &Records, wanted: &BTreeSet<String>) -> Result<Self> {
        let recipe = survey.recipe;
        let readable = records.iter().filter_map(|(hash, stored)| Some((hash, &stored.as_ref().ok()?.value)));
        let wanted_records = readable.clone().filter(|(hash, _)| wanted.contains(*hash)).map(|(_, record)| record);
        match recipe.write {
            WriteMode::Append => holders(survey, records, wanted_records).await.map(Self::Contents),
            WriteMode::Upsert(_) => count_keys(survey, wanted_records).await.map(Self::Keys),
            WriteMode::ReplaceTable | WriteMode::ReplacePartitions => {
                Ok(Self::Slots(Winners::of_records(recipe, readable, &survey.holdings)))
            }
        }
    }

    pub fn of_source(&self, survey: &Survey, source: &SourceFacts) -> Share {
        let (recipe, record) = (survey.recipe, source.record());
        let mut share = Share {
            expected: record.outputs.clone(),
            kept: source.holdings.clone(),
            standing: Standing::Holds,
            original: None,
        };
        match self {
            Self::Contents(holders) if let Some(content) = record.copied_content() => {
                let holder =
                    holders.get(content).into_iter().flatten().find(|holder| holder.copies.contains(&source.uri));
                share.original = holder.and_then(|holder| holder.source.clone());
                share.standing = match &share.original {
                    None => Standing::Owed(Reason::OriginalChanged),
                    Some(original) if survey.is_gone(original) => Standing::Owed(Reason::Moved),
                    Some(_) => Standing::Holds,
                };
            }
            Self::Contents(_) => {}
            _ if record.has_claim() && !record.follows(recipe) => share.standing = Standing::Unranked,
            _ if record.last.is_none() || record.incomplete => {}
            Self::Slots(winners) => {
                share.expected.retain(|output| winners.wins(&source.hash, &slot_of(recipe, &output.partition())));
                share.kept.retain(|holding| winners.keeps(recipe, holding));
                share.standing = standing_among(winners, recipe, source);
            }
            Self::Keys(_) if record.key_files.is_empty() => {}
            Self::Keys(counts) => {
                let (keys, rows) = counts.get(&source.uri).copied().unwrap_or_default();
                share.expected.retain(|_| rows > 0);
                // Nothing tells which of its keys were erased, and so whether newer sources have taken those over since.
                let found = source.holdings.iter().filter_map(Holding::rows).sum::<u64>();
                let rows = found.clamp(rows.saturating_sub(record.rows_erased), rows);
                share.expected.iter_mut().for_each(|output| output.rows = Some(rows));
                share.standing = if keys == 0 { Standing::Superseded } else { Standing::Holds };
            }
        }
        share
    }
}

fn standing_among(winners: &Winners, recipe: &Recipe, source: &SourceFacts) -> Standing {
    let Some(contender) = Contender::recorded(recipe, &source.hash, source.record(), &source.holdings) else {
        return Standing::Holds;
    };
    let wins_any = contender.slots.iter().any(|slot| winners.wins(&source.hash, slot));
    if wins_any && source.record().outcome() == Some(RecordedOutcome::Superseded) {
        Standing::Owed(Reason::Restored)
    } else if contender.blocks_batch && contender.batch.is_some() {
        Standing::BlocksBatch
    } else if !contender.slots.is_empty() && !wins_any {
        Standing::Superseded
    } else {
        Standing::Holds
    }
}

/// Of the contents that the wanted records are copies of.
async fn holders<'r>(
    survey: &Survey<'_>,
    records: &Records,
    wanted: impl Iterator<Item = &'r Record>,
) -> Result<HashMap<String, Vec<Record>>> {
    let ledger = &survey.ledger;
    let mut holders: HashMap<String, Vec<Record>> =
        wanted.flat_map(Record::copied_content).map(|content| (content.to_owned(), Vec::new())).collect();
    for Stored { value: record, .. } in records.values().flatten() {
        record
            .held_content()
            .and_then(|content| holders.get_mut(content))
            .into_iter()
            .for_each(|known| known.push(record.clone()));
    }
    let look_up = async |(content, found): (&String, &mut Vec<Record>)| {
        for source in ledger.read(ledger.holders(content)).await?.value.sources {
            let record = ledger.read(ledger.record(&source_hash(&source))).await?.value;
            found.extend((record.held_content() == Some(content)).then_some(record));
        }
        Ok(())
    };
    let are_all_read = records.len() == survey.listed_records.len();
    each(holders.iter_mut().filter(|(_, found)| found.is_empty() && !are_all_read), look_up).await?;
    Ok(holders)
}

/// Right for the wanted sources, and those newer. It holds one slice of the keys at a time.
async fn count_keys<'r>(
    survey: &Survey<'_>,
    wanted: impl Iterator<Item = &'r Record>,
) -> Result<HashMap<Uri, (u64, u64)>> {
    let Survey { recipe, ledger, .. } = survey;
    let rank =
        |record: &Record| Some(recipe.rank(&Arrival { modified: record.key_files.first()?.1, ..record.arrival()? }));
    let Some(oldest) = wanted.filter(|record| record.follows(recipe)).filter_map(rank).min() else {
        return Ok(HashMap::new());
    };
    let index = KeyIndex::read(ledger, recipe).await?.value;
    let mut reader = KeyReader::open(
        ledger,
        recipe,
        index.runs.iter().filter(|run| run.greatest_order.is_some() || run.newest_rank(recipe) >= oldest),
    )
    .await?;
    let mut counts = vec![(0, 0); reader.versions.len()];
    for slice in Slice::all(reader.bits()) {
        let entries = reader.read(slice, |_| true).await?;
        for of_key in entries.chunk_by(|a, b| a.key() == b.key()) {
            if let Some(winner) = of_key.iter().find(|entry| !reader.version_of(**entry).is_retired) {
                let (keys, rows) = &mut counts[winner.version() as usize];
                (*keys, *rows) = (*keys + 1, *rows + u64::from(!winner.is_deletion()));
            }
        }
    }
    let live = reader.versions.into_iter().zip(counts).filter(|(ranked, _)| !ranked.is_retired);
    Ok(live.map(|(ranked, counts)| (ranked.version.arrival.source, counts)).collect())
}

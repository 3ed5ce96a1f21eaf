//! What the table should hold of each source, worked out from the ledger alone, for `status` and `load` to compare with it.

use std::collections::{BTreeMap, BTreeSet};

use hashbrown::HashSet;

use super::{
    key_file::StoredKeys,
    newest::Records,
    upserting::key_files,
    winners::{Units, Winners},
};
use crate::{
    error::Result,
    load::ledger::{Ledger, RecordedOutcome},
    partition::Partition,
    table::{Recipe, WriteMode},
    target::{CatalogTable, OutputFile},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Standing {
    #[default]
    Holds,
    /// Newer sources have displaced all of it.
    Superseded,
    /// It wins, and was passed over when it did not.
    Unread,
    /// It was loaded under another mode.
    Unranked,
    /// It was rejected, and so keeps the rest of its batch out.
    SpoilsBatch,
}

pub struct Share {
    pub outputs: Vec<OutputFile>,
    pub standing: Standing,
}

/// For those of `wanted` that have a claim on the table. `records` are all of the table's.
pub async fn shares(
    recipe: &Recipe,
    table: &dyn CatalogTable,
    ledger: &Ledger<'_>,
    records: &Records,
    wanted: &BTreeSet<&String>,
) -> Result<BTreeMap<String, Share>> {
    let mut shares = match recipe.write {
        WriteMode::Upsert(_) => of_keys(recipe, ledger, records, wanted).await?,
        _ => of_units(Units { recipe, table }, records),
    };
    for (hash, record) in records.iter().filter(|(_, record)| record.holds_rows() && record.mode != recipe.mode_stamp())
    {
        shares.insert(hash.clone(), Share { outputs: record.outputs.clone(), standing: Standing::Unranked });
    }
    Ok(shares)
}

fn of_units(units: Units, records: &Records) -> BTreeMap<String, Share> {
    let contenders =
        records.iter().filter_map(|(hash, record)| Some((hash.clone(), units.contender(record)?))).collect();
    let winners = Winners::among(units.recipe, &contenders);
    let mut shares = BTreeMap::new();
    for (hash, contender) in &contenders {
        let record = &records[hash];
        let standing =
            if record.outcome() == Some(RecordedOutcome::Superseded) && winners.wins(hash, &Partition::default()) {
                Standing::Unread
            } else if contender.is_spoilt && units.recipe.batch_of(&contender.source).is_some() {
                Standing::SpoilsBatch
            } else if !contender.units.is_empty() && !contender.units.iter().any(|unit| winners.wins(hash, unit)) {
                Standing::Superseded
            } else {
                Standing::Holds
            };
        let outputs =
            record.outputs.iter().filter(|output| winners.wins(hash, &units.of_key(&output.key))).cloned().collect();
        shares.insert(hash.clone(), Share { outputs, standing });
    }
    shares
}

/// Holds every key of the sources from the newest down to the oldest that is wanted.
async fn of_keys(
    recipe: &Recipe,
    ledger: &Ledger<'_>,
    records: &Records,
    wanted: &BTreeSet<&String>,
) -> Result<BTreeMap<String, Share>> {
    let mut versions = Vec::new();
    for (hash, record) in records {
        let Some(source) = &record.source else { continue };
        versions.extend(key_files(recipe, record).iter().map(|file| (recipe.rank(source, file.modified), hash, file)));
    }
    versions.sort_by(|a, b| a.0.cmp(&b.0));
    let oldest = versions.iter().position(|(_, hash, _)| wanted.contains(hash)).unwrap_or(versions.len());
    let mut taken = HashSet::new();
    let mut shares = BTreeMap::new();
    for (_, hash, file) in versions[oldest..].iter().rev() {
        let (mut keys, mut rows) = (0, 0_u64);
        for row in StoredKeys::read(ledger, file).await?.rows().filter(|row| taken.insert(row.key())) {
            keys += 1;
            rows += u64::from(!row.is_deletion());
        }
        let output =
            |output: &OutputFile| OutputFile { etag: Some(rows.to_string()), rows: Some(rows), ..output.clone() };
        let outputs = records[*hash].outputs.iter().filter(|_| rows > 0).map(output).collect();
        shares.insert(
            (*hash).clone(),
            Share { outputs, standing: if keys == 0 { Standing::Superseded } else { Standing::Holds } },
        );
    }
    Ok(shares)
}

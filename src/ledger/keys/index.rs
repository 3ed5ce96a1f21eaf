//! The list of an upsert's runs. Only the holder of the table's lease writes it.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::run::{Run, SEGMENT_ENTRIES, lost_keys};
use crate::{
    error::{Fault, Result},
    ledger::{
        checkpoint::{self, Upkeep},
        format_2,
        layout::{Ledger, Stored},
        record::{KeyFile, unique_id},
    },
    store::list_all,
    table::{Arrival, Ranking, Recipe, Uri},
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct KeyIndex {
    /// The write mode that the keys were made under.
    pub ranking: Option<Ranking>,
    pub runs: Vec<Run>,
    /// Makes every write differ from the last, and so its ETag.
    writer: String,
}

impl KeyIndex {
    pub fn of(recipe: &Recipe, runs: Vec<Run>) -> Self {
        Self { ranking: recipe.ranking.clone(), runs, writer: unique_id() }
    }

    pub fn has_large_key_files(&self) -> bool {
        self.runs.iter().filter(|run| run.is_of_format_2).map(|run| run.entries).sum::<u64>() > SEGMENT_ENTRIES
    }

    /// Whatever mode it is of.
    pub async fn read_as_stored(ledger: &Ledger<'_>) -> Result<Stored<Self>> {
        ledger.read(ledger.at("keys.json")).await
    }

    /// A table that has none for its mode is new, or of format 2, whose records name a key file each.
    pub async fn read(ledger: &Ledger<'_>, recipe: &Recipe) -> Result<Stored<Self>> {
        let mut index = Self::read_as_stored(ledger).await?;
        if index.value.ranking == recipe.ranking {
            return Ok(index);
        }
        index.value = Self::of(recipe, Vec::new());
        let listed = list_all(ledger.store, &ledger.keys_folder()).await?;
        let sizes: HashMap<Uri, u64> = listed.into_iter().map(|file| (file.uri, file.version.size)).collect();
        let records = checkpoint::all_records(ledger, Upkeep::ReadOnly).await?;
        for record in records.into_values().map(|stored| stored.value).filter(|record| record.follows(recipe)) {
            let Some(source) = record.source else { continue };
            for KeyFile(name, modified) in record.key_files {
                // The first change may have written the index meanwhile.
                let size = sizes
                    .get(&ledger.keys_folder().join(&name))
                    .ok_or_else(|| lost_keys(&index.uri, Fault::Changed))?;
                index.value.runs.push(Run {
                    name,
                    entries: size / format_2::KEY_BYTES as u64,
                    bits: 0,
                    newest: Arrival { source: source.clone(), modified, place: record.place.clone() },
                    greatest_order: None,
                    retired: BTreeSet::new(),
                    is_of_format_2: true,
                });
            }
        }
        Ok(index)
    }
}

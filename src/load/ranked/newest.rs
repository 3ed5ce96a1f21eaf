//! Finds the sources of an upsert that are newer than a file, which for a file in its turn are none.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::round::{Round, changed};
use crate::{
    error::Result,
    load::ledger::{LedgerRecord, Newest},
    table::{Rank, Recipe, Uri},
    target::naming::source_hash,
};

const MAX_LISTED: usize = 500;

pub type Records = BTreeMap<String, LedgerRecord>;

/// The ledger's list of the newest sources, ranked.
pub struct NewestSources {
    etag: Option<String>,
    sources: BTreeMap<Rank, (Uri, Timestamp)>,
    is_whole: bool,
}

impl NewestSources {
    /// One that is lost, or of another mode, is made again from the records.
    pub async fn read(round: &Round<'_>) -> Result<Self> {
        let recipe = round.recipe;
        let (stored, etag) = round.ledger.newest().await?.map(|found| (found.value, found.etag)).unzip();
        let mut newest = Self { etag, sources: BTreeMap::new(), is_whole: true };
        if let Some(stored) = stored.filter(|stored| stored.mode == recipe.mode_stamp()) {
            for (source, modified) in stored.sources {
                newest.add(recipe, source.parse()?, modified);
            }
            newest.is_whole = stored.is_whole;
        } else {
            for record in round.ledger.all_records().await?.values() {
                for (source, file) in
                    record.source.iter().flat_map(|source| record.key_files.iter().map(move |file| (source, file)))
                {
                    newest.add(recipe, source.clone(), file.modified);
                }
            }
        }
        Ok(newest)
    }

    fn covers(&self, rank: &Rank) -> bool {
        self.is_whole || self.sources.first_key_value().is_some_and(|(oldest, _)| rank >= oldest)
    }

    pub fn add(&mut self, recipe: &Recipe, source: Uri, modified: Timestamp) {
        let rank = recipe.rank(&source, modified);
        if self.covers(&rank) {
            self.sources.insert(rank, (source, modified));
        }
        if self.sources.len() > MAX_LISTED {
            self.sources.pop_first();
            self.is_whole = false;
        }
    }

    /// At least the records of all sources that are newer than `rank`.
    pub async fn records_above(&self, round: &Round<'_>, rank: &Rank) -> Result<Records> {
        if self.covers(rank) {
            round.ledger.records(self.sources.range(rank..).map(|(_, (source, _))| source_hash(source))).await
        } else {
            round.ledger.all_records().await
        }
    }

    pub async fn write(self, round: &Round<'_>) -> Result<()> {
        let sources =
            self.sources.into_values().rev().map(|(source, modified)| (source.to_string(), modified)).collect();
        let newest = Newest { mode: round.recipe.mode_stamp(), sources, is_whole: self.is_whole };
        if round.ledger.swap_newest(self.etag.as_deref(), &newest).await? { Ok(()) } else { Err(changed("the ledger")) }
    }
}

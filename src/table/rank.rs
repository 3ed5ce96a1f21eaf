//! Which of two sources is the newer.

use jiff::Timestamp;

use super::{dms, natural::Natural, recipe::Recipe, uri::Uri, write_mode::WriteMode};

/// Greater is newer. The fields are compared in order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    /// False for the files of a full load, whose names sort after those of the changes that follow them.
    is_after_full_load: bool,
    /// Only under `newest_by = time`.
    time: Option<Timestamp>,
    batch: Option<Natural>,
    /// The key, or without its folders that of a change file from AWS DMS.
    name: Natural,
    key: Natural,
}

impl Recipe {
    /// The sources of an earlier `hivedrop.source` tie for the oldest, so none of them displaces another.
    pub fn rank(&self, source: &Uri, modified: Timestamp) -> Rank {
        let key = source.below(&self.source);
        let is_upsert = matches!(self.write, WriteMode::Upsert(_));
        Rank {
            is_after_full_load: !(is_upsert && dms::is_full_load(&source.key)),
            time: (self.ranking.as_ref().is_some_and(|ranking| ranking.newest_by_time) && key.is_some())
                .then_some(modified),
            batch: self.batch_of(source).map(Natural::of),
            name: Natural::of(key.and_then(dms::change_file_name).filter(|_| is_upsert).or(key).unwrap_or_default()),
            key: Natural::of(key.unwrap_or_default()),
        }
    }

    /// What the `batch` group of `key_pattern` matches.
    pub fn batch_of<'u>(&self, source: &'u Uri) -> Option<&'u str> {
        let key = source.below(&self.source)?;
        Some(self.reading.key_pattern.as_ref()?.captures(key)?.name("batch")?.as_str())
    }
}

//! Which of two sources is the newer.

use jiff::Timestamp;

use super::{reading::is_full_load, recipe::Recipe, uri::Uri, write_mode::WriteMode};

/// Greater is newer. The fields are compared in order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    /// False for the files of a full load, whose names sort after those of the changes that follow them.
    is_after_full_load: bool,
    /// Only under `newest_by = time`.
    time: Option<Timestamp>,
    batch: Option<Natural>,
    key: Natural,
}

/// Text whose runs of digits compare as numbers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Natural {
    /// Each run of digits is a `0`, then its length, then its digits without leading zeros.
    sortable: Vec<u8>,
    /// Tells `07` from `7`.
    text: String,
}

impl Natural {
    fn of(text: &str) -> Self {
        let mut sortable = Vec::new();
        for run in text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
            if run[0].is_ascii_digit() {
                let digits = &run[run.iter().take_while(|digit| **digit == b'0').count()..];
                sortable.push(b'0');
                sortable.extend((digits.len() as u16).to_be_bytes());
                sortable.extend(digits);
            } else {
                sortable.extend(run);
            }
        }
        Self { sortable, text: text.to_owned() }
    }
}

impl Recipe {
    /// The sources of an earlier `hivedrop.source` tie for the oldest, so none of them displaces another.
    pub fn rank(&self, source: &Uri, modified: Timestamp) -> Rank {
        let key = source.below(&self.source);
        Rank {
            is_after_full_load: !(matches!(self.write, WriteMode::Upsert(_)) && is_full_load(&source.key)),
            time: (self.ranking.as_ref().is_some_and(|ranking| ranking.newest_by_time) && key.is_some())
                .then_some(modified),
            batch: self.batch_of(source).map(Natural::of),
            key: Natural::of(key.unwrap_or_default()),
        }
    }

    /// What the `batch` group of `key_pattern` matches.
    pub fn batch_of<'u>(&self, source: &'u Uri) -> Option<&'u str> {
        let key = source.below(&self.source)?;
        Some(self.reading.key_pattern.as_ref()?.captures(key)?.name("batch")?.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digits_compare_as_numbers() {
        let names = ["a", "a-1", "a1", "a2", "a02b", "a10", "a10/b", "ab", "b0"];
        assert!(names.map(Natural::of).is_sorted());
        assert!(Natural::of("7") > Natural::of("07"));
    }
}

//! The order in which people number their files.

use super::names::{is_number, runs};

/// Text whose runs of digits compare as numbers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Natural {
    /// Each run of digits is a `0`, then its length, then its digits without leading zeros.
    sortable: Vec<u8>,
    /// Tells `07` from `7`.
    text: String,
}

impl Natural {
    pub fn of(text: &str) -> Self {
        let mut sortable = Vec::new();
        for run in runs(text) {
            if is_number(run) {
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

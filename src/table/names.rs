//! What the digits in two keys tell of their order.

use jiff::{Timestamp, fmt::strtime::BrokenDownTime, tz::TimeZone};

/// The first date in `key` that is spelt as `pattern`. One with no day is the first of its month.
pub fn date_in(key: &str, pattern: &str) -> Option<Timestamp> {
    let is_digit_at = |index: usize| key.as_bytes().get(index).is_some_and(u8::is_ascii_digit);
    let splits_a_number = |index: usize| index > 0 && is_digit_at(index - 1) && is_digit_at(index);
    let date_at = |start: usize| {
        let (mut parts, length) = BrokenDownTime::parse_prefix(pattern, &key[start..]).ok()?;
        parts.set_day(parts.day().or(Some(1))).ok()?;
        let time = TimeZone::UTC.to_timestamp(parts.to_datetime().ok()?).ok();
        time.filter(|_| !splits_a_number(start + length) && parts.year().is_some_and(|year| year >= 1900))
    };
    key.char_indices().map(|(start, _)| start).filter(|start| !splits_a_number(*start)).find_map(date_at)
}

/// Runs of digits and of other characters, in turn.
pub(super) fn runs(name: &str) -> Vec<&[u8]> {
    name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).collect()
}

pub(super) fn is_number(run: &[u8]) -> bool {
    run[0].is_ascii_digit()
}

/// A name with each number as `0`.
pub fn shape(name: &str) -> Vec<u8> {
    runs(name).into_iter().flat_map(|run| if is_number(run) { b"0" } else { run }).copied().collect()
}

fn is_year(digits: &[u8]) -> bool {
    matches!(digits, [b'1', b'9', _, _] | [b'2', b'0', _, _])
}

/// `20122024` does not, since no month is the twentieth.
fn begins_with_year(run: &[u8]) -> bool {
    is_number(run)
        && run.get(..4).is_some_and(is_year)
        && run.get(4..6).is_none_or(|month| matches!(month, [b'0', b'1'..=b'9'] | [b'1', b'0'..=b'2']))
}

/// Whether two names first differ in digits that begin with a year.
pub fn differ_by_date(a: &str, b: &str) -> bool {
    let (first, second) = (runs(a), runs(b));
    let Some(at) = first.iter().zip(&second).position(|(a, b)| a != b) else { return false };
    let Some(year) = (0..=at).rfind(|index| begins_with_year(first[*index]) && begins_with_year(second[*index])) else {
        return false;
    };
    // As in `2024/31-01-2024.csv`, where the folder's year does not lead the date.
    let later_numbers = Vec::from_iter(first[at + 1..].iter().filter(|run| is_number(run)));
    let ends_in_year = at != year && later_numbers.len() <= 2 && later_numbers.last().is_some_and(|run| is_year(run));
    // Past the day, digits may be part of a random id.
    let is_within_date = first[year..at].iter().filter(|run| is_number(run)).map(|run| run.len()).sum::<usize>() < 8;
    is_number(first[at]) && is_number(second[at]) && !ends_in_year && (is_within_date || shape(a) == shape(b))
}

/// Whether two names differ in one number alone, and in the same direction if that is a date which ends in its year.
pub fn differ_by_counter(a: &str, b: &str) -> bool {
    let is_date = |run: &[u8]| matches!(run.len(), 6 | 8) && is_year(&run[run.len() - 4..]) && !run.starts_with(b"00");
    let differing = Vec::from_iter(runs(a).into_iter().zip(runs(b)).filter(|(a, b)| a != b));
    let may_mislead = |a, b| {
        is_date(a)
            && is_date(b)
            && as_dates(a).iter().zip(as_dates(b)).any(|(first, second)| first.cmp(&second) != a.cmp(b))
    };
    shape(a) == shape(b) && matches!(differing[..], [(a, b)] if !may_mislead(a, b))
}

/// The year, the month and any day, read with the month first and with the day first.
fn as_dates(digits: &[u8]) -> [[&[u8]; 3]; 2] {
    let (rest, year) = digits.split_at(digits.len() - 4);
    let (first, second) = rest.split_at(2);
    [[year, first, second], [year, second, first]]
}

/// Whether `new` could be what somebody called `old` on filing it away: it keeps its stem and all its numbers.
pub fn could_be_renamed(old: &str, new: &str) -> bool {
    let stem = file_name(old).split('.').next().unwrap_or_default();
    let mut numbers = runs(new).into_iter();
    file_name(new).contains(stem)
        && runs(old).into_iter().filter(|run| is_number(run)).all(|run| numbers.any(|own| own == run))
}

pub fn file_name(key: &str) -> &str {
    key.rsplit('/').next().unwrap_or_default()
}

/// With its last `/`.
pub fn folder(key: &str) -> &str {
    &key[..key.len() - file_name(key).len()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_date_that_leads_with_its_year_or_one_plain_number_tells() {
        for (a, b, is_date, is_counter) in [
            ("m_2024-01-31.csv", "m_2024-02-01.csv", true, false),
            ("20241231.csv", "20250101.csv", true, true),
            ("101999.csv", "102000.csv", false, true),
            ("122023.csv", "012024.csv", false, false),
            ("year=2024/month=12/day=31/a.csv", "year=2024/month=12/day=30/a.csv", true, true),
            ("2024/01/31/x_2024-01-31.csv", "2024/02/01/x_2024-02-01.csv", true, false),
            ("2024-03-05-9f3a.csv", "2024-03-06-c0de.csv", true, false),
            ("20240305-101500123.csv", "20240305-101600000.csv", true, true),
            ("2024-03-05-9f3a.csv", "2024-03-05-17de.csv", false, false),
            ("31-01-2024.csv", "01-02-2024.csv", false, false),
            ("2024/31-01-2024.csv", "2024/01-02-2024.csv", false, false),
            ("20122024.csv", "19012025.csv", false, false),
            ("1231.csv", "0101.csv", false, true),
            ("m_old.csv", "m_20240305.csv", false, false),
            ("売上9.csv", "売上10.csv", false, true),
        ] {
            assert_eq!((differ_by_date(a, b), differ_by_counter(a, b)), (is_date, is_counter), "{a} and {b}");
        }
    }

    #[test]
    fn a_date_is_found_anywhere_in_a_key_but_not_within_a_longer_number() {
        let found = |key, pattern| date_in(key, pattern).map(|time| time.to_string());
        assert_eq!(found("売上/v2_31-01-2024.csv", "%d-%m-%Y").unwrap(), "2024-01-31T00:00:00Z");
        assert_eq!(found("m_Feb2024.csv", "%b%Y").unwrap(), "2024-02-01T00:00:00Z");
        assert_eq!(found("9931012024.csv", "%d%m%Y"), None);
    }
}

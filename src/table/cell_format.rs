//! A declared spelling of dates, times or bytes.

use jiff::{fmt::strtime::BrokenDownTime, tz::Offset};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CellFormat {
    Pattern(String),
    EpochDays,
    EpochSeconds,
    EpochMillis,
    Excel,
    Hex,
    Base64,
}

impl CellFormat {
    /// Fails with what was expected.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        Ok(match text.trim().to_ascii_lowercase().as_str() {
            "epoch_days" => Self::EpochDays,
            "epoch_seconds" | "%s" if text.trim() != "%S" => Self::EpochSeconds,
            "epoch_millis" => Self::EpochMillis,
            "excel" => Self::Excel,
            _ if reads_its_own_output(text.trim()) => Self::Pattern(text.trim().to_owned()),
            _ => {
                return Err("a strftime pattern with a year and a month, like %d/%m/%Y %H:%M, \
                            or epoch_days, epoch_seconds, epoch_millis or excel");
            }
        })
    }

    pub fn parse_for_bytes(text: &str) -> Result<Self, &'static str> {
        match text.trim().to_ascii_lowercase().as_str() {
            "hex" => Ok(Self::Hex),
            "base64" => Ok(Self::Base64),
            _ => Err("`hex` or `base64`"),
        }
    }

    /// Translates one of the Java patterns in Hive's `timestamp.formats`.
    pub fn from_java(pattern: &str) -> Option<Self> {
        if pattern == "millis" {
            return Some(Self::EpochMillis);
        }
        Self::parse(&java_to_strftime(pattern)?).ok()
    }
}

pub(super) fn java_to_strftime(pattern: &str) -> Option<String> {
    let mut strftime = String::new();
    let mut quoted = false;
    let characters: Vec<char> = pattern.chars().collect();
    for run in characters.chunk_by(|a, b| a == b && a.is_ascii_alphabetic()) {
        match (run[0], run.len()) {
            ('\'', _) => quoted = !quoted,
            ('%', _) => strftime.push_str("%%"),
            (c, _) if quoted || !c.is_ascii_alphabetic() => strftime.extend(run),
            (letter, length) => strftime.push_str(match (letter, length) {
                ('y' | 'Y', 2) => "%y",
                ('y' | 'Y', _) => "%Y",
                ('M', 1 | 2) => "%m",
                ('M', 3) => "%b",
                ('M', _) => "%B",
                ('d', _) => "%d",
                ('H', _) => "%H",
                ('h', _) => "%I",
                ('a', _) => "%p",
                ('m', _) => "%M",
                ('s', _) => "%S",
                ('S', _) => "%f",
                ('Z', 1) => "%z",
                ('Z' | 'X', _) => "%:z",
                _ => return None,
            }),
        }
    }
    Some(strftime)
}

/// Catches patterns that cannot be parsed, and ones that would lose the afternoon (`%I` without `%p`).
fn reads_its_own_output(pattern: &str) -> bool {
    let read_back = || {
        let mut sample = BrokenDownTime::from(jiff::civil::date(2024, 11, 23).at(21, 43, 56, 0));
        sample.set_offset(Some(Offset::UTC));
        let written = sample.to_string(pattern).ok()?;
        let read = BrokenDownTime::parse(pattern, written).ok()?;
        let has_month = read.to_date().is_ok() || (read.year().is_some() && read.month().is_some());
        Some(has_month && read.to_time().ok().is_some_and(|time| [0, 21].contains(&time.hour())))
    };
    read_back().unwrap_or(false)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_that_lose_something_are_refused() {
        for pattern in ["dd/MM/yyyy", "%d/%m", "%Y-%m-%d %I:%M", "%Y-%M-%d", "%Y-%m-%d %Z", "%"] {
            assert!(CellFormat::parse(pattern).is_err(), "{pattern}");
        }
        for pattern in ["%Y%m", "%d.%m.%y", "%m/%d/%Y %I:%M:%S %p", "%Y年%m月%d日", "%Y-%j"] {
            assert!(CellFormat::parse(pattern).is_ok(), "{pattern}");
        }
    }

    #[test]
    fn java_patterns_are_translated() {
        let translated = CellFormat::from_java("dd/MM/yyyy'T'HH:mm:ss.SSS");
        assert_eq!(translated, Some(CellFormat::Pattern("%d/%m/%YT%H:%M:%S.%f".into())));
    }
}

//! The spellings of dates and times that need no format.

use jiff::tz::TimeZone;

use super::{
    cause::{Cause, DateShape},
    number,
};

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// Each era's letter, name, and first day in the Gregorian calendar, with the year before its first.
const ERAS: [(&str, &str, Ymd, u32); 5] = [
    ("M", "明治", (1873, 1, 1), 1867),
    ("T", "大正", (1912, 7, 30), 1911),
    ("S", "昭和", (1926, 12, 25), 1925),
    ("H", "平成", (1989, 1, 8), 1988),
    ("R", "令和", (2019, 5, 1), 2018),
];
/// With their hours from UTC. CST, CDT, IST and BST each name several zones, so they are not here.
const ABBREVIATIONS: [(&str, i32); 12] = [
    ("JST", 9),
    ("KST", 9),
    ("HKT", 8),
    ("SGT", 8),
    ("CEST", 2),
    ("CET", 1),
    ("EDT", -4),
    ("EST", -5),
    ("MDT", -6),
    ("MST", -7),
    ("PDT", -7),
    ("PST", -8),
];

type Ymd = (u32, u32, u32);

/// A moment as it was written.
pub struct Written {
    pub date: Ymd,
    /// Since midnight. Absent if no clock shows it.
    pub nanos: Option<i64>,
    pub zone: Zone,
}

#[derive(Default)]
pub struct Zone {
    pub offset_seconds: Option<i32>,
    pub named: Option<TimeZone>,
}

pub fn read(text: &str) -> Result<Written, Cause> {
    let mut cursor = Cursor(text);
    let Some(date) = cursor.date() else {
        return Err(ambiguous_shape(text).map_or(Cause::NotDate, Cause::AmbiguousDate));
    };
    let (nanos, zone) =
        if cursor.0.is_empty() { (Some(0), Zone::default()) } else { cursor.time().ok_or(Cause::NotDate)? };
    Ok(Written { date, nanos, zone })
}

/// Recognises dates like `05/03/2024`, to suggest formats.
fn ambiguous_shape(text: &str) -> Option<DateShape> {
    let mut cursor = Cursor(text);
    cursor.number(1, 2)?;
    let separator = cursor.one_of("/.-")?;
    cursor.number(1, 2)?;
    cursor.eat(separator)?;
    let has_century = cursor.attempt(|cursor| cursor.number(4, 4)).is_some();
    let (time, offset) =
        cursor.0.split_once(['+', '-']).map_or((cursor.0, None), |(time, offset)| (time, Some(offset)));
    let time_parts = if time.contains(':') { time.matches(':').count().min(2) as u8 + 1 } else { 0 };
    let has_meridiem = time.trim_end().ends_with(['M', 'm']);
    Some(DateShape { separator, has_century, time_parts, has_meridiem, has_offset: offset.is_some() })
}

struct Cursor<'a>(&'a str);

impl Cursor<'_> {
    fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let before = self.0;
        read(self).or_else(|| {
            self.0 = before;
            None
        })
    }

    fn eat(&mut self, wanted: char) -> Option<()> {
        self.0.strip_prefix(wanted).map(|rest| self.0 = rest)
    }

    fn one_of(&mut self, wanted: &str) -> Option<char> {
        let next = self.0.chars().next().filter(|c| wanted.contains(*c))?;
        self.eat(next).map(|()| next)
    }

    fn skip(&mut self, any_of: &str) {
        self.0 = self.0.trim_start_matches(|c| any_of.contains(c));
    }

    fn number(&mut self, fewest: usize, most: usize) -> Option<u32> {
        let length = self.0.bytes().take(most).take_while(u8::is_ascii_digit).count();
        let (digits, rest) = (length >= fewest).then(|| self.0.split_at(length))?;
        self.0 = rest;
        Some(digits.bytes().fold(0, |value, byte| value * 10 + u32::from(byte - b'0')))
    }

    /// The index of the word that the next letters spell, or begin with at least `fewest` of.
    fn word(&mut self, words: &[&str], fewest: usize) -> Option<u32> {
        let (letters, rest) = self.0.split_at(self.0.bytes().take_while(u8::is_ascii_alphabetic).count());
        let begins = |word: &&str| word.get(..letters.len()).is_some_and(|start| start.eq_ignore_ascii_case(letters));
        let index = words.iter().position(begins).filter(|_| letters.len() >= fewest)?;
        self.0 = rest;
        Some(index as u32)
    }

    fn month_name(&mut self) -> Option<u32> {
        self.skip(" -/.");
        let month = self.word(&MONTHS, 3)? + 1;
        self.skip(" -/.,");
        Some(month)
    }

    fn day(&mut self) -> Option<u32> {
        let day = self.number(1, 2)?;
        self.word(&["st", "nd", "rd", "th"], 2);
        Some(day)
    }

    fn date(&mut self) -> Option<Ymd> {
        self.attempt(Self::year_first).or_else(|| self.attempt(Self::era_date)).or_else(|| {
            if self.word(&WEEKDAYS, 3).is_some() {
                self.skip(" ,.");
            }
            let (month, day) = match self.attempt(Self::month_name) {
                Some(month) => (month, self.day().filter(|_| self.one_of(" ,-/").is_some())?),
                None => self.day().and_then(|day| Some((self.month_name()?, day)))?,
            };
            self.skip(" ");
            Some((self.number(4, 4)?, month, day))
        })
    }

    fn year_first(&mut self) -> Option<Ymd> {
        let year = self.number(4, 4)?;
        if let Some(month) = self.number(2, 2) {
            return Some((year, month, self.number(2, 2)?));
        }
        if let Some(month) = self.attempt(Self::month_name) {
            return Some((year, month, self.number(1, 2)?));
        }
        self.month_and_day(year)
    }

    /// `R6.4.1` or `令和元年5月1日`. People go on counting in an era after its end, but never before its start.
    fn era_date(&mut self) -> Option<Ymd> {
        let after_name = |(letter, name, first_day, year_before)| {
            Some((self.0.strip_prefix(letter).or(self.0.strip_prefix(name))?, first_day, year_before))
        };
        let (rest, first_day, year_before) = ERAS.into_iter().find_map(after_name)?;
        self.0 = rest.trim_start();
        let year = if self.eat('元').is_some() { 1 } else { self.number(1, 2)? };
        self.month_and_day(year_before + year).filter(|date| *date >= first_day)
    }

    fn month_and_day(&mut self, year: u32) -> Option<Ymd> {
        let separator = self.one_of("-/.年")?;
        let is_japanese = separator == '年';
        self.skip(" ");
        let month = self.number(1, 2)?;
        self.eat(if is_japanese { '月' } else { separator })?;
        self.skip(" ");
        let day = self.number(1, 2)?;
        if is_japanese {
            self.eat('日')?;
        } else if self.0.starts_with(|c: char| c.is_ascii_digit()) {
            return None;
        }
        self.attempt(|cursor| cursor.eat('(').and(cursor.one_of("月火水木金土日")).and(cursor.eat(')')));
        Some((year, month, day))
    }

    /// The rest of the text as nanoseconds since midnight, absent if no clock shows it, and its zone.
    fn time(&mut self) -> Option<(Option<i64>, Zone)> {
        self.skip(" ,");
        let is_iso = self.one_of("Tt").is_some();
        let (mut hour, minute, second) = self
            .attempt(Self::clock)
            .or_else(|| Some((self.number(2, 2)?, self.number(2, 2)?, Some(self.number(2, 2)?))))?;
        // `10:00-12:00` is a span of time more often than an offset.
        if !is_iso && second.is_none() && self.0.starts_with('-') && self.0.contains(':') {
            return None;
        }
        let mut nanos = 0;
        if second.is_some() && self.one_of(".,").is_some() {
            let before = self.0.len();
            nanos = i64::from(self.number(1, 9)?);
            nanos *= number::POWERS_OF_TEN[9 - (before - self.0.len())] as i64;
            self.skip("0");
            // Finer digits only need to be noticed.
            while self.number(1, 9).is_some() {
                nanos |= 1;
            }
        }
        self.eat('秒');
        self.skip(" \u{202f}");
        if let Some(afternoon) = self.word(&["am", "pm"], 2) {
            hour = if (1..=12).contains(&hour) { hour % 12 + afternoon * 12 } else { 99 };
            self.skip(" ");
        }
        let zone = self.zone()?;
        let second = second.unwrap_or(0);
        let is_next_midnight = (hour, minute, second, nanos) == (24, 0, 0, 0);
        let exists = is_next_midnight || (hour < 24 && minute < 60 && second < 60);
        Some((exists.then(|| i64::from(hour * 3600 + minute * 60 + second) * 1_000_000_000 + nanos), zone))
    }

    fn clock(&mut self) -> Option<(u32, u32, Option<u32>)> {
        let hour = self.number(1, 2)?;
        if self.one_of(":時")? == ':' {
            let minute = self.number(1, 2)?;
            return Some((hour, minute, self.attempt(|cursor| cursor.eat(':').and(cursor.number(1, 2)))));
        }
        let minute = self.number(1, 2)?;
        self.eat('分')?;
        Some((hour, minute, self.number(1, 2)))
    }

    /// The rest of the text: nothing, an offset, a zone's name, or both as Java writes them.
    fn zone(&mut self) -> Option<Zone> {
        if let Some((_, hours)) = ABBREVIATIONS.iter().find(|(name, _)| *name == self.0) {
            return Some(Zone { offset_seconds: Some(hours * 3600), named: None });
        }
        let offset_seconds = self.attempt(Self::offset);
        let name = self.0.trim_start();
        let name = name.strip_prefix('[').and_then(|name| name.strip_suffix(']')).unwrap_or(name);
        let named = match name {
            _ if self.0.is_empty() => None,
            _ if name.contains('/') || name == "UTC" => Some(TimeZone::get(name).ok()?),
            _ => return None,
        };
        Some(Zone { offset_seconds, named })
    }

    fn offset(&mut self) -> Option<i32> {
        if (self.one_of("Zz").is_some() || self.word(&["utc", "gmt"], 3).is_some()) && !self.0.starts_with(['+', '-']) {
            return Some(0);
        }
        let sign = if self.one_of("+-")? == '-' { -1 } else { 1 };
        let hours = self.number(2, 2).filter(|hours| *hours < 24)?;
        let minutes = if self.eat(':').is_some() { self.number(2, 2)? } else { self.number(2, 2).unwrap_or(0) };
        (minutes < 60).then_some(sign * (hours * 3600 + minutes * 60) as i32)
    }
}

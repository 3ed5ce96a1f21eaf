//! Dates and timestamps from text, as wall-clock microseconds since 1970. A spelling with two readings is refused.

use jiff::{
    Timestamp,
    civil::{Date, DateTime, Time},
    fmt::strtime::BrokenDownTime,
    tz::TimeZone,
};

use super::{cause::Cause, number, width::to_half_width};
use crate::table::TimeFormat;

pub const SECOND: i64 = 1_000_000;
pub const DAY: i64 = 86_400 * SECOND;
/// Years 1 to 9999, which every engine reads.
pub const RANGE: std::ops::Range<i64> = -719_162 * DAY..2_932_897 * DAY;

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

/// The days before each year, from year 1 to 10000.
static YEAR_STARTS: [u32; 10_000] = {
    let mut starts = [0; 10_000];
    let mut past = 0;
    while past < 10_000 {
        starts[past as usize] = past * 365 + past / 4 - past / 100 + past / 400;
        past += 1;
    }
    starts
};

/// Days since 1970, if the date exists.
#[inline(always)]
fn days(year: u32, month: u32, day: u32) -> Option<i32> {
    const BEFORE: [u32; 13] = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365];
    let (start, end) = (*BEFORE.get(month.checked_sub(1)? as usize)?, *BEFORE.get(month as usize)?);
    let [first_day, next_year] = *YEAR_STARTS.get(year.checked_sub(1)? as usize..)?.first_chunk()?;
    let leap = next_year - first_day - 365;
    (day.wrapping_sub(1) < end - start + (leap & u32::from(month == 2)))
        .then(|| (first_day + start + (leap & u32::from(month > 2)) + day) as i32 - 719_163)
}

pub fn civil(micros: i64) -> DateTime {
    let micros = micros.clamp(RANGE.start, RANGE.end - 1);
    DateTime::constant(1970, 1, 1, 0, 0, 0, 0).saturating_add(jiff::SignedDuration::from_micros(micros))
}

/// `2024-03-05 10:20:30.5`, with `nanos` beyond the microseconds.
pub fn spell(micros: i64, nanos: i64) -> String {
    let moment = civil(micros).saturating_add(jiff::SignedDuration::from_nanos(nanos));
    format!("{} {}", moment.date(), moment.time())
}

/// Eight digits as four numbers of two.
#[inline(always)]
fn pairs(digits: [u8; 8]) -> Option<[u32; 4]> {
    const ONES: u64 = 0x0101_0101_0101_0101;
    let values = u64::from_le_bytes(digits) ^ (ONES * 0x30);
    let pairs = values.wrapping_mul(10).wrapping_add(values >> 8);
    ((values.wrapping_add(ONES * 0x76) | values) & (ONES * 0x80) == 0)
        .then(|| [0, 16, 32, 48].map(|shift| u32::from((pairs >> shift) as u8)))
}

/// `2024-03-05` or `2024/03/05`.
#[inline(always)]
pub fn quick_date(text: &[u8]) -> Option<i32> {
    match *text {
        [y0, y1, y2, y3, first @ (b'-' | b'/'), m0, m1, second, d0, d1] if first == second => {
            let [century, year, month, day] = pairs([y0, y1, y2, y3, m0, m1, d0, d1])?;
            days(century * 100 + year, month, day)
        }
        _ => None,
    }
}

/// A quick date, then `10:20:30` with up to six decimals. A final `Z` is taken only where it changes nothing.
#[inline(always)]
pub fn quick_timestamp(text: &[u8], is_utc: bool) -> Option<i64> {
    let (date, time) = text.split_at_checked(10)?;
    let [b' ' | b'T', h0, h1, b':', m0, m1, b':', s0, s1, rest @ ..] = time else { return None };
    let [hour, minute, second, _] = pairs([*h0, *h1, *m0, *m1, *s0, *s1, b'0', b'0'])?;
    let micros = match rest.strip_suffix(b"Z").filter(|_| is_utc).unwrap_or(rest) {
        [] => 0,
        [b'.', fraction @ ..] if (1..=6).contains(&fraction.len()) => {
            let value =
                fraction.iter().try_fold(0, |value, byte| Some(value * 10 + char::from(*byte).to_digit(10)?))?;
            i64::from(value) * number::POWERS_OF_TEN[6 - fraction.len()] as i64
        }
        _ => return None,
    };
    let seconds = (hour < 24 && minute < 60 && second < 60).then_some(hour * 3600 + minute * 60 + second)?;
    Some(i64::from(quick_date(date)?) * DAY + i64::from(seconds) * SECOND + micros)
}

/// Whether `2024-03-05` keeps its usual meaning beside these formats.
pub fn allows_iso(formats: &[TimeFormat]) -> bool {
    formats.iter().all(|format| {
        let TimeFormat::Pattern(pattern) = format else { return true };
        let pattern = pattern.replace("%-", "%").replace("%e", "%d").replace("%y", "%Y");
        !matches!(["%Y", "%d", "%m"].map(|part| pattern.find(part)), [Some(year), Some(day), Some(month)] if year < day && day < month)
    })
}

pub struct Rules<'a> {
    pub formats: &'a [TimeFormat],
    pub timezone: &'a TimeZone,
    pub round: bool,
}

impl Rules<'_> {
    pub fn timestamp(&self, text: &str) -> Result<i64, Cause> {
        let text = to_half_width(text);
        let micros = match self.formats.iter().find_map(|format| self.declared(format, &text)) {
            Some(result) => result?,
            None if self.formats.is_empty() => self.usual(&text)?,
            // Bare digits mean different dates under different formats.
            None if !allows_iso(self.formats) || text.bytes().take(5).all(|byte| byte.is_ascii_digit()) => {
                return Err(Cause::NotInFormat);
            }
            None => self.usual(&text).map_err(|cause| match cause {
                Cause::NotDate | Cause::AmbiguousDate { .. } => Cause::NotInFormat,
                other => other,
            })?,
        };
        if RANGE.contains(&micros) { Ok(micros) } else { Err(Cause::OutOfRange) }
    }

    pub fn date(&self, text: &str) -> Result<i32, Cause> {
        let micros = self.timestamp(text)?;
        if micros % DAY == 0 { Ok((micros / DAY) as i32) } else { Err(Cause::TimeInDate) }
    }

    /// `None` if the text is not in this format.
    fn declared(&self, format: &TimeFormat, text: &str) -> Option<Result<i64, Cause>> {
        let count = |scale, round| match number::scaled(text, scale, round) {
            Err(Cause::NotNumber) => None,
            result => Some(result.and_then(|count| i64::try_from(count).map_err(|_| Cause::OutOfRange))),
        };
        Some(match format {
            TimeFormat::Pattern(pattern) => return self.by_pattern(pattern, text),
            TimeFormat::EpochDays => {
                count(0, false)?.map(|days| days.saturating_mul(DAY)).map_err(|_| Cause::NotInFormat)
            }
            TimeFormat::EpochSeconds => count(6, self.round)?.map(|micros| wall_clock(micros, self.timezone)),
            TimeFormat::EpochMillis => count(3, self.round)?.map(|micros| wall_clock(micros, self.timezone)),
            TimeFormat::Excel => count(12, true)?.and_then(from_excel),
        })
    }

    fn by_pattern(&self, pattern: &str, text: &str) -> Option<Result<i64, Cause>> {
        let read = BrokenDownTime::parse(pattern, text).ok()?;
        let date = match (read.year(), read.month(), read.day()) {
            (Some(year), Some(month), day) => Date::new(year, month, day.unwrap_or(1)),
            _ => read.to_date(),
        };
        let (Ok(date), Ok(time)) = (date, read.to_time()) else { return Some(Err(Cause::NoSuchTime)) };
        // jiff would read `24` as the year 24, and second 60 as 59.
        if date.year() < 1000 && !text.contains(&format!("{:04}", date.year())) {
            return None;
        }
        if time.second() == 59 && text.contains(":60") {
            return Some(Err(Cause::NoSuchTime));
        }
        let days = days(date.year().try_into().ok()?, date.month() as u32, date.day() as u32)?;
        let nanos = time.duration_since(Time::midnight()).as_nanos() as i64;
        Some(self.assemble(days, nanos, read.offset().map(|offset| offset.seconds())))
    }

    fn assemble(&self, days: i32, nanos: i64, offset_seconds: Option<i32>) -> Result<i64, Cause> {
        if nanos % 1000 != 0 && !self.round {
            return Err(Cause::ExcessDigits);
        }
        let written = i64::from(days) * DAY + (nanos + 500) / 1000;
        Ok(offset_seconds.map_or(written, |offset| wall_clock(written - i64::from(offset) * SECOND, self.timezone)))
    }

    /// The spellings that need no format.
    fn usual(&self, text: &str) -> Result<i64, Cause> {
        let mut cursor = Cursor(text);
        let Some((year, month, day)) = cursor.date() else { return Err(ambiguity(text).unwrap_or(Cause::NotDate)) };
        let (nanos, offset) =
            if cursor.0.is_empty() { (Some(0), None) } else { cursor.time().ok_or(Cause::NotDate)? };
        let (days, nanos) = days(year, month, day).zip(nanos).ok_or(Cause::NoSuchTime)?;
        self.assemble(days, nanos, offset)
    }
}

/// Moves an instant to the wall clock of `timezone`.
pub fn wall_clock(utc_micros: i64, timezone: &TimeZone) -> i64 {
    // jiff's instants stop a day short of the year 10000.
    let seconds = utc_micros.div_euclid(SECOND).clamp(Timestamp::MIN.as_second() + 1, Timestamp::MAX.as_second() - 1);
    let offset = Timestamp::from_second(seconds).map_or(0, |instant| timezone.to_offset(instant).seconds());
    utc_micros.saturating_add(i64::from(offset) * SECOND)
}

/// A serial is a float, so it is taken to Excel's own resolution of a millisecond.
fn from_excel(trillionths_of_days: i64) -> Result<i64, Cause> {
    const TRILLION: i128 = 1_000_000_000_000;
    let serial = i128::from(trillionths_of_days);
    // Excel counts a 29 February 1900 that never was.
    let days_before_1970 = match serial / TRILLION {
        1..=59 => 25_568,
        61.. => 25_569,
        _ => return Err(Cause::NoSuchTime),
    };
    Ok(((serial * 86_400_000 + TRILLION / 2) / TRILLION) as i64 * 1000 - days_before_1970 * DAY)
}

/// Recognises `05/03/2024` and its kin, to suggest a format.
fn ambiguity(text: &str) -> Option<Cause> {
    let mut cursor = Cursor(text);
    cursor.number(1, 2)?;
    let separator = cursor.one_of("/.-")?;
    let second = cursor.number(1, 2)?;
    cursor.eat(separator)?;
    let has_century = cursor.attempt(|cursor| cursor.number(4, 4)).is_some();
    let time_parts = if cursor.0.contains(':') { cursor.0.matches(':').count().min(2) as u8 + 1 } else { 0 };
    let has_meridiem = cursor.0.ends_with(['M', 'm']);
    Some(Cause::AmbiguousDate { separator, is_month_first: second > 12, has_century, time_parts, has_meridiem })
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

    fn date(&mut self) -> Option<(u32, u32, u32)> {
        self.attempt(Self::year_first).or_else(|| {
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

    fn year_first(&mut self) -> Option<(u32, u32, u32)> {
        let year = self.number(4, 4)?;
        if let Some(month) = self.number(2, 2) {
            return Some((year, month, self.number(2, 2)?));
        }
        if let Some(month) = self.attempt(Self::month_name) {
            return Some((year, month, self.number(1, 2)?));
        }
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

    /// The rest of the text as nanoseconds since midnight, absent if no clock shows it, and an offset in seconds.
    fn time(&mut self) -> Option<(Option<i64>, Option<i32>)> {
        self.skip(" ,");
        self.one_of("Tt");
        let (mut hour, minute, second) = self
            .attempt(Self::clock)
            .or_else(|| Some((self.number(2, 2)?, self.number(2, 2)?, Some(self.number(2, 2)?))))?;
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
            hour = if (1..=12).contains(&hour) { hour % 12 + afternoon * 12 } else { 24 };
            self.skip(" ");
        }
        let offset = if self.0.is_empty() { None } else { Some(self.offset().filter(|_| self.0.is_empty())?) };
        let second = second.unwrap_or(0);
        let exists = hour < 24 && minute < 60 && second < 60;
        Some((exists.then(|| i64::from(hour * 3600 + minute * 60 + second) * 1_000_000_000 + nanos), offset))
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

    fn offset(&mut self) -> Option<i32> {
        if (self.one_of("Zz").is_some() || self.word(&["utc", "gmt"], 3).is_some()) && self.0.is_empty() {
            return Some(0);
        }
        let sign = if self.one_of("+-")? == '-' { -1 } else { 1 };
        let hours = self.number(2, 2).filter(|hours| *hours < 24)?;
        let minutes = if self.eat(':').is_some() { self.number(2, 2)? } else { self.number(2, 2).unwrap_or(0) };
        (minutes < 60).then_some(sign * (hours * 3600 + minutes * 60) as i32)
    }
}

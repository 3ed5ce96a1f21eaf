//! Dates and timestamps from text, as wall-clock microseconds since 1970. A spelling with two readings is refused.

use jiff::{
    Timestamp,
    civil::{Date, DateTime, Time},
    fmt::strtime::BrokenDownTime,
    tz::{AmbiguousOffset, Offset, TimeZone},
};

use super::{
    cause::Cause,
    field::Field,
    number,
    time_spellings::{self, Written, Zone},
};
use crate::table::{CellFormat, Spelling, to_half_width};

pub const SECOND: i64 = 1_000_000;
pub const DAY: i64 = 86_400 * SECOND;
/// Years 1 to 9999, which every engine reads.
pub const RANGE: std::ops::Range<i64> = -719_162 * DAY..2_932_897 * DAY;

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
pub(super) fn days(year: u32, month: u32, day: u32) -> Option<i32> {
    const BEFORE: [u32; 13] = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365];
    let (start, end) = (*BEFORE.get(month.checked_sub(1)? as usize)?, *BEFORE.get(month as usize)?);
    let [first_day, next_year] = *YEAR_STARTS.get(year.checked_sub(1)? as usize..)?.first_chunk()?;
    let leap = next_year - first_day - 365;
    (day.wrapping_sub(1) < end - start + (leap & u32::from(month == 2)))
        .then(|| (first_day + start + (leap & u32::from(month > 2)) + day) as i32 - 719_163)
}

pub fn civil(micros: i64) -> DateTime {
    let micros = micros.clamp(RANGE.start, RANGE.end - 1);
    match Timestamp::from_microsecond(micros) {
        Ok(instant) => Offset::UTC.to_datetime(instant),
        // jiff's instants stop a day short of the year 10000.
        Err(_) => DateTime::constant(1970, 1, 1, 0, 0, 0, 0).saturating_add(jiff::SignedDuration::from_micros(micros)),
    }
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

/// A quick date, then `10:20:30` with up to six decimals. A final `Z` or `+09:00` is taken only for a table in UTC.
#[inline(always)]
pub fn quick_timestamp(text: &[u8], is_utc: bool) -> Option<i64> {
    let (date, time) = text.split_at_checked(10)?;
    let [b' ' | b'T', h0, h1, b':', m0, m1, b':', s0, s1, rest @ ..] = time else { return None };
    let [hour, minute, second, _] = pairs([*h0, *h1, *m0, *m1, *s0, *s1, b'0', b'0'])?;
    let (rest, offset_minutes) = match rest {
        [rest @ .., b'Z'] if is_utc => (rest, 0),
        [rest @ .., sign @ (b'+' | b'-'), h0, h1, b':', m0, m1] if is_utc => {
            let [hours, minutes, ..] = pairs([*h0, *h1, *m0, *m1, b'0', b'0', b'0', b'0'])?;
            let size = (hours < 14 && minutes < 60).then_some(i64::from(hours * 60 + minutes))?;
            (rest, if *sign == b'-' { -size } else { size })
        }
        _ => (rest, 0),
    };
    let micros = match rest {
        [] => 0,
        [b'.', fraction @ ..] if (1..=6).contains(&fraction.len()) => {
            let value =
                fraction.iter().try_fold(0, |value, byte| Some(value * 10 + char::from(*byte).to_digit(10)?))?;
            i64::from(value) * number::POWERS_OF_TEN[6 - fraction.len()] as i64
        }
        _ => return None,
    };
    let seconds = (hour < 24 && minute < 60 && second < 60).then_some(hour * 3600 + minute * 60 + second)?;
    Some(i64::from(quick_date(date)?) * DAY + (i64::from(seconds) - offset_minutes * 60) * SECOND + micros)
        .filter(|micros| RANGE.contains(micros))
}

/// Whether `2024-03-05` keeps its usual meaning beside these formats.
pub fn allows_iso(formats: &[CellFormat]) -> bool {
    formats.iter().all(|format| {
        let CellFormat::Pattern(pattern) = format else { return true };
        let pattern = pattern.replace("%-", "%").replace("%e", "%d").replace("%y", "%Y");
        !matches!(["%Y", "%d", "%m"].map(|part| pattern.find(part)), [Some(year), Some(day), Some(month)] if year < day && day < month)
    })
}

#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub formats: &'a [CellFormat],
    pub spelling: &'a Spelling,
    pub wants_instants: bool,
}

impl Rules<'_> {
    /// A workbook's date cell has one spelling, whatever formats its text cells have.
    pub fn for_field(self, text: &str, field: Field) -> Self {
        let is_date_cell = field.has(Field::CANONICAL) && text.as_bytes().get(4) == Some(&b'-');
        if is_date_cell { Self { formats: &[], ..self } } else { self }
    }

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
                Cause::NotDate | Cause::AmbiguousDate(_) => Cause::NotInFormat,
                other => other,
            })?,
        };
        if RANGE.contains(&micros) { Ok(to_precision(micros, self.spelling)) } else { Err(Cause::OutOfRange) }
    }

    pub fn date(&self, text: &str) -> Result<i32, Cause> {
        let micros = self.timestamp(text)?;
        if micros % DAY == 0 { Ok((micros / DAY) as i32) } else { Err(Cause::TimeInDate) }
    }

    /// `None` if the text is not in this format.
    fn declared(&self, format: &CellFormat, text: &str) -> Option<Result<i64, Cause>> {
        let count = |scale, round| match number::scaled(text, scale, round) {
            Err(Cause::NotNumber) => None,
            result => Some(result.and_then(|count| i64::try_from(count).map_err(|_| Cause::OutOfRange))),
        };
        Some(match format {
            CellFormat::Pattern(pattern) => return self.by_pattern(pattern, text),
            CellFormat::EpochDays => count(0, false)?
                .map_err(|_| Cause::NotInFormat)
                .and_then(|days| self.of_wall_clock(days.saturating_mul(DAY))),
            CellFormat::EpochSeconds => count(6, self.spelling.round)?.map(|micros| self.of_instant(micros)),
            CellFormat::EpochMillis => count(3, self.spelling.round)?.map(|micros| self.of_instant(micros)),
            CellFormat::Excel => count(12, true)?.and_then(from_excel).and_then(|micros| self.of_wall_clock(micros)),
            CellFormat::Hex | CellFormat::Base64 => return None,
        })
    }

    fn by_pattern(&self, pattern: &str, text: &str) -> Option<Result<i64, Cause>> {
        let Ok(read) = BrokenDownTime::parse(pattern, text) else {
            let earlier = text.replacen(" 24:00", " 00:00", 1);
            let is_midnight =
                BrokenDownTime::parse(pattern, &earlier).and_then(|read| read.to_time()).ok()? == Time::midnight();
            return is_midnight.then(|| self.by_pattern(pattern, &earlier))?.map(|micros| Ok(micros? + DAY));
        };
        let date = match (read.year(), read.month(), read.day()) {
            (Some(year), Some(month), day) => Date::new(year, month, day.unwrap_or(1)),
            _ => read.to_date(),
        };
        let (Ok(date), Ok(time)) = (date, read.to_time()) else { return Some(Err(Cause::NoSuchTime)) };
        // jiff would read `24` as the year 24, and second 60 as 59.
        if date.year() < 1000 && !text.contains(&format!("{:04}", date.year())) {
            return None;
        }
        if !fills_packed_fields(pattern, text) {
            return None;
        }
        if time.second() == 59 && has_second_60(pattern, text) {
            return Some(Err(Cause::NoSuchTime));
        }
        let days = days(date.year().try_into().ok()?, date.month() as u32, date.day() as u32)?;
        let nanos = time.duration_since(Time::midnight()).as_nanos() as i64;
        let zone = Zone {
            offset_seconds: read.offset().map(|offset| offset.seconds()),
            named: read.iana_time_zone().map(TimeZone::get).transpose().ok()?,
        };
        Some(self.assemble(days, nanos, &zone))
    }

    fn assemble(&self, days: i32, nanos: i64, zone: &Zone) -> Result<i64, Cause> {
        let midnight = i64::from(days) * DAY;
        let written = match nanos % 1000 {
            _ if self.spelling.cuts_to_millis => midnight + nanos / 1000,
            0 => midnight + nanos / 1000,
            // SQL Server's end of time would round into the year 10000.
            _ if self.spelling.round => (midnight + (nanos + 500) / 1000).min(RANGE.end - 1),
            _ => return Err(Cause::ExcessDigits),
        };
        let offset = match &zone.named {
            Some(named) => Some(offset_in(named, written, zone.offset_seconds).ok_or(Cause::UnclearZoneTime)?),
            None => zone.offset_seconds,
        };
        match offset {
            Some(offset) => Ok(self.of_instant(written - i64::from(offset) * SECOND)),
            None => self.of_wall_clock(written),
        }
    }

    pub fn of_instant(&self, micros: i64) -> i64 {
        if self.wants_instants { micros } else { wall_clock(micros, &self.spelling.timezone) }
    }

    pub fn of_wall_clock(&self, micros: i64) -> Result<i64, Cause> {
        if !self.wants_instants {
            return Ok(micros);
        }
        let offset = offset_in(&self.spelling.timezone, micros, None).ok_or(Cause::UnclearZoneTime)?;
        Ok(micros.saturating_sub(i64::from(offset) * SECOND))
    }

    fn usual(&self, text: &str) -> Result<i64, Cause> {
        let Written { date: (year, month, day), nanos, zone } = time_spellings::read(text)?;
        let (days, nanos) = days(year, month, day).zip(nanos).ok_or(Cause::NoSuchTime)?;
        self.assemble(days, nanos, &zone)
    }
}

pub fn has_zone(text: &str) -> bool {
    time_spellings::read(text).is_ok_and(|Written { zone, .. }| zone.offset_seconds.is_some() || zone.named.is_some())
}

/// Fields with nothing between them need all their digits. jiff would read `13005` by `%H%M%S` as 13:00:05.
fn fills_packed_fields(pattern: &str, text: &str) -> bool {
    let mut digit_runs = text.split(|c: char| !c.is_ascii_digit());
    let (mut fields, mut width) = (0, 0);
    for directive in pattern.split('%').skip(1).chain([""]) {
        let digits = match directive.bytes().next() {
            Some(b'Y') => 4,
            Some(b'j') => 3,
            Some(b'y' | b'm' | b'd' | b'H' | b'I' | b'M' | b'S') => 2,
            _ => 0,
        };
        fields += usize::from(digits > 0);
        width += digits;
        let next_is_adjacent = digits > 0 && directive.len() == 1;
        if !next_is_adjacent {
            if fields > 1 && !digit_runs.any(|run| run.len() >= width) {
                return false;
            }
            (fields, width) = (0, 0);
        }
    }
    true
}

/// The seconds are wherever writing 58 for a 60 changes them.
fn has_second_60(pattern: &str, text: &str) -> bool {
    text.match_indices("60").take(16).any(|(at, _)| {
        let altered = format!("{}58{}", &text[..at], &text[at + 2..]);
        BrokenDownTime::parse(pattern, altered).is_ok_and(|read| read.second() == Some(58))
    })
}

/// `None` if the zone's clocks never show this time, or show it twice and no offset tells which is meant.
fn offset_in(zone: &TimeZone, written: i64, written_offset: Option<i32>) -> Option<i32> {
    let possible = match zone.to_ambiguous_timestamp(civil(written)).offset() {
        AmbiguousOffset::Unambiguous { offset } => vec![offset.seconds()],
        AmbiguousOffset::Fold { before, after } => vec![before.seconds(), after.seconds()],
        AmbiguousOffset::Gap { .. } => Vec::new(),
    };
    match (written_offset, &possible[..]) {
        (Some(offset), _) => possible.contains(&offset).then_some(offset),
        (None, [only]) => Some(*only),
        (None, _) => None,
    }
}

/// Cuts and never rounds, so that a time stays in its day.
#[inline(always)]
pub fn to_precision(micros: i64, spelling: &Spelling) -> i64 {
    if spelling.cuts_to_millis { micros - micros.rem_euclid(1000) } else { micros }
}

/// Moves an instant to the wall clock of `timezone`.
pub fn wall_clock(utc_micros: i64, timezone: &TimeZone) -> i64 {
    // jiff's instants stop a day short of the year 10000.
    let seconds = utc_micros.div_euclid(SECOND).clamp(Timestamp::MIN.as_second() + 1, Timestamp::MAX.as_second() - 1);
    let offset = Timestamp::from_second(seconds).map_or(0, |instant| timezone.to_offset(instant).seconds());
    utc_micros.saturating_add(i64::from(offset) * SECOND)
}

/// A serial is a float, so it is taken to Excel's own resolution of a millisecond.
pub fn from_excel(trillionths_of_days: i64) -> Result<i64, Cause> {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offset_is_read_quickly_only_as_it_is_read_carefully() {
        let (spelling, mut read) = (Spelling::default(), 0);
        let rules = Rules { formats: &[], spelling: &spelling, wants_instants: false };
        for time in ["0001-01-01T00:00:00", "2024-02-29 23:59:59.5", "9999-12-31T23:00:00.000001"] {
            for offset in ["Z", "+00:00", "-00:30", "+09:00", "-13:59", "+14:00", "+24:00", "+09:60", "+9:00", "+0900"]
            {
                let text = format!("{time}{offset}");
                if let Some(micros) = quick_timestamp(text.as_bytes(), true) {
                    assert_eq!(rules.timestamp(&text), Ok(micros), "{text}");
                    read += 1;
                }
            }
        }
        assert_eq!(read, 13);
    }
}

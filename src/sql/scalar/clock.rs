//! Calendar arithmetic on dates, timestamps and instants.

use jiff::{
    SignedDuration, Span,
    civil::DateTime,
    tz::{AmbiguousOffset, Offset, TimeZone},
};

use super::{
    failure::{Checked, Refusable},
    ty::{Ty, Zone},
    value::{Outcome, Value},
};
use crate::values::time::{DAY, RANGE, SECOND, civil, wall_clock};

const OUT_OF_RANGE: &str = "outside the range of years 1 to 9999";

pub fn zone_named(name: &str) -> Option<TimeZone> {
    let Some(digits) = name.strip_prefix(['+', '-']) else { return TimeZone::get(name).ok() };
    let (hours, minutes) = digits.split_once(':').unwrap_or((digits, "0"));
    let (hours, minutes) = (hours.parse::<u8>().ok()?, minutes.parse::<u8>().ok().filter(|minutes| *minutes < 60)?);
    let seconds = (i32::from(hours) * 60 + i32::from(minutes)) * 60;
    fixed_zone(if name.starts_with('-') { -seconds } else { seconds })
}

pub fn fixed_zone(seconds: i32) -> Option<TimeZone> {
    Offset::from_seconds(seconds).ok().filter(|_| seconds.abs() <= 14 * 3600).map(TimeZone::fixed)
}

pub fn spell_offset(seconds: i64) -> String {
    format!("{}{:02}:{:02}", if seconds < 0 { '-' } else { '+' }, seconds.abs() / 3600, seconds.abs() / 60 % 60)
}

pub fn zone_name(zone: &TimeZone) -> String {
    zone.iana_name().map_or_else(|| spell_offset(wall_clock(0, zone) / SECOND), str::to_owned)
}

pub fn zoned_type(digits: u8, zone: &TimeZone) -> Ty {
    Ty::Zoned { digits, zone: Zone::Named(zone_name(zone).into()) }
}

/// For whatever reads the wall clock.
pub fn need_zone(ty: &Ty) -> Refusable<()> {
    match ty {
        Ty::Zoned { zone: Zone::Lost, .. } => {
            Err("a zone that differs by row is known only in the expression that read it; add AT TIME ZONE".into())
        }
        _ => Ok(()),
    }
}

/// What a wall clock shows, in microseconds since 1970.
#[inline]
pub fn wall(moment: &Value) -> Checked<i64> {
    match moment {
        Value::Zoned(micros, zone) => Ok(wall_clock(*micros, zone)),
        _ => moment.integer(),
    }
}

pub fn micros_of(moment: DateTime) -> i64 {
    moment.duration_since(civil(0)).as_micros() as i64
}

pub fn in_range(micros: i128) -> Checked<i64> {
    Ok(i64::try_from(micros).ok().filter(|micros| RANGE.contains(micros)).ok_or(OUT_OF_RANGE)?)
}

/// When clocks in `zone` show `wall`. An hour that is repeated or skipped has the offset from before the change.
pub fn instant(wall: i64, zone: &TimeZone) -> Value<'static> {
    let (AmbiguousOffset::Unambiguous { offset }
    | AmbiguousOffset::Gap { before: offset, .. }
    | AmbiguousOffset::Fold { before: offset, .. }) = zone.to_ambiguous_timestamp(civil(wall)).offset();
    Value::Zoned(wall - i64::from(offset.seconds()) * SECOND, zone.clone())
}

/// A value of the same kind as `moment`, whose clock shows `new_wall`.
pub fn with_wall(moment: &Value, new_wall: i64) -> Outcome<'static> {
    let new_wall = in_range(new_wall.into())?;
    let Value::Zoned(micros, zone) = moment else { return Ok(new_wall.into()) };
    let at_same_offset = Value::Zoned(micros + (new_wall - wall(moment)?), zone.clone());
    Ok(if wall(&at_same_offset)? == new_wall { at_same_offset } else { instant(new_wall, zone) })
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    /// Time that passes, whatever clocks do.
    Micros(i64),
    Days(i64),
    Months(i64),
}

impl Unit {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name.to_ascii_lowercase().as_str() {
            "millisecond" => Self::Micros(1000),
            "second" => Self::Micros(SECOND),
            "minute" => Self::Micros(60 * SECOND),
            "hour" => Self::Micros(3600 * SECOND),
            "day" => Self::Days(1),
            "week" => Self::Days(7),
            "month" => Self::Months(1),
            "quarter" => Self::Months(3),
            "year" => Self::Months(12),
            _ => return None,
        })
    }

    pub fn add(self, count: i128, moment: &Value) -> Outcome<'static> {
        match (self, moment) {
            (Self::Micros(each), Value::Zoned(_, zone)) => {
                Ok(Value::Zoned(in_range(moment.exact()? + count * i128::from(each))?, zone.clone()))
            }
            (Self::Micros(each), _) => Ok(in_range(moment.exact()? + count * i128::from(each))?.into()),
            (Self::Days(each), _) => {
                with_wall(moment, in_range(i128::from(wall(moment)?) + count * i128::from(each * DAY))?)
            }
            (Self::Months(each), _) => {
                with_wall(moment, add_months(wall(moment)?, count * i128::from(each)).ok_or(OUT_OF_RANGE)?)
            }
        }
    }

    /// The whole units from `start` to `end`, on the clock of `start`.
    pub fn between(self, start: &Value, end: &Value) -> Checked<i64> {
        let (from, to) = match start {
            Value::Zoned(_, zone) => (wall(start)?, wall_clock(end.integer()?, zone)),
            _ => (start.integer()?, end.integer()?),
        };
        Ok(match self {
            Self::Micros(each) => (end.integer()? - start.integer()?) / each,
            Self::Days(each) => (to - from) / (each * DAY),
            Self::Months(each) if from <= to => whole_months(from, to) / each,
            Self::Months(each) => -whole_months(to, from) / each,
        })
    }

    pub fn truncate(self, moment: &Value) -> Outcome<'static> {
        let micros = wall(moment)?;
        let start = match self {
            Self::Micros(each) => micros - micros.rem_euclid(each),
            // 1970 began on a Thursday, three days into its week.
            Self::Days(each) => micros - (micros + 3 * DAY).rem_euclid(each * DAY),
            Self::Months(each) => {
                let date = civil(micros).date();
                let month = (date.month() - 1) / each as i8 * each as i8 + 1;
                micros_of(jiff::civil::date(date.year(), month, 1).into())
            }
        };
        with_wall(moment, start)
    }
}

fn add_months(wall: i64, months: i128) -> Option<i64> {
    civil(wall).checked_add(Span::new().try_months(i64::try_from(months).ok()?).ok()?).ok().map(micros_of)
}

fn whole_months(earlier: i64, later: i64) -> i64 {
    let month_of = |micros| i64::from(civil(micros).year()) * 12 + i64::from(civil(micros).month());
    let months = month_of(later) - month_of(earlier);
    months - i64::from(add_months(earlier, months.into()) > Some(later))
}

/// `2024-03-05 10:20:30.000`. Microseconds are shown if there are any, though Athena's columns stop at milliseconds.
pub fn spell(wall: i64, digits: u8, separator: char) -> String {
    let fraction = wall.rem_euclid(SECOND);
    let whole = civil(wall).saturating_sub(SignedDuration::from_micros(fraction));
    let digits = if fraction % 10_i64.pow(6 - u32::from(digits)) == 0 { usize::from(digits) } else { 6 };
    let fraction = format!(".{fraction:06}");
    format!("{}{separator}{}{}", whole.date(), whole.time(), &fraction[..digits + usize::from(digits > 0)])
}

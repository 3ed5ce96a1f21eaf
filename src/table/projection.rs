//! Partition projection. With it on, Athena ignores registered partitions and computes their paths itself, so it shows
//! only rows whose partition it computes.

use jiff::{Span, Timestamp, ToSpan, Unit, civil::DateTime, fmt::strtime::BrokenDownTime, tz::TimeZone};

use super::{
    cell_format::java_to_strftime,
    column::Column,
    definition::Definition,
    hive_path::{self, NULL_VALUE},
    origin::{DatePart, Origin},
    types::Type,
    uri::Uri,
};
use crate::error::{Error, Result};

#[derive(Clone, Debug)]
pub struct Projection {
    /// What Athena computes, for each partition key.
    values: Vec<Values>,
    /// Values go into a template as they are, so one that our folders escape is looked for elsewhere.
    has_template: bool,
}

#[derive(Clone, Debug)]
enum Values {
    Listed(Vec<String>),
    Integers {
        least: i64,
        greatest: i64,
        interval: i64,
        digits: usize,
    },
    Dates(Dates),
    /// Injected by the query, or declared in a way that is not understood here.
    Any,
}

#[derive(Clone, Debug)]
struct Dates {
    strftime: String,
    first: Bound,
    last: Bound,
    step: Option<(i64, Unit)>,
}

#[derive(Clone, Copy, Debug)]
enum Bound {
    At(DateTime),
    FromNow(Span),
}

impl Projection {
    pub(super) fn of(table: &Definition, location: &Uri, keys: &[Column]) -> Result<Option<Self>> {
        if !table.parameter("projection.enabled").is_some_and(|enabled| enabled.eq_ignore_ascii_case("true")) {
            return Ok(None);
        }
        check_paths(table, location, keys)?;
        Ok(Some(Self {
            values: keys.iter().map(|key| Values::of(table, key).unwrap_or(Values::Any)).collect(),
            has_template: table.parameter("storage.location.template").is_some(),
        }))
    }

    /// Whether the key at this index has `value`, as Glue spells it. `now` stands for `NOW`.
    pub fn includes(&self, key: usize, value: &str, now: Timestamp) -> bool {
        let mut escaped = String::new();
        hive_path::escape(value, &mut escaped);
        match &self.values[key] {
            _ if self.has_template && escaped != value => false,
            Values::Listed(values) => values.iter().any(|listed| listed == value),
            Values::Integers { least, greatest, interval, digits } => value.parse::<i64>().is_ok_and(|number| {
                (least..=greatest).contains(&&number)
                    && number.abs_diff(*least).is_multiple_of(interval.unsigned_abs())
                    && format!("{number:0digits$}") == value
            }),
            Values::Dates(dates) => dates.includes(value, now).unwrap_or(false),
            Values::Any => value != NULL_VALUE,
        }
    }
}

impl Values {
    fn of(table: &Definition, key: &Column) -> Option<Self> {
        let setting = |name| table.parameter(&format!("projection.{}.{name}", key.name)).map(str::trim);
        let range = || setting("range")?.split_once(',').map(|(first, last)| (first.trim(), last.trim()));
        let interval =
            setting("interval").map_or(Some(1), |interval| interval.parse().ok().filter(|count| *count > 0))?;
        match setting("type")?.to_ascii_lowercase().as_str() {
            "enum" => Some(Self::Listed(setting("values")?.split(',').map(|value| value.trim().to_owned()).collect())),
            "integer" => {
                let (least, greatest) = range()?;
                let digits = setting("digits").and_then(|digits| digits.parse::<u8>().ok()).map_or(0, usize::from);
                Some(Self::Integers { least: least.parse().ok()?, greatest: greatest.parse().ok()?, interval, digits })
            }
            "date" => {
                let strftime = java_to_strftime(setting("format")?)?;
                let (first, last) = range()?;
                let finest = if strftime.contains("%d") { Unit::Day } else { Unit::Month };
                let step = match setting("interval.unit") {
                    Some(name) => Some((interval, unit(name)?)),
                    None if interval > 1 => Some((interval, finest)),
                    None => None,
                };
                Some(Self::Dates(Dates {
                    first: Bound::parse(first, &strftime)?,
                    last: Bound::parse(last, &strftime)?,
                    step,
                    strftime,
                }))
            }
            _ => None,
        }
    }
}

impl Dates {
    fn includes(&self, value: &str, now: Timestamp) -> Option<bool> {
        let moment = parse_moment(value, &self.strftime)?;
        let now = TimeZone::UTC.to_datetime(now);
        let first = match self.first {
            Bound::At(first) => first,
            Bound::FromNow(span) => parse_moment(&self.spell(now.checked_add(span).ok()?)?, &self.strftime)?,
        };
        let last = match self.last {
            Bound::At(last) => last,
            // NOW is in UTC, so a row dated today in Tokyo may show only in some hours.
            Bound::FromNow(span) => now.checked_add(span).ok()?.checked_add(1.day()).ok()?,
        };
        Some(self.spell(moment)? == value && (first..=last).contains(&moment) && self.is_on_a_step(moment)?)
    }

    fn is_on_a_step(&self, moment: DateTime) -> Option<bool> {
        let (Bound::At(first), Some((interval, unit))) = (self.first, self.step) else { return Some(true) };
        let units = first.until((unit, moment)).ok()?.total((unit, first)).ok()?;
        Some(units % interval as f64 == 0.0)
    }

    fn spell(&self, moment: DateTime) -> Option<String> {
        BrokenDownTime::from(moment).to_string(&self.strftime).ok()
    }
}

impl Bound {
    /// A date, or `NOW` with an offset such as `-3YEARS`.
    fn parse(text: &str, strftime: &str) -> Option<Self> {
        let compact = text.to_ascii_lowercase().replace(' ', "");
        match compact.strip_prefix("now") {
            None => parse_moment(text, strftime).map(Self::At),
            Some("") => Some(Self::FromNow(Span::new())),
            Some(offset) => offset.parse().ok().map(Self::FromNow),
        }
    }
}

fn unit(name: &str) -> Option<Unit> {
    Some(match name.to_ascii_lowercase().trim_end_matches('s') {
        "year" => Unit::Year,
        "month" => Unit::Month,
        "week" => Unit::Week,
        "day" => Unit::Day,
        "hour" => Unit::Hour,
        "minute" => Unit::Minute,
        "second" => Unit::Second,
        _ => return None,
    })
}

/// The parts that the format lacks are at their start.
fn parse_moment(text: &str, strftime: &str) -> Option<DateTime> {
    let parts = BrokenDownTime::parse(strftime, text).ok()?;
    let [month, day] = [parts.month(), parts.day()].map(|part| part.unwrap_or(1));
    let [hour, minute, second] = [parts.hour(), parts.minute(), parts.second()].map(|part| part.unwrap_or(0));
    DateTime::new(parts.year()?, month, day, hour, minute, second, 0).ok()
}

/// Refuses a projection whose paths are spelt otherwise than ours.
fn check_paths(table: &Definition, location: &Uri, keys: &[Column]) -> Result<()> {
    let elsewhere = |advice: String| {
        Err(Error::usage(format!("partition projection would look elsewhere than hivedrop writes: {advice}")))
    };
    let ours = keys.iter().fold(location.to_string(), |path, key| format!("{path}{0}=${{{0}}}/", key.name));
    if let Some(template) = table.parameter("storage.location.template")
        && template.trim_end_matches('/') != ours.trim_end_matches('/')
    {
        return elsewhere(format!("remove storage.location.template, or set it to {ours}"));
    }
    for key in keys {
        let property = |name| format!("projection.{}.{name}", key.name);
        let setting = |name| table.parameter(&property(name)).map(str::trim);
        let part = match key.origin {
            Origin::Derived(part, _) => Some(part),
            _ => None,
        };
        match setting("type").map(str::to_ascii_lowercase).as_deref() {
            Some("integer") => {
                let written = match part {
                    Some(part) if key.ty.is_text() => part.width(),
                    None if key.ty.is_text() => continue,
                    _ => 1,
                };
                let digits = setting("digits").and_then(|digits| digits.parse().ok()).unwrap_or(1).max(1);
                let is_year = part == Some(DatePart::Year) && digits <= 4;
                if digits != written && !is_year {
                    return elsewhere(format!("set {} to {written}", property("digits")));
                }
            }
            Some("date") => {
                let written = match part {
                    _ if key.ty == Type::Timestamp => {
                        return elsewhere(format!("{} is escaped in paths; make it a date", key.name));
                    }
                    Some(DatePart::Year) => "yyyy",
                    Some(DatePart::Date) => "yyyy-MM-dd",
                    None if key.ty == Type::Date => "yyyy-MM-dd",
                    _ => continue,
                };
                if setting("format") != Some(written) {
                    return elsewhere(format!("set {} to {written}", property("format")));
                }
            }
            _ => {}
        }
    }
    Ok(())
}

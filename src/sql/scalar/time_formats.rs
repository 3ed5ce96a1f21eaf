//! Times to text and back. MySQL's, Joda's and Teradata's patterns are each translated into strftime's, for chrono.

use std::sync::LazyLock;

use chrono::{
    DateTime, FixedOffset,
    format::{Item, Parsed, StrftimeItems},
};
use regex::Regex;

use super::{
    call::{Call, Function},
    casts::cast,
    clock,
    failure::{Checked, Failure, Refusable},
    node::Node,
    times::wall_clock_at,
    ty::{Ty, Zone},
    value::{Outcome, Value},
};
use crate::{
    error::Error,
    values::time::{SECOND, civil, wall_clock},
};

pub const FUNCTIONS: &[Function] = &[
    ("date_format", |call| format(call, |pattern| from_mysql(pattern, false))),
    ("format_datetime", |call| format(call, |pattern| from_joda(pattern, false))),
    ("to_char", |call| format(call, from_teradata)),
    ("date_parse", |call| parse(call, Ty::TIMESTAMP, |pattern| from_mysql(pattern, true))),
    ("parse_datetime", |call| parse(call, ZONED, |pattern| from_joda(pattern, true))),
    ("to_date", |call| parse_or_cast(call, Ty::Date)),
    ("to_timestamp", |call| parse_or_cast(call, Ty::TIMESTAMP)),
    ("from_iso8601_timestamp", |call| {
        let session = call.context.spelling.timezone.clone();
        call.takes(&[Ty::Text])?.gives(ZONED, move |values| zoned(from_iso(values.text(0)?)?, &session))
    }),
    ("from_iso8601_date", |call| {
        call.takes(&[Ty::Text])?.gives(Ty::Date, |values| match values.text(0)? {
            text if text.contains('T') => Err(unreadable(text)),
            text => Ok(from_iso(text)?.wall.into()),
        })
    }),
    ("to_iso8601", |mut call| {
        let ty = wall_clock_at(&mut call, 0)?;
        call.takes(std::slice::from_ref(&ty))?.gives(Ty::Text, move |values| Ok(to_iso(&values.value(0), &ty)?.into()))
    }),
];

const ZONED: Ty = Ty::Zoned { digits: 3, zone: Zone::PerValue };

type Translate = fn(&str) -> Refusable<String>;

fn unsupported(code: &str) -> String {
    format!("{code} is not supported in this pattern")
}

/// strftime's code for a fraction of any length takes the point too.
fn read_fraction(translated: &mut String) {
    translated.pop();
    *translated += "%.f";
}

fn from_mysql(pattern: &str, is_read: bool) -> Refusable<String> {
    let (mut translated, mut characters) = (String::new(), pattern.chars());
    while let Some(c) = characters.next() {
        if c != '%' {
            translated.push(c);
            continue;
        }
        match characters.next().unwrap_or(' ') {
            same @ ('Y' | 'y' | 'm' | 'd' | 'j' | 'H' | 'I' | 'S' | 'p' | 'T' | 'a' | 'b' | '%') => {
                translated.extend(['%', same])
            }
            'f' if is_read && translated.ends_with('.') => read_fraction(&mut translated),
            'f' if !is_read => translated += "%3f000",
            code => {
                translated += match code {
                    'c' => "%-m",
                    'e' => "%-d",
                    'h' => "%I",
                    'i' => "%M",
                    'k' => "%-H",
                    'l' => "%-I",
                    'M' => "%B",
                    'r' => "%I:%M:%S %p",
                    's' => "%S",
                    'W' => "%A",
                    'v' if !is_read => "%V",
                    'x' if !is_read => "%G",
                    _ => return Err(unsupported(&format!("%{code}"))),
                }
            }
        }
    }
    Ok(translated)
}

fn from_joda(pattern: &str, is_read: bool) -> Refusable<String> {
    let (mut translated, mut rest) = (String::new(), pattern);
    while let Some(c) = rest.chars().next() {
        if c == '\'' {
            let (literal, after) = rest[1..].split_once('\'').ok_or("a quote in the pattern is not closed")?;
            translated += &literal.replace('%', "%%");
            if literal.is_empty() || after.starts_with('\'') {
                translated.push('\'');
            }
            rest = after;
            continue;
        }
        let (run, after) = rest.split_at(rest.len() - rest.trim_start_matches(c).len());
        rest = after;
        match run {
            _ if !c.is_ascii_alphabetic() => translated += &run.replace('%', "%%"),
            "SSS" | "SSSSSS" if is_read && translated.ends_with('.') => read_fraction(&mut translated),
            _ => {
                translated += match run {
                    "yyyy" | "YYYY" => "%Y",
                    "yy" | "YY" if !is_read => "%y",
                    "xxxx" if !is_read => "%G",
                    "ww" if !is_read => "%V",
                    "M" => "%-m",
                    "MM" => "%m",
                    "MMM" => "%b",
                    "MMMM" => "%B",
                    "d" => "%-d",
                    "dd" => "%d",
                    "DDD" => "%j",
                    "E" | "EE" | "EEE" => "%a",
                    "EEEE" => "%A",
                    "H" => "%-H",
                    "HH" => "%H",
                    "h" => "%-I",
                    "hh" => "%I",
                    "a" => "%p",
                    "m" => "%-M",
                    "mm" => "%M",
                    "s" => "%-S",
                    "ss" => "%S",
                    "SSS" => "%3f",
                    "Z" | "ZZ" if is_read => "%#z",
                    "Z" => "%z",
                    "ZZ" => "%:z",
                    _ => return Err(unsupported(run)),
                }
            }
        }
    }
    Ok(translated)
}

/// A pattern with a `%` is strftime's already.
fn from_teradata(pattern: &str) -> Refusable<String> {
    const CODES: [(&str, &str); 7] =
        [("yyyy", "%Y"), ("yy", "%y"), ("mm", "%m"), ("dd", "%d"), ("hh24", "%H"), ("mi", "%M"), ("ss", "%S")];
    if pattern.contains('%') {
        return Ok(pattern.to_owned());
    }
    let (mut translated, mut rest) = (String::new(), pattern);
    while !rest.is_empty() {
        let code = CODES.into_iter().find(|(code, _)| rest.starts_with(code));
        let punctuation = || rest.get(..1).filter(|mark| "-/,.;: ".contains(mark)).map(|mark| (mark, mark));
        let (code, translation) = code.or_else(punctuation).ok_or_else(|| unsupported(rest))?;
        translated += translation;
        rest = &rest[code.len()..];
    }
    Ok(translated)
}

fn items(pattern: &str) -> Refusable<Vec<Item<'static>>> {
    StrftimeItems::new(pattern).parse_to_owned().map_err(|_| "the pattern has a code that strftime lacks".into())
}

fn format(mut call: Call, translate: Translate) -> Refusable<Node> {
    let pattern = call.compiling(1, move |pattern| items(&translate(pattern)?))?;
    let ty = wall_clock_at(&mut call, 0)?;
    let session = call.context.spelling.timezone.clone();
    call.takes(&[ty, Ty::Text])?.gives(Ty::Text, move |values| {
        let wall = clock::wall(&values.value(0))?;
        let instant = if let Value::Zoned(micros, _) = values.value(0) {
            micros
        } else {
            clock::instant(wall, &session).integer()?
        };
        let offset = FixedOffset::east_opt(((wall - instant) / SECOND) as i32);
        let (moment, offset) =
            DateTime::from_timestamp_micros(instant).zip(offset).ok_or("the time is out of range")?;
        let mut text = String::with_capacity(32);
        moment
            .with_timezone(&offset)
            .format_with_items(pattern.of(values.text(1)?)?.iter())
            .write_to(&mut text)
            .map_err(|_| "the pattern has a code that cannot be written")?;
        Ok(text.into())
    })
}

/// What a text said.
struct Written {
    wall: i64,
    offset_seconds: Option<i32>,
}

fn zoned(written: Written, session: &jiff::tz::TimeZone) -> Outcome<'static> {
    let zone = written.offset_seconds.map_or(Some(session.clone()), |seconds| match seconds {
        0 => Some(jiff::tz::TimeZone::UTC),
        _ => clock::fixed_zone(seconds),
    });
    Ok(clock::instant(written.wall, &zone.ok_or("the offset is out of range")?))
}

fn unreadable(text: &str) -> Failure {
    Error::data("the text is not a time in that format; correct it, or write try(…) for a NULL").with_value(text).into()
}

fn parse(call: Call, ty: Ty, translate: Translate) -> Refusable<Node> {
    let pattern = call.compiling(1, move |pattern| items(&translate(pattern)?))?;
    let session = call.context.spelling.timezone.clone();
    let step = if ty.digits_of_second() == 6 { 1 } else { 1000 };
    call.takes(&[Ty::Text, Ty::Text])?.gives(ty.clone(), move |values| {
        let text = values.text(0)?;
        let mut written = read(text, &pattern.of(values.text(1)?)?).ok_or_else(|| unreadable(text))?;
        written.wall = clock::in_range((written.wall - written.wall.rem_euclid(step)).into())?;
        match (&ty, written.offset_seconds) {
            (Ty::Zoned { .. }, _) => zoned(written, &session),
            (_, Some(_)) => Ok(wall_clock(zoned(written, &session)?.integer()?, &session).into()),
            (_, None) => Ok(written.wall.into()),
        }
    })
}

fn parse_or_cast(call: Call, ty: Ty) -> Refusable<Node> {
    let context = call.context;
    if let [moment] = &call.arguments[..] {
        return cast(moment.clone(), &ty, context);
    }
    // Only strftime's patterns can read a fraction, and they keep it all.
    let moment = parse(call, Ty::Timestamp { digits: 6 }, from_teradata)?;
    if ty == Ty::Date { cast(moment, &ty, context) } else { Ok(moment.map(ty, |moment| Ok(moment))) }
}

/// What the pattern leaves out is as on 1 January 1970, at midnight.
fn read(text: &str, pattern: &[Item]) -> Option<Written> {
    let mut parsed = Parsed::new();
    chrono::format::parse(&mut parsed, text, pattern.iter()).ok()?;
    // Setting a part fails, harmlessly, if the text has given it another value.
    if parsed.timestamp().is_none() {
        if parsed.year().or(parsed.year_mod_100()).or(parsed.isoyear()).is_none() {
            let _ = parsed.set_year(1970);
        }
        if parsed.to_naive_date().is_err() {
            let _ = (parsed.set_month(1), parsed.set_day(1));
        }
        let _ = (parsed.set_ampm(false), parsed.set_hour12(12), parsed.set_minute(0), parsed.set_second(0));
    }
    let moment = parsed.to_naive_datetime_with_offset(0).ok().filter(|_| parsed.second() != Some(60))?;
    let offset_seconds = parsed.offset().or(parsed.timestamp().map(|_| 0));
    Some(Written { wall: moment.and_utc().timestamp_micros(), offset_seconds })
}

fn from_iso(text: &str) -> Checked<Written> {
    static SHAPE: LazyLock<Regex> = LazyLock::new(|| {
        let date = r"[0-9]{4}(?:(?<week>-W[0-9]{2}(?<weekday>-[1-7])?)|(?<ordinal>-[0-9]{3})|(?<month>-[0-9]{1,2})(?<day>-[0-9]{1,2})?)?";
        let time =
            r"(?<hour>T[0-9]{1,2})(?:(?<minute>:[0-9]{1,2})(?:(?<second>:[0-9]{1,2})(?<fraction>[.,][0-9]+)?)?)?";
        Regex::new(&format!(r"\A{date}(?:{time}(?<offset>Z|[+-][0-9]{{2}}(?::?[0-9]{{2}})?)?)?\z"))
            .expect("it is a constant")
    });
    const PARTS: [(&str, &str); 10] = [
        ("week", "-W%V"),
        ("weekday", "-%u"),
        ("ordinal", "-%j"),
        ("month", "-%m"),
        ("day", "-%d"),
        ("hour", "T%H"),
        ("minute", ":%M"),
        ("second", ":%S"),
        ("fraction", "%.f"),
        ("offset", "%#z"),
    ];
    let found = SHAPE.captures(text).ok_or_else(|| unreadable(text))?;
    let mut pattern = String::from(if found.name("week").is_some() { "%G" } else { "%Y" });
    pattern.extend(PARTS.into_iter().filter(|(name, _)| found.name(name).is_some()).map(|(_, code)| code));
    let items: Vec<Item> = StrftimeItems::new(&pattern).collect();
    let written = read(&text.replace(',', "."), &items).ok_or_else(|| unreadable(text))?;
    Ok(Written { wall: clock::in_range((written.wall - written.wall.rem_euclid(1000)).into())?, ..written })
}

fn to_iso(moment: &Value, ty: &Ty) -> Checked<String> {
    let wall = clock::wall(moment)?;
    let spelt = clock::spell(wall, ty.digits_of_second(), 'T');
    Ok(match (ty, (wall - moment.integer()?) / SECOND) {
        (Ty::Date, _) => civil(wall).date().to_string(),
        (Ty::Zoned { .. }, 0) => spelt + "Z",
        (Ty::Zoned { .. }, offset) => spelt + &clock::spell_offset(offset),
        _ => spelt,
    })
}

//! A cell's value, spelt as in `Dialect::SHEET`.

use std::borrow::Cow;

use calamine::{Data, DataRef, ExcelDateTime};
use jiff::SignedDuration;

use crate::{
    table::Spelling,
    values::{Dialect, time},
};

/// Excel keeps no more.
const DIGITS: usize = 15;
/// From the start of Excel's calendar to that of its 1904 system.
const DAYS_TO_1904: f64 = 1462.0;

pub enum Cell<'a> {
    Text(Cow<'a, str>),
    /// In the plain spelling of its type. An error starts with `#`.
    Typed(String),
}

impl<'a> Cell<'a> {
    /// Programs other than Excel write formulas without their results.
    pub fn uncalculated() -> Self {
        Self::Typed("#UNCALCULATED".into())
    }

    /// `None` for an empty cell.
    pub fn read(value: DataRef<'a>, is_1904: bool) -> Option<Self> {
        Some(match value {
            DataRef::Empty | DataRef::SharedString("") => return None,
            DataRef::String(text) if text.is_empty() => return None,
            DataRef::String(text) => Self::Text(text.into()),
            DataRef::SharedString(text) => Self::Text(text.into()),
            DataRef::Int(number) => Self::Typed(number.to_string()),
            DataRef::Float(number) => Self::Typed(spell_number(number)),
            DataRef::Bool(truth) => Self::Typed(truth.to_string()),
            DataRef::DateTime(moment) => Self::Typed(spell_moment(&moment, is_1904)),
            DataRef::DateTimeIso(text) => Self::Typed(text),
            DataRef::DurationIso(text) => match text.parse::<SignedDuration>() {
                Ok(length) => Self::Typed(spell_clock(length.as_secs_f64() / 86_400.0)),
                Err(_) => Self::Text(text.into()),
            },
            DataRef::Error(error) => Self::Typed(format!("#{}", error.to_string().trim_start_matches('#'))),
        })
    }

    /// For the formats of which calamine holds a whole sheet.
    pub fn read_held(value: &'a Data, is_1904: bool) -> Option<Self> {
        let borrowed = match value {
            Data::Empty => DataRef::Empty,
            Data::String(text) => DataRef::SharedString(text),
            Data::Int(number) => DataRef::Int(*number),
            Data::Float(number) => DataRef::Float(*number),
            Data::Bool(truth) => DataRef::Bool(*truth),
            Data::DateTime(moment) => DataRef::DateTime(*moment),
            Data::DateTimeIso(text) => DataRef::DateTimeIso(text.replace('T', " ")),
            Data::DurationIso(text) => DataRef::DurationIso(text.clone()),
            Data::Error(error) => DataRef::Error(error.clone()),
        };
        Self::read(borrowed, is_1904)
    }
}

pub fn write_cell(cell: &Cell, spelling: &Spelling, text: &mut Vec<u8>) {
    let (value, mark) = match cell {
        Cell::Text(value) => (&**value, None),
        Cell::Typed(value) => (&**value, Some(Dialect::TYPED_CELL)),
    };
    // Markers are matched before unescaping, and never in a typed cell.
    if spelling.null_markers.iter().any(|marker| marker == value)
        && !value.contains([',', '\n', '\r'])
        && !value.ends_with('\\')
    {
        return text.extend(value.bytes());
    }
    text.extend(mark);
    let is_special = |byte: &u8| matches!(*byte, b'\n' | b'\r' | b'\\' | b',' | Dialect::TYPED_CELL);
    for piece in value.as_bytes().split_inclusive(is_special) {
        match piece {
            [plain @ .., b'\n'] => text.extend([plain, b"\\n"].concat()),
            [plain @ .., b'\r'] => text.extend([plain, b"\\r"].concat()),
            [plain @ .., last] if is_special(last) => text.extend([plain, &[b'\\', *last]].concat()),
            plain => text.extend_from_slice(plain),
        }
    }
    text.extend(mark);
}

fn spell_number(number: f64) -> String {
    if number.fract() == 0.0 && number.abs() < 1e15 {
        return (number as i64).to_string();
    }
    let shortest = number.to_string();
    if shortest.len() <= DIGITS && number.is_finite() {
        return shortest;
    }
    let rounded = format!("{number:.*e}", DIGITS - 1).parse().unwrap_or(number);
    // As Excel shows it, which tells an integer column that its last digits are lost.
    if rounded.abs() >= 1e15 { format!("{rounded:E}").replace('E', "E+") } else { rounded.to_string() }
}

fn spell_clock(days: f64) -> String {
    let millis = (days.abs() * 86_400_000.0).round() as u64;
    let sign = if days < 0.0 { "-" } else { "" };
    let fraction = if millis.is_multiple_of(1000) { String::new() } else { format!(".{:03}", millis % 1000) };
    format!("{sign}{:02}:{:02}:{:02}{fraction}", millis / 3_600_000, millis / 60_000 % 60, millis / 1000 % 60)
}

fn spell_moment(moment: &ExcelDateTime, is_1904: bool) -> String {
    let days = moment.as_f64();
    if moment.is_duration() || (0.0..1.0).contains(&days) {
        return spell_clock(days);
    }
    let serial = days + if is_1904 { DAYS_TO_1904 } else { 0.0 };
    match time::from_excel((serial * 1e12) as i64) {
        Ok(micros) if !time::RANGE.contains(&micros) => "#DATE".into(),
        Ok(micros) if micros % time::DAY == 0 => time::civil(micros).date().to_string(),
        Ok(micros) => time::spell(micros, 0),
        Err(_) => "#DATE".into(),
    }
}

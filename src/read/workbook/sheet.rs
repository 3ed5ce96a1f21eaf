//! Writes a sheet out in `Dialect::SHEET`, so that a record's line is its row's number.

use std::{
    borrow::Cow,
    fs::File,
    io::{self, BufReader, Write},
};

use calamine::{DataRef, ExcelDateTime, Style, Xlsx};

use super::limits::damaged;
use crate::{
    error::Error,
    read::text::spans::MAX_FIELDS,
    table::Spelling,
    values::{Dialect, time},
};

const MAX_ROWS: u32 = 1 << 20;
/// One long text can be shared by any number of cells.
const MAX_TEXT_BYTES: usize = 4 << 30;
/// Excel keeps no more.
const DIGITS: usize = 15;
/// From the start of Excel's calendar to that of its 1904 system.
const DAYS_TO_1904: f64 = 1462.0;

pub type Book = Xlsx<BufReader<File>>;

enum Cell<'a> {
    Text(Cow<'a, str>),
    /// In the plain spelling of its type. An error starts with `#`.
    Typed(String),
}

/// Stops after `most_rows` that are not empty.
pub fn write(
    book: &mut Book,
    name: &str,
    spelling: &Spelling,
    most_rows: usize,
    into: &mut impl Write,
) -> io::Result<()> {
    let is_1904 = book.has_1904_epoch();
    let mut are_numbers = numbers_among_dates(book, name)?.into_iter();
    let mut cells = book.worksheet_cells_reader(name).map_err(damaged)?;
    let mut last: Option<(u32, u32)> = None;
    let mut rows = 0;
    let mut bytes = 0;
    let mut text = Vec::new();
    while let Some(found) = cells.next_cell_with_formula_metadata().map_err(damaged)? {
        let value = match found.value {
            DataRef::DateTime(moment) if are_numbers.next() == Some(true) => DataRef::Float(moment.as_f64()),
            other => other,
        };
        let Some(cell) = read_cell(value, found.formula.is_some(), is_1904) else { continue };
        let (row, column) = found.pos;
        if Some(found.pos) <= last || row >= MAX_ROWS {
            return Err(damaged("its cells are out of order").into());
        } else if column as usize >= MAX_FIELDS || bytes > MAX_TEXT_BYTES {
            let message = format!("the sheet has more than the limit of {MAX_FIELDS} columns or 4 GiB of values");
            return Err(Error::data(message).at_line(u64::from(row) + 1).into());
        }
        let (last_row, last_column) = last.unwrap_or_default();
        rows += usize::from(last.is_none() || row > last_row);
        if rows > most_rows {
            break;
        }
        text.clear();
        text.extend(std::iter::repeat_n(b'\n', (row - last_row) as usize));
        text.extend(std::iter::repeat_n(b',', if row > last_row { column } else { column - last_column } as usize));
        write_cell(&cell, spelling, &mut text);
        into.write_all(&text)?;
        bytes += text.len();
        last = Some(found.pos);
    }
    if last.is_some() { into.write_all(b"\n") } else { Ok(()) }
}

/// For each cell that calamine calls a date, whether it is a number: it takes the G of General's Japanese name for an era.
fn numbers_among_dates(book: &mut Book, name: &str) -> io::Result<Vec<bool>> {
    let is_general =
        |style: &Style| style.number_format.as_ref().is_some_and(|format| format.format_code.contains("G/標準"));
    let mut cells = book.worksheet_cells_reader(name).map_err(damaged)?;
    let mut are_numbers = Vec::new();
    if cells.styles().iter().any(is_general) {
        while let Some((cell, style)) = cells.next_cell_with_style_id().map_err(damaged)? {
            if let DataRef::DateTime(_) = cell.get_value() {
                are_numbers.push(cells.styles().get(style).is_some_and(is_general));
            }
        }
    }
    Ok(are_numbers)
}

/// `None` for an empty cell.
fn read_cell(value: DataRef<'_>, has_formula: bool, is_1904: bool) -> Option<Cell<'_>> {
    Some(match value {
        // Programs other than Excel write formulas without their results.
        DataRef::Empty if has_formula => Cell::Typed("#UNCALCULATED".into()),
        DataRef::Empty | DataRef::SharedString("") => return None,
        DataRef::String(text) if text.is_empty() => return None,
        DataRef::String(text) | DataRef::DurationIso(text) => Cell::Text(text.into()),
        DataRef::SharedString(text) => Cell::Text(text.into()),
        DataRef::Int(number) => Cell::Typed(number.to_string()),
        DataRef::Float(number) => Cell::Typed(spell_number(number)),
        DataRef::Bool(truth) => Cell::Typed(truth.to_string()),
        DataRef::DateTime(moment) => Cell::Typed(spell_moment(&moment, is_1904)),
        DataRef::DateTimeIso(text) => Cell::Typed(text),
        DataRef::Error(error) => Cell::Typed(format!("#{}", error.to_string().trim_start_matches('#'))),
    })
}

fn write_cell(cell: &Cell, spelling: &Spelling, text: &mut Vec<u8>) {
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
    for byte in value.bytes() {
        match byte {
            b'\n' => text.extend(b"\\n"),
            b'\r' => text.extend(b"\\r"),
            b'\\' | b',' | Dialect::TYPED_CELL => text.extend([b'\\', byte]),
            _ => text.push(byte),
        }
    }
    text.extend(mark);
}

fn spell_number(number: f64) -> String {
    if number.fract() == 0.0 && number.abs() < 1e15 {
        return (number as i64).to_string();
    }
    let rounded = format!("{number:.*e}", DIGITS - 1).parse().unwrap_or(number);
    // As Excel shows it, which tells an integer column that its last digits are lost.
    if rounded.abs() >= 1e15 { format!("{rounded:E}").replace('E', "E+") } else { rounded.to_string() }
}

fn spell_moment(moment: &ExcelDateTime, is_1904: bool) -> String {
    let days = moment.as_f64();
    if moment.is_duration() || (0.0..1.0).contains(&days) {
        let millis = (days.abs() * 86_400_000.0).round() as u64;
        let sign = if days < 0.0 { "-" } else { "" };
        let fraction = if millis.is_multiple_of(1000) { String::new() } else { format!(".{:03}", millis % 1000) };
        return format!(
            "{sign}{:02}:{:02}:{:02}{fraction}",
            millis / 3_600_000,
            millis / 60_000 % 60,
            millis / 1000 % 60
        );
    }
    let serial = days + if is_1904 { DAYS_TO_1904 } else { 0.0 };
    match time::from_excel((serial * 1e12) as i64) {
        Ok(micros) if !time::RANGE.contains(&micros) => "#DATE".into(),
        Ok(micros) if micros % time::DAY == 0 => time::civil(micros).date().to_string(),
        Ok(micros) => time::spell(micros, 0),
        Err(_) => "#DATE".into(),
    }
}

//! Opens a workbook, and chooses its sheet.

use std::{
    io::{BufReader, Read},
    panic::{AssertUnwindSafe, catch_unwind},
};

use calamine::{Reader, SheetType, SheetVisible, Xlsx};

use super::{
    limits::{self, damaged},
    sheet::{self, Book},
};
use crate::{
    error::{Error, Result},
    memory::Budget,
    read::{
        labels::list,
        member_names::in_member,
        text::{Text, sample::SEARCHED_RECORDS},
    },
    table::Reading,
};

/// `fits` fails for the top of a sheet that is not the table's.
pub fn open<'a>(
    bytes: impl Read,
    reading: &Reading,
    budget: &Budget,
    fits: impl Fn(Text) -> Result<()>,
) -> Result<Text<'a>> {
    let file = budget.spool.copy_to_file(bytes)?;
    limits::check(&file, budget.ceiling)?;
    let write_out = || {
        let mut book = Xlsx::new(BufReader::new(file)).map_err(damaged)?;
        let name = match &reading.sheet {
            Some(wanted) => named(&book, wanted)?,
            None => only_fitting(&mut book, reading, fits)?,
        };
        budget.spool.write_file(|text| sheet::write(&mut book, &name, &reading.spelling, usize::MAX, text))
    };
    let text = catch_unwind(AssertUnwindSafe(write_out)).map_err(|_| damaged("its parts disagree"))??;
    Text::of_sheet(text, reading)
}

fn named(book: &Book, wanted: &str) -> Result<String> {
    let names = book.sheet_names();
    let found = names.iter().find(|name| name.trim().to_lowercase() == wanted.trim().to_lowercase());
    found.cloned().ok_or_else(|| {
        let names = list(names.iter().map(String::as_str));
        Error::data(format!("hivedrop.sheet is {wanted:?}, but the workbook has only {names}"))
    })
}

fn only_fitting(book: &mut Book, reading: &Reading, fits: impl Fn(Text) -> Result<()>) -> Result<String> {
    let mut sheets = book.sheets_metadata().to_vec();
    sheets.retain(|sheet| sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible);
    let mut fitting = Vec::new();
    let mut first_misfit = None;
    for name in sheets.into_iter().map(|sheet| sheet.name) {
        let mut top = Vec::new();
        let rows = reading.skip_lines.saturating_add(reading.skip_footer_lines).saturating_add(SEARCHED_RECORDS);
        sheet::write(book, &name, &reading.spelling, rows, &mut top).map_err(|error| Error::from_io(error, damaged))?;
        if top.is_empty() {
            continue;
        }
        match Text::of_sheet(&top[..], reading).and_then(&fits) {
            Ok(()) => fitting.push(name),
            Err(error) => drop(first_misfit.get_or_insert(in_member(error, &format!("sheet {name:?}")))),
        }
    }
    match &fitting[..] {
        [only] => Ok(only.clone()),
        [] => Err(first_misfit.unwrap_or_else(|| {
            Error::data("every visible sheet of the workbook is empty; hivedrop.sheet can name a hidden one")
        })),
        several => Err(Error::data(format!(
            "the sheets {} all fit; choose one with hivedrop.sheet, which leaves out the rest",
            list(several.iter().map(String::as_str))
        ))),
    }
}

//! Writes a sheet out in `Dialect::SHEET`, so that a record's line is its row's number.

use std::{
    collections::{BTreeMap, HashMap},
    io::{self, Write},
    ops::{Bound, ControlFlow},
};

use super::{
    book::{Book, Position},
    cell::{Cell, write_cell},
    limits::damaged,
};
use crate::{error::Error, read::text::spans::MAX_FIELDS, table::Spelling};

const MAX_ROWS: u32 = 1 << 20;
/// One long text can be shared by any number of cells.
const MAX_TEXT_BYTES: u64 = 4 << 30;

/// Stops after `most_rows` that are not empty. Returns how many bytes it wrote.
pub fn write(
    book: &mut Book,
    name: &str,
    spelling: &Spelling,
    most_rows: usize,
    into: &mut impl Write,
) -> io::Result<u64> {
    let merges = book.merges(name)?.iter().filter(|merge| merge.end.0 > merge.start.0);
    let last_rows: HashMap<Position, u32> = merges.map(|merge| (merge.start, merge.end.0)).collect();
    let mut sheet = SheetWriter { into, bytes: 0, last: None, merged: BTreeMap::new() };
    let (mut rows, mut text) = (0, Vec::new());
    book.each_cell(name, &mut |position: Position, cell: Cell| {
        if Some(position) <= sheet.last || position.0 >= MAX_ROWS {
            return Err(damaged("its cells are out of order").into());
        }
        rows += usize::from(sheet.last.is_none_or(|(row, _)| position.0 > row));
        if rows > most_rows {
            return Ok(ControlFlow::Break(()));
        }
        text.clear();
        write_cell(&cell, spelling, &mut text);
        sheet.add(position, &text)?;
        if let Some(last_row) = last_rows.get(&position) {
            sheet.merged.insert(position.1, (*last_row, text.clone()));
        }
        Ok(ControlFlow::Continue(()))
    })?;
    sheet.finish()
}

struct SheetWriter<W> {
    into: W,
    bytes: u64,
    last: Option<Position>,
    /// By column, each cell that is merged down as far as the current row, with its last row.
    merged: BTreeMap<u32, (u32, Vec<u8>)>,
}

impl<W: Write> SheetWriter<W> {
    /// A merged cell fills only the rows that have a cell of their own. Any other is the lower half of the row above.
    fn add(&mut self, (row, column): Position, text: &[u8]) -> io::Result<()> {
        if let Some((last_row, _)) = self.last.filter(|(last_row, _)| *last_row < row) {
            self.fill((last_row, u32::MAX))?;
            self.merged.retain(|_, (last_row, _)| *last_row >= row);
        }
        self.fill((row, column))?;
        self.put((row, column), text)
    }

    /// Writes the merged cells of a row that lie between the last cell and this column.
    fn fill(&mut self, (row, column): Position) -> io::Result<()> {
        if self.merged.is_empty() {
            return Ok(());
        }
        let after = self
            .last
            .filter(|(last_row, _)| *last_row == row)
            .map_or(Bound::Unbounded, |(_, last)| Bound::Excluded(last));
        let merged = std::mem::take(&mut self.merged);
        merged
            .range((after, Bound::Excluded(column)))
            .try_for_each(|(column, (_, text))| self.put((row, *column), text))?;
        self.merged = merged;
        Ok(())
    }

    fn put(&mut self, (row, column): Position, text: &[u8]) -> io::Result<()> {
        if column as usize >= MAX_FIELDS || self.bytes > MAX_TEXT_BYTES {
            let message = format!("the sheet has more than the limit of {MAX_FIELDS} columns or 4 GiB of values");
            return Err(Error::data(message).at_line(u64::from(row) + 1).into());
        }
        let (last_row, last_column) = self.last.replace((row, column)).unwrap_or_default();
        let (line_ends, commas) = (row - last_row, if row > last_row { column } else { column - last_column });
        (0..line_ends).try_for_each(|_| self.into.write_all(b"\n"))?;
        (0..commas).try_for_each(|_| self.into.write_all(b","))?;
        self.bytes += u64::from(line_ends + commas) + text.len() as u64;
        self.into.write_all(text)
    }

    fn finish(mut self) -> io::Result<u64> {
        let Some((row, _)) = self.last else { return Ok(0) };
        self.fill((row, u32::MAX))?;
        self.into.write_all(b"\n").map(|()| self.bytes + 1)
    }
}

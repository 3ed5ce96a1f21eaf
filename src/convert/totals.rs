//! `hivedrop.trailer`: counts and adds up a file's rows, to compare them with its last line.

use arrow::{
    array::{ArrayRef, AsArray},
    compute::cast,
    datatypes::{DataType, Decimal128Type, Decimal256Type, DecimalType, i256},
};
use regex::Captures;

use crate::{
    error::{Error, Result},
    read::{batch::Batch, member_names::MemberNames},
    table::{Column, Recipe, Trailer, Type},
    values::{Dialect, Field, Gathered, Parser},
};

const MAX_DIGITS: u8 = Decimal128Type::MAX_PRECISION;

/// Each member of an archive has its own trailer.
pub struct Totals<'a> {
    recipe: &'a Recipe,
    trailer: &'a Trailer,
    trailers_seen: usize,
    /// Since the last trailer, as are the others.
    rows: u64,
    /// In the order of the trailer's, and in units of their columns' last digits.
    sums: Vec<i256>,
    first_bad_row: Option<Error>,
}

impl<'a> Totals<'a> {
    /// `None` if the table's files have no trailer.
    pub fn of(recipe: &'a Recipe) -> Option<Self> {
        let trailer = recipe.controls.trailer.as_ref()?;
        let sums = vec![i256::ZERO; trailer.sums.len()];
        Some(Self { recipe, trailer, trailers_seen: 0, rows: 0, sums, first_bad_row: None })
    }

    /// Batches must come in the file's order. Bad rows count too, since the sender counted them.
    pub fn add(&mut self, batch: &Batch, members: &MemberNames) -> Result<()> {
        self.rows += batch.rows_read;
        self.first_bad_row = self.first_bad_row.take().or_else(|| batch.found.first.clone());
        for (sum, (_, column)) in self.sums.iter_mut().zip(&self.trailer.sums) {
            if let Some(values) = batch.arrays.get(*column) {
                *sum += sum_of(values, scale_of(&self.recipe.columns[*column]))?;
            }
        }
        let Some((line, text)) = &batch.footer else { return Ok(()) };
        let at_trailer = |error: Error| members.place(error.at_line(*line));
        let groups = self.trailer.pattern.captures(text).ok_or_else(|| at_trailer(no_trailer()))?;
        self.compare_count(&groups).map_err(at_trailer)?;
        self.compare_sums(&groups).map_err(|error| match &self.first_bad_row {
            Some(bad) => {
                bad.clone().reworded(|cause| format!("{cause} (and so the trailer's sum cannot be confirmed)"))
            }
            None => at_trailer(error),
        })?;
        *self = Self { trailers_seen: self.trailers_seen + 1, ..Self::of(self.recipe).expect("it has a trailer") };
        Ok(())
    }

    pub fn check_none_lacks_one(&self, members: &MemberNames) -> Result<()> {
        if self.trailers_seen == members.count() { Ok(()) } else { Err(no_trailer()) }
    }

    fn compare_count(&self, groups: &Captures) -> Result<()> {
        if self.trailer.pattern.capture_names().all(|name| name != Some("rows")) {
            return Ok(());
        }
        match self.number(groups, "rows", 0)? {
            stated if stated == i256::from_i128(self.rows.into()) => Ok(()),
            stated => Err(Error::data(format!(
                "the trailer counts {stated} rows, and the file has {}; have it sent again",
                self.rows
            ))),
        }
    }

    fn compare_sums(&self, groups: &Captures) -> Result<()> {
        for (sum, (group, column)) in self.sums.iter().zip(&self.trailer.sums) {
            let column = &self.recipe.columns[*column];
            if self.number(groups, group, scale_of(column))? != *sum {
                let sum = Decimal256Type::format_decimal(*sum, Decimal256Type::MAX_PRECISION, scale_of(column) as i8);
                let error = Error::data("the rows do not add up to the trailer's sum; have the file sent again");
                return Err(error
                    .in_column(&column.name)
                    .with_detail(format!("theirs is {sum}"))
                    .with_value(&groups[&**group]));
            }
        }
        Ok(())
    }

    /// It is spelt as the file's other numbers are.
    fn number(&self, groups: &Captures, group: &str, scale: u8) -> Result<i256> {
        let text = groups.name(group).map_or("", |found| found.as_str());
        let column = Column::plain(group, Type::Decimal { precision: MAX_DIGITS, scale });
        let mut cell = Gathered::default();
        cell.push(text, Field::QUOTED);
        let parser = Parser::of_column(&self.recipe.reading.spelling, &column);
        let number = parser.parse(cell.cells(Dialect::PLAIN), &column.ty).array;
        if number.null_count() > 0 {
            let message = format!(
                "the trailer's {group} is not a number with up to {scale} decimal places; check hivedrop.trailer"
            );
            return Err(Error::data(message).with_value(text));
        }
        sum_of(&number, scale)
    }
}

fn scale_of(column: &Column) -> u8 {
    column.ty.exact_scale().unwrap_or(0)
}

fn sum_of(values: &ArrayRef, scale: u8) -> Result<i256> {
    let digits = cast(values, &DataType::Decimal128(MAX_DIGITS, scale as i8))?;
    Ok(digits
        .as_primitive::<Decimal128Type>()
        .iter()
        .flatten()
        .fold(i256::ZERO, |sum, value| sum + i256::from_i128(value)))
}

fn no_trailer() -> Error {
    Error::data(
        "the file does not end in a line that matches hivedrop.trailer, so it may be cut short; have it sent again",
    )
}

//! Builds a batch of the table's columns from a batch of the file's fields, as a [`Binding`] directs.

use std::{collections::HashSet, sync::Arc};

use arrow::{
    array::{
        Array, ArrayRef, AsArray, Int32Array, Int64Array, MapArray, StringArray, StructArray, UInt32Array,
        new_null_array,
    },
    buffer::OffsetBuffer,
    compute::{interleave, take},
};

use super::{
    binding::{Binding, Feed},
    rejects::Flagged,
};
use crate::{
    error::Result,
    table::{Column, Spelling, Type, to_half_width},
    values::{Cause, Parser, Typed, cast::Caster, derive, number, show},
};

/// Some rows of a source, whatever its format.
pub trait Fields {
    fn row_count(&self) -> usize;
    fn typed(&self, field: usize, parser: Parser, ty: &Type) -> Result<Typed>;
    fn line(&self, row: usize) -> u64;
}

#[derive(Clone, Copy, Debug)]
pub struct BadCell {
    pub row: u32,
    pub column: usize,
    pub cause: Cause,
}

pub struct Assembled {
    pub arrays: Vec<ArrayRef>,
    pub bad: Vec<BadCell>,
    pub erased: HashSet<u32>,
}

impl Assembled {
    pub fn count(&self) -> u32 {
        self.arrays[0].len() as u32
    }

    pub fn flagged(&self, record_of_row: impl Fn(u32) -> u32) -> impl Iterator<Item = Flagged> {
        self.bad.iter().map(move |cell| Flagged {
            record: record_of_row(cell.row),
            column: Some(cell.column),
            cause: cell.cause,
        })
    }
}

pub fn assemble(fields: &dyn Fields, binding: &Binding, columns: &[Column], spelling: &Spelling) -> Result<Assembled> {
    let rows = fields.row_count();
    let repeat = |value: &ArrayRef| match value.is_null(0) {
        true => Ok(new_null_array(value.data_type(), rows)),
        false => take(value, &UInt32Array::from(vec![0; rows]), None),
    };
    let mut arrays = Vec::with_capacity(columns.len());
    let mut bad = Vec::new();
    for (index, (column, feed)) in columns.iter().zip(&binding.feeds).enumerate() {
        let parser = Parser::of_column(spelling, column);
        let typed = match feed {
            Feed::Field(field) => read_field(fields, *field, column, parser)?,
            Feed::Constant(value) => Typed::good(repeat(value)?),
            Feed::Confirmed(value, field) => confirm(fields.typed(*field, parser, &column.ty)?, repeat(value)?),
            Feed::Line { after } => {
                let lines = Int64Array::from_iter_values((0..rows).map(|row| (after + fields.line(row)) as i64));
                Caster { parser, rounds_floats: false }.convert(&(Arc::new(lines) as ArrayRef), &column.ty)?
            }
            Feed::Extra => Typed::good(extras(fields, &binding.extras, parser)?),
            // Filled in below, since it may depend on a later column.
            Feed::Derived(..) => Typed::good(Arc::new(Int32Array::new_null(0))),
        };
        bad.extend(typed.bad.into_iter().map(|(row, cause)| BadCell { row, column: index, cause }));
        arrays.push(typed.array);
    }
    for (index, feed) in binding.feeds.iter().enumerate() {
        if let Feed::Derived(part, of) = feed {
            let zone = columns[*of].has_instants.then_some(&spelling.timezone);
            arrays[index] = derive(*part, &arrays[*of], zone, &columns[index].ty)?;
        }
    }
    for (index, _) in columns.iter().enumerate().filter(|(_, column)| column.is_required) {
        flag_nulls(&arrays[index], index, &mut bad);
    }
    Ok(Assembled { arrays, bad, erased: HashSet::new() })
}

fn read_field(fields: &dyn Fields, field: usize, column: &Column, parser: Parser) -> Result<Typed> {
    let mut typed = fields.typed(field, parser, &column.ty)?;
    if let Some(earlier) = &column.earlier {
        let spelling = Spelling { points_may_group: parser.spelling.points_may_group, ..earlier.spelling.clone() };
        let before = fields.typed(
            field,
            Parser { spelling: &spelling, format: earlier.format.as_ref(), ..parser },
            &column.ty,
        )?;
        if before.array.to_data() != typed.array.to_data() {
            let unread: HashSet<u32> = before.bad.iter().chain(&typed.bad).map(|(row, _)| *row).collect();
            let has_changed = |row: &u32| {
                !unread.contains(row) && show(&before.array, *row as usize) != show(&typed.array, *row as usize)
            };
            let changed: Vec<u32> = (0..before.array.len() as u32).filter(has_changed).collect();
            typed.bad.extend(changed.into_iter().map(|row| (row, Cause::ChangedByFix)));
        }
        if let (None, Some(mark)) = (spelling.decimal_mark, parser.spelling.decimal_mark)
            && !before.bad.is_empty()
        {
            let texts = fields.typed(field, parser, &Type::String)?.array;
            let doubtful = may_be_thousands(texts.as_string(), &before.bad, mark.into());
            typed.bad.extend(doubtful.into_iter().map(|row| (row, Cause::ChangedByFix)));
        }
    }
    Ok(typed)
}

/// The rows like `1,200` among those that were `unread`, if they outnumber those like `4,50`, which show that `mark` begins
/// decimals and may be typing mistakes. With none of those, the other mark fits as well, and so neither is advised.
fn may_be_thousands(texts: &StringArray, unread: &[(u32, Cause)], mark: char) -> Vec<u32> {
    let is_doubtful = |row: &u32| {
        let text = to_half_width(texts.value(*row as usize));
        number::is_grouped(text.trim_matches(|c: char| !c.is_ascii_digit()), mark)
    };
    let doubtful: Vec<u32> = unread.iter().map(|(row, _)| *row).filter(is_doubtful).collect();
    let marked = texts.iter().flatten().filter(|text| to_half_width(text).contains(mark)).count();
    if (doubtful.len() + 1..=2 * doubtful.len()).contains(&marked) { doubtful } else { Vec::new() }
}

/// A cell that could not be read is NULL too, and has its cause already.
fn flag_nulls(array: &ArrayRef, column: usize, bad: &mut Vec<BadCell>) {
    if array.null_count() > 0 {
        let unread: HashSet<u32> = bad.iter().filter(|cell| cell.column == column).map(|cell| cell.row).collect();
        let nulls = (0..array.len() as u32).filter(|row| array.is_null(*row as usize) && !unread.contains(row));
        bad.extend(nulls.map(|row| BadCell { row, column, cause: Cause::Required }));
    }
}

fn confirm(mut read: Typed, from_key: ArrayRef) -> Typed {
    if read.array.to_data() != from_key.to_data() {
        let unread: HashSet<u32> = read.bad.iter().map(|(row, _)| *row).collect();
        // An empty text and NULL share a partition.
        let spelt = |array: &ArrayRef, row: u32| show(array, row as usize).unwrap_or_default();
        let differing = (0..from_key.len() as u32)
            .filter(|row| !unread.contains(row) && spelt(&read.array, *row) != spelt(&from_key, *row));
        let differing: Vec<_> = differing.map(|row| (row, Cause::KeyDisagrees)).collect();
        read.bad.extend(differing);
    }
    read
}

fn extras(fields: &dyn Fields, extras: &[(String, usize)], parser: Parser) -> Result<ArrayRef> {
    let rows = fields.row_count();
    let texts = extras
        .iter()
        .map(|(_, field)| Ok(fields.typed(*field, parser, &Type::String)?.array))
        .collect::<Result<Vec<_>>>()?;
    let cells: Vec<(usize, usize)> =
        (0..rows).flat_map(|row| (0..extras.len()).map(move |extra| (extra, row))).collect();
    let keys: ArrayRef = Arc::new(StringArray::from_iter_values(cells.iter().map(|(extra, _)| &extras[*extra].0)));
    let values = if texts.is_empty() {
        keys.clone()
    } else {
        interleave(&texts.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &cells)?
    };
    let entries = StructArray::try_new(Type::map_fields(&Type::String, &Type::String), vec![keys, values], None)?;
    let offsets = OffsetBuffer::from_repeated_length(extras.len(), rows);
    Ok(Arc::new(MapArray::try_new(Type::map_entries(&Type::String, &Type::String), offsets, entries, None, false)?))
}

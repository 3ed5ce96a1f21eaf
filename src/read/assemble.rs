//! Builds a batch of the table's columns from a batch of the file's fields, as a [`Binding`] directs.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, Int32Array, MapArray, StringArray, StructArray, UInt32Array},
    buffer::OffsetBuffer,
    compute::{interleave, take},
};

use super::binding::{Binding, Feed};
use crate::{
    error::Result,
    table::{Column, Spelling, Type},
    values::{Cause, Dialect, Field, Gathered, Parser, Typed, derive, show},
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
}

pub fn assemble(fields: &dyn Fields, binding: &Binding, columns: &[Column], spelling: &Spelling) -> Result<Assembled> {
    let rows = fields.row_count();
    let repeat = |value: &ArrayRef| take(value, &UInt32Array::from(vec![0; rows]), None);
    let mut arrays = Vec::with_capacity(columns.len());
    let mut bad = Vec::new();
    for (index, (column, feed)) in columns.iter().zip(&binding.feeds).enumerate() {
        let parser = Parser::new(spelling, column.format.as_ref());
        let typed = match feed {
            Feed::Field(field) => fields.typed(*field, parser, &column.ty)?,
            Feed::Constant(value) => Typed::good(repeat(value)?),
            Feed::Confirmed(value, field) => confirm(fields.typed(*field, parser, &column.ty)?, repeat(value)?),
            Feed::Line => {
                let mut lines = Gathered::default();
                (0..rows).for_each(|row| lines.push(&fields.line(row).to_string(), Field::CANONICAL));
                parser.parse(lines.cells(Dialect::PLAIN), &column.ty)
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
            arrays[index] = derive(*part, &arrays[*of], &columns[index].ty)?;
        }
    }
    Ok(Assembled { arrays, bad })
}

fn confirm(mut read: Typed, from_key: ArrayRef) -> Typed {
    if read.array.to_data() != from_key.to_data() {
        let unread: std::collections::HashSet<u32> = read.bad.iter().map(|(row, _)| *row).collect();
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

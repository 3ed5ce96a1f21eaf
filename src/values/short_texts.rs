//! The quick reading of a column of short ASCII, such as codes, where a call for each cell would be most of the work.

use arrow::{
    array::StringArray,
    buffer::{NullBuffer, OffsetBuffer},
};

use super::{cells::Cells, field::Field};

/// Copied whole, and then written over.
const COPY_BYTES: usize = 32;
const SAMPLE_CELLS: usize = 32;

/// Gives up at an escape, a cell over `most_bytes`, one whose first byte `is_doubtful`, or an empty one that is not NULL.
#[inline(never)]
pub fn read(cells: Cells, most_bytes: usize, is_doubtful: &[bool; 256], is_empty_null: bool) -> Option<StringArray> {
    // Arrow checks the UTF-8 of what it is given whole, and is only quick at it for ASCII.
    if !cells
        .iter()
        .take(SAMPLE_CELLS)
        .all(|field| cells.raw(field).len() <= 2 * COPY_BYTES && cells.raw(field).is_ascii())
    {
        return None;
    }
    let text = cells.text.as_bytes();
    let mut bytes = vec![0; cells.iter().map(|field| field.end() - field.start()).sum::<usize>() + COPY_BYTES];
    let (mut offsets, mut end) = (vec![0; cells.rows.len() + 1], 0);
    for (offset, field) in offsets[1..].iter_mut().zip(cells.iter()) {
        let (onward, length) = (&text[field.start()..], field.end() - field.start());
        let is_odd = field.has(Field::ESCAPED)
            | ((field.has(Field::QUOTED | Field::CANONICAL) | !is_empty_null) & (length == 0));
        if is_odd | (length > most_bytes) | onward.first().is_some_and(|first| is_doubtful[usize::from(*first)]) {
            return None;
        }
        match onward.first_chunk::<COPY_BYTES>() {
            Some(start) if length <= COPY_BYTES => bytes[end..][..COPY_BYTES].copy_from_slice(start),
            _ => bytes[end..][..length].copy_from_slice(&onward[..length]),
        }
        end += length;
        *offset = end as i32;
    }
    bytes.truncate(end);
    let has_nulls = offsets.iter().zip(&offsets[1..]).fold(false, |found, (start, end)| found | (start == end));
    let nulls = has_nulls.then(|| NullBuffer::new(cells.filled()));
    StringArray::try_new(OffsetBuffer::new(offsets.into()), bytes.into(), nulls).ok()
}

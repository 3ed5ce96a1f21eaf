//! Hands a column's rows to its Parquet leaves, with the definition and repetition levels of nested values.

use arrow::{
    array::{Array, AsArray},
    buffer::NullBuffer,
    datatypes::DataType,
};

use super::leaf::Leaf;

pub fn push(array: &dyn Array, rows: &[u32], leaves: &mut [Leaf]) {
    if !array.data_type().is_nested() {
        let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) else {
            return leaves[0].push(array, rows, None);
        };
        let (defined, definitions) = flat_levels(nulls, rows);
        return leaves[0].push(array, &defined, Some((&definitions, &[])));
    }
    let slots = Slots { rows: rows.to_vec(), definitions: vec![0; rows.len()], repetitions: Vec::new() };
    descend(array, true, slots, Depth::default(), &mut leaves.iter_mut());
}

/// The rows that have values, and every row's level. No branch depends on a NULL, which no processor can predict.
fn flat_levels(nulls: &NullBuffer, rows: &[u32]) -> (Vec<u32>, Vec<u16>) {
    if nulls.null_count() * 2 > nulls.len()
        && let Some(first) = rows.first().copied()
        && rows.iter().zip(first..).fold(true, |are_adjacent, (row, expected)| are_adjacent & (*row == expected))
    {
        let mut definitions = vec![0; rows.len()];
        let nulls = nulls.slice(first as usize, rows.len());
        let defined = nulls.valid_indices().inspect(|place| definitions[*place] = 1).map(|place| rows[place]).collect();
        return (defined, definitions);
    }
    let (bits, offset) = (nulls.validity(), nulls.offset());
    let (mut defined, mut definitions, mut count) = (vec![0; rows.len()], vec![0; rows.len()], 0);
    for (row, definition) in rows.iter().zip(&mut definitions) {
        let bit = offset + *row as usize;
        *definition = u16::from(bits[bit / 8] >> (bit % 8) & 1);
        defined[count] = *row;
        count += usize::from(*definition);
    }
    defined.truncate(count);
    (defined, definitions)
}

/// The entries that reach one level of the schema.
#[derive(Clone, Default)]
struct Slots {
    /// The array's row for each entry that is still fully defined.
    rows: Vec<u32>,
    definitions: Vec<u16>,
    /// Empty outside lists.
    repetitions: Vec<u16>,
}

#[derive(Clone, Copy, Default)]
struct Depth {
    definition: u16,
    repetition: u16,
}

fn descend(
    array: &dyn Array,
    is_optional: bool,
    mut slots: Slots,
    mut depth: Depth,
    leaves: &mut std::slice::IterMut<Leaf>,
) {
    if is_optional {
        let nulls = array.nulls();
        let mut defined = slots.definitions.iter_mut().filter(|level| **level == depth.definition);
        slots.rows.retain(|row| {
            let is_valid = nulls.is_none_or(|nulls| nulls.is_valid(*row as usize));
            defined.next().into_iter().for_each(|level| *level += u16::from(is_valid));
            is_valid
        });
        depth.definition += 1;
    }
    let deeper = Depth { definition: depth.definition + 1, repetition: depth.repetition + 1 };
    match array.data_type() {
        DataType::Struct(_) => {
            for field in array.as_struct().columns() {
                descend(field, true, slots.clone(), depth, leaves);
            }
        }
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            descend(list.values(), true, unnest(&slots, list.value_offsets(), depth), deeper, leaves);
        }
        DataType::Map(..) => {
            let map = array.as_map();
            let entries = unnest(&slots, map.value_offsets(), depth);
            descend(map.keys(), false, entries.clone(), deeper, leaves);
            descend(map.values(), true, entries, deeper, leaves);
        }
        _ => {
            let leaf = leaves.next().expect("the schema has a leaf for each scalar");
            leaf.push(array, &slots.rows, Some((&slots.definitions, &slots.repetitions)));
        }
    }
}

/// Replaces each list by its elements. A NULL or empty one keeps its single entry.
fn unnest(slots: &Slots, offsets: &[i32], depth: Depth) -> Slots {
    let mut inner = Slots::default();
    let mut rows = slots.rows.iter();
    for (index, definition) in slots.definitions.iter().enumerate() {
        let row = if *definition == depth.definition { rows.next() } else { None };
        let elements = row.map_or(0..0, |row| offsets[*row as usize] as u32..offsets[*row as usize + 1] as u32);
        inner.repetitions.push(slots.repetitions.get(index).copied().unwrap_or(0));
        inner.definitions.push(definition + u16::from(!elements.is_empty()));
        for _ in 1..elements.len() {
            inner.repetitions.push(depth.repetition + 1);
            inner.definitions.push(definition + 1);
        }
        inner.rows.extend(elements);
    }
    inner
}

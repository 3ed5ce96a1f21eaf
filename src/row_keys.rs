//! The keys of an upsert, as hashes. The ledger stores them, so they must never change with the program.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray},
    compute::{SortOptions, cast, concat, sort_limit},
    datatypes::{DataType, Decimal128Type, Int64Type},
};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use crate::error::Result;

/// The top 95 bits of a hash. Among a billion keys, the chance that any two share one is 1 in 10^11.
pub type RowKey = u128;

pub const KEY_MASK: u128 = !0 << 33;

/// `None` for a row with a NULL in its key. A value keeps its hash when its column is widened.
pub fn of_rows(columns: &[ArrayRef]) -> Result<Vec<Option<RowKey>>> {
    let mut hashes = vec![Some(0_u128); columns.first().map_or(0, |column| column.len())];
    for column in columns {
        match column.data_type() {
            DataType::Decimal32(_, scale) | DataType::Decimal64(_, scale) | DataType::Decimal128(_, scale) => {
                let wide = cast(column, &DataType::Decimal128(38, *scale))?;
                mix(
                    &mut hashes,
                    wide.as_primitive::<Decimal128Type>().iter().map(|value| value.map(i128::to_le_bytes)),
                );
            }
            DataType::Utf8 => mix(&mut hashes, column.as_string::<i32>().iter()),
            DataType::Binary => mix(&mut hashes, column.as_binary::<i32>().iter()),
            _ => {
                let wide = cast(column, &DataType::Int64)?;
                mix(&mut hashes, wide.as_primitive::<Int64Type>().iter().map(|value| value.map(i64::to_le_bytes)));
            }
        }
    }
    Ok(hashes.into_iter().map(|hash| Some(hash? & KEY_MASK)).collect())
}

/// The values of `hivedrop.order_by`, as numbers that keep their order when the column is widened.
pub fn orders(column: &ArrayRef) -> Result<Vec<i64>> {
    Ok(match column.data_type() {
        DataType::Decimal32(_, scale) | DataType::Decimal64(_, scale) | DataType::Decimal128(_, scale) => {
            let digits = cast(column, &DataType::Decimal128(38, *scale))?;
            digits.as_primitive::<Decimal128Type>().values().iter().map(|digits| *digits as i64).collect()
        }
        _ => cast(column, &DataType::Int64)?.as_primitive::<Int64Type>().values().to_vec(),
    })
}

fn mix(hashes: &mut [Option<u128>], values: impl Iterator<Item = Option<impl AsRef<[u8]>>>) {
    for (hash, value) in hashes.iter_mut().zip(values) {
        *hash = hash.zip(value).map(|(hash, value)| xxh3_128_with_seed(value.as_ref(), hash as u64) ^ hash);
    }
}

/// The values of some keys, to compare with a data file's bounds. Of many, only the least and the greatest are kept.
#[derive(Clone, Default)]
pub struct KeyValues {
    /// One for each column of the key, in no order. None if there are no keys.
    pub columns: Vec<ArrayRef>,
    /// Whether the values between them count too.
    pub is_range: bool,
}

impl KeyValues {
    const MAX_LISTED: usize = 10_000;

    pub fn add(&mut self, more: &Self) -> Result<()> {
        for (index, column) in more.columns.iter().enumerate() {
            match self.columns.get_mut(index) {
                Some(known) => *known = concat(&[known, column])?,
                None => self.columns.push(Arc::clone(column)),
            }
        }
        self.is_range |= more.is_range || self.columns.iter().any(|column| column.len() > Self::MAX_LISTED);
        for column in self.columns.iter_mut().filter(|_| self.is_range) {
            let first = |descending| sort_limit(column, Some(SortOptions { descending, nulls_first: false }), Some(1));
            *column = concat(&[&first(false)?, &first(true)?])?;
        }
        Ok(())
    }
}

/// Numbers its keys in order, and finds one in constant time.
pub struct KeySet {
    keys: Vec<RowKey>,
    /// Where the keys of each value of the top bits start. Hashes are spread evenly, so each has few.
    starts: Vec<u32>,
    shift: u32,
}

impl Default for KeySet {
    fn default() -> Self {
        Self::new(Vec::new())
    }
}

impl KeySet {
    pub fn new(mut keys: Vec<RowKey>) -> Self {
        keys.sort_unstable();
        keys.dedup();
        let bits = keys.len().max(2).ilog2();
        let shift = u128::BITS - bits;
        let mut starts = vec![0; (1 << bits) + 1];
        keys.iter().for_each(|key| starts[(key >> shift) as usize + 1] += 1);
        (1..starts.len()).for_each(|index| starts[index] += starts[index - 1]);
        Self { keys, starts, shift }
    }

    pub fn number_of(&self, key: RowKey) -> Option<usize> {
        let top = (key >> self.shift) as usize;
        (self.starts[top] as usize..self.starts[top + 1] as usize).find(|index| self.keys[*index] == key)
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{Int32Array, Int64Array, StringArray};

    use super::*;

    #[test]
    fn hashes_never_change_and_survive_widening() {
        let text: ArrayRef = Arc::new(StringArray::from(vec![Some("a"), None]));
        let narrow = of_rows(&[Arc::new(Int32Array::from(vec![7, 7])), text.clone()]).unwrap();
        assert_eq!(narrow, of_rows(&[Arc::new(Int64Array::from(vec![7, 7])), text]).unwrap());
        assert_eq!(narrow, [Some(135_102_144_066_784_027_454_541_238_179_865_821_184), None]);
    }
}

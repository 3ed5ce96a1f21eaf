//! A column chunk's least and greatest values, by which Athena skips row groups. A wrong bound would hide rows.

use parquet::{
    basic::{ConvertedType, Type as Physical},
    data_type::{ByteArray, FixedLenByteArray},
    file::statistics::{Statistics, ValueStatistics},
    schema::types::ColumnDescriptor,
};

/// Longer bounds only swell the footer.
const MAX_BOUND_BYTES: usize = 64;

#[derive(Clone, Debug, Default)]
pub enum Bounds {
    #[default]
    NoValues,
    Integers(i128, i128),
    Floats(f64, f64),
    /// Prefixes, longer than `MAX_BOUND_BYTES` only if they were cut.
    Bytes(Vec<u8>, Vec<u8>),
    /// Readers disagree on where NaN sorts, so a chunk that has one gets no bounds.
    Unordered,
}

impl Bounds {
    pub fn of_plain(plain: &[u8], descriptor: &ColumnDescriptor) -> Self {
        match descriptor.physical_type() {
            Physical::INT32 => Self::of_integers(plain.as_chunks().0.iter().map(|bytes| i32::from_le_bytes(*bytes))),
            Physical::INT64 => Self::of_integers(plain.as_chunks().0.iter().map(|bytes| i64::from_le_bytes(*bytes))),
            Physical::FLOAT => {
                Self::of_floats(plain.as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes).into()))
            }
            Physical::DOUBLE => Self::of_floats(plain.as_chunks().0.iter().map(|bytes| f64::from_le_bytes(*bytes))),
            Physical::FIXED_LEN_BYTE_ARRAY => {
                Self::of_integers(plain.chunks_exact(descriptor.type_length() as usize).map(big_endian))
            }
            _ => Self::of_byte_arrays(plain),
        }
    }

    pub fn of_integers<T: Ord + Copy + Into<i128>>(mut values: impl Iterator<Item = T>) -> Self {
        let Some(first) = values.next() else { return Self::NoValues };
        let (least, greatest) =
            values.fold((first, first), |(least, greatest), value| (least.min(value), greatest.max(value)));
        Self::Integers(least.into(), greatest.into())
    }

    fn of_floats(values: impl Iterator<Item = f64>) -> Self {
        // Flipping a negative float's other bits makes integer order match float order, with NaNs outermost.
        let flip = |bits: i64| bits ^ ((bits >> 63) & i64::MAX);
        let Self::Integers(least, greatest) = Self::of_integers(values.map(|value| flip(value.to_bits() as i64)))
        else {
            return Self::NoValues;
        };
        let [least, greatest] = [least, greatest].map(|bits| f64::from_bits(flip(bits as i64) as u64));
        if least.is_nan() || greatest.is_nan() { Self::Unordered } else { Self::Floats(least, greatest) }
    }

    fn of_byte_arrays(mut plain: &[u8]) -> Self {
        let mut values = std::iter::from_fn(|| {
            let (length, rest) = plain.split_first_chunk()?;
            let value;
            (value, plain) = rest.split_at(u32::from_le_bytes(*length) as usize);
            // The first bytes as a number settle nearly every comparison.
            let padded = || std::array::from_fn(|index| value.get(index).copied().unwrap_or(0));
            Some((u64::from_be_bytes(value.first_chunk().copied().unwrap_or_else(padded)), value))
        });
        let Some(first) = values.next() else { return Self::NoValues };
        let (mut least, mut greatest) = (first, first);
        for value in values {
            if value.0 <= least.0 || value.0 >= greatest.0 {
                (least, greatest) = (least.min(value), greatest.max(value));
            }
        }
        let prefix = |value: &[u8]| value[..value.len().min(MAX_BOUND_BYTES + 1)].to_vec();
        Self::Bytes(prefix(least.1), prefix(greatest.1))
    }

    pub fn merge(&mut self, other: Self) {
        *self = match (std::mem::take(self), other) {
            (Self::NoValues, bounds) | (bounds, Self::NoValues) => bounds,
            (Self::Integers(a, b), Self::Integers(c, d)) => Self::Integers(a.min(c), b.max(d)),
            (Self::Floats(a, b), Self::Floats(c, d)) => Self::Floats(a.min(c), b.max(d)),
            (Self::Bytes(a, b), Self::Bytes(c, d)) => Self::Bytes(a.min(c), b.max(d)),
            _ => Self::Unordered,
        };
    }

    /// With texts of at most `length` characters, or bytes of that length.
    pub fn cut(&self, length: usize, is_text: bool) -> Self {
        let Self::Bytes(least, greatest) = self else { return self.clone() };
        let bytes = |value: &[u8]| match str::from_utf8(value) {
            Ok(text) if is_text => text.chars().take(length).map(char::len_utf8).sum(),
            _ => length,
        };
        let least = shortened(least, bytes(least), is_text).to_vec();
        raised(greatest, bytes(greatest), is_text).map_or(Self::Unordered, |greatest| Self::Bytes(least, greatest))
    }

    pub fn statistics(&self, descriptor: &ColumnDescriptor, nulls: u64) -> Statistics {
        fn of<T>(bounds: Option<[T; 2]>, nulls: u64, is_signed: bool) -> ValueStatistics<T> {
            let (least, greatest) = bounds.map(|[least, greatest]| (least, greatest)).unzip();
            ValueStatistics::new(least, greatest, None, Some(nulls), false).with_backwards_compatible_min_max(is_signed)
        }
        let integers = if let Self::Integers(least, greatest) = *self { Some([least, greatest]) } else { None };
        // Either zero may be present, so each bound takes the outer one.
        let floats = if let Self::Floats(least, greatest) = *self {
            Some([if least == 0.0 { -0.0 } else { least }, greatest + 0.0])
        } else {
            None
        };

        match descriptor.physical_type() {
            Physical::BOOLEAN => {
                Statistics::Boolean(of(integers.map(|both| both.map(|value| value == 1)), nulls, false))
            }
            Physical::INT32 => Statistics::Int32(of(integers.map(|both| both.map(|value| value as i32)), nulls, true)),
            Physical::INT64 => Statistics::Int64(of(integers.map(|both| both.map(|value| value as i64)), nulls, true)),
            Physical::FLOAT => Statistics::Float(of(floats.map(|both| both.map(|value| value as f32)), nulls, true)),
            Physical::DOUBLE => Statistics::Double(of(floats, nulls, true)),
            Physical::FIXED_LEN_BYTE_ARRAY => {
                let bytes = |value: i128| {
                    FixedLenByteArray::from(value.to_be_bytes()[16 - descriptor.type_length() as usize..].to_vec())
                };
                Statistics::FixedLenByteArray(of(integers.map(|both| both.map(bytes)), nulls, false))
            }
            _ => {
                let Self::Bytes(least, greatest) = self else { return Statistics::ByteArray(of(None, nulls, false)) };
                let is_text = descriptor.converted_type() == ConvertedType::UTF8;
                let cut = raised(greatest, MAX_BOUND_BYTES, is_text).map(|greatest| {
                    [shortened(least, MAX_BOUND_BYTES, is_text).to_vec(), greatest].map(ByteArray::from)
                });
                let [is_least_exact, is_greatest_exact] = [least, greatest].map(|bound| bound.len() <= MAX_BOUND_BYTES);
                Statistics::ByteArray(
                    of(cut, nulls, false).with_min_is_exact(is_least_exact).with_max_is_exact(is_greatest_exact),
                )
            }
        }
    }
}

pub fn big_endian(bytes: &[u8]) -> i128 {
    bytes[1..].iter().fold(i128::from(bytes[0] as i8), |value, byte| value << 8 | i128::from(*byte))
}

fn shortened(value: &[u8], bytes: usize, is_text: bool) -> &[u8] {
    let prefix = &value[..value.len().min(bytes)];
    if is_text { prefix.utf8_chunks().next().map_or(&[], |chunk| chunk.valid().as_bytes()) } else { prefix }
}

/// A short value that is at least as great as any that starts with `value`.
fn raised(value: &[u8], bytes: usize, is_text: bool) -> Option<Vec<u8>> {
    let prefix = shortened(value, bytes, is_text);
    if prefix.len() == value.len() {
        Some(value.to_vec())
    } else if is_text {
        let text = str::from_utf8(prefix).ok()?;
        let (at, next) = text.char_indices().rev().find_map(|(at, c)| Some((at, char::from_u32(c as u32 + 1)?)))?;
        Some(format!("{}{next}", &text[..at]).into_bytes())
    } else {
        let at = prefix.iter().rposition(|byte| *byte < u8::MAX)?;
        Some([&prefix[..at], &[prefix[at] + 1]].concat())
    }
}

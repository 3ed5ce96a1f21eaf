//! Cells of text become arrays of a scalar type: each value exactly its Glue type, or reported with a [`Cause`].
//!
//! Every type has a quick parser for its usual spelling. Nulls and odd spellings are tried only when that fails.

use std::{borrow::Cow, sync::Arc};

use super::{
    bytes,
    cause::Cause,
    cells::Cells,
    field::{Field, unescape},
    number::{self, POWERS_OF_TEN},
    plain::{self, Plain},
    short_texts, time,
    time_layout::Layout,
};
use crate::table::{CellFormat, Column, Spelling, Type};
use arrow::{
    array::{ArrayRef, BinaryBuilder, BooleanArray, NullBufferBuilder, PrimitiveArray, StringBuilder},
    buffer::{BooleanBuffer, NullBuffer},
    datatypes::*,
};

/// A column's values. A cell that could not be read is NULL in the array, and listed by its row.
pub struct Typed {
    pub array: ArrayRef,
    pub bad: Vec<(u32, Cause)>,
}

impl Typed {
    pub fn good(array: ArrayRef) -> Self {
        Self { array, bad: Vec::new() }
    }
}

#[derive(Clone, Copy)]
pub struct Parser<'a> {
    pub spelling: &'a Spelling,
    /// The column's own format, which replaces the table's.
    pub format: Option<&'a CellFormat>,
    /// How many collections enclose the cells.
    pub depth: usize,
    /// Whether timestamps are wanted as instants, and not on the table's wall clock.
    pub wants_instants: bool,
    /// Whether the fields that a struct lacks have been dealt with as extra columns, and so make no row bad.
    pub drops_unknown_fields: bool,
}

impl<'a> Parser<'a> {
    pub fn new(spelling: &'a Spelling, format: Option<&'a CellFormat>) -> Self {
        Self { spelling, format, depth: 0, wants_instants: false, drops_unknown_fields: false }
    }

    pub fn of_column(spelling: &'a Spelling, column: &'a Column) -> Self {
        Self { wants_instants: column.has_instants, ..Self::new(spelling, column.format.as_ref()) }
    }

    /// `None` if `ty` is nested.
    pub(super) fn parse_scalar(&self, cells: Cells, ty: &Type) -> Option<Typed> {
        Some(match ty {
            Type::TinyInt => self.integers::<Int8Type>(cells),
            Type::SmallInt => self.integers::<Int16Type>(cells),
            Type::Int => self.integers::<Int32Type>(cells),
            Type::BigInt => self.integers::<Int64Type>(cells),
            // Both operands are exact, so the one division rounds as a full parser would.
            Type::Float => self.floats::<Float32Type>(cells, |plain| {
                (plain.digits < 1 << 24 && plain.fraction <= 10)
                    .then(|| plain.digits as f32 / POWERS_OF_TEN[plain.fraction as usize] as f32)
            }),
            Type::Double => self.floats::<Float64Type>(cells, |plain| {
                (plain.digits < 1 << 53)
                    .then(|| plain.digits as i64 as f64 / POWERS_OF_TEN[plain.fraction as usize] as i64 as f64)
            }),
            Type::Decimal { precision, scale } => match ty.arrow() {
                DataType::Decimal32(..) => self.decimals::<Decimal32Type>(cells, *precision, *scale),
                DataType::Decimal64(..) => self.decimals::<Decimal64Type>(cells, *precision, *scale),
                _ => self.decimals::<Decimal128Type>(cells, *precision, *scale),
            },
            Type::Boolean => self.booleans(cells),
            Type::Char(_) | Type::Varchar(_) | Type::String => self.texts(cells, ty.max_characters()),
            Type::Binary => self.binaries(cells),
            Type::Date => {
                let (rules, is_iso) = self.time_rules(&self.spelling.date_formats);
                let layout = Layout::of(rules.formats);
                let declared = |text: &[u8]| {
                    let micros = layout.as_ref()?.read(text).filter(|micros| micros % time::DAY == 0)?;
                    Some((micros / time::DAY) as i32)
                };
                self.primitives::<Date32Type>(
                    cells,
                    ty.arrow(),
                    #[inline(always)]
                    |text, length| {
                        let text = &text[text.len() - length..];
                        if is_iso { time::quick_date(text) } else { None }.or_else(|| declared(text))
                    },
                    |text, field| rules.for_field(text, field).date(text),
                )
            }
            Type::Timestamp => {
                let (rules, is_iso) = self.time_rules(&self.spelling.timestamp_formats);
                let rules = time::Rules { wants_instants: self.wants_instants, ..rules };
                let is_utc = self.spelling.timezone.to_fixed_offset().is_ok_and(|offset| offset.is_zero());
                let stays_as_written = is_utc || !self.wants_instants;
                let layout = Layout::of(rules.formats).filter(|_| stays_as_written);
                let quick = |text: &[u8], length| {
                    let text = &text[text.len() - length..];
                    let usual = if is_iso && stays_as_written { time::quick_timestamp(text, is_utc) } else { None };
                    let micros = usual.or_else(|| layout.as_ref()?.read(text))?;
                    Some(time::to_precision(micros, rules.spelling))
                };
                self.primitives::<TimestampMicrosecondType>(cells, ty.arrow(), quick, |text, field| {
                    rules.for_field(text, field).timestamp(text)
                })
            }
            Type::Array(_) | Type::Map(..) | Type::Struct(_) => return None,
        })
    }

    fn time_rules(&self, table_formats: &'a [CellFormat]) -> (time::Rules<'a>, bool) {
        let formats = self
            .format
            .filter(|format| !matches!(format, CellFormat::Hex | CellFormat::Base64))
            .map_or(table_formats, std::slice::from_ref);
        (time::Rules { formats, spelling: self.spelling, wants_instants: false }, time::allows_iso(formats))
    }

    /// `quick` is given the text up to the cell's end, and the cell's length.
    #[inline(always)]
    fn read_all<V: Default + Copy>(
        &self,
        cells: Cells,
        quick: impl Fn(&[u8], usize) -> Option<V>,
        careful: impl Fn(&str, Field) -> Result<V, Cause>,
    ) -> (Vec<V>, Option<NullBuffer>, Vec<(u32, Cause)>) {
        // A marker such as -999 would pass for a value.
        let passes = |marker: &String| quick(&[&[0; 8], marker.as_bytes()].concat(), marker.len()).is_some();
        let is_quick_safe = !self.spelling.null_markers.iter().any(passes);
        let text = cells.text.as_bytes();
        let mut values = vec![V::default(); cells.rows.len()];
        let filled = cells.filled_if_sparse();
        let mut unread = Vec::new();
        // The loops repeat their body because a shared closure is not inlined.
        match &filled {
            Some(rows) if is_quick_safe => {
                for (row, field) in rows.set_indices().map(|row| (row, cells.at(row))) {
                    match quick(&text[..field.end()], field.end() - field.start()) {
                        Some(read) => values[row] = read,
                        None => unread.push(row),
                    }
                }
            }
            None if is_quick_safe => {
                for (row, (value, field)) in values.iter_mut().zip(cells.iter()).enumerate() {
                    match quick(&text[..field.end()], field.end() - field.start()) {
                        Some(read) => *value = read,
                        None => unread.push(row),
                    }
                }
            }
            _ => unread.extend(0..cells.rows.len()),
        }
        let mut valid = NullBufferBuilder::new(values.len());
        match filled {
            Some(rows) => valid.append_buffer(&NullBuffer::new(rows)),
            None => valid.append_n_non_nulls(values.len()),
        }
        let mut bad = Vec::new();
        for row in unread {
            let field = cells.at(row);
            let text = if field.start() == field.end() { None } else { cells.value(field, self.spelling) };
            match text.map(|text| careful(&text, field)) {
                Some(Ok(read)) => {
                    values[row] = read;
                    continue;
                }
                Some(Err(cause)) => bad.push((row as u32, cause)),
                None => {}
            }
            valid.set_bit(row, false);
        }
        (values, valid.finish(), bad)
    }

    #[inline(always)]
    fn primitives<T: ArrowPrimitiveType>(
        &self,
        cells: Cells,
        data_type: DataType,
        quick: impl Fn(&[u8], usize) -> Option<T::Native>,
        careful: impl Fn(&str, Field) -> Result<T::Native, Cause>,
    ) -> Typed {
        let (values, nulls, bad) = self.read_all(cells, quick, careful);
        Typed { array: Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(data_type)), bad }
    }

    /// Reads plain numbers, leaving to the careful parser those like `1.000` that may have two readings.
    #[inline(always)]
    fn plain_reader(&self) -> impl Fn(&[u8], usize) -> Option<Plain> + use<> {
        let mark = self.spelling.decimal_mark.unwrap_or(b'.');
        let doubtful_fraction =
            if self.spelling.points_may_group && self.spelling.decimal_mark.is_none() { 3 } else { u32::MAX };
        #[inline(always)]
        move |text, length| Plain::read(text, length, Some(mark)).filter(|plain| plain.fraction != doubtful_fraction)
    }

    fn standard<'t>(&self, text: &'t str, field: Field, is_integer: bool) -> Result<Cow<'t, str>, Cause> {
        if field.has(Field::CANONICAL) { Ok(text.into()) } else { number::standardise(text, self.spelling, is_integer) }
    }

    fn scaled(&self, text: &str, field: Field, scale: u8) -> Result<i128, Cause> {
        let number = self.standard(text, field, scale == 0)?;
        if number::is_rounded_by_spreadsheet(&number) {
            return Err(Cause::RoundedBySpreadsheet);
        }
        number::scaled(&number, scale, self.spelling.round)
    }

    #[inline(never)]
    fn integers<T: ArrowPrimitiveType<Native: TryFrom<i64> + TryFrom<i128>>>(&self, cells: Cells) -> Typed {
        self.primitives::<T>(
            cells,
            T::DATA_TYPE,
            #[inline(always)]
            |text, length| Plain::read(text, length, None)?.signed().try_into().ok(),
            |text, field| {
                let value = self.scaled(text, field, 0)?;
                value.try_into().map_err(|_| Cause::OutOfRange)
            },
        )
    }

    #[inline(never)]
    fn decimals<T: DecimalType<Native: TryFrom<i128>>>(&self, cells: Cells, precision: u8, scale: u8) -> Typed {
        let (plain, bound) = (self.plain_reader(), 10_u128.pow(precision.into()));
        self.primitives::<T>(
            cells,
            T::TYPE_CONSTRUCTOR(precision, scale as i8),
            #[inline(always)]
            |text, length| {
                let plain = plain(text, length)?;
                let power = *POWERS_OF_TEN.get(u32::from(scale).checked_sub(plain.fraction)? as usize)?;
                let size = Some(u128::from(plain.digits) * u128::from(power)).filter(|size| *size < bound)? as i128;
                std::hint::select_unpredictable(plain.is_negative, -size, size).try_into().ok()
            },
            |text, field| {
                let value = self.scaled(text, field, scale)?;
                value.try_into().ok().filter(|_| value.unsigned_abs() < bound).ok_or(Cause::OutOfRange)
            },
        )
    }

    #[inline(never)]
    fn floats<T>(&self, cells: Cells, exactly: impl Fn(Plain) -> Option<T::Native>) -> Typed
    where
        T: ArrowPrimitiveType<Native: fast_float2::FastFloat + Into<f64> + std::ops::Neg<Output = T::Native>>,
    {
        let (plain, has_point) = (self.plain_reader(), self.spelling.decimal_mark != Some(b','));
        self.primitives::<T>(
            cells,
            T::DATA_TYPE,
            #[inline(always)]
            |text, length| {
                // Full-precision floats are too long to be plain, and too long to be a thousands group.
                if length > plain::WIDTH && has_point {
                    return fast_float2::parse(&text[text.len() - length..])
                        .ok()
                        .filter(|value: &T::Native| (*value).into().is_normal());
                }
                let plain = plain(text, length)?;
                // Indexed, since a branch on the sign cannot be predicted.
                exactly(plain).map(|size| [size, -size][usize::from(plain.is_negative)])
            },
            |text, field| number::float(&self.standard(text, field, false)?),
        )
    }

    #[inline(never)]
    fn booleans(&self, cells: Cells) -> Typed {
        // Without a branch on the value, which no processor can predict.
        let quick = |text: &[u8], length: usize| {
            let word = u64::from_be_bytes(*text.last_chunk()?);
            let is = |spelling: &[u8; 8], letters| {
                let lower_case = word | u64::from_be_bytes([0x20; 8]);
                (length == letters) & ((lower_case ^ u64::from_be_bytes(*spelling)) << (64 - 8 * letters) == 0)
            };
            let is_true = is(b"    true", 4) | is(b"       t", 1) | ((length == 1) & (word as u8 == b'1'));
            let is_false = is(b"   false", 5) | is(b"       f", 1) | ((length == 1) & (word as u8 == b'0'));
            // Or the optimiser splits this into a branch for each.
            std::hint::black_box(is_true | is_false).then_some(is_true)
        };
        let (values, nulls, bad) = self.read_all(cells, quick, |text, _| {
            let is = |words: [&str; 5]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
            let is_true = is(["true", "t", "yes", "y", "1"]);
            if is_true || is(["false", "f", "no", "n", "0"]) { Ok(is_true) } else { Err(Cause::NotBoolean) }
        });
        Typed {
            array: Arc::new(BooleanArray::new(BooleanBuffer::collect_bool(values.len(), |row| values[row]), nulls)),
            bad,
        }
    }

    #[inline(never)]
    fn texts(&self, cells: Cells, max_characters: Option<usize>) -> Typed {
        let Spelling { null_markers, trim, empty_text_is_null, .. } = self.spelling;
        let most = max_characters.unwrap_or(usize::MAX);
        // Nearly every cell is told from the markers by its first byte.
        let mut starts_marker = [false; 256];
        null_markers
            .iter()
            .filter_map(|marker| marker.bytes().next())
            .for_each(|byte| starts_marker[usize::from(byte)] = true);
        if !trim && let Some(texts) = short_texts::read(cells, most, &starts_marker, *empty_text_is_null) {
            return Typed::good(Arc::new(texts));
        }
        let bytes = cells.iter().map(|field| field.end() - field.start()).sum();
        let mut builder = StringBuilder::with_capacity(cells.rows.len(), bytes);
        let mut unescaped = String::new();
        let mut bad = Vec::new();
        for (row, field) in cells.iter().enumerate() {
            let mut text = cells.raw(field);
            let is_ordinary = text.bytes().next().is_some_and(|first| !starts_marker[usize::from(first)]);
            if is_ordinary && text.len() <= most && !trim && !field.has(Field::ESCAPED) {
                builder.append_value(text);
                continue;
            }
            let bare = if *trim { text.trim() } else { text };
            let is_null = match bare.bytes().next() {
                None => *empty_text_is_null || field.has(Field::NULL),
                Some(first) => starts_marker[usize::from(first)] && null_markers.iter().any(|marker| marker == bare),
            };
            if is_null && !field.has(Field::QUOTED | Field::CANONICAL) {
                builder.append_null();
                continue;
            }
            if field.has(Field::ESCAPED) {
                unescaped.clear();
                unescape(text, field.has(Field::QUOTED), cells.dialect, &mut unescaped);
                text = if *trim { unescaped.trim() } else { &unescaped };
            } else {
                text = bare;
            }
            if text.len() > most && text.chars().count() > most {
                bad.push((row as u32, Cause::TooLong));
                builder.append_null();
            } else {
                builder.append_value(text);
            }
        }
        Typed { array: Arc::new(builder.finish()), bad }
    }

    fn binaries(&self, cells: Cells) -> Typed {
        let mut builder = BinaryBuilder::new();
        let mut bad = Vec::new();
        for (row, field) in cells.iter().enumerate() {
            let decoded = cells.value(field, self.spelling).map(|text| bytes::decode(&text, self.format));
            builder
                .append_option(decoded.and_then(|decoded| decoded.map_err(|cause| bad.push((row as u32, cause))).ok()));
        }
        Typed { array: Arc::new(builder.finish()), bad }
    }
}

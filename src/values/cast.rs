//! The one table of conversions from typed values, a Parquet file's or a query's, to a column's type.
//!
//! A value arrives as itself, or is reported with a [`Cause`]. Whatever has no shorter way goes through its exact
//! text and the parsers that read cells, so the same rules hold for every source.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, Float32Array, PrimitiveArray, StringArray, UInt32Array, new_null_array},
    compute::{cast, nullif, take},
    datatypes::*,
};

use super::{
    cause::Cause,
    cells::Gathered,
    field::{Dialect, Field},
    nested,
    parser::{Parser, Typed},
    show::show,
    time::{self, DAY, RANGE, SECOND},
};
use crate::{
    error::{Error, Result},
    table::{Spelling, Type},
};

#[derive(Clone, Copy)]
pub struct Caster<'a> {
    pub parser: Parser<'a>,
    /// Set for a query's results, whose fractions come from arithmetic and rarely end where the column does.
    pub rounds_floats: bool,
}

/// A type that holds every value of `from`, if there is one.
fn natural(from: &DataType) -> Option<Type> {
    Some(match from {
        DataType::Boolean => Type::Boolean,
        DataType::Float64 => Type::Double,
        DataType::Date32 => Type::Date,
        DataType::Dictionary(_, values) => natural(values)?,
        DataType::List(element) | DataType::LargeList(element) | DataType::FixedSizeList(element, _) => {
            Type::Array(natural(element.data_type())?.into())
        }
        DataType::Map(entries, _) => {
            let [key, value] = map_types(entries)?.map(natural);
            Type::Map(key.filter(|key| !key.is_nested())?.into(), value?.into())
        }
        DataType::Struct(fields) if !fields.is_empty() => Type::Struct(
            (fields.iter().map(|field| Some((field.name().clone(), natural(field.data_type())?))))
                .collect::<Option<_>>()?,
        ),
        DataType::Duration(_) | DataType::Interval(_) => return None,
        _ if from.is_floating() => Type::Float,
        _ if from.is_binary() => Type::Binary,
        _ if from.is_numeric() => {
            let scale = u8::try_from(scale_of(from)).ok().filter(|_| !matches!(from, DataType::Decimal256(..)));
            scale.map_or(Type::String, |scale| Type::Decimal { precision: 38, scale })
        }
        _ if from.is_string() || from.is_temporal() || from.is_null() => Type::String,
        _ => return None,
    })
}

fn map_types(entries: &FieldRef) -> Option<[&DataType; 2]> {
    let DataType::Struct(fields) = entries.data_type() else { return None };
    Some([fields.first()?.data_type(), fields.get(1)?.data_type()])
}

fn scale_of(number: &DataType) -> i8 {
    match number {
        DataType::Decimal32(_, scale)
        | DataType::Decimal64(_, scale)
        | DataType::Decimal128(_, scale)
        | DataType::Decimal256(_, scale) => *scale,
        _ => 0,
    }
}

/// Whether any value of `from` could become a `to`.
pub fn can_become(from: &DataType, to: &Type) -> bool {
    match (from, to) {
        (DataType::Dictionary(_, values), _) => can_become(values, to),
        _ if from.is_null() || from.is_string() || from.is_binary() => true,
        _ if to.is_text() => natural(from).is_some(),
        _ if from.is_numeric() => !to.is_nested() && *to != Type::Binary,
        (DataType::Boolean, _) => *to == Type::Boolean || to.is_integer(),
        (DataType::Date32 | DataType::Date64 | DataType::Timestamp(..), Type::Date | Type::Timestamp) => true,
        (DataType::List(from) | DataType::LargeList(from) | DataType::FixedSizeList(from, _), Type::Array(to)) => {
            can_become(from.data_type(), to)
        }
        (DataType::Map(entries, _), Type::Map(key, value)) => {
            map_types(entries).is_some_and(|from| can_become(from[0], key) && can_become(from[1], value))
        }
        (DataType::Struct(from), Type::Struct(to)) => {
            let is_kept = |(name, ty): &&(String, Type)| {
                from.iter().any(|field| field.name().to_lowercase() == *name && can_become(field.data_type(), ty))
            };
            to.iter().filter(is_kept).count() == from.len()
        }
        _ => false,
    }
}

/// A type's name for messages.
pub fn name_of(from: &DataType) -> String {
    match natural(from) {
        Some(ty) if from.is_nested() => ty.to_string(),
        _ => from.to_string().to_lowercase(),
    }
}

/// One value as text, for the rejects.
pub fn describe(array: &dyn Array, row: usize) -> Option<String> {
    let spelling = Spelling::default();
    let caster = Caster { parser: Parser::new(&spelling, None), rounds_floats: false };
    show(&caster.convert(&array.slice(row, 1), &natural(array.data_type())?).ok()?.array, 0)
}

/// Maps each value that is not NULL.
fn each<V, T, A: FromIterator<Option<T>> + Array + 'static>(
    values: impl Iterator<Item = Option<V>>,
    convert: impl Fn(V) -> Result<T, Cause>,
) -> Typed {
    let mut bad = Vec::new();
    let converted = (0..).zip(values).map(|(row, value)| convert(value?).map_err(|cause| bad.push((row, cause))).ok());
    Typed { array: Arc::new(converted.collect::<A>()), bad }
}

/// The same for numbers, without a branch on each NULL.
fn each_number<F: ArrowPrimitiveType, T: ArrowPrimitiveType>(
    numbers: &PrimitiveArray<F>,
    ty: &Type,
    convert: impl Fn(F::Native) -> Result<T::Native, Cause>,
) -> Typed {
    let mut bad = Vec::new();
    let converted = numbers.values().iter().zip(0..).map(|(number, row)| {
        convert(*number).unwrap_or_else(|cause| {
            bad.extend(numbers.is_valid(row as usize).then_some((row, cause)));
            T::Native::default()
        })
    });
    let converted = Vec::from_iter(converted);
    let mut nulls = numbers.nulls().cloned();
    if !bad.is_empty() {
        let mut valid = Vec::from_iter((0..numbers.len()).map(|row| numbers.is_valid(row)));
        bad.iter().for_each(|(row, _)| valid[*row as usize] = false);
        nulls = Some(valid.into());
    }
    Typed { array: Arc::new(PrimitiveArray::<T>::new(converted.into(), nulls).with_data_type(ty.arrow())), bad }
}

/// `fit` gives a number that `ty` holds.
fn narrowed<F: ArrowPrimitiveType<Native: Into<i128>>>(
    numbers: &PrimitiveArray<F>,
    ty: &Type,
    fit: impl Fn(i128) -> Result<i128, Cause>,
) -> Typed {
    let fit = |number: F::Native| fit(number.into());
    match ty.arrow() {
        DataType::Int8 => each_number::<F, Int8Type>(numbers, ty, |number| Ok(fit(number)? as i8)),
        DataType::Int16 => each_number::<F, Int16Type>(numbers, ty, |number| Ok(fit(number)? as i16)),
        DataType::Int32 => each_number::<F, Int32Type>(numbers, ty, |number| Ok(fit(number)? as i32)),
        DataType::Int64 => each_number::<F, Int64Type>(numbers, ty, |number| Ok(fit(number)? as i64)),
        DataType::Decimal32(..) => each_number::<F, Decimal32Type>(numbers, ty, |number| Ok(fit(number)? as i32)),
        DataType::Decimal64(..) => each_number::<F, Decimal64Type>(numbers, ty, |number| Ok(fit(number)? as i64)),
        _ => each_number::<F, Decimal128Type>(numbers, ty, fit),
    }
}

impl Typed {
    fn then(mut self, step: impl FnOnce(&ArrayRef) -> Result<Self>) -> Result<Self> {
        let next = step(&self.array)?;
        self.bad.extend(next.bad);
        Ok(Self { array: next.array, bad: self.bad })
    }
}

impl Caster<'_> {
    pub fn convert(&self, array: &ArrayRef, ty: &Type) -> Result<Typed> {
        let from = array.data_type();
        let via = |step: &DataType| self.convert(&cast(array, step)?, ty);
        match from {
            _ if !can_become(from, ty) => Err(Error::data(format!("{} cannot become {ty}", name_of(from)))),
            DataType::Null => Ok(Typed::good(new_null_array(&ty.arrow(), array.len()))),
            DataType::Dictionary(_, values) => via(values),
            DataType::LargeList(element) | DataType::FixedSizeList(element, _) => via(&DataType::List(element.clone())),
            DataType::Float16 => via(&DataType::Float32),
            DataType::Boolean if *ty == Type::Boolean => Ok(Typed::good(array.clone())),
            DataType::Boolean if ty.is_integer() => via(&DataType::Int8),
            DataType::Date32 | DataType::Date64 | DataType::Timestamp(..) => self.moments(array, ty),
            _ if from.is_string() => self.parse(array, Field::QUOTED, ty),
            _ if from.is_binary() => self.binaries(&cast(array, &DataType::Binary)?, ty),
            _ if from.is_floating() => self.floats(array, ty),
            _ if from.is_numeric() => self.exact_numbers(array, ty),
            _ if from.is_nested() && ty.is_text() => {
                let as_json = |nested: &ArrayRef| {
                    let texts: StringArray = (0..nested.len()).map(|row| show(nested, row)).collect();
                    self.parse(&texts, Field::CANONICAL, ty)
                };
                self.nested(array, &natural(from).unwrap_or(Type::String))?.then(as_json)
            }
            _ if from.is_nested() => self.nested(array, ty),
            _ => self.parse(array, Field::CANONICAL, ty),
        }
    }

    /// Reads each value's text as a cell with these flags.
    fn parse(&self, array: &dyn Array, flags: u32, ty: &Type) -> Result<Typed> {
        let texts = cast(array, &DataType::Utf8)?;
        if *ty == Type::String && !self.parser.spelling.trim && texts.null_count() == array.null_count() {
            return Ok(Typed::good(texts));
        }
        let mut cells = Gathered::default();
        for text in texts.as_string::<i32>() {
            match text {
                Some(text) => cells.push(text, flags),
                None => cells.push_null(),
            }
        }
        let mut typed = self.parser.parse(cells.cells(Dialect::PLAIN), ty);
        // Arrow gives NULL for what it cannot spell, such as a time past midnight.
        let unspelt = (0..array.len()).filter(|row| array.is_valid(*row) && texts.is_null(*row));
        typed.bad.extend(unspelt.map(|row| (row as u32, Cause::OutOfRange)));
        Ok(typed)
    }

    /// Old writers leave text unmarked, so bytes that are UTF-8 count as text.
    fn binaries(&self, array: &ArrayRef, ty: &Type) -> Result<Typed> {
        if *ty == Type::Binary {
            return Ok(Typed::good(array.clone()));
        }
        let as_text = |bytes| std::str::from_utf8(bytes).map_err(|_| Cause::NotText);
        each::<_, _, StringArray>(array.as_binary::<i32>().iter(), as_text)
            .then(|texts| self.parse(texts, Field::QUOTED, ty))
    }

    fn exact_numbers(&self, array: &ArrayRef, ty: &Type) -> Result<Typed> {
        let (from, scale) = (array.data_type(), scale_of(array.data_type()));
        let (range, target_scale) = match ty {
            _ if from.is_integer() && *from == ty.arrow() => return Ok(Typed::good(array.clone())),
            Type::Decimal { precision, scale } => {
                (1 - 10_i128.pow((*precision).into())..10_i128.pow((*precision).into()), *scale as i8)
            }
            Type::TinyInt => (-1 << 7..1 << 7, 0),
            Type::SmallInt => (-1 << 15..1 << 15, 0),
            Type::Int => (-1 << 31..1 << 31, 0),
            Type::BigInt => (-1 << 63..1 << 63, 0),
            Type::Float | Type::Double => return self.exact_numbers_as_floats(array, ty),
            _ => return self.parse(array, Field::CANONICAL, ty),
        };
        if !(0..=target_scale).contains(&scale) {
            return self.parse(array, Field::CANONICAL, ty);
        }
        let factor = 10_i128.pow((target_scale - scale) as u32);
        let fit = |value: i128| {
            let scaled = if factor == 1 { Some(value) } else { value.checked_mul(factor) };
            scaled.filter(|value| range.contains(value)).ok_or(Cause::OutOfRange)
        };
        Ok(match from {
            DataType::Decimal128(..) => narrowed(array.as_primitive::<Decimal128Type>(), ty, fit),
            DataType::UInt64 => narrowed(array.as_primitive::<UInt64Type>(), ty, fit),
            _ if from.is_integer() => narrowed(cast(array, &DataType::Int64)?.as_primitive::<Int64Type>(), ty, fit),
            _ => return self.parse(array, Field::CANONICAL, ty),
        })
    }

    /// The nearest float will do only if it reads back as the same number.
    fn exact_numbers_as_floats(&self, array: &ArrayRef, ty: &Type) -> Result<Typed> {
        let (texts, scale) = (cast(array, &DataType::Utf8)?, scale_of(array.data_type()).max(0) as usize);
        let mut typed = self.parse(&texts, Field::CANONICAL, ty)?;
        if self.parser.spelling.round || (self.rounds_floats && scale > 0) {
            return Ok(typed);
        }
        let significant = |text: &str| {
            let digits: String = text.chars().take_while(|c| *c != 'e').filter(char::is_ascii_digit).collect();
            digits.trim_matches('0').to_owned()
        };
        let always_kept = if *ty == Type::Float { f32::DIGITS } else { f64::DIGITS } as usize;
        let floats = cast(&typed.array, &DataType::Float64)?;
        for (row, pair) in texts.as_string::<i32>().iter().zip(floats.as_primitive::<Float64Type>()).enumerate() {
            if let (Some(text), Some(float)) = pair
                && text.len() > always_kept
                && format!("{float:.scale$}") != text
                && significant(&show(&typed.array, row).unwrap_or_default()) != significant(text)
            {
                typed.bad.push((row as u32, Cause::Inexact));
            }
        }
        Ok(typed)
    }

    fn floats(&self, array: &ArrayRef, ty: &Type) -> Result<Typed> {
        let spelling = self.parser.spelling;
        let doubles = cast(array, &DataType::Float64)?;
        let values = doubles.as_primitive::<Float64Type>().iter();
        match ty {
            Type::Double => return Ok(Typed::good(doubles)),
            Type::Float => {
                return Ok(each::<_, _, Float32Array>(values, |double: f64| match double as f32 {
                    float if f64::from(float) == double || double.is_nan() => Ok(float),
                    float if float == 0.0 || float.is_infinite() => Err(Cause::OutOfRange),
                    float if self.rounds_floats || spelling.round || float.to_string().parse() == Ok(double) => {
                        Ok(float)
                    }
                    _ => Err(Cause::Inexact),
                }));
            }
            _ => {}
        }
        let text = |(row, value): (usize, Option<f64>)| match value? {
            // The shortest spelling of a large whole number is not its value.
            whole if whole.fract() == 0.0 && (ty.is_integer() || *ty == Type::Boolean) => Some(format!("{whole:.0}")),
            value if value.is_nan() && spelling.null_markers.iter().any(|marker| marker == "NaN") => None,
            _ => show(array, row),
        };
        let texts: StringArray = values.enumerate().map(text).collect();
        let round = spelling.round || (self.rounds_floats && matches!(ty, Type::Decimal { .. }));
        let spelling = &Spelling { round, ..spelling.clone() };
        Caster { parser: Parser { spelling, ..self.parser }, ..*self }.parse(&texts, Field::CANONICAL, ty)
    }

    fn moments(&self, array: &ArrayRef, ty: &Type) -> Result<Typed> {
        let spelling @ Spelling { round, cuts_to_millis, .. } = self.parser.spelling;
        let rules = time::Rules {
            formats: &[],
            spelling,
            wants_instants: self.parser.wants_instants && *ty == Type::Timestamp,
        };
        let (is_date, is_instant) = match array.data_type() {
            DataType::Timestamp(_, zone) => (false, zone.is_some()),
            _ => (true, false),
        };
        let micros_per_unit = match array.data_type() {
            DataType::Date32 => Some(DAY),
            DataType::Timestamp(TimeUnit::Second, _) => Some(SECOND),
            DataType::Timestamp(TimeUnit::Microsecond, _) => Some(1),
            DataType::Timestamp(TimeUnit::Nanosecond, _) => None,
            _ => Some(1000),
        };
        let on_wall_clock = |count: i64| {
            let (micros, nanos) = micros_per_unit
                .map_or((count.div_euclid(1000), count.rem_euclid(1000)), |factor| (count.saturating_mul(factor), 0));
            let micros = if is_instant { rules.of_instant(micros) } else { rules.of_wall_clock(micros)? };
            if RANGE.contains(&micros) { Ok((micros, nanos)) } else { Err(Cause::OutOfRange) }
        };
        let in_micros = |count| match on_wall_clock(count)? {
            (micros, _) if *cuts_to_millis => Ok(time::to_precision(micros, spelling)),
            (_, 1..) if !round => Err(Cause::ExcessDigits),
            (micros, nanos) => Ok(micros + i64::from(nanos >= 500)),
        };
        let counts = cast(array, &DataType::Int64)?;
        let counts = counts.as_primitive::<Int64Type>();
        match ty {
            Type::Timestamp => Ok(each_number::<_, TimestampMicrosecondType>(counts, ty, in_micros)),
            Type::Date => Ok(each_number::<_, Date32Type>(counts, ty, |count| match on_wall_clock(count)? {
                (micros, 0) if micros % DAY == 0 => Ok((micros / DAY) as i32),
                _ => Err(Cause::TimeInDate),
            })),
            _ => each::<_, _, StringArray>(counts.iter(), |count| {
                let (micros, nanos) = on_wall_clock(count)?;
                Ok(if is_date { time::civil(micros).date().to_string() } else { time::spell(micros, nanos) })
            })
            .then(|texts| self.parse(texts, Field::CANONICAL, ty)),
        }
    }

    /// What lies under a NULL is left out, since it may be anything.
    fn nested(&self, array: &ArrayRef, ty: &Type) -> Result<Typed> {
        let valid: Vec<bool> = (0..array.len()).map(|row| array.is_valid(row)).collect();
        let (ends, parts) = match ty {
            Type::Array(element) => {
                let list = array.as_list::<i32>();
                (list.value_offsets(), vec![(list.values(), &**element)])
            }
            Type::Map(key, value) => {
                let map = array.as_map();
                (map.value_offsets(), vec![(map.keys(), &**key), (map.values(), &**value)])
            }
            Type::Struct(fields) => {
                let (members, is_null) = (array.as_struct(), arrow::compute::is_null(array)?);
                let member = |(name, ty): &(String, Type)| {
                    let is_named = |field: &FieldRef| field.name() == name || field.name().to_lowercase() == *name;
                    match members.fields().iter().position(is_named).map(|index| members.column(index)) {
                        Some(member) if !member.data_type().is_null() => self.convert(&nullif(member, &is_null)?, ty),
                        _ => Ok(Typed::good(new_null_array(&ty.arrow(), array.len()))),
                    }
                };
                let children = fields.iter().map(member).collect::<Result<_>>()?;
                return Ok(nested::join(ty, children, (0..=array.len() as i32).collect(), valid, Vec::new()));
            }
            _ => return self.convert(array, ty),
        };
        let (mut offsets, mut kept) = (vec![0], Vec::new());
        for (ends, is_valid) in ends.windows(2).zip(&valid) {
            kept.extend((ends[0] as u32..ends[1] as u32).take_while(|_| *is_valid));
            offsets.push(kept.len() as i32);
        }
        let (first, kept) = (ends[0] as usize, UInt32Array::from(kept));
        let children = parts.into_iter().map(|(part, ty)| match ends[array.len()] as usize - first {
            all if all == kept.len() => self.convert(&part.slice(first, all), ty),
            _ => self.convert(&take(part, &kept, None)?, ty),
        });
        Ok(nested::join(ty, children.collect::<Result<_>>()?, offsets, valid, Vec::new()))
    }
}

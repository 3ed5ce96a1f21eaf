//! One value of an expression. Its text is borrowed from its column where it can be.

use std::{borrow::Cow, cmp::Ordering};

use arrow::{array::*, datatypes::*};
use jiff::tz::TimeZone;

use super::failure::{Checked, wrong_type};
use crate::{read::columnar::weight, values::time::DAY};

pub type Outcome<'a> = Checked<Value<'a>>;

#[derive(Clone, Debug)]
pub enum Value<'a> {
    Null,
    Boolean(bool),
    /// An integer, a decimal's digits, a count of months, or microseconds: of a duration, or on the wall clock since 1970.
    Exact(i128),
    Float(f64),
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
    /// Microseconds since 1970 in UTC.
    Zoned(i64, TimeZone),
    /// One row of a column of arrays, maps or structs.
    Nested(&'a dyn Array, usize),
    /// An array that a function has cut from a text.
    Texts(Vec<Option<&'a str>>),
}

impl<'a> Value<'a> {
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    #[inline]
    pub fn truth(&self) -> Checked<bool> {
        if let Self::Boolean(truth) = self { Ok(*truth) } else { Err(wrong_type()) }
    }

    #[inline]
    pub fn exact(&self) -> Checked<i128> {
        match self {
            Self::Exact(number) => Ok(*number),
            Self::Zoned(micros, _) => Ok((*micros).into()),
            _ => Err(wrong_type()),
        }
    }

    #[inline]
    pub fn integer(&self) -> Checked<i64> {
        i64::try_from(self.exact()?).map_err(|_| wrong_type())
    }

    #[inline]
    pub fn float(&self) -> Checked<f64> {
        if let Self::Float(number) = self { Ok(*number) } else { Err(wrong_type()) }
    }

    pub fn is_nan(&self) -> bool {
        matches!(self, Self::Float(number) if number.is_nan())
    }

    /// The bytes that it takes beyond its slot.
    pub fn size(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            Self::Nested(array, row) => weight(&array.slice(*row, 1)),
            Self::Texts(texts) => texts.iter().map(|text| text.map_or(0, str::len) + 8).sum(),
            _ => 0,
        }
    }

    /// Of two values of one type. `None` if either is NaN.
    #[inline]
    pub fn compare(&self, other: &Self) -> Checked<Option<Ordering>> {
        Ok(match (self, other) {
            (Self::Boolean(a), Self::Boolean(b)) => Some(a.cmp(b)),
            (Self::Float(a), Self::Float(b)) => a.partial_cmp(b),
            (Self::Text(a), Self::Text(b)) => Some(a.cmp(b)),
            (Self::Bytes(a), Self::Bytes(b)) => Some(a.cmp(b)),
            _ => Some(self.exact()?.cmp(&other.exact()?)),
        })
    }

    /// A part of a nested value. `array` has a type that `Ty::of` knows, and is no instant.
    pub fn read(array: &'a dyn Array, row: usize) -> Self {
        fn exact<T: ArrowPrimitiveType<Native: Into<i128>>>(array: &dyn Array, row: usize) -> Value<'static> {
            Value::Exact(array.as_primitive::<T>().value(row).into())
        }
        match array.data_type() {
            DataType::Null => Self::Null,
            _ if array.is_null(row) => Self::Null,
            DataType::Boolean => Self::Boolean(array.as_boolean().value(row)),
            DataType::Int8 => exact::<Int8Type>(array, row),
            DataType::Int16 => exact::<Int16Type>(array, row),
            DataType::Int32 => exact::<Int32Type>(array, row),
            DataType::Int64 => exact::<Int64Type>(array, row),
            DataType::Decimal32(..) => exact::<Decimal32Type>(array, row),
            DataType::Decimal64(..) => exact::<Decimal64Type>(array, row),
            DataType::Decimal128(..) => exact::<Decimal128Type>(array, row),
            DataType::Float32 => Self::Float(array.as_primitive::<Float32Type>().value(row).into()),
            DataType::Float64 => Self::Float(array.as_primitive::<Float64Type>().value(row)),
            DataType::Utf8 => array.as_string::<i32>().value(row).into(),
            DataType::Binary => Self::Bytes(array.as_binary::<i32>().value(row).into()),
            DataType::Date32 => (i64::from(array.as_primitive::<Date32Type>().value(row)) * DAY).into(),
            DataType::Timestamp(..) => exact::<TimestampMicrosecondType>(array, row),
            DataType::Interval(_) => exact::<IntervalYearMonthType>(array, row),
            DataType::Duration(_) => exact::<DurationMicrosecondType>(array, row),
            _ => Self::Nested(array, row),
        }
    }
}

impl From<bool> for Value<'_> {
    fn from(value: bool) -> Self {
        Self::Boolean(value)
    }
}

impl From<i64> for Value<'_> {
    fn from(value: i64) -> Self {
        Self::Exact(value.into())
    }
}

impl From<usize> for Value<'_> {
    fn from(value: usize) -> Self {
        Self::Exact(value as i128)
    }
}

impl From<f64> for Value<'_> {
    fn from(value: f64) -> Self {
        Self::Float(value)
    }
}

impl From<String> for Value<'_> {
    fn from(value: String) -> Self {
        Self::Text(value.into())
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(value: &'a str) -> Self {
        Self::Text(value.into())
    }
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

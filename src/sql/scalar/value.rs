//! One value of an expression, read from Arrow's arrays and built into them.

use std::{cmp::Ordering, sync::Arc};

use arrow::{
    array::*,
    compute::{cast, concat},
    datatypes::*,
    error::ArrowError,
};
use jiff::tz::TimeZone;

use super::ty::Ty;
use crate::values::time::DAY;

#[derive(Clone, Debug)]
pub enum Value {
    Null,
    Boolean(bool),
    /// An integer, a decimal's digits, a count of months, or microseconds: of a duration, or on the wall clock since 1970.
    Exact(i128),
    Float(f64),
    Text(String),
    Bytes(Vec<u8>),
    /// Microseconds since 1970 in UTC.
    Zoned(i64, TimeZone),
    /// An array of one row.
    Nested(ArrayRef),
}

/// Types are checked when an expression is compiled, so an accessor never meets another kind of value.
impl Value {
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn is_true(&self) -> bool {
        matches!(self, Self::Boolean(true))
    }

    pub fn exact(&self) -> i128 {
        match self {
            Self::Exact(number) => *number,
            Self::Zoned(micros, _) => (*micros).into(),
            _ => 0,
        }
    }

    pub fn integer(&self) -> i64 {
        self.exact() as i64
    }

    pub fn float(&self) -> f64 {
        if let Self::Float(number) = self { *number } else { 0.0 }
    }

    pub fn text(&self) -> &str {
        if let Self::Text(text) = self { text } else { "" }
    }

    pub fn bytes(&self) -> &[u8] {
        if let Self::Bytes(bytes) = self { bytes } else { self.text().as_bytes() }
    }

    pub fn size(&self) -> usize {
        match self {
            Self::Nested(array) => crate::read::columnar::weight(array),
            _ => self.bytes().len(),
        }
    }

    /// Of two values of one type. `None` if either is NaN.
    pub fn compare(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Boolean(a), Self::Boolean(b)) => Some(a.cmp(b)),
            (Self::Float(a), Self::Float(b)) => a.partial_cmp(b),
            (Self::Text(_) | Self::Bytes(_), _) => Some(self.bytes().cmp(other.bytes())),
            _ => Some(self.exact().cmp(&other.exact())),
        }
    }

    /// `array` has a type that `Ty::of` knows. An instant comes in UTC.
    pub fn read(array: &ArrayRef, row: usize) -> Self {
        fn exact<T: ArrowPrimitiveType<Native: Into<i128>>>(array: &ArrayRef, row: usize) -> Value {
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
            DataType::UInt64 => exact::<UInt64Type>(array, row),
            DataType::Decimal32(..) => exact::<Decimal32Type>(array, row),
            DataType::Decimal64(..) => exact::<Decimal64Type>(array, row),
            DataType::Decimal128(..) => exact::<Decimal128Type>(array, row),
            DataType::Float32 => Self::Float(array.as_primitive::<Float32Type>().value(row).into()),
            DataType::Float64 => Self::Float(array.as_primitive::<Float64Type>().value(row)),
            DataType::Utf8 => array.as_string::<i32>().value(row).into(),
            DataType::Binary => Self::Bytes(array.as_binary::<i32>().value(row).to_vec()),
            DataType::Date32 => (i64::from(array.as_primitive::<Date32Type>().value(row)) * DAY).into(),
            DataType::Timestamp(_, None) => exact::<TimestampMicrosecondType>(array, row),
            DataType::Timestamp(..) => {
                Self::Zoned(array.as_primitive::<TimestampMicrosecondType>().value(row), TimeZone::UTC)
            }
            DataType::Interval(_) => exact::<IntervalYearMonthType>(array, row),
            DataType::Duration(_) => exact::<DurationMicrosecondType>(array, row),
            _ => Self::Nested(array.slice(row, 1)),
        }
    }
}

impl From<bool> for Value {
    fn from(value: bool) -> Self {
        Self::Boolean(value)
    }
}

impl From<i64> for Value {
    fn from(value: i64) -> Self {
        Self::Exact(value.into())
    }
}

impl From<usize> for Value {
    fn from(value: usize) -> Self {
        Self::Exact(value as i128)
    }
}

impl From<f64> for Value {
    fn from(value: f64) -> Self {
        Self::Float(value)
    }
}

impl From<String> for Value {
    fn from(value: String) -> Self {
        Self::Text(value)
    }
}

impl From<&str> for Value {
    fn from(value: &str) -> Self {
        Self::Text(value.to_owned())
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

pub fn build(values: &[Value], ty: &Ty) -> Result<ArrayRef, ArrowError> {
    fn collect<'a, T, A: FromIterator<Option<T>>>(values: &'a [Value], get: impl Fn(&'a Value) -> T) -> A {
        values.iter().map(|value| (!value.is_null()).then(|| get(value))).collect()
    }
    let arrow = ty.arrow();
    Ok(match ty {
        _ if values.iter().all(Value::is_null) => new_null_array(&arrow, values.len()),
        Ty::Boolean => Arc::new(collect::<_, BooleanArray>(values, Value::is_true)),
        Ty::Real | Ty::Double => {
            // A computed NaN may have a sign, by which DataFusion would sort it first.
            let plain = |value: &Value| if value.float().is_nan() { f64::NAN } else { value.float() };
            cast(&collect::<_, Float64Array>(values, plain), &arrow)?
        }
        Ty::Decimal { .. } => Arc::new(collect::<_, Decimal128Array>(values, Value::exact).with_data_type(arrow)),
        Ty::Text => Arc::new(collect::<_, StringArray>(values, Value::text)),
        Ty::Binary => Arc::new(collect::<_, BinaryArray>(values, Value::bytes)),
        Ty::Date => Arc::new(collect::<_, Date32Array>(values, |date| date.integer().div_euclid(DAY) as i32)),
        Ty::Timestamp { .. } | Ty::Zoned { .. } => {
            Arc::new(collect::<_, TimestampMicrosecondArray>(values, Value::integer).with_data_type(arrow))
        }
        Ty::Months => Arc::new(collect::<_, IntervalYearMonthArray>(values, |months| months.integer() as i32)),
        Ty::Null | Ty::Integer { .. } | Ty::Duration => {
            cast(&collect::<_, Int64Array>(values, Value::integer), &arrow)?
        }
        Ty::Nested(_) => {
            let null = new_null_array(&arrow, 1);
            let rows = values.iter().map(|value| if let Value::Nested(row) = value { &**row } else { &*null });
            concat(&rows.collect::<Vec<_>>())?
        }
    })
}

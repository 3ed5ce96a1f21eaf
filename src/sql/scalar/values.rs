//! An expression's values in a batch of rows, from and to Arrow's arrays.

use std::sync::Arc;

use arrow::{
    array::*,
    buffer::{BooleanBuffer, NullBuffer, ScalarBuffer},
    compute::{cast, nullif},
    datatypes::*,
};
use jiff::tz::TimeZone;

use super::{
    clock,
    failure::{Checked, wrong_type},
    ty::{Ty, Zone},
    value::Value,
};
use crate::{read::columnar::weight, values::time::DAY};

/// Some of a batch's rows.
pub type Rows = BooleanBuffer;

pub fn is_none(rows: &Rows) -> bool {
    rows.set_indices().next().is_none()
}

/// Every width of a kind of value is held as the widest, so that each function is written once.
#[derive(Clone)]
pub enum Data {
    Boolean(BooleanBuffer),
    Exact(ScalarBuffer<i128>),
    Float(ScalarBuffer<f64>),
    Text(StringArray),
    Bytes(BinaryArray),
    Zoned(Arc<[(i64, TimeZone)]>),
    Nested(ArrayRef),
}

/// Only the rows that were asked for mean anything. Cheap to clone.
#[derive(Clone)]
pub struct Values {
    data: Data,
    filled: Rows,
    /// There is one value, which stands for every row.
    is_constant: bool,
}

impl Values {
    pub fn new(data: Data, filled: Rows) -> Self {
        Self { data, filled, is_constant: false }
    }

    pub fn null() -> Self {
        Self::new(Data::Boolean(Rows::new_unset(1)), Rows::new_unset(1)).for_every_row()
    }

    /// Of one value.
    pub fn for_every_row(self) -> Self {
        Self { is_constant: true, ..self }
    }

    pub fn is_constant(&self) -> bool {
        self.is_constant
    }

    pub fn of(array: &ArrayRef) -> Checked<Self> {
        let integers = || Checked::Ok(cast(array, &DataType::Int64)?.as_primitive::<Int64Type>().values().clone());
        let data = match Ty::of(array.data_type()).ok_or_else(wrong_type)? {
            Ty::Null => return Ok(Self::null()),
            Ty::Boolean => Data::Boolean(array.as_boolean().values().clone()),
            Ty::Integer { .. } | Ty::Timestamp { .. } | Ty::Duration => widened(&integers()?, 1),
            Ty::Date => widened(array.as_primitive::<Date32Type>().values(), DAY),
            Ty::Months => widened(array.as_primitive::<IntervalYearMonthType>().values(), 1),
            ty @ Ty::Decimal { .. } => {
                Data::Exact(cast(array, &ty.arrow())?.as_primitive::<Decimal128Type>().values().clone())
            }
            Ty::Real | Ty::Double => {
                Data::Float(cast(array, &DataType::Float64)?.as_primitive::<Float64Type>().values().clone())
            }
            Ty::Text => Data::Text(array.as_string().clone()),
            Ty::Binary => Data::Bytes(array.as_binary().clone()),
            Ty::Zoned { zone, .. } => {
                let zone = if let Zone::Named(name) = zone { clock::zone_named(&name) } else { None };
                let zone = zone.unwrap_or(TimeZone::UTC);
                Data::Zoned(integers()?.iter().map(|micros| (*micros, zone.clone())).collect())
            }
            Ty::Nested(_) => Data::Nested(array.clone()),
        };
        Ok(Self::new(data, array.nulls().map_or_else(|| Rows::new_set(array.len()), |nulls| nulls.inner().clone())))
    }

    /// With NULL outside `rows`. It must not be constant.
    pub fn to_array(&self, ty: &Ty, rows: &Rows) -> Checked<ArrayRef> {
        let (arrow, filled) = (ty.arrow(), self.filled_among(rows));
        if is_none(&filled) {
            return Ok(new_null_array(&arrow, rows.len()));
        }
        let nulls = Some(NullBuffer::new(filled)).filter(|nulls| nulls.null_count() > 0);
        let masked = |array: &dyn Array| match &nulls {
            Some(nulls) => nullif(array, &BooleanArray::from(!nulls.inner())),
            None => Ok(array.slice(0, array.len())),
        };
        Ok(match (&self.data, ty) {
            (Data::Boolean(truths), _) => Arc::new(BooleanArray::new(truths.clone(), nulls)),
            (Data::Exact(numbers), Ty::Decimal { .. }) => {
                Arc::new(Decimal128Array::new(numbers.clone(), nulls).with_data_type(arrow))
            }
            (Data::Exact(dates), Ty::Date) => {
                let days = dates.iter().map(|date| (*date as i64).div_euclid(DAY) as i32);
                Arc::new(Date32Array::new(days.collect(), nulls))
            }
            (Data::Exact(months), Ty::Months) => {
                Arc::new(IntervalYearMonthArray::new(months.iter().map(|months| *months as i32).collect(), nulls))
            }
            (Data::Exact(numbers), _) => {
                cast(&Int64Array::new(numbers.iter().map(|number| *number as i64).collect(), nulls), &arrow)?
            }
            (Data::Float(numbers), _) => {
                // A computed NaN may have a sign, by which DataFusion would sort it first.
                let plain = numbers.iter().map(|number| if number.is_nan() { f64::NAN } else { *number });
                cast(&Float64Array::new(plain.collect(), nulls), &arrow)?
            }
            (Data::Zoned(instants), _) => {
                let micros = instants.iter().map(|(micros, _)| *micros);
                Arc::new(TimestampMicrosecondArray::new(micros.collect(), nulls).with_data_type(arrow))
            }
            (Data::Text(texts), _) => masked(texts)?,
            (Data::Bytes(bytes), _) => masked(bytes)?,
            (Data::Nested(array), _) => masked(array)?,
        })
    }

    /// Those of `rows` that are not NULL.
    pub fn filled_among(&self, rows: &Rows) -> Rows {
        self.among(&self.filled, rows)
    }

    /// Those of `rows` that are `truth`.
    pub fn being(&self, truth: bool, rows: &Rows) -> Checked<Rows> {
        let Data::Boolean(truths) = &self.data else { return Err(wrong_type()) };
        Ok(self.among(&if truth { truths.clone() } else { !truths }, &self.filled_among(rows)))
    }

    fn among(&self, marked: &Rows, rows: &Rows) -> Rows {
        match self.is_constant {
            true if marked.value(0) => rows.clone(),
            true => Rows::new_unset(rows.len()),
            false => marked & rows,
        }
    }

    /// The bytes that its values take beyond their slots.
    pub fn size(&self) -> usize {
        match &self.data {
            Data::Text(texts) => weight(texts) - 4 * texts.len(),
            Data::Bytes(bytes) => weight(bytes) - 4 * bytes.len(),
            Data::Nested(array) => weight(array),
            _ => 0,
        }
    }

    #[inline(always)]
    fn place(&self, row: usize) -> usize {
        if self.is_constant { 0 } else { row }
    }

    pub fn at(&self, row: usize) -> Value<'_> {
        if self.filled.value(self.place(row)) { self.filled_at(row) } else { Value::Null }
    }

    /// For a row that is known not to be NULL, as are those below.
    #[inline(always)]
    pub fn filled_at(&self, row: usize) -> Value<'_> {
        let place = self.place(row);
        match &self.data {
            Data::Boolean(truths) => Value::Boolean(truths.value(place)),
            Data::Exact(numbers) => Value::Exact(numbers[place]),
            Data::Float(numbers) => Value::Float(numbers[place]),
            Data::Text(texts) => texts.value(place).into(),
            Data::Bytes(bytes) => Value::Bytes(bytes.value(place).into()),
            Data::Zoned(instants) => Value::Zoned(instants[place].0, instants[place].1.clone()),
            Data::Nested(array) => Value::Nested(array, place),
        }
    }

    #[inline(always)]
    pub fn exact(&self, row: usize) -> Checked<i128> {
        match &self.data {
            Data::Exact(numbers) => Ok(numbers[self.place(row)]),
            Data::Zoned(instants) => Ok(instants[self.place(row)].0.into()),
            _ => Err(wrong_type()),
        }
    }

    #[inline(always)]
    pub fn float(&self, row: usize) -> Checked<f64> {
        if let Data::Float(numbers) = &self.data { Ok(numbers[self.place(row)]) } else { Err(wrong_type()) }
    }

    #[inline(always)]
    pub fn text(&self, row: usize) -> Checked<&str> {
        if let Data::Text(texts) = &self.data { Ok(texts.value(self.place(row))) } else { Err(wrong_type()) }
    }

    #[inline(always)]
    pub fn bytes(&self, row: usize) -> Checked<&[u8]> {
        match &self.data {
            Data::Bytes(bytes) => Ok(bytes.value(self.place(row))),
            _ => self.text(row).map(str::as_bytes),
        }
    }
}

fn widened<T: Copy + Into<i128>>(numbers: &[T], factor: i64) -> Data {
    Data::Exact(numbers.iter().map(|number| (*number).into() * i128::from(factor)).collect())
}

/// A function's arguments in one row. None is NULL.
#[derive(Clone, Copy)]
pub struct Arguments<'a> {
    pub all: &'a [Values],
    pub row: usize,
}

impl<'a> Arguments<'a> {
    #[inline(always)]
    pub fn value(self, index: usize) -> Value<'a> {
        self.all[index].filled_at(self.row)
    }

    #[inline(always)]
    pub fn exact(self, index: usize) -> Checked<i128> {
        self.all[index].exact(self.row)
    }

    #[inline(always)]
    pub fn integer(self, index: usize) -> Checked<i64> {
        i64::try_from(self.exact(index)?).map_err(|_| wrong_type())
    }

    #[inline(always)]
    pub fn float(self, index: usize) -> Checked<f64> {
        self.all[index].float(self.row)
    }

    #[inline(always)]
    pub fn text(self, index: usize) -> Checked<&'a str> {
        self.all[index].text(self.row)
    }

    /// Of a text too.
    #[inline(always)]
    pub fn bytes(self, index: usize) -> Checked<&'a [u8]> {
        self.all[index].bytes(self.row)
    }
}

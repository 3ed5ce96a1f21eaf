//! Gathers values, a row at a time, into a column of them.

use std::sync::Arc;

use arrow::{
    array::{ArrayBuilder, ArrayRef, BinaryBuilder, BooleanBufferBuilder, ListBuilder, StringBuilder, new_null_array},
    compute::concat,
    datatypes::DataType,
    error::ArrowError,
};
use jiff::tz::TimeZone;

use super::{
    failure::{Checked, check_size, wrong_type},
    ty::Ty,
    value::Value,
    values::{Data, Rows, Values},
};

enum Slots<'a> {
    Boolean(Vec<bool>),
    Exact(Vec<i128>),
    Float(Vec<f64>),
    Text(StringBuilder),
    Bytes(BinaryBuilder),
    Zoned(Vec<(i64, TimeZone)>),
    Nested(Vec<Value<'a>>, DataType),
    /// Takes the place of `Nested` at the first array that is new. A function gives only one kind.
    Texts(ListBuilder<StringBuilder>),
}

pub struct Builder<'a> {
    slots: Slots<'a>,
    filled: BooleanBufferBuilder,
    /// The bytes that the values take beyond their slots.
    pub size: usize,
}

impl<'a> Builder<'a> {
    /// Each of `rows` must be set, in order. The others are NULL.
    pub fn new(ty: &Ty, rows: &Rows) -> Self {
        let count = rows.len();
        let slots = match ty {
            Ty::Null | Ty::Boolean => Slots::Boolean(vec![false; count]),
            Ty::Real | Ty::Double => Slots::Float(vec![0.0; count]),
            Ty::Text => Slots::Text(StringBuilder::with_capacity(count, 8 * count)),
            Ty::Binary => Slots::Bytes(BinaryBuilder::with_capacity(count, 8 * count)),
            Ty::Zoned { .. } => Slots::Zoned(vec![(0, TimeZone::UTC); count]),
            Ty::Nested(arrow) => Slots::Nested(vec![Value::Null; count], arrow.clone()),
            _ => Slots::Exact(vec![0; count]),
        };
        let mut filled = BooleanBufferBuilder::new(count);
        filled.append_buffer(rows);
        Self { slots, filled, size: 0 }
    }

    /// Inlined into each function's loop, where all but one arm fall away.
    #[inline(always)]
    pub fn set(&mut self, row: usize, value: Value<'a>) -> Checked<()> {
        match value {
            Value::Boolean(truth) if let Slots::Boolean(slots) = &mut self.slots => slots[row] = truth,
            Value::Exact(number) if let Slots::Exact(slots) = &mut self.slots => slots[row] = number,
            Value::Float(number) if let Slots::Float(slots) = &mut self.slots => slots[row] = number,
            Value::Text(text) => self.set_text(row, &text)?,
            other => self.set_other(row, other)?,
        }
        Ok(())
    }

    fn set_text(&mut self, row: usize, text: &str) -> Checked<()> {
        let Slots::Text(texts) = &mut self.slots else { return Err(wrong_type()) };
        check_size(text.len())?;
        self.size += text.len();
        (texts.len()..row).for_each(|_| texts.append_value(""));
        texts.append_value(text);
        Ok(())
    }

    fn set_other(&mut self, row: usize, value: Value<'a>) -> Checked<()> {
        match (value, &mut self.slots) {
            (Value::Null, _) => self.set_null(row),
            (Value::Zoned(micros, zone), Slots::Zoned(slots)) => slots[row] = (micros, zone),
            (Value::Bytes(bytes), Slots::Bytes(slots)) => {
                check_size(bytes.len())?;
                self.size += bytes.len();
                (slots.len()..row).for_each(|_| slots.append_value([]));
                slots.append_value(bytes);
            }
            (value @ Value::Texts(_), Slots::Nested(..)) => {
                self.slots = Slots::Texts(ListBuilder::new(StringBuilder::new()));
                self.set_other(row, value)?;
            }
            (Value::Texts(texts), Slots::Texts(lists)) => {
                let before = lists.values().values_slice().len();
                (lists.len()..row).for_each(|_| lists.append(true));
                lists.append_value(texts.iter().copied());
                self.size += lists.values().values_slice().len() - before + 8 * texts.len();
            }
            (value @ Value::Nested(..), Slots::Nested(slots, _)) => {
                self.size += value.size();
                slots[row] = value;
            }
            _ => return Err(wrong_type()),
        }
        Ok(())
    }

    pub fn set_null(&mut self, row: usize) {
        self.filled.set_bit(row, false);
    }

    pub fn finish(mut self) -> Checked<Values> {
        let filled = self.filled.finish();
        let data = match self.slots {
            Slots::Boolean(slots) => Data::Boolean(Rows::collect_bool(slots.len(), |row| slots[row])),
            Slots::Exact(slots) => Data::Exact(slots.into()),
            Slots::Float(slots) => Data::Float(slots.into()),
            Slots::Text(mut slots) => {
                (slots.len()..filled.len()).for_each(|_| slots.append_value(""));
                Data::Text(slots.finish())
            }
            Slots::Bytes(mut slots) => {
                (slots.len()..filled.len()).for_each(|_| slots.append_value([]));
                Data::Bytes(slots.finish())
            }
            Slots::Zoned(slots) => Data::Zoned(slots.into()),
            Slots::Nested(slots, arrow) => Data::Nested(nest(&slots, &arrow)?),
            Slots::Texts(mut lists) => {
                (lists.len()..filled.len()).for_each(|_| lists.append(true));
                Data::Nested(Arc::new(lists.finish()))
            }
        };
        Ok(Values::new(data, filled))
    }
}

fn gather(values: Vec<Value>, ty: &Ty) -> Checked<Values> {
    let mut builder = Builder::new(ty, &Rows::new_set(values.len()));
    values.into_iter().enumerate().try_for_each(|(row, value)| builder.set(row, value))?;
    builder.finish()
}

pub fn constant(value: Value, ty: &Ty) -> Checked<Values> {
    gather(vec![value], ty).map(Values::for_every_row)
}

pub fn build(values: Vec<Value>, ty: &Ty) -> Checked<ArrayRef> {
    let rows = Rows::new_set(values.len());
    gather(values, ty)?.to_array(ty, &rows)
}

pub fn joined(arrays: &[ArrayRef], ty: &Ty) -> Result<ArrayRef, ArrowError> {
    match arrays {
        [] => Ok(new_null_array(&ty.arrow(), 0)),
        _ => concat(&Vec::from_iter(arrays.iter().map(AsRef::as_ref))),
    }
}

/// Each row is NULL, or a row of another column.
fn nest(rows: &[Value], arrow: &DataType) -> Checked<ArrayRef> {
    let null = new_null_array(arrow, 1);
    let slice = |row: &Value| if let Value::Nested(array, row) = row { array.slice(*row, 1) } else { null.clone() };
    Ok(joined(&Vec::from_iter(rows.iter().map(slice)), &Ty::Nested(arrow.clone()))?)
}

//! Arrays, maps and structs.

use std::{cmp::Ordering, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, AsArray, ListArray},
    buffer::OffsetBuffer,
    datatypes::{DataType, Field},
};

use super::{
    call::{Call, Function},
    casts::{cast, unify},
    conditions,
    node::{Context, Node, Outcome, Refusable, check_size},
    ty::Ty,
    value::{Value, build},
};
use crate::error::Error;

pub const FUNCTIONS: &[Function] = &[
    ("split", |call| {
        call.or(3, Ty::BIGINT, i64::MAX).takes(&[Ty::Text, Ty::Text, Ty::BIGINT])?.gives(
            array_type(&Ty::Text),
            |values| match (values[1].text(), values[2].integer()) {
                ("", _) | (_, ..=0) => Err("it needs a delimiter, and a limit above 0".into()),
                (delimiter, limit) => {
                    array_of(values[0].text().splitn(limit as usize, delimiter).map(|part| Ok(part.into())), &Ty::Text)
                }
            },
        )
    }),
    ("element_at", |call| element(call, false)),
    ("cardinality", |call| match call.ty(0)? {
        ty @ Ty::Nested(DataType::List(_) | DataType::Map(..)) => {
            call.takes(&[ty])?.gives(Ty::BIGINT, |values| Ok(elements(&values[0]).len().into()))
        }
        _ => Err(call.mismatch()),
    }),
    ("contains", contains),
    ("array_join", |call| match call.ty(0)? {
        ty if element_type(&ty) == Some(Ty::Text) => call.takes(&[ty, Ty::Text])?.gives(Ty::Text, |values| {
            let elements = elements(&values[0]);
            check_size(elements.len() * values[1].text().len())?;
            Ok(elements.as_string::<i32>().iter().flatten().collect::<Vec<_>>().join(values[1].text()).into())
        }),
        _ => Err(call.mismatch()),
    }),
];

pub fn array_type(element: &Ty) -> Ty {
    Ty::Nested(DataType::new_list(element.arrow(), true))
}

pub fn array_of(values: impl Iterator<Item = Outcome>, element: &Ty) -> Outcome {
    let (mut kept, mut bytes) = (Vec::new(), 0);
    for value in values {
        let value = value?;
        bytes += value.size() + 8;
        check_size(bytes)?;
        kept.push(value);
    }
    let elements = build(&kept, element).map_err(Error::from)?;
    let (field, offsets) = (Field::new_list_field(element.arrow(), true), OffsetBuffer::from_lengths([kept.len()]));
    Ok(Value::Nested(Arc::new(ListArray::new(field.into(), offsets, elements, None))))
}

/// `ARRAY[…]`.
pub fn array(elements: Vec<Node>, context: &Context) -> Refusable<Node> {
    let (elements, ty) = unify(elements, context)?;
    Ok(Node::new(array_type(&ty), move |row| array_of(elements.iter().map(|element| element.run(row)), &ty)))
}

/// Arrow gives an instant in UTC, whatever zone its type names.
fn part_type(arrow: &DataType) -> Option<Ty> {
    Ty::of(arrow).filter(|ty| !matches!(ty, Ty::Zoned { .. }))
}

fn element_type(ty: &Ty) -> Option<Ty> {
    if let Ty::Nested(DataType::List(element)) = ty { part_type(element.data_type()) } else { None }
}

/// An array's elements, a map's entries, or a struct itself.
fn elements(nested: &Value) -> ArrayRef {
    match nested {
        Value::Nested(row) if let Some(list) = row.as_list_opt::<i32>() => list.value(0),
        Value::Nested(row) if let Some(map) = row.as_map_opt() => Arc::new(map.value(0)),
        Value::Nested(row) => row.clone(),
        _ => arrow::array::new_empty_array(&DataType::Null),
    }
}

fn position(array: &ArrayRef, wanted: &Value) -> Option<usize> {
    (0..array.len())
        .find(|index| array.is_valid(*index) && Value::read(array, *index).compare(wanted) == Some(Ordering::Equal))
}

/// `x[i]` fails where `element_at` gives NULL.
pub fn element(call: Call, must_exist: bool) -> Refusable<Node> {
    let found = move |array: &ArrayRef, index: Option<usize>| match index {
        Some(index) => Ok(Value::read(array, index)),
        None if must_exist => Err("there is no such element; write element_at for a NULL".into()),
        None => Ok(Value::Null),
    };
    let ty = call.ty(0)?;
    if let Some(element) = element_type(&ty) {
        return call.takes(&[ty, Ty::BIGINT])?.gives(element, move |values| {
            let elements = elements(&values[0]);
            let index = match values[1].exact() {
                0 => return Err("elements are counted from 1".into()),
                from_end @ ..0 if !must_exist => elements.len() as i128 + from_end,
                number => number - 1,
            };
            found(&elements, usize::try_from(index).ok().filter(|index| *index < elements.len()))
        });
    }
    let Ty::Nested(DataType::Map(entry, _)) = &ty else { return Err(call.mismatch()) };
    let DataType::Struct(parts) = entry.data_type() else { return Err(call.mismatch()) };
    let (key, value) =
        part_type(parts[0].data_type()).zip(part_type(parts[1].data_type())).ok_or_else(|| call.mismatch())?;
    let key = if let Ty::Integer { .. } = key { Ty::BIGINT } else { key };
    call.takes(&[ty.clone(), key])?.gives(value, move |values| {
        let entries = elements(&values[0]);
        found(entries.as_struct().column(1), position(entries.as_struct().column(0), &values[1]))
    })
}

/// `x.name`.
pub fn member(node: Node, name: &str) -> Refusable<Node> {
    let found = if let Ty::Nested(DataType::Struct(fields)) = &node.ty { fields.find(name) } else { None };
    let found = found.and_then(|(index, field)| Some((index, part_type(field.data_type())?)));
    let (index, ty) = found.ok_or_else(|| format!("{} has no field {name}", node.ty))?;
    Ok(node.map(ty, move |row| Ok(Value::read(elements(row).as_struct().column(index), 0))))
}

fn contains(call: Call) -> Refusable<Node> {
    let (context, mismatch) = (call.context, call.mismatch());
    let [array, wanted] = call.exactly()?;
    let element = element_type(&array.ty).ok_or(&mismatch)?;
    let common = conditions::comparable(Node::constant(element.clone(), Value::Null), wanted.clone(), context)?.1;
    let wanted = match (&element, &common) {
        (Ty::Integer { .. }, Ty::Integer { .. }) if wanted.ty != Ty::Text => wanted,
        _ if element == common => cast(wanted, &element, context)?,
        _ => return Err(mismatch),
    };
    Ok(Node::strict(vec![array, wanted], Ty::Boolean, |values| {
        let elements = elements(&values[0]);
        let is_found = position(&elements, &values[1]).is_some();
        Ok((is_found || elements.null_count() == 0).then_some(is_found).into())
    }))
}

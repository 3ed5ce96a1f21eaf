//! Arrays, maps and structs.

use std::{ops::Range, sync::Arc};

use arrow::{
    array::{Array, AsArray, ListArray},
    buffer::OffsetBuffer,
    datatypes::{DataType, Field},
};

use super::{
    call::{Call, Function},
    casts::{cast, unify},
    comparisons::{comparable, is_equal},
    failure::{Checked, Refusable, check_size, wrong_type},
    node::{Context, Node, run_each},
    text::{join, parts},
    ty::Ty,
    value::{Outcome, Value},
    values::{Data, Rows, Values},
};

pub const FUNCTIONS: &[Function] = &[
    ("split", |call| {
        call.or(3, Ty::BIGINT, i64::MAX).takes(&[Ty::Text, Ty::Text, Ty::BIGINT])?.gives(
            array_type(&Ty::Text),
            |values| match (values.text(1)?, values.integer(2)?) {
                ("", _) | (_, ..=0) => Err("it needs a delimiter, and a limit above 0".into()),
                (delimiter, limit) => {
                    array_of(parts(values.text(0)?, delimiter, limit as usize).map(|part| Ok(Some(part))))
                }
            },
        )
    }),
    ("element_at", |call| element(call, false)),
    ("cardinality", |call| match call.ty(0)? {
        ty @ Ty::Nested(DataType::List(_) | DataType::Map(..)) => {
            call.takes(&[ty])?.gives(Ty::BIGINT, |values| Ok(elements(&values.value(0))?.1.len().into()))
        }
        _ => Err(call.mismatch()),
    }),
    ("contains", contains),
    ("array_join", |call| match call.ty(0)? {
        ty if element_type(&ty) == Some(Ty::Text) => call.takes(&[ty, Ty::Text])?.gives(Ty::Text, |values| {
            let (all, own) = elements(&values.value(0))?;
            let texts = all.as_string::<i32>();
            join(own.filter(|index| texts.is_valid(*index)).map(|index| Ok(texts.value(index))), values.text(1)?)
        }),
        _ => Err(call.mismatch()),
    }),
];

pub fn array_type(element: &Ty) -> Ty {
    Ty::Nested(DataType::new_list(element.arrow(), true))
}

#[inline]
pub fn array_of<'a>(texts: impl Iterator<Item = Checked<Option<&'a str>>>) -> Outcome<'a> {
    let (mut kept, mut bytes) = (Vec::with_capacity(8), 0);
    for text in texts {
        let text = text?;
        bytes += text.map_or(0, str::len) + 8;
        check_size(bytes)?;
        kept.push(text);
    }
    Ok(Value::Texts(kept))
}

/// `ARRAY[…]`.
pub fn array(elements: Vec<Node>, context: &Context) -> Refusable<Node> {
    let (elements, ty) = unify(elements, context)?;
    Ok(Node::new(array_type(&ty), move |scope, rows| {
        let Some(elements) = run_each(&elements, scope, rows)? else { return Ok(Values::null()) };
        let (count, width) = (rows.len(), elements.len());
        scope.reserve(count * width * size_of::<i128>())?;
        let element_at = |place: usize| Ok(elements[place % width].at(place / width));
        let wanted = Rows::collect_bool(count * width, |place| rows.value(place / width));
        let all = scope.make(&ty, &wanted, element_at)?.to_array(&ty, &wanted)?;
        let field = Field::new_list_field(ty.arrow(), true);
        let lists = ListArray::new(field.into(), OffsetBuffer::from_repeated_length(width, count), all, None);
        Ok(Values::new(Data::Nested(Arc::new(lists)), rows.clone()))
    }))
}

/// Arrow gives an instant in UTC, whatever zone its type names.
fn part_type(arrow: &DataType) -> Option<Ty> {
    Ty::of(arrow).filter(|ty| !matches!(ty, Ty::Zoned { .. }))
}

fn element_type(ty: &Ty) -> Option<Ty> {
    if let Ty::Nested(DataType::List(element)) = ty { part_type(element.data_type()) } else { None }
}

/// All the elements or entries of a column of arrays or maps, and which of them are this value's.
fn elements<'a>(nested: &Value<'a>) -> Checked<(&'a dyn Array, Range<usize>)> {
    let Value::Nested(column, row) = *nested else { return Err(wrong_type()) };
    let (all, offsets): (&dyn Array, _) = match (column.as_list_opt::<i32>(), column.as_map_opt()) {
        (Some(lists), _) => (lists.values(), lists.value_offsets()),
        (_, Some(maps)) => (maps.entries(), maps.value_offsets()),
        _ => return Err(wrong_type()),
    };
    Ok((all, offsets[row] as usize..offsets[row + 1] as usize))
}

fn position(array: &dyn Array, among: Range<usize>, wanted: &Value) -> Checked<Option<usize>> {
    for (index, value) in among.map(|index| (index, Value::read(array, index))) {
        if !value.is_null() && is_equal(&value, wanted)? {
            return Ok(Some(index));
        }
    }
    Ok(None)
}

fn found(array: &dyn Array, index: Option<usize>, must_exist: bool) -> Outcome<'_> {
    match index {
        Some(index) => Ok(Value::read(array, index)),
        None if must_exist => Err("there is no such element; write element_at for a NULL".into()),
        None => Ok(Value::Null),
    }
}

/// `x[i]` fails where `element_at` gives NULL.
pub fn element(call: Call, must_exist: bool) -> Refusable<Node> {
    let ty = call.ty(0)?;
    if let Some(element) = element_type(&ty) {
        return call.takes(&[ty, Ty::BIGINT])?.gives(element, move |values| {
            let (all, mut own) = elements(&values.value(0))?;
            let index = match values.exact(1)? {
                0 => return Err("elements are counted from 1".into()),
                from_end @ ..0 if !must_exist => own.len() as i128 + from_end,
                number => number - 1,
            };
            found(all, usize::try_from(index).ok().and_then(|index| own.nth(index)), must_exist)
        });
    }
    let Ty::Nested(DataType::Map(entry, _)) = &ty else { return Err(call.mismatch()) };
    let DataType::Struct(parts) = entry.data_type() else { return Err(call.mismatch()) };
    let (key, value) =
        part_type(parts[0].data_type()).zip(part_type(parts[1].data_type())).ok_or_else(|| call.mismatch())?;
    let key = if let Ty::Integer { .. } = key { Ty::BIGINT } else { key };
    call.takes(&[ty.clone(), key])?.gives(value, move |values| {
        let (all, own) = elements(&values.value(0))?;
        found(all.as_struct().column(1), position(all.as_struct().column(0), own, &values.value(1))?, must_exist)
    })
}

/// `x.name`.
pub fn member(node: Node, name: &str) -> Refusable<Node> {
    let found = if let Ty::Nested(DataType::Struct(fields)) = &node.ty { fields.find(name) } else { None };
    let found = found.and_then(|(index, field)| Some((index, part_type(field.data_type())?)));
    let (index, ty) = found.ok_or_else(|| format!("{} has no field {name}", node.ty))?;
    Ok(node.map(ty, move |nested| match nested {
        Value::Nested(structs, row) => Ok(Value::read(structs.as_struct().column(index), row)),
        _ => Err(wrong_type()),
    }))
}

fn contains(call: Call) -> Refusable<Node> {
    let (context, mismatch) = (call.context, call.mismatch());
    let [array, wanted] = call.exactly()?;
    let element = element_type(&array.ty).ok_or(&mismatch)?;
    let common = comparable(Node::constant(element.clone(), Value::Null), wanted.clone(), context)?.1;
    let wanted = match (&element, &common) {
        (Ty::Integer { .. }, Ty::Integer { .. }) if wanted.ty != Ty::Text => wanted,
        _ if element == common => cast(wanted, &element, context)?,
        _ => return Err(mismatch),
    };
    Ok(Node::strict(vec![array, wanted], Ty::Boolean, |values| {
        let (all, mut own) = elements(&values.value(0))?;
        let is_found = position(all, own.clone(), &values.value(1))?.is_some();
        Ok((is_found || own.all(|index| all.is_valid(index))).then_some(is_found).into())
    }))
}

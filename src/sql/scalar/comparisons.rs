//! `= < >` and their kin, `IN`, and the functions that compare.

use std::{cmp::Ordering, hash::BuildHasher};

use hashbrown::{DefaultHashBuilder, HashTable};

use super::{
    call::{Call, Function},
    casts::{cast, unify, widen},
    cells, conditions,
    failure::{Checked, Refusable},
    node::{Context, Node},
    ty::Ty,
    value::Value,
    values::Values,
};

pub const FUNCTIONS: &[Function] = &[
    ("nullif", nullif),
    ("least", |call| extreme(call, Ordering::Less)),
    ("greatest", |call| extreme(call, Ordering::Greater)),
];

/// Text that is compared with an integer, a float or a date is cast.
fn cast_text(node: Node, other: &Ty, context: &Context) -> Refusable<Node> {
    match (&node.ty, other) {
        (Ty::Text, Ty::Integer { .. }) => cast(node, &Ty::BIGINT, context),
        (Ty::Text, _) if other.is_float() => cast(node, other, context),
        (Ty::Text, _) if other.is_moment() => Ok(cells::read_moment(node, context)),
        _ => Ok(node),
    }
}

/// Gives the two sides of a comparison one type.
pub fn comparable(left: Node, right: Node, context: &Context) -> Refusable<(Vec<Node>, Ty)> {
    let left_ty = left.ty.clone();
    match unify(vec![cast_text(left, &right.ty, context)?, cast_text(right, &left_ty, context)?], context)? {
        (_, ty @ Ty::Nested(_)) => Err(format!("{ty} cannot be compared")),
        unified => Ok(unified),
    }
}

/// One side of a join's `=`, as `ty` and such that equal values have equal bytes.
pub fn equality_key(node: Node, ty: &Ty, context: &Context) -> Refusable<Node> {
    let key = widen(cast_text(node, ty, context)?, ty, context)?;
    Ok(match ty {
        Ty::Zoned { .. } => key.map(Ty::TIMESTAMP, |instant| Ok(Value::Exact(instant.exact()?))),
        Ty::Real | Ty::Double => {
            key.map(ty.clone(), |number| Ok(if number.is_nan() { Value::Null } else { (number.float()? + 0.0).into() }))
        }
        _ => key,
    })
}

pub fn compare(left: Node, right: Node, holds: fn(Ordering) -> bool, context: &Context) -> Refusable<Node> {
    let (sides, ty) = comparable(left, right, context)?;
    Ok(holding(sides, &ty, holds))
}

fn holding(sides: Vec<Node>, ty: &Ty, holds: fn(Ordering) -> bool) -> Node {
    let answers = [Ordering::Less, Ordering::Equal, Ordering::Greater].map(holds);
    let holds = move |order: Ordering| answers[(order as isize + 1) as usize];
    match ty {
        Ty::Text | Ty::Binary => {
            Node::strict(sides, Ty::Boolean, move |pair| Ok(holds(pair.bytes(0)?.cmp(pair.bytes(1)?)).into()))
        }
        Ty::Real | Ty::Double => Node::strict(sides, Ty::Boolean, move |pair| {
            Ok(pair.float(0)?.partial_cmp(&pair.float(1)?).is_some_and(holds).into())
        }),
        Ty::Boolean => Node::strict(sides, Ty::Boolean, move |pair| {
            Ok(holds(pair.value(0).truth()?.cmp(&pair.value(1).truth()?)).into())
        }),
        _ => Node::strict(sides, Ty::Boolean, move |pair| Ok(holds(pair.exact(0)?.cmp(&pair.exact(1)?)).into())),
    }
}

/// An OR of comparisons, in which each row of constants of one type is a single search.
pub fn is_in(value: Node, items: Vec<Node>, context: &Context) -> Refusable<Node> {
    value.once(|value| {
        let pairs = items.into_iter().map(|item| comparable(value.clone(), item, context));
        let pairs = pairs.collect::<Refusable<Vec<_>>>()?;
        let searchable = |sides: &[Node]| sides[1].constant.clone().filter(|item| !item.at(0).is_null());
        let groups =
            pairs.chunk_by(|(a, a_ty), (b, b_ty)| a_ty == b_ty && searchable(a).is_some() && searchable(b).is_some());
        let term = |group: &[(Vec<Node>, Ty)]| {
            let (first, ty) = &group[0];
            match group.iter().map(|(sides, _)| searchable(sides)).collect() {
                Some(items) => search(first[0].clone(), items),
                None => holding(first.clone(), ty, Ordering::is_eq),
            }
        };
        conditions::connect(groups.map(term).collect(), true, context)
    })
}

fn search(value: Node, items: Vec<Values>) -> Node {
    let (hasher, mut table) = (DefaultHashBuilder::default(), HashTable::new());
    let hash = move |value: &Value| match value {
        Value::Text(text) => hasher.hash_one(text),
        Value::Bytes(bytes) => hasher.hash_one(bytes),
        Value::Float(number) => hasher.hash_one((number + 0.0).to_bits()),
        Value::Exact(number) => hasher.hash_one(number),
        Value::Zoned(micros, _) => hasher.hash_one(micros),
        _ => 0,
    };
    for item in items {
        table.insert_unique(hash(&item.at(0)), item, |item| hash(&item.at(0)));
    }
    value.map(Ty::Boolean, move |value| {
        for item in table.iter_hash(hash(&value)) {
            if is_equal(&item.filled_at(0), &value)? {
                return Ok(true.into());
            }
        }
        Ok(false.into())
    })
}

pub fn is_equal(a: &Value, b: &Value) -> Checked<bool> {
    Ok(a.compare(b)? == Some(Ordering::Equal))
}

pub fn is_distinct(left: Node, right: Node, context: &Context) -> Refusable<Node> {
    let sides = comparable(left, right, context)?.0;
    Ok(Node::new(Ty::Boolean, move |scope, rows| {
        let (left, right) = (sides[0].run(scope, rows)?, sides[1].run(scope, rows)?);
        scope.make(&Ty::Boolean, rows, |row| {
            Ok(Value::Boolean(match (left.at(row), right.at(row)) {
                (Value::Null, other) | (other, Value::Null) => !other.is_null(),
                (a, b) => !(is_equal(&a, &b)? || (a.is_nan() && b.is_nan())),
            }))
        })
    }))
}

fn nullif(call: Call) -> Refusable<Node> {
    let context = call.context;
    let [value, unwanted] = call.exactly()?;
    value.once(|value| {
        let is_unwanted = compare(value.clone(), unwanted, Ordering::is_eq, context)?;
        conditions::case(vec![(is_unwanted, Node::constant(value.ty.clone(), Value::Null))], value, context)
    })
}

fn extreme(call: Call, wanted: Ordering) -> Refusable<Node> {
    let mismatch = call.mismatch();
    let (arguments, ty) = unify(call.arguments, call.context)?;
    if arguments.is_empty() || matches!(ty, Ty::Nested(_)) {
        return Err(mismatch);
    }
    Ok(Node::strict(arguments, ty, move |values| {
        (1..values.all.len()).map(|index| values.value(index)).try_fold(values.value(0), |best, value| {
            Ok(if best.is_nan() || value.compare(&best)? == Some(wanted) { value } else { best })
        })
    }))
}

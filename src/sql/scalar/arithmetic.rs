//! `+ - * / %` on numbers, dates and intervals.

use arrow::datatypes::i256;

use super::{
    casts::{Range, divide, divide_rounding, float_of, multiply, power_of_ten, unify, widen},
    clock::{self, Unit},
    failure::{Checked, Refusable},
    node::{Context, Node},
    ty::{MAX_DIGITS, Ty},
    value::Value,
};
use crate::values::time::DAY;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    /// By a literal such as `3.0`, which may be a double in Athena.
    DivideKeepingDigits,
    Remainder,
}

pub fn apply(operator: Operator, left: Node, right: Node, context: &Context) -> Refusable<Node> {
    let is_interval = |ty: &Ty| matches!(ty, Ty::Months | Ty::Duration);
    let adds = matches!(operator, Operator::Add | Operator::Subtract);
    let commutes = matches!(operator, Operator::Add | Operator::Multiply);
    match (&left.ty, &right.ty) {
        (Ty::Null, ty) | (ty, Ty::Null) => Ok(Node::constant(ty.clone(), Value::Null)),
        (a, b) if commutes && is_interval(a) && b.is_moment() => apply(operator, right, left, context),
        (a, b) if commutes && a.is_number() && is_interval(b) => apply(operator, right, left, context),
        (a, b) if adds && a.is_moment() && is_interval(b) => shift(left, right, operator == Operator::Subtract),
        (a, b) if operator == Operator::Subtract && a.is_moment() && b.is_moment() => {
            let moments = unify(vec![left, right], context)?.0;
            Ok(Node::strict(moments, Ty::Duration, |pair| Ok(Value::Exact(pair.exact(0)? - pair.exact(1)?))))
        }
        (a, Ty::Integer { .. }) if operator == Operator::Multiply && is_interval(a) => {
            Ok(integers(operator, a.clone(), vec![left, right]))
        }
        (a, b) if adds && is_interval(a) && a == b => Ok(integers(operator, a.clone(), vec![left, right])),
        (a, b) => match a.common(b) {
            Some(ty @ Ty::Integer { .. }) => Ok(integers(operator, ty, vec![left, right])),
            Some(Ty::Decimal { .. }) => decimals(operator, left, right),
            Some(ty) if ty.is_float() => {
                Ok(floats(operator, vec![widen(left, &ty, context)?, widen(right, &ty, context)?], ty))
            }
            _ if a.is_moment() && b.is_number() => Err("a date takes an INTERVAL, or date_add".into()),
            _ => Err(format!("there is no such arithmetic on {a} and {b}; CAST text to a number first")),
        },
    }
}

pub fn negate(node: Node) -> Refusable<Node> {
    let ty = node.ty.clone();
    match ty {
        Ty::Real | Ty::Double | Ty::Null => Ok(node.map(ty, |number| Ok((-number.float()?).into()))),
        Ty::Integer { .. } | Ty::Decimal { .. } | Ty::Months | Ty::Duration => {
            let range = Range::of(&ty);
            Ok(node.map(ty, move |number| range.fit(Some(-number.exact()?))))
        }
        _ => Err(format!("{ty} has no sign")),
    }
}

fn divisor<T: Copy + Into<i128>>(number: T) -> Checked<T> {
    if number.into() == 0 { Err("it divides by zero; write x / nullif(y, 0) for a NULL".into()) } else { Ok(number) }
}

fn integers(operator: Operator, ty: Ty, operands: Vec<Node>) -> Node {
    let range = Range::of(&ty);
    Node::strict(operands, ty, move |pair| {
        let (a, b) = (pair.integer(0)?, pair.integer(1)?);
        let result = match operator {
            Operator::Add => a.checked_add(b),
            Operator::Subtract => a.checked_sub(b),
            Operator::Multiply => a.checked_mul(b),
            Operator::Divide | Operator::DivideKeepingDigits => a.checked_div(divisor(b)?),
            Operator::Remainder => Some(a.wrapping_rem(divisor(b)?)),
        };
        range.fit(result.map(i128::from))
    })
}

fn floats(operator: Operator, operands: Vec<Node>, ty: Ty) -> Node {
    Node::strict(operands, ty.clone(), move |pair| {
        let (a, b) = (pair.float(0)?, pair.float(1)?);
        let result = match operator {
            Operator::Add => a + b,
            Operator::Subtract => a - b,
            Operator::Multiply => a * b,
            Operator::Divide | Operator::DivideKeepingDigits => a / b,
            Operator::Remainder => a % b,
        };
        Ok(float_of(result, &ty))
    })
}

fn decimals(operator: Operator, left: Node, right: Node) -> Refusable<Node> {
    let ((left_digits, left_scale), (right_digits, right_scale)) =
        left.ty.exact().zip(right.ty.exact()).ok_or("it needs numbers")?;
    let (left_whole, right_whole) = (left_digits - left_scale, right_digits - right_scale);
    let finer = left_scale.max(right_scale);
    let (whole, scale) = match operator {
        Operator::Add | Operator::Subtract => (left_whole.max(right_whole) + 1, finer),
        Operator::Multiply => (left_whole + right_whole, left_scale + right_scale),
        Operator::Divide => (left_whole + right_scale, finer),
        Operator::DivideKeepingDigits => {
            (left_whole + right_scale, finer.max(left_scale + right_whole.max(4)).min(MAX_DIGITS))
        }
        Operator::Remainder => (left_whole.min(right_whole), finer),
    };
    if scale > MAX_DIGITS {
        return Err(format!("the result would have more than {MAX_DIGITS} decimal places; CAST or use doubles"));
    }
    let (left_factor, right_factor) = match operator {
        Operator::Multiply => (i256::ONE, i256::ONE),
        Operator::Divide | Operator::DivideKeepingDigits => (power_of_ten(scale - left_scale + right_scale), i256::ONE),
        _ => (power_of_ten(scale - left_scale), power_of_ten(scale - right_scale)),
    };
    let ty = Ty::decimal(whole + scale, scale);
    let range = Range::of(&ty);
    Ok(Node::strict(vec![left, right], ty, move |pair| {
        if matches!(operator, Operator::Divide | Operator::DivideKeepingDigits | Operator::Remainder) {
            divisor(pair.exact(1)?)?;
        }
        let (a, b) = (pair.exact(0)?, pair.exact(1)?);
        let exact = || {
            let (a, b) = (multiply(a, left_factor)?, multiply(b, right_factor)?);
            match operator {
                Operator::Add => a + b,
                Operator::Subtract => a - b,
                Operator::Multiply => multiply(a.as_i128(), b)?,
                Operator::Divide | Operator::DivideKeepingDigits => divide_rounding(a, b),
                Operator::Remainder => divide(a, b).1,
            }
            .to_i128()
        };
        range.fit(exact())
    }))
}

fn shift(moment: Node, interval: Node, is_backwards: bool) -> Refusable<Node> {
    let (mut ty, sign) = (moment.ty.clone(), if is_backwards { -1 } else { 1 });
    let (unit, takes_whole_days) = match (&interval.ty, &mut ty) {
        (Ty::Months, ty) => (clock::need_zone(ty).map(|()| Unit::Months(1))?, false),
        (_, Ty::Timestamp { digits } | Ty::Zoned { digits, .. }) => {
            *digits = (*digits).max(3);
            (Unit::Micros(1), false)
        }
        _ => (Unit::Micros(1), true),
    };
    Ok(Node::strict(vec![moment, interval], ty, move |pair| {
        if takes_whole_days && pair.integer(1)? % DAY != 0 {
            return Err("a date takes only whole days; CAST it to timestamp first".into());
        }
        unit.add(sign * pair.exact(1)?, &pair.value(0))
    }))
}

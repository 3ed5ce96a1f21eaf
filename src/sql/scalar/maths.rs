//! Functions of numbers.

use arrow::datatypes::i256;

use super::{
    arithmetic::{self, Operator},
    call::{Call, Function},
    casts::{Range, divide, divide_rounding, float_of, power_of_ten},
    failure::Refusable,
    node::Node,
    ty::Ty,
    value::Value,
};

pub const FUNCTIONS: &[Function] = &[
    ("abs", |call| of_number(call, |ty| ty.clone(), i128::abs, f64::abs)),
    ("sign", |call| {
        let result = |ty: &Ty| if let Ty::Decimal { .. } = ty { Ty::decimal(1, 0) } else { ty.clone() };
        of_number(call, result, i128::signum, |number| if number == 0.0 { number } else { number.signum() })
    }),
    ("mod", |call| {
        let context = call.context;
        call.exactly().and_then(|[left, right]| arithmetic::apply(Operator::Remainder, left, right, context))
    }),
    ("round", |call| to_places(call, Rounding::Nearest)),
    ("truncate", |call| to_places(call, Rounding::TowardZero)),
    ("floor", |call| to_places(call, Rounding::Down)),
    ("ceil ceiling", |call| to_places(call, Rounding::Up)),
    ("sqrt", |call| of_double(call, f64::sqrt)),
    ("cbrt", |call| of_double(call, f64::cbrt)),
    ("exp", |call| of_double(call, f64::exp)),
    ("ln", |call| of_double(call, f64::ln)),
    ("log10", |call| of_double(call, f64::log10)),
    ("log2", |call| of_double(call, |number| number.ln() / 2_f64.ln())),
    ("log", |call| of_doubles(call, |base, number| number.ln() / base.ln())),
    // Unlike C's, Java's gives NaN for 1 to the power of NaN or Infinity.
    ("power pow", |call| {
        of_doubles(
            call,
            |base, power| if base.abs() == 1.0 && !power.is_finite() { f64::NAN } else { base.powf(power) },
        )
    }),
    ("sin", |call| of_double(call, f64::sin)),
    ("cos", |call| of_double(call, f64::cos)),
    ("tan", |call| of_double(call, f64::tan)),
    ("asin", |call| of_double(call, f64::asin)),
    ("acos", |call| of_double(call, f64::acos)),
    ("atan", |call| of_double(call, f64::atan)),
    ("atan2", |call| of_doubles(call, f64::atan2)),
    ("degrees", |call| of_double(call, f64::to_degrees)),
    ("radians", |call| of_double(call, f64::to_radians)),
    ("pi", |call| call.takes(&[])?.gives(Ty::Double, |_| Ok(std::f64::consts::PI.into()))),
    ("is_nan", |call| test(call, f64::is_nan)),
    ("is_finite", |call| test(call, f64::is_finite)),
    ("is_infinite", |call| test(call, f64::is_infinite)),
    ("bitwise_and", |call| of_bits(call, |a, b| a & b)),
    ("bitwise_or", |call| of_bits(call, |a, b| a | b)),
    ("bitwise_xor", |call| of_bits(call, |a, b| a ^ b)),
];

fn of_double(call: Call, apply: fn(f64) -> f64) -> Refusable<Node> {
    call.takes(&[Ty::Double])?.gives(Ty::Double, move |values| Ok(apply(values.float(0)?).into()))
}

fn of_doubles(call: Call, apply: fn(f64, f64) -> f64) -> Refusable<Node> {
    call.takes(&[Ty::Double, Ty::Double])?
        .gives(Ty::Double, move |pair| Ok(apply(pair.float(0)?, pair.float(1)?).into()))
}

fn test(call: Call, holds: fn(f64) -> bool) -> Refusable<Node> {
    call.takes(&[Ty::Double])?.gives(Ty::Boolean, move |values| Ok(holds(values.float(0)?).into()))
}

fn of_bits(call: Call, apply: fn(i64, i64) -> i64) -> Refusable<Node> {
    call.takes(&[Ty::BIGINT, Ty::BIGINT])?
        .gives(Ty::BIGINT, move |pair| Ok(apply(pair.integer(0)?, pair.integer(1)?).into()))
}

fn number_type(call: &Call) -> Refusable<Ty> {
    call.ty(0)?.common(&Ty::Integer { bits: 8 }).ok_or_else(|| call.mismatch())?;
    call.ty(0)
}

fn of_number(call: Call, result: fn(&Ty) -> Ty, exact: fn(i128) -> i128, float: fn(f64) -> f64) -> Refusable<Node> {
    let from = number_type(&call)?;
    let ty = result(&from);
    let range = Range::of(&ty);
    call.takes(&[from])?.gives(ty, move |values| match values.value(0) {
        Value::Float(number) => Ok(float(number).into()),
        number => range.fit(Some(exact(number.exact()?))),
    })
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Rounding {
    Nearest,
    TowardZero,
    Down,
    Up,
}

impl Rounding {
    fn divide(self, number: i256, step: i256) -> i256 {
        if self == Self::Nearest {
            return divide_rounding(number, step);
        }
        let (quotient, rest) = divide(number, step);
        match self {
            Self::Down if rest.is_negative() => quotient - i256::ONE,
            Self::Up if rest.is_positive() => quotient + i256::ONE,
            _ => quotient,
        }
    }

    fn float(self, number: f64, places: i64) -> f64 {
        let factor = if let 0..=18 = places { 10_i64.pow(places as u32) as f64 } else { 10_f64.powf(places as f64) };
        match self {
            Self::Nearest if number == 0.0 => 0.0,
            // Beyond this there are no places left to round.
            Self::Nearest if (number * factor).abs() < i64::MAX as f64 => (number * factor).round() / factor,
            Self::Nearest => number,
            Self::TowardZero => number.trunc(),
            Self::Down => number.floor(),
            Self::Up => number.ceil(),
        }
    }
}

/// A decimal keeps its scale if places are given, and otherwise has none.
fn to_places(call: Call, rounding: Rounding) -> Refusable<Node> {
    let (from, has_places) = (number_type(&call)?, call.arguments.len() == 2);
    let may_carry = u8::from(rounding != Rounding::TowardZero);
    let ty = match (&from, rounding) {
        (Ty::Decimal { precision, scale }, _) if !has_places => {
            Ty::decimal(precision - scale + may_carry.min(*scale), 0)
        }
        (Ty::Decimal { precision, scale }, Rounding::Nearest | Rounding::TowardZero) => {
            Ty::decimal(precision + may_carry, *scale)
        }
        _ if !has_places || rounding == Rounding::Nearest => from.clone(),
        _ => return Err(call.mismatch()),
    };
    let (scale, range) = (from.exact().map_or(0, |(_, scale)| scale), Range::of(&ty));
    call.or(2, Ty::INTEGER, 0_i64).takes(&[from, Ty::BIGINT])?.gives(ty.clone(), move |values| {
        let places = values.integer(1)?;
        if let Value::Float(number) = values.value(0) {
            return Ok(float_of(rounding.float(number, places), &ty));
        }
        let step = power_of_ten(i64::from(scale).saturating_sub(places).clamp(0, 40) as u8);
        let steps = rounding.divide(i256::from_i128(values.exact(0)?), step);
        range.fit(if has_places { steps * step } else { steps }.to_i128())
    })
}

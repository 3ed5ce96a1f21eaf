//! The casts that exist, and the ranges of numbers.

use std::sync::LazyLock;

use arrow::datatypes::{Decimal128Type, DecimalType, i256};

use super::{
    cells, clock,
    failure::{Checked, Failure, Refusable},
    node::{Context, Node},
    ty::{Ty, Zone},
    value::{Outcome, Value},
};
use crate::{
    table::Type,
    values::{
        number,
        time::{DAY, civil},
    },
};

pub fn power_of_ten(exponent: u8) -> i256 {
    // Enough to divide a decimal of 38 places by one of none.
    static POWERS: LazyLock<[i256; 77]> =
        LazyLock::new(|| std::array::from_fn(|exponent| i256::from(10).wrapping_pow(exponent as u32)));
    POWERS[usize::from(exponent)]
}

/// Most numbers are small, and the processor multiplies and divides those itself.
#[inline(always)]
fn small(number: i256) -> Option<i64> {
    Some(number.as_i128() as i64).filter(|small| i256::from(*small) == number && *small != i64::MIN)
}

#[inline(always)]
pub fn multiply(number: i128, factor: i256) -> Option<i256> {
    match i64::try_from(number).ok().zip(small(factor)) {
        Some((number, factor)) => Some(i256::from_i128(i128::from(number) * i128::from(factor))),
        None => i256::from_i128(number).checked_mul(factor),
    }
}

/// The quotient and the rest.
#[inline]
pub fn divide(dividend: i256, divisor: i256) -> (i256, i256) {
    match small(dividend).zip(small(divisor)) {
        Some((dividend, divisor)) => ((dividend / divisor).into(), (dividend % divisor).into()),
        None => (dividend / divisor, dividend % divisor),
    }
}

/// Halves go away from zero.
#[inline]
pub fn divide_rounding(dividend: i256, divisor: i256) -> i256 {
    let (quotient, rest) = divide(dividend, divisor);
    let is_half_or_more = rest.wrapping_abs() >= divisor.wrapping_abs() - rest.wrapping_abs();
    let away = if dividend.is_negative() == divisor.is_negative() { i256::ONE } else { i256::MINUS_ONE };
    if is_half_or_more { quotient + away } else { quotient }
}

#[cold]
fn overflow(ty: &Ty) -> Failure {
    format!("overflow: outside the range of {ty}; CAST to a wider type").as_str().into()
}

/// The exact numbers that a type holds.
pub struct Range {
    ty: Ty,
    limits: std::ops::Range<i128>,
}

impl Range {
    pub fn of(ty: &Ty) -> Self {
        let limits = match *ty {
            Ty::Decimal { precision, .. } => 1 - 10_i128.pow(precision.into())..10_i128.pow(precision.into()),
            Ty::Integer { bits } => -1 << (bits - 1)..1 << (bits - 1),
            Ty::Months => i32::MIN.into()..i32::MAX.into(),
            _ => i64::MIN.into()..i64::MAX.into(),
        };
        Self { ty: ty.clone(), limits }
    }

    /// `number` has the type's scale.
    #[inline]
    pub fn fit(&self, number: Option<i128>) -> Outcome<'static> {
        number.filter(|number| self.limits.contains(number)).map(Value::Exact).ok_or_else(|| overflow(&self.ty))
    }
}

/// A real is held as the double that equals it.
pub fn float_of(number: f64, ty: &Ty) -> Value<'static> {
    Value::Float(if *ty == Ty::Real { f64::from(number as f32) } else { number })
}

/// A cast that needs no CAST.
pub fn widen(node: Node, to: &Ty, context: &Context) -> Refusable<Node> {
    match node.ty.common(to) {
        Some(common) if common.arrow() == to.arrow() => cast(node, &common, context),
        _ => Err(format!("{} is not {to}; CAST it", node.ty)),
    }
}

/// Gives all the nodes one type.
pub fn unify(nodes: Vec<Node>, context: &Context) -> Refusable<(Vec<Node>, Ty)> {
    let mut ty = Ty::Null;
    for node in &nodes {
        ty = ty.common(&node.ty).ok_or_else(|| format!("{ty} meets {}; CAST one to the other's type", node.ty))?;
    }
    Ok((nodes.into_iter().map(|node| cast(node, &ty, context)).collect::<Refusable<_>>()?, ty))
}

pub fn cast(node: Node, to: &Ty, context: &Context) -> Refusable<Node> {
    let (from, ty) = (node.ty.clone(), to.clone());
    Ok(match (&from, to) {
        _ if from == *to => node,
        (Ty::Null, _) => node.map(ty, |_| Ok(Value::Null)),
        (Ty::Text, Ty::Binary) => Node::strict(vec![node], ty, |text| Ok(Value::Bytes(text.bytes(0)?.into()))),
        (Ty::Text, Ty::Date) => cast(cells::read_moment(node, context), to, context)?,
        (Ty::Text, Ty::Timestamp { digits }) => {
            let read_as = Ty::Timestamp { digits: (*digits).max(3) };
            cast(cells::read(node, vec![Type::Timestamp, Type::Date], read_as, context), to, context)?
        }
        (Ty::Text, _) if let Some(cell_type) = cells::cell_type(to) => cells::read(node, vec![cell_type], ty, context),
        (_, Ty::Text) if from.is_number() || from.is_moment() || from == Ty::Boolean => {
            clock::need_zone(&from)?;
            node.map(ty, move |value| Ok(spell(&value, &from)?.into()))
        }
        (Ty::Boolean, _) if to.is_number() => {
            cast(node.map(Ty::INTEGER, |truth| Ok(i64::from(truth.truth()?).into())), to, context)?
        }
        (_, Ty::Boolean) if from.is_float() => node.map(ty, |number| Ok((number.float()? != 0.0).into())),
        (_, Ty::Boolean) if from.is_number() => node.map(ty, |number| Ok((number.exact()? != 0).into())),
        _ if from.is_number() && to.is_number() => convert_number(node, ty),
        _ if from.is_moment() && to.is_moment() => convert_moment(node, ty, context)?,
        _ => return Err(format!("there is no cast from {from} to {to}")),
    })
}

fn convert_number(node: Node, to: Ty) -> Node {
    let (from, range, is_real) = (node.ty.clone(), Range::of(&to), to == Ty::Real);
    let finite = {
        let refusal = format!("NaN or Infinity is no {to}");
        move |number: f64| if number.is_finite() { Checked::Ok(number) } else { Err(refusal.as_str().into()) }
    };
    match (from.exact(), to.exact()) {
        (Some((_, scale)), Some((_, new_scale))) if scale <= new_scale => {
            let factor = 10_i128.pow((new_scale - scale).into());
            Node::strict(vec![node], to, move |number| range.fit(number.exact(0)?.checked_mul(factor)))
        }
        (Some((_, scale)), Some((_, new_scale))) => {
            let step = power_of_ten(scale - new_scale);
            node.map(to, move |number| range.fit(divide_rounding(i256::from_i128(number.exact()?), step).to_i128()))
        }
        // Up to 18 digits Athena divides, which is not always the nearest float.
        (Some((_, scale @ 0) | (..=18, scale)), None) => {
            let step = 10_i64.pow(scale.into());
            Node::strict(vec![node], to, move |number| {
                Ok(Value::Float(match number.exact(0)? {
                    digits if is_real => (digits as f32 / step as f32).into(),
                    digits if let Ok(small) = i64::try_from(digits) => small as f64 / step as f64,
                    digits => digits as f64 / step as f64,
                }))
            })
        }
        (Some(_), None) => node.map(to.clone(), move |number| {
            Ok(float_of(spell(&number, &from)?.parse().map_err(|_| overflow(&to))?, &to))
        }),
        (None, None) => node.map(to.clone(), move |number| Ok(float_of(number.float()?, &to))),
        (None, Some(_)) if matches!(to, Ty::Integer { .. }) => {
            node.map(to, move |number| range.fit(Some(finite(number.float()?)?.round() as i128)))
        }
        (None, Some((_, scale))) => node.map(to, move |number| {
            let number = finite(number.float()?)?;
            let shortest = if from == Ty::Real { (number as f32).to_string() } else { number.to_string() };
            range.fit(number::scaled(&shortest, scale, true).ok())
        }),
    }
}

fn convert_moment(node: Node, to: Ty, context: &Context) -> Refusable<Node> {
    let session = context.spelling.timezone.clone();
    // A column counts as timestamp(3) but may hold microseconds, which only fewer digits than that round away.
    let rounds = to.digits_of_second() < node.ty.digits_of_second();
    let step = if rounds { 10_i64.pow(6 - u32::from(to.digits_of_second())) } else { 1 };
    let round = move |micros: i64| clock::in_range(((micros + step / 2).div_euclid(step) * step).into());
    Ok(match (&node.ty, &to) {
        (Ty::Zoned { zone, .. }, Ty::Zoned { zone: Zone::Named(_), digits }) => {
            let ty = Ty::Zoned { digits: *digits, zone: zone.clone() };
            node.map(ty, move |moment| Ok(at_instant(&moment, round(moment.integer()?)?)))
        }
        (Ty::Zoned { .. }, Ty::Zoned { .. }) => node.map(to, |moment| Ok(moment)),
        (_, Ty::Zoned { .. }) => node.map(to, move |moment| Ok(clock::instant(round(moment.integer()?)?, &session))),
        (from, Ty::Date) => {
            clock::need_zone(from)?;
            node.map(to, |moment| Ok(clock::in_range((clock::wall(&moment)?.div_euclid(DAY) * DAY).into())?.into()))
        }
        (from, _) => {
            clock::need_zone(from)?;
            node.map(to, move |moment| Ok(round(clock::wall(&moment)?)?.into()))
        }
    })
}

fn at_instant(moment: &Value, micros: i64) -> Value<'static> {
    if let Value::Zoned(_, zone) = moment { Value::Zoned(micros, zone.clone()) } else { micros.into() }
}

fn spell(value: &Value, ty: &Ty) -> Checked<String> {
    Ok(match (value, ty) {
        (Value::Boolean(truth), _) => truth.to_string(),
        // Athena shows at most seven digits of a real's shortest spelling.
        (Value::Float(number), Ty::Real) => {
            let through = |text: String| text.parse::<f64>().unwrap_or(*number);
            let shortest = through((*number as f32).to_string());
            with_exponent(&format!("{:E}", through(format!("{shortest:.6E}"))))
        }
        (Value::Float(number), _) => with_exponent(&format!("{number:E}")),
        (Value::Zoned(_, zone), _) => {
            format!("{} {}", clock::spell(clock::wall(value)?, ty.digits_of_second(), ' '), clock::zone_name(zone))
        }
        (_, Ty::Date) => civil(value.integer()?).date().to_string(),
        (_, Ty::Timestamp { digits }) => clock::spell(value.integer()?, *digits, ' '),
        (_, Ty::Decimal { precision, scale }) => {
            Decimal128Type::format_decimal(value.exact()?, *precision, *scale as i8)
        }
        _ => value.integer()?.to_string(),
    })
}

/// From Rust's spelling to Athena's, such as `1.0E3`.
fn with_exponent(number: &str) -> String {
    match number {
        "0E0" | "-0E0" | "NaN" => number.to_owned(),
        _ if number.contains('.') => number.to_owned(),
        _ => number.replace('E', ".0E").replace("inf", "Infinity"),
    }
}

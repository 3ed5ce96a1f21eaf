//! Literals, and the names of types.

use datafusion::sql::sqlparser::ast::{self, CharacterLength, DataType, DateTimeField, ExactNumberInfo, TimezoneInfo};

use super::{
    casts, clock,
    failure::Refusable,
    node::{Context, Node},
    text,
    ty::{MAX_DIGITS, Ty},
    value::Value,
};
use crate::values::time::{DAY, SECOND};

pub fn value(value: &ast::Value) -> Refusable<Node> {
    match value {
        ast::Value::Null => Ok(Node::constant(Ty::Null, Value::Null)),
        ast::Value::Boolean(truth) => Ok(Node::constant(Ty::Boolean, (*truth).into())),
        ast::Value::SingleQuotedString(text) | ast::Value::UnicodeStringLiteral(text) => {
            Ok(Node::constant(Ty::Text, text.as_str().into()))
        }
        ast::Value::Number(digits, false) => number(digits),
        _ => Err("such a literal is not supported".into()),
    }
}

/// As in Athena, 1 is an integer, 1.5 a decimal and 1.5e0 a double.
pub fn number(digits: &str) -> Refusable<Node> {
    match digits.parse::<i64>() {
        Ok(whole) => {
            Ok(Node::constant(if i32::try_from(whole).is_ok() { Ty::INTEGER } else { Ty::BIGINT }, whole.into()))
        }
        Err(_) if digits.contains(['e', 'E']) => {
            Ok(Node::constant(Ty::Double, digits.parse::<f64>().map_err(|_| "it is not a number")?.into()))
        }
        Err(_) => decimal(digits),
    }
}

fn decimal(digits: &str) -> Refusable<Node> {
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let precision = whole.trim_start_matches(['+', '-', '0']).len() + fraction.len();
    match format!("{whole}{fraction}").parse() {
        Ok(unscaled) if precision <= MAX_DIGITS.into() => {
            Ok(Node::constant(Ty::decimal(precision as u8, fraction.len() as u8), Value::Exact(unscaled)))
        }
        _ => Err(format!("it is not a number of up to {MAX_DIGITS} digits")),
    }
}

/// `DATE '2024-03-05'` and the like. They are spelt as in Athena, whatever the table's formats.
pub fn typed(data_type: &DataType, text: &str) -> Refusable<Node> {
    let plain = Context { spelling: Default::default() };
    let read = |text: &str, ty: &Ty| {
        let node = casts::cast(Node::constant(Ty::Text, text.into()), ty, &plain)?;
        let is_valid = node.known().is_some_and(|value| !value.is_null());
        if is_valid { Ok(node) } else { Err(format!("it is not a valid {ty}")) }
    };
    match data_type {
        DataType::Decimal(ExactNumberInfo::None) => decimal(text),
        DataType::Timestamp(None, TimezoneInfo::None) => {
            let zone_start = text.char_indices().skip(10).find(|(_, c)| !c.is_ascii_digit() && !" :.".contains(*c));
            let (wall, zone) = text.split_at(zone_start.map_or(text.len(), |(start, _)| start));
            let digits = wall.trim_end().split_once('.').map_or(0, |(_, fraction)| fraction.len());
            let digits =
                u8::try_from(digits).ok().filter(|digits| *digits <= 6).ok_or("it is finer than a microsecond")?;
            let wall = read(wall.trim_end(), &Ty::Timestamp { digits })?;
            if zone.is_empty() {
                return Ok(wall);
            }
            let zone = clock::zone_named(zone).ok_or("its zone is not one such as Asia/Tokyo or +09:00")?;
            Ok(wall.map(clock::zoned_type(digits, &zone), move |wall| Ok(clock::instant(wall.integer()?, &zone))))
        }
        _ => read(text, &named(data_type, &plain)?),
    }
}

pub fn interval(interval: &ast::Interval) -> Refusable<Node> {
    let invalid = "an interval is written as INTERVAL '1' DAY, in years, months, days, hours, minutes or seconds";
    let (ty, each) = match (&interval.leading_field, &interval.last_field) {
        (Some(DateTimeField::Year), None) => (Ty::Months, 12),
        (Some(DateTimeField::Month), None) => (Ty::Months, 1),
        (Some(DateTimeField::Day), None) => (Ty::Duration, DAY),
        (Some(DateTimeField::Hour), None) => (Ty::Duration, 3600 * SECOND),
        (Some(DateTimeField::Minute), None) => (Ty::Duration, 60 * SECOND),
        (Some(DateTimeField::Second), None) => (Ty::Duration, SECOND),
        _ => return Err(invalid.into()),
    };
    let (sign, count) = match &*interval.value {
        ast::Expr::UnaryOp { op: ast::UnaryOperator::Minus, expr } => (-1, &**expr),
        count => (1, count),
    };
    let ast::Expr::Value(count) = count else { return Err(invalid.into()) };
    let count = count.value.clone().into_string().and_then(|count| count.parse::<i32>().ok()).ok_or(invalid)?;
    let value = casts::Range::of(&ty)
        .fit(Some(sign * i128::from(count) * i128::from(each)))
        .map_err(|_| "the interval is too long")?;
    Ok(Node::constant(ty, value))
}

fn named(data_type: &DataType, context: &Context) -> Refusable<Ty> {
    let decimal = |precision: u64, scale: i64| match (u8::try_from(precision), u8::try_from(scale)) {
        (Ok(precision @ 1..=MAX_DIGITS), Ok(scale)) if scale <= precision => Ok(Ty::decimal(precision, scale)),
        _ => Err(format!("a decimal has 1 to {MAX_DIGITS} digits, and no more places than digits")),
    };
    Ok(match data_type {
        DataType::Boolean => Ty::Boolean,
        DataType::TinyInt(None) => Ty::Integer { bits: 8 },
        DataType::SmallInt(None) => Ty::Integer { bits: 16 },
        DataType::Int(None) | DataType::Integer(None) => Ty::INTEGER,
        DataType::BigInt(None) => Ty::BIGINT,
        DataType::Real => Ty::Real,
        DataType::Double(ExactNumberInfo::None) | DataType::DoublePrecision => Ty::Double,
        DataType::Decimal(ExactNumberInfo::None) => Ty::decimal(MAX_DIGITS, 0),
        DataType::Decimal(ExactNumberInfo::Precision(precision)) => decimal(*precision, 0)?,
        DataType::Decimal(ExactNumberInfo::PrecisionAndScale(precision, scale)) => decimal(*precision, *scale)?,
        DataType::Varchar(None) => Ty::Text,
        DataType::Varbinary(None) => Ty::Binary,
        DataType::Date => Ty::Date,
        DataType::Timestamp(digits @ (None | Some(..=6)), zone) => {
            let digits = digits.unwrap_or(3) as u8;
            match zone {
                TimezoneInfo::None | TimezoneInfo::WithoutTimeZone => Ty::Timestamp { digits },
                _ => clock::zoned_type(digits, &context.spelling.timezone),
            }
        }
        _ => {
            return Err(format!(
                "{data_type} is not available; there are boolean, tinyint, smallint, integer, bigint, real, double, decimal, \
                 varchar, varbinary, date and timestamp"
            ));
        }
    })
}

/// `CAST(node AS data_type)`. `varchar(n)` cuts text, but must hold any other value whole.
pub fn cast_to(node: Node, data_type: &DataType, context: &Context) -> Refusable<Node> {
    let DataType::Varchar(Some(CharacterLength::IntegerLength { length, unit: None })) = *data_type else {
        return casts::cast(node, &named(data_type, context)?, context);
    };
    let may_cut = node.ty == Ty::Text;
    Ok(Node::strict(vec![casts::cast(node, &Ty::Text, context)?], Ty::Text, move |whole| {
        match text::first(whole.text(0)?, length as usize) {
            cut if may_cut || cut == whole.text(0)? => Ok(cut.into()),
            _ => Err("the value is longer than the varchar".into()),
        }
    }))
}

//! Functions of dates, timestamps and zones. The session's zone is `hivedrop.timezone`.

use jiff::{civil::DateTime, tz::TimeZone};

use super::{
    call::{Call, Compiled, Function},
    casts::{cast, unify},
    cells,
    clock::{self, Unit},
    failure::Refusable,
    node::Node,
    ty::{Ty, Zone},
    value::Value,
};
use crate::values::time::{DAY, SECOND, civil};

pub const FUNCTIONS: &[Function] = &[
    ("year", |call| part(call, |moment| moment.year())),
    ("quarter", |call| part(call, |moment| (i16::from(moment.month()) + 2) / 3)),
    ("month", |call| part(call, |moment| moment.month().into())),
    ("week week_of_year", |call| part(call, |moment| moment.iso_week_date().week().into())),
    ("year_of_week yow", |call| part(call, |moment| moment.iso_week_date().year())),
    ("day_of_week dow", |call| part(call, |moment| moment.weekday().to_monday_one_offset().into())),
    ("day_of_year doy", |call| part(call, |moment| moment.day_of_year())),
    ("day day_of_month", |call| part_or_span(call, DAY, i64::MAX, |moment| moment.day().into())),
    ("hour", |call| part_or_span(call, 3600 * SECOND, 24, |moment| moment.hour().into())),
    ("minute", |call| part_or_span(call, 60 * SECOND, 60, |moment| moment.minute().into())),
    ("second", |call| part_or_span(call, SECOND, 60, |moment| moment.second().into())),
    ("millisecond", |call| part_or_span(call, 1000, 1000, |moment| moment.millisecond())),
    ("date", |call| {
        let context = call.context;
        call.exactly().and_then(|[moment]| cast(moment, &Ty::Date, context))
    }),
    ("last_day_of_month", |mut call| {
        let ty = wall_clock_at(&mut call, 0)?;
        call.takes(&[ty])?.gives(Ty::Date, |values| {
            Ok(clock::micros_of(civil(clock::wall(&values.value(0))?).date().last_of_month().into()).into())
        })
    }),
    ("date_trunc", |mut call| {
        let ty = wall_clock_at(&mut call, 1)?;
        let unit = unit(&call, &ty)?;
        call.takes(&[Ty::Text, ty.clone()])?.gives(ty, move |values| unit.truncate(&values.value(1)))
    }),
    ("date_add", |mut call| {
        let ty = wall_clock_at(&mut call, 2)?;
        let unit = unit(&call, &ty)?;
        if unit == Unit::Micros(1000) && ty.digits_of_second() < 3 {
            return Err("the timestamp has no milliseconds; CAST it to timestamp(3)".into());
        }
        call.takes(&[Ty::Text, Ty::BIGINT, ty.clone()])?
            .gives(ty, move |values| unit.add(values.exact(1)?, &values.value(2)))
    }),
    ("date_diff", |mut call| {
        wall_clock_at(&mut call, 1)?;
        moment_at(&mut call, 2)?;
        let (moments, ty) = unify(call.arguments[1..].to_vec(), call.context)?;
        let unit = unit(&call, &ty)?;
        call.exactly::<3>()?;
        Ok(Node::strict(moments, Ty::BIGINT, move |pair| Ok(unit.between(&pair.value(0), &pair.value(1))?.into())))
    }),
    ("from_unixtime", from_unixtime),
    ("to_unixtime", |mut call| {
        let ty = instant_at(&mut call, 0)?;
        call.takes(&[ty])?.gives(Ty::Double, |values| {
            let micros = values.integer(0)?;
            Ok(if micros % 1000 == 0 { (micros / 1000) as f64 / 1e3 } else { micros as f64 / 1e6 }.into())
        })
    }),
    ("at_timezone", at_timezone),
    ("with_timezone", |mut call| {
        let digits = wall_clock_at(&mut call, 0)?.digits_of_second();
        let (zone, ty) = zone_at(&call, 1, digits)?;
        call.takes(&[Ty::Timestamp { digits }, Ty::Text])?
            .gives(ty, move |values| Ok(clock::instant(values.integer(0)?, &*zone.of(values.text(1)?)?)))
    }),
];

/// Checks that an argument is a date or a time, reading it as a cell if it is text. Returns its type.
fn moment_at(call: &mut Call, index: usize) -> Refusable<Ty> {
    let argument = match call.ty(index)? {
        Ty::Text => cells::read_moment(call.arguments[index].clone(), call.context),
        Ty::Null => cast(call.arguments[index].clone(), &Ty::TIMESTAMP, call.context)?,
        ty if ty.is_moment() => return Ok(ty),
        _ => return Err(call.mismatch()),
    };
    call.arguments[index] = argument;
    call.ty(index)
}

/// The same, for an argument whose wall clock is read.
pub fn wall_clock_at(call: &mut Call, index: usize) -> Refusable<Ty> {
    let ty = moment_at(call, index)?;
    clock::need_zone(&ty).map(|()| ty)
}

/// The same, for one that is put in the session's zone if it has none.
fn instant_at(call: &mut Call, index: usize) -> Refusable<Ty> {
    let ty = clock::zoned_type(moment_at(call, index)?.digits_of_second(), &call.context.spelling.timezone);
    call.arguments[index] = cast(call.arguments[index].clone(), &ty, call.context)?;
    call.ty(index)
}

/// A zone argument, and the type of an instant in it.
fn zone_at(call: &Call, index: usize, digits: u8) -> Refusable<(Compiled<TimeZone>, Ty)> {
    let zone = call.compiling(index, |name| {
        clock::zone_named(name).ok_or_else(|| format!("{name:?} is not a zone such as Asia/Tokyo or +09:00"))
    })?;
    let ty = match &zone {
        Compiled::Constant(zone) => clock::zoned_type(digits, zone),
        Compiled::PerRow(..) => Ty::Zoned { digits, zone: Zone::PerValue },
    };
    Ok((zone, ty))
}

fn unit(call: &Call, of: &Ty) -> Refusable<Unit> {
    match Unit::named(call.literal(0, "unit")?) {
        Some(Unit::Micros(_)) if *of == Ty::Date => Err("a date has no unit shorter than a day".into()),
        Some(unit) => Ok(unit),
        None => Err("the units are millisecond, second, minute, hour, day, week, month, quarter and year".into()),
    }
}

fn part(mut call: Call, get: fn(DateTime) -> i16) -> Refusable<Node> {
    let ty = wall_clock_at(&mut call, 0)?;
    call.takes(&[ty])?.gives(Ty::BIGINT, move |values| Ok(i64::from(get(civil(clock::wall(&values.value(0))?))).into()))
}

/// For the parts that an interval has too: up to `count` of `micros` each.
fn part_or_span(call: Call, micros: i64, count: i64, get: fn(DateTime) -> i16) -> Refusable<Node> {
    match call.ty(0)? {
        Ty::Duration => call
            .takes(&[Ty::Duration])?
            .gives(Ty::BIGINT, move |values| Ok((values.integer(0)? / micros % count).into())),
        _ => part(call, get),
    }
}

fn from_unixtime(mut call: Call) -> Refusable<Node> {
    if call.ty(0)? == Ty::Text {
        call.arguments[0] = cast(call.arguments[0].clone(), &Ty::Double, call.context)?;
    }
    let session = clock::zone_name(&call.context.spelling.timezone);
    let call = call.or(2, Ty::Text, session).takes(&[Ty::Double, Ty::Text])?;
    let (zone, ty) = zone_at(&call, 1, 3)?;
    call.gives(ty, move |values| {
        let millis = (values.float(0)? * 1000.0 + 0.5).floor();
        let micros = if millis.is_nan() { i128::MAX } else { (millis as i128).saturating_mul(1000) };
        Ok(Value::Zoned(clock::in_range(micros)?, TimeZone::clone(&*zone.of(values.text(1)?)?)))
    })
}

fn at_timezone(mut call: Call) -> Refusable<Node> {
    let from = instant_at(&mut call, 0)?;
    let (zone, ty) = zone_at(&call, 1, from.digits_of_second())?;
    call.takes(&[from, Ty::Text])?
        .gives(ty, move |values| Ok(Value::Zoned(values.integer(0)?, TimeZone::clone(&*zone.of(values.text(1)?)?))))
}

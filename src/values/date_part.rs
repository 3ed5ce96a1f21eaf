//! A part of each date or timestamp in a column.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, Date32Array, Int32Array, StringArray},
    compute::cast,
    datatypes::{DataType, Date32Type, TimestampMicrosecondType},
};

use jiff::tz::TimeZone;

use super::time::{self, DAY, SECOND};
use crate::{
    error::Result,
    table::{DatePart, Type},
};

/// The recipe has checked that `of` has the part, and that it fits `ty`. Instants are seen in `zone`.
pub fn derive(part: DatePart, of: &dyn Array, zone: Option<&TimeZone>, ty: &Type) -> Result<ArrayRef> {
    let of_moment = |micros: i64| match part {
        DatePart::Date => micros.div_euclid(DAY) as i32,
        DatePart::Hour => (micros.rem_euclid(DAY) / (3600 * SECOND)) as i32,
        DatePart::Year => time::civil(micros).year().into(),
        DatePart::Month => time::civil(micros).month().into(),
        DatePart::Day => time::civil(micros).day().into(),
    };
    let numbers: Int32Array = match of.data_type() {
        DataType::Date32 => {
            of.as_primitive::<Date32Type>().unary(|days| of_moment(i64::from(days).saturating_mul(DAY)))
        }
        _ => of
            .as_primitive::<TimestampMicrosecondType>()
            .unary(|micros| of_moment(zone.map_or(micros, |zone| time::wall_clock(micros, zone)))),
    };
    Ok(match part {
        DatePart::Date => {
            let dates: Date32Array = numbers.reinterpret_cast();
            cast(&dates, &ty.arrow())?
        }
        _ if ty.is_text() => {
            let width = part.width();
            Arc::new(
                numbers.iter().map(|number| number.map(|number| format!("{number:0width$}"))).collect::<StringArray>(),
            )
        }
        _ => cast(&numbers, &ty.arrow())?,
    })
}

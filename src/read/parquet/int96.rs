//! INT96 timestamps, read twice: as microseconds, which reach the year 9999, and as nanoseconds, which wrap around.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, AsArray, StringArray},
    datatypes::*,
};

use crate::{
    error::{Error, Result},
    values::time,
};

/// Each INT96 as microseconds, and the nanoseconds beyond them.
fn moments<'a>(micros: &'a ArrayRef, nanos: &'a ArrayRef) -> Option<impl Iterator<Item = Option<(i64, i64)>> + 'a> {
    let micros = micros.as_primitive_opt::<TimestampMicrosecondType>()?;
    let pairs = micros.iter().zip(nanos.as_primitive_opt::<TimestampNanosecondType>()?.values());
    Some(pairs.map(|(micros, nanos)| Some((micros?, nanos.wrapping_sub(micros?.wrapping_mul(1000))))))
}

pub fn drops_digits(micros: &ArrayRef, nanos: &ArrayRef) -> bool {
    match micros.data_type() {
        DataType::List(_) => drops_digits(micros.as_list::<i32>().values(), nanos.as_list::<i32>().values()),
        DataType::Map(..) => (0..2)
            .any(|part| drops_digits(micros.as_map().entries().column(part), nanos.as_map().entries().column(part))),
        DataType::Struct(_) => {
            micros.as_struct().columns().iter().zip(nanos.as_struct().columns()).any(|(a, b)| drops_digits(a, b))
        }
        _ => moments(micros, nanos).into_iter().flatten().flatten().any(|(_, beyond)| beyond != 0),
    }
}

/// As text, since no Arrow type has both nanoseconds and the year 9999.
pub fn with_nanos(micros: &ArrayRef, nanos: &ArrayRef) -> Result<ArrayRef> {
    let moments = moments(micros, nanos).ok_or_else(|| {
        Error::data("INT96 timestamps inside a nested value cannot be read to the nanosecond; export microseconds")
    })?;
    let spell = |(micros, beyond)| {
        if time::RANGE.contains(&micros) { time::spell(micros, beyond) } else { format!("{micros} µs") }
    };
    Ok(Arc::new(moments.map(|moment| moment.map(spell)).collect::<StringArray>()))
}

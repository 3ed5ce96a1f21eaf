//! The types of expressions, and the one that two of them meet in.

use std::{fmt, sync::Arc};

use arrow::datatypes::{DataType, IntervalUnit, TimeUnit};

use crate::values::cast::name_of;

pub const MAX_DIGITS: u8 = 38;
/// What Arrow is told of a zone that differs from row to row.
const NO_ZONE: &str = "+00:00";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ty {
    Null,
    Boolean,
    Integer {
        bits: u8,
    },
    Real,
    Double,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Text,
    Binary,
    Date,
    /// `digits` of a second are always shown.
    Timestamp {
        digits: u8,
    },
    Zoned {
        digits: u8,
        zone: Zone,
    },
    Months,
    Duration,
    Nested(DataType),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Zone {
    Named(Arc<str>),
    PerValue,
    /// It was `PerValue` until it left its expression, as Arrow has one zone for a column.
    Lost,
}

impl Ty {
    pub const INTEGER: Self = Self::Integer { bits: 32 };
    pub const BIGINT: Self = Self::Integer { bits: 64 };
    pub const TIMESTAMP: Self = Self::Timestamp { digits: 3 };

    pub fn decimal(precision: u8, scale: u8) -> Self {
        Self::Decimal { precision: precision.clamp(1, MAX_DIGITS), scale }
    }

    pub fn of(arrow: &DataType) -> Option<Self> {
        Some(match arrow {
            DataType::Null => Self::Null,
            DataType::Boolean => Self::Boolean,
            DataType::Int8 => Self::Integer { bits: 8 },
            DataType::Int16 => Self::Integer { bits: 16 },
            DataType::Int32 => Self::INTEGER,
            DataType::Int64 | DataType::UInt64 => Self::BIGINT,
            DataType::Float32 => Self::Real,
            DataType::Float64 => Self::Double,
            DataType::Decimal32(precision, scale)
            | DataType::Decimal64(precision, scale)
            | DataType::Decimal128(precision, scale) => Self::decimal(*precision, u8::try_from(*scale).ok()?),
            DataType::Utf8 => Self::Text,
            DataType::Binary => Self::Binary,
            DataType::Date32 => Self::Date,
            DataType::Timestamp(TimeUnit::Microsecond, None) => Self::TIMESTAMP,
            DataType::Timestamp(TimeUnit::Microsecond, Some(zone)) => {
                Self::Zoned { digits: 3, zone: if **zone == *NO_ZONE { Zone::Lost } else { Zone::Named(zone.clone()) } }
            }
            DataType::Interval(IntervalUnit::YearMonth) => Self::Months,
            DataType::Duration(TimeUnit::Microsecond) => Self::Duration,
            DataType::List(_) | DataType::Map(..) | DataType::Struct(_) => Self::Nested(arrow.clone()),
            _ => return None,
        })
    }

    pub fn arrow(&self) -> DataType {
        match self {
            Self::Null => DataType::Null,
            Self::Boolean => DataType::Boolean,
            Self::Integer { bits: 8 } => DataType::Int8,
            Self::Integer { bits: 16 } => DataType::Int16,
            Self::Integer { bits: 32 } => DataType::Int32,
            Self::Integer { .. } => DataType::Int64,
            Self::Real => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Decimal { precision, scale } => DataType::Decimal128(*precision, *scale as i8),
            Self::Text => DataType::Utf8,
            Self::Binary => DataType::Binary,
            Self::Date => DataType::Date32,
            Self::Timestamp { .. } => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::Zoned { zone: Zone::Named(name), .. } => {
                DataType::Timestamp(TimeUnit::Microsecond, Some(name.clone()))
            }
            Self::Zoned { .. } => DataType::Timestamp(TimeUnit::Microsecond, Some(NO_ZONE.into())),
            Self::Months => DataType::Interval(IntervalUnit::YearMonth),
            Self::Duration => DataType::Duration(TimeUnit::Microsecond),
            Self::Nested(arrow) => arrow.clone(),
        }
    }

    /// The precision and scale of an integer or a decimal.
    pub fn exact(&self) -> Option<(u8, u8)> {
        match *self {
            Self::Integer { bits: 8 } => Some((3, 0)),
            Self::Integer { bits: 16 } => Some((5, 0)),
            Self::Integer { bits: 32 } => Some((10, 0)),
            Self::Integer { .. } => Some((19, 0)),
            Self::Decimal { precision, scale } => Some((precision, scale)),
            _ => None,
        }
    }

    pub fn is_float(&self) -> bool {
        matches!(self, Self::Real | Self::Double)
    }

    pub fn is_number(&self) -> bool {
        self.is_float() || self.exact().is_some()
    }

    pub fn is_moment(&self) -> bool {
        matches!(self, Self::Date | Self::Timestamp { .. } | Self::Zoned { .. })
    }

    pub fn digits_of_second(&self) -> u8 {
        match self {
            Self::Timestamp { digits } | Self::Zoned { digits, .. } => *digits,
            _ => 0,
        }
    }

    /// The type that both become with no CAST.
    pub fn common(&self, other: &Self) -> Option<Self> {
        let digits = self.digits_of_second().max(other.digits_of_second());
        Some(match (self, other) {
            _ if self == other => self.clone(),
            (Self::Null, ty) | (ty, Self::Null) => ty.clone(),
            (Self::Integer { bits }, Self::Integer { bits: other }) => Self::Integer { bits: *bits.max(other) },
            (Self::Double, ty) | (ty, Self::Double) if ty.is_number() => Self::Double,
            (Self::Real, ty) | (ty, Self::Real) if ty.is_number() => Self::Real,
            (Self::Zoned { zone, .. }, Self::Zoned { zone: other, .. }) if zone == other => {
                Self::Zoned { digits, zone: zone.clone() }
            }
            (Self::Zoned { zone: Zone::Lost, .. }, ty) | (ty, Self::Zoned { zone: Zone::Lost, .. })
                if ty.is_moment() =>
            {
                Self::Zoned { digits, zone: Zone::Lost }
            }
            (Self::Zoned { .. }, ty) | (ty, Self::Zoned { .. }) if ty.is_moment() => {
                Self::Zoned { digits, zone: Zone::PerValue }
            }
            _ if self.is_moment() && other.is_moment() => Self::Timestamp { digits },
            _ => {
                let ((precision, scale), (other_precision, other_scale)) = self.exact().zip(other.exact())?;
                let whole_digits = (precision - scale).max(other_precision - other_scale);
                Self::decimal(whole_digits + scale.max(other_scale), scale.max(other_scale))
            }
        })
    }
}

impl fmt::Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Null => "NULL",
            Self::Boolean => "boolean",
            Self::Integer { bits: 8 } => "tinyint",
            Self::Integer { bits: 16 } => "smallint",
            Self::Integer { bits: 32 } => "integer",
            Self::Integer { .. } => "bigint",
            Self::Real => "real",
            Self::Double => "double",
            Self::Decimal { precision, scale } => return write!(f, "decimal({precision},{scale})"),
            Self::Text => "varchar",
            Self::Binary => "varbinary",
            Self::Date => "date",
            Self::Timestamp { .. } => "timestamp",
            Self::Zoned { .. } => "timestamp with time zone",
            Self::Months => "interval year to month",
            Self::Duration => "interval day to second",
            Self::Nested(DataType::List(element)) if let Some(element) = Self::of(element.data_type()) => {
                return write!(f, "array({element})");
            }
            Self::Nested(arrow) => return f.write_str(&name_of(arrow)),
        })
    }
}

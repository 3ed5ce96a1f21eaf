//! Glue's column types: their spelling, their bounds and the Arrow type that holds each.

use std::{collections::HashSet, fmt, str::FromStr, sync::Arc};

use arrow::datatypes::{DataType, Field, FieldRef, Fields, TimeUnit};

use super::scanner::Scanner;
use crate::error::{Error, Result};

/// Types and values are walked by recursion, so their depth is bounded.
pub const MAX_NESTING: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type {
    TinyInt,
    SmallInt,
    Int,
    BigInt,
    Float,
    Double,
    Decimal { precision: u8, scale: u8 },
    Boolean,
    Char(u32),
    Varchar(u32),
    String,
    Binary,
    Date,
    Timestamp,
    Array(Box<Type>),
    Map(Box<Type>, Box<Type>),
    Struct(Vec<(String, Type)>),
}

impl Type {
    /// How many decimal places it has, if it is an exact number.
    pub fn exact_scale(&self) -> Option<u8> {
        match self {
            Self::Decimal { scale, .. } => Some(*scale),
            _ => self.is_integer().then_some(0),
        }
    }

    pub fn is_text(&self) -> bool {
        matches!(self, Self::Char(_) | Self::Varchar(_) | Self::String)
    }

    pub fn is_integer(&self) -> bool {
        matches!(self, Self::TinyInt | Self::SmallInt | Self::Int | Self::BigInt)
    }

    /// Whether its values are exact enough to tell rows apart.
    pub fn can_identify_rows(&self) -> bool {
        !self.is_nested() && !matches!(self, Self::Float | Self::Double)
    }

    pub fn is_nested(&self) -> bool {
        matches!(self, Self::Array(_) | Self::Map(..) | Self::Struct(_))
    }

    pub fn is_collection(&self) -> bool {
        matches!(self, Self::Array(_) | Self::Map(..))
    }

    /// How many scalars it is made of.
    pub fn leaf_count(&self) -> usize {
        match self {
            Self::Array(element) => element.leaf_count(),
            Self::Map(key, value) => key.leaf_count() + value.leaf_count(),
            Self::Struct(fields) => fields.iter().map(|(_, ty)| ty.leaf_count()).sum(),
            _ => 1,
        }
    }

    /// Whether it, or any type within it, is one that `is_wanted` picks.
    pub fn contains(&self, is_wanted: fn(&Self) -> bool) -> bool {
        is_wanted(self)
            || match self {
                Self::Array(element) => element.contains(is_wanted),
                Self::Map(key, value) => key.contains(is_wanted) || value.contains(is_wanted),
                Self::Struct(fields) => fields.iter().any(|(_, ty)| ty.contains(is_wanted)),
                _ => false,
            }
    }

    /// The same, with no limit on the length of any text.
    pub fn unbounded(&self) -> Self {
        match self {
            Self::Char(_) | Self::Varchar(_) => Self::String,
            Self::Array(element) => Self::Array(element.unbounded().into()),
            Self::Map(key, value) => Self::Map(key.unbounded().into(), value.unbounded().into()),
            Self::Struct(fields) => {
                Self::Struct(fields.iter().map(|(name, ty)| (name.clone(), ty.unbounded())).collect())
            }
            other => other.clone(),
        }
    }

    /// The most characters that a `char` or `varchar` holds.
    pub fn max_characters(&self) -> Option<usize> {
        match self {
            Self::Char(length) | Self::Varchar(length) => Some(*length as usize),
            _ => None,
        }
    }

    /// Whether Athena reads a file that stores this type when its partition has the type `wider`.
    pub fn widens_to(&self, wider: &Self) -> bool {
        match (self, wider) {
            (Self::TinyInt, Self::SmallInt | Self::Int | Self::BigInt)
            | (Self::SmallInt, Self::Int | Self::BigInt)
            | (Self::Int, Self::BigInt)
            | (Self::Float, Self::Double) => true,
            (Self::Decimal { precision, scale }, Self::Decimal { precision: wider_precision, scale: wider_scale }) => {
                scale <= wider_scale && precision - scale <= wider_precision - wider_scale
            }
            _ if self.is_text() && wider.is_text() => {
                self.max_characters().unwrap_or(usize::MAX) <= wider.max_characters().unwrap_or(usize::MAX)
            }
            (Self::Array(element), Self::Array(wider)) => element.widens_to(wider),
            (Self::Map(key, value), Self::Map(wider_key, wider_value)) => {
                key.widens_to(wider_key) && value.widens_to(wider_value)
            }
            (Self::Struct(fields), Self::Struct(wider)) => {
                let widens = |((name, ty), (wider_name, wider)): (&(String, Self), &(String, Self))| {
                    name == wider_name && ty.widens_to(wider)
                };
                fields.len() <= wider.len() && fields.iter().zip(wider).all(widens)
            }
            _ => self == wider,
        }
    }

    /// The narrowest type that a Parquet column could have been written for. Parquet keeps no length for text.
    pub fn stored_as(stored: &DataType) -> Option<Self> {
        let inner = |field: &FieldRef| Self::stored_as(field.data_type());
        Some(match stored {
            DataType::Int8 => Self::TinyInt,
            DataType::Int16 => Self::SmallInt,
            DataType::Int32 => Self::Int,
            DataType::Int64 => Self::BigInt,
            DataType::Float32 => Self::Float,
            DataType::Float64 => Self::Double,
            DataType::Decimal128(precision, scale) => {
                Self::Decimal { precision: *precision, scale: u8::try_from(*scale).ok()? }
            }
            DataType::Boolean => Self::Boolean,
            DataType::Utf8 => Self::Varchar(1),
            DataType::Binary => Self::Binary,
            DataType::Date32 => Self::Date,
            DataType::Timestamp(..) => Self::Timestamp,
            DataType::List(element) => Self::Array(inner(element)?.into()),
            DataType::Map(entries, _) => match entries.data_type() {
                DataType::Struct(pair) => Self::Map(inner(pair.first()?)?.into(), inner(pair.last()?)?.into()),
                _ => return None,
            },
            DataType::Struct(fields) => Self::Struct(
                fields.iter().map(|field| Some((field.name().to_lowercase(), inner(field)?))).collect::<Option<_>>()?,
            ),
            _ => return None,
        })
    }

    pub fn arrow(&self) -> DataType {
        match self {
            Self::TinyInt => DataType::Int8,
            Self::SmallInt => DataType::Int16,
            Self::Int => DataType::Int32,
            Self::BigInt => DataType::Int64,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Decimal { precision: precision @ ..=9, scale } => DataType::Decimal32(*precision, *scale as i8),
            Self::Decimal { precision: precision @ ..=18, scale } => DataType::Decimal64(*precision, *scale as i8),
            Self::Decimal { precision, scale } => DataType::Decimal128(*precision, *scale as i8),
            Self::Boolean => DataType::Boolean,
            Self::Char(_) | Self::Varchar(_) | Self::String => DataType::Utf8,
            Self::Binary => DataType::Binary,
            Self::Date => DataType::Date32,
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::Array(element) => DataType::List(element.field("element")),
            Self::Map(key, value) => DataType::Map(Self::map_entries(key, value), false),
            Self::Struct(fields) => DataType::Struct(Self::struct_fields(fields)),
        }
    }

    pub fn field(&self, name: &str) -> FieldRef {
        Arc::new(Field::new(name, self.arrow(), true))
    }

    pub fn map_fields(key: &Self, value: &Self) -> Fields {
        [Arc::new(Field::new("key", key.arrow(), false)), value.field("value")].into()
    }

    pub fn map_entries(key: &Self, value: &Self) -> FieldRef {
        Arc::new(Field::new_struct("key_value", Self::map_fields(key, value), false))
    }

    pub fn struct_fields(fields: &[(String, Self)]) -> Fields {
        fields.iter().map(|(name, ty)| ty.field(name)).collect()
    }

    pub(super) fn scan(scanner: &mut Scanner, depth: usize) -> Result<Self> {
        if depth > MAX_NESTING {
            return Err(Error::usage(format!("the type nests more than {MAX_NESTING} levels deep")));
        }
        let inner = |scanner: &mut Scanner| Self::scan(scanner, depth + 1);
        Ok(match scanner.word().to_ascii_lowercase().as_str() {
            "tinyint" => Self::TinyInt,
            "smallint" => Self::SmallInt,
            "int" | "integer" => Self::Int,
            "bigint" => Self::BigInt,
            "float" | "real" => Self::Float,
            "double" => {
                scanner.keywords("precision");
                Self::Double
            }
            "decimal" | "numeric" => scan_decimal(scanner)?,
            "boolean" => Self::Boolean,
            "char" => Self::Char(scan_length(scanner, "char", 255)?),
            "varchar" if scanner.peek() == Some('(') => Self::Varchar(scan_length(scanner, "varchar", 65_535)?),
            "string" | "varchar" => Self::String,
            "binary" => Self::Binary,
            "date" => Self::Date,
            "timestamp" => Self::Timestamp,
            "array" => match <[Self; 1]>::try_from(scanner.list('<', '>', inner)?) {
                Ok([element]) => Self::Array(Box::new(element)),
                Err(_) => return Err(Error::usage("an array takes one type, like array<int>")),
            },
            "map" => match <[Self; 2]>::try_from(scanner.list('<', '>', inner)?) {
                Ok([key, value]) if !key.is_nested() => Self::Map(Box::new(key), Box::new(value)),
                _ => return Err(Error::usage("a map takes a scalar key and a value, like map<string,int>")),
            },
            "struct" => scan_struct(scanner, inner)?,
            "" => return Err(scanner.expected("a type")),
            other => return Err(Error::usage(format!("{other:?} is not an Athena type"))),
        })
    }
}

fn scan_decimal(scanner: &mut Scanner) -> Result<Type> {
    // Hive reads a bare `decimal` as decimal(10,0).
    let bounds = if scanner.peek() == Some('(') { scanner.list('(', ')', Scanner::number)? } else { vec![10] };
    match bounds[..] {
        [precision @ 1..=38] => Ok(Type::Decimal { precision: precision as u8, scale: 0 }),
        [precision @ 1..=38, scale] if scale <= precision => {
            Ok(Type::Decimal { precision: precision as u8, scale: scale as u8 })
        }
        _ => Err(Error::usage("a decimal's precision is 1 to 38, and its scale at most that")),
    }
}

fn scan_length(scanner: &mut Scanner, name: &str, most: u32) -> Result<u32> {
    match scanner.list('(', ')', Scanner::number)?[..] {
        [length] if (1..=most).contains(&length) => Ok(length),
        _ => Err(Error::usage(format!("a {name}'s length is 1 to {most}"))),
    }
}

fn scan_struct(scanner: &mut Scanner, inner: impl Fn(&mut Scanner) -> Result<Type>) -> Result<Type> {
    let mut names = HashSet::new();
    let fields = scanner.list('<', '>', |scanner| {
        // Crawlers write field names such as `@id` and `unit price` unquoted.
        let is_bare = |c| !matches!(c, ':' | ',' | '<' | '>' | '`');
        let name = match scanner.peek() {
            Some('`') => scanner.name()?,
            _ => scanner.take_while(is_bare).trim().to_lowercase(),
        };
        // Glue keeps the type as text, with no quoting, so the name must read back bare.
        if Scanner::new(&name).take_while(is_bare).trim() != name || name.is_empty() || !names.insert(name.clone()) {
            return Err(Error::usage(format!("{name:?} cannot name a struct's field, or names two")));
        }
        scanner.expect(':')?;
        let ty = inner(scanner)?;
        if scanner.keywords("comment") {
            scanner.literal()?;
        }
        Ok((name, ty))
    })?;
    Ok(Type::Struct(fields))
}

impl FromStr for Type {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut scanner = Scanner::new(text);
        let ty = Self::scan(&mut scanner, 0)?;
        if scanner.at_end() { Ok(ty) } else { Err(scanner.expected("the end of the type")) }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TinyInt => f.write_str("tinyint"),
            Self::SmallInt => f.write_str("smallint"),
            Self::Int => f.write_str("int"),
            Self::BigInt => f.write_str("bigint"),
            Self::Float => f.write_str("float"),
            Self::Double => f.write_str("double"),
            Self::Decimal { precision, scale } => write!(f, "decimal({precision},{scale})"),
            Self::Boolean => f.write_str("boolean"),
            Self::Char(length) => write!(f, "char({length})"),
            Self::Varchar(length) => write!(f, "varchar({length})"),
            Self::String => f.write_str("string"),
            Self::Binary => f.write_str("binary"),
            Self::Date => f.write_str("date"),
            Self::Timestamp => f.write_str("timestamp"),
            Self::Array(element) => write!(f, "array<{element}>"),
            Self::Map(key, value) => write!(f, "map<{key},{value}>"),
            Self::Struct(fields) => {
                let fields: Vec<_> = fields.iter().map(|(name, ty)| format!("{name}:{ty}")).collect();
                write!(f, "struct<{}>", fields.join(","))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_come_out_as_one() {
        for (written, read) in [
            (" INTEGER ", "int"),
            ("Decimal( 10 , 2 )", "decimal(10,2)"),
            ("decimal", "decimal(10,0)"),
            ("double precision", "double"),
            ("MAP<string, ARRAY<varchar(3)>>", "map<string,array<varchar(3)>>"),
            ("struct<`Name`: string COMMENT 'x', unit price:int>", "struct<name:string,unit price:int>"),
        ] {
            assert_eq!(written.parse::<Type>().unwrap().to_string(), read);
        }
    }

    #[test]
    fn impossible_types_are_refused() {
        let deep = format!("{}int{}", "array<".repeat(10_000), ">".repeat(10_000));
        for text in [
            "",
            "text",
            "decimal(39,0)",
            "decimal(2,3)",
            "char(256)",
            "varchar(0)",
            "int int",
            "array<int,int>",
            "map<array<int>,int>",
            "struct<>",
            "struct<a:int,A:int>",
            "struct<`a:b`:int>",
            &deep,
        ] {
            assert!(text.parse::<Type>().is_err(), "{text}");
        }
    }
}

//! Why a row is bad, and what would fix it. No wording here holds any of the row's text.

use crate::{
    error::Fix,
    table::{Column, MAX_NESTING, Spelling, Type},
};

/// What people write for "no value". Only these are ever suggested as markers, so a suggestion leaks nothing.
const COMMON_MARKERS: [&str; 14] = [
    "NULL",
    "null",
    "Null",
    "NA",
    "N/A",
    "n/a",
    "#N/A",
    "None",
    "NaN",
    "nan",
    "-",
    "\\N",
    "0000-00-00",
    "0000-00-00 00:00:00",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cause {
    NotNumber,
    Comma {
        looks_grouped: bool,
    },
    PointMayGroup,
    BadGroups,
    ExcessDigits,
    Inexact,
    OutOfRange,
    TooLong,
    NotText,
    NotBoolean,
    NotBase64,
    NotDate,
    NotInFormat,
    AmbiguousDate {
        separator: char,
        is_month_first: bool,
        has_century: bool,
        time_parts: u8,
        has_meridiem: bool,
    },
    NoSuchTime,
    TimeInDate,
    NotNested,
    TooDeep,
    UnknownField,
    BadMapKey,
    KeyDisagrees,
    PartitionTooLong,
    ReservedPartitionValue,
    NotProjected,
    FieldCount {
        found: u16,
        expected: u16,
    },
    TextAfterQuote,
    RepeatedHeader,
    RowAboveHeader,
    RowInHeaderLines,
    /// Numbered within its query. It gives its own reason.
    Expression(u16),
}

impl Cause {
    /// The reason and its remedy. `column` is absent when the whole record is at fault.
    pub fn explain(self, column: Option<&Column>, value: &str, spelling: &Spelling) -> (String, Option<Fix>) {
        let (name, ty) = column.map_or(("", &Type::String), |column| (&column.name, &column.ty));
        let reason = self.reason(ty);
        let format_fix = |pattern: String| match column {
            Some(Column { format: None, ty: Type::Date, .. }) if spelling.date_formats.is_empty() => {
                Fix::new("date_format", pattern)
            }
            Some(Column { format: None, ty: Type::Timestamp, .. }) if spelling.timestamp_formats.is_empty() => {
                Fix::new("timestamp_format", pattern)
            }
            _ => Fix::new(&format!("column.{name}.format"), pattern),
        };
        let fix = match self {
            Self::NotNumber
            | Self::NotBoolean
            | Self::NotDate
            | Self::NotInFormat
            | Self::NoSuchTime
            | Self::NotNested
                if COMMON_MARKERS.contains(&value.trim()) =>
            {
                let markers: Vec<_> = spelling.null_markers.iter().map(String::as_str).chain([value.trim()]).collect();
                return (
                    format!("not a valid {ty}, but it looks like a null marker"),
                    Some(Fix::new("null", markers.join("|"))),
                );
            }
            Self::Comma { looks_grouped } => Fix::new("decimal_mark", if looks_grouped { "." } else { "," }),
            Self::PointMayGroup => Fix::new("decimal_mark", ","),
            Self::ExcessDigits | Self::Inexact => Fix::new("round", "true"),
            Self::AmbiguousDate { separator, is_month_first, has_century, time_parts, has_meridiem } => {
                let (first, second) = if is_month_first { ('m', 'd') } else { ('d', 'm') };
                let year = if has_century { 'Y' } else { 'y' };
                let time = ["", "", " %H:%M", " %H:%M:%S"][usize::from(time_parts)];
                let time = if has_meridiem { time.replace('H', "I") + " %p" } else { time.to_owned() };
                format_fix(format!("%{first}{separator}%{second}{separator}%{year}{time}"))
            }
            Self::NotDate if let Ok(number) = value.trim().parse::<f64>() => format_fix(
                match number {
                    ..1e6 => "excel",
                    ..1e11 => "epoch_seconds",
                    _ => "epoch_millis",
                }
                .into(),
            ),
            Self::KeyDisagrees => Fix::new(&format!("column.{name}.from"), "$key"),
            Self::RowInHeaderLines => Fix::new("header", "false"),
            _ => return (reason, None),
        };
        (reason, Some(fix))
    }

    fn reason(self, ty: &Type) -> String {
        match self {
            Self::NotNumber => format!("not a valid {ty}; correct the value, or change the column's type"),
            Self::Comma { .. } => format!("a comma in a {ty} may mark decimals or thousands; declare the decimal mark, `.` or `,`"),
            Self::PointMayGroup => format!("the point in this {ty} may mark decimals or thousands; declare the decimal mark, `.` or `,`"),
            Self::BadGroups => format!("not a valid {ty} under hivedrop.decimal_mark: thousands must come in groups of three"),
            Self::ExcessDigits if matches!(ty, Type::Date | Type::Timestamp) => "finer than a microsecond; allow rounding".into(),
            Self::OutOfRange if ty.is_text() || matches!(ty, Type::Date | Type::Timestamp) => {
                "outside the range of years 1 to 9999; correct the value".into()
            }
            Self::ExcessDigits => format!("more decimal places than {ty} holds; widen the column, or allow rounding"),
            Self::Inexact => format!("more digits than a {ty} holds; choose a wider type, or allow rounding"),
            Self::NotText => "bytes that are not UTF-8 text; make the column binary".into(),
            Self::OutOfRange => format!("outside the range of {ty}; correct the value, or widen the column"),
            Self::TooLong => format!("longer than {ty} holds; widen the column, or make it a string"),
            Self::NotBoolean => format!("not a valid {ty}; write true/false, t/f, yes/no, y/n or 1/0"),
            Self::NotBase64 => format!("not a valid {ty}; write it in base64"),
            Self::NotDate => format!(
                "not a {ty} in a spelling that is read unaided, like 2024-03-05 10:20:30; declare it in hivedrop.{}_format",
                if *ty == Type::Timestamp { "timestamp" } else { "date" }
            ),
            Self::NotInFormat => format!("not a {ty} in the declared format; correct the value, or the format"),
            Self::AmbiguousDate { .. } => {
                format!("the order of day and month in a {ty} is never guessed; declare the format, swapping %d and %m if need be")
            }
            Self::NoSuchTime => format!("not a valid {ty}: no such day or time exists; correct the value"),
            Self::TimeInDate => {
                format!("a {ty} cannot hold a time of day; make the column a timestamp (an offset is first moved to hivedrop.timezone)")
            }
            Self::NotNested => format!("not a valid {ty}; write JSON, a PostgreSQL array, or the source table's collection delimiters"),
            Self::TooDeep => format!("nested deeper than the limit of {MAX_NESTING} levels; make the column a string"),
            Self::UnknownField => format!("has a field twice, or one that {ty} lacks; add the field to the type"),
            Self::BadMapKey => format!("a key of this {ty} is NULL or repeated; correct the value"),
            Self::KeyDisagrees => "the field and the object's key disagree; choose one with `from`: $key, or the header's name".into(),
            Self::PartitionTooLong => "the partition's path would pass S3's limit of 1,024 bytes; partition by shorter values".into(),
            Self::ReservedPartitionValue => "Athena reads this partition value as NULL; list it in hivedrop.null, unquoted, if it means that".into(),
            Self::NotProjected => "partition projection does not include this value, or NULL, so Athena would not show the row; correct it, or widen the projection".into(),
            Self::FieldCount { found, expected } => format!(
                "the record has {found} field{}, not {expected}; quote values that hold the delimiter, \
                 or drop a footer with hivedrop.skip_footer_lines",
                if found == 1 { "" } else { "s" }
            ),
            Self::TextAfterQuote => {
                "text follows a closing quote; double the quotes inside a value, or set hivedrop.escape or hivedrop.quote".into()
            }
            Self::Expression(_) => "an expression of the query failed".into(),
            Self::RepeatedHeader => "the header is repeated here; upload files one by one instead of joining them".into(),
            Self::RowAboveHeader => "a row stands above the header; move the header up, or drop the line with hivedrop.skip_lines".into(),
            Self::RowInHeaderLines => "the source table skips this line as a header, but it is a row".into(),
        }
    }
}

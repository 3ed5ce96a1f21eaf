//! What one column's cells have in common. A type is chosen only if the real parser takes every value unchanged.

use std::collections::BTreeSet;

use crate::{
    table::{CellFormat, Spelling, Type},
    values::{CURRENCIES, Cause, Cells, Field, Parser, number, time},
};

/// More decimal places than this were printed from a float.
const MAX_FIXED_SCALE: usize = 10;
const SPARE_PLACES: usize = 2;
/// As web servers and S3 write the time in their logs.
const LOG_TIME: &str = "[%d/%b/%Y:%H:%M:%S %z]";

#[derive(Default)]
pub struct Profile {
    /// The types that have taken every value so far, the most fitting first, each with the format that it needs.
    candidates: Vec<(Type, Option<String>)>,
    pub has_values: bool,
    /// Whether some value has no quotes that it could do without.
    pub has_bare: bool,
    pub has_unquoted: bool,
    pub has_zones: bool,
    has_label_digits: bool,
    has_exponent: bool,
    /// Whether some number is not like `2024.1` and `2024.10`, which are two months.
    has_non_month: bool,
    has_time: bool,
    /// Like `S1.2.3`, which is more often a code than a date.
    has_era_letter: bool,
    loses_digits_as_double: bool,
    whole_digits: usize,
    scale: usize,
    /// Whether the numbers differ in their decimal places.
    has_several_scales: bool,
    /// Kept only while all are booleans.
    truths: BTreeSet<String>,
    /// A value that a setting might give a type.
    pub doubt: Option<(Cause, Type, String)>,
}

impl Profile {
    pub fn new(spelling: &Spelling) -> Self {
        let mut types = [Type::Double, Type::Date, Type::Timestamp, Type::Boolean];
        // With a format such as %d%m%Y declared, digits that fit it are dates.
        let is_pattern = |format: &_| matches!(format, CellFormat::Pattern(_));
        if spelling.date_formats.iter().chain(&spelling.timestamp_formats).any(is_pattern) {
            types.swap(0, 1);
        }
        Self { candidates: types.map(|ty| (ty, None)).into(), ..Self::default() }
    }

    pub fn observe(&mut self, cells: Cells, spelling: &Spelling) {
        for (ty, pattern) in std::mem::take(&mut self.candidates) {
            self.try_type(ty, pattern, cells, spelling);
        }
        let may_be = |wanted: Type| self.candidates.iter().any(|(ty, _)| *ty == wanted);
        let [is_numeric, is_timestamp, is_boolean] = [Type::Double, Type::Timestamp, Type::Boolean].map(may_be);
        for (field, value) in cells.iter().filter_map(|field| Some((field, cells.value(field, spelling)?))) {
            self.has_values = true;
            // Quotes that a value needs say nothing of its type.
            self.has_bare |= !field.has(Field::QUOTED)
                || (cells.dialect.quote.is_some() && value.contains(cells.dialect.delimiter.as_str()));
            self.has_unquoted |= !field.has(Field::QUOTED);
            if self.candidates.is_empty() && self.has_unquoted {
                break;
            }
            self.has_time |= value.contains([':', '時']);
            self.has_era_letter |= matches!(value.as_bytes(), [b'A'..=b'Z', b'0'..=b'9', ..]);
            self.has_zones = self.has_zones || (is_timestamp && time::has_zone(&value));
            if is_boolean && !self.truths.contains(&*value) {
                self.truths.insert(value.to_string());
            }
            if is_numeric && field.has(Field::CANONICAL) {
                self.measure(&value);
            } else if is_numeric && let Ok(number) = number::standardise(&value, spelling, false) {
                // Many writers quote a number with thousands, whatever the delimiter.
                self.has_bare |= number.len() < value.len() && value.is_ascii();
                self.measure(&number);
            }
        }
    }

    fn try_type(&mut self, ty: Type, pattern: Option<String>, cells: Cells, spelling: &Spelling) {
        let format = pattern.clone().map(CellFormat::Pattern);
        let bad = Parser::new(spelling, format.as_ref()).parse(cells, &ty).bad;
        let Some((row, cause)) = bad.first().copied() else { return self.candidates.push((ty, pattern)) };
        let value = cells.content(cells.at(row as usize)).into_owned();
        let is_doubtful = matches!(
            cause,
            Cause::AmbiguousDate(_) | Cause::Comma | Cause::Grouped | Cause::PointMayGroup | Cause::ExcessDigits
        );
        if is_doubtful
            || (cause == Cause::NotNumber && is_marked_number(&value))
            || (cause.is_null_marker(&value)
                && bad.len() < cells.rows.len()
                && bad.iter().all(|(row, _)| cells.raw(cells.at(*row as usize)) == value))
        {
            self.doubt.get_or_insert((cause, ty.clone(), value.clone()));
        }
        if ty == Type::Timestamp && pattern.is_none() && !self.has_values && value.starts_with('[') {
            self.try_type(ty, Some(LOG_TIME.into()), cells, spelling);
        } else if let Cause::AmbiguousDate(shape) = cause
            && shape.has_century
        {
            shape.patterns().into_iter().for_each(|pattern| self.try_type(ty.clone(), Some(pattern), cells, spelling));
        }
    }

    fn measure(&mut self, number: &str) {
        let unsigned = number.trim_start_matches(['-', '+']);
        let point = unsigned.bytes().position(|byte| byte == b'.');
        let (whole, fraction) = point.map_or((unsigned, ""), |point| (&unsigned[..point], &unsigned[point + 1..]));
        self.has_exponent |= unsigned.bytes().any(|byte| byte.is_ascii_alphabetic());
        // `007`, `+81…` and `12E3` are codes more often than numbers.
        let is_whole = point.is_none();
        self.has_label_digits |= (whole.len() > 1 && whole.starts_with('0'))
            || (is_whole && (number.starts_with('+') || unsigned.contains('E')));
        if number::is_rounded_by_spreadsheet(unsigned) {
            self.has_label_digits = true;
            self.doubt.get_or_insert((Cause::RoundedBySpreadsheet, Type::BigInt, number.to_owned()));
        }
        self.has_non_month =
            self.has_non_month || !matches!((whole.parse(), fraction.parse()), (Ok(1900..2100), Ok(1..=12)));
        self.has_several_scales |= self.whole_digits + self.scale > 0 && fraction.len() != self.scale;
        self.whole_digits = self.whole_digits.max(whole.len());
        self.scale = self.scale.max(fraction.len());
        self.loses_digits_as_double |= unsigned.len() > f64::DIGITS as usize && !reads_back_from_double(unsigned);
    }

    /// With the format that the type needs. `is_code` tells that whole numbers are labels.
    pub fn choose(&self, is_code: bool) -> (Type, Option<String>) {
        let Some((first, _)) = self.candidates.first().filter(|_| self.has_values) else { return (Type::String, None) };
        let ty = match first {
            Type::Double => self.number_type(is_code),
            Type::Boolean if !self.has_sure_truths() => Type::String,
            Type::Date | Type::Timestamp if self.has_era_letter => Type::String,
            // Tomorrow's file may not be all midnights.
            Type::Date if self.has_time => Type::Timestamp,
            other => other.clone(),
        };
        let mut formats = self.candidates.iter().filter(|(other, _)| *other == ty).map(|(_, format)| format.clone());
        match (formats.next(), formats.next()) {
            (Some(_), Some(_)) => (Type::String, None),
            (format, _) => (ty, format.flatten()),
        }
    }

    fn number_type(&self, is_code: bool) -> Type {
        // Where a writer drops zeros from the end, tomorrow's file may have more places.
        let scale = if self.has_several_scales || self.scale == 1 { self.scale + SPARE_PLACES } else { self.scale };
        let scale = scale.min(38_usize.saturating_sub(self.whole_digits)).max(self.scale);
        let digits = self.whole_digits + scale;
        // One place says nothing of how many the next file will have.
        let is_measured = self.scale == 1 || self.scale > MAX_FIXED_SCALE;
        let are_months = !self.has_non_month && self.scale <= 2;
        if self.has_label_digits || are_months || (is_code && self.scale == 0) {
            Type::String
        } else if (self.has_exponent || is_measured) && !self.loses_digits_as_double {
            Type::Double
        } else if self.has_exponent || digits > 38 {
            Type::String
        } else if self.scale == 0 && digits <= 18 {
            Type::BigInt
        } else {
            // Precision costs nothing up to 18, and leaves room for tomorrow's file.
            Type::Decimal { precision: if digits <= 18 { 18 } else { 38 }, scale: scale as u8 }
        }
    }

    /// `F` may be a sex and `NO` a country, so short words count only in their pairs. `t` and `f` are PostgreSQL's.
    fn has_sure_truths(&self) -> bool {
        let words: BTreeSet<String> = self.truths.iter().map(|truth| truth.to_lowercase()).collect();
        words.iter().all(|word| word == "true" || word == "false")
            || words.iter().eq(["no", "yes"])
            || self.truths.iter().eq(["f", "t"])
    }
}

/// A long whole number never counts, since the next one may not fit.
fn reads_back_from_double(number: &str) -> bool {
    let significant =
        |text: &str| text.split(['e', 'E']).next().unwrap_or_default().replace('.', "").trim_matches('0').to_owned();
    let digits = significant(number);
    let Ok(double) = number.parse::<f64>() else { return false };
    let printed = [format!("{double:e}"), format!("{double:.*e}", digits.len().saturating_sub(1))];
    number.contains(['.', 'e', 'E']) && printed.iter().any(|printed| significant(printed) == digits)
}

/// Like `$1,200` or `4.2%`.
fn is_marked_number(value: &str) -> bool {
    let bare = value.trim_matches(|c: char| "% ".contains(c) || CURRENCIES.iter().any(|sign| sign.contains(c)));
    bare.len() < value.trim().len() && bare.replace(',', "").parse::<f64>().is_ok()
}

//! Proposes a table for a file, from all of its rows. A type is chosen only if the real parser takes every value.

use std::{collections::HashSet, io::Read};

use super::{
    binding::Binder,
    input::Input,
    rejects::Found,
    text::{chunks::Chunker, decode::TextReader, header, records::Records},
};
use crate::{
    error::{Error, Result},
    table::{Column, Layout, Origin, Reading, Spelling, Type, normalise_name},
    values::{Cause, Cells, Dialect, Field, Parser, number},
};

const CHUNK_BYTES: usize = 1 << 20;
/// More decimal places than this were printed from a float.
const MAX_FIXED_SCALE: usize = 10;
const MAX_DOUBLE_DIGITS: usize = 17;
/// Names of columns whose digits are labels, even when none starts with a zero.
const CODE_NAMES: [&str; 8] = ["zip", "postal", "postcode", "plz", "phone", "郵便", "〒", "電話"];

pub struct Proposal {
    pub delimiter: char,
    pub columns: Vec<ProposedColumn>,
}

pub struct ProposedColumn {
    pub name: String,
    pub ty: Type,
    pub from: Option<String>,
    /// Why a column that might have a type is left as text.
    pub doubt: Option<Error>,
}

pub fn infer(reading: &Reading, input: &Input, bytes: impl Read + Send) -> Result<Proposal> {
    let mut chunker = Chunker::new(TextReader::new(&input.key, bytes, reading.encoding)?, reading.skip_footer_lines);
    let dialects = header::begin(&mut chunker, reading)?;
    let (dialect, headers) = header::survey(&mut chunker, &dialects, matches!(reading.layout, Layout::Header))?;
    let (columns, froms): (Vec<Column>, Vec<Option<String>>) =
        name_columns(&headers, &reading.layout).into_iter().unzip();
    let binder = Binder::new(&columns, columns.len(), reading, input)?;
    let shape = header::read_shape(&mut chunker, &binder, &[dialect])?;
    let dialect: Dialect = shape.dialect;
    let records = Records::new(shape, &columns, &reading.spelling);
    let spelling = records.spelling();

    let mut profiles: Vec<Profile> = columns.iter().map(|_| Profile::new(spelling)).collect();
    let (mut bad_rows, mut rows_read) = (0, 0);
    let mut first_problem = None;
    while let Some(chunk) = chunker.next(dialect, CHUNK_BYTES, usize::MAX)? {
        let (rows, misshapen, blank_lines) = records.sort(&chunk);
        let found = Found::new(misshapen, &rows, &columns, spelling, 0);
        (bad_rows, rows_read) = (bad_rows + found.rows, rows_read + chunk.split.records.len() as u64 - blank_lines);
        first_problem = first_problem.or(found.first);
        for (field, profile) in profiles.iter_mut().enumerate() {
            profile.observe(rows.cells(field), spelling);
        }
    }
    if let Some(problem) = first_problem.filter(|_| !reading.max_bad_rows.allows(bad_rows, rows_read)) {
        return Err(problem);
    }
    let quotes_mark_text = profiles.iter().any(|profile| profile.has_bare);
    let propose = |(((column, from), profile), header): (((&Column, Option<String>), Profile), &String)| {
        let is_code = CODE_NAMES.iter().any(|word| header.to_lowercase().contains(word))
            || (quotes_mark_text && !profile.has_bare);
        let ty = profile.choose(is_code);
        let doubt = profile.doubt.filter(|_| ty == Type::String).map(|(cause, ty, value)| {
            let (reason, fix) = cause.explain(Some(&Column { ty, ..column.clone() }), &value, spelling);
            Error::data(reason).in_column(&column.name).with_value(value).with_fix(fix)
        });
        ProposedColumn { name: column.name.clone(), ty, from, doubt }
    };
    Ok(Proposal {
        delimiter: dialect.delimiter,
        columns: columns.iter().zip(froms).zip(profiles).zip(&headers).map(propose).collect(),
    })
}

/// Text columns with names that Athena accepts, each with its `from` if it needs one.
fn name_columns(headers: &[String], layout: &Layout) -> Vec<(Column, Option<String>)> {
    let normalised: Vec<String> = headers.iter().map(|header| normalise_name(header)).collect();
    let mut taken = HashSet::new();
    let column = |(index, header): (usize, &String)| {
        let words = normalised[index].split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let mut name: String = words.collect::<Vec<_>>().join("_").chars().take(200).collect();
        if !name.contains(|c: char| c.is_ascii_alphabetic())
            || normalised[index].contains(|c: char| c.is_alphabetic() && !c.is_ascii())
        {
            name = format!("column_{}", index + 1);
        }
        while !taken.insert(name.clone()) {
            name = format!("{name}_{}", index + 1);
        }
        let is_namesake = |other: &&String| **other == normalised[index];
        let is_unique = normalised.iter().filter(is_namesake).count() == 1;
        let header = header.trim();
        let (origin, from) = if matches!(layout, Layout::Headerless) || (name == normalised[index] && is_unique) {
            (Origin::OwnName, None)
        } else if header.is_empty() {
            (Origin::Position(index), Some(format!("#{}", index + 1)))
        } else {
            // `#1` also keeps a header such as `Year(s)` or `$` from being read as something else.
            let is_plain = is_unique && !header.starts_with(['#', '$']) && !header.ends_with(')');
            let from = if is_plain {
                header.to_owned()
            } else {
                format!("{header}#{}", normalised[..=index].iter().filter(is_namesake).count())
            };
            (Origin::Header(from.clone()), Some(from))
        };
        (Column { origin, ..Column::plain(&name, Type::String) }, from)
    };
    headers.iter().enumerate().map(column).collect()
}

#[derive(Default)]
struct Profile {
    /// The types that have taken every value so far, the most fitting first.
    candidates: Vec<Type>,
    has_values: bool,
    has_bare: bool,
    has_label_digits: bool,
    has_exponent: bool,
    has_time: bool,
    whole_digits: usize,
    scale: usize,
    significant_digits: usize,
    doubt: Option<(Cause, Type, String)>,
}

impl Profile {
    fn new(spelling: &Spelling) -> Self {
        let mut candidates = vec![Type::Double, Type::Date, Type::Timestamp, Type::Boolean];
        // With a format such as %d%m%Y declared, digits that fit it are dates.
        let is_pattern = |format: &_| matches!(format, crate::table::TimeFormat::Pattern(_));
        if spelling.date_formats.iter().chain(&spelling.timestamp_formats).any(is_pattern) {
            candidates.swap(0, 1);
        }

        Self { candidates, ..Self::default() }
    }

    fn observe(&mut self, cells: Cells, spelling: &Spelling) {
        let doubt = &mut self.doubt;
        self.candidates.retain(|ty| {
            let bad = Parser::new(spelling, None).parse(cells, ty).bad;
            let Some((row, cause)) = bad.first() else { return true };
            if matches!(cause, Cause::AmbiguousDate { .. } | Cause::Comma { .. } | Cause::PointMayGroup)
                && doubt.is_none()
            {
                *doubt = cells
                    .iter()
                    .nth(*row as usize)
                    .map(|field| (*cause, ty.clone(), cells.content(field).into_owned()));
            }
            false
        });
        let is_numeric = self.candidates.contains(&Type::Double);
        for (field, value) in cells.iter().filter_map(|field| Some((field, cells.value(field, spelling)?))) {
            self.has_values = true;
            self.has_bare |= !field.has(Field::QUOTED);
            self.has_time |= value.contains(':');
            if !is_numeric && self.has_bare {
                break;
            } else if is_numeric && let Ok(number) = number::standardise(&value, spelling, false) {
                self.measure(&number);
            }
        }
    }

    fn measure(&mut self, number: &str) {
        let unsigned = number.trim_start_matches(['-', '+']);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        self.has_exponent |= unsigned.contains(|c: char| c.is_ascii_alphabetic());
        // `007`, `+81…` and `12E3` are codes more often than numbers.
        let is_whole = !unsigned.contains('.');
        self.has_label_digits |= (whole.len() > 1 && whole.starts_with('0'))
            || (is_whole && (number.starts_with('+') || unsigned.contains('E')));
        self.whole_digits = self.whole_digits.max(whole.len());
        self.scale = self.scale.max(fraction.len());
        let mantissa = unsigned.split(['e', 'E']).next().unwrap_or_default().replace('.', "");
        self.significant_digits = self.significant_digits.max(mantissa.trim_matches('0').len());
    }

    fn choose(&self, is_code: bool) -> Type {
        let digits = self.whole_digits + self.scale;
        match self.candidates.first().filter(|_| self.has_values) {
            Some(Type::Double) if self.has_label_digits || (is_code && self.scale == 0) => Type::String,
            Some(Type::Double)
                if (self.has_exponent || self.scale > MAX_FIXED_SCALE)
                    && self.significant_digits <= MAX_DOUBLE_DIGITS =>
            {
                Type::Double
            }
            Some(Type::Double) if self.has_exponent || digits > 38 => Type::String,
            Some(Type::Double) if self.scale == 0 && digits <= 18 => Type::BigInt,
            // Precision costs nothing up to 18, and leaves room for tomorrow's file.
            Some(Type::Double) => {
                Type::Decimal { precision: if digits <= 18 { 18 } else { 38 }, scale: self.scale as u8 }
            }
            // Tomorrow's file may not be all midnights.
            Some(Type::Date) if self.has_time && self.candidates.contains(&Type::Timestamp) => Type::Timestamp,
            Some(ty) => ty.clone(),
            None => Type::String,
        }
    }
}

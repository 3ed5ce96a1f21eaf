//! Makes a [`Reading`] from the defaults, then a source table's SerDe, then `hivedrop.` properties.

use encoding_rs::UTF_8;
use jiff::tz::TimeZone;
use regex::Regex;

use super::{
    cell_format::CellFormat,
    definition::Definition,
    origin::normalise_name,
    properties::Properties,
    reading::{BadRowLimit, ExtraColumns, Layout, Reading, Spelling, encoding},
    serde_settings,
    width::to_half_width,
};
use crate::error::{Error, Result};

const EXTRA_COLUMNS: [(&str, ExtraColumns); 4] = [
    ("report", ExtraColumns::Report),
    ("ignore", ExtraColumns::Ignore),
    ("fail", ExtraColumns::Fail),
    ("add", ExtraColumns::Add),
];

impl Reading {
    /// From a table's own properties alone.
    pub fn of(table: &Definition) -> Result<Self> {
        Self::new(&Properties::of(table, None)?, None)
    }

    pub(super) fn new(properties: &Properties, source: Option<&Definition>) -> Result<Self> {
        let mut reading = Self {
            key_pattern: properties.get("key_pattern", pattern)?,
            ignore_keys: properties.get("ignore_keys", pattern)?,
            is_parquet: source.is_some_and(|source| source.format.is_parquet()),
            encoding: UTF_8,
            delimiter: None,
            quote: Some(b'"'),
            is_quote_declared: properties.text("quote").is_some() || source.is_some(),
            escape: None,
            escapes_name_controls: properties.text("escape").is_some(),
            layout: Layout::Header,
            folder_keys: Vec::new(),
            skip_lines: properties.count("skip_lines")?.unwrap_or(0),
            skip_footer_lines: 0,
            skip_pattern: properties.get("skip_pattern", pattern)?,
            fills_short_rows: properties.choice("short_rows", [("fail", false), ("null", true)])?.unwrap_or(false),
            sheet: properties.text("sheet").map(str::to_owned),
            max_bad_rows: properties.get("max_bad_rows", BadRowLimit::parse)?.unwrap_or(BadRowLimit::Count(0)),
            extra_columns: properties.choice("extra_columns", EXTRA_COLUMNS)?.unwrap_or(ExtraColumns::Report),
            ignore_columns: properties.names("ignore_columns").into_iter().map(normalise_name).collect(),
            allow_missing_columns: properties
                .choice("missing_columns", [("fail", false), ("null", true)])?
                .unwrap_or(false),
            spelling: Spelling::default(),
        };
        if let Some(source) = source {
            serde_settings::apply(source, properties, &mut reading)
                .map_err(|error| error.reworded(|cause| format!("the table {} {cause}", source.name)))?;
        }
        reading.override_dialect(properties)?;
        reading.spelling.override_with(properties)?;
        Ok(reading)
    }

    fn override_dialect(&mut self, properties: &Properties) -> Result<()> {
        replace(&mut self.encoding, properties.get("encoding", encoding)?);
        replace(&mut self.delimiter, properties.get("delimiter", delimiter)?.map(Some));
        replace(&mut self.quote, properties.get("quote", special_character)?);
        replace(&mut self.escape, properties.get("escape", special_character)?);
        replace(&mut self.skip_footer_lines, properties.count("skip_footer_lines")?);
        match (properties.flag("header")?, &mut self.layout) {
            (Some(true), layout) => *layout = Layout::Header,
            (Some(false), Layout::SourceTable(source)) => source.header_lines = 0,
            (Some(false), layout) => *layout = Layout::Headerless,
            (None, _) => {}
        }
        // A quote that escapes itself is plain doubling, which is always read.
        if self.escape == self.quote {
            self.escape = None;
        }
        if [self.quote, self.escape].iter().flatten().any(|special| self.delimiter == Some(char::from(*special))) {
            return Err(Error::usage("hivedrop.delimiter must differ from hivedrop.quote and hivedrop.escape"));
        }
        Ok(())
    }
}

impl Spelling {
    fn override_with(&mut self, properties: &Properties) -> Result<()> {
        if let Some(markers) = properties.text("null") {
            self.null_markers = markers.split('|').filter(|marker| !marker.is_empty()).map(str::to_owned).collect();
            self.empty_text_is_null = true;
        }
        replace(&mut self.trim, properties.flag("trim")?);
        replace(&mut self.round, properties.flag("round")?);
        self.decimal_mark = properties.choice("decimal_mark", [(".", b'.'), (",", b',')])?;
        replace(&mut self.number_marks, properties.get("number_marks", number_marks)?);
        replace(
            &mut self.cuts_to_millis,
            properties.choice("timestamp_precision", [("micros", false), ("millis", true)])?,
        );
        for (name, formats) in
            [("date_format", &mut self.date_formats), ("timestamp_format", &mut self.timestamp_formats)]
        {
            replace(formats, properties.get(name, CellFormat::parse)?.map(|format| vec![format]));
        }
        replace(&mut self.timezone, properties.get("timezone", timezone)?);
        Ok(())
    }
}

fn replace<T>(setting: &mut T, declared: Option<T>) {
    if let Some(declared) = declared {
        *setting = declared;
    }
}

fn pattern(text: &str) -> Result<Regex, String> {
    Regex::new(text).map_err(|error| format!("a regular expression: {error}"))
}

/// The longest first, so that `US$` is not taken for `$`.
fn number_marks(text: &str) -> Result<Vec<String>, &'static str> {
    let mut marks: Vec<String> =
        to_half_width(text).split('|').map(str::trim).filter(|mark| !mark.is_empty()).map(str::to_owned).collect();
    marks.sort_by_key(|mark| std::cmp::Reverse(mark.len()));
    let is_part_of_number =
        |mark: &String| mark.contains(|c: char| c.is_ascii_digit()) || mark.chars().all(|c| ".,+-".contains(c));
    if marks.iter().any(is_part_of_number) {
        Err("marks separated by |, like $|円|%|(), none of them part of a number")
    } else {
        Ok(marks)
    }
}

fn timezone(name: &str) -> Result<TimeZone, &'static str> {
    jiff::fmt::temporal::DateTimeParser::new()
        .parse_time_zone(name.trim())
        .map_err(|_| "a zone like Asia/Tokyo, or an offset like +09:00")
}

fn delimiter(text: &str) -> Result<char, &'static str> {
    let character = if text == "\\t" { Some('\t') } else { text.parse().ok() };
    character.filter(|c| !matches!(c, '\n' | '\r')).ok_or("one character, or \\t")
}

fn special_character(text: &str) -> Result<Option<u8>, &'static str> {
    match text.as_bytes() {
        _ if text.eq_ignore_ascii_case("none") => Ok(None),
        [byte] if !byte.is_ascii_whitespace() => Ok(Some(*byte)),
        _ => Err("one ASCII character, or none"),
    }
}

//! How a table's files are read: defaults, then a source table's SerDe, then `hivedrop.` properties.

use encoding_rs::{Encoding, UTF_8};
use jiff::tz::TimeZone;
use regex::Regex;

use super::{Definition, TimeFormat, properties::Properties, serde_settings};
use crate::error::{Error, Result};

#[derive(Clone, Debug)]
pub struct Reading {
    pub key_pattern: Option<Regex>,
    /// Whether every file is Parquet, whatever its name.
    pub is_parquet: bool,
    /// A byte-order mark overrides this.
    pub encoding: &'static Encoding,
    /// Found from the file when absent.
    pub delimiter: Option<char>,
    pub quote: Option<u8>,
    pub escape: Option<u8>,
    pub layout: Layout,
    /// A source table's partition keys, which folders without `=` give in order.
    pub folder_keys: Vec<String>,
    pub skip_lines: usize,
    pub skip_footer_lines: usize,
    pub max_bad_rows: BadRowLimit,
    pub allow_extra_columns: bool,
    pub allow_missing_columns: bool,
    pub spelling: Spelling,
}

/// What tells which field is which.
#[derive(Clone, Debug)]
pub enum Layout {
    Header,
    Headerless,
    SourceTable(SourceTable),
}

#[derive(Clone, Debug)]
pub struct SourceTable {
    pub columns: Vec<String>,
    pub header_lines: usize,
    /// Crawlers choose a SerDe without quoting even for quoted files.
    pub header_may_turn_on_quotes: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BadRowLimit {
    Count(u64),
    /// Millionths of the rows read.
    Share(u64),
}

impl BadRowLimit {
    pub fn allows(self, bad_rows: u64, rows_read: u64) -> bool {
        match self {
            Self::Count(most) => bad_rows <= most,
            Self::Share(millionths) => {
                u128::from(bad_rows) * 1_000_000 <= u128::from(rows_read) * u128::from(millionths)
            }
        }
    }

    fn parse(text: &str) -> Result<Self, &'static str> {
        let limit = match text.trim().strip_suffix('%') {
            Some(percent) => (percent.trim().parse::<f64>().ok())
                .filter(|percent| (0.0..=100.0).contains(percent))
                .map(|percent| Self::Share((percent * 10_000.0).round() as u64)),
            None => text.trim().parse().ok().map(Self::Count),
        };
        limit.ok_or("a count like 10, or a percentage like 0.5%")
    }
}

/// How the text of a cell is turned into a value.
#[derive(Clone, Debug)]
pub struct Spelling {
    pub null_markers: Vec<String>,
    pub empty_text_is_null: bool,
    pub trim: bool,
    pub decimal_mark: Option<u8>,
    /// Set for semicolon-separated files, whose authors often group thousands with points.
    pub points_may_group: bool,
    pub date_formats: Vec<TimeFormat>,
    pub timestamp_formats: Vec<TimeFormat>,
    pub timezone: TimeZone,
    pub round: bool,
    pub collections: Option<Collections>,
}

/// Hive's separators for nested values, outermost first.
#[derive(Clone, Debug)]
pub struct Collections {
    pub separators: Vec<char>,
    /// Where they are only Hive's defaults, a cell that opens with a bracket is read as JSON.
    pub declared: bool,
}

impl Default for Spelling {
    fn default() -> Self {
        Self {
            null_markers: vec!["\\N".into()],
            empty_text_is_null: true,
            trim: false,
            decimal_mark: None,
            points_may_group: false,
            date_formats: Vec::new(),
            timestamp_formats: Vec::new(),
            timezone: TimeZone::UTC,
            round: false,
            collections: None,
        }
    }
}

impl Reading {
    /// From a table's own properties alone.
    pub fn of(table: &Definition) -> Result<Self> {
        Self::new(&Properties::of(table, None)?, None)
    }

    pub(super) fn new(properties: &Properties, source: Option<&Definition>) -> Result<Self> {
        let mut reading = Self {
            key_pattern: properties.get("key_pattern", |pattern| {
                Regex::new(pattern).map_err(|error| format!("a regular expression: {error}"))
            })?,
            is_parquet: source.is_some_and(|source| source.format.is_parquet()),
            encoding: UTF_8,
            delimiter: None,
            quote: Some(b'"'),
            escape: None,
            layout: Layout::Header,
            folder_keys: Vec::new(),
            skip_lines: properties.count("skip_lines")?.unwrap_or(0),
            skip_footer_lines: 0,
            max_bad_rows: properties.get("max_bad_rows", BadRowLimit::parse)?.unwrap_or(BadRowLimit::Count(0)),
            allow_extra_columns: properties
                .choice("extra_columns", [("ignore", true), ("fail", false)])?
                .unwrap_or(true),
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

    pub fn takes_as_parquet(&self, key: &str) -> bool {
        self.is_parquet || key.rsplit_once('.').is_some_and(|(_, extension)| extension.eq_ignore_ascii_case("parquet"))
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
        for (name, formats) in
            [("date_format", &mut self.date_formats), ("timestamp_format", &mut self.timestamp_formats)]
        {
            replace(formats, properties.get(name, TimeFormat::parse)?.map(|format| vec![format]));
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

pub(super) fn encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    let label = if label.trim().eq_ignore_ascii_case("cp932") { "windows-31j" } else { label };
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or("a WHATWG label such as utf-8, shift_jis, euc-jp, utf-16le or windows-1252, or cp932")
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

//! How a table's files are read.

use encoding_rs::Encoding;
use icu_normalizer::ComposingNormalizerBorrowed;
use jiff::tz::TimeZone;
use regex::Regex;

use super::{cell_format::CellFormat, file_kind::FileKind, origin::normalise_name};

#[derive(Clone, Debug)]
pub struct Reading {
    pub key_pattern: Option<Regex>,
    pub ignore_keys: Option<Regex>,
    pub complete_when: Option<String>,
    /// Whether every file is Parquet, whatever its name.
    pub is_parquet: bool,
    /// A byte-order mark overrides this.
    pub encoding: &'static Encoding,
    /// Found from the file when absent.
    pub delimiter: Option<char>,
    pub quote: Option<u8>,
    pub is_quote_declared: bool,
    pub escape: Option<u8>,
    /// Whether `\n` is a line break, as in a database's dump. To a SerDe it is `n`.
    pub escapes_name_controls: bool,
    pub layout: Layout,
    /// For one headerless file, the columns that took its fields before the table was changed.
    pub first_fields: Option<Vec<String>>,
    /// A source table's partition keys, which folders without `=` give in order.
    pub folder_keys: Vec<String>,
    pub skip_lines: usize,
    /// With the trailer, which is the first of them.
    pub skip_footer_lines: usize,
    pub skip_pattern: Option<Regex>,
    /// Whether a record with too few fields ends in NULLs.
    pub fills_short_rows: bool,
    pub sheet: Option<String>,
    pub max_bad_rows: BadRowLimit,
    pub extra_columns: ExtraColumns,
    /// The labels of the fields that are left out on purpose, normalised.
    pub ignore_columns: Vec<String>,
    pub allow_missing_columns: bool,
    pub spelling: Spelling,
}

/// What becomes of a field that no column takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExtraColumns {
    Report,
    Ignore,
    Fail,
    Add,
    /// It may be a column that Lake Formation hides from us, so the file is rejected.
    MayBeHidden,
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

    pub(super) fn parse(text: &str) -> Result<Self, &'static str> {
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
    /// What may stand before or after a number. `()` around one makes it negative.
    pub number_marks: Vec<String>,
    pub date_formats: Vec<CellFormat>,
    pub timestamp_formats: Vec<CellFormat>,
    pub timezone: TimeZone,
    pub round: bool,
    /// Whether timestamps are cut to the millisecond.
    pub cuts_to_millis: bool,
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
            cuts_to_millis: false,
            number_marks: Vec::new(),
            collections: None,
        }
    }
}

impl Reading {
    pub fn ignores(&self, label: &str) -> bool {
        self.ignore_columns.contains(&normalise_name(label))
    }

    /// macOS writes ピ as ヒ and a mark, which is not how a pattern is typed.
    pub fn ignores_key(&self, key: &str) -> bool {
        let composed = || ComposingNormalizerBorrowed::new_nfc().normalize(key);
        self.ignore_keys.as_ref().is_some_and(|pattern| pattern.is_match(key) || pattern.is_match(&composed()))
    }

    pub fn kind_of(&self, key: &str) -> FileKind {
        if self.is_parquet { FileKind::Parquet } else { FileKind::of(key) }
    }
}

pub(super) fn encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    let label = if label.trim().eq_ignore_ascii_case("cp932") { "windows-31j" } else { label };
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or("a WHATWG label such as utf-8, shift_jis, euc-jp, utf-16le or windows-1252, or cp932")
}

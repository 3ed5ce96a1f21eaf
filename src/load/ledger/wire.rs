//! A record as it is stored. Users keep these for good, so the types here are the format, and no other type is stored.
//!
//! Format 2 only adds fields to format 1, so one set of types reads both.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::record::{FollowUp, Holding, KeyFile, LastLoad, LedgerRecord, Original, RecordedOutcome};
use crate::{
    error::{Alteration, Error, Result, SettingsHome},
    report::Counts,
    store::Version,
    table::{StoredColumn, Uri},
    target::{Commits, OutputFile},
};

pub const FORMAT: u32 = 2;

#[derive(Serialize, Deserialize)]
pub struct WireRecord {
    format: u32,
    counter: u64,
    writer: String,
    leased: bool,
    source: Option<String>,
    table: String,
    incomplete: bool,
    last: Option<WireLastLoad>,
    published: Option<WireVersion>,
    outputs: Vec<WireOutput>,
    has_rejects: bool,
    columns: Option<Vec<WireColumn>>,
    content: Option<String>,
    publication: Option<String>,
    #[serde(default)]
    copies: Vec<String>,
    original: Option<WireOriginal>,
    #[serde(default)]
    follow_ups: Vec<WireFollowUp>,
    #[serde(default)]
    before_start: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    mode: Option<String>,
    /// Each one's name, and its version's time.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    key_files: Vec<(String, Timestamp)>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    unannounced: bool,
}

/// Its name, its type, whether it has any value, and the other names that its field could have had.
type WireColumn = (String, Option<String>, bool, Vec<String>);

#[derive(Serialize, Deserialize)]
struct WireLastLoad {
    outcome: WireOutcome,
    version: Option<WireVersion>,
    recipe: String,
    rows_stamp: Option<String>,
    lookups: Option<String>,
    program: Option<String>,
    #[serde(default)]
    unverified: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    by_event: bool,
    finished: Timestamp,
    rows_read: u64,
    rows_written: u64,
    rows_rejected: u64,
    lines_skipped: u64,
    ignored_columns: Vec<String>,
    error: Option<WireError>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum WireOutcome {
    Loaded,
    Duplicate,
    Superseded,
    Rejected,
    Removed,
    Unloaded,
    Moved,
}

#[derive(Serialize, Deserialize)]
struct WireVersion {
    etag: String,
    modified: Timestamp,
    size: u64,
}

#[derive(Serialize, Deserialize)]
struct WireOutput {
    key: String,
    etag: Option<String>,
    rows: Option<u64>,
    /// An Iceberg table's uuid, and the sequence numbers of the first and the last commit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    commits: Option<(String, i64, i64)>,
}

/// Has no place for a cell's value.
#[derive(Serialize, Deserialize)]
struct WireError {
    message: String,
    line: Option<u64>,
    column: Option<String>,
    /// Only in format 1. Nothing had tried it, so it is kept but not offered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    fix: Option<WireAlteration>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    tried_fix: Vec<WireAlteration>,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum WireAlteration {
    SetOnDatabase { database_property: String, value: String },
    SetOnFeed { feed: String, property: String, value: String },
    Set { property: String, value: String },
    Widen { column: String, r#type: String },
}

#[derive(Serialize, Deserialize)]
struct WireOriginal {
    source: String,
    content: String,
}

#[derive(Serialize, Deserialize)]
struct WireFollowUp {
    source: String,
    release: Option<String>,
    asked_by: String,
}

impl WireRecord {
    pub fn of(record: LedgerRecord) -> Self {
        let (content, publication) = record.holding.map(|holding| (holding.content, holding.publication)).unzip();
        let column =
            |column: StoredColumn| (column.name, column.ty.map(|ty| ty.to_string()), column.has_values, column.from);
        let follow_up =
            |FollowUp { source, release, asked_by }| WireFollowUp { source: source.to_string(), release, asked_by };
        Self {
            format: FORMAT,
            counter: record.counter,
            writer: record.writer,
            leased: record.leased,
            source: record.source.map(|source| source.to_string()),
            table: record.table,
            incomplete: record.incomplete,
            last: record.last.map(WireLastLoad::of),
            published: record.published.map(WireVersion::of),
            outputs: record.outputs.into_iter().map(WireOutput::of).collect(),
            has_rejects: record.has_rejects,
            columns: record.columns.map(|columns| columns.into_iter().map(column).collect()),
            content,
            publication,
            copies: record.copies.iter().map(Uri::to_string).collect(),
            original: record
                .original
                .map(|Original { source, content }| WireOriginal { source: source.to_string(), content }),
            before_start: record.was_before_start,
            mode: record.mode,
            unannounced: record.is_unannounced,
            key_files: record.key_files.into_iter().map(|file| (file.name, file.modified)).collect(),
            follow_ups: record.follow_ups.into_iter().map(follow_up).collect(),
        }
    }

    pub fn read(self) -> Result<LedgerRecord> {
        let column = |(name, ty, has_values, from): WireColumn| StoredColumn {
            name,
            ty: ty.and_then(|ty| ty.parse().ok()),
            has_values,
            from,
        };
        let original = |WireOriginal { source, content }| source.parse().map(|source| Original { source, content });
        let follow_up = |WireFollowUp { source, release, asked_by }| {
            source.parse().map(|source| FollowUp { source, release, asked_by })
        };
        Ok(LedgerRecord {
            counter: self.counter,
            writer: self.writer,
            leased: self.leased,
            source: self.source.map(|source| source.parse()).transpose()?,
            table: self.table,
            incomplete: self.incomplete,
            last: self.last.map(WireLastLoad::read),
            published: self.published.map(WireVersion::read),
            columns: self.columns.map(|columns| columns.into_iter().map(column).collect()),
            outputs: self.outputs.into_iter().map(WireOutput::read).collect(),
            has_rejects: self.has_rejects,
            holding: self.content.zip(self.publication).map(|(content, publication)| Holding { content, publication }),
            copies: self.copies.iter().map(|copy| copy.parse()).collect::<Result<_>>()?,
            original: self.original.map(original).transpose()?,
            was_before_start: self.before_start,
            mode: self.mode,
            is_unannounced: self.unannounced,
            key_files: self.key_files.into_iter().map(|(name, modified)| KeyFile { name, modified }).collect(),
            follow_ups: self.follow_ups.into_iter().map(follow_up).collect::<Result<_>>()?,
        })
    }
}

impl WireLastLoad {
    fn of(last: LastLoad) -> Self {
        let Counts { rows_read, rows_written, rows_rejected, lines_skipped } = last.counts;
        Self {
            error: last.error.as_ref().map(|error| WireError::of(error, last.program.is_none())),
            outcome: match last.outcome {
                RecordedOutcome::Loaded => WireOutcome::Loaded,
                RecordedOutcome::Duplicate => WireOutcome::Duplicate,
                RecordedOutcome::Superseded => WireOutcome::Superseded,
                RecordedOutcome::Rejected => WireOutcome::Rejected,
                RecordedOutcome::Removed => WireOutcome::Removed,
                RecordedOutcome::Unloaded => WireOutcome::Unloaded,
                RecordedOutcome::Moved => WireOutcome::Moved,
            },
            version: last.version.map(WireVersion::of),
            recipe: last.fingerprint,
            rows_stamp: last.rows_stamp,
            lookups: last.lookups,
            program: last.program,
            unverified: last.is_unverified,
            by_event: last.is_by_event,
            finished: last.finished,
            rows_read,
            rows_written,
            rows_rejected,
            lines_skipped,
            ignored_columns: last.ignored_columns,
        }
    }

    fn read(self) -> LastLoad {
        let Self { rows_read, rows_written, rows_rejected, lines_skipped, .. } = self;
        LastLoad {
            outcome: match self.outcome {
                WireOutcome::Loaded => RecordedOutcome::Loaded,
                WireOutcome::Duplicate => RecordedOutcome::Duplicate,
                WireOutcome::Superseded => RecordedOutcome::Superseded,
                WireOutcome::Rejected => RecordedOutcome::Rejected,
                WireOutcome::Removed => RecordedOutcome::Removed,
                WireOutcome::Unloaded => RecordedOutcome::Unloaded,
                WireOutcome::Moved => RecordedOutcome::Moved,
            },
            version: self.version.map(WireVersion::read),
            fingerprint: self.recipe,
            rows_stamp: self.rows_stamp,
            lookups: self.lookups,
            program: self.program,
            is_unverified: self.unverified,
            is_by_event: self.by_event,
            finished: self.finished,
            counts: Counts { rows_read, rows_written, rows_rejected, lines_skipped },
            ignored_columns: self.ignored_columns,
            error: self.error.map(WireError::read),
        }
    }
}

impl WireOutput {
    fn of(OutputFile { key, etag, rows, commits }: OutputFile) -> Self {
        Self { key, etag, rows, commits: commits.map(|commits| (commits.table_uuid, commits.first, commits.last)) }
    }

    fn read(self) -> OutputFile {
        let commits = self.commits.map(|(table_uuid, first, last)| Commits { table_uuid, first, last });
        OutputFile { key: self.key, etag: self.etag, rows: self.rows, commits }
    }
}

impl WireVersion {
    fn of(Version { etag, modified, size }: Version) -> Self {
        Self { etag, modified, size }
    }

    fn read(self) -> Version {
        Version { etag: self.etag, modified: self.modified, size: self.size }
    }
}

impl WireError {
    fn of(error: &Error, is_from_format_1: bool) -> Self {
        let alteration = |alteration| match alteration {
            Alteration::Set { home, property, value } => match home {
                SettingsHome::Table => WireAlteration::Set { property, value },
                SettingsHome::Feed(feed) => WireAlteration::SetOnFeed { feed, property, value },
                SettingsHome::Database => WireAlteration::SetOnDatabase { database_property: property, value },
            },
            Alteration::Widen { column, ty } => WireAlteration::Widen { column, r#type: ty },
        };
        let tried_fix = error.fix.iter().cloned().map(alteration).collect();
        let fix = if is_from_format_1 { error.candidates.first().cloned().map(alteration) } else { None };
        Self { fix, message: error.message.clone(), line: error.line, column: error.column.clone(), tried_fix }
    }

    fn read(self) -> Error {
        let alteration = |alteration| match alteration {
            WireAlteration::Set { property, value } => Alteration::Set { home: SettingsHome::Table, property, value },
            WireAlteration::SetOnFeed { feed, property, value } => {
                Alteration::Set { home: SettingsHome::Feed(feed), property, value }
            }
            WireAlteration::SetOnDatabase { database_property: property, value } => {
                Alteration::Set { home: SettingsHome::Database, property, value }
            }
            WireAlteration::Widen { column, r#type } => Alteration::Widen { column, ty: r#type },
        };
        let fix = self.tried_fix.into_iter().map(alteration).collect();
        let candidates = self.fix.into_iter().map(alteration).collect();
        let error = Error::data(self.message).at_line(self.line).with_fix(fix).with_candidates(candidates);
        match self.column {
            Some(column) => error.in_column(column),
            None => error,
        }
    }
}

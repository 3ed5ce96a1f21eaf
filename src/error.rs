//! The one error type. It keeps cell values apart from its message, so that the function can leave them out.

use std::{fmt, io, ops::Deref};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Where the trouble lies, which decides the outcome and the exit status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Fault {
    /// The file is wrong, and trying again will not help.
    #[default]
    Data,
    /// The table definition or the command line is wrong.
    Usage,
    /// The change might lose rows, so a person must agree to it.
    NeedsApproval,
    /// AWS or the disk refused.
    Service,
    /// Time ran out, or a person interrupted.
    Stopped,
    /// A lookup has no rows yet.
    Waiting,
    /// A service was throttling or contended for longer than the retries last.
    Busy,
    /// A conditional call found another version than it asked for.
    Changed,
    /// A call got no clear answer, so a write may yet take effect.
    Unanswered,
}

impl Fault {
    /// Whether the same work may succeed if it is simply tried again.
    pub fn is_retryable(self) -> bool {
        matches!(self, Self::Busy | Self::Changed | Self::Unanswered)
    }

    pub fn exit_status(self) -> u8 {
        match self {
            Self::Data => 1,
            Self::Usage | Self::NeedsApproval => 2,
            Self::Service | Self::Stopped | Self::Waiting | Self::Busy | Self::Changed | Self::Unanswered => 3,
        }
    }
}

/// One change to a table.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Alteration {
    Set { home: SettingsHome, property: String, value: String },
    Widen { column: String, ty: String },
}

/// Where a table's settings are kept.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SettingsHome {
    Table,
    /// The feed table of this name, in the same database.
    Feed(String),
    Database,
}

impl Alteration {
    /// `name` lacks the `hivedrop.` prefix.
    pub fn set(name: &str, value: impl Into<String>) -> Self {
        Self::Set { home: SettingsHome::Table, property: format!("hivedrop.{name}"), value: value.into() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Details {
    pub fault: Fault,
    /// Never holds a cell's value.
    pub message: String,
    pub line: Option<u64>,
    pub column: Option<String>,
    /// The text at fault. Only the command line shows it.
    pub value: Option<String>,
    /// Another program's words, which may quote a cell. Only the command line shows them.
    pub detail: Option<String>,
    /// Each might mend the problem. None is shown until it has been tried.
    pub candidates: Vec<Alteration>,
    /// Together these were seen to mend the whole file, and to change no value.
    pub fix: Vec<Alteration>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<Details>);

impl Error {
    pub fn new(fault: Fault, message: impl Into<String>) -> Self {
        Self(Box::new(Details { fault, message: message.into(), ..Details::default() }))
    }

    pub fn data(message: impl Into<String>) -> Self {
        Self::new(Fault::Data, message)
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(Fault::Usage, message)
    }

    pub fn service(message: impl Into<String>) -> Self {
        Self::new(Fault::Service, message)
    }

    pub fn at_line(mut self, line: impl Into<Option<u64>>) -> Self {
        self.0.line = line.into();
        self
    }

    pub fn in_column(mut self, column: impl Into<String>) -> Self {
        self.0.column = Some(column.into());
        self
    }

    pub fn with_value(mut self, value: impl Into<String>) -> Self {
        self.0.value = Some(value.into());
        self
    }

    pub fn without_value(mut self) -> Self {
        self.0.value = None;
        self
    }

    pub fn with_detail(mut self, detail: impl Into<String>) -> Self {
        self.0.detail = Some(detail.into());
        self
    }

    pub fn with_candidates(mut self, candidates: Vec<Alteration>) -> Self {
        self.0.candidates = candidates;
        self
    }

    pub fn with_fix(mut self, fix: Vec<Alteration>) -> Self {
        self.0.fix = fix;
        self
    }

    pub fn reworded(mut self, reword: impl FnOnce(&str) -> String) -> Self {
        self.0.message = reword(&self.0.message);
        self
    }

    /// Recovers one of our errors that travelled through `Read` or `Write`, or else describes the foreign one.
    pub fn from_io(error: io::Error, otherwise: impl FnOnce(io::Error) -> Self) -> Self {
        error.downcast::<Self>().unwrap_or_else(otherwise)
    }

    /// For a file that a library could not read, because of `cause`. That is the file's fault, unless it was the disk's.
    pub fn unless_the_disk_failed(self, cause: impl fmt::Display) -> Self {
        let cause = cause.to_string();
        // Libraries keep only the text of the system's errors. 22 is a seek to where a damaged file points.
        if cause.contains("(os error ") && !cause.contains("(os error 22)") {
            Self::service("reading from the disk failed").with_detail(cause)
        } else {
            self
        }
    }
}

impl Deref for Error {
    type Target = Details;

    fn deref(&self) -> &Details {
        &self.0
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.line, &self.column) {
            (Some(line), Some(column)) => write!(f, "line {line}, column {column}: ")?,
            (Some(line), None) => write!(f, "line {line}: ")?,
            (None, Some(column)) => write!(f, "column {column}: ")?,
            (None, None) => {}
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

impl From<arrow::error::ArrowError> for Error {
    fn from(error: arrow::error::ArrowError) -> Self {
        Self::service(format!("building rows failed: {error}"))
    }
}

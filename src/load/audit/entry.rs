//! One line of `hivedrop status`.

use jiff::Timestamp;

use crate::{error::Error, table::Uri};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Loaded,
    Duplicate,
    Superseded,
    Unloaded,
    Removed,
    Moved,
    Accepted,
    /// For the rest of its batch.
    Waiting,
    WaitingTooLong,
    Held,
    Lost,
    NeverLoaded,
    Stale,
    Incomplete,
    Unregistered,
    OtherTypes,
    Rejected,
    MissingOutputs,
    Hidden,
    NewColumns,
    SameBytes,
    Unrouted,
    Unowned,
    Unreadable,
    Late,
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::Loaded => "loaded",
            Self::Duplicate => "duplicate",
            Self::Superseded => "superseded",
            Self::Unloaded => "unloaded",
            Self::Removed => "removed",
            Self::Moved => "moved",
            Self::Accepted => "accepted",
            Self::Waiting | Self::WaitingTooLong => "waiting",
            Self::Held => "held",
            Self::Lost => "lost",
            Self::NeverLoaded => "never loaded",
            Self::Stale => "stale",
            Self::Incomplete => "incomplete",
            Self::Unregistered => "unregistered",
            Self::OtherTypes => "other types",
            Self::Rejected => "rejected",
            Self::MissingOutputs => "missing outputs",
            Self::Hidden => "hidden",
            Self::NewColumns => "new columns",
            Self::SameBytes => "same bytes",
            Self::Unrouted => "unrouted",
            Self::Unowned => "unowned",
            Self::Unreadable => "unreadable",
            Self::Late => "late",
        }
    }

    pub fn needs_attention(self) -> bool {
        !matches!(
            self,
            Self::Loaded
                | Self::Duplicate
                | Self::Superseded
                | Self::Unloaded
                | Self::Removed
                | Self::Moved
                | Self::Accepted
                | Self::Waiting
        )
    }
}

#[derive(Clone, Debug)]
pub struct Entry {
    /// A source, or else a file or a partition of the table.
    pub uri: Uri,
    pub state: State,
    /// Whether `hivedrop load` would try to put it right.
    pub is_due: bool,
    /// Absent if the source is gone.
    pub uploaded: Option<Timestamp>,
    pub finished: Option<Timestamp>,
    /// Whether an event from S3 brought about the load of the version that is there now.
    pub is_by_event: bool,
    /// The rows that the table holds from it, if known.
    pub rows: Option<u64>,
    pub rows_rejected: u64,
    pub files: Vec<Uri>,
    pub rejects: Option<Uri>,
    pub note: Option<String>,
    pub error: Option<Error>,
}

impl Entry {
    pub fn new(uri: Uri, state: State) -> Self {
        Self {
            uri,
            state,
            is_due: false,
            uploaded: None,
            finished: None,
            is_by_event: false,
            rows: None,
            rows_rejected: 0,
            files: Vec::new(),
            rejects: None,
            note: None,
            error: None,
        }
    }

    pub fn noting(self, note: impl Into<String>) -> Self {
        Self { note: Some(note.into()), ..self }
    }
}

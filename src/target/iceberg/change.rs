//! What one commit is asked to do.

use iceberg::spec::DataFile;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    table::Uri,
    target::interface::{Cleared, Clearing},
};

pub enum Removal {
    /// A source's rows, which are in no file older than this sequence number.
    Source {
        source: Uri,
        since: i64,
    },
    /// The source is new, so it has rows only if this very change has landed.
    NothingOf(Uri),
    Clearing(Clearing),
}

pub struct Change {
    pub files: Vec<DataFile>,
    pub removal: Removal,
    /// Whether to commit even if no row changes, so that an earlier writer's update can no longer land.
    pub must_commit: bool,
    /// That of its permit, kept up to date by the load that holds it.
    pub expiry: Mutex<Option<Instant>>,
    /// The snapshots that may hold it, as their updates got no answer, with what each would have done.
    pub doubtful: Mutex<Vec<(i64, Landed)>>,
}

#[derive(Clone, Default)]
pub struct Landed {
    pub sequence: i64,
    pub cleared: Cleared,
}

impl Change {
    pub fn new(files: Vec<DataFile>, removal: Removal, must_commit: bool) -> Self {
        Self { files, removal, must_commit, expiry: None.into(), doubtful: Mutex::default() }
    }

    pub fn is_in_doubt(&self) -> bool {
        !self.doubtful.lock().is_empty()
    }
}

//! What one commit is asked to do.

use std::{collections::BTreeMap, sync::Arc};

use iceberg::spec::DataFile;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::target::change::{Cleared, Clearing};

pub struct Change {
    pub files: Vec<DataFile>,
    /// The sources whose rows go, each with the commit of the oldest file that may hold any. One with none is new, so it
    /// has rows only if this very change has landed.
    pub paths: BTreeMap<String, Option<i64>>,
    pub clearing: Option<Arc<Clearing>>,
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
    pub fn new(
        files: Vec<DataFile>,
        paths: BTreeMap<String, Option<i64>>,
        clearing: Option<Arc<Clearing>>,
        must_commit: bool,
    ) -> Self {
        Self { files, paths, clearing, must_commit, expiry: None.into(), doubtful: Mutex::default() }
    }

    pub fn is_in_doubt(&self) -> bool {
        !self.doubtful.lock().is_empty()
    }
}

//! A request to look at one source.

use std::{collections::BTreeSet, sync::Arc};

use tokio::time::Instant;

use super::decide::Intent;
use crate::{partition::Partition, table::Uri};

#[derive(Clone, Debug)]
pub struct Request {
    pub source: Uri,
    pub intent: Intent,
    /// No answer may rest on a table definition read before this.
    pub asked: Instant,
    /// The keys of files that the source may have, whatever its record says.
    pub suspects: Vec<String>,
    /// Whether an earlier attempt lost its lease, so that its files may be mixed with another's.
    pub has_lost_lease: bool,
    /// What a survey of the whole table found, which an event goes without.
    pub may_be_held: Option<bool>,
    pub may_retype: Arc<BTreeSet<Partition>>,
    /// Whether it is part of a load of the whole table that changes its write mode.
    pub changes_mode: bool,
}

impl Request {
    pub fn new(source: Uri, intent: Intent, asked: Instant) -> Self {
        Self {
            source,
            intent,
            asked,
            suspects: Vec::new(),
            has_lost_lease: false,
            may_be_held: None,
            may_retype: Arc::default(),
            changes_mode: false,
        }
    }
}

//! How one attempt at a source ends.

use super::ledger::FollowUp;
use crate::{catalog::Served, report::Report, table::Uri};

/// A source's report, and the follow-ups that its record holds afterwards.
pub struct Finished {
    pub report: Report,
    pub follow_ups: Vec<FollowUp>,
    /// Those of the sources whose rows came back because of it.
    pub restored: Vec<Report>,
}

impl Finished {
    pub fn of(report: Report) -> Self {
        Self { report, follow_ups: Vec::new(), restored: Vec::new() }
    }
}

pub enum Ended {
    Finished(Box<Finished>),
    Restart(Restart),
}

/// Why a load must look again.
pub enum Restart {
    Changed(&'static str),
    TableChanged(Served),
    WaitFor(Uri),
    /// After it had touched files, of which these are the keys.
    LeaseLost(Vec<String>),
}

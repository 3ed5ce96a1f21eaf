//! What the planner answers: what it still needs to know, or the plan.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    decide::Action,
    facts::{Facts, Member, Ruling, Wanted},
    source_facts::Presence,
};
use crate::{
    error::{Error, Fault},
    ledger::RecordedOutcome,
    partition::Partition,
    table::Uri,
    target::{Clearing, Holding},
};

pub enum Step {
    /// The change concerns more than one source.
    NeedTableLease,
    NeedRivals(Rivals),
    /// By the members' numbers.
    NeedToRead(Vec<(usize, Wanted)>),
    /// To be added to the facts.
    Rule(Ruling),
    Ready(Box<Plan>),
}

pub enum Rivals {
    /// These are to become members.
    Sources(BTreeSet<Uri>),
    HoldersOf(BTreeSet<String>),
    AllRecords,
    /// The listings of these parts' batches.
    BatchesOf(Vec<Uri>),
    HoldingsIn(BTreeSet<Partition>),
    /// Who wins each key that these members have or had.
    KeysOf(Vec<usize>),
}

impl Step {
    /// `None` if all of `sources` are members.
    pub(super) fn need_sources<'a>(facts: &Facts, sources: impl IntoIterator<Item = &'a Uri>) -> Option<Self> {
        let unknown: BTreeSet<Uri> =
            sources.into_iter().filter(|source| facts.number_of(source).is_none()).cloned().collect();
        (!unknown.is_empty()).then_some(Self::NeedRivals(Rivals::Sources(unknown)))
    }

    /// `retired` are all the sources that go if they are gone. `None` once the members' actions say so.
    pub(super) fn retire(facts: &Facts, retired: &BTreeMap<&Uri, RecordedOutcome>) -> Option<Self> {
        Self::need_sources(facts, retired.keys().copied()).or_else(|| {
            let outcome =
                |member: &Member| retired.get(&member.source.uri).filter(|_| member.source.presence == Presence::Gone);
            let is_ruled = |member: &Member| member.action_unless_retired.is_some() == outcome(member).is_some();
            let ruling = facts.numbered().filter_map(|(number, member)| Some((number, *outcome(member)?)));
            (!facts.members.iter().all(is_ruled)).then(|| Self::Rule(Ruling::Retire(ruling.collect())))
        })
    }

    pub(super) fn need_to_read(reads: impl IntoIterator<Item = (usize, Wanted)>) -> Option<Self> {
        let reads = Vec::from_iter(reads);
        (!reads.is_empty()).then_some(Self::NeedToRead(reads))
    }
}

/// What becomes of one member.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    None,
    /// What was read replaces its rows, but for the partitions that it has `lost`.
    Load {
        lost: BTreeSet<Partition>,
        is_superseded: bool,
    },
    /// It was read, and another source holds its rows.
    Duplicate,
    /// It is bad or held. Only its rejects are written, and its earlier rows keep their place.
    Reject,
    Remove(RecordedOutcome),
    /// Some of its rows come back, but for so many that are erased. Its record has only to count those.
    Restore {
        erased: u64,
    },
    /// Its files are replaced by the same rows, with other types.
    Rewrite,
    /// Its content is recorded.
    Index,
    /// Only its list of copies changes.
    Relink,
}

impl Change {
    /// If it had no rival.
    pub(super) fn of(member: &Member) -> Self {
        match (&member.read, member.action) {
            (Some(read), _) if read.conversion.error.is_some() => Self::Reject,
            (Some(_), Action::Rewrite) => Self::Rewrite,
            (Some(_), Action::Index) => Self::Index,
            (Some(_), _) => Self::Load { lost: BTreeSet::new(), is_superseded: false },
            (None, Action::Remove(outcome)) => Self::Remove(outcome),
            (None, _) => Self::None,
        }
    }

    /// Whether the source gives up the rows that it had.
    pub fn replaces_rows(&self) -> bool {
        matches!(self, Self::Load { .. } | Self::Duplicate | Self::Remove(_))
    }

    pub fn adds_files(&self) -> bool {
        matches!(self, Self::Load { .. } | Self::Restore { .. } | Self::Rewrite)
    }

    pub fn writes_record(&self) -> bool {
        !matches!(self, Self::None | Self::Restore { erased: 0 })
    }

    pub fn is_superseded(&self) -> bool {
        matches!(self, Self::Load { is_superseded: true, .. } | Self::Remove(RecordedOutcome::Superseded))
    }
}

#[derive(Default)]
pub struct Plan {
    /// By the members' numbers, as are the maps.
    pub changes: Vec<Change>,
    /// The rows that give way to newer ones, and those of them that were seen.
    pub clearing: Option<Arc<Clearing>>,
    pub displaced: Vec<Holding>,
    /// For each member that holds a content, its copies.
    pub copies: BTreeMap<usize, Vec<Uri>>,
    /// For each that is a copy, the holder.
    pub originals: BTreeMap<usize, Uri>,
    /// By content, the lists of holders to be written.
    pub holders: BTreeMap<String, Vec<Uri>>,
    /// Why only rejections are recorded, and the rest fails.
    pub refusal: Option<Error>,
}

impl Plan {
    pub(super) fn without_rivals(facts: &Facts) -> Self {
        Self { changes: facts.members.iter().map(Change::of).collect(), ..Self::default() }
    }

    pub(super) fn ready(self) -> Step {
        Step::Ready(Box::new(self))
    }

    pub fn is_empty(&self) -> bool {
        self.clearing.is_none() && self.changes.iter().all(|change| *change == Change::None)
    }
}

pub(super) fn cannot_restore(source: &Uri) -> Error {
    Error::new(
        Fault::NeedsApproval,
        format!(
            "the table would need the rows of {source}, which is gone, rejected or cut short, so it is left as it is; upload that file again"
        ),
    )
}

//! What to do about one source. Events, `load`, `unload`, `--dry-run` and `status` all ask this one pure function.
//!
//! The first row that fits decides. *Cut short* means an incomplete record, or files that it does not list.
//!
//! | Intent | The source | Its record and files | Action |
//! |---|---|---|---|
//! | release | | hold the publication meant | remove |
//! | release | | otherwise | keep |
//! | unload | gone | neither exists | refuse |
//! | an event, but not a delete of a gone object | excluded | | skip |
//! | deleted, under `on_delete = keep` | gone | | skip |
//! | any but a reload by name | | unloaded at this version | keep, or remove if cut short |
//! | unload; deleted | gone, for a delete | compacted, and not forced | refuse |
//! | deleted | gone | hold nothing | keep |
//! | unload; deleted | gone, for a delete | | remove |
//! | a dependency changed | gone | | keep |
//! | | gone or excluded | cut short | refuse |
//! | load, force | gone, excluded, or rejected before | whole, with types that Athena cannot read | rewrite |
//! | | gone | never loaded, or rejected | refuse |
//! | | gone or excluded | | keep |
//! | force | | | convert |
//! | | rejected before, and nothing has changed | | replay, unless another program rejected it |
//! | | | compacted | keep this version if whole, else refuse |
//! | | | cut short | convert |
//! | | never loaded | others' files may hold it | refuse |
//! | | new, or changed; its table, lookup or original changed or went | | convert |
//! | load | | loaded with no digest | index |
//! | | | | keep |

use super::ledger::{LastLoad, LedgerRecord, PROGRAM, RecordedOutcome};
use crate::{
    error::Error,
    store::Version,
    table::{Exclusion, OnDelete},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Intent {
    Created,
    /// Deleted by somebody, not expired by a lifecycle rule. That can bring an earlier version back.
    Deleted,
    /// A lookup has changed, or the source that held this one's rows.
    DependencyChanged,
    /// The source has moved, so the rows of this publication are to go.
    Release(String),
    Load,
    /// `load --force`. An unloaded source is loaded only if it is named.
    Force {
        is_named: bool,
    },
    Unload {
        is_forced: bool,
    },
}

impl Intent {
    pub fn is_event(&self) -> bool {
        matches!(self, Self::Created | Self::Deleted | Self::DependencyChanged)
    }

    pub fn is_forced(&self) -> bool {
        matches!(self, Self::Force { .. } | Self::Unload { is_forced: true })
    }
}

/// The world, as compared with a record.
#[derive(Clone, Debug)]
pub struct Observed {
    pub source: Presence,
    pub files: Files,
    /// Since the last load, in a way that could change its result.
    pub has_table_changed: bool,
    pub have_lookups_changed: bool,
    /// Whether the source's files have types or names under which Athena does not show their values.
    pub have_types_changed: bool,
    /// Whether the source is a duplicate whose original no longer stands for it.
    pub has_lost_original: bool,
    /// Whether the source is a duplicate whose original's key is gone.
    pub is_original_gone: bool,
    /// Whether files that no record gives to this source may hold its rows.
    pub may_be_held: bool,
    pub on_delete: OnDelete,
    pub reloads_on_lookup_change: bool,
    pub loads_copies: bool,
    /// Whether a source's files hold all of its rows, so that they can stand in for it.
    pub may_rewrite: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Presence {
    Present(Version),
    Gone,
    /// It is not a source of the table, whether or not it exists. Its version is known only if its age is the reason.
    Excluded(Exclusion, Option<Version>),
}

impl Presence {
    pub fn version(&self) -> Option<&Version> {
        match self {
            Self::Present(version) => Some(version),
            Self::Gone => None,
            Self::Excluded(_, version) => version.as_ref(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Files {
    AsRecorded,
    /// Some are gone.
    Missing,
    /// Some have been replaced by another writer's files, under their own names or beside them.
    Compacted,
    Unlisted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Skip(&'static str),
    Keep,
    /// Report the recorded rejection again.
    Replay,
    Refuse(Refusal),
    Convert(Reason),
    /// Give its files the table's types, from the files themselves.
    Rewrite,
    /// Record its content, so that copies of it are recognised. Its files stay as they are.
    Index,
    Remove(RecordedOutcome),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    New,
    NewVersion,
    CutShort,
    TableChanged,
    LookupChanged,
    OriginalChanged,
    Moved,
    RejectionInDoubt,
    /// Newer rows had displaced its own, and have gone.
    Restored,
    Forced,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Unknown,
    GoneAndCutShort,
    GoneAndRejected,
    GoneAndNeverLoaded,
    Compacted,
    MayBeHeld,
}

pub fn decide(record: Option<&LedgerRecord>, observed: &Observed, intent: &Intent) -> Action {
    let blank = LedgerRecord::default();
    let case = Case { record: record.unwrap_or(&blank), has_record: record.is_some(), observed, intent };
    match (intent, &observed.source) {
        (Intent::Release(publication), _) => case.release(publication),
        (Intent::Unload { .. }, _) => case.unload(),
        (_, Presence::Excluded(exclusion, _)) if intent.is_event() => Action::Skip(exclusion.reason()),
        // A delete may have been loading the version that it brought back.
        (Intent::Deleted, Presence::Gone) if observed.on_delete == OnDelete::Keep && case.is_cut_short() => {
            Action::Refuse(Refusal::GoneAndCutShort)
        }
        (Intent::Deleted, Presence::Gone) if observed.on_delete == OnDelete::Keep => {
            Action::Skip("hivedrop.on_delete is keep")
        }
        _ if case.is_unloaded() && *intent != (Intent::Force { is_named: true }) => case.unload(),
        (Intent::Deleted, Presence::Gone) => case.delete(),
        (_, Presence::Gone | Presence::Excluded(..)) => case.without_source(),
        (Intent::Force { .. }, Presence::Present(_)) => Action::Convert(Reason::Forced),
        (_, Presence::Present(version)) => case.with_source(version),
    }
}

struct Case<'a> {
    record: &'a LedgerRecord,
    has_record: bool,
    observed: &'a Observed,
    intent: &'a Intent,
}

impl Case<'_> {
    fn is_cut_short(&self) -> bool {
        self.record.incomplete || self.observed.files == Files::Unlisted
    }

    /// The last load, if it was of the version that is there now.
    fn last_of_this_version(&self) -> Option<&LastLoad> {
        self.record.last.as_ref().filter(|last| last.version.as_ref() == self.observed.source.version())
    }

    fn is_unloaded(&self) -> bool {
        let is_absent = self.observed.source.version().is_none();
        self.record.outcome() == Some(RecordedOutcome::Unloaded) && (is_absent || self.last_of_this_version().is_some())
    }

    fn needs_rewrite(&self) -> bool {
        !self.intent.is_event()
            && self.observed.may_rewrite
            && self.observed.have_types_changed
            && self.observed.files == Files::AsRecorded
            && !self.is_cut_short()
    }

    fn release(&self, publication: &str) -> Action {
        match &self.record.holding {
            Some(holding) if holding.publication == publication => Action::Remove(RecordedOutcome::Moved),
            _ => Action::Keep,
        }
    }

    fn unload(&self) -> Action {
        if !self.has_record && !self.is_cut_short() && self.observed.source.version().is_none() {
            Action::Refuse(Refusal::Unknown)
        } else if self.is_unloaded() && !self.is_cut_short() {
            Action::Keep
        } else {
            self.remove(RecordedOutcome::Unloaded)
        }
    }

    fn delete(&self) -> Action {
        let holds_nothing = !self.has_record
            || matches!(self.record.outcome(), Some(RecordedOutcome::Removed | RecordedOutcome::Moved));
        if holds_nothing && !self.is_cut_short() { Action::Keep } else { self.remove(RecordedOutcome::Removed) }
    }

    fn remove(&self, outcome: RecordedOutcome) -> Action {
        if self.observed.files == Files::Compacted && !self.intent.is_forced() {
            Action::Refuse(Refusal::Compacted)
        } else {
            Action::Remove(outcome)
        }
    }

    fn without_source(&self) -> Action {
        match self.record.outcome() {
            _ if *self.intent == Intent::DependencyChanged => Action::Keep,
            _ if self.is_cut_short() => Action::Refuse(Refusal::GoneAndCutShort),
            _ if self.needs_rewrite() => Action::Rewrite,
            _ if self.observed.source != Presence::Gone => Action::Keep,
            None if self.record.was_before_start => Action::Keep,
            None => Action::Refuse(Refusal::GoneAndNeverLoaded),
            Some(RecordedOutcome::Rejected) => Action::Refuse(Refusal::GoneAndRejected),
            Some(_) => Action::Keep,
        }
    }

    fn with_source(&self, version: &Version) -> Action {
        let observed = self.observed;
        if let Some(last) = self.last_of_this_version()
            && last.outcome == RecordedOutcome::Rejected
            && !observed.has_table_changed
            && !observed.have_lookups_changed
        {
            if self.needs_rewrite() {
                return Action::Rewrite;
            } else if last.program.as_deref() == Some(PROGRAM) && !last.is_unverified {
                return Action::Replay;
            }
        }
        match self.reason_to_convert() {
            Some(_)
                if observed.files == Files::Compacted
                    && self.record.published.as_ref() == Some(version)
                    && !self.is_cut_short() =>
            {
                Action::Keep
            }
            Some(_) if observed.files == Files::Compacted => Action::Refuse(Refusal::Compacted),
            Some(Reason::New) if observed.may_be_held || self.record.was_before_start => {
                Action::Refuse(Refusal::MayBeHeld)
            }
            Some(reason) => Action::Convert(reason),
            None if self.needs_index() => Action::Index,
            None => Action::Keep,
        }
    }

    fn reason_to_convert(&self) -> Option<Reason> {
        let observed = self.observed;
        if self.is_cut_short() {
            return Some(Reason::CutShort);
        }
        let Some(last) = self.last_of_this_version() else {
            return Some(if self.record.last.is_none() { Reason::New } else { Reason::NewVersion });
        };
        let follows_lookups = *self.intent == Intent::Load
            || observed.reloads_on_lookup_change
            || last.outcome == RecordedOutcome::Rejected;
        match last.outcome {
            RecordedOutcome::Removed | RecordedOutcome::Unloaded | RecordedOutcome::Moved => Some(Reason::NewVersion),
            _ if observed.has_table_changed => Some(Reason::TableChanged),
            _ if observed.have_lookups_changed && follows_lookups => Some(Reason::LookupChanged),
            RecordedOutcome::Rejected => Some(Reason::RejectionInDoubt),
            RecordedOutcome::Duplicate if observed.has_lost_original || observed.loads_copies => {
                Some(Reason::OriginalChanged)
            }
            RecordedOutcome::Duplicate if observed.is_original_gone && *self.intent != Intent::Created => {
                Some(Reason::Moved)
            }
            RecordedOutcome::Duplicate | RecordedOutcome::Loaded | RecordedOutcome::Superseded => None,
        }
    }

    fn needs_index(&self) -> bool {
        *self.intent == Intent::Load
            && !self.observed.loads_copies
            && self.record.holding.is_none()
            && !self.record.outputs.is_empty()
    }
}

impl Action {
    pub fn writes(self) -> bool {
        matches!(self, Self::Convert(_) | Self::Rewrite | Self::Index | Self::Remove(_))
    }
}

impl Reason {
    pub fn describe(self) -> &'static str {
        match self {
            Self::New => "it was never loaded",
            Self::NewVersion => "another version is there now",
            Self::CutShort => "its last load was cut short, or its record is lost",
            Self::TableChanged => "the table has changed since",
            Self::LookupChanged => "a lookup has changed since",
            Self::OriginalChanged => "the file that it was a copy of no longer stands for it",
            Self::Moved => "it has moved here from a key that is gone",
            Self::RejectionInDoubt => "it was rejected, but may load now",
            Self::Restored => "the rows that displaced its own have gone",
            Self::Forced => "--force",
        }
    }
}

impl Refusal {
    pub fn error(self) -> Error {
        let gone = |rest| Error::service(format!("the object is gone, and {rest}"));
        match self {
            Self::Unknown => Error::usage("there is no such source, and the table has no rows from it"),
            Self::GoneAndCutShort => gone("its last load was cut short; upload it again, or run `hivedrop unload`"),
            Self::GoneAndRejected => {
                gone("its last version was rejected; upload a corrected one, or run `hivedrop unload`")
            }
            Self::GoneAndNeverLoaded => gone("was never loaded; upload it again if its rows are wanted"),
            Self::Compacted => Error::usage(
                "its earlier files have given way to files that hivedrop did not write, so those may hold its rows; \
                 take its rows out of them, then run `hivedrop load` or `unload` on it with --force",
            ),
            Self::MayBeHeld => Error::usage(
                "the table has files that may already hold its rows, from another writer or from a source that has moved; \
                 set hivedrop.start to leave out older objects, or run `hivedrop load --force` on it if its rows are really new",
            ),
        }
    }
}

//! All that the planner is told of a change. The executor adds to it whatever the planner asks for.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use jiff::Timestamp;
use tokio::time::Instant;

use super::{
    contest::{Contest, KeyedRow},
    decide::{Action, Intent},
    source_facts::{Reason, SourceFacts},
    winners::Winners,
};
use crate::{
    convert::Conversion,
    error::Error,
    ledger::{ContentHolders, Marker, Record, RecordedOutcome, Stored, Upload},
    memory::Blob,
    partition::Partition,
    report::HoldCause,
    row_keys::{KeySet, KeyValues},
    store::{Object, Version},
    table::{Arrival, Place, Rank, Uri},
    target::{Holding, OutputFile, naming::source_hash},
};

/// A request to look at one source.
#[derive(Clone, Debug)]
pub struct Request {
    pub source: Uri,
    pub intent: Intent,
    /// No answer may rest on a table definition read before this.
    pub asked: Instant,
    /// The keys of files that the source may have, whatever its record says.
    pub seen_files: Vec<String>,
    /// Whether an earlier attempt lost its lease, so that its files may be mixed with another's.
    pub has_lost_lease: bool,
    /// Whether an earlier attempt met a rival, so that it needs the table's lease.
    pub has_rival: bool,
    /// What a survey of the whole table found, which an event goes without.
    pub may_be_in_other_files: Option<bool>,
    pub may_retype: Arc<BTreeSet<Partition>>,
    /// Whether it is part of a load of the whole table that changes its write mode.
    pub changes_mode: bool,
    /// What its event tells.
    pub upload: Option<Upload>,
}

impl Request {
    pub fn new(source: Uri, intent: Intent, asked: Instant) -> Self {
        Self {
            source,
            intent,
            asked,
            seen_files: Vec::new(),
            has_lost_lease: false,
            has_rival: false,
            may_be_in_other_files: None,
            may_retype: Arc::default(),
            changes_mode: false,
            upload: None,
        }
    }
}

#[derive(Default)]
pub struct Facts {
    /// The sources that were asked for, then the rivals that the change turned out to concern.
    pub members: Vec<Member>,
    /// How many were asked for.
    pub requested: usize,
    /// The members' numbers, by their hashes.
    pub numbers: HashMap<String, usize>,
    pub now: Timestamp,
    /// The stamp of the table's lookups.
    pub lookups: Option<String>,
    pub marker: Marker,
    /// Present under the table's lease: the sources that it lists as unfinished.
    pub unfinished: Option<BTreeSet<Uri>>,

    /// By content, under `append`.
    pub holders: BTreeMap<String, Stored<ContentHolders>>,
    /// All of the table's, by their hashes.
    pub records: Option<BTreeMap<String, Stored<Record>>>,
    /// What the table has in the slots that have been `listed`.
    pub holdings: Vec<Holding>,
    pub listed: BTreeSet<Partition>,
    /// By their names, those that the members bring new parts to.
    pub batches: BTreeMap<String, BatchListing>,
    /// Under `upsert`.
    pub contest: Option<Contest>,
}

impl Facts {
    pub fn member(&self, hash: &str) -> Option<&Member> {
        self.numbers.get(hash).map(|number| &self.members[*number])
    }

    pub fn number_of(&self, source: &Uri) -> Option<usize> {
        self.numbers.get(&source_hash(source)).copied()
    }

    pub fn numbered(&self) -> impl Iterator<Item = (usize, &Member)> + Clone {
        self.members.iter().enumerate()
    }

    pub fn is_forced(&self) -> bool {
        self.members.iter().any(|member| member.request.intent.is_forced() || member.approves(HoldCause::Unrestorable))
    }

    /// As far as the table or the records tell.
    pub fn rows_of(&self, holding: &Holding) -> u64 {
        let recorded = || {
            let outputs = &self.records.as_ref()?.get(holding.owner.as_ref()?)?.value.outputs;
            // They are written in the order of their keys, unless a load was cut short.
            outputs.get(outputs.binary_search_by(|output| output.key.cmp(&holding.key)).ok()?)?.rows
        };
        holding.rows().or_else(recorded).unwrap_or(0)
    }

    pub fn deliveries(&self) -> impl Iterator<Item = (usize, &Member)> + Clone {
        self.numbered().filter(|(_, member)| member.is_delivery())
    }

    pub fn apply(&mut self, ruling: Ruling) {
        match ruling {
            Ruling::Hold(holds) => {
                // What was read to fill a gap that the held files would have left is not needed now.
                self.members.iter_mut().filter(|member| !member.action.writes()).for_each(|member| member.read = None);
                for (number, cause, error) in holds {
                    let member = &mut self.members[number];
                    let earlier = member.source.held_for().iter().copied().filter(|earlier| *earlier != cause);
                    let held_for = earlier.chain([cause]).collect();
                    let conversion = Conversion { error: Some(error), ..Conversion::default() };
                    member.read = Some(Read { conversion, held_for, ..Read::default() });
                }
            }
            Ruling::Place(places) => {
                for (number, place) in places {
                    let member = &mut self.members[number];
                    if member.record().place != place {
                        (member.source.stored.value.place, self.contest) = (place, None);
                    }
                    member.is_placed = true;
                }
            }
            Ruling::Retire(retired) => {
                for (number, member) in self.members.iter_mut().enumerate() {
                    member.action = member.action_unless_retired.take().unwrap_or(member.action);
                    if let Some(outcome) = retired.get(&number) {
                        member.action_unless_retired =
                            Some(std::mem::replace(&mut member.action, Action::Remove(*outcome)));
                    }
                }
            }
        }
    }
}

/// What the planner has decided about members on its way to a plan, by their numbers.
pub enum Ruling {
    Hold(Vec<(usize, HoldCause, Error)>),
    Place(Vec<(usize, Place)>),
    /// All the sources that are gone, and whose rows are to go because a delivery takes their place.
    Retire(BTreeMap<usize, RecordedOutcome>),
}

/// What a batch's folder holds.
#[derive(Default)]
pub struct BatchListing {
    pub parts: Vec<Object>,
    pub markers: Vec<Object>,
    /// The parts that its manifest lists, if it has one.
    pub manifest: Option<BTreeSet<Uri>>,
}

/// One source in a change.
pub struct Member {
    pub request: Request,
    pub source: SourceFacts,
    pub action: Action,
    pub action_unless_retired: Option<Action>,
    /// Whether its order among its rivals has been judged.
    pub is_placed: bool,
    pub read: Option<Read>,
    /// Its record, once the change has written that.
    pub written: Option<Stored<Record>>,
}

impl Member {
    pub fn record(&self) -> &Record {
        self.source.record()
    }

    /// Its record as the change has left it.
    pub fn stored_now(&mut self) -> &mut Stored<Record> {
        self.written.as_mut().unwrap_or(&mut self.source.stored)
    }

    /// Whether it is an event that needs nothing done.
    pub fn is_settled(&self) -> bool {
        let is_known = self.source.stored.exists() || matches!(self.action, Action::Skip(_));
        is_known && self.request.intent.is_event() && !self.action.writes()
    }

    /// Whether it brings a version that the table has never taken, and is not turned away so far. Only those are ever held.
    pub fn is_delivery(&self) -> bool {
        let (source, record) = (&self.source, self.record());
        let was_taken = record.published.as_ref() == source.presence.version()
            || source.last_of_this_version().is_some_and(|last| !last.outcome.is_turned_away())
            || (record.last.is_none() && !self.request.seen_files.is_empty());
        matches!(self.action, Action::Convert(_))
            && !was_taken
            && self.read.as_ref().is_none_or(|read| read.conversion.error.is_none())
    }

    /// Whether it is a delivery with no place among the others yet. A load that was cut short has recorded its place.
    pub fn is_newcomer(&self) -> bool {
        self.is_delivery() && !self.record().has_claim() && !self.record().incomplete
    }

    pub fn needs_place(&self) -> bool {
        self.is_newcomer() && !self.is_placed
    }

    /// If it is a correction, the version that it corrects.
    pub fn corrected(&self) -> Option<Arrival> {
        let earlier = self.record().published.as_ref().filter(|_| self.is_delivery() && self.record().has_claim())?;
        Some(Arrival { modified: earlier.modified, ..self.source.arrival() })
    }

    pub fn approves(&self, cause: HoldCause) -> bool {
        self.request.intent == Intent::Approve && self.source.held_for().contains(&cause)
    }

    /// Why this change holds it, if it does.
    pub fn hold(&self) -> Option<(HoldCause, &Error)> {
        let read = self.read.as_ref()?;
        read.held_for.last().copied().zip(read.conversion.error.as_ref())
    }

    /// The version before this one, if both are held as new deliveries under an old name.
    pub fn held_version_overwritten(&self) -> Option<&Version> {
        let (cause, last) = (HoldCause::SameName, self.record().last.as_ref()?);
        let are_both_held =
            self.hold()?.0 == cause && last.outcome == RecordedOutcome::Held && last.held_for.contains(&cause);
        let present = self.source.presence.version()?;
        last.version.as_ref().filter(|version| are_both_held && version.etag != present.etag)
    }

    /// What was read of it, if that is its rows.
    pub fn rows(&self) -> Option<&Read> {
        let is_rows = !matches!(self.action, Action::Rewrite | Action::Index);
        self.read.as_ref().filter(|read| is_rows && read.conversion.error.is_none())
    }

    /// Whether it would give the rows that its record tells of.
    pub fn can_be_read_again(&self) -> bool {
        let is_loaded = matches!(self.record().outcome(), Some(RecordedOutcome::Loaded | RecordedOutcome::Superseded));
        self.action == Action::Keep && is_loaded && self.source.is_present() && !self.record().is_edited
    }

    /// Why it is read: for its own sake, or else because rows of it must come back.
    pub fn reason(&self) -> Reason {
        match self.action {
            Action::Convert(reason) => reason,
            _ if self.record().copied_content().is_some() => Reason::OriginalChanged,
            _ => Reason::Restored,
        }
    }
}

/// Which of a source's rows are to be written.
#[derive(Clone)]
pub enum Wanted {
    All,
    /// Those of the partitions that a source of this rank would win.
    Winnable(Arc<Winners>, Option<Rank>),
    /// Every row that is no deletion, and of these keys if any are given. Their keys are noted.
    Keyed(Option<Arc<KeySet>>),
    /// Exactly these, in the order of their rows.
    Exactly(Arc<[KeyedRow]>),
}

/// What came of reading a source, or its own files, or of only hashing it.
#[derive(Default)]
pub struct Read {
    /// Its outputs are staged. Its error, if it has one, is the file's fault, or says why it is held.
    pub conversion: Conversion,
    /// As in its record.
    pub held_for: Vec<HoldCause>,
    pub digest: Option<String>,
    pub fields: Vec<String>,
    pub sample: Vec<u64>,
    /// Whether it was searched for the rows in its record's sample, and has none of them.
    pub has_nothing_in_common: bool,
    /// Stands for the source's bytes and its key's values. Absent if copies of it need not be recognised.
    pub content: Option<String>,
    /// The outputs that it would have if no source were newer.
    pub claims: Vec<OutputFile>,
    pub keys: NotedKeys,
    /// Whether it ended before the download's checksum could be compared.
    pub is_unverified: bool,
    /// The conversion's JSON lines, if it has any. Many loads may be holding theirs.
    pub rejects: Option<Blob>,
    /// A dry run reads nothing, and takes a source to give what it gave last time.
    pub is_assumed: bool,
    /// Whether it was read again for `Wanted::Exactly`.
    pub is_second_pass: bool,
}

#[derive(Default)]
pub struct NotedKeys {
    /// How many rows were wanted, whether or not there was the memory to keep them in `rows`.
    pub count: usize,
    /// If there was not: how many all the files that were read with it had by then.
    pub overflowed_at: Option<usize>,
    /// The last of each key, in the order of their keys.
    pub rows: Vec<KeyedRow>,
    pub values: KeyValues,
    /// Under `order_by`, each row's value, by its number.
    pub orders: Vec<i64>,
}

impl NotedKeys {
    pub fn order_of(&self, row: KeyedRow) -> i64 {
        row.order_in(&self.orders)
    }
}

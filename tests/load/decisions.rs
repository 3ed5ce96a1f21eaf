//! `decide`, on every combination of what it can be told.

use crate::{
    error::Error,
    load::{
        decide::{Action, Files, Intent, Observed, Presence, Reason, decide},
        ledger::{
            Holding, LastLoad, LedgerRecord, PROGRAM,
            RecordedOutcome::{self, *},
        },
    },
    store::Version,
    table::{Exclusion, OnDelete},
    target::OutputFile,
};

fn version(etag: &str) -> Version {
    Version { etag: etag.into(), modified: jiff::Timestamp::UNIX_EPOCH, size: 1 }
}

/// Its last load saw the version `last`.
fn record(outcome: Option<RecordedOutcome>, incomplete: bool, is_from_this_program: bool) -> LedgerRecord {
    let last = outcome.map(|outcome| LastLoad {
        outcome,
        version: Some(version("last")),
        fingerprint: String::new(),
        rows_stamp: None,
        lookups: None,
        program: is_from_this_program.then(|| PROGRAM.into()),
        is_unverified: false,
        is_by_event: false,
        finished: jiff::Timestamp::UNIX_EPOCH,
        counts: Default::default(),
        ignored_columns: Vec::new(),
        error: (outcome == Rejected).then(|| Error::data("bad")),
    });
    let mut record = LedgerRecord { incomplete, last, ..LedgerRecord::default() };
    if let Some(Loaded | Rejected) = outcome {
        record.published = Some(version(if outcome == Some(Loaded) { "last" } else { "earlier" }));
        record.outputs = vec![OutputFile::at("file".into())];
        record.holding = is_from_this_program.then(|| Holding { content: String::new(), publication: "held".into() });
    }
    record
}

fn every_record() -> Vec<Option<LedgerRecord>> {
    let mut records = vec![None];
    for outcome in [None].into_iter().chain([Loaded, Duplicate, Rejected, Removed, Unloaded, Moved].map(Some)) {
        records.extend((0..4).map(|bits| Some(record(outcome, bits & 1 != 0, bits & 2 != 0))));
    }
    records
}

fn every_observation() -> Vec<Observed> {
    let mut all = Vec::new();
    for source in [
        Presence::Present(version("last")),
        Presence::Present(version("new")),
        Presence::Gone,
        Presence::Excluded(Exclusion::NoMatch, None),
        Presence::Excluded(Exclusion::BeforeStart, Some(version("last"))),
    ] {
        for files in [Files::AsRecorded, Files::Missing, Files::Compacted, Files::Unlisted] {
            all.extend((0..512_u16).map(|bits| {
                let is_set = |bit: u8| bits >> bit & 1 != 0;
                Observed {
                    source: source.clone(),
                    files,
                    has_table_changed: is_set(0),
                    have_lookups_changed: is_set(1),
                    have_types_changed: is_set(2),
                    has_lost_original: is_set(3),
                    is_original_gone: is_set(8),
                    may_be_held: is_set(4),
                    on_delete: if is_set(5) { OnDelete::Remove } else { OnDelete::Keep },
                    reloads_on_lookup_change: is_set(6),
                    loads_copies: is_set(7),
                    may_rewrite: true,
                }
            }));
        }
    }
    all
}

/// The promises of `docs/guarantee.md`, each with whether this decision keeps it.
fn promises(record: Option<&LedgerRecord>, observed: &Observed, intent: &Intent) -> [(&'static str, bool); 11] {
    let action = decide(record, observed, intent);
    let last = record.and_then(|record| record.last.as_ref());
    let outcome = last.map(|last| last.outcome);
    let is_present = matches!(observed.source, Presence::Present(_));
    let is_same_version = last.is_some_and(|last| last.version.as_ref() == observed.source.version());
    let is_cut_short = record.is_some_and(|record| record.incomplete) || observed.files == Files::Unlisted;
    let converts = matches!(action, Action::Convert(_));
    let removes = matches!(action, Action::Remove(_));
    let is_loading = !matches!(intent, Intent::Unload { .. } | Intent::Release(_));
    let is_whole_and_loaded = outcome == Some(Loaded) && is_same_version && !is_cut_short;
    let is_compacted = observed.files == Files::Compacted;
    let may_remove = match intent {
        Intent::Unload { .. } => true,
        Intent::Release(publication) => publication == "held" && record.is_some_and(|record| record.holding.is_some()),
        Intent::Deleted if observed.source == Presence::Gone && observed.on_delete == OnDelete::Remove => true,
        _ => outcome == Some(Unloaded) && is_cut_short,
    };
    let when = |condition: bool, consequence: bool| !condition || consequence;
    [
        ("only a source is read", when(converts || action == Action::Index, is_present)),
        ("rows go only when that is asked for", when(removes, may_remove)),
        (
            "a new version is never passed over",
            when(is_loading && is_present && !is_same_version, converts || matches!(action, Action::Refuse(_))),
        ),
        (
            "a repeated event writes nothing",
            when(
                intent.is_event()
                    && is_whole_and_loaded
                    && !observed.has_table_changed
                    && !observed.have_lookups_changed,
                !action.writes(),
            ),
        ),
        (
            "load leaves nothing cut short unsaid",
            when(
                *intent == Intent::Load && is_cut_short && !is_compacted,
                !matches!(action, Action::Keep | Action::Index),
            ),
        ),
        (
            "compacted rows are not written again unasked",
            when(is_compacted && !intent.is_forced(), !converts && action != Action::Rewrite),
        ),
        (
            "rows that others may hold are not written unasked",
            when(observed.may_be_held && !intent.is_forced(), action != Action::Convert(Reason::New)),
        ),
        (
            "an unloaded version stays out unless it is named",
            when(outcome == Some(Unloaded) && is_same_version && converts, *intent == Intent::Force { is_named: true }),
        ),
        (
            "only this program's rejection of the same thing is replayed",
            when(
                action == Action::Replay,
                outcome == Some(Rejected)
                    && is_same_version
                    && !observed.has_table_changed
                    && last.is_some_and(|last| last.program.is_some()),
            ),
        ),
        (
            "an event neither rewrites nor indexes",
            when(intent.is_event(), !matches!(action, Action::Rewrite | Action::Index)),
        ),
        (
            "whatever an event would convert, load takes up",
            when(
                intent.is_event() && converts,
                matches!(decide(record, observed, &Intent::Load), Action::Convert(_) | Action::Rewrite),
            ),
        ),
    ]
}

#[test]
fn every_decision_keeps_every_promise() {
    let mut intents = vec![Intent::Created, Intent::Deleted, Intent::DependencyChanged, Intent::Load];
    intents.extend(["held", "other"].map(|publication| Intent::Release(publication.into())));
    intents.extend(
        [false, true]
            .into_iter()
            .flat_map(|flag| [Intent::Force { is_named: flag }, Intent::Unload { is_forced: flag }]),
    );
    let observations = every_observation();
    for record in every_record() {
        for (observed, intent) in
            observations.iter().flat_map(|observed| intents.iter().map(move |intent| (observed, intent)))
        {
            for (promise, is_kept) in promises(record.as_ref(), observed, intent) {
                assert!(is_kept, "{promise}: {intent:?}, {observed:?}, {record:?}");
            }
        }
    }
}

//! One history of a table with a write mode, or of an Iceberg table beside a compactor.
//!
//! No source expires, and a bad file never replaces a good one, so that exactly one table is right at the end.

use std::{cell::RefCell, rc::Rc, sync::Arc, time::Duration};

use fastrand::Rng;
use parking_lot::Mutex;
use tokio::{
    task::spawn_local,
    time::{Instant, sleep},
};

use super::{
    chance::{Chance, Trouble, play},
    modes::{Mode, NAMES, Row, Setting, Source},
};
use crate::{
    load::{Change, Deadline, backfill::Command, decide::Refusal, ledger::LedgerRecord, status::State},
    report::{Outcome, Report},
    tests::support::{
        client::Sabotage,
        iceberg::Snapshot,
        lake::{Lake, command, service, source},
    },
};

#[derive(Clone, Debug)]
enum Work {
    /// Several, as in a queue's batch.
    Events(Vec<(usize, Change)>),
    Unload(usize),
    Load,
    Compact,
}

struct History {
    lake: Lake,
    setting: Setting,
    chance: Arc<Mutex<Chance>>,
    sabotage: Option<Sabotage>,
    sources: RefCell<[Option<Source>; 4]>,
    /// These are never uploaded again.
    unloaded: RefCell<Vec<usize>>,
    /// Those that have had a good version, which a bad one would leave in the table.
    were_good: RefCell<Vec<usize>>,
    failed: RefCell<Vec<Work>>,
}

impl History {
    fn note(&self, what: String) {
        self.chance.lock().note(what);
    }

    async fn work(self: Rc<Self>, work: Work, delay: Duration) {
        sleep(delay).await;
        let client = Chance::client(&self.chance, &self.lake.world, self.sabotage);
        self.note(format!("{work:?} starts"));
        let run =
            async |kind, scope| client.run(Box::pin(command(Arc::clone(&client), kind, scope, false))).await?.ok();
        let reports: Option<Vec<Report>> = match &work {
            Work::Events(events) => {
                let (service, deadline) = (service(Arc::clone(&client)), Deadline::within(Duration::from_secs(900)));
                let handle = async |(name, change): &(usize, Change)| {
                    service.handle(&source(NAMES[*name]), *change, Instant::now(), &deadline).await
                };
                client.run(futures::future::join_all(events.iter().map(handle))).await.map(|reports| reports.concat())
            }
            Work::Unload(name) => run(Command::Unload, Some(NAMES[*name])).await,
            Work::Load => run(Command::Load, None).await,
            Work::Compact => {
                let snapshot = Snapshot::current(&self.lake.world.lock());
                sleep(Duration::from_millis(fastrand::u64(..500))).await;
                snapshot.compact(&self.lake.world).await;
                Some(Vec::new())
            }
        };
        let told = reports
            .iter()
            .flatten()
            .map(|report| (&report.source, report.outcome, report.error.as_ref().map(|error| &error.message)));
        self.note(format!("{work:?} ends: {:?}", told.collect::<Vec<_>>()));
        // No retry can help an event whose object was deleted before its first load.
        let is_done = |report: &Report| {
            report.outcome != Outcome::Failed || report.error == Some(Refusal::GoneAndNeverLoaded.error())
        };
        if !reports.is_some_and(|reports| reports.iter().all(is_done)) {
            self.failed.borrow_mut().push(work);
        }
    }

    fn upload(&self, script: &mut Rng, name: usize) -> (usize, Change) {
        let is_bad = script.u8(..6) == 0 && !self.were_good.borrow().contains(&name);
        let mut row = |_| Row {
            key: script.u8(..4),
            value: script.u32(..),
            partition: script.u8(..3),
            is_deletion: self.setting.mode == Mode::Upsert && script.u8(..4) == 0,
        };
        let rows = (!is_bad).then(|| (0..fastrand::usize(1..4)).map(&mut row).collect());
        self.were_good.borrow_mut().extend((!is_bad).then_some(name));
        let mut new = Source { name, second: 0, rows };
        let mut world = self.lake.world.lock();
        world.write(&source(NAMES[name]), new.text(self.setting.mode).into());
        new.second = world.objects[&source(NAMES[name])].1.modified.as_second();
        self.note(format!("{new:?}"));
        self.sources.borrow_mut()[name] = Some(new);
        (name, Change::Created)
    }

    fn step(&self, script: &mut Rng) -> Work {
        let mut free = Vec::from_iter((0..NAMES.len()).filter(|name| !self.unloaded.borrow().contains(name)));
        script.shuffle(&mut free);
        let Some(&name) = free.first() else { return Work::Load };
        let exists = self.sources.borrow()[name].is_some();
        match script.u8(..16) {
            0 | 1 if exists => {
                self.lake.delete(&source(NAMES[name]));
                self.sources.borrow_mut()[name] = None;
                self.note(format!("{name} is deleted"));
                Work::Events(vec![(name, Change::Deleted)])
            }
            2 | 3 if exists => {
                self.unloaded.borrow_mut().push(name);
                self.sources.borrow_mut()[name] = None;
                Work::Unload(name)
            }
            4 => Work::Load,
            5..8 if self.setting.is_iceberg => Work::Compact,
            8..10 => Work::Events(free.iter().take(3).map(|name| self.upload(script, *name)).collect()),
            _ => Work::Events(vec![self.upload(script, name)]),
        }
    }

    /// Whether `status` has nothing to say but that bad files are bad, and that some were deleted before they could load.
    async fn check(&self) -> Result<bool, String> {
        let entries = Box::pin(self.lake.status()).await;
        let is_gone = |uri| !self.lake.world.lock().objects.contains_key(uri);
        let troubled: Vec<_> = entries
            .iter()
            .filter(|entry| entry.state.needs_attention() && entry.state != State::Rejected)
            .filter(|entry| !(entry.state == State::NeverLoaded && is_gone(&entry.uri)))
            .map(|entry| (&entry.uri.key, entry.state, &entry.note))
            .collect();
        self.note(format!("status: {troubled:?}"));
        let sources = self.sources.borrow();
        let (rows, right) = (self.lake.query()?, self.setting.table(&sources.iter().flatten().collect::<Vec<_>>()));
        // Nothing but the failed work itself knows that a source was to be removed.
        let removes = |work: &Work| {
            matches!(work, Work::Unload(_))
                || matches!(work, Work::Events(events) if events.iter().any(|(_, change)| *change == Change::Deleted))
        };
        let failed = self.failed.borrow();
        if troubled.is_empty() && !failed.iter().any(removes) && rows != right {
            return Err(format!("status is clean, but the table holds {rows:?}, not {right:?}"));
        } else if failed.is_empty() && !self.chance.lock().has_paused && !troubled.is_empty() {
            return Err("no failure was reported, but status is not clean".into());
        }
        Ok(troubled.is_empty())
    }

    /// As `status` advises. A first load can record itself just after the delete event has found nothing to remove.
    async fn unload_gone_and_cut_short(self: &Rc<Self>) {
        let is_retried = |name| {
            let deletes =
                |work: &Work| matches!(work, Work::Events(events) if events.contains(&(name, Change::Deleted)));
            self.failed.borrow().iter().any(deletes)
        };
        for (name, key) in NAMES.iter().enumerate() {
            let is_gone = !self.lake.world.lock().objects.contains_key(&source(key));
            let is_first_load = |record: LedgerRecord| record.last.is_none() && (record.incomplete || record.leased);
            if is_gone && !is_retried(name) && self.lake.record(key).is_some_and(is_first_load) {
                Box::pin(Rc::clone(self).work(Work::Unload(name), Duration::ZERO)).await;
            }
        }
    }

    async fn play(self: &Rc<Self>, script: &mut Rng) -> Result<(), String> {
        let mut workers = Vec::new();
        for _ in 0..script.usize(2..=8) {
            let work = self.step(script);
            for _ in 0..if script.u8(..4) == 0 { 2 } else { 1 } {
                let longest = script.choice([50, 50, 3000, 90_000]).unwrap();
                workers.push(spawn_local(
                    Rc::clone(self).work(work.clone(), Duration::from_millis(script.u64(..longest))),
                ));
            }
            let longest = script.choice([300, 3000, 10_000, 100_000]).unwrap();
            sleep(Duration::from_millis(script.u64(..longest))).await;
        }
        futures::future::try_join_all(workers).await.unwrap();
        sleep(Duration::from_secs(20)).await;
        self.check().await?;

        // A removal that needs a source which was deleted meanwhile succeeds once that deletion has been retried.
        self.chance.lock().trouble = Trouble::Random(0);
        for _ in 0..NAMES.len() {
            for work in self.failed.take() {
                Box::pin(Rc::clone(self).work(work, Duration::ZERO)).await;
            }
            self.unload_gone_and_cut_short().await;
        }
        if !self.check().await? {
            Box::pin(Rc::clone(self).work(Work::Load, Duration::ZERO)).await;
        }
        if self.check().await? && self.failed.borrow().is_empty() {
            Ok(())
        } else {
            Err("retries and `load` do not put it right".into())
        }
    }
}

pub fn run(seed: u64, mode: Mode, trouble: Trouble, sabotage: Option<Sabotage>) -> Result<(), String> {
    play(seed, async {
        let mut script = Rng::with_seed(seed);
        let is_iceberg = script.bool() || matches!(mode, Mode::Append | Mode::Upsert);
        let is_ranked = mode != Mode::Append;
        let setting = Setting {
            mode,
            is_iceberg,
            has_batches: is_ranked && script.u8(..3) == 0,
            is_by_time: is_ranked && script.u8(..3) == 0,
        };
        let lake = if is_iceberg {
            Lake::iceberg("id int, n bigint, p int) PARTITIONED BY (p", &setting.properties()).await
        } else {
            Lake::of("id int, n bigint) PARTITIONED BY (p int", &setting.properties())
        };
        let history = Rc::new(History {
            lake,
            setting,
            chance: Chance::shared(script.fork(), trouble),
            sabotage,
            sources: RefCell::default(),
            unloaded: RefCell::default(),
            were_good: RefCell::default(),
            failed: RefCell::default(),
        });
        let played = Box::pin(history.play(&mut script)).await;
        played.map_err(|problem| {
            format!("seed {seed}, {trouble:?}, {setting:?}: {problem}\n{}", history.chance.lock().log.join("\n"))
        })
    })
}

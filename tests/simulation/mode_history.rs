//! One history of a table in any write mode: two storms of uploads, events and mishaps, with an operator after each.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use fastrand::Rng;
use parking_lot::Mutex;
use tokio::{
    task::spawn_local,
    time::{Instant, sleep},
};

use super::{
    chance::{Chance, Trouble, play},
    failure::Failure,
    modes::{Mode, NAMES, Row, Setting, Source},
    uploads::{Standing, Uploads},
};
use crate::{
    load::{
        Deadline,
        audit::backfill::Command,
        plan::Refusal,
        run::reports::{REST_REFUSED, STILL_CUT_SHORT},
    },
    report::{Outcome, Report},
    route::Change,
    tests::support::{
        client::Sabotage,
        iceberg::Snapshot,
        lake::{Lake, command, service, source},
    },
};

pub const HIVE_COLUMNS: &str = "id int, n bigint) PARTITIONED BY (p int";

#[derive(Clone, Debug)]
pub enum Work {
    /// Several, as in a queue's batch.
    Events(Vec<(usize, Change)>),
    Unload(usize),
    Load {
        is_forced: bool,
    },
    HourlyCheck,
    Compact,
}

impl Work {
    pub fn removes(&self) -> bool {
        match self {
            Self::Events(events) => events.iter().any(|(_, change)| *change == Change::Deleted),
            work => matches!(work, Self::Unload(_)),
        }
    }
}

pub struct History {
    pub lake: Lake,
    pub setting: Cell<Setting>,
    /// That takes a snapshot for each source, and meanwhile the rows follow neither mode.
    pub is_changing_mode: Cell<bool>,
    pub chance: Arc<Mutex<Chance>>,
    sabotage: Option<Sabotage>,
    pub uploads: RefCell<Uploads>,
    /// What failed, and the hourly check if an event was lost.
    pub owed: RefCell<Vec<Work>>,
    /// The messages of the failures since an operator last read them.
    pub complaints: RefCell<Vec<String>>,
}

impl History {
    pub fn note(&self, what: String) {
        self.chance.lock().note(what);
    }

    /// One invocation, or one run of a command.
    pub async fn work(&self, work: Work) -> Vec<Report> {
        self.note(format!("{work:?} starts"));
        let ended = Box::pin(self.attempt(&work)).await;
        let told = ended.iter().flatten().map(|report| (&report.source, report.outcome, why(report)));
        self.note(format!("{work:?} ends: {:?}", told.collect::<Vec<_>>()));
        // No retry can help an event whose object was deleted before its first load.
        let has_failed = |report: &&Report| {
            (report.outcome == Outcome::Failed && report.error != Some(Refusal::GoneAndNeverLoaded.error()))
                || report.outcome == Outcome::Held
        };
        let failures: Vec<&Report> = ended.iter().flatten().filter(has_failed).collect();
        self.complaints.borrow_mut().extend(failures.iter().map(|report| why(report)));
        let is_unfinished = ended.iter().flatten().any(|report| {
            report
                .reason
                .as_ref()
                .is_some_and(|reason| reason.contains(STILL_CUT_SHORT) || reason.contains(REST_REFUSED))
        });
        if ended.iter().flatten().any(|report| report.outcome == Outcome::Waiting) {
            self.owed.borrow_mut().push(Work::HourlyCheck);
        }
        if ended.is_none() || !failures.is_empty() || is_unfinished {
            self.owed.borrow_mut().push(work);
        }
        ended.unwrap_or_default()
    }

    /// `None` if it crashes, or fails as a whole.
    async fn attempt(&self, work: &Work) -> Option<Vec<Report>> {
        let client = Chance::client(&self.chance, &self.lake.world, self.sabotage);
        let (service, deadline) = (service(Arc::clone(&client)), Deadline::within(Duration::from_secs(900)));
        let run = async |kind, scope, is_forced| {
            let ended = client.run(Box::pin(command(Arc::clone(&client), kind, scope, is_forced))).await?;
            ended
                .inspect_err(|error| self.note(error.to_string()))
                .inspect_err(|error| self.complaints.borrow_mut().push(error.to_string()))
                .ok()
        };
        match work {
            Work::Events(events) => {
                let handle = async |(name, change): &(usize, Change)| {
                    service.handle(&source(NAMES[*name]), *change, Instant::now(), &deadline).await
                };
                client.run(futures::future::join_all(events.iter().map(handle))).await.map(|reports| reports.concat())
            }
            Work::Unload(name) => run(Command::Unload, Some(NAMES[*name]), false).await,
            Work::Load { is_forced } => run(Command::Load, None, *is_forced).await,
            Work::HourlyCheck => {
                let checked =
                    client.run(Box::pin(service.check(self.lake.now(), &deadline, |_| ()))).await?.ok()?.pop()?;
                checked.error.is_none().then_some(checked.loads)
            }
            Work::Compact => {
                let snapshot = Snapshot::current(&self.lake.world.lock());
                sleep(Duration::from_millis(fastrand::u64(..500))).await;
                snapshot.compact(&self.lake.world).await;
                Some(Vec::new())
            }
        }
    }

    pub fn upload(&self, script: &mut Rng, name: usize, is_bad: bool) -> (usize, Change) {
        let mut row = |_| Row {
            key: script.u8(..4),
            value: script.u32(..),
            partition: script.u8(..3),
            is_deletion: script.u8(..4) == 0,
        };
        let rows = (!is_bad).then(|| (0..fastrand::usize(1..4)).map(&mut row).collect());
        let new = Source { name, second: self.lake.now().as_second(), rows };
        self.lake.world.lock().write(&source(NAMES[name]), new.text().into());
        self.note(new.to_string());
        self.uploads.borrow_mut().add(self.setting.get(), new);
        (name, Change::Created)
    }

    pub fn stand(&self, name: usize, standing: Standing) {
        self.note(format!("{} is {standing:?}", NAMES[name]));
        self.uploads.borrow_mut().0[name].standing = standing;
    }

    /// Changes the world, and returns the work that follows from that.
    fn step(&self, script: &mut Rng) -> Work {
        let standings = self.uploads.borrow().0.each_ref().map(|sent| sent.standing);
        let mut free = Vec::from_iter((0..NAMES.len()).filter(|name| standings[*name] != Standing::Unloaded));
        script.shuffle(&mut free);
        let Some(&name) = free.first() else { return Work::Load { is_forced: false } };
        let kind = script.u8(..18);
        let mut upload = |name: &usize| {
            let is_bad = script.u8(..7) == 0;
            self.upload(script, *name, is_bad)
        };
        match (kind, standings[name]) {
            (0 | 1, Standing::Present) => {
                self.lake.delete(&source(NAMES[name]));
                self.stand(name, Standing::Absent);
                Work::Events(vec![(name, Change::Deleted)])
            }
            (2 | 3, Standing::Present | Standing::Expired) => {
                self.stand(name, Standing::Unloaded);
                Work::Unload(name)
            }
            (4, _) => Work::Load { is_forced: false },
            (5..8, _) if self.setting.get().is_iceberg => Work::Compact,
            (8..10, _) => Work::Events(free.iter().take(3).map(upload).collect()),
            (10, _) => {
                // Its event is lost, and this check comes too soon to make up for that.
                upload(&name);
                self.owed.borrow_mut().push(Work::HourlyCheck);
                Work::HourlyCheck
            }
            _ => Work::Events(vec![upload(&name)]),
        }
    }

    async fn storm(self: &Rc<Self>, script: &mut Rng) {
        let mut workers = Vec::new();
        for _ in 0..script.usize(1..=6) {
            let work = self.step(script);
            for _ in 0..if script.u8(..4) == 0 { 2 } else { 1 } {
                let longest = script.choice([50, 50, 3000, 90_000]).unwrap();
                let (history, work, delay) = (Rc::clone(self), work.clone(), script.u64(..longest));
                workers.push(spawn_local(async move {
                    sleep(Duration::from_millis(delay)).await;
                    history.work(work).await;
                }));
            }
            let longest = script.choice([300, 3000, 10_000, 100_000]).unwrap();
            sleep(Duration::from_millis(script.u64(..longest))).await;
        }
        futures::future::try_join_all(workers).await.unwrap();
    }

    async fn play(self: &Rc<Self>, script: &mut Rng, trouble: Trouble) -> Result<(), Failure> {
        // The first check starts the watch for lost events.
        self.work(Work::HourlyCheck).await;
        for is_first in [true, false] {
            self.chance.lock().trouble = trouble;
            self.storm(script).await;
            Box::pin(self.settle(script)).await?;
            if is_first {
                Box::pin(self.disrupt(script, trouble)).await?;
            }
        }
        Ok(())
    }
}

/// Without the advice to approve, which names the file itself.
fn why(report: &Report) -> String {
    let hold = report.hold_cause.and(report.reason.as_deref()).and_then(|reason| reason.split('`').next());
    report.error.as_ref().map_or(hold.unwrap_or_default().to_owned(), ToString::to_string)
}

/// Returns how many calls could have gone wrong.
pub fn run(seed: u64, mode: Mode, trouble: Trouble, sabotage: Option<Sabotage>) -> Result<usize, Failure> {
    play(seed, async {
        let mut script = Rng::with_seed(seed);
        let is_iceberg = script.bool() || mode == Mode::Upsert;
        let setting = Setting::random(mode, is_iceberg, &mut script);
        let lake = if is_iceberg {
            Lake::iceberg("id int, n bigint, p int) PARTITIONED BY (p", &setting.properties()).await
        } else {
            Lake::of(HIVE_COLUMNS, &setting.properties())
        };
        let history = Rc::new(History {
            lake,
            setting: setting.into(),
            chance: Chance::shared(script.fork(), Trouble::Random(0)),
            is_changing_mode: false.into(),
            sabotage,
            uploads: RefCell::default(),
            owed: RefCell::default(),
            complaints: RefCell::default(),
        });
        let played = Box::pin(history.play(&mut script, trouble)).await;
        let chance = history.chance.lock();
        let blame =
            |failure: Failure| failure.after(format_args!("seed {seed}, {trouble:?}, {setting:?}"), &chance.log);
        played.map(|()| chance.calls).map_err(blame)
    })
}

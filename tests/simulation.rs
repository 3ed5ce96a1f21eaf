//! The real protocol code on a virtual clock, against seeded histories of uploads, events and mishaps.
//!
//! `HIVEDROP_HISTORIES` sets how many random histories are run. A failure names its seed.

use std::{sync::Arc, time::Duration};

use crate::{
    load::{Change, Deadline},
    report::Outcome,
};
use fastrand::Rng;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

use crate::tests::support::{
    lake::{Lake, service, source},
    memory::{Client, Mishap, Sabotage},
};

const MISHAPS: [Mishap; 6] = [
    Mishap::CrashBefore,
    Mishap::CrashAfter,
    Mishap::ErrorBefore,
    Mishap::ErrorAfter,
    Mishap::Repeated,
    Mishap::LandsLate,
];
/// Versions overlap in their partitions, and with the other file's. One has no rows.
const GOOD: [&str; 4] = ["a1,1 a2,2", "b1,2 b2,3", "c1,4", ""];
const BAD: &str = "x1,1 x2,oops";
const OTHER_FILE: &str = "z1,1 z2,3";
const TIME_LIMIT: Duration = Duration::from_secs(900);

#[derive(Clone, Copy, Debug)]
enum Trouble {
    /// This many calls in a thousand go wrong.
    Random(u32),
    AtCall(usize, Mishap),
}

struct Chance {
    random: Rng,
    trouble: Trouble,
    calls: usize,
}

impl Chance {
    /// Mostly quick, but slow often enough for workers to overtake each other.
    fn delay(&mut self) -> Duration {
        let longest = if self.random.u8(..8) == 0 { 6000 } else { 40 };
        Duration::from_millis(self.random.u64(..longest))
    }

    fn fate(&mut self) -> ([Duration; 2], Option<Mishap>) {
        self.calls += 1;
        let mishap = match self.trouble {
            Trouble::Random(rate) => self.random.choice(MISHAPS).filter(|_| self.random.u32(..1000) < rate),
            Trouble::AtCall(call, mishap) => (call == self.calls).then_some(mishap),
        };
        ([self.delay(), self.delay()], mishap)
    }
}

#[derive(Clone)]
struct History {
    lake: Lake,
    chance: Arc<Mutex<Chance>>,
    sabotage: Option<Sabotage>,
}

impl History {
    /// One invocation, after `delay`. Returns the event again if Lambda would retry it.
    async fn deliver(self, change: Change, delay: Duration) -> Option<(Change, Outcome)> {
        sleep(delay).await;
        let client = Client::new(&self.lake.world, Box::new(move |_| self.chance.lock().fate()), self.sabotage);
        let (service, deadline, source) = (service(Arc::clone(&client)), Deadline::within(TIME_LIMIT), source("f.csv"));
        match timeout(TIME_LIMIT, service.handle(&source, change, Instant::now(), &deadline)).await {
            Ok(reports) if !*client.is_dead.lock() => {
                reports.iter().find(|report| report.error.is_some()).map(|report| (change, report.outcome))
            }
            _ => Some((change, Outcome::Failed)),
        }
    }

    /// `current` is absent if the source is deleted.
    fn check(&self, current: Option<&str>, removes: bool, has_reported_failure: bool) -> Result<(), String> {
        let all = self.lake.rows();
        let rows = all.strip_suffix(OTHER_FILE).ok_or(format!("another file's rows were touched: {all}"))?.trim();
        let record = self.lake.record("f.csv").unwrap_or_default();
        let listed = |key: &str| record.outputs.iter().any(|output| key.ends_with(&output.key));
        if let Some(stray) = self.lake.keys("t/").iter().find(|uri| uri.key.contains("/f-") && !listed(&uri.key)) {
            return Err(format!("{stray} is not listed"));
        }
        let is_right = match current {
            _ if has_reported_failure => GOOD.contains(&rows) || record.incomplete,
            Some(current) => rows == current && !record.incomplete,
            None if removes => rows.is_empty(),
            None => GOOD.contains(&rows),
        };
        if is_right { Ok(()) } else { Err(format!("the table holds {rows:?}, and the source {current:?}")) }
    }

    async fn play(&self, script: &mut Rng, removes: bool) -> Result<(), String> {
        self.lake.drop_file("z.csv", OTHER_FILE).await;
        let mut current = None;
        let mut workers = Vec::new();
        for _ in 0..script.usize(1..=4) {
            current = match script.u8(..10) {
                0 if current.is_some() => None,
                1 => Some(BAD),
                2..6 => script.choice(&GOOD[..2]).copied(),
                _ => script.choice(GOOD),
            };
            current.map_or_else(|| self.lake.delete(&source("f.csv")), |rows| self.lake.upload("f.csv", rows));
            let change = if current.is_some() { Change::Created } else { Change::Deleted };
            for _ in 0..script.usize(1..=2) {
                let longest = script.choice([50, 50, 3000, 90_000]).unwrap();
                workers.push(tokio::task::spawn_local(
                    self.clone().deliver(change, Duration::from_millis(script.u64(..longest))),
                ));
            }
            let longest = script.choice([300, 3000, 10_000, 100_000]).unwrap();
            sleep(Duration::from_millis(script.u64(..longest))).await;
        }
        let failed: Vec<_> = futures::future::join_all(workers).await.into_iter().filter_map(Result::unwrap).collect();
        sleep(Duration::from_secs(20)).await;
        self.check(current, removes, !failed.is_empty())?;

        // Only what reported a failure is sent again, so a false success stays wrong.
        self.chance.lock().trouble = Trouble::Random(0);
        let mut still_failing = Vec::new();
        for (change, _) in failed {
            still_failing.extend(self.clone().deliver(change, Duration::ZERO).await.map(|(_, outcome)| outcome));
        }
        match current {
            Some(BAD) if !still_failing.contains(&Outcome::Rejected) => Err("a bad version went unreported".into()),
            Some(BAD) => self.check(current, removes, true),
            None if !removes => self.check(current, removes, !still_failing.is_empty()),
            _ => self.check(current, removes, false),
        }
    }
}

/// Returns the calls that took effect.
fn run(seed: u64, trouble: Trouble, sabotage: Option<Sabotage>) -> Result<Vec<&'static str>, String> {
    fastrand::seed(seed);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    tokio::task::LocalSet::new().block_on(&runtime, async {
        let mut script = Rng::with_seed(seed);
        let removes = script.bool();
        let lake = Lake::new(&[if removes { "on_delete=remove" } else { "on_delete=keep" }]);
        let history = History {
            lake,
            chance: Arc::new(Mutex::new(Chance { random: script.fork(), trouble, calls: 0 })),
            sabotage,
        };
        history.play(&mut script, removes).await.map_err(|problem| format!("seed {seed}, {trouble:?}: {problem}"))?;
        Ok(history.lake.world.lock().calls.clone())
    })
}

fn trouble_for(seed: u64) -> Trouble {
    Trouble::Random([0, 10, 40, 120][seed as usize % 4])
}

#[test]
fn random_histories_end_right() {
    let histories = std::env::var("HIVEDROP_HISTORIES").map_or(2000, |count| count.parse().unwrap());
    for seed in 0..histories {
        run(seed, trouble_for(seed), None).unwrap();
    }
}

#[test]
fn every_mishap_at_every_call_ends_right() {
    for seed in 0..6 {
        for call in 1..=run(seed, Trouble::Random(0), None).unwrap().len() {
            for mishap in MISHAPS {
                run(seed, Trouble::AtCall(call, mishap), None).unwrap();
            }
        }
    }
}

#[test]
fn a_seed_gives_one_history() {
    for seed in 0..20 {
        assert_eq!(run(seed, trouble_for(seed), None), run(seed, trouble_for(seed), None));
    }
}

#[test]
fn without_the_lease_the_swap_or_the_recheck_some_history_ends_wrong() {
    for sabotage in [Sabotage::Lease, Sabotage::Swap, Sabotage::Recheck] {
        let failure = (0..5000).find_map(|seed| run(seed, trouble_for(seed), Some(sabotage)).err());
        println!("{sabotage:?}: {failure:?}");
        assert!(failure.is_some(), "{sabotage:?} went unnoticed");
    }
}

//! What befalls each call, and the log that a failure prints.

use std::{fmt::Display, sync::Arc, time::Duration};

use fastrand::Rng;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::tests::support::{
    client::{Client, Mishap, Sabotage},
    iceberg::Reader,
    world::Shared,
};

#[derive(Clone, Copy, Debug)]
pub enum Trouble {
    /// This many calls in a thousand go wrong.
    Random(u32),
    AtCall(usize, Mishap),
}

pub struct Chance {
    random: Rng,
    pub trouble: Trouble,
    pub calls: usize,
    pub has_paused: bool,
    began: Instant,
    pub log: Vec<String>,
    pub reader: Reader,
}

impl Chance {
    pub fn shared(random: Rng, trouble: Trouble) -> Arc<Mutex<Self>> {
        Arc::new(Mutex::new(Self {
            random,
            trouble,
            calls: 0,
            has_paused: false,
            began: Instant::now(),
            log: Vec::new(),
            reader: Reader::default(),
        }))
    }

    pub fn note(&mut self, what: impl Display) {
        self.log.push(format!("{:?} {what}", self.began.elapsed()));
    }

    /// A new process.
    pub fn client(chance: &Arc<Mutex<Self>>, world: &Shared, sabotage: Option<Sabotage>) -> Arc<Client> {
        let (chance, watched) = (Arc::clone(chance), Arc::clone(world));
        let fate = move |call, key: &str| {
            let mut chance = chance.lock();
            chance.reader.look(&watched.lock());
            chance.fate(call, key)
        };
        Client::new(world, Box::new(fate), sabotage)
    }

    /// Mostly quick, but slow often enough for workers to overtake each other.
    fn delay(&mut self) -> Duration {
        let longest = if self.random.u8(..12) == 0 { 6000 } else { 40 };
        Duration::from_millis(self.random.u64(..longest))
    }

    fn mishap(&mut self) -> Mishap {
        match self.random.u8(..12) {
            0 => Mishap::CrashBefore,
            1 => Mishap::CrashAfter,
            2 | 3 => Mishap::ErrorBefore,
            4 | 5 => Mishap::ErrorAfter,
            6 => Mishap::Repeated,
            7 => Mishap::BodyCut,
            8 => Mishap::Pause(Duration::from_secs(self.random.u64(61..150))),
            _ => Mishap::LandsLate(Duration::from_millis(self.random.u64(..15_000))),
        }
    }

    fn fate(&mut self, call: &str, key: &str) -> ([Duration; 2], Option<Mishap>) {
        self.calls += 1;
        let mishap = match self.trouble {
            Trouble::Random(rate) => (self.random.u32(..1000) < rate).then(|| self.mishap()),
            Trouble::AtCall(call, mishap) => (call == self.calls).then_some(mishap),
        };
        if let Some(mishap) = mishap {
            self.note(format_args!("  {mishap:?} at {call} {key}"));
        }
        self.has_paused |= matches!(mishap, Some(Mishap::Pause(_)));
        ([self.delay(), self.delay()], mishap)
    }
}

/// On a virtual clock.
pub fn play<T>(seed: u64, history: impl Future<Output = T>) -> T {
    fastrand::seed(seed);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    tokio::task::LocalSet::new().block_on(&runtime, history)
}

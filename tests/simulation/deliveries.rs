//! One history of deliveries, holds, approvals, batches and erasures. Each step is retried through its mishaps until it is done,
//! so exactly one table and one set of held files is right after it.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use fastrand::Rng;
use jiff::{ToSpan, civil::date};
use parking_lot::Mutex;
use tokio::time::sleep;

use super::{
    chance::{Chance, Trouble, play},
    expected::{Delivery, Expected},
    failure::{Failure, Kind},
    mode_history::HIVE_COLUMNS,
    modes::{Mode, Row, Setting, Source},
};
use crate::{
    load::audit::{State, backfill::Command},
    report::{Outcome, Report},
    route::Change,
    tests::support::{
        client::Client,
        iceberg::compact,
        lake::{Lake, command, erase, source},
    },
};

/// The last is free of mishaps.
const ATTEMPTS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Naming {
    YearFirst,
    /// Such files come in their order, and are never corrected.
    DayFirst,
    Batches,
}

struct History {
    lake: Lake,
    is_iceberg: bool,
    naming: Naming,
    trouble: Trouble,
    chance: Arc<Mutex<Chance>>,
    expected: Expected,
    /// By their days.
    held: BTreeMap<u32, Delivery>,
    today: u32,
}

impl History {
    /// Of its file, or of its batch's folder.
    fn name(&self, day: u32) -> String {
        let date = date(2024, 1, 1) + i64::from(day).days();
        match self.naming {
            Naming::YearFirst => format!("{date}.csv"),
            Naming::DayFirst => date.strftime("%d-%m-%Y.csv").to_string(),
            Naming::Batches => format!("{date}/"),
        }
    }

    /// `work` tells whether it is done.
    async fn retry(&self, what: String, work: impl AsyncFn(Arc<Client>) -> bool) -> Result<(), Failure> {
        for attempt in 1..=ATTEMPTS {
            self.chance.lock().trouble = if attempt < ATTEMPTS { self.trouble } else { Trouble::Random(0) };
            self.chance.lock().note(&what);
            let client = Chance::client(&self.chance, &self.lake.world, None);
            let is_done = client.run(Box::pin(work(Arc::clone(&client)))).await;
            sleep(Duration::from_secs(20)).await;
            if is_done == Some(true) {
                return Ok(());
            }
        }
        Kind::Stuck.because(format!("{what} never ends well"))
    }

    fn have_ended_well(&self, reports: &[Report]) -> bool {
        let told = reports.iter().map(|report| (&report.source, report.outcome, &report.reason, &report.error));
        self.chance.lock().note(format_args!("  {:?}", Vec::from_iter(told)));
        reports.iter().all(|report| report.outcome != Outcome::Failed)
    }

    async fn send(&self, name: &str, text: String) -> Result<(), Failure> {
        let what = format!("{name} = {}", text.replace('\n', " "));
        self.lake.world.lock().write(&source(name), text.into());
        self.retry(what, async |client| {
            self.have_ended_well(&self.lake.announce_through(client, name, Change::Created).await)
        })
        .await
    }

    async fn deliver(&mut self, script: &mut Rng) -> Result<(), Failure> {
        self.today += script.u32(10..20);
        let earlier = script.choice(Vec::from_iter(self.expected.taken.keys().copied()));
        let day = match (self.naming, script.u8(..4), earlier) {
            (Naming::YearFirst, 0, Some(corrected)) => corrected,
            (Naming::YearFirst | Naming::Batches, 1, Some(next)) if self.is_free(next - 1) => next - 1,
            _ => self.today,
        };
        let row = |_| Row {
            key: script.u8(..4),
            value: script.u32(..),
            partition: script.u8(..3),
            is_deletion: script.u8(..4) == 0,
        };
        let mut delivery = Delivery { day, rows: (0..fastrand::usize(1..7)).map(row).collect() };
        if self.expected.has_order_by {
            delivery.rows.iter_mut().for_each(|row| row.value %= 8);
        }
        let text = |rows: &[Row]| Source { name: 0, second: 0, rows: Some(rows.to_vec()) }.text();
        let name = self.name(day);
        if self.naming == Naming::Batches {
            for (number, rows) in delivery.rows.chunks(2).enumerate() {
                self.send(&format!("{name}part-{number}.csv"), text(rows)).await?;
                self.check_rows()?;
            }
            self.send(&format!("{name}_SUCCESS"), String::new()).await?;
        } else {
            self.send(&name, text(&delivery.rows)).await?;
        }

        let is_in_doubt =
            self.naming == Naming::DayFirst && self.expected.rivals(&delivery).any(|rival| self.name(rival) > name);
        if !is_in_doubt && !self.expected.would_shrink(&delivery) {
            self.expected.take(&delivery);
            return Ok(());
        }
        let can_wait = self.naming != Naming::DayFirst && !self.expected.taken.contains_key(&day);
        self.held.insert(day, delivery);
        self.check().await?;
        if can_wait { Ok(()) } else { self.approve(day).await }
    }

    fn is_free(&self, day: u32) -> bool {
        !self.expected.taken.contains_key(&day) && !self.held.contains_key(&day)
    }

    /// Once for each cause.
    async fn approve(&mut self, day: u32) -> Result<(), Failure> {
        let name = self.name(day);
        let approve = async |client: Arc<Client>| loop {
            match command(Arc::clone(&client), Command::Approve, Some(&name), false).await {
                Ok(reports) if !self.have_ended_well(&reports) => return false,
                Ok(_) => {}
                Err(error) => return error.message.starts_with("no file is held"),
            }
        };
        self.retry(format!("approve {name}"), approve).await?;
        self.expected.take(&self.held.remove(&day).unwrap());
        Ok(())
    }

    async fn erase(&mut self, script: &mut Rng) -> Result<(), Failure> {
        let (column, value) = if script.bool() { ("id", script.u8(..4)) } else { ("p", script.u8(..3)) };
        let erase = async |client| erase(client, column, &value.to_string(), false).await.is_ok();
        self.retry(format!("erase {column}={value}"), erase).await?;
        let Expected { erased_keys, erased_partitions, .. } = &mut self.expected;
        (if column == "id" { erased_keys } else { erased_partitions }).insert(value);
        Ok(())
    }

    fn check_rows(&self) -> Result<(), Failure> {
        let (found, expected) = (self.lake.query(), self.expected.table());
        if found.as_ref() == Ok(&expected) {
            Ok(())
        } else {
            Kind::WrongRows.because(format!("{found:?}, and not {expected:?}"))
        }
    }

    async fn check(&self) -> Result<(), Failure> {
        self.check_rows()?;
        let mut entries = Box::pin(self.lake.status()).await;
        entries.retain(|entry| entry.state.needs_attention() || entry.state == State::Waiting);
        let folders = Vec::from_iter(self.held.keys().map(|day| source(&self.name(*day))));
        let is_expected = entries
            .iter()
            .all(|entry| entry.state == State::Held && folders.iter().any(|held| entry.uri.is_within(held)));
        if is_expected && folders.iter().all(|held| entries.iter().any(|entry| entry.uri.is_within(held))) {
            return Ok(());
        }
        let told = Vec::from_iter(entries.iter().map(|entry| (&entry.uri.key, entry.state, &entry.note)));
        Kind::Disagreement.because(format!("status says {told:?}, and the days {:?} should be held", self.held.keys()))
    }

    async fn play(&mut self, script: &mut Rng) -> Result<(), Failure> {
        for _ in 0..script.usize(3..8) {
            match (script.u8(..8), script.choice(Vec::from_iter(self.held.keys().copied()))) {
                (0 | 1, Some(day)) => self.approve(day).await?,
                (2, _) if !self.expected.taken.is_empty() => self.erase(script).await?,
                (3, _) if self.is_iceberg => compact(&self.lake.world).await,
                _ => self.deliver(script).await?,
            }
            self.check().await?;
        }
        if self.held.is_empty() {
            Box::pin(self.lake.force(None)).await;
        }
        self.check().await
    }
}

/// Returns how many calls could have gone wrong.
pub fn run(seed: u64, trouble: Trouble) -> Result<usize, Failure> {
    play(seed, async {
        let mut script = Rng::with_seed(seed);
        let mode = script.choice(Mode::ALL).unwrap();
        let (is_iceberg, has_order_by) = (script.bool() || mode == Mode::Upsert, script.bool() && mode == Mode::Upsert);
        let naming = match (script.u8(..3), mode) {
            (0, Mode::ReplaceTable | Mode::ReplacePartitions) => Naming::Batches,
            (1, _) if !has_order_by => Naming::DayFirst,
            _ => Naming::YearFirst,
        };
        let mut properties = Setting { mode, is_iceberg, has_batches: false, is_by_time: false }.properties();
        properties.retain(|property| !property.starts_with("newest_by"));
        properties.extend(["max_shrink=50%"].into_iter().chain(has_order_by.then_some("order_by=n")));
        if naming == Naming::Batches {
            properties.extend(["key_pattern=^(?<batch>[^/]+)/", "complete_when=_SUCCESS"]);
        }
        let lake = if is_iceberg {
            Lake::iceberg("id int, n bigint, p int) PARTITIONED BY (p", &properties).await
        } else {
            Lake::of(HIVE_COLUMNS, &properties)
        };
        let (chance, expected) = (Chance::shared(script.fork(), trouble), Expected::new(mode, has_order_by));
        let mut history =
            History { lake, is_iceberg, naming, trouble, chance, expected, held: BTreeMap::new(), today: 10 };
        let played = Box::pin(history.play(&mut script)).await;
        let chance = history.chance.lock();
        let heading = format_args!("seed {seed}, {trouble:?}, Iceberg {is_iceberg}, {properties:?}");
        played.map(|()| chance.calls).map_err(|failure| failure.after(heading, &chance.log))
    })
}

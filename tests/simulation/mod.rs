//! The real protocol code on a virtual clock, against seeded histories of uploads, events, commands and mishaps.
//!
//! `HIVEDROP_HISTORIES` sets how many random histories are run, and a sixth as many in each mode. A failure names its seed, which `HIVEDROP_SEED` starts from.

mod chance;
mod deliveries;
mod expected;
mod failure;
mod history;
mod mode_history;
mod modes;
mod operator;
mod oracle;
mod scripts;
mod uploads;

use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use chance::Trouble;
use failure::{Failure, Kind};
use history::run;
use modes::Mode;

use super::support::client::{Mishap, Sabotage};

/// A long run goes on after a failure, to find others.
const MAX_FAILURES: usize = 20;

fn trouble_for(seed: u64) -> Trouble {
    Trouble::Random([0, 10, 40, 120][seed as usize % 4])
}

/// Runs one in `share` of `HIVEDROP_HISTORIES`.
fn run_many(share: u64, history: impl Fn(u64) -> Result<usize, Failure> + Sync) {
    let setting = |name, default| std::env::var(name).map_or(default, |number| number.parse().unwrap());
    let first: u64 = setting("HIVEDROP_SEED", 0);
    let seeds = first..first + setting("HIVEDROP_HISTORIES", 1000).div_ceil(share);
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let failures = AtomicUsize::new(0);
    let play = |seed| {
        if let Err(failure) = history(seed) {
            failures.fetch_add(1, Relaxed);
            println!("{failure:?}");
        }
    };
    std::thread::scope(|scope| {
        for thread in 0..threads {
            let seeds = seeds.clone().skip(thread).step_by(threads);
            scope.spawn(|| seeds.take_while(|_| failures.load(Relaxed) < MAX_FAILURES).for_each(play));
        }
    });
    assert_eq!(failures.into_inner(), 0, "histories that ended wrong");
}

#[test]
fn random_histories_end_right() {
    run_many(1, |seed| run(seed, trouble_for(seed), None));
}

#[test]
fn random_histories_end_right_appending() {
    run_many(6, |seed| mode_history::run(seed, Mode::Append, trouble_for(seed), None));
}

#[test]
fn random_histories_end_right_replacing_the_table() {
    run_many(6, |seed| mode_history::run(seed, Mode::ReplaceTable, trouble_for(seed), None));
}

#[test]
fn random_histories_end_right_replacing_partitions() {
    run_many(6, |seed| mode_history::run(seed, Mode::ReplacePartitions, trouble_for(seed), None));
}

#[test]
fn random_histories_end_right_upserting() {
    run_many(6, |seed| mode_history::run(seed, Mode::Upsert, trouble_for(seed), None));
}

#[test]
fn random_histories_end_right_delivering() {
    run_many(12, |seed| deliveries::run(seed, trouble_for(seed)));
}

#[test]
fn every_mishap_at_every_call_ends_right() {
    let mishaps = [
        Mishap::CrashBefore,
        Mishap::CrashAfter,
        Mishap::ErrorBefore,
        Mishap::ErrorAfter,
        Mishap::LandsLate(Duration::from_secs(14)),
        Mishap::Pause(Duration::from_secs(90)),
    ];
    for seed in 0..3 {
        for call in 1..=run(seed, Trouble::Random(0), None).unwrap() {
            for mishap in mishaps {
                run(seed, Trouble::AtCall(call, mishap), None).unwrap();
            }
        }
    }
}

#[test]
fn a_seed_gives_one_history() {
    for seed in 0..20 {
        assert_eq!(run(seed, trouble_for(seed), None), run(seed, trouble_for(seed), None));
        let in_mode = || mode_history::run(seed, Mode::ALL[seed as usize / 5], trouble_for(seed), None);
        assert_eq!(in_mode(), in_mode());
        assert_eq!(deliveries::run(seed, trouble_for(seed)), deliveries::run(seed, trouble_for(seed)));
    }
}

/// Some history must leave wrong rows under `sabotage`, and end right without it.
fn assert_noticed(sabotage: Sabotage, history: impl Fn(u64, Option<Sabotage>) -> Result<usize, Failure>) {
    let has_wrong_rows =
        |seed: &u64| history(*seed, Some(sabotage)).is_err_and(|failure| failure.kind == Kind::WrongRows);
    let seed = (0..20_000).find(has_wrong_rows).unwrap_or_else(|| panic!("{sabotage:?} went unnoticed"));
    println!("{sabotage:?} is noticed at seed {seed}");
    history(seed, None).unwrap();
}

#[test]
fn without_any_one_safeguard_some_history_ends_wrong() {
    for sabotage in [Sabotage::Lease, Sabotage::Swap, Sabotage::Recheck, Sabotage::Holders] {
        assert_noticed(sabotage, |seed, sabotage| run(seed, trouble_for(seed), sabotage));
    }
}

#[test]
fn without_the_version_check_or_the_tables_lease_some_history_ends_wrong() {
    for (mode, sabotage) in [(Mode::Append, Sabotage::TableVersion), (Mode::Upsert, Sabotage::TableLease)] {
        assert_noticed(sabotage, |seed, sabotage| mode_history::run(seed, mode, Trouble::Random(0), sabotage));
    }
}

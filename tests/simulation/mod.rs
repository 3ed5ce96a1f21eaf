//! The real protocol code on a virtual clock, against seeded histories of uploads, events, commands and mishaps.
//!
//! `HIVEDROP_HISTORIES` sets how many random histories are run, and a tenth as many of each other kind. A failure names its seed, which `HIVEDROP_SEED` starts from.

mod chance;
mod history;
mod mode_history;
mod modes;
mod oracle;

use std::time::Duration;

use chance::Trouble;
use history::run;
use modes::Mode;

use super::support::client::{Mishap, Sabotage};

fn trouble_for(seed: u64) -> Trouble {
    Trouble::Random([0, 10, 40, 120][seed as usize % 4])
}

/// Runs `usual` histories, or as many more as `HIVEDROP_HISTORIES` is than 1,000.
fn run_many(usual: u64, history: impl Fn(u64) -> Result<(), String> + Sync) {
    let setting = |name, default| std::env::var(name).map_or(default, |number| number.parse().unwrap());
    let first: u64 = setting("HIVEDROP_SEED", 0);
    let seeds = first..first + (setting("HIVEDROP_HISTORIES", 1000) * usual).div_ceil(1000);
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        for thread in 0..threads {
            let seeds = seeds.clone().skip(thread).step_by(threads);
            scope.spawn(|| seeds.for_each(|seed| history(seed).unwrap_or_else(|problem| panic!("{problem}"))));
        }
    });
}

#[test]
fn random_histories_end_right() {
    run_many(1000, |seed| run(seed, trouble_for(seed), None).map(drop));
}

#[test]
fn random_histories_end_right_in_iceberg() {
    run_many(100, |seed| mode_history::run(seed, Mode::Append, trouble_for(seed), None));
}

#[test]
fn random_histories_end_right_replacing_the_table() {
    run_many(100, |seed| mode_history::run(seed, Mode::ReplaceTable, trouble_for(seed), None));
}

#[test]
fn load_removes_a_file_that_a_paused_load_of_the_winner_put_late() {
    mode_history::run(193, Mode::ReplaceTable, trouble_for(193), None).unwrap();
}

#[test]
fn a_bad_file_that_was_passed_over_in_a_crash_ends_rejected_and_not_incomplete() {
    mode_history::run(789, Mode::ReplaceTable, trouble_for(789), None).unwrap();
}

#[test]
fn random_histories_end_right_replacing_partitions() {
    run_many(100, |seed| mode_history::run(seed, Mode::ReplacePartitions, trouble_for(seed), None));
}

#[test]
fn random_histories_end_right_upserting() {
    run_many(100, |seed| mode_history::run(seed, Mode::Upsert, trouble_for(seed), None));
}

#[test]
fn unload_settles_a_first_load_that_was_cut_short_after_its_delete_event() {
    for (seed, mode) in [(4711, Mode::Append), (6574, Mode::ReplaceTable), (3033, Mode::Upsert)] {
        mode_history::run(seed, mode, trouble_for(seed), None).unwrap();
    }
}

#[test]
fn without_the_version_check_or_the_tables_lease_some_history_ends_wrong() {
    for (mode, sabotage) in [(Mode::Append, Sabotage::TableVersion), (Mode::Upsert, Sabotage::TableLease)] {
        let failure = (0..2000)
            .map(|seed| seed * 4)
            .find_map(|seed| mode_history::run(seed, mode, Trouble::Random(0), Some(sabotage)).err());
        assert!(failure.is_some(), "{sabotage:?} went unnoticed");
    }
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
fn a_move_whose_clearing_up_fails_half_way_is_finished_by_the_retry() {
    run(37_158, trouble_for(37_158), None).unwrap();
}

#[test]
fn a_delete_that_was_cut_short_while_loading_a_restored_version_does_not_end_in_silence() {
    run(475_014, trouble_for(475_014), None).unwrap();
}

#[test]
fn a_seed_gives_one_history() {
    for seed in 0..20 {
        assert_eq!(run(seed, trouble_for(seed), None), run(seed, trouble_for(seed), None));
    }
}

#[test]
fn without_any_one_safeguard_some_history_ends_wrong() {
    for sabotage in [Sabotage::Lease, Sabotage::Swap, Sabotage::Recheck, Sabotage::Holders] {
        let failure = (0..20_000).find_map(|seed| run(seed, trouble_for(seed), Some(sabotage)).err());
        println!("{sabotage:?}: {failure:?}");
        assert!(failure.is_some(), "{sabotage:?} went unnoticed");
    }
}

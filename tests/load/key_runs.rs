//! An upsert's keys in the ledger, the checkpoint, and the side files that nothing refers to.

use std::{collections::BTreeMap, ops::Range, time::Duration};

use fastrand::Rng;
use tokio::time::sleep;

use crate::{
    load::{Deadline, audit::backfill::Command},
    report::Outcome,
    table::Uri,
    tests::support::lake::{Lake, command, message, outcomes, record_uri, source},
};

const UPSERT: [&str; 3] = ["write=upsert", "key=id", "delete_when=Op=D"];

async fn lake() -> Lake {
    Lake::iceberg("id int, p int", &UPSERT).await
}

fn upload(lake: &Lake, name: &str, keys: Range<u32>, value: u32) {
    lake.upload_lines(
        name,
        &format!("Op,id,p {}", Vec::from_iter(keys.map(|key| format!("U,{key},{value}"))).join(" ")),
    );
}

fn stored_keys(lake: &Lake) -> u64 {
    lake.keys("_hivedrop/t/keys/").iter().map(|uri| lake.world.lock().objects[uri].1.size).sum::<u64>() / 16
}

fn rows_by_value(lake: &Lake) -> Vec<(String, usize)> {
    let mut counts = BTreeMap::new();
    lake.query()
        .unwrap()
        .iter()
        .for_each(|row| *counts.entry(row.split_once(',').unwrap().1.to_owned()).or_default() += 1);
    Vec::from_iter(counts)
}

#[tokio::test(start_paused = true)]
async fn through_many_merges_the_table_is_that_of_its_files() {
    let (lake, mut random) = (lake().await, Rng::with_seed(1));
    let mut files: BTreeMap<u32, Vec<(u32, Option<u32>)>> = BTreeMap::new();
    for step in 0..80 {
        let number = random.u32(..30);
        if random.u8(..6) == 0 && files.remove(&number).is_some() {
            lake.unload(&format!("{number}.csv")).await;
        } else {
            let rows = Vec::from_iter(
                (0..random.usize(1..6)).map(|_| (random.u32(..12), (random.u8(..4) > 0).then_some(step))),
            );
            let lines =
                rows.iter().map(|(key, value)| format!("{},{key},{step}", if value.is_some() { "U" } else { "D" }));
            assert_eq!(
                lake.drop_lines(&format!("{number}.csv"), &format!("Op,id,p {}", Vec::from_iter(lines).join(" ")))
                    .await
                    .error,
                None
            );
            files.insert(number, rows);
        }
        let by_key: BTreeMap<u32, Option<u32>> = files.values().flatten().copied().collect();
        let mut expected =
            Vec::from_iter(by_key.iter().filter_map(|(key, value)| Some(format!("{key},{}", (*value)?))));
        expected.sort();
        assert_eq!(lake.query().unwrap(), expected, "step {step}");
        assert!(lake.keys("_hivedrop/t/keys/").len() <= 8);
    }
    assert!(lake.is_clean().await);
}

#[tokio::test(start_paused = true)]
async fn a_run_of_several_segments_is_read_only_where_a_late_file_has_keys() {
    let lake = lake().await;
    upload(&lake, "2.csv", 0..300_000, 2);
    lake.load().await;
    assert_eq!(lake.keys("_hivedrop/t/keys/").len(), 2);
    upload(&lake, "1.csv", 299_990..300_010, 1);
    assert_eq!(lake.load().await[0].counts.rows_written, 10);
    assert!(lake.is_clean().await);
    assert_eq!(lake.unload("2.csv").await.iter().map(|report| report.changes.updated).sum::<u64>(), 10);
    assert_eq!(rows_by_value(&lake), [("1".into(), 20)]);
}

#[tokio::test(start_paused = true)]
async fn the_keys_of_gone_sources_are_dropped_and_never_bring_back_a_wrong_row() {
    let lake = lake().await;
    for day in 1..=7 {
        upload(&lake, &format!("{day}.csv"), 0..4000, day);
        lake.load().await;
    }
    (2..=5).for_each(|day| lake.delete(&source(&format!("{day}.csv"))));
    lake.service().check(lake.now(), &Deadline::none(), |_| ()).await.unwrap();
    // The three that are there, and the newest that is gone.
    assert_eq!(stored_keys(&lake) / 4000, 4);
    assert!(lake.is_clean().await);

    lake.unload("7.csv").await;
    assert!(message(&lake.unload("6.csv").await[0]).contains("s3://lake/in/5.csv, which is gone"));
    assert_eq!(outcomes(&lake.unload("5.csv").await), "removed");
    assert!(message(&lake.unload("6.csv").await[0]).contains("sources older than s3://lake/in/5.csv"));
    assert_eq!(rows_by_value(&lake), [("6".into(), 4000)]);
    command(lake.client(), Command::Unload, Some("6.csv"), true).await.unwrap();
    assert_eq!(rows_by_value(&lake), [("1".into(), 4000)]);
}

#[tokio::test(start_paused = true)]
async fn lost_keys_stop_the_loads_that_need_them() {
    for lost in ["_hivedrop/t/keys.json", "_hivedrop/t/keys/"] {
        let lake = lake().await;
        lake.drop_lines("2.csv", "Op,id,p D,1,2").await;
        lake.keys(lost).iter().for_each(|uri| lake.delete(uri));
        assert!(message(&lake.drop_lines("1.csv", "Op,id,p U,1,1").await).contains("missing or damaged"));
        assert_eq!(lake.rows(), "");
    }
}

#[tokio::test(start_paused = true)]
async fn a_checkpoint_that_is_old_damaged_or_lost_changes_no_answer() {
    let lake = Lake::new(&[]);
    (10..50).for_each(|number| lake.upload(&format!("{number}.csv"), &format!("{number},1")));
    lake.load().await;
    let uri = Uri::new("lake", "_hivedrop/t/checkpoint.zst");
    let old = lake.world.lock().objects[&uri].0.to_vec();
    lake.unload("10.csv").await;
    lake.delete(&record_uri("11.csv"));
    let mut flipped = old.clone();
    flipped[old.len() / 2] ^= 1;
    for checkpoint in [&old[..], &old[..old.len() / 2], &flipped, b""] {
        lake.world.lock().write(&uri, checkpoint.to_vec().into());
        assert_eq!(lake.states().await, [&["unloaded", "stale"][..], &["loaded"; 38]].concat());
    }
}

#[tokio::test(start_paused = true)]
async fn load_deletes_old_side_files_that_nothing_refers_to() {
    let lake = Lake::new(&[]);
    for (name, rows) in [("a.csv", "old,1"), ("a.csv", "new,1"), ("b.csv", "b,1")] {
        lake.drop_file(name, rows).await;
    }
    sleep(Duration::from_hours(25)).await;
    lake.drop_file("c.csv", "young,1").await;
    lake.drop_file("c.csv", "c,1").await;
    lake.load().await;
    assert_eq!(lake.keys("_hivedrop/t/contents/").len(), 4);
    assert_eq!(lake.drop_file("copy.csv", "b,1").await.outcome, Outcome::Duplicate);

    let lake = self::lake().await;
    lake.drop_lines("1.csv", "Op,id,p U,1,1").await;
    lake.world.lock().write(&Uri::new("lake", "_hivedrop/t/keys/left-by-a-crash.0"), "".into());
    sleep(Duration::from_hours(25)).await;
    lake.drop_lines("2.csv", "Op,id,p U,2,1").await;
    lake.load().await;
    assert_eq!((lake.keys("_hivedrop/t/keys/").len(), lake.is_clean().await), (2, true));
}

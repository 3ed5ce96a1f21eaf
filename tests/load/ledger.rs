//! Ledgers that are lost, old, newer or tampered with.

use serde_json::Value;

use crate::{
    ledger::{Record, encoding},
    load::audit::backfill::Command,
    report::Outcome,
    route::Change,
    tests::support::{
        client::{Client, Mishap},
        lake::{COLUMNS, Lake, command, message, outcomes, record_uri, source},
    },
};

#[tokio::test(start_paused = true)]

async fn with_the_ledger_lost_a_correction_still_replaces_its_rows() {
    let lake = Lake::new(&[]);
    lake.drop_file("a.csv", "a,1").await;
    lake.drop_file("b.csv", "b,1").await;
    lake.drop_file("c.csv", "c,1").await;
    lake.lose_ledger();
    assert_eq!(lake.states().await, ["stale", "stale", "stale"]);
    lake.drop_file("a.csv", "a,2").await;
    lake.unload("b.csv").await;
    assert_eq!(lake.rows(), "a,2 c,1");
    assert!(lake.keys("_hivedrop/t/complete").is_empty());
    lake.load().await;
    assert_eq!(
        (lake.states().await, lake.keys("_hivedrop/t/complete").len()),
        (vec!["loaded", "unloaded", "loaded"], 1)
    );
}

#[tokio::test(start_paused = true)]
async fn a_rebuilding_load_that_fails_at_glue_forgets_no_file() {
    let lake = Lake::new(&[]);
    lake.drop_file("a.csv", "a,1").await;
    lake.lose_ledger();
    lake.upload("a.csv", "a,2");
    let refused = Client::with_mishap(&lake.world, Mishap::ErrorBefore, |call, _| call == "create_partitions");
    let _ = command(refused, Command::Load, None, false).await;
    assert_eq!(lake.states().await, ["incomplete"]);
    lake.announce("a.csv", Change::Created).await;
    assert_eq!((lake.rows().as_str(), lake.states().await), ("a,2", vec!["loaded"]));
}

#[tokio::test(start_paused = true)]
async fn the_files_of_an_expired_source_are_found_when_its_key_is_used_again() {
    let lake = Lake::new(&[]);
    lake.drop_file("a.csv", "a,1").await;
    lake.delete(&source("a.csv"));
    lake.lose_ledger();
    lake.load().await;
    assert_eq!((lake.states().await, lake.keys("_hivedrop/t/complete").len()), (vec!["unowned"], 1));
    lake.drop_file("a.csv", "a,2").await;
    assert_eq!((lake.rows().as_str(), lake.states().await), ("a,2", vec!["loaded"]));
}

#[tokio::test(start_paused = true)]
async fn a_moved_folder_with_no_ledger_needs_force() {
    let lake = Lake::new(&[]);
    lake.drop_file("a.csv", "a,1").await;
    lake.upload("moved/a.csv", "a,1");
    lake.define(COLUMNS, &["source=s3://lake/in/moved/"]);
    lake.lose_ledger();
    for _ in 0..2 {
        assert!(message(&lake.load().await[0]).contains("--force"));
    }
    assert_eq!(outcomes(&lake.force(None).await), "loaded");
}

fn upgraded(sample: &[u8]) -> (Value, Value) {
    let record: Record = encoding::decode(sample, &record_uri("")).unwrap();
    (serde_json::from_slice(sample).unwrap(), serde_json::from_slice(&encoding::encode(&record)).unwrap())
}

fn assert_kept(old: &Value, new: &Value, but: &[&str]) {
    for (field, value) in old.as_object().unwrap().iter().filter(|(field, _)| !but.contains(&field.as_str())) {
        assert_eq!(new[field], *value, "{field}");
    }
}

#[test]
fn a_record_of_format_1_loses_only_its_untried_fix() {
    let (old, new) = upgraded(include_bytes!("../fixtures/ledger-v1.json"));
    assert_kept(&old, &new, &["format", "last"]);
    assert_kept(&old["last"], &new["last"], &["error"]);
    assert_kept(&old["last"]["error"], &new["last"]["error"], &["fix"]);
}

#[test]
fn a_record_of_format_2_becomes_the_sample_of_format_3() {
    let (old, new) = upgraded(include_bytes!("../fixtures/ledger-v2.json"));
    assert_kept(&old, &new, &["format", "publication", "follow_ups", "before_start"]);
    assert_eq!(new["moved_from"][0], old["follow_ups"][0]["source"]);
    let (sample, written) = upgraded(include_bytes!("../fixtures/ledger-v3.json"));
    assert_eq!((&new, &written), (&sample, &sample));
}

#[tokio::test(start_paused = true)]
async fn a_rejection_is_replayed_only_by_the_program_that_made_it() {
    let lake = Lake::new(&[]);
    lake.drop_file("a.csv", "a,x").await;
    assert_eq!(lake.announce("a.csv", Change::Created).await.bytes_read, 0);
    lake.edit_record("a.csv", |record| record.last.as_mut().unwrap().program = Some("0.1.9".into()));
    assert_eq!(lake.states().await, ["rejected"]);
    assert!(lake.announce("a.csv", Change::Created).await.bytes_read > 0);
}

#[tokio::test(start_paused = true)]
async fn a_newer_record_is_never_overwritten() {
    let lake = Lake::new(&[]);
    lake.world.lock().write(&record_uri("a.csv"), r#"{"format":4}"#.into());
    assert!(message(&lake.drop_file("a.csv", "a,1").await).contains("newer hivedrop"));
    assert_eq!((lake.force(None).await[0].outcome, lake.states().await), (Outcome::Failed, vec!["unreadable"]));
    assert_eq!(lake.world.lock().objects[&record_uri("a.csv")].0, r#"{"format":4}"#);
}

#[tokio::test(start_paused = true)]
async fn a_record_cannot_make_us_delete_another_file() {
    let lake = Lake::new(&[]);
    lake.drop_file("a.csv", "a,1").await;
    lake.drop_file("b.csv", "b,1").await;
    lake.edit_record("a.csv", |record| record.outputs.extend(lake.record("b.csv").unwrap().outputs));
    lake.unload("a.csv").await;
    assert_eq!(lake.rows(), "b,1");
}

//! Tables that were compacted by hand, or filled by another writer.

use crate::{
    load::audit::backfill::Command,
    report::Outcome,
    route::Change,
    table::Uri,
    tests::support::lake::{COLUMNS, Lake, command, let_time_pass, message, outcomes, source},
};

/// Moves every file's rows to a name that is not ours.
async fn compact(lake: &Lake) {
    let_time_pass().await;
    for (number, uri) in lake.keys("t/").iter().enumerate() {
        let mut world = lake.world.lock();
        let (bytes, _) = world.objects.remove(uri).unwrap();
        world.write(&Uri::new("lake", format!("{}/part-{number}.parquet", uri.key.rsplit_once('/').unwrap().0)), bytes);
    }
    let_time_pass().await;
}

#[tokio::test(start_paused = true)]
async fn nothing_but_force_writes_compacted_rows_again() {
    let lake = Lake::new(&[]);
    lake.drop_file("a.csv", "a,1").await;
    compact(&lake).await;
    lake.define(COLUMNS, &["trim=true"]);
    assert_eq!(outcomes(&lake.load().await), "unchanged");
    assert_eq!(lake.announce("a.csv", Change::Created).await.outcome, Outcome::Unchanged);
    assert!(message(&lake.unload("a.csv").await[0]).contains("may hold its rows"));
    lake.delete(&source("a.csv"));
    assert_eq!(lake.drop_file("renamed.csv", "a,1").await.outcome, Outcome::Duplicate);
    for corrected in ["renamed.csv", "a.csv"] {
        assert!(message(&lake.drop_file(corrected, "a,2").await).contains("may hold its rows"));
    }
    assert_eq!(lake.rows(), "a,1");

    lake.delete(&lake.keys("t/")[0]);
    assert_eq!(outcomes(&command(lake.client(), Command::Load, Some("a.csv"), false).await.unwrap()), "loaded");
    assert_eq!(outcomes(&lake.load().await), "unchanged duplicate");
    assert_eq!(lake.rows(), "a,2");
}

#[tokio::test(start_paused = true)]
async fn status_is_clean_once_compaction_is_accepted_and_no_longer_than_it_holds() {
    let lake = Lake::new(&[]);
    lake.drop_file("a.csv", "a,1").await;
    compact(&lake).await;
    assert_eq!(lake.states().await, ["missing outputs", "unowned"]);
    lake.accept().await;
    lake.drop_file("b.csv", "b,1").await;
    assert_eq!(lake.states().await, ["accepted", "loaded", "accepted"]);

    lake.world.lock().partitions.clear();
    assert_eq!(lake.states().await, ["accepted", "unregistered", "unregistered"]);
    lake.load().await;
    assert_eq!(lake.rows(), "a,1 b,1");
    lake.define("id string, v int) PARTITIONED BY (p int", &["optional=v"]);
    assert_eq!(lake.states().await, ["accepted", "loaded", "accepted"]);
    lake.define("id int) PARTITIONED BY (p int", &[]);
    assert_eq!(lake.states().await, ["missing outputs", "stale", "other types"]);
    lake.define(COLUMNS, &[]);
    lake.delete(&lake.keys("t/p=1/part")[0]);
    assert_eq!(lake.states().await, ["accepted", "loaded", "missing outputs"]);
}

#[tokio::test(start_paused = true)]
async fn a_table_that_is_taken_over_does_not_get_its_old_sources_again() {
    let lake = Lake::new(&[]);
    lake.drop_file("old.csv", "a,1").await;
    compact(&lake).await;
    lake.lose_ledger();
    assert!(message(&lake.announce("old.csv", Change::Created).await).contains("hivedrop.start"));
    assert_eq!(lake.drop_file("new.csv", "b,1").await.outcome, Outcome::Loaded);
    assert_eq!(outcomes(&lake.load().await), "unchanged failed");
    lake.accept().await;
    assert_eq!(outcomes(&lake.load().await), "unchanged failed");

    lake.define(COLUMNS, &["start=2023-11-14T22:13:21Z"]);
    assert_eq!(outcomes(&lake.load().await), "unchanged");
    assert_eq!((lake.rows().as_str(), lake.states().await), ("a,1 b,1", vec!["loaded", "accepted"]));
    assert!(message(&lake.drop_file("old.csv", "a,1").await).contains("may already hold"));
    lake.delete(&source("old.csv"));
    assert_eq!(lake.states().await, ["loaded", "lost", "accepted"]);
}

#[tokio::test(start_paused = true)]
async fn compaction_is_recognised_whatever_it_names_its_file_and_whenever_it_comes() {
    for how in ["a name like ours", "one of our names", "during a load", "then the ledger is lost"] {
        let lake = Lake::new(&["start=2020-01-01"]);
        lake.drop_file("a.csv", "a,1").await;
        lake.drop_file("b.csv", "b,1").await;
        let ours = lake.keys("t/");
        let merged = Lake::new(&[]);
        merged.drop_file("both.csv", "a,1 b,1").await;
        let (bytes, _) = merged.world.lock().objects.values().last().unwrap().clone();
        ours.iter().for_each(|uri| lake.delete(uri));
        let name = match how {
            "a name like ours" => Uri::new("lake", format!("t/p=1/part-{}.parquet", "0f".repeat(16))),
            "one of our names" => ours[0].clone(),
            _ => Uri::new("lake", "t/p=1/part-0.parquet"),
        };
        let_time_pass().await;
        lake.world.lock().write(&name, bytes);
        match how {
            "during a load" => lake.edit_record("a.csv", |record| record.incomplete = true),
            "then the ledger is lost" => lake.lose_ledger(),
            _ => {}
        }
        lake.define(COLUMNS, &["start=2020-01-01", "trim=true"]);
        for _ in 0..2 {
            lake.load().await;
            lake.announce("b.csv", Change::Created).await;
        }
        if how != "then the ledger is lost" {
            assert_eq!(lake.drop_file("a.csv", "a,2").await.outcome, Outcome::Failed, "{how}");
        }
        assert_eq!(lake.rows(), "a,1 b,1", "{how}");
    }
}

#[tokio::test(start_paused = true)]
async fn forcing_an_accepted_source_needs_attention_again() {
    let lake = Lake::new(&[]);
    lake.drop_file("a.csv", "a,1").await;
    compact(&lake).await;
    lake.accept().await;
    lake.force(None).await;
    assert_eq!(lake.states().await, ["same bytes", "accepted"]);
}

#[tokio::test(start_paused = true)]
async fn a_rejected_correction_that_has_expired_can_be_accepted() {
    let lake = Lake::new(&[]);
    lake.drop_file("a.csv", "a,1").await;
    lake.drop_file("a.csv", "a,x").await;
    lake.accept().await;
    assert_eq!(lake.states().await, ["rejected"]);
    lake.delete(&source("a.csv"));
    lake.accept().await;
    assert_eq!((lake.rows().as_str(), lake.states().await), ("a,1", vec!["accepted"]));
}

#[tokio::test(start_paused = true)]
async fn a_replacement_never_deletes_a_file_that_only_its_name_makes_ours() {
    for write in ["write=replace_partitions", "write=replace_table"] {
        let lake = Lake::new(&[write]);
        lake.drop_file("1.csv", "old,1").await;
        let theirs = Uri::new("lake", format!("t/p=1/part-{}.parquet", "0123456789abcdef".repeat(2)));
        let ours = lake.keys("t/").remove(0);
        let bytes = lake.world.lock().objects[&ours].0.clone();
        lake.world.lock().write(&theirs, bytes);
        lake.load().await;
        lake.accept().await;
        assert!(message(&lake.drop_file("2.csv", "new,1").await).contains("no record owns"));
        lake.force(None).await;
        assert_eq!((lake.keys("t/").contains(&theirs), lake.rows().as_str()), (true, "new,1 old,1"));
    }
}

//! `replace_table` and `replace_partitions`, on both kinds of table.

use tokio::time::Instant;

use crate::{
    load::{Deadline, audit::backfill::Command},
    report::Outcome,
    route::Change,
    table::{Recipe, Uri},
    tests::support::lake::{
        Lake, both, command, iceberg_statement, let_hours_pass, let_time_pass, message, outcomes, source,
    },
};

#[tokio::test(start_paused = true)]
async fn the_greatest_key_wins_and_a_bad_or_empty_file_changes_nothing() {
    for lake in both(&["write=replace_table"]).await {
        lake.drop_file("9.csv", "nine,1 nine,2").await;
        let report = lake.drop_file("10.csv", "ten,3").await;
        assert_eq!((report.changes.inserted, report.changes.deleted), (1, 2));
        assert_eq!(lake.drop_file("8.csv", "eight,1").await.outcome, Outcome::Superseded);
        assert_eq!(lake.drop_file("9.csv", "corrected,1").await.outcome, Outcome::Superseded);
        assert!(message(&lake.drop_lines("11.csv", "id,p").await).contains("min_rows"));
        assert_eq!(lake.drop_file("12.csv", "x,oops").await.outcome, Outcome::Rejected);
        assert_eq!(lake.rows(), "ten,3");
        assert_eq!(lake.states().await, ["loaded", "rejected", "rejected", "superseded", "superseded"]);
        assert_eq!(outcomes(&lake.unload("10.csv").await), "removed loaded");
        assert_eq!(lake.rows(), "corrected,1");
    }
}

#[tokio::test(start_paused = true)]
async fn an_empty_file_empties_the_table_only_when_asked() {
    for lake in both(&["write=replace_table", "min_rows=0", "newest_by=time"]).await {
        lake.drop_file("b.csv", "b,1").await;
        let_time_pass().await;
        lake.drop_lines("a.csv", "id,p").await;
        assert_eq!((lake.rows().as_str(), lake.states().await), ("", vec!["loaded", "superseded"]));
    }
}

#[tokio::test(start_paused = true)]
async fn rows_that_cannot_come_back_leave_the_table_as_it_is() {
    for lake in both(&["write=replace_partitions"]).await {
        lake.drop_file("1.csv", "a,1 a,2").await;
        lake.drop_file("2.csv", "b,2 b,3").await;
        lake.delete(&source("1.csv"));
        assert_eq!(lake.states().await, ["loaded", "loaded"]);
        assert!(message(&lake.drop_file("2.csv", "c,3").await).contains("s3://lake/in/1.csv"));
        assert!(message(&lake.unload("2.csv").await[0]).contains("s3://lake/in/1.csv"));
        assert_eq!(lake.rows(), "a,1 b,2 b,3");
        command(lake.client(), Command::Unload, Some("2.csv"), true).await.unwrap();
        assert_eq!((lake.rows().as_str(), lake.states().await), ("a,1", vec!["missing outputs", "unloaded"]));
    }
}

#[test]
fn partitions_that_are_not_the_senders_cannot_be_replaced() {
    for (partitioning, zone, cause) in [
        ("bucket(4, id)", "UTC", Some("mixes")),
        ("truncate(4, id)", "UTC", Some("mixes")),
        ("day(instant)", "Asia/Tokyo", Some("counts in UTC")),
        ("month(instant)", "Europe/London", Some("counts in UTC")),
        ("hour(instant)", "Asia/Kolkata", Some("counts in UTC")),
        ("hour(instant)", "Asia/Tokyo", None),
        ("day(instant)", "UTC", None),
        ("day(clock)", "Asia/Tokyo", None),
    ] {
        let columns = format!("id int, clock timestamp, instant timestamptz) PARTITIONED BY ({partitioning}");
        let statement = iceberg_statement("t", &columns, &["write=replace_partitions", &format!("timezone={zone}")]);
        let refusal = Recipe::new(&statement.table().unwrap(), &[], crate::sql::tables_named).err();
        assert_eq!(refusal.is_some(), cause.is_some(), "{partitioning} in {zone}");
        assert!(refusal.zip(cause).is_none_or(|(refusal, cause)| refusal.message.contains(cause)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_backfill_reads_only_the_newest_batch() {
    for lake in both(&["write=replace_table", r"key_pattern=(?<batch>\d+)/.*"]).await {
        for name in (1..=20).flat_map(|batch| [format!("{batch}/a.csv"), format!("{batch}/b.csv")]) {
            lake.upload(&name, &format!("{name},1"));
        }
        let_hours_pass(1).await;
        let reports = lake.load().await;
        assert_eq!(reports.iter().filter(|report| report.bytes_read > 0).count(), 2);
        assert_eq!(lake.rows(), "20/a.csv,1 20/b.csv,1");
    }
}

#[tokio::test(start_paused = true)]
async fn changing_the_mode_needs_force_and_ranks_sources_that_are_gone() {
    for lake in both(&[]).await {
        for (name, rows) in [("1.csv", "a,1 a,2"), ("2.csv", "b,2 b,3"), ("3.csv", "c,3 c,4")] {
            lake.drop_file(name, rows).await;
        }
        ["1.csv", "2.csv"].iter().for_each(|name| lake.delete(&source(name)));
        lake.set("write", "replace_partitions").await;
        assert!(message(&lake.drop_file("4.csv", "d,4").await).contains("load --force"));
        let refusal = command(lake.client(), Command::Load, None, false).await.unwrap_err().to_string();
        assert!(
            refusal.contains("3 sources, of which 2 are gone") && refusal.contains("in each partition are removed"),
            "{refusal}"
        );
        assert!(lake.states().await.contains(&"stale"));
        lake.force(None).await;
        assert_eq!((lake.rows().as_str(), lake.states().await), ("a,1 b,2 c,3 d,4", vec!["loaded"; 4]));

        lake.set("write", "").await;
        assert!(message(&lake.drop_file("5.csv", "e,4").await).contains("load --force"));
        lake.force(None).await;
        assert_eq!(lake.rows(), "a,1 b,2 c,3 c,4 d,4 e,4");
    }
}

#[tokio::test(start_paused = true)]
async fn a_lost_ledger_stops_events_until_load_rebuilds_it() {
    for lake in both(&["write=replace_partitions"]).await {
        lake.drop_file("2.csv", "b,1").await;
        lake.lose_ledger();
        assert!(message(&lake.drop_file("1.csv", "a,1 a,2").await).contains("no ledger"));
        lake.load().await;
        assert_eq!((lake.rows().as_str(), lake.states().await), ("a,2 b,1", vec!["loaded"; 2]));
    }
}

#[tokio::test(start_paused = true)]
async fn another_writers_file_in_a_hive_table_is_never_deleted() {
    let lake = Lake::new(&["write=replace_table"]);
    lake.drop_file("1.csv", "a,1").await;
    let foreign = Uri::new("lake", "t/p=1/part-0.parquet");
    let bytes = {
        let ours = lake.keys("t/").remove(0);
        lake.world.lock().objects[&ours].0.clone()
    };
    lake.world.lock().write(&foreign, bytes);
    assert!(message(&lake.drop_file("2.csv", "b,2").await).contains("no record owns"));
    lake.force(None).await;
    assert_eq!(lake.rows(), "a,1 b,2");
    assert!(lake.keys("t/").contains(&foreign) && lake.states().await.contains(&"unowned"));
}

#[tokio::test(start_paused = true)]
async fn a_rejected_correction_keeps_its_rows_through_a_change_of_mode_and_a_lost_ledger() {
    for lake in both(&[]).await {
        lake.drop_file("1.csv", "a,1 a,2").await;
        lake.drop_file("2.csv", "b,2 b,3").await;
        lake.drop_file("2.csv", "c,oops").await;
        lake.set("write", "replace_partitions").await;
        lake.force(None).await;
        assert_eq!((lake.rows().as_str(), lake.states().await), ("a,1 b,2 b,3", vec!["loaded", "rejected"]));
        lake.lose_ledger();
        lake.load().await;
        assert_eq!((lake.rows().as_str(), lake.states().await), ("a,1 b,2 b,3", vec!["loaded", "rejected"]));
        lake.drop_file("2.csv", "c,3").await;
        assert_eq!((lake.rows().as_str(), lake.states().await), ("a,1 a,2 c,3", vec!["loaded"; 2]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_lost_ledger_does_not_put_an_older_master_in_place_of_one_that_is_gone() {
    for lake in both(&["write=replace_table"]).await {
        lake.drop_file("1.csv", "a,1").await;
        let_time_pass().await;
        lake.drop_file("2.csv", "b,1").await;
        lake.delete(&source("2.csv"));
        lake.lose_ledger();
        let refusal = command(lake.client(), Command::Load, None, true).await.unwrap_err().to_string();
        assert!(refusal.contains("upload the newest again"), "{refusal}");
        assert_eq!(lake.rows(), "b,1");
        lake.upload("2.csv", "b,1");
        lake.load().await;
        assert_eq!((lake.rows().as_str(), lake.states().await), ("b,1", vec!["superseded", "loaded"]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_change_of_source_keeps_the_rows_until_the_new_folder_replaces_them() {
    for write in ["write=replace_table", "write=replace_partitions"] {
        for lake in both(&[write, r"key_pattern=(?<batch>\d+)/.*"]).await {
            for (name, rows) in [("8/a.csv", "older,1"), ("9/a.csv", "a,1"), ("9/b.csv", "b,1")] {
                lake.drop_part(name, rows).await;
            }
            let move_to = async |folder| {
                lake.set("source", &format!("s3://lake/in/{folder}/")).await;
                assert!(lake.states().await.contains(&"stale"));
                lake.force(None).await;
                assert!(lake.is_clean().await);
                lake.rows()
            };
            assert_eq!(move_to("z").await, "a,1 b,1");
            lake.drop_part("z/1/a.csv", "new,1").await;
            assert_eq!((lake.rows(), move_to("third").await), ("new,1".into(), "new,1".into()));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_source_that_is_gone_and_rejected_does_not_hold_up_a_change_of_mode() {
    for lake in both(&[]).await {
        lake.drop_file("1.csv", "a,1").await;
        lake.drop_file("1.csv", "a,oops").await;
        lake.delete(&source("1.csv"));
        lake.set("write", "replace_partitions").await;
        lake.force(None).await;
        lake.drop_file("2.csv", "b,2").await;
        assert_eq!(lake.rows(), "a,1 b,2");
    }
}

#[tokio::test(start_paused = true)]
async fn a_displaced_source_that_is_gone_is_not_taken_for_an_empty_or_a_damaged_one() {
    for lake in both(&["write=replace_table", "min_rows=0", "newest_by=time"]).await {
        lake.drop_file("2.csv", "b,1").await;
        let_time_pass().await;
        lake.drop_file("1.csv", "a,1").await;
        lake.delete(&source("2.csv"));
        lake.set("newest_by", "").await;
        lake.force(None).await;
        assert_eq!(lake.rows(), "a,1");
    }
    for lake in both(&["write=replace_partitions"]).await {
        lake.drop_file("1.csv", "a,1 a,2").await;
        lake.drop_file("2.csv", "b,2").await;
        lake.delete(&source("1.csv"));
        lake.set("write", "").await;
        lake.force(None).await;
        assert_eq!((lake.rows().as_str(), lake.states().await), ("a,1 b,2", vec!["loaded"; 2]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_rejected_part_costs_no_gone_part_its_rows_and_spoils_nothing_once_ignored() {
    for lake in both(&[r"key_pattern=(?<batch>\d+)/.*"]).await {
        lake.drop_part("1/a.csv", "a,1").await;
        lake.drop_part("1/manifest.csv", "x,oops").await;
        lake.delete(&source("1/a.csv"));
        lake.set("write", "replace_table").await;
        let refusal = command(lake.client(), Command::Load, None, true).await.unwrap_err().to_string();
        assert!(refusal.contains("ignore_keys"), "{refusal}");
        lake.set("ignore_keys", "manifest").await;
        lake.force(None).await;
        assert_eq!(lake.rows(), "a,1");

        lake.drop_part("2/readme.csv", "x,oops").await;
        lake.drop_part("2/a.csv", "b,1").await;
        lake.set("ignore_keys", "manifest|readme").await;
        assert!(lake.status().await.iter().any(|entry| entry.state.needs_attention()));
        lake.load().await;
        assert_eq!(lake.rows(), "b,1");
    }
}

#[tokio::test(start_paused = true)]
async fn a_rejected_part_that_is_gone_cannot_be_accepted_while_it_keeps_its_batch_out() {
    for lake in both(&["write=replace_table", r"key_pattern=(?<batch>\d+)/.*"]).await {
        for (name, rows) in [("1/a.csv", "a,1"), ("2/a.csv", "b,1"), ("2/b.csv", "c,oops")] {
            lake.drop_part(name, rows).await;
        }
        lake.delete(&source("2/b.csv"));
        lake.accept().await;
        assert!(lake.states().await.contains(&"rejected"));
        lake.unload("2/b.csv").await;
        assert_eq!(lake.rows(), "b,1");
    }
}

#[tokio::test(start_paused = true)]
async fn a_warm_function_follows_a_change_of_mode() {
    for lake in both(&[]).await {
        let (warm, deadline) = (lake.service(), Deadline::none());
        let drop_file = async |name, rows| {
            lake.upload(name, rows);
            outcomes(&warm.handle(&source(name), Change::Created, Instant::now(), &deadline).await)
        };
        assert_eq!(drop_file("1.csv", "a,1").await, "loaded");
        lake.set("write", "replace_table").await;
        lake.force(None).await;
        assert_eq!(drop_file("2.csv", "b,2").await, "loaded");
        assert_eq!(lake.rows(), "b,2");
    }
}

#[tokio::test(start_paused = true)]
async fn a_batch_does_not_become_whole_without_a_part_that_cannot_be_read() {
    for lake in both(&["write=replace_partitions", r"key_pattern=(?<batch>\d+)/.*"]).await {
        lake.drop_part("1/bad.csv", "x,oops").await;
        lake.drop_part("1/gone.csv", "a,1").await;
        lake.delete(&source("1/gone.csv"));
        assert!(message(&lake.unload("1/bad.csv").await[0]).contains("1/gone.csv, which is gone"));
        assert!(message(&lake.drop_part("1/bad.csv", "b,2").await).contains("1/gone.csv, which is gone"));
        lake.load().await;
        assert_eq!(lake.rows(), "");
        lake.approve("1/bad.csv").await;
        assert_eq!((lake.rows().as_str(), lake.is_clean().await), ("b,2", true));
    }
}

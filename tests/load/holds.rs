//! Files that are good, and may not be meant.

use std::ops::Range;

use crate::{
    load::audit::backfill::Command,
    report::{Outcome, Report},
    route::Change,
    tests::support::lake::{Lake, both, command, let_hours_pass, let_time_pass, message, outcomes, source},
};

fn rows(ids: Range<u32>, partition: u32) -> String {
    Vec::from_iter(ids.map(|id| format!("{id},{partition}"))).join(" ")
}

fn count(lake: &Lake) -> usize {
    lake.query().unwrap().len()
}

#[track_caller]
fn assert_held(report: &Report, parts: &[&str]) {
    assert_eq!((report.outcome, &report.error, report.exit_status()), (Outcome::Held, &None, 1), "{report:?}");
    let said = message(report);
    assert!(parts.iter().all(|part| said.contains(part)), "{said}");
}

async fn upserted(properties: &[&str]) -> Lake {
    Lake::iceberg("id string, p int", &[&["write=upsert", "key=id"], properties].concat()).await
}

#[tokio::test(start_paused = true)]
async fn a_cut_master_is_held_until_that_version_is_approved() {
    for lake in both(&["write=replace_table"]).await {
        lake.drop_file("1.csv", &rows(0..400, 1)).await;
        let ways_out = ["400 rows by 3", "hivedrop approve db.t s3://lake/in/2.csv", "max_shrink"];
        assert_held(&lake.drop_file("2.csv", &rows(0..3, 1)).await, &ways_out);
        assert_held(&lake.announce("2.csv", Change::Created).await, &ways_out);
        assert_eq!(outcomes(&lake.force(None).await), "loaded held");
        let_hours_pass(1).await;
        assert_eq!((count(&lake), lake.states().await), (400, vec!["loaded", "held"]));
        assert_eq!(lake.check().await.needing_attention(), 1);

        lake.upload("2.csv", &rows(0..2, 1));
        assert!(command(lake.client(), Command::Approve, Some("2.csv"), false).await.is_err());
        assert_held(&lake.announce("2.csv", Change::Created).await, &["by 2"]);
        assert_eq!(outcomes(&lake.approve("2.csv").await), "loaded");
        lake.force(None).await;
        assert_eq!((count(&lake), lake.states().await), (2, vec!["superseded", "loaded"]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_held_file_blocks_no_other_and_is_not_forgotten_when_it_expires() {
    for lake in both(&["write=replace_table"]).await {
        lake.drop_file("1.csv", &rows(0..400, 1)).await;
        lake.drop_file("2.csv", &rows(0..3, 1)).await;
        assert_eq!(lake.drop_file("3.csv", &rows(0..390, 1)).await.outcome, Outcome::Loaded);
        lake.delete(&source("2.csv"));
        assert_eq!((count(&lake), lake.states().await), (390, vec!["superseded", "lost", "loaded"]));
        lake.accept().await;
        assert!(lake.is_clean().await);
    }
}

#[tokio::test(start_paused = true)]
async fn the_limit_is_more_than_half_and_a_hundred_rows_unless_it_is_declared() {
    for (settings, before, after, outcome) in [
        (&[][..], 400, 200, Outcome::Loaded),
        (&[], 400, 199, Outcome::Held),
        (&[], 100, 1, Outcome::Loaded),
        (&[], 101, 1, Outcome::Held),
        (&["max_shrink=100%"], 400, 1, Outcome::Loaded),
        (&["max_shrink=10%"], 50, 45, Outcome::Loaded),
        (&["max_shrink=10%"], 50, 44, Outcome::Held),
    ] {
        let replaced = Lake::new(&[settings, &["write=replace_table"]].concat());
        for lake in [Lake::new(settings), replaced, upserted(settings).await] {
            lake.drop_file("a.csv", &rows(0..before, 1)).await;
            assert_eq!(lake.drop_file("a.csv", &rows(0..after, 1)).await.outcome, outcome, "{before} to {after}");
            assert_eq!(count(&lake) as u32, if outcome == Outcome::Held { before } else { after });
        }
    }
}

#[tokio::test(start_paused = true)]
async fn one_late_row_does_not_replace_a_whole_day() {
    for lake in both(&["write=replace_partitions"]).await {
        lake.drop_file("1.csv", &rows(0..300, 1)).await;
        let with_a_late_row = format!("late,1 {}", rows(0..900, 2));
        assert_held(&lake.drop_file("2.csv", &with_a_late_row).await, &["300 rows of one partition by 1"]);
        assert_eq!(count(&lake), 300);
        lake.set("max_shrink", "100%").await;
        lake.load().await;
        assert!(count(&lake) == 901 && lake.is_clean().await);
    }
}

#[tokio::test(start_paused = true)]
async fn an_approval_covers_only_the_causes_that_were_shown() {
    let lake = Lake::new(&["write=replace_table"]);
    lake.drop_file("31-01-2024.csv", &rows(0..400, 1)).await;
    let_hours_pass(24).await;
    assert_held(&lake.drop_file("01-02-2024.csv", "a,1").await, &["newest_by", "400 rows"]);
    assert_held(&lake.approve("01-02-2024.csv").await[0], &["max_shrink"]);
    lake.approve("01-02-2024.csv").await;
    assert_eq!(lake.rows(), "a,1");
}

#[tokio::test(start_paused = true)]
async fn a_new_delivery_under_an_old_name_is_held_and_a_correction_is_not() {
    let [hive, iceberg] = both(&[]).await;
    for lake in [hive, iceberg, upserted(&[]).await] {
        lake.drop_file("export.csv", &rows(0..5000, 1)).await;
        let_hours_pass(11).await;
        assert_eq!(lake.drop_file("export.csv", &rows(5000..9000, 1)).await.outcome, Outcome::Loaded);
        let_hours_pass(24).await;
        assert_eq!(lake.drop_file("export.csv", &rows(8000..12000, 1)).await.outcome, Outcome::Loaded);
        let_hours_pass(24).await;
        let tomorrows = lake.drop_file("export.csv", &rows(20_000..25_000, 1)).await;
        assert_held(&tomorrows, &["4000 rows", "no row in common", "same_name"]);
        let_hours_pass(365 * 24).await;
        assert_held(&lake.drop_file("export.csv", &rows(8000..12001, 1)).await, &["366 days later"]);
        assert_eq!(count(&lake), 4000);
        lake.set("same_name", "correct").await;
        lake.load().await;
        assert!(count(&lake) == 4001 && lake.is_clean().await);
    }
}

#[tokio::test(start_paused = true)]
async fn a_name_is_free_again_once_its_file_has_been_archived() {
    for lake in both(&[]).await {
        lake.drop_file("today.csv", "monday,1").await;
        lake.drop_file("archive/monday.csv", "monday,1").await;
        let_hours_pass(24).await;
        assert_eq!(lake.drop_file("today.csv", "tuesday,2").await.outcome, Outcome::Loaded);
        assert_eq!(lake.rows(), "monday,1 tuesday,2");
    }
}

#[tokio::test(start_paused = true)]
async fn the_bytes_of_a_file_that_is_long_gone_may_be_a_new_delivery() {
    for (setting, expected) in [("skip", "fee,1"), ("load", "fee,1 fee,1")] {
        let lake = Lake::new(&[]);
        lake.drop_file("2024-q1.csv", "fee,1").await;
        let_hours_pass(91 * 24).await;
        assert_held(&lake.rename("2024-q1.csv", "2024-q2.csv").await, &["91 days later", "same_bytes"]);
        lake.set("same_bytes", setting).await;
        lake.load().await;
        assert_eq!((lake.rows().as_str(), lake.is_clean().await), (expected, true));
    }
}

#[tokio::test(start_paused = true)]
async fn a_correction_that_needs_the_rows_of_a_gone_source_is_held() {
    let lake = upserted(&[]).await;
    lake.drop_file("1.csv", "a,1").await;
    lake.drop_file("2.csv", "a,2 b,2").await;
    lake.delete(&source("1.csv"));
    let_time_pass().await;
    assert_held(&lake.drop_file("2.csv", "b,3").await, &["s3://lake/in/1.csv, which is gone", "regardless"]);
    assert_eq!(lake.rows(), "a,2 b,2");
    lake.approve("2.csv").await;
    assert_eq!((lake.rows().as_str(), lake.states().await), ("b,3", vec!["missing outputs", "loaded"]));
}

#[tokio::test(start_paused = true)]
async fn a_backfill_holds_what_events_in_order_would_have_held() {
    for mode in ["write=replace_table", "write=replace_partitions"] {
        for lake in both(&[mode]).await {
            for (day, size) in [(1, 390), (2, 400), (3, 3), (4, 2)] {
                lake.upload(&format!("2024-03-0{day}.csv"), &rows(0..size, 1));
            }
            lake.load().await;
            assert_eq!((count(&lake), lake.states().await), (400, vec!["superseded", "loaded", "held", "held"]));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_cut_file_whose_event_came_first_does_not_pass_unnoticed() {
    for mode in ["write=replace_table", "write=replace_partitions"] {
        for lake in both(&[mode]).await {
            lake.upload("2024-03-01.csv", &rows(0..400, 1));
            lake.drop_file("2024-03-02.csv", &rows(0..3, 1)).await;
            assert_held(
                &lake.announce("2024-03-01.csv", Change::Created).await,
                &["2024-03-02.csv", "400 rows", "by 3"],
            );
            lake.unload("2024-03-02.csv").await;
            lake.load().await;
            assert_eq!((count(&lake), lake.is_clean().await), (400, true));

            let_hours_pass(1).await;
            assert_eq!(lake.drop_file("2023-01-01.csv", &rows(0..4000, 1)).await.outcome, Outcome::Superseded);
        }
    }
}

//! Which source is the newest: names against times, strays, moves, and AWS DMS's runs.

use jiff::{ToSpan, civil::date};

use crate::{
    report::Outcome,
    route::Change,
    tests::support::lake::{Lake, both, let_hours_pass, let_time_pass, message, outcomes, source},
};

/// In each of these, a file of the one row `a,1` or `a|…,1` displaces all others.
async fn ranked(properties: &[&str]) -> Vec<Lake> {
    let with = |own: &[&'static str]| [own, properties].concat();
    let columns = "id string, v string, p int) PARTITIONED BY (p";
    vec![
        Lake::of("id string, v string) PARTITIONED BY (p int", &with(&["write=replace_table"])),
        Lake::iceberg(columns, &with(&["write=replace_partitions"])).await,
        Lake::iceberg(columns, &with(&["write=upsert", "key=id"])).await,
    ]
}

fn text(name: &str) -> String {
    format!("id,v,p a,{name},1")
}

/// A day after the last.
async fn send(lake: &Lake, name: &str) -> Outcome {
    let_hours_pass(24).await;
    lake.drop_lines(name, &text(name)).await.outcome
}

fn newest(lake: &Lake) -> String {
    lake.rows().trim_start_matches("a|").trim_end_matches(",1").to_owned()
}

#[tokio::test(start_paused = true)]
async fn a_name_that_disagrees_with_its_time_is_held_and_once_approved_is_followed() {
    for names in [["31-01-2024.csv", "01-02-2024.csv", "02-02-2024.csv"], ["1231.csv", "0101.csv", "0102.csv"]] {
        for lake in ranked(&[]).await {
            send(&lake, names[0]).await;
            assert_eq!((send(&lake, names[1]).await, newest(&lake).as_str()), (Outcome::Held, names[0]));
            assert!(!lake.is_clean().await);
            lake.approve(names[1]).await;
            assert_eq!(newest(&lake), names[1]);
            assert_eq!(send(&lake, names[2]).await, Outcome::Loaded);
            lake.force(None).await;
            assert_eq!((newest(&lake).as_str(), lake.is_clean().await), (names[2], true));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn newest_by_settles_it_for_good() {
    for (newest_by, winner) in [("key", "31-01-2024.csv"), ("time", "15-01-2024.csv"), ("%d-%m-%Y", "01-02-2024.csv")] {
        for lake in ranked(&[]).await {
            for name in ["31-01-2024.csv", "01-02-2024.csv", "15-01-2024.csv"] {
                send(&lake, name).await;
            }
            lake.set("newest_by", newest_by).await;
            lake.force(None).await;
            assert_eq!((newest(&lake).as_str(), lake.is_clean().await), (winner, true));
            assert_eq!(send(&lake, "undated.csv").await == Outcome::Held, newest_by.contains('%'));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn equal_times_confirm_no_names_but_sources_that_do_not_meet_need_no_order() {
    for lake in ranked(&[]).await {
        ["final.csv", "draft.csv"].iter().for_each(|name| lake.upload_lines(name, &text(name)));
        assert_eq!(outcomes(&lake.load().await), "held loaded");
    }
    for lake in &ranked(&[]).await[1..] {
        lake.drop_lines("tokyo.csv", "id,v,p a,x,1").await;
        let_hours_pass(24).await;
        assert_eq!(lake.drop_lines("osaka.csv", "id,v,p b,x,2").await.outcome, Outcome::Loaded);
    }
}

#[tokio::test(start_paused = true)]
async fn a_stray_file_does_not_freeze_a_master() {
    for settings in [&[][..], &["newest_by=key"]] {
        for lake in ranked(settings).await {
            send(&lake, "m_20240305.csv").await;
            send(&lake, "m_old.csv").await;
            let expected = if settings.is_empty() { Outcome::Held } else { Outcome::Superseded };
            assert_eq!(send(&lake, "m_20240306.csv").await, expected);
            lake.delete(&source("m_old.csv"));
            lake.set("ignore_keys", "_old").await;
            for name in ["m_20240307.csv", "m_20240308.csv"] {
                assert_eq!((send(&lake, name).await, newest(&lake).as_str()), (Outcome::Loaded, name));
            }
            lake.load().await;
            assert_eq!((newest(&lake).as_str(), lake.is_clean().await), ("m_20240308.csv", true));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_year_of_nightly_files_with_one_late_raises_no_hold_and_nor_does_its_backfill() {
    let mut names = Vec::from_iter(date(2023, 7, 1).series(1.day()).take(366).map(|day| format!("m_{day}.csv")));
    names.swap(183, 185);
    for (live, copied) in ranked(&[]).await.iter().zip(ranked(&[]).await) {
        for name in &names {
            assert_ne!(send(live, name).await, Outcome::Held, "{name}");
        }
        for name in names.iter().rev() {
            copied.upload_lines(name, &text(name));
            let_time_pass().await;
        }
        copied.load().await;
        for lake in [live, &copied] {
            assert_eq!((newest(lake).as_str(), lake.is_clean().await), ("m_2024-06-30.csv", true));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_moved_file_keeps_its_place() {
    for settings in [&[][..], &["newest_by=time"], &["on_delete=remove"]] {
        for new_name in ["done/1.csv", "1_done.csv", "archive/2024/03/1.csv"] {
            for lake in ranked(settings).await {
                send(&lake, "1.csv").await;
                send(&lake, "2.csv").await;
                let_time_pass().await;
                lake.delete(&source("1.csv"));
                lake.announce("1.csv", Change::Deleted).await;
                lake.drop_lines(new_name, &text("1.csv")).await;
                assert_eq!((newest(&lake).as_str(), lake.is_clean().await), ("2.csv", true), "{new_name}");
                lake.rename("2.csv", "done/2.csv").await;
                assert_eq!(send(&lake, "3.csv").await, Outcome::Loaded);
                lake.unload("3.csv").await;
                assert_eq!((newest(&lake).as_str(), lake.is_clean().await), ("2.csv", true), "{new_name}");
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_move_is_known_by_its_bytes_where_encryption_changes_the_etag() {
    for lake in ranked(&[]).await {
        send(&lake, "1.csv").await;
        send(&lake, "2.csv").await;
        lake.delete(&source("1.csv"));
        lake.upload_lines("done/1.csv", &text("1.csv"));
        lake.world.lock().objects.get_mut(&source("done/1.csv")).unwrap().1.etag = "other".into();
        lake.announce("done/1.csv", Change::Created).await;
        assert_eq!((newest(&lake).as_str(), lake.states().await), ("2.csv", vec!["moved", "loaded", "superseded"]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_master_that_equals_an_earlier_one_is_no_move() {
    for lake in both(&["write=replace_table"]).await {
        for (name, rows) in [("2024-03-01/m.csv", "a,1"), ("2024-03-02/m.csv", "b,1")] {
            lake.drop_file(name, rows).await;
        }
        lake.rename("2024-03-01/m.csv", "2024-03-03/m.csv").await;
        assert_eq!(lake.rows(), "a,1");
    }
}

async fn dms_feed() -> Lake {
    let lake = Lake::iceberg("id int, p int", &["write=upsert", "key=id", "delete_when=Op=D", "header=false"]).await;
    for (name, lines) in [
        ("SEGMENT1_LOAD00000001.csv", "1,0 2,0"),
        ("SEGMENT2_LOAD00000001.csv", "3,0"),
        ("31012024/20240131-101500123.csv", "U,1,1 I,4,1"),
        ("01022024/20240201-101500123.csv", "U,1,2 D,2,"),
    ] {
        assert_eq!(lake.drop_lines(name, lines).await.outcome, Outcome::Loaded);
        let_hours_pass(24).await;
    }
    assert_eq!(lake.rows(), "1,2 3,0 4,1");
    lake
}

#[tokio::test(start_paused = true)]
async fn a_reload_starts_the_table_afresh() {
    let lake = dms_feed().await;
    lake.keys("in/").iter().for_each(|uri| lake.delete(uri));
    lake.drop_lines("SEGMENT1_LOAD00000001.csv", "1,5 2,5").await;
    assert_eq!(lake.rows(), "1,5 2,5");
    lake.drop_lines("20240301-000000000.csv", "U,2,6").await;
    assert_eq!((lake.rows().as_str(), lake.is_clean().await), ("1,5 2,6", true));
}

#[tokio::test(start_paused = true)]
async fn a_full_load_after_changes_that_are_still_there_is_held() {
    for is_approved in [false, true] {
        let lake = dms_feed().await;
        let report = lake.drop_lines("SEGMENT1_LOAD00000001.csv", "1,5 2,5 7,5").await;
        assert!(message(&report).contains("after 2 change files") && lake.rows() == "1,2 3,0 4,1");
        if is_approved {
            lake.approve("SEGMENT1_LOAD00000001.csv").await;
        } else {
            lake.keys("in/").iter().filter(|uri| !uri.key.contains("LOAD")).for_each(|uri| lake.delete(uri));
            lake.load().await;
        }
        let expected = if is_approved { "1,2 3,0 4,1 7,5" } else { "1,5 2,5 3,0 7,5" };
        assert_eq!((lake.rows().as_str(), lake.is_clean().await), (expected, true));
    }
}

#[tokio::test(start_paused = true)]
async fn a_reload_with_fewer_parts_leaves_no_old_rows_though_no_change_came_between() {
    let lake = Lake::iceberg("id int, p int", &["write=upsert", "key=id", "delete_when=Op=D", "header=false"]).await;
    lake.drop_lines("LOAD00000001.csv", "1,0").await;
    lake.drop_lines("LOAD00000002.csv", "2,0").await;
    let_hours_pass(24).await;
    lake.keys("in/").iter().for_each(|uri| lake.delete(uri));
    lake.drop_lines("LOAD00000001.csv", "1,5").await;
    assert_eq!((lake.rows().as_str(), lake.is_clean().await), ("1,5", true));
}

#[tokio::test(start_paused = true)]
async fn the_same_full_load_sent_again_does_not_undo_changes_that_have_expired() {
    let lake = dms_feed().await;
    lake.keys("in/").iter().for_each(|uri| lake.delete(uri));
    lake.drop_lines("SEGMENT1_LOAD00000001.csv", "1,0 2,0").await;
    assert_eq!(lake.rows(), "1,2 3,0 4,1");
}

#[tokio::test(start_paused = true)]
async fn a_correction_that_meets_a_source_for_the_first_time_is_held_if_their_order_is_in_doubt() {
    for lake in ranked(&[]).await.into_iter().skip(1) {
        send(&lake, "31-01-2024.csv").await;
        let_hours_pass(24).await;
        lake.drop_lines("01-02-2024.csv", "id,v,p b,feb,2").await;
        let_hours_pass(1).await;
        assert_eq!(lake.drop_lines("01-02-2024.csv", "id,v,p a,feb,1 b,feb,2").await.outcome, Outcome::Held);
        lake.set("newest_by", "%d-%m-%Y").await;
        lake.force(None).await;
        assert_eq!((lake.rows().as_str(), lake.is_clean().await), ("a|feb,1 b|feb,2", true));
    }
}

#[tokio::test(start_paused = true)]
async fn a_master_in_the_next_weekdays_folder_is_not_taken_for_an_expired_one_with_its_bytes() {
    for lake in both(&["write=replace_table", "newest_by=time"]).await {
        for (name, rows) in [("mon/m.csv", "a,1"), ("tue/m.csv", "b,1")] {
            lake.drop_file(name, rows).await;
            let_hours_pass(24).await;
        }
        lake.delete(&source("mon/m.csv"));
        lake.drop_file("wed/m.csv", "a,1").await;
        assert_eq!(lake.rows(), "a,1");
    }
}

#[tokio::test(start_paused = true)]
async fn a_correction_does_not_take_a_key_from_a_later_file_whose_name_sorts_first() {
    for lake in ranked(&[]).await.into_iter().skip(1) {
        lake.drop_lines("31-01-2024.csv", "id,v,p b,jan,2").await;
        send(&lake, "01-02-2024.csv").await;
        assert_eq!(lake.drop_lines("31-01-2024.csv", "id,v,p a,jan,1 b,jan,2").await.outcome, Outcome::Held);
    }
}

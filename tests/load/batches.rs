//! A batch wins only when it is whole.

use std::sync::Arc;

use tokio::time::Instant;

use crate::{
    load::Deadline,
    report::Outcome,
    route::Change,
    tests::support::{
        bus::Bus,
        lake::{Lake, both, let_hours_pass, let_time_pass, message, outcomes, source},
    },
};

const BATCHES: [&str; 2] = ["write=replace_table", r"key_pattern=^(?<batch>\d+)/"];

async fn filled(properties: &[&str]) -> [Lake; 2] {
    let lakes = both(&[&BATCHES, properties].concat()).await;
    for lake in &lakes {
        ["1/a.csv", "1/b.csv", "1/c.csv"].iter().for_each(|part| lake.upload(part, "old,1"));
        lake.load().await;
        lake.approve("1/a.csv").await;
        assert_eq!(lake.rows(), OLD);
    }
    let_hours_pass(24).await;
    lakes
}

const OLD: &str = "old,1 old,1 old,1";

async fn mark(lake: &Lake, name: &str, text: &str) -> String {
    lake.world.lock().write(&source(name), text.to_owned().into());
    outcomes(&lake.announce_through(lake.client(), name, Change::Created).await)
}

#[tokio::test(start_paused = true)]
async fn it_is_whole_with_as_many_parts_as_the_last_and_nothing_is_announced_before() {
    for lake in filled(&[]).await {
        let (mut service, bus) = (lake.service(), Arc::new(Bus::default()));
        service.loader.event_bus = Some(bus.clone());
        for part in ["2/a.csv", "2/b.csv", "2/c.csv"] {
            assert_eq!((lake.rows().as_str(), bus.take().len(), lake.is_clean().await), (OLD, 0, true));
            lake.upload(part, "new,1");
            let reports = service.handle(&source(part), Change::Created, Instant::now(), &Deadline::none()).await;
            assert!(reports.iter().all(|report| report.error.is_none()));
        }
        assert_eq!((lake.rows().as_str(), bus.take().len()), ("new,1 new,1 new,1", 3));
    }
}

#[tokio::test(start_paused = true)]
async fn fewer_parts_are_whole_with_their_marker_or_once_quiet() {
    for lake in filled(&[]).await {
        assert!(message(&lake.drop_file("2/a.csv", "two,1").await).contains("3 parts, of which 1 are there"));
        assert_eq!((mark(&lake, "2/_SUCCESS", "").await, lake.rows()), ("loaded".into(), "two,1".into()));
    }
    for lake in filled(&[]).await {
        lake.drop_file("2/a.csv", "two,1").await;
        assert_eq!((lake.check().await.needing_attention(), lake.rows().as_str()), (0, OLD));
        let_hours_pass(1).await;
        assert_eq!((lake.check().await.needing_attention(), lake.rows().as_str()), (0, "two,1"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_declared_marker_is_waited_for_and_after_six_hours_that_needs_attention() {
    for (setting, marker) in [("complete_when=done.txt", "2/done.txt"), ("complete_when={batch}.ok", "2/2.ok")] {
        for lake in filled(&[setting]).await {
            for part in ["2/a.csv", "2/b.csv", "2/c.csv"] {
                assert_eq!(lake.drop_file(part, "new,1").await.outcome, Outcome::Waiting);
            }
            let_hours_pass(5).await;
            assert_eq!((lake.check().await.needing_attention(), lake.is_clean().await), (0, true));
            let_hours_pass(1).await;
            assert_eq!((lake.check().await.needing_attention(), lake.is_clean().await), (3, false));
            assert_eq!(lake.rows(), OLD);
            mark(&lake, marker, "").await;
            assert_eq!((lake.rows().as_str(), lake.is_clean().await), ("new,1 new,1 new,1", true));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_manifest_names_the_parts_however_its_service_spells_them() {
    for manifest in [
        r#"{"entries": [{"url": "s3://lake/in/2/a.csv"}, {"url": "s3://lake/in/2/b.csv"}]}"#,
        r#"{"contentType": "text/csv", "version": "1.0", "reportKeys": ["in/2/a.csv", "in/2/b.csv"]}"#,
        "{\"file\": \"a.csv\"}\n{\"file\": \"b.csv\"}\n",
    ] {
        let [lake, _] = filled(&["complete_when=manifest.json"]).await;
        mark(&lake, "2/manifest.json", manifest).await;
        assert!(
            message(&lake.drop_file("2/a.csv", "a,1").await)
                .contains("s3://lake/in/2/b.csv, which manifest.json lists")
        );
        lake.drop_file("2/b.csv", "b,1").await;
        assert_eq!((lake.rows().as_str(), lake.is_clean().await), ("a,1 b,1", true));
    }
}

#[tokio::test(start_paused = true)]
async fn a_marker_that_batches_share_counts_only_if_it_is_newer_than_the_parts() {
    let lake = Lake::new(&["write=replace_table", r"key_pattern=^(?<batch>\d+)-", "complete_when=_SUCCESS"]);
    for (part, rows) in [("1-a.csv", "one,1"), ("2-a.csv", "two,1")] {
        let_time_pass().await;
        assert_eq!(lake.drop_part(part, rows).await.outcome, Outcome::Waiting);
        mark(&lake, "_SUCCESS", "").await;
        assert_eq!(lake.rows(), rows);
    }
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_is_written_again_does_not_double() {
    for lake in filled(&[]).await {
        lake.keys("in/").iter().for_each(|part| lake.delete(part));
        lake.drop_file("1/x.csv", "x,1").await;
        assert_eq!(lake.rows(), OLD);
        lake.drop_batch(&[("1/y.csv", "y,1")]).await;
        assert_eq!((lake.rows().as_str(), lake.is_clean().await), ("x,1 y,1", true));
    }
}

#[tokio::test(start_paused = true)]
async fn a_correction_is_not_kept_waiting_and_costs_no_expired_part_its_rows() {
    for lake in filled(&[]).await {
        assert_eq!(lake.drop_file("1/a.csv", "new,1").await.outcome, Outcome::Loaded);
        lake.delete(&source("1/c.csv"));
        lake.drop_part("1/b.csv", "new,1").await;
        assert_eq!(lake.rows(), "new,1 new,1 old,1");
    }
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_is_too_small_is_held_and_approved_as_one() {
    for lake in filled(&["max_shrink=10%"]).await {
        assert_eq!(outcomes(&lake.drop_batch(&[("2/a.csv", "a,1"), ("2/b.csv", "b,1")]).await), "held held");
        assert_eq!(lake.rows(), OLD);
        lake.approve("2/b.csv").await;
        assert_eq!((lake.rows().as_str(), lake.is_clean().await), ("a,1 b,1", true));
    }
}

#[tokio::test(start_paused = true)]
async fn fewer_parts_under_the_same_names_are_held_unless_a_marker_says_that_they_are_all() {
    for is_marked in [false, true] {
        for lake in filled(&[]).await {
            lake.keys("in/").iter().for_each(|part| lake.delete(part));
            ["1/a.csv", "1/b.csv"].iter().for_each(|part| lake.upload(part, "new,1"));
            if is_marked {
                mark(&lake, "1/_SUCCESS", "").await;
            } else {
                let_hours_pass(1).await;
                assert_eq!((outcomes(&lake.load().await).contains("held held"), lake.rows().as_str()), (true, OLD));
                lake.approve("1/a.csv").await;
            }
            assert_eq!((lake.rows().as_str(), lake.is_clean().await), ("new,1 new,1", true));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_part_that_is_cut_is_held_however_large_the_others_are() {
    for lake in filled(&[]).await {
        let many = vec!["new,1"; 400].join(" ");
        for part in ["1/a.csv", "1/b.csv"] {
            lake.drop_file(part, &many).await;
        }
        assert_eq!(lake.drop_file("1/a.csv", "cut,1").await.outcome, Outcome::Held);
    }
}

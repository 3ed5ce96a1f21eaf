//! `same_name = add`: each version of a key is a source of its own.

use crate::{
    load::audit::backfill::Command,
    report::Outcome,
    route::Change,
    tests::support::lake::{Lake, both, command, let_hours_pass, source},
};

#[tokio::test(start_paused = true)]
async fn a_daily_file_under_one_name_keeps_every_day_once_the_setting_has_settled_its_hold() {
    for lake in both(&[]).await.into_iter().chain([Lake::new(&["same_bytes=load"])]) {
        lake.drop_file("export.csv", "mon,1").await;
        let_hours_pass(24).await;
        assert_eq!(lake.drop_file("export.csv", "tue,1").await.outcome, Outcome::Held);
        lake.set("same_name", "add").await;
        lake.load().await;
        let_hours_pass(24).await;
        lake.drop_file("export.csv", "wed,1").await;
        assert_eq!(lake.announce("export.csv", Change::Created).await.outcome, Outcome::Unchanged);
        lake.force(None).await;
        assert_eq!((lake.rows().as_str(), lake.states().await), ("mon,1 tue,1 wed,1", vec!["loaded"; 3]));

        let tuesday = lake.status().await[1].uri.to_string();
        command(lake.client(), Command::Unload, tuesday.strip_prefix("s3://lake/in/"), true).await.unwrap();
        assert_eq!(lake.rows(), "mon,1 wed,1");
    }
}

#[tokio::test(start_paused = true)]
async fn the_version_that_was_loaded_before_the_setting_is_not_loaded_again() {
    let lake = Lake::new(&["same_bytes=load"]);
    lake.drop_file("export.csv", "mon,1").await;
    lake.set("same_name", "add").await;
    lake.announce("export.csv", Change::Created).await;
    lake.force(None).await;
    assert_eq!((lake.rows().as_str(), lake.states().await), ("mon,1", vec!["loaded"]));
}

#[tokio::test(start_paused = true)]
async fn under_upsert_the_later_version_wins() {
    let lake = Lake::iceberg("id string, p int", &["write=upsert", "key=id", "same_name=add"]).await;
    for rows in ["a,1 b,1", "b,2 c,2", "a,3"] {
        let_hours_pass(24).await;
        lake.drop_file("changes.csv", rows).await;
    }
    assert_eq!((lake.rows().as_str(), lake.is_clean().await), ("a,3 b,2 c,2", true));
}

#[tokio::test(start_paused = true)]
async fn a_version_that_is_overwritten_before_its_load_is_lost() {
    let lake = Lake::new(&["same_name=add"]);
    lake.drop_announced("export.csv", "first,1", || lake.upload("export.csv", "second,1")).await;
    assert_eq!((lake.rows().as_str(), lake.states().await), ("second,1", vec!["lost", "loaded"]));
    lake.delete(&source("export.csv"));
    lake.accept().await;
    assert!(lake.is_clean().await);
}

#[tokio::test(start_paused = true)]
async fn a_held_delivery_that_the_next_one_overwrites_is_lost() {
    let lake = Lake::new(&[]);
    for rows in ["mon,1", "tue,1", "wed,1"] {
        let_hours_pass(24).await;
        lake.drop_file("export.csv", rows).await;
    }
    lake.set("same_name", "add").await;
    lake.load().await;
    assert_eq!((lake.rows().as_str(), lake.is_clean().await), ("mon,1 wed,1", false));
    lake.accept().await;
    assert!(lake.is_clean().await);
}

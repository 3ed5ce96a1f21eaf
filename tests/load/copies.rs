//! The same bytes under several keys.

use futures::future::join_all;

use crate::{
    report::Outcome,
    route::Change,
    tests::support::{
        client::{Client, Mishap},
        lake::{COLUMNS, Lake, message, outcomes, source},
    },
};

#[tokio::test(start_paused = true)]

async fn a_copy_is_not_loaded_twice_and_names_the_first() {
    let lake = Lake::new(&[]);
    lake.drop_file("a.csv", "a,1").await;
    let report = lake.drop_file("done/a.csv", "a,1").await;
    assert_eq!((report.outcome, report.counts.rows_written), (Outcome::Duplicate, 0));
    assert!(report.reason.unwrap().contains("s3://lake/in/a.csv"));
    lake.force(None).await;
    assert_eq!((lake.rows().as_str(), lake.states().await), ("a,1", vec!["loaded", "duplicate"]));
}

#[tokio::test(start_paused = true)]
async fn a_copy_is_recognised_whatever_its_etag() {
    let lake = Lake::new(&[]);
    lake.drop_file("a.csv", "a,1").await;
    lake.upload("b.csv", "a,1");
    lake.world.lock().objects.get_mut(&source("b.csv")).unwrap().1.etag = "as under KMS".into();
    assert_eq!(lake.announce("b.csv", Change::Created).await.outcome, Outcome::Duplicate);
}

#[tokio::test(start_paused = true)]
async fn after_a_rename_in_any_order_correcting_the_new_key_replaces_the_rows() {
    for on_delete in ["on_delete=keep", "on_delete=remove"] {
        for steps in [["copied", "delete", "deleted"], ["delete", "copied", "deleted"], ["delete", "deleted", "copied"]]
        {
            let lake = Lake::new(&[on_delete]);
            lake.drop_file("a.csv", "a,1").await;
            lake.upload("b.csv", "a,1");
            for step in steps {
                match step {
                    "copied" => drop(lake.announce("b.csv", Change::Created).await),
                    "deleted" => drop(lake.announce("a.csv", Change::Deleted).await),
                    _ => lake.delete(&source("a.csv")),
                }
            }
            assert_eq!(lake.rows(), "a,1", "{on_delete} {steps:?}");
            lake.drop_file("b.csv", "a,2").await;
            assert_eq!(lake.rows(), "a,2", "{on_delete} {steps:?}");
            assert!(lake.is_clean().await);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_archived_copy_takes_over_when_its_original_is_overwritten() {
    let lake = Lake::new(&[]);
    lake.drop_file("today.csv", "monday,1").await;
    lake.drop_file("done/monday.csv", "monday,1").await;
    lake.upload("today.csv", "tuesday,2");
    // Both are one change, so when the copy cannot be read, Monday's rows stay.
    let refused = Client::with_mishap(&lake.world, Mishap::ErrorBefore, |_, key| key.starts_with("in/done/"));
    assert_eq!(outcomes(&lake.announce_through(refused, "today.csv", Change::Created).await), "failed");
    assert_eq!((lake.rows().as_str(), lake.states().await), ("monday,1", vec!["duplicate", "stale"]));
    assert_eq!(outcomes(&lake.announce_through(lake.client(), "today.csv", Change::Created).await), "loaded loaded");
    assert_eq!((lake.rows().as_str(), lake.states().await), ("monday,1 tuesday,2", vec!["loaded", "loaded"]));
}

#[tokio::test(start_paused = true)]
async fn a_moved_folder_keeps_one_copy_of_its_rows() {
    let lake = Lake::new(&["source=s3://lake/in/old/"]);
    lake.drop_file("old/a.csv", "a,1").await;
    lake.drop_file("old/b.csv", "b,1").await;
    lake.upload("new/a.csv", "a,1");
    lake.upload("new/b.csv", "b,1 edited,1");
    lake.define(COLUMNS, &["source=s3://lake/in/new/"]);
    let reports = lake.load().await;
    assert_eq!((outcomes(&reports).as_str(), lake.rows().as_str()), ("loaded failed removed", "a,1 b,1"));
    assert!(message(&reports[1]).contains("has moved"));
}

#[tokio::test(start_paused = true)]
async fn equal_bytes_are_loaded_where_the_keys_give_other_values_or_the_table_asks() {
    let lake = Lake::new(&[]);
    for (key, outcome) in
        [("p=1/a.csv", Outcome::Loaded), ("p=2/a.csv", Outcome::Loaded), ("unused=3/p=2/a.csv", Outcome::Duplicate)]
    {
        assert_eq!(lake.drop_lines(key, "id a").await.outcome, outcome, "{key}");
    }
    lake.define(COLUMNS, &["same_bytes=load"]);
    assert_eq!(outcomes(&lake.load().await), "unchanged unchanged loaded");
    assert_eq!((lake.rows().as_str(), lake.states().await), ("a,1 a,2 a,2", vec!["loaded"; 3]));
    lake.define(COLUMNS, &[]);
    assert_eq!(lake.states().await, ["loaded", "loaded", "same bytes"]);
}

#[tokio::test(start_paused = true)]
async fn of_many_copies_that_arrive_at_once_one_is_loaded() {
    let lake = Lake::new(&[]);
    let names: Vec<String> = (0..30).map(|number| format!("{number}.csv")).collect();
    names.iter().for_each(|name| lake.upload(name, "a,1"));
    let slow = || Client::new(&lake.world, Box::new(|_, _| ([std::time::Duration::from_millis(10); 2], None)), None);
    let reports =
        join_all(names.iter().map(|name| lake.announce_through(slow(), name, Change::Created))).await.concat();
    assert_eq!(reports.iter().filter(|report| report.outcome == Outcome::Duplicate).count(), 29);
    assert_eq!(lake.rows(), "a,1");
}

#[tokio::test(start_paused = true)]
async fn a_move_is_completed_so_that_the_old_key_can_be_used_after_the_new_one_expires() {
    for is_by_event in [true, false] {
        let lake = Lake::new(&[]);
        lake.drop_file("today.csv", "monday,1").await;
        lake.drop_file("done/monday.csv", "monday,1").await;
        lake.delete(&source("today.csv"));
        assert_eq!(lake.states().await, ["duplicate", "loaded"]);
        if is_by_event {
            drop(lake.announce("today.csv", Change::Deleted).await)
        } else {
            drop(lake.load().await)
        }
        lake.delete(&source("done/monday.csv"));
        lake.drop_file("today.csv", "tuesday,2").await;
        assert_eq!(lake.rows(), "monday,1 tuesday,2");
    }
}

#[cfg(feature = "sql")]
#[tokio::test]
async fn under_a_query_only_the_folders_that_it_reads_tell_copies_apart() {
    let lake = Lake::new(&["sql=SELECT id || shop AS id, p FROM source"]);
    for key in ["state=new/shop=x/a.csv", "state=done/shop=x/a.csv", "state=new/shop=y/a.csv"] {
        lake.drop_file(key, "a,1").await;
    }
    assert_eq!(lake.rows(), "ax,1 ay,1");
}

//! Partitions in the catalog follow the files.

use std::time::Duration;

use tokio::time::sleep;

use crate::{
    load::audit::backfill::Command,
    route::Change,
    tests::support::{
        client::Client,
        lake::{COLUMNS, Lake, message, outcomes, source},
    },
};

#[tokio::test(start_paused = true)]
async fn partitions_are_registered_in_batches_through_passing_errors() {
    let lake = Lake::new(&["max_shrink=100%"]);
    lake.world.lock().partition_failures = vec!["ConcurrentModificationException", "InternalServiceException"];
    let rows: Vec<String> = (1000..2100).map(|number| format!("r{number},{number}")).collect();
    assert_eq!(lake.drop_file("a.csv", &rows.join(" ")).await.partitions, 1100);
    assert_eq!(lake.rows(), rows.join(" "));
    lake.world.lock().partition_failures = vec!["AccessDeniedException"];
    let said = message(&lake.drop_file("a.csv", "a,777").await);
    assert!(said.contains("glue:BatchCreatePartition on db.t") && !said.contains("777"), "{said}");
    assert!(!lake.record("a.csv").unwrap().incomplete);
    lake.announce("a.csv", Change::Created).await;
    assert_eq!(lake.rows(), "a,777");
}

#[tokio::test(start_paused = true)]
async fn a_lagging_partition_is_updated_and_a_foreign_one_refused() {
    let lake = Lake::new(&[]);
    lake.drop_file("a.csv", "a,1").await;
    lake.define("id string, line int) PARTITIONED BY (p int", &["column.line.from=$line"]);
    lake.announce("a.csv", Change::Created).await;
    assert_eq!(
        (lake.rows().as_str(), lake.world.lock().partitions.values().next().unwrap().columns.len()),
        ("a|2,1", 2)
    );
    lake.world.lock().partitions.values_mut().for_each(|partition| partition.location = "s3://lake/elsewhere/".into());
    assert!(message(&lake.drop_file("b.csv", "b,1").await).contains("another location"));
    assert_eq!(lake.keys("t/").len(), 1);
    assert_eq!(lake.states().await, ["hidden", "never loaded", "unowned"]);
}

#[tokio::test(start_paused = true)]

async fn dropped_partitions_are_seen_and_registered_again_even_for_expired_sources() {
    let lake = Lake::new(&[]);
    lake.drop_file("a.csv", "a,1").await;
    lake.drop_file("b.csv", "b,2").await;
    lake.delete(&source("b.csv"));
    lake.world.lock().partitions.clear();
    assert_eq!(lake.states().await, ["unregistered", "unregistered"]);
    assert_eq!(outcomes(&lake.dry_run(Command::Load, None).await), "unchanged skipped skipped");
    assert_eq!(outcomes(&lake.load().await), "unchanged repaired repaired");
    assert_eq!((lake.rows().as_str(), lake.states().await), ("a,1 b,2", vec!["loaded", "loaded"]));
}

#[tokio::test(start_paused = true)]
async fn an_emptied_partition_is_removed_only_if_we_registered_it() {
    let lake = Lake::new(&[]);
    lake.drop_file("a.csv", "a,1 a,2 a,3").await;
    lake.drop_file("b.csv", "b,2").await;
    lake.world.lock().partitions.values_mut().last().unwrap().parameters.clear();
    lake.drop_file("a.csv", "a,4").await;
    assert_eq!(lake.partitions(), ["2", "3", "4"]);
    lake.unload("a.csv").await;
    assert_eq!(lake.partitions(), ["2", "3"]);
}

/// One load empties a partition, while another that starts a little later each time fills it.
#[tokio::test(start_paused = true)]
async fn a_partition_that_is_filled_while_it_is_removed_stays_registered() {
    for head_start in 0..60 {
        let lake = Lake::new(&[]);
        lake.drop_file("a.csv", "a,1").await;
        lake.upload("a.csv", "a,2");
        lake.upload("b.csv", "b,1");
        let taking =
            |millis| Client::new(&lake.world, Box::new(move |_, _| ([Duration::from_millis(millis); 2], None)), None);
        futures::join!(lake.announce_through(taking(10), "a.csv", Change::Created), async {
            sleep(Duration::from_millis(head_start * 10)).await;
            lake.announce_through(taking(1), "b.csv", Change::Created).await
        });
        assert_eq!(lake.rows(), "a,2 b,1", "{head_start}");
    }
}

#[tokio::test(start_paused = true)]
async fn rows_that_a_narrowed_projection_hides_need_attention() {
    let lake = Lake::new(&[]);
    lake.drop_file("a.csv", "a,1").await;
    lake.drop_file("b.csv", "b,7").await;
    let projected = |range| lake.define(COLUMNS, &["projection.enabled=true", "projection.p.type=integer", range]);
    projected("projection.p.range=1,5");
    lake.drop_file("c.csv", "c,8").await;
    assert_eq!(lake.states().await, ["loaded", "hidden", "rejected"]);
    projected("projection.p.range=1,9");
    assert_eq!(outcomes(&lake.load().await), "unchanged unchanged loaded");
}

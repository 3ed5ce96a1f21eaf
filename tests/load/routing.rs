//! Which tables a key reaches.

use tokio::time::Instant;

use crate::{
    load::Deadline,
    report::Outcome,
    route::Change,
    table::{Definition, TableName, Uri},
    tests::support::{
        client::{Client, Mishap},
        definition,
        lake::{COLUMNS, Lake, let_time_pass, outcomes},
    },
};

#[tokio::test(start_paused = true)]
async fn keys_are_routed_to_every_table_and_a_broken_one_stops_no_other() {
    let lake = Lake::new(&["source=s3://lake/", "key_pattern=csv$"]);
    for (name, location, property) in [
        ("broken", "s3://lake/broken/", "nope"),
        ("outer", "s3://lake/o/", "trim"),
        ("outer2", "s3://lake/o/2/", "trim"),
    ] {
        let mut table = definition(COLUMNS, &[&format!("{property}=true")]);
        (table.name, table.location) = (TableName::new("db", name), Some(location.into()));
        lake.world.lock().tables.insert(table.name.clone(), table);
    }
    lake.upload("a.csv", "a,1");
    let handled = async |bucket, key: &str| {
        let reports =
            lake.service().handle(&Uri::new(bucket, key), Change::Created, Instant::now(), &Deadline::none()).await;
        outcomes(&reports)
    };
    assert_eq!(handled("lake", "in/a.csv").await, "failed failed failed loaded");
    for key in
        ["t/p=1/x.csv", "broken/x.csv", "_hivedrop/x.csv", "x/", "x/_y/a.csv", ".a.csv", "a.csv.tmp", "a.csv._COPYING_"]
    {
        assert_eq!(handled("lake", key).await, "skipped", "{key}");
    }
    assert_eq!(handled("pond", "a.csv").await, "unrouted");
    let refused = Client::with_mishap(&lake.world, Mishap::ErrorBefore, |call, _| call == "tables");
    assert_eq!(outcomes(&lake.announce_through(refused, "a.csv", Change::Created).await), "failed");
}

#[tokio::test(start_paused = true)]

async fn a_key_that_no_pattern_takes_is_unrouted_until_a_table_takes_or_ignores_it() {
    let lake = Lake::new(&["key_pattern=^orders"]);
    lake.drop_file("orders_1.csv", "a,1").await;
    let report = lake.drop_file("Orders-2.csv", "b,1").await;
    assert!(report.outcome == Outcome::Unrouted && report.reason.unwrap().contains("key_pattern"));
    assert_eq!(lake.states().await, ["unrouted", "loaded"]);

    lake.define(COLUMNS, &["key_pattern=^orders", "ignore_keys=^Orders"]);
    assert_eq!(lake.announce("Orders-2.csv", Change::Created).await.outcome, Outcome::Skipped);
    assert_eq!(lake.states().await, ["loaded"]);

    lake.define(COLUMNS, &["key_pattern=^orders"]);
    let other = definition(COLUMNS, &["key_pattern=^Orders"]);
    lake.add_table(Definition { name: TableName::new("db", "u"), location: Some("s3://lake/u/".into()), ..other });
    assert_eq!(
        outcomes(&lake.announce_through(lake.client(), "Orders-2.csv", Change::Created).await),
        "skipped loaded"
    );
    assert_eq!(lake.states().await, ["loaded"]);
}

#[tokio::test(start_paused = true)]
async fn objects_older_than_the_start_are_no_sources() {
    // The world begins at 22:13:20 UTC.
    let lake = Lake::new(&["start=2023-11-15 07:13:21", "timezone=Asia/Tokyo"]);
    assert_eq!(lake.drop_file("old.csv", "a,1").await.outcome, Outcome::Skipped);
    let_time_pass().await;
    lake.upload("new.csv", "b,1");
    assert_eq!(outcomes(&lake.force(None).await), "loaded");
    assert_eq!((lake.rows().as_str(), lake.states().await), ("b,1", vec!["loaded"]));
}

//! What small files cost in calls, and in time when each call takes 20 ms. The clock is virtual, so nothing here is timed.
//!
//! `HIVEDROP_SOURCES` sets the size of the tables, and `make bench-calls` prints the figures for large ones.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use crate::{
    catalog::Listing,
    load::{
        Deadline,
        audit::{Scope, backfill::Command, status},
    },
    report::Outcome,
    route::Change,
    table::{Definition, TableName, Uri},
    tests::support::{
        bus::Bus,
        client::Client,
        definition,
        lake::{COLUMNS, Lake, command, name, service, source},
    },
};

const CALL: Duration = Duration::from_millis(20);
/// Enough for every kind of merge to come round.
const NEW_FILES: usize = 40;

fn sources() -> usize {
    std::env::var("HIVEDROP_SOURCES").map_or(300, |number| number.parse().unwrap())
}

fn client(lake: &Lake) -> Arc<Client> {
    Client::new(&lake.world, Box::new(|_, _| ([CALL, Duration::ZERO], None)), None)
}

/// A listing takes a call for each 1,000 objects, so a limit grows by so many listings beyond 10,000 sources.
fn limit(calls: usize, listings: usize) -> usize {
    calls + listings * sources().saturating_sub(10_000) / 1000
}

async fn calls_of<T>(lake: &Lake, work: impl Future<Output = T>) -> (usize, T) {
    lake.world.lock().calls.clear();
    let result = Box::pin(work).await;
    (lake.world.lock().calls.len(), result)
}

/// Two new keys, and a change to one of the file before. Each file has a partition in common with the next.
fn upload(lake: &Lake, number: usize) -> String {
    let (name, key, partition) = (format!("{number}0.csv"), 2 * number, number / 2);
    lake.upload(&name, &format!("{},{partition} {key},{partition} {},{}", key - 1, key + 1, partition + 1));
    name
}

/// In a function that has just started.
async fn calls_of_event(lake: &Lake, name: &str) -> usize {
    let (calls, reports) = calls_of(lake, lake.announce_through(client(lake), name, Change::Created)).await;
    assert_eq!(reports[0].outcome, Outcome::Loaded, "{reports:?}");
    calls
}

/// Fills the table by a backfill, and looks at it again. Returns the most calls that one of the next new files takes.
async fn measure(kind: &str, lake: &Lake) -> usize {
    let count = sources();
    (1..=count).for_each(|number| drop(upload(lake, number)));
    let (began, began_really) = (Instant::now(), std::time::Instant::now());
    let load = || async { command(client(lake), Command::Load, None, false).await.unwrap() };
    let (backfill, reports) = calls_of(lake, load()).await;
    let (waiting, working) = (began.elapsed().as_secs_f64(), began_really.elapsed().as_secs_f64());
    assert!(reports.len() == count && reports.iter().all(|report| report.error.is_none()), "{kind}");

    let (idle, reports) = calls_of(lake, load()).await;
    assert!(reports.iter().all(|report| report.outcome == Outcome::Unchanged), "{kind}");
    let (status, entries) = calls_of(lake, lake.status()).await;
    assert!(entries.len() == count && entries.iter().all(|entry| !entry.state.needs_attention()), "{kind}");
    let (hourly, _) = calls_of(lake, lake.service().check(lake.now(), &Deadline::none(), |_| ())).await;
    let mut new_file = 0;
    for number in count + 1..=count + NEW_FILES {
        new_file = new_file.max(calls_of_event(lake, &upload(lake, number)).await);
    }
    println!(
        "{kind}, {count} sources: a backfill takes {:.1} calls a file, and waits {waiting:.1} s ({:.0} files a second) beside {working:.1} s of work; \
         status takes {status} calls, an idle load {idle}, the hourly check {hourly}, and a new file at most {new_file}",
        backfill as f64 / count as f64,
        count as f64 / waiting,
    );
    assert!(backfill <= 15 * count && status.max(idle) <= limit(150, 9), "{kind}");
    new_file
}

async fn in_both(write: &str, most_for_a_new_file: usize) {
    let hive = Lake::of("id int) PARTITIONED BY (p int", &[write]);
    assert!(measure(&format!("Hive, {write}"), &hive).await <= most_for_a_new_file);
    let iceberg = Lake::iceberg("id int, p int) PARTITIONED BY (p", &[write]).await;
    assert!(measure(&format!("Iceberg, {write}"), &iceberg).await <= most_for_a_new_file);
}

#[tokio::test(start_paused = true)]
async fn appending() {
    in_both("write=append", 40).await;
}

#[tokio::test(start_paused = true)]
async fn replacing_the_table() {
    in_both("write=replace_table", limit(80, 1)).await;
}

#[tokio::test(start_paused = true)]
async fn replacing_partitions() {
    in_both("write=replace_partitions", limit(130, 5)).await;
}

#[tokio::test(start_paused = true)]
async fn upserting() {
    let lake = Lake::iceberg("id int, p int", &["write=upsert", "key=id"]).await;
    let new_file = measure("Iceberg, write=upsert", &lake).await;
    let mut calls = Vec::new();
    let (middle, recent) = (sources() / 2, sources() + NEW_FILES - 2);
    for (name, rows) in [
        ("10.csv".to_owned(), "1,7 3,7".to_owned()),
        (format!("{middle}5.csv"), format!("{},7 {},7 0,7", 2 * middle, 2 * middle + 2)),
        (format!("{recent}0.csv"), format!("{},7", 2 * recent)),
    ] {
        lake.upload(&name, &rows);
        calls.push(calls_of_event(&lake, &name).await);
    }
    println!(
        "Iceberg, write=upsert: correcting the oldest file, a late file and correcting a recent one take {calls:?} calls"
    );
    assert!(new_file <= limit(80, 2) && calls.iter().all(|calls| *calls <= limit(200, 2)));
    assert!(lake.is_clean().await);
}

#[tokio::test(start_paused = true)]
async fn a_small_hive_file_with_its_event_takes_ten_round_trips_in_a_warm_function() {
    let lake = Lake::new(&[]);
    let mut service = service(client(&lake));
    service.loader.event_bus = Some(Arc::new(Bus { delay: CALL, ..Bus::default() }));
    let mut round_trips = Vec::new();
    for (name, rows) in [("warm.csv", "w,0"), ("new-partition.csv", "a,1"), ("known-partition.csv", "b,1")] {
        lake.upload(name, rows);
        let began = Instant::now();
        service.handle(&source(name), Change::Created, began, &Deadline::none()).await;
        round_trips.push(began.elapsed().as_millis() / CALL.as_millis());
    }
    assert_eq!(round_trips[1..], [10, 10]);
}

#[tokio::test(start_paused = true)]
async fn the_status_of_500_tables_takes_under_ten_seconds() {
    for is_iceberg in [false, true] {
        let lake = Lake::new(&[]);
        let names = Vec::from_iter((1..500).map(|number| format!("t{number}")));
        for table in &names {
            let source = format!("source=s3://lake/in-{table}/");
            let location = Some(format!("s3://lake/{table}/"));
            if is_iceberg {
                lake.add_iceberg(table, "id string, p int", &[&source]).await;
            } else {
                lake.add_table(Definition {
                    name: TableName::new(&name().database, table),
                    location,
                    ..definition(COLUMNS, &[&source])
                });
            }
        }
        let (loading, asked) = (lake.service(), Instant::now());
        for file in names.iter().map(|table| Uri::new("lake", format!("in-{table}/a.csv"))) {
            lake.world.lock().write(&file, "id,p\na,1\n".into());
            assert_eq!(
                loading.handle(&file, Change::Created, asked, &Deadline::none()).await[0].outcome,
                Outcome::Loaded
            );
        }
        let (loader, began) = (service(client(&lake)).loader, Instant::now());
        let listing = Listing::take(&loader.definitions, &["db".into()]).await;
        let counts =
            status::of_each_table(&loader, &listing, &Scope::default(), async |_, entries| entries.len()).await;
        println!("status of 500 {} tables waits {:.1?}", if is_iceberg { "Iceberg" } else { "Hive" }, began.elapsed());
        assert_eq!(counts.into_iter().map(Result::unwrap).sum::<usize>(), names.len());
        assert!(began.elapsed() < Duration::from_secs(10));
    }
}

//! Loads whose query reads a lookup: order of arrival, changes, and chains of tables.

use crate::{
    load::Deadline,
    report::Outcome::{self, *},
    route::Change,
    table::{Definition, Uri},
    tests::support::{
        client::Client,
        definition,
        lake::{COLUMNS, Lake, service, source},
        text_table,
    },
};
use tokio::time::Instant;

/// The lookup maps each `id` to its partition, `p`.
fn lake(properties: &[&str]) -> Lake {
    let lake = Lake::new(
        &[&["sql=SELECT id, places.p FROM source JOIN places USING (id)", "ignore_columns=p"], properties].concat(),
    );
    lake.add_table(text_table("places", "id string, p int"));
    lake
}

fn write_lookup(lake: &Lake, rows: &str) -> Uri {
    let uri = Uri::new("lake", "places/all.csv");
    lake.world.lock().write(&uri, format!("id,p\n{}\n", rows.replace(' ', "\n")).into());
    uri
}

async fn announce(lake: &Lake, uri: &Uri) -> Vec<Outcome> {
    let reports = lake.service().handle(uri, Change::Created, Instant::now(), &Deadline::none()).await;
    reports.iter().map(|report| report.outcome).collect()
}

async fn drop_lookup(lake: &Lake, rows: &str) -> Vec<Outcome> {
    announce(lake, &write_lookup(lake, rows)).await
}

#[tokio::test]
async fn a_file_waits_for_its_lookup_and_for_its_keys() {
    let lake = lake(&[]);
    assert_eq!(lake.drop_file("a.csv", "a,").await.outcome, Waiting);
    assert_eq!(drop_lookup(&lake, "a,1").await, [Loaded]);
    assert_eq!(lake.drop_file("b.csv", "b,").await.outcome, Rejected);
    assert_eq!(drop_lookup(&lake, "a,2 b,oops").await, [Failed]);
    assert_eq!(drop_lookup(&lake, "a,2 b,2").await, [Loaded]);
    assert_eq!((lake.rows().as_str(), lake.keys("_hivedrop/t/waiting/")), ("a,1 b,2", vec![]));

    lake.world.lock().calls.clear();
    assert_eq!(drop_lookup(&lake, "a,3 b,3").await, [Skipped]);
    assert!(!lake.world.lock().calls.contains(&"get"), "no record is read to find what waits");
}

#[tokio::test]
async fn a_waiting_file_that_is_deleted_stops_waiting() {
    let lake = lake(&[]);
    lake.drop_file("a.csv", "a,").await;
    lake.delete(&source("a.csv"));
    assert_eq!((drop_lookup(&lake, "a,1").await, lake.keys("_hivedrop/t/waiting/")), (vec![Skipped], vec![]));
}

#[tokio::test]
async fn rows_keep_their_lookup_until_a_backfill() {
    let lake = lake(&[]);
    drop_lookup(&lake, "a,1").await;
    lake.drop_file("a.csv", "a,").await;
    drop_lookup(&lake, "a,2").await;
    assert_eq!(lake.announce("a.csv", Change::Created).await.outcome, Unchanged);
    assert_eq!((lake.rows().as_str(), lake.states().await), ("a,1", vec!["stale"]));

    lake.load().await;
    assert_eq!((lake.rows().as_str(), lake.states().await), ("a,2", vec!["loaded"]));
}

#[tokio::test]
async fn a_reload_resumes_and_leaves_what_was_never_loaded() {
    let lake = lake(&["on_lookup_change=reload"]);
    drop_lookup(&lake, "a,1 b,1 c,1").await;
    lake.drop_file("a.csv", "a,").await;
    lake.drop_file("b.csv", "b,").await;
    lake.upload("c.csv", "c,");
    let changed = write_lookup(&lake, "a,2 b,2 c,2");
    assert_eq!(lake.announce("a.csv", Change::Created).await.outcome, Loaded);
    assert_eq!(announce(&lake, &changed).await, [Loaded]);
    assert_eq!(announce(&lake, &changed).await, [Skipped]);
    assert_eq!(lake.rows(), "a,2 b,2");
}

/// The lookup arrives, and its event is handled to the end, just before each call of the file's load in turn.
#[tokio::test]
async fn a_lookup_that_arrives_at_any_moment_of_a_load_is_not_missed() {
    for (before, properties) in [("", &[][..]), ("z,9", &[]), ("a,1", &["on_lookup_change=reload"])] {
        for moment in 0.. {
            let lake = lake(properties);
            write_lookup(&lake, before);
            lake.upload("a.csv", "a,");
            let (arrival, mut calls) = (lake.clone(), 0);
            let (sender, handled) = std::sync::mpsc::channel();
            let fate = move |_, _: &str| {
                calls += 1;
                if calls == moment + 1 {
                    let (lake, runtime) =
                        (arrival.clone(), tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap());
                    let event = std::thread::spawn(move || runtime.block_on(drop_lookup(&lake, "a,2")));
                    // Under the load's lease the event has to wait, so the load goes on.
                    while !(event.is_finished() || (is_leased(&arrival) && has_arrived(&arrival))) {
                        std::thread::yield_now();
                    }
                    sender.send(event).unwrap();
                }
                Default::default()
            };
            let client = Client::new(&lake.world, Box::new(fate), None);
            service(client).handle(&source("a.csv"), Change::Created, Instant::now(), &Deadline::none()).await;
            let Ok(event) = handled.try_recv() else {
                assert!(moment > 4);
                break;
            };
            event.join().unwrap();
            assert_eq!(lake.rows(), "a,2", "lookup {before:?}, call {moment}");
        }
    }
}

fn is_leased(lake: &Lake) -> bool {
    lake.record("a.csv").is_some_and(|record| record.lock.leased)
}

fn has_arrived(lake: &Lake) -> bool {
    lake.world.lock().objects[&Uri::new("lake", "places/all.csv")].0.ends_with(b"a,2\n")
}

fn served_places(properties: &[&str]) -> Definition {
    let table = definition("id string, p int", &[&["source=s3://lake/new-places/"], properties].concat());
    Definition { name: "db.places".parse().unwrap(), location: Some("s3://lake/places/".into()), ..table }
}

#[tokio::test]
async fn a_served_table_can_be_a_lookup_but_not_in_a_cycle() {
    let lake = lake(&[]);
    lake.add_table(served_places(&[]));
    assert_eq!(lake.drop_file("a.csv", "a,").await.outcome, Waiting);
    let uri = Uri::new("lake", "new-places/1.csv");
    lake.world.lock().write(&uri, "id,p\na,7\n".into());
    assert_eq!((announce(&lake, &uri).await, lake.rows().as_str()), (vec![Loaded, Loaded], "a,7"));

    lake.add_table(served_places(&["sql=SELECT id, t.p FROM source JOIN t USING (id)"]));
    assert!(lake.drop_file("b.csv", "a,").await.error.unwrap().message.contains("made from it in turn"));
}

#[tokio::test]
async fn a_warm_function_tells_lookups_of_one_folder_apart() {
    let lake = lake(&[]);
    let service = lake.service();
    write_lookup(&lake, "a,1");
    lake.add_table(Definition { name: "db.renamed".parse().unwrap(), ..text_table("places", "id string, p int") });
    for table in ["places", "renamed"] {
        lake.define(COLUMNS, &[&format!("sql=SELECT id, l.p FROM source JOIN {table} l USING (id)")]);
        lake.upload("a.csv", "a,");
        let reports = service.handle(&source("a.csv"), Change::Created, Instant::now(), &Deadline::none()).await;
        assert_eq!(reports[0].outcome, Loaded);
    }
}

#[tokio::test]
async fn a_lookup_above_the_limit_is_refused_unread() {
    let lake = lake(&[]);
    let uri = write_lookup(&lake, "a,1");
    lake.world.lock().objects.get_mut(&uri).unwrap().1.size = 65 << 20;
    assert!(lake.drop_file("a.csv", "a,").await.error.unwrap().message.contains("above the limit of 64 MiB"));
}

//! The cases of the load protocol, one at a time, in memory.

use std::time::Duration;

use crate::{
    load::{
        Change, Deadline, Intent, Request, backfill,
        ledger::{Ledger, Record, Verdict},
        routing::{Listing, Served},
        status,
    },
    report::{Audience, Outcome, Report},
    table::{TableName, Uri},
};
use tokio::time::{Instant, sleep};

use crate::tests::support::{
    lake::{COLUMNS, Lake, service, source},
    memory::{Client, Mishap},
};

impl Lake {
    async fn by_hand(&self, name: &str, intent: Intent) -> Outcome {
        let loader = self.service().loader;
        let served = Served::read(&*loader.catalog, self.recipe().name()).await.unwrap();
        loader.load(served, Request::new(source(name), intent, Instant::now()), &Deadline::none()).await.outcome
    }

    async fn backfill(&self, force: bool) -> Result<Vec<Outcome>, String> {
        let loader = self.service().loader;
        let (listing, served) = Listing::for_table(&*loader.catalog, self.recipe().name()).await.unwrap();
        let mut outcomes = Vec::new();
        for request in backfill::requests(&*loader.store, &listing, &served, None, force)
            .await
            .map_err(|error| error.to_string())?
        {
            outcomes.push(loader.load(served.clone(), request, &Deadline::none()).await.outcome);
        }
        Ok(outcomes)
    }

    async fn states(&self) -> Vec<&'static str> {
        let client = Client::reliable(&self.world);
        let (listing, served) = Listing::for_table(&*client, self.recipe().name()).await.unwrap();
        let mut entries =
            status::entries(&*client, &listing, &served.recipe, None, jiff::Timestamp::MIN).await.unwrap();
        entries.sort_by(|a, b| a.uri.cmp(&b.uri));
        entries.iter().map(|entry| entry.state.name()).collect()
    }

    async fn announce_with(&self, name: &str, call: &'static str, nth: usize, deadline: &Deadline) -> Report {
        let mut seen = 0;
        let fate = move |name| {
            seen += usize::from(name == call);
            (Default::default(), (name == call && seen == nth).then_some(Mishap::ErrorBefore))
        };
        service(Client::new(&self.world, Box::new(fate), None))
            .handle(&source(name), Change::Created, Instant::now(), deadline)
            .await
            .remove(0)
    }
}

fn message(report: &Report) -> String {
    report.message(Audience::Function).unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_correction_moves_its_own_rows_and_no_others() {
    let lake = Lake::new(&[]);
    lake.drop_file("a.csv", "a1,1 a2,2").await;
    lake.drop_file("b.csv", "b1,1").await;
    assert_eq!(lake.announce("a.csv", Change::Created).await.outcome, Outcome::Unchanged);
    assert_eq!(lake.drop_file("a.csv", "a1,3 a2,2").await.partitions, 2);
    assert_eq!(lake.rows(), "a1,3 a2,2 b1,1");
}

#[tokio::test(start_paused = true)]
async fn a_small_file_takes_nine_calls_and_eight_in_a_known_partition() {
    let (lake, deadline) = (Lake::new(&[]), Deadline::none());
    let service = lake.service();
    let mut calls = Vec::new();
    for (name, rows) in [("warm.csv", "w,0"), ("a.csv", "a,1"), ("b.csv", "b,1")] {
        sleep(Duration::from_secs(1)).await;
        lake.upload(name, rows);
        service.handle(&source(name), Change::Created, Instant::now(), &deadline).await;
        calls.push(std::mem::take(&mut lake.world.lock().calls).len());
    }
    assert_eq!(calls[1..], [9, 8]);
}

#[tokio::test(start_paused = true)]
async fn a_rejected_correction_keeps_the_rows_and_is_rejected_again() {
    let lake = Lake::new(&[]);
    lake.drop_file("a.csv", "a1,1").await;
    let first = lake.drop_file("a.csv", "a1,2 a2,secret").await;
    let again = lake.announce("a.csv", Change::Created).await;
    assert_eq!(
        (first.outcome, first.to_json(Audience::Function)),
        (Outcome::Rejected, again.to_json(Audience::Function))
    );
    assert!(!message(&first).contains("secret") && !format!("{:?}", lake.record("a.csv")).contains("secret"));
    assert_eq!((lake.rows().as_str(), lake.keys("_hivedrop/t/rejects/").len()), ("a1,1", 1));
    lake.drop_file("a.csv", "a1,2").await;
    assert_eq!((lake.rows().as_str(), lake.keys("_hivedrop/t/rejects/").len()), ("a1,2", 0));
}

#[tokio::test(start_paused = true)]
async fn a_changed_table_is_seen_at_once_despite_the_cached_listing() {
    let (lake, deadline) = (Lake::new(&["nul=x"]), Deadline::none());
    let service = lake.service();
    lake.upload("a.csv", "a1,1 a2,NA");
    for (properties, outcome) in [
        ("nul=x", Outcome::Failed),
        ("trim=true", Outcome::Rejected),
        ("null=NA", Outcome::Loaded),
        ("null=NA", Outcome::Unchanged),
    ] {
        sleep(Duration::from_secs(1)).await;
        lake.define(COLUMNS, &[properties]);
        assert_eq!(
            service.handle(&source("a.csv"), Change::Created, Instant::now(), &deadline).await[0].outcome,
            outcome
        );
    }
    sleep(Duration::from_secs(1)).await;
    lake.define(COLUMNS, &["source=s3://lake/new/"]);
    let uri = Uri::new("lake", "new/b.csv");
    lake.world.lock().write(&uri, "id,p\nb,1\n".into());
    assert_eq!(service.handle(&uri, Change::Created, Instant::now(), &deadline).await[0].outcome, Outcome::Loaded);
}

#[tokio::test(start_paused = true)]
async fn rows_go_only_by_a_real_delete_under_remove() {
    for (on_delete, change, rows) in [
        ("keep", Change::Deleted, "a,1"),
        ("remove", Change::Expired, "a,1"),
        ("remove", Change::Created, "a,1"),
        ("remove", Change::Deleted, ""),
    ] {
        let lake = Lake::new(&[&format!("on_delete={on_delete}")]);
        lake.drop_file("a.csv", "a,1").await;
        lake.announce("a.csv", Change::Deleted).await;
        lake.delete(&source("a.csv"));
        assert!(lake.announce("a.csv", change).await.error.is_none());
        assert_eq!(lake.rows(), rows);
    }
    assert!(message(&Lake::new(&[]).announce("gone.csv", Change::Created).await).contains("never loaded"));
}

#[tokio::test(start_paused = true)]
async fn unload_sticks_until_a_new_version_or_force() {
    let lake = Lake::new(&[]);
    lake.drop_file("a.csv", "a,1").await;
    assert_eq!(lake.by_hand("a.csv", Intent::Unload).await, Outcome::Removed);
    lake.define(COLUMNS, &["trim=true"]);
    assert_eq!((lake.backfill(false).await.unwrap(), lake.rows()), (vec![Outcome::Unchanged], String::new()));
    assert_eq!((lake.by_hand("a.csv", Intent::Force).await, lake.rows()), (Outcome::Loaded, "a,1".into()));
    lake.by_hand("a.csv", Intent::Unload).await;
    sleep(Duration::from_secs(2)).await;
    assert_eq!(lake.drop_file("a.csv", "a,1").await.outcome, Outcome::Loaded);
    assert_eq!(lake.by_hand("typo.csv", Intent::Unload).await, Outcome::Failed);
}

#[tokio::test(start_paused = true)]
async fn status_tells_each_state_and_missing_outputs_stay_missing() {
    let lake = Lake::new(&[]);
    for (name, rows) in [("a", "a,1"), ("b", "a,1"), ("c", "c,x"), ("d", "d,1"), ("e", "e,7"), ("f", "f,1")] {
        lake.drop_file(name, rows).await;
    }
    lake.upload("d", "d,2");
    lake.delete(&lake.keys("t/p=7/")[0]);
    lake.upload("f", "f,2");
    assert_eq!(lake.announce_with("f", "put", 2, &Deadline::none()).await.outcome, Outcome::Failed);
    lake.upload("g", "g,1");
    lake.world.lock().write(&Uri::new("lake", "t/p=9/part-0.parquet"), "".into());
    let mut states =
        ["loaded", "same bytes", "rejected", "stale", "missing outputs", "incomplete", "never loaded", "unowned"];
    assert_eq!(lake.states().await, states);
    lake.backfill(false).await.unwrap();
    (states[3], states[5], states[6]) = ("loaded", "loaded", "loaded");
    assert_eq!(lake.states().await, states);
}

#[tokio::test(start_paused = true)]
async fn a_lost_ledger_is_rebuilt_from_file_names() {
    let lake = Lake::new(&[]);
    lake.drop_file("a.csv", "a,1").await;
    lake.drop_file("b.csv", "b,1").await;
    lake.keys("_hivedrop/").iter().for_each(|uri| lake.delete(uri));
    assert_eq!(lake.states().await, ["stale", "stale"]);
    lake.by_hand("b.csv", Intent::Unload).await;
    lake.drop_file("a.csv", "a,2").await;
    lake.backfill(false).await.unwrap();
    assert_eq!(lake.rows(), "a,2");
}

#[tokio::test(start_paused = true)]
async fn a_moved_source_needs_force_with_or_without_its_ledger() {
    let lake = Lake::new(&[]);
    lake.drop_file("a.csv", "a,1").await;
    lake.upload("moved/a.csv", "a,1");
    lake.define(COLUMNS, &["source=s3://lake/in/moved/"]);
    assert!(lake.backfill(false).await.unwrap_err().contains("--force"));
    lake.keys("_hivedrop/").iter().for_each(|uri| lake.delete(uri));
    assert!(lake.backfill(false).await.unwrap_err().contains("--force"));
    assert_eq!(lake.backfill(true).await.unwrap(), [Outcome::Loaded]);
}

#[tokio::test(start_paused = true)]
async fn a_version_1_record_is_read_and_written_unchanged() {
    let sample = include_bytes!("fixtures/ledger-v1.json");
    let record = Record::parse(sample, &source("record")).unwrap();
    assert_eq!((record.verdict(), record.outputs[0].rows), (Some(Verdict::Rejected), Some(2)));
    assert_eq!(String::from_utf8(record.to_bytes()).unwrap(), str::from_utf8(sample).unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_newer_record_is_never_overwritten() {
    let lake = Lake::new(&[]);
    let uri = Ledger::of(&lake.recipe().location).record(&source("a.csv"));
    lake.world.lock().write(&uri, r#"{"format":2}"#.into());
    assert!(message(&lake.drop_file("a.csv", "a,1").await).contains("newer hivedrop"));
    assert_eq!(lake.by_hand("a.csv", Intent::Force).await, Outcome::Failed);
    assert_eq!(lake.world.lock().objects[&uri].0, r#"{"format":2}"#);
}

#[tokio::test(start_paused = true)]
async fn a_record_cannot_make_us_delete_another_file() {
    let lake = Lake::new(&[]);
    lake.drop_file("a.csv", "a,1").await;
    lake.drop_file("b.csv", "b,1").await;
    let mut record = lake.record("a.csv").unwrap();
    record.outputs.extend(lake.record("b.csv").unwrap().outputs);
    let uri = Ledger::of(&lake.recipe().location).record(&source("a.csv"));
    lake.world.lock().write(&uri, record.to_bytes().into());
    lake.by_hand("a.csv", Intent::Unload).await;
    assert_eq!(lake.rows(), "b,1");
}

#[tokio::test(start_paused = true)]
async fn near_the_deadline_nothing_is_claimed() {
    let lake = Lake::new(&[]);
    lake.upload("a.csv", "a,1");
    let report = lake.announce_with("a.csv", "", 0, &Deadline::within(Duration::from_millis(200))).await;
    assert!(message(&report).contains("hivedrop load") && lake.record("a.csv").is_none());
}

#[tokio::test(start_paused = true)]
async fn partitions_are_registered_in_batches_through_passing_errors() {
    let lake = Lake::new(&[]);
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
}

#[tokio::test(start_paused = true)]
async fn keys_are_routed_to_every_table_and_a_broken_one_stops_no_other() {
    let lake = Lake::new(&["source=s3://lake/", "key_pattern=csv$"]);
    for (name, location, property) in [
        ("broken", "s3://lake/broken/", "nope"),
        ("outer", "s3://lake/o/", "trim"),
        ("outer2", "s3://lake/o/2/", "trim"),
    ] {
        let mut table = crate::tests::support::definition(COLUMNS, &[&format!("{property}=true")]);
        (table.name, table.location) = (TableName::new("db", name), Some(location.into()));
        lake.world.lock().tables.insert(table.name.clone(), table);
    }
    lake.upload("a.csv", "a,1");
    let outcomes = async |bucket, key: &str| {
        let reports =
            lake.service().handle(&Uri::new(bucket, key), Change::Created, Instant::now(), &Deadline::none()).await;
        reports.iter().map(|report| report.outcome.name()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(outcomes("lake", "in/a.csv").await, "failed failed failed loaded");
    for key in [
        "t/p=1/x.csv",
        "broken/x.csv",
        "_hivedrop/x.csv",
        "x/",
        "x/_y/a.csv",
        ".a.csv",
        "a.csv.tmp",
        "a.csv._COPYING_",
        "a.txt",
    ] {
        assert_eq!(outcomes("lake", key).await, "skipped", "{key}");
    }
    assert_eq!(outcomes("pond", "a.csv").await, "unrouted");
    assert_eq!(lake.announce_with("a.csv", "tables", 1, &Deadline::none()).await.outcome, Outcome::Failed);
}

#[tokio::test]
async fn a_large_file_resumes_its_download_and_leaves_no_unfinished_upload() {
    let lake = Lake::new(&["parquet.compression=uncompressed"]);
    let rows: Vec<String> = (10_000..22_000).map(|number| format!("{number}{},1", "x".repeat(1000))).collect();
    lake.upload("a.csv", &rows.join(" "));
    for (call, nth) in [("upload_part", 2), ("complete_upload", 1)] {
        assert_eq!(lake.announce_with("a.csv", call, nth, &Deadline::none()).await.outcome, Outcome::Failed);
        assert!(lake.world.lock().uploads.is_empty() && lake.keys("t/").is_empty());
    }
    lake.world.lock().broken_downloads = 3;
    assert_eq!(lake.announce("a.csv", Change::Created).await.outcome, Outcome::Loaded);
    assert!(lake.rows() == rows.join(" ") && lake.world.lock().uploads.is_empty());
}

//! An Iceberg table: commits, compaction and settings.

use std::time::Duration;

use futures::future::join_all;
use tokio::time::Instant;

use crate::{
    load::{Change, Deadline, Listing},
    table::{Recipe, ddl},
    tests::support::{
        client::Client,
        iceberg::{POINTER, Snapshot, compact},
        lake::{Lake, message, name, outcomes, service, source},
    },
};

const COLUMNS: &str = "id string, p int) PARTITIONED BY (p";

fn snapshot(lake: &Lake) -> Snapshot {
    Snapshot::current(&lake.world.lock())
}

#[tokio::test(start_paused = true)]
async fn a_source_is_corrected_and_unloaded_after_compaction_and_a_lost_ledger() {
    let lake = Lake::iceberg(COLUMNS, &[]).await;
    lake.drop_file("a.csv", "a1,1 a2,2").await;
    lake.drop_file("b.csv", "b1,1").await;
    compact(&lake.world).await;
    assert_eq!(lake.states().await, ["loaded", "loaded"]);
    let report = lake.drop_file("a.csv", "a3,3").await;
    assert_eq!((lake.rows().as_str(), report.changes.inserted, report.changes.deleted), ("a3,3 b1,1", 1, 2));

    compact(&lake.world).await;
    lake.lose_ledger();
    lake.drop_file("b.csv", "b2,3").await;
    assert_eq!(lake.states().await, ["stale", "loaded"]);
    lake.load().await;
    assert_eq!(lake.rows(), "a3,3 b2,3");
    lake.unload("a.csv").await;
    assert_eq!((lake.rows().as_str(), lake.states().await), ("b2,3", vec!["unloaded", "loaded"]));
}

#[tokio::test(start_paused = true)]
async fn a_rollback_or_a_deleted_file_is_not_called_healthy() {
    let lake = Lake::iceberg(COLUMNS, &[]).await;
    lake.drop_file("a.csv", "old,1").await;
    let before = snapshot(&lake).pointer;
    lake.drop_file("a.csv", "new,1").await;
    lake.world.lock().tables.get_mut(&name()).unwrap().set(POINTER, &before);
    assert_eq!(lake.states().await, ["missing outputs"]);
    lake.force(None).await;
    lake.keys("t/data/").iter().for_each(|uri| lake.delete(uri));
    assert_eq!(lake.states().await, ["missing outputs"]);
    lake.force(None).await;
    assert_eq!((lake.rows().as_str(), lake.states().await), ("new,1", vec!["loaded"]));
}

#[tokio::test(start_paused = true)]
async fn the_files_of_one_event_are_one_snapshot() {
    let lake = Lake::iceberg(COLUMNS, &[]).await;
    let sources: Vec<_> = (0..10).map(|number| format!("{number}.csv")).collect();
    sources.iter().for_each(|name| lake.upload(name, &format!("{name},1")));
    let slow =
        Client::new(&lake.world, Box::new(|_, _| ([Duration::from_millis(fastrand::u64(5..20)); 2], None)), None);
    let (service, deadline) = (service(slow), Deadline::none());
    join_all(
        sources
            .iter()
            .map(async |name| service.handle(&source(name), Change::Created, Instant::now(), &deadline).await),
    )
    .await;
    let snapshot = snapshot(&lake);
    assert_eq!((snapshot.rows().len(), snapshot.metadata.snapshots().len()), (10, 1));
}

#[tokio::test(start_paused = true)]
async fn manifests_are_merged_and_old_metadata_is_deleted() {
    let lake = Lake::iceberg(COLUMNS, &[]).await;
    let service = lake.service();
    for number in 0..110 {
        lake.upload(&format!("{number}.csv"), &format!("{number},1"));
        service.handle(&source(&format!("{number}.csv")), Change::Created, Instant::now(), &Deadline::none()).await;
    }
    let metadata_files = lake.keys("t/metadata/").iter().filter(|uri| uri.key.ends_with(".metadata.json")).count();
    let snapshot = snapshot(&lake);
    assert_eq!((snapshot.rows().len(), snapshot.manifest_count, metadata_files), (110, 11, 101));
    lake.drop_file("7.csv", "seven,2").await;
    assert_eq!(
        lake.query().unwrap().iter().filter(|row| ["7,1", "seven,2"].contains(&row.as_str())).collect::<Vec<_>>(),
        ["seven,2"]
    );
}

#[tokio::test(start_paused = true)]
async fn settings_are_on_the_database_and_a_fix_names_it() {
    let lake = Lake::iceberg("id int, p int", &[]).await;
    assert!(lake.world.lock().tables[&name()].parameters.keys().all(|name| !name.starts_with("hivedrop.")));
    let said = message(&lake.drop_file("a.csv", "N/A,1").await);
    assert!(said.contains("Fix: ALTER DATABASE `db` SET DBPROPERTIES ('hivedrop.t.null' = "), "{said}");
    lake.set("null", "N/A").await;
    assert_eq!((outcomes(&lake.load().await).as_str(), lake.rows().as_str()), ("loaded", "∅,1"));

    lake.world
        .lock()
        .databases
        .get_mut("db")
        .unwrap()
        .0
        .insert("hivedrop.typo.source".into(), "s3://lake/other/".into());
    let (listing, _) = Listing::for_table(&lake.service().loader, &name()).await.unwrap();
    assert_eq!(
        listing.stray_settings().collect::<Vec<_>>(),
        ["database db has settings for \"typo\", which is none of its tables"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_new_field_becomes_a_column_with_the_schema() {
    let lake = Lake::iceberg("id string, p int", &["extra_columns=add"]).await;
    assert_eq!(lake.drop_lines("a.csv", "id,p,Unit/Price a,1,9").await.error, None);
    assert_eq!(lake.drop_lines("b.csv", "id,p b,2").await.error, None);
    assert_eq!((lake.rows().as_str(), lake.states().await), ("a|1,9 b|2,∅", vec!["loaded", "loaded"]));
}

#[tokio::test(start_paused = true)]
async fn other_formats_and_encryption_are_refused() {
    for (from, to, cause) in [
        ("\"format-version\":2", "\"format-version\":1", "format version 1"),
        ("\"format-version\":2", "\"format-version\":3,\"next-row-id\":0", "format version 3"),
        ("\"properties\":{", "\"properties\":{\"encryption.key-id\":\"k\",", "encryption"),
    ] {
        let lake = Lake::iceberg(COLUMNS, &[]).await;
        let uri = snapshot(&lake).pointer.parse().unwrap();
        let text = String::from_utf8(lake.world.lock().objects[&uri].0.to_vec()).unwrap();
        lake.world.lock().write(&uri, text.replace(from, to).into());
        let said = message(&lake.drop_file("a.csv", "a,1").await);
        assert!(said.contains(cause), "{said}");
    }
}

#[test]
fn a_table_with_no_path_column_is_given_the_statements_that_add_one() {
    let text = "CREATE TABLE db.t (id int) LOCATION 's3://lake/t/' TBLPROPERTIES ('table_type'='ICEBERG', 'hivedrop.source'='s3://lake/in/')";
    let said = Recipe::new(&ddl::parse(text).unwrap()[0].table, &[], crate::sql::tables_named).unwrap_err().to_string();
    let statements = "ALTER TABLE `db`.`t` ADD COLUMNS (source_file string); ALTER DATABASE `db` SET DBPROPERTIES ('hivedrop.t.column.source_file.from' = '$path')";
    assert!(said.ends_with(statements), "{said}");
}

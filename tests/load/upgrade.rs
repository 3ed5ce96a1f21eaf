//! Tables as the releases of formats 1 and 2 stored them, in `fixtures/`.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use crate::{
    load::audit::backfill::Command,
    report::Outcome,
    route::Change,
    store::{CatalogPartition, Version},
    table::{DatabaseSettings, Uri, ddl},
    tests::support::{
        lake::{Lake, command, message, outcomes, record_uri, source},
        world::World,
    },
};

const COLUMNS: &str = "id string, x double) PARTITIONED BY (p int";
const ROWS: &str = "05|5.0,1 1|0.5,1 2|∅,2 3|3.0,3 7|7.0,1";
/// Of `expired.csv`, `plain.csv`, `spoilt.csv`, `unloaded.csv` and `売上 3月.csv`.
const STATES: [&str; 5] = ["loaded", "loaded", "rejected", "unloaded", "loaded"];

fn stored() -> Lake {
    restore(&serde_json::from_str(include_str!("../fixtures/format-1.json")).unwrap())
}

fn of_format_2(name: &str) -> Lake {
    restore(&serde_json::from_str::<Value>(include_str!("../fixtures/format-2.json")).unwrap()[name])
}

fn restore(stored: &Value) -> Lake {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let parameters = |name: &str| serde_json::from_value(stored.get(name)?.clone()).ok();
    let mut table = ddl::parse(&text(&stored["ddl"])).unwrap().remove(0).declared;
    table.parameters = parameters("table_parameters").unwrap_or(table.parameters);
    let lake = Lake { world: World::shared() };
    lake.add_table(table.clone());
    let mut world = lake.world.lock();
    world.databases.insert("db".into(), DatabaseSettings(parameters("database_parameters").unwrap_or_default()));
    for (key, object) in stored["objects"].as_object().unwrap() {
        let body = object["text"].as_str().map_or_else(|| STANDARD.decode(text(&object["base64"])).unwrap(), Vec::from);
        let version = Version {
            etag: text(&object["etag"]),
            modified: text(&object["modified"]).parse().unwrap(),
            size: body.len() as u64,
        };
        world.objects.insert(Uri::new("lake", key), (body.into(), version));
    }
    for partition in stored["partitions"].as_array().unwrap() {
        let partition = CatalogPartition {
            values: vec![text(&partition["values"][0])],
            location: text(&partition["location"]),
            columns: table.columns.clone(),
            serde: table.format.serde.clone(),
            parameters: serde_json::from_value(partition["parameters"].clone()).unwrap(),
        };
        world.partitions.insert((table.name.clone(), partition.values.clone()), partition);
    }
    drop(world);
    lake
}

#[tokio::test(start_paused = true)]
async fn nothing_is_stale_by_the_upgrade_and_load_rewrites_no_file() {
    let lake = stored();
    assert_eq!((lake.rows().as_str(), lake.states().await), (ROWS, STATES.to_vec()));
    assert_eq!(lake.status().await[4].rejects.iter().filter(|uri| lake.keys("").contains(uri)).count(), 1);
    assert_eq!(lake.announce("plain.csv", Change::Created).await.outcome, Outcome::Unchanged);
    let files = || lake.keys("t/").iter().map(|uri| lake.world.lock().objects[uri].clone()).collect::<Vec<_>>();
    let before = files();
    assert_eq!(outcomes(&lake.load().await), "unchanged rejected unchanged unchanged");
    assert!(files() == before && lake.states().await == STATES);
    assert_eq!(lake.drop_lines("done/plain.csv", "id,x,p 1,0.5,1 2,,2").await.outcome, Outcome::Duplicate);
}

#[tokio::test(start_paused = true)]
async fn its_sources_are_corrected_and_unloaded() {
    let lake = stored();
    lake.drop_lines("plain.csv", "id,x,p 1,1,5").await;
    lake.drop_lines("spoilt.csv", "id,x,p 7,8,1").await;
    lake.unload("expired.csv").await;
    lake.unload("売上 3月.csv").await;
    assert_eq!((lake.rows().as_str(), lake.keys("t/").len()), ("1|1.0,5 7|8.0,1", 2));
    assert_eq!(
        (lake.partitions(), lake.keys("_hivedrop/t/rejects/")),
        (vec!["1".into(), "4".into(), "5".into()], vec![])
    );
    assert_eq!(lake.states().await, ["unloaded", "loaded", "loaded", "unloaded", "unloaded"]);
}

#[tokio::test(start_paused = true)]
async fn its_files_follow_changes_to_the_table() {
    let lake = stored();
    lake.define(COLUMNS, &["max_bad_rows=1", "ignore_columns=memo"]);
    assert_eq!(lake.states().await[1], "loaded");
    lake.define(COLUMNS, &["max_bad_rows=1", "column.x.from=y", "missing_columns=null"]);
    assert!(
        message(&command(lake.client(), Command::Load, Some("plain.csv"), false).await.unwrap()[0]).contains("NULL")
    );
    lake.define("id int, x double) PARTITIONED BY (p int", &["max_bad_rows=1"]);
    lake.load().await;
    assert_eq!((lake.rows().as_str(), lake.states().await), ("1|0.5,1 2|∅,2 3|3.0,3 5|5.0,1 7|7.0,1", STATES.to_vec()));
}

#[tokio::test(start_paused = true)]
async fn a_file_that_is_renamed_before_its_content_is_recorded_is_not_doubled_unnoticed() {
    let lake = stored();
    let object = lake.world.lock().objects.remove(&source("plain.csv")).unwrap();
    lake.world.lock().objects.insert(source("renamed.csv"), object);
    assert!(message(&lake.load().await[0]).contains("has moved"));
    lake.announce("renamed.csv", Change::Created).await;
    assert_eq!(lake.states().await[2], "same bytes");
}

#[tokio::test(start_paused = true)]
async fn nothing_of_format_2_is_stale_by_the_upgrade_or_by_moving_its_settings() {
    for (name, rows, states) in [
        ("copies", "a,1 a,2 b,1", &["loaded", "moved", "rejected", "duplicate", "loaded"][..]),
        ("batch", "a,1 b,2", &["superseded", "superseded", "loaded", "loaded"]),
        ("window", "a,1 b,2 c,3 c,4", &["loaded"; 3]),
        ("upsert", "a,2 c,1 d,3", &["loaded"; 3]),
    ] {
        let lake = of_format_2(name);
        let files = lake.keys("t/");
        assert_eq!((lake.rows().as_str(), &lake.states().await[..]), (rows, states), "{name}");
        lake.set("on_delete", "keep").await;
        assert!(
            lake.load().await.iter().all(|report| matches!(report.outcome, Outcome::Unchanged | Outcome::Rejected))
        );
        assert_eq!((lake.keys("t/"), &lake.states().await[..]), (files, states), "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn sources_of_format_2_are_corrected_and_unloaded() {
    let lake = of_format_2("copies");
    lake.drop_file("a.csv", "corrected,1").await;
    lake.unload("done/b.csv").await;
    assert_eq!(lake.rows(), "a,1 a,2 corrected,1");

    let lake = of_format_2("batch");
    lake.drop_file("2/b.csv", "corrected,3").await;
    assert_eq!(lake.rows(), "a,1 corrected,3");
    lake.unload("2/").await;
    assert_eq!(lake.rows(), "old,1");

    let lake = of_format_2("window");
    lake.drop_file("2.csv", "corrected,3").await;
    lake.unload(&format!("3-{}.csv", "long".repeat(20))).await;
    assert_eq!(lake.rows(), "a,1 a,2 corrected,3");

    // What the expired source changed and deleted stays so.
    let lake = of_format_2("upsert");
    lake.drop_lines("1.csv", "Op,id,p I,a,9 I,b,9 I,c,9").await;
    lake.unload("3.csv").await;
    assert_eq!((lake.rows().as_str(), lake.states().await), ("a,2 c,9", vec!["loaded", "loaded", "unloaded"]));
}

#[tokio::test(start_paused = true)]
async fn key_files_of_format_2_are_merged_into_runs() {
    let lake = of_format_2("upsert");
    let key_files = lake.keys("_hivedrop/t/keys/");
    for number in 4..12 {
        lake.drop_lines(&format!("{number}.csv"), "Op,id,p U,e,5").await;
    }
    assert!(key_files.len() == 3 && lake.keys("_hivedrop/t/keys/").iter().all(|uri| !key_files.contains(uri)));
    lake.drop_lines("1.csv", "Op,id,p I,a,9 I,b,9 I,c,9").await;
    lake.unload("3.csv").await;
    assert_eq!(lake.rows(), "a,2 c,9 e,5");
    assert!(lake.is_clean().await);
}

#[tokio::test(start_paused = true)]
async fn a_move_that_format_2_left_half_made_is_finished() {
    let lake = of_format_2("copies");
    lake.drop_file("old.csv", "moved,7").await;
    lake.delete(&source("old.csv"));
    let mut record: Value = serde_json::from_slice(&lake.world.lock().objects[&record_uri("done/b.csv")].0).unwrap();
    record["follow_ups"] = json!([{ "source": "s3://lake/in/old.csv", "release": "its publication", "asked_by": "" }]);
    record["last"]["finished"] = json!(jiff::Timestamp::now());
    lake.world.lock().write(&record_uri("done/b.csv"), record.to_string().into());
    assert!(lake.states().await.contains(&"incomplete"));
    lake.load().await;
    assert!(lake.rows() == "a,1 a,2 b,1" && !lake.states().await.contains(&"incomplete"));
}

#[tokio::test(start_paused = true)]
async fn large_key_files_of_format_2_are_made_into_runs_before_they_are_used() {
    let (lake, mut random) = (of_format_2("upsert"), fastrand::Rng::with_seed(1));
    let key_files = lake.keys("_hivedrop/t/keys/");
    for uri in &key_files {
        let mut world = lake.world.lock();
        let mut keys = world.objects[uri].0.as_chunks::<12>().0.to_vec();
        let deletion = |_| std::array::from_fn(|byte| random.u8(..) | u8::from(byte == 11));
        keys.extend((0..100_000).map(deletion));
        keys.sort_by(|a, b| b.cmp(a));
        world.write(uri, keys.concat().into());
    }
    lake.drop_lines("0.csv", "Op,id,p I,a,9 I,b,9 I,z,9").await;
    assert!(lake.keys("_hivedrop/t/keys/").iter().all(|uri| !key_files.contains(uri)));
    assert_eq!(lake.rows(), "a,2 c,1 d,3 z,9");
}

//! `hivedrop erase`.

use crate::{
    report::Outcome,
    table::Uri,
    tests::support::{
        iceberg::compact,
        lake::{Lake, both, erase, let_time_pass, source},
    },
};

async fn in_every_mode(properties: &[&str]) -> Vec<Lake> {
    let mut lakes = vec![Lake::iceberg("id string, p int", &[properties, &["write=upsert", "key=id"]].concat()).await];
    for write in ["write=append", "write=replace_table", "write=replace_partitions"] {
        lakes.extend(both(&[properties, &[write]].concat()).await);
    }
    lakes
}

fn ledger_has(lake: &Lake, text: &str) -> bool {
    let has = |uri: &Uri| String::from_utf8_lossy(&lake.world.lock().objects[uri].0).contains(text);
    lake.keys("_hivedrop/").iter().any(has)
}

#[tokio::test(start_paused = true)]
async fn rows_go_from_the_table_and_its_rejects_and_no_load_brings_them_back() {
    let rows = "sato@x,1 kept,1 sato@x,2 sato@x,oops other,oops sato@x,1,surplus";
    for lake in in_every_mode(&["max_bad_rows=9", "rejects_raw=true"]).await {
        lake.drop_file("1.csv", rows).await;
        let (before, foretold) = (lake.rows(), erase(lake.client(), "ID", "sato@x", true).await.unwrap());
        assert_eq!((lake.rows(), ledger_has(&lake, "sato")), (before.clone(), true));
        let erased = lake.erase("id", "sato@x").await;
        assert_eq!((erased.rows, erased.rejects), (before.matches("sato").count() as u64, 2));
        assert_eq!((foretold.rows, foretold.rejects, foretold.sources), (erased.rows, 2, vec![source("1.csv")]));
        let is_out = async || {
            (lake.rows().as_str(), lake.is_clean().await, ledger_has(&lake, "sato")) == ("kept,1", true, false)
        };
        assert!(is_out().await && ledger_has(&lake, "other,oops"), "{before}");
        lake.force(None).await;
        assert!(is_out().await, "by force");
        let_time_pass().await;
        lake.rename("1.csv", "done/1.csv").await;
        assert!(is_out().await, "by a move");
        assert_eq!(lake.drop_file("done/1.csv", &format!("{rows} sato@x,3")).await.outcome, Outcome::Loaded);
        assert!(is_out().await, "by a correction");
    }
}

#[tokio::test(start_paused = true)]
async fn a_partitions_value_is_typed_and_sources_may_be_gone_or_compacted() {
    for lake in in_every_mode(&[]).await {
        lake.drop_file("1.csv", "a,7 b,8 c,7").await;
        lake.delete(&source("1.csv"));
        if lake.keys("t/metadata/").len() > 1 {
            compact(&lake.world).await;
        }
        assert_eq!(lake.erase("p", "007").await.rows, 2);
        assert_eq!((lake.rows().as_str(), lake.is_clean().await), ("b,8", true));
        assert!(!lake.partitions().contains(&"7".to_owned()));
    }
}

#[tokio::test(start_paused = true)]
async fn no_older_row_takes_the_place_of_an_erased_one() {
    let upserted = Lake::iceberg("id string, v string, p int", &["write=upsert", "key=id"]).await;
    let replaced = Lake::of("id string, v string) PARTITIONED BY (p int", &["write=replace_partitions"]);
    for lake in [upserted, replaced] {
        lake.drop_lines("1.csv", "id,v,p a,old,1 b,old,2").await;
        lake.erase("v", "secret").await;
        lake.drop_lines("2.csv", "id,v,p a,secret,1").await;
        lake.force(None).await;
        assert_eq!((lake.rows().as_str(), lake.is_clean().await), ("b|old,2", true));
    }
}

#[tokio::test(start_paused = true)]
async fn a_displaced_row_that_was_erased_does_not_come_back() {
    for lake in in_every_mode(&[]).await {
        lake.drop_file("1.csv", "a,1 b,1").await;
        lake.drop_file("2.csv", "a,1 b,2").await;
        lake.erase("id", "a").await;
        lake.unload("2.csv").await;
        assert_eq!((lake.rows().as_str(), lake.is_clean().await), ("b,1", true));
    }
}

#[tokio::test(start_paused = true)]
async fn a_file_that_no_record_owns_is_named_and_left() {
    let lake = Lake::new(&[]);
    lake.drop_file("1.csv", "a,1").await;
    let (ours, theirs) = (lake.keys("t/").remove(0), Uri::new("lake", "t/p=1/theirs.parquet"));
    let bytes = lake.world.lock().objects[&ours].0.clone();
    lake.world.lock().write(&theirs, bytes);
    let erased = lake.erase("id", "a").await;
    assert_eq!((erased.rows, erased.unreached, lake.rows()), (1, vec![theirs], "a,1".into()));
}

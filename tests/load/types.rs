//! A column's type changes, and the table stays readable.

use crate::{
    report::Outcome,
    route::Change,
    tests::support::lake::{Lake, message, outcomes, source},
};

const TEXT: &str = "id string) PARTITIONED BY (p int";
const INT: &str = "id int) PARTITIONED BY (p int";

fn partition_types(lake: &Lake) -> Vec<String> {
    lake.world.lock().partitions.values().map(|partition| partition.columns[0].ty.clone()).collect()
}

#[tokio::test(start_paused = true)]
async fn a_new_file_waits_for_load_to_rewrite_its_partition_from_sources_or_parquet() {
    let lake = Lake::of(TEXT, &[]);
    for (name, rows) in [("expired.csv", "007,1"), ("kept.csv", "08,1"), ("spoilt.csv", "09,1"), ("spoilt.csv", "09,x")]
    {
        lake.drop_file(name, rows).await;
    }
    lake.delete(&source("expired.csv"));
    lake.define(INT, &[]);
    assert!(message(&lake.drop_file("new.csv", "1,1").await).contains("hivedrop load"));
    assert_eq!(lake.drop_file("elsewhere.csv", "2,2").await.outcome, Outcome::Loaded);
    assert_eq!(lake.rows(), "007,1 08,1 09,1 2,2");
    assert_eq!(lake.states().await, ["loaded", "stale", "stale", "never loaded", "stale"]);
    lake.load().await;
    assert_eq!((lake.rows().as_str(), partition_types(&lake)), ("1,1 2,2 7,1 8,1 9,1", vec!["int".into(); 2]));
    assert_eq!(lake.states().await, ["loaded", "loaded", "loaded", "loaded", "rejected"]);
}

#[tokio::test(start_paused = true)]
async fn a_file_that_cannot_be_rewritten_exactly_holds_back_every_partition_linked_to_it() {
    for (is_expired, value) in [(true, "abc"), (false, "abc"), (true, "1.5")] {
        let lake = Lake::of(TEXT, &[]);
        for (name, rows) in
            [("a.csv", &*format!("{value},1")), ("b.csv", "01,1 02,2"), ("c.csv", "03,2"), ("d.csv", "04,3")]
        {
            lake.drop_file(name, rows).await;
        }
        if is_expired {
            lake.delete(&source("a.csv"));
        }
        lake.define(INT, &["round=true"]);
        assert!(outcomes(&lake.load().await).ends_with("failed failed loaded"));
        assert_eq!(partition_types(&lake), ["string", "string", "int"]);
        assert!(lake.rows().starts_with("01,1 02,2 03,2") && lake.rows().contains(value));
        lake.unload("a.csv").await;
        lake.load().await;
        assert_eq!(lake.rows(), "1,1 2,2 3,2 4,3");
    }
}

#[tokio::test(start_paused = true)]
async fn a_wider_type_needs_no_rewrite() {
    let lake = Lake::of(INT, &[]);
    lake.drop_file("a.csv", "1,1").await;
    lake.delete(&source("a.csv"));
    lake.define("id bigint) PARTITIONED BY (p int", &[]);
    lake.drop_file("b.csv", "9000000000,1").await;
    assert_eq!((lake.rows().as_str(), lake.states().await), ("1,1 9000000000,1", vec!["loaded"; 2]));
}

#[tokio::test(start_paused = true)]
async fn a_table_made_again_with_other_types_does_not_register_old_files_as_they_are() {
    let lake = Lake::of(TEXT, &[]);
    lake.drop_file("a.csv", "01,1").await;
    lake.drop_file("b.csv", "abc,2").await;
    lake.world.lock().partitions.clear();
    lake.define(INT, &[]);
    assert_eq!(lake.drop_file("c.csv", "3,1").await.outcome, Outcome::Failed);
    lake.load().await;
    assert_eq!((lake.rows().as_str(), lake.states().await), ("1,1 3,1", vec!["loaded", "stale", "loaded"]));
}

#[tokio::test(start_paused = true)]
async fn a_column_that_comes_back_with_another_type_is_not_read_from_old_files() {
    let lake = Lake::of("id string, v string) PARTITIONED BY (p int", &["optional=v"]);
    lake.drop_lines("a.csv", "id,v,p a,05,1").await;
    lake.define(TEXT, &[]);
    lake.drop_file("b.csv", "b,1").await;
    lake.define("id string, v int) PARTITIONED BY (p int", &["optional=v"]);
    assert_eq!(lake.drop_file("c.csv", "c,1").await.outcome, Outcome::Failed);
    lake.load().await;
    assert_eq!(lake.rows(), "a|5,1 b|∅,1 c|∅,1");
}

#[tokio::test(start_paused = true)]
async fn an_empty_partition_with_old_types_is_seen_and_repaired() {
    let lake = Lake::of(TEXT, &[]);
    lake.drop_file("a.csv", "1,1").await;
    lake.world.lock().partitions.values_mut().for_each(|partition| partition.parameters.clear());
    lake.unload("a.csv").await;
    lake.define("id array<int>) PARTITIONED BY (p int", &[]);
    assert_eq!(lake.states().await, ["unloaded", "other types"]);
    assert_eq!(outcomes(&lake.load().await), "unchanged repaired");
    assert_eq!(partition_types(&lake), ["array<int>"]);
    assert_eq!(lake.announce("a.csv", Change::Created).await.outcome, Outcome::Unchanged);
}

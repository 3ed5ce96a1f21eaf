//! Columns and settings that come and go.

use crate::{
    report::Outcome,
    route::Change,
    table::Definition,
    tests::support::{
        definition,
        files::zip,
        lake::{COLUMNS, Lake, message, outcomes, source},
    },
};

const WITH_V: &str = "id string, v int) PARTITIONED BY (p int";

#[tokio::test(start_paused = true)]
async fn only_a_setting_that_could_change_its_rows_makes_a_clean_file_stale() {
    let lake = Lake::new(&[]);
    lake.drop_lines("a.csv", "id,p,memo a,1,x").await;
    for (columns, setting, state) in [
        (COLUMNS, "max_bad_rows=5%", "loaded"),
        (COLUMNS, "max_partitions=5", "loaded"),
        (COLUMNS, "missing_columns=null", "loaded"),
        (COLUMNS, "round=true", "loaded"),
        (COLUMNS, "header=true", "loaded"),
        (COLUMNS, "key_pattern=csv$", "loaded"),
        (COLUMNS, "rejects_raw=true", "loaded"),
        (COLUMNS, "parquet.compression=zstd", "loaded"),
        (WITH_V, "optional=v", "loaded"),
        (WITH_V, "max_bad_rows=0", "stale"),
        ("id varchar(1)) PARTITIONED BY (p int", "trim=false", "stale"),
        ("id string, memo string) PARTITIONED BY (p int", "optional=memo", "stale"),
        (COLUMNS, "null=a", "stale"),
        (COLUMNS, "key_pattern=(?<id>a)", "stale"),
    ] {
        lake.define(columns, &[setting, "ignore_columns=memo"]);
        assert_eq!(lake.states().await, [state], "{columns} {setting}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_file_that_had_bad_rows_is_stale_when_they_might_load() {
    let lake = Lake::new(&["max_bad_rows=1"]);
    lake.drop_file("a.csv", "a,1 b,1.5").await;
    lake.define(COLUMNS, &["max_bad_rows=1", "round=true"]);
    lake.load().await;
    assert_eq!(lake.rows(), "a,1 b,2");
}

#[tokio::test(start_paused = true)]
async fn a_renamed_header_does_not_turn_old_values_into_null() {
    for (has_record, state) in [(true, "stale"), (false, "incomplete")] {
        let lake = Lake::of(WITH_V, &[]);
        lake.drop_lines("old.csv", "id,v,p a,5,1").await;
        lake.define(WITH_V, &["column.v.from=value", "missing_columns=null"]);
        lake.drop_lines("new.csv", "id,value,p b,6,1").await;
        if !has_record {
            lake.lose_ledger();
        }
        assert!(message(&lake.load().await[1]).contains("new|old"));
        assert_eq!((lake.rows().as_str(), lake.states().await), ("a|5,1 b|6,1", vec!["loaded", state]));
        lake.define(WITH_V, &["column.v.from=value|v"]);
        lake.load().await;
        assert_eq!((lake.rows().as_str(), lake.states().await), ("a|5,1 b|6,1", vec!["loaded", "loaded"]));

        lake.define(WITH_V, &["column.v.from=value", "missing_columns=null"]);
        assert_eq!(lake.force(Some("old.csv")).await[0].missing_columns, ["v"]);
        assert_eq!(lake.rows(), "a|∅,1 b|6,1");
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_column_needs_attention_until_it_is_added_or_ignored() {
    let lake = Lake::new(&[]);
    let report = lake.drop_lines("a.csv", "Op,id,p,v I,a,1,5").await;
    assert_eq!((report.outcome, report.new_columns), (Outcome::Loaded, vec!["Op".into(), "v".into()]));
    for (columns, setting, state) in [
        (COLUMNS, "ignore_columns=op", "new columns"),
        (COLUMNS, "ignore_columns=op, v", "loaded"),
        (COLUMNS, "extra_columns=ignore", "loaded"),
        (WITH_V, "ignore_columns=op", "stale"),
    ] {
        lake.define(columns, &[setting]);
        assert_eq!(lake.states().await, [state], "{setting}");
    }
    lake.delete(&source("a.csv"));
    assert_eq!(lake.states().await, ["loaded"]);
}

#[tokio::test(start_paused = true)]
async fn add_appends_new_fields_as_text_and_files_without_them_still_load() {
    let lake = Lake::new(&["extra_columns=add", "ignore_columns=Op"]);
    lake.drop_file("a.csv", "a,1").await;
    let report = lake.drop_lines("b.csv", "id,Op,色,Price($),p b,I,赤,007,1").await;
    assert_eq!((report.outcome, report.ignored_columns), (Outcome::Loaded, vec!["Op".into()]));
    let added: Vec<String> = lake.recipe().definition.columns.iter().map(|column| column.essence()).collect();
    assert_eq!(added, ["id string", "色 string", "price string"]);
    assert_eq!(lake.drop_file("c.csv", "c,2").await.missing_columns, ["色", "price"]);
    assert_eq!((lake.rows().as_str(), lake.states().await), ("a|∅|∅,1 b|赤|007,1 c|∅|∅,2", vec!["loaded"; 3]));
}

#[tokio::test(start_paused = true)]
async fn under_lake_formation_a_field_that_may_be_a_hidden_column_is_refused() {
    let lake = Lake::new(&[]);
    let govern =
        |properties| lake.add_table(Definition { is_in_lake_formation: true, ..definition(COLUMNS, properties) });
    govern(&[]);
    assert_eq!(lake.drop_file("a.csv", "a,1").await.outcome, Outcome::Loaded);
    assert!(message(&lake.drop_lines("b.csv", "id,salary,p b,9,1").await).contains("Lake Formation"));
    govern(&["extra_columns=add"]);
    assert_eq!(lake.announce("b.csv", Change::Created).await.outcome, Outcome::Failed);
    govern(&["ignore_columns=salary"]);
    assert_eq!(outcomes(&lake.load().await), "unchanged loaded");
}

#[tokio::test(start_paused = true)]
async fn other_changes_make_a_file_stale_exactly_when_its_rows_could_differ() {
    let table = |columns| format!("{columns}) PARTITIONED BY (p int");
    for (before, was, after, is, state) in [
        ("v int", "trim=true", "v bigint", "trim=true", "loaded"),
        ("v float", "trim=true", "v double", "trim=true", "stale"),
        ("v int", "round=true", "v int", "round=false", "stale"),
        ("v int", "trim=false", "v int, text string", "column.text.from=v", "stale"),
        ("w int", "column.w.from=v", "w int, v int", "column.w.from=v", "stale"),
    ] {
        let lake = Lake::of(&table(before), &[was]);
        lake.drop_lines("a.csv", "v,p 1,1").await;
        lake.define(&table(after), &[is, "missing_columns=null"]);
        assert_eq!(lake.states().await, [state], "{after} {is}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_renamed_column_keeps_the_values_of_expired_sources() {
    for (was, is) in [("trim=false", "column.cost.from=cost|v"), ("column.v.from=Price", "column.cost.from=Price")] {
        let lake = Lake::of("id string, v int, memo string) PARTITIONED BY (p int", &[was, "extra_columns=ignore"]);
        lake.drop_lines("a.csv", "id,v,Price,memo,p 01,5,5,kept,1").await;
        lake.delete(&source("a.csv"));
        lake.define("id int, cost int) PARTITIONED BY (p int", &[is, "extra_columns=ignore"]);
        assert_eq!(lake.states().await, ["stale"]);
        lake.load().await;
        assert_eq!((lake.rows().as_str(), lake.states().await), ("1|5,1", vec!["loaded"]));
        // The dropped column was carried over, and can come back under another name.
        lake.define("id int, note string) PARTITIONED BY (p int", &["column.note.from=memo", "extra_columns=ignore"]);
        lake.load().await;
        assert_eq!(lake.rows(), "1|kept,1");
    }
}

#[tokio::test(start_paused = true)]
async fn a_field_that_is_reported_by_position_can_be_ignored_by_name() {
    let lake = Lake::new(&[]);
    assert_eq!(lake.drop_lines("a.csv", "id,p,ref1234567890 a,1,x").await.new_columns, ["#3"]);
    lake.define(COLUMNS, &["ignore_columns=ref1234567890"]);
    lake.load().await;
    assert_eq!(lake.states().await, ["loaded"]);
}

#[tokio::test(start_paused = true)]
async fn add_does_not_bring_back_a_dropped_column_with_another_type() {
    let lake = Lake::of("id string, p int, v int", &[]);
    lake.drop_lines("a.csv", "id,p,v a,1,1").await;
    lake.define("id string, p int", &["extra_columns=add"]);
    assert!(message(&lake.drop_lines("b.csv", "id,p,v b,1,2").await).contains("other types"));
    assert_eq!(lake.recipe().columns.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_change_of_ignore_keys_concerns_zips_and_no_other_file() {
    let lake = Lake::new(&[]);
    let archive = zip(&[("a.csv", "id,p\na,1\n"), ("b.csv", "id,p\nb,1\n"), ("readme.txt", "Hello\n")]);
    lake.world.lock().write(&source("all.zip"), archive.into());
    lake.upload("plain.csv", "plain,1");
    assert!(message(&lake.load().await[0]).contains("hivedrop.ignore_keys"));
    for (pattern, rows) in [("readme", "a,1 b,1 plain,1"), ("readme|b.csv", "a,1 plain,1")] {
        lake.set("ignore_keys", pattern).await;
        assert_eq!(lake.states().await, ["stale", "loaded"]);
        assert_eq!((outcomes(&lake.load().await).as_str(), lake.rows().as_str()), ("loaded unchanged", rows));
    }
    lake.set("max_bad_rows", "1").await;
    assert_eq!(lake.states().await, ["loaded", "loaded"]);
}

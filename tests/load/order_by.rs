//! `hivedrop.order_by`.

use crate::{
    report::Outcome,
    table::Recipe,
    tests::support::lake::{Lake, iceberg_statement, let_hours_pass},
};

const SETTINGS: [&str; 4] = ["write=upsert", "key=id", "order_by=at", "delete_when=Op=D"];

#[tokio::test(start_paused = true)]
async fn the_greatest_value_wins_within_and_across_files_and_so_do_deletions() {
    for (ty, [early, middle, late]) in [
        ("timestamp", ["1969-12-31T00:00:00", "2024-03-05T10:00:00", "2024-03-05T10:00:00.000001"]),
        ("date", ["1969-12-31", "2024-03-05", "2024-03-06"]),
        ("decimal(9,2)", ["-1", "9.5", "10"]),
    ] {
        let lake = Lake::iceberg(&format!("id string, at {ty}, p int"), &SETTINGS).await;
        let send = async |name, rows: String| {
            let_hours_pass(2).await;
            lake.drop_lines(name, &format!("Op,id,at,p {rows}")).await.outcome
        };
        let values = || {
            Vec::from_iter(lake.query().unwrap().iter().map(|row| format!("{}{}", &row[..1], &row[row.len() - 1..])))
        };
        send("x.csv", format!("U,a,{late},1 U,a,{early},2 U,b,{middle},1 D,c,{late}, U,d,{middle},1")).await;
        send("y.csv", format!("U,a,{middle},3 D,b,{early}, U,c,{middle},3 U,d,{middle},3")).await;
        assert_eq!(values(), ["a1", "b1", "d3"], "{ty}");
        send("a.csv", format!("D,b,{late}, U,d,{middle},4")).await;
        assert_eq!((values(), lake.is_clean().await), (vec!["a1".to_owned(), "d3".to_owned()], true), "{ty}");
        send("x.csv", format!("U,a,{early},2")).await;
        assert_eq!((values(), lake.is_clean().await), (["a3", "c3", "d3"].map(String::from).into(), true), "{ty}");
        assert_eq!(send("z.csv", "D,a,,".into()).await, Outcome::Rejected);
    }
}

#[tokio::test(start_paused = true)]
async fn orders_outlast_the_merging_of_keys() {
    let lake = Lake::iceberg("id string, at int, p int", &SETTINGS).await;
    for number in 0..30 {
        lake.drop_lines(&format!("{number}.csv"), &format!("Op,id,at,p U,a,{},0 U,b,{},0", number * 7 % 30, -number))
            .await;
    }
    assert_eq!((lake.rows().as_str(), lake.is_clean().await), ("a|29,0 b|0,0", true));
}

#[test]
fn text_is_refused_since_its_order_is_not_that_of_its_times() {
    let table = iceberg_statement("t", "id string, at string", &SETTINGS).table().unwrap();
    assert!(Recipe::new(&table, &[], crate::sql::tables_named).unwrap_err().message.contains("takes a timestamp"));
}

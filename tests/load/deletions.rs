//! `hivedrop.delete_when`, and the order of an upsert's rows.

use crate::{
    report::Outcome,
    route::Change,
    table::Recipe,
    tests::support::{
        convert_as,
        files::zip,
        lake::{Lake, iceberg_statement, message, source},
    },
};

async fn upserted(columns: &str, properties: &[&str]) -> Lake {
    Lake::iceberg(columns, &[&["write=upsert", "key=id"], properties].concat()).await
}

#[tokio::test(start_paused = true)]
async fn a_deletion_is_known_in_any_case_and_needs_only_its_key() {
    for (columns, setting, kept, deleted) in [
        ("id int, p int", "delete_when=op=D", "U", "d"),
        ("id int, p int", "delete_when=op=true", "False", "True"),
        ("id int, p int", "delete_when=op=*", "", "2024-03-05"),
        ("id int, op boolean, p int", "delete_when=op=1", "0", "yes"),
    ] {
        let lake = upserted(columns, &[setting, "required=p"]).await;
        lake.drop_lines("1.csv", &format!("op,id,p {kept},1,1 {kept},2,1 {kept},3,1")).await;
        let report = lake.drop_lines("2.csv", &format!("op,id,p {deleted},1, {deleted},2,oops")).await;
        assert_eq!((report.changes.deleted, lake.query().unwrap().len()), (2, 1), "{setting}");
        assert_eq!(lake.drop_lines("3.csv", &format!("op,id,p {deleted},,1")).await.outcome, Outcome::Rejected);
    }
}

#[tokio::test(start_paused = true)]
async fn another_spelling_of_a_deletion_is_a_bad_row() {
    for (setting, value) in
        [("delete_when=op=D", "DELETE"), ("delete_when=op=deleted", "D"), ("delete_when=op=true", "1")]
    {
        let lake = upserted("id int, p int", &[setting]).await;
        assert!(
            message(&lake.drop_lines("1.csv", &format!("op,id,p {value},1,")).await).contains("looks like a deletion")
        );
        assert_eq!(lake.drop_lines("1.csv", "op,id,p DRAFT,1,1").await.outcome, Outcome::Loaded);
    }
}

#[tokio::test(start_paused = true)]
async fn convert_does_not_write_deletions_as_rows() {
    let table = iceberg_statement("t", "id int", &["write=upsert", "key=id", "delete_when=op=D"]).table().unwrap();
    let recipe = Recipe::new(&table, &[], crate::sql::tables_named).unwrap();
    assert_eq!(convert_as(&recipe, "a.csv", "op,id\nI,1\nD,2\n").rows(), ["s3://lake/in/a.csv|1"]);
}

#[tokio::test(start_paused = true)]
async fn the_members_of_a_zip_apply_in_the_order_of_their_names() {
    let lake = upserted("id int, p int", &[]).await;
    let archive = zip(&[("10.csv", "id,p\n1,10\n"), ("9.csv", "id,p\n1,9\n")]);
    lake.world.lock().write(&source("a.zip"), archive.into());
    lake.announce("a.zip", Change::Created).await;
    assert_eq!(lake.rows(), "1,10");
}

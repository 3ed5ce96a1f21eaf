//! A headerless version is always read with the columns that it was first read with.

use crate::{
    report::Outcome,
    route::Change,
    tests::support::{
        lake::{Lake, let_time_pass, message, outcomes},
        run,
    },
};

fn define(lake: &Lake, columns: &str) {
    lake.define(&format!("{columns}) PARTITIONED BY (p int"), &["header=false"]);
}

async fn loaded() -> Lake {
    let lake = Lake::new(&[]);
    define(&lake, "id int, fax string, email string");
    lake.drop_lines("1.csv", "1,03-1234,a@x,7").await;
    lake
}

#[tokio::test(start_paused = true)]
async fn a_dropped_and_an_added_column_shift_no_field() {
    for has_recorded_fields in [true, false] {
        let lake = loaded().await;
        lake.edit_record("1.csv", |record| record.fields.retain(|_| has_recorded_fields));
        define(&lake, "id int, email string, phone string");
        assert_eq!(lake.announce("1.csv", Change::Created).await.outcome, Outcome::Loaded);
        lake.drop_lines("2.csv", "2,b@x,090-1,7").await;
        lake.force(None).await;
        assert_eq!((lake.rows().as_str(), lake.is_clean().await), ("1|a@x|∅,7 2|b@x|090-1,7", true));
        let_time_pass().await;
        lake.rename("1.csv", "done/1.csv").await;
        assert_eq!(lake.rows(), "1|a@x|∅,7 2|b@x|090-1,7");
    }
}

#[tokio::test(start_paused = true)]
async fn an_added_column_rejects_no_old_file_and_a_new_version_has_the_new_columns() {
    let lake = loaded().await;
    define(&lake, "id int, fax string, email string, phone string");
    assert_eq!((outcomes(&lake.load().await), lake.rows()), ("loaded".into(), "1|03-1234|a@x|∅,7".into()));
    lake.drop_lines("1.csv", "1,03-1234,a@x,090-1,7").await;
    assert_eq!(lake.rows(), "1|03-1234|a@x|090-1,7");
}

#[tokio::test(start_paused = true)]
async fn a_column_in_the_place_of_another_is_not_guessed_to_be_the_same() {
    let lake = loaded().await;
    define(&lake, "id int, phone string, email string");
    assert!(message(&lake.load().await[0]).contains("its field fax is where the table now has phone"));
    lake.force(None).await;
    assert_eq!(lake.rows(), "1|∅|a@x,7");
}

#[test]
fn a_short_row_names_the_added_column() {
    run("a int, b int, c int", &["header=false"], "1,2\n3,4\n").assert_says(&["2 fields, not 3", "gained a column"]);
}

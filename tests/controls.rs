//! `hivedrop.trailer`, `hivedrop.unique` and `hivedrop.check`.

use crate::{
    memory::Budget,
    table::Recipe,
    tests::support::{convert_as, convert_with, definition, files::zip, run, table},
};

const COLUMNS: &str = "id int, amount decimal(9,2)";
const TRAILER: &str = r"trailer=^END,(?<rows>\d+),(?<sum_amount>.*)";

fn refusal(columns: &str, properties: &[&str]) -> String {
    let recipe = Recipe::new(&definition(columns, properties), &[], crate::sql::tables_named);
    recipe.and_then(|recipe| crate::sql::check(&recipe)).unwrap_err().to_string()
}

#[test]
fn a_trailer_is_no_row_however_the_file_ends() {
    for ending in ["", "\n", "\r\n", "\n\n\n", "\r\n\u{1a}"] {
        let converted = run(COLUMNS, &[TRAILER], format!("id,amount\n1,0.10\n\n2,0.2\n3,\nEND,0003,0.3{ending}"));
        assert_eq!(converted.rows(), ["1|0.10", "2|0.20", "3|∅"], "{ending:?}");
    }
    assert!(run(COLUMNS, &[TRAILER], "id,amount\nEND,0,0\n").rows().is_empty());
    let above_a_footer = run(COLUMNS, &[TRAILER, "skip_footer_lines=1"], "id,amount\n1,1\nEND,1,1\nthanks\n");
    assert_eq!(above_a_footer.rows(), ["1|1.00"]);
}

#[test]
fn a_file_that_is_cut_anywhere_is_rejected() {
    let text = "id,amount\n1,10.50\n2,4.25\nEND,2,14.75";
    for length in 0..text.len() {
        run(COLUMNS, &[TRAILER], &text[..length]).error();
    }
    run(COLUMNS, &[TRAILER], "id,amount\n1,10.50\n2,4.25\n").assert_says(&["line 3", "cut short"]);
}

#[test]
fn the_count_and_the_sums_must_be_exact() {
    run(COLUMNS, &[TRAILER], "id,amount\n1,1\nEND,2,1\n").assert_says(&["line 3", "counts 2 rows, and the file has 1"]);
    let off = run(COLUMNS, &[TRAILER], "id,amount\n1,7654.32\nEND,1,7654.33\n");
    off.assert_says(&["line 3, column amount", "do not add up"]);
    assert!(!off.error().message.contains("7654"));
    run(COLUMNS, &[TRAILER], "id,amount\n1,1\nEND,1,1.001\n").assert_says(&["sum_amount is not a number"]);
    let german = ["decimal_mark=,", "trailer=^Summe;(?<sum_amount>.*)"];
    assert_eq!(run(COLUMNS, &german, "id;amount\n1;999,5\n2;1\nSumme;1.000,50\n").rows().len(), 2);
}

#[test]
fn bad_rows_count_towards_the_trailer() {
    let tolerant = [TRAILER, "max_bad_rows=1"];
    assert_eq!(run(COLUMNS, &tolerant, "id,amount\nx,1\n2,2\nEND,2,3\n").rows(), ["2|2.00"]);
    run(COLUMNS, &tolerant, "id,amount\n1,l\n2,2\nEND,2,3\n").assert_says(&["line 2", "cannot be confirmed"]);
}

#[test]
fn each_member_of_a_zip_has_its_own_trailer_and_so_has_json() {
    let (recipe, whole) = (table(COLUMNS, &[TRAILER]), "id,amount\n1,1\nEND,1,1\n");
    assert_eq!(convert_as(&recipe, "a.zip", zip(&[("a.csv", whole), ("b.csv", whole)])).rows().len(), 2);
    let cut = zip(&[("a.csv", whole), ("b.csv", "id,amount\n1,1\n2,2\n")]);
    convert_as(&recipe, "a.zip", cut).assert_says(&["line 3", "in b.csv", "cut short"]);
    let json = table(COLUMNS, &[r#"trailer="count":(?<rows>\d+)"#]);
    assert_eq!(convert_as(&json, "a.jsonl", "{\"id\":1,\"amount\":2}\n{\"count\":1}\n").rows(), ["1|2.00"]);
}

#[test]
fn a_trailer_that_would_check_nothing_is_refused() {
    assert!(refusal(COLUMNS, &["trailer=(?<count>.*)"]).contains("would check nothing"));
    assert!(refusal(COLUMNS, &["trailer=(?<sum_amout>.*)"]).contains("the nearest is amount"));
    assert!(refusal("x double", &["trailer=(?<sum_x>.*)"]).contains("exactly"));
}

#[test]
fn typed_values_may_not_repeat_but_nulls_may() {
    let unique = ["unique=id,amount"];
    assert_eq!(run(COLUMNS, &unique, "id,amount\n1,1\n1,2\n2,\n2,\n").rows().len(), 4);
    let repeated = run(COLUMNS, &unique, "id,amount\n7,1.5\n8,1\n\n007,1.50\n8,1\n");
    repeated.assert_says(&["line 5", "same id, amount as line 2", "repeats in the file: 2"]);
    let archive = zip(&[("a.csv", "id,amount\n1,1\n"), ("b.csv", "id,amount\n2,1\n1,1\n")]);
    convert_as(&table(COLUMNS, &unique), "a.zip", archive).assert_says(&["line 3: in b.csv", "line 2 of a.csv"]);
    run(COLUMNS, &["unique=id"], "id,amount\n7,1\n7,2\n").assert_says(&["the same id as line 2"]);
    assert!(refusal("x double", &["unique=x"]).contains("cannot be part of hivedrop.unique"));
}

#[test]
fn a_repeat_is_found_among_hashes_that_wait_on_disk() {
    let text: String = (0..300_000).chain([3]).map(|id| format!("{id}\n")).collect();
    let (recipe, budget) =
        (table("id int", &["unique=id", "header=false"]), Budget::new(2, 1 << 20, std::env::temp_dir()));
    convert_with(&recipe, "a.csv", text.as_bytes(), &budget).assert_says(&["line 300001", "as line 4"]);
}

#[cfg(feature = "sql")]
#[test]
fn a_row_for_which_the_check_is_false_is_bad_and_a_null_passes() {
    let columns = "amount decimal(9,2), day date) PARTITIONED BY (kind string";
    let check = ["check=Amount >= 0 AND (kind IN ('a', 'b') OR day > DATE '2024-01-01') -- why", "max_bad_rows=2"];
    let converted = run(columns, &check, "amount,day,kind\n1,,a\n-0.01,,a\n,,b\n1,2023-01-01,c\n");
    assert_eq!(converted.rows(), ["1.00|∅|kind=a/", "∅|∅|kind=b/"]);
    assert_eq!(Vec::from_iter(converted.rejects().iter().map(|bad| bad["line"].clone())), [3, 5]);
    run(COLUMNS, &["check=10 / id > 0"], "id,amount\n0,1\n").assert_says(&["line 2", "cannot be worked out"]);
    let after_query = ["sql=SELECT id, -1 AS amount FROM source", "check=amount > 0"];
    run(COLUMNS, &after_query, "id\n1\n").assert_says(&["line 2", "hivedrop.check is false"]);
}

#[cfg(feature = "sql")]
#[test]
fn a_check_must_be_one_condition_on_the_columns() {
    for (check, cause) in [
        ("price > 0", "price is no column"),
        ("id + 1", "its type is"),
        ("1 = 1", "it names none"),
        ("sum(id) > 0", "is no column"),
        ("id > 0) FROM t WHERE (1 = 1", "not one expression"),
    ] {
        assert!(refusal(COLUMNS, &[&format!("check={check}")]).contains(cause), "{check}");
    }
}

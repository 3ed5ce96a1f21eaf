//! What cannot fit in memory waits on disk, or is refused with the size that would do.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, RecordBatch, StringArray};
use parquet::arrow::ArrowWriter;

use crate::{
    error::Fault,
    memory::{Budget, Ceiling},
    table::Recipe,
    tests::support::{budget, convert_as, convert_with, files::zip, table},
};

fn function(megabytes: usize) -> Budget {
    Budget::of_function(1, megabytes, std::env::temp_dir())
}

#[test]
fn a_record_too_large_for_the_function_names_a_size_that_takes_it() {
    let (recipe, text) = (table("s string", &[]), format!("s\nshort\n{}\n", "x".repeat(15 << 20)));
    let refused = convert_with(&recipe, "a.csv", text.as_bytes(), &function(128));
    refused.assert_says(&["line 3", "too little memory", "320 MB"]);
    assert_eq!(refused.error().fault, Fault::Service);
    assert_eq!(convert_with(&recipe, "a.csv", text.as_bytes(), &function(320)).conversion.counts.rows_written, 2);
}

#[test]
fn a_workbook_with_too_much_text_is_refused_unread() {
    let book = zip(&[("xl/sharedStrings.xml", vec![b' '; 20 << 20])]);
    convert_with(&table("s string", &[]), "b.xlsx", &book[..], &function(128)).assert_says(&["too little memory"]);
}

#[test]
fn parquet_columns_that_wait_on_disk_give_the_same_rows() {
    let column = |index: usize| -> (String, ArrayRef) {
        let values = (0..3000).map(move |row| (row % 7 != 0).then_some((row * index) as f64));
        match index % 2 {
            0 => (format!("c{index}"), Arc::new(values.collect::<Float64Array>())),
            _ => (
                format!("c{index}"),
                Arc::new(values.map(|value| Some(format!("text {}", value?))).collect::<StringArray>()),
            ),
        }
    };
    let batch = RecordBatch::try_from_iter((0..30).map(column)).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    let bytes = writer.into_inner().unwrap();
    let recipe = table(&(1..30).map(|index| format!("c{index} string")).collect::<Vec<_>>().join(", "), &[]);
    let tight = Budget { ceiling: Ceiling(400 << 10), ..budget() };
    assert_eq!(
        convert_with(&recipe, "a.parquet", &bytes[..], &tight).rows(),
        convert_as(&recipe, "a.parquet", &bytes).rows()
    );
}

#[test]
fn a_schema_a_million_deep_is_refused() {
    // In Thrift's compact form: version 1, then a list of a million groups, each named `g` and of one child.
    let mut footer = b"\x15\x02\x19\xfc\xc0\x84\x3d".to_vec();
    footer.extend(b"\x35\x02\x18\x01g\x15\x02\x00".repeat(1_000_000));
    let file = [b"PAR1", &footer[..], &(footer.len() as u32).to_le_bytes(), b"PAR1"].concat();
    convert_as(&table("n int", &[]), "a.parquet", file).assert_says(&["deeper than the limit"]);
}

/// Converts within one megabyte, which must be refused, and then within what the refusal asks for.
fn rows_within_the_advice(recipe: &Recipe, text: &str) -> u64 {
    let within = |megabytes: usize| {
        convert_with(recipe, "a.csv", text.as_bytes(), &Budget { ceiling: Ceiling(megabytes << 20), ..budget() })
    };
    let refusal = within(1).error().clone();
    assert_eq!(refusal.fault, Fault::Service);
    within(refusal.message.split("--memory ").nth(1).unwrap().parse().unwrap()).conversion.counts.rows_written
}

fn numbers(count: usize) -> String {
    (0..count).fold("id,n\n".to_owned(), |text, number| text + &format!("row,{number}\n"))
}

#[test]
fn too_many_partitions_for_the_memory_name_a_size_that_takes_them() {
    assert_eq!(rows_within_the_advice(&table("id string) PARTITIONED BY (n int", &[]), &numbers(3000)), 3000);
}

#[test]
fn no_fix_raises_max_partitions_above_its_default() {
    let fix = |most: &str, rows| {
        convert_as(
            &table("id string) PARTITIONED BY (n int", &[&format!("max_partitions={most}")]),
            "a.csv",
            numbers(rows),
        )
        .fix()
    };
    assert_eq!([fix("2000", 2001), fix("10000", 10_001)], ["[hivedrop.max_partitions=10000]", ""]);
}

#[cfg(feature = "sql")]
#[test]
fn a_window_that_holds_too_many_rows_names_a_size_that_takes_them() {
    let recipe = |window: &str| {
        table(
            "id string, total bigint",
            &[&format!("sql=SELECT id, sum(CAST(n AS bigint)) OVER ({window}) AS total FROM source")],
        )
    };
    for window in ["", "PARTITION BY id", "ORDER BY id"] {
        assert_eq!(rows_within_the_advice(&recipe(window), &numbers(40_000)), 40_000, "{window}");
    }
    let running = recipe("ROWS BETWEEN 3 PRECEDING AND CURRENT ROW");
    let tight = Budget { ceiling: Ceiling(1 << 20), ..budget() };
    assert_eq!(convert_with(&running, "a.csv", numbers(40_000).as_bytes(), &tight).conversion.error, None);
}

#[test]
fn a_disk_that_fails_under_a_file_does_not_reject_it() {
    struct Failing;
    impl std::io::Read for Failing {
        fn read(&mut self, _: &mut [u8]) -> std::io::Result<usize> {
            Err(std::io::Error::from_raw_os_error(5))
        }
    }
    for key in ["a.csv", "a.csv.gz", "a.zip", "a.parquet", "a.xlsx"] {
        assert_eq!(convert_with(&table("n int", &[]), key, Failing, &budget()).error().fault, Fault::Service, "{key}");
    }
}

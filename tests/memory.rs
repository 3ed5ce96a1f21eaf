//! What cannot fit in memory waits on disk, or is refused with the size that would do.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, RecordBatch, StringArray};
use parquet::arrow::ArrowWriter;

use crate::{
    error::Fault,
    memory::{Budget, Ceiling},
    tests::support::{budget, convert_as, convert_with, files::zip, table},
};

fn function(megabytes: usize) -> Budget {
    Budget::of_function(1, megabytes, std::env::temp_dir())
}

#[test]
fn a_record_too_large_for_the_function_names_a_size_that_takes_it() {
    let (recipe, text) = (table("s string", &[]), format!("s\nshort\n{}\n", "x".repeat(15 << 20)));
    let refused = convert_with(&recipe, "a.csv", text.as_bytes(), &function(128));
    refused.assert_says(&["line 3", "too little memory", "256 MB"]);
    assert_eq!(refused.error().fault, Fault::Service);
    assert_eq!(convert_with(&recipe, "a.csv", text.as_bytes(), &function(256)).conversion.counts.rows_written, 2);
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

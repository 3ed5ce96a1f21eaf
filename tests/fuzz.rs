//! Coverage-guided fuzzing, by `make fuzz`. `FUZZ_TARGET` picks what is fuzzed.
//!
//! The modules are compiled in again, so that they alone are instrumented and the AWS SDK is not rebuilt.

#![no_main]
#![allow(dead_code, unused_imports)]

#[path = "../src/error.rs"]
mod error;
#[path = "../src/memory/mod.rs"]
mod memory;
#[path = "../src/partition.rs"]
mod partition;
#[path = "../src/read/mod.rs"]
mod read;
#[path = "../src/table/mod.rs"]
mod table;
#[path = "../src/values/mod.rs"]
mod values;

#[path = "support/files.rs"]
mod files;

use std::sync::LazyLock;

use read::{
    Input, Opened,
    batch::Finisher,
    binding::Binder,
    infer::Inference,
    text::{chunks::Chunker, decode::TextReader},
};
use table::{CellFormat, Collections, Column, Recipe, Spelling, Type, ddl};
use values::{Dialect, Field, Gathered, Parser, show};

static TARGET: LazyLock<String> = LazyLock::new(|| std::env::var("FUZZ_TARGET").expect("FUZZ_TARGET is set"));

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    match (TARGET.as_str(), data, str::from_utf8(data)) {
        ("splitter", [options, size, bytes @ ..], _) => splitter(*options, *size, bytes),
        ("values", [ty, options, bytes @ ..], _) => values(*ty, *options, &String::from_utf8_lossy(bytes)),
        ("files", [options, bytes @ ..], _) => files(*options, bytes),
        ("types", _, Ok(text)) => types(text),
        ("ddl", _, Ok(text)) => statements(text),
        _ => {}
    }
});

/// The chunk size must not matter.
fn splitter(options: u8, size: u8, bytes: &[u8]) {
    let dialect = Dialect {
        delimiter: [',', '\t', ' ', '、'][usize::from(options & 3)],
        quote: (options & 4 != 0).then_some(b'"'),
        escape: (options & 8 != 0).then_some(b'\\'),
        padded: options & 16 != 0,
        ..Dialect::PLAIN
    };
    let read = |size| {
        let mut chunker = Chunker::new(TextReader::new("", bytes, encoding_rs::UTF_8).ok()?, usize::from(options >> 6));
        chunker.drops_blank_ending |= options & 32 != 0;
        let mut fields = Vec::new();
        while let Some(chunk) = chunker.next(dialect, size, usize::MAX).ok()? {
            for record in &chunk.split.records {
                fields.extend(
                    chunk
                        .split
                        .fields_of(record)
                        .iter()
                        .map(|field| (chunk.line(record), chunk.content(*field).into_owned())),
                );
            }
        }
        Some(fields)
    };
    assert_eq!(read(usize::from(size)), read(1 << 13));
}

/// A value that is read must read the same from its own plain spelling, and the same without its quick parser.
fn values(ty: u8, options: u8, text: &str) {
    const TYPES: [&str; 16] = [
        "tinyint",
        "bigint",
        "float",
        "double",
        "decimal(9,2)",
        "decimal(38,10)",
        "boolean",
        "varchar(5)",
        "binary",
        "date",
        "timestamp",
        "array<array<string>>",
        "map<int,array<date>>",
        "struct<a:int,b:struct<c:double>>",
        "map<string,string>",
        "decimal(18,0)",
    ];
    let format = [
        "",
        "%d/%m/%Y %H:%M",
        "excel",
        "epoch_millis",
        "epoch_days",
        "%y%j",
        "%Y-%m-%d %I:%M:%S%.f %p %z",
        "%Y%m%d%H%M%S %Q",
    ][usize::from(options >> 5)];
    let format = CellFormat::parse(format).ok();
    let spelling = Spelling {
        decimal_mark: [None, Some(b'.'), Some(b','), None][usize::from(options & 3)],
        round: options & 4 != 0,
        cuts_to_millis: options & 3 == 3,
        number_marks: if ty & 32 != 0 { ["$", "円", "()"].map(String::from).into() } else { Vec::new() },
        timezone: jiff::tz::TimeZone::get(if options & 8 != 0 { "America/New_York" } else { "UTC" }).unwrap(),
        collections: (options & 16 != 0)
            .then(|| Collections { separators: vec!['|', ':', ';'], declared: ty & 16 != 0 }),
        ..Spelling::default()
    };
    let flags = [0, Field::QUOTED, Field::ESCAPED, Field::QUOTED | Field::ESCAPED][usize::from(ty >> 6)];
    let ty: Type = TYPES[usize::from(ty & 15)].parse().unwrap();
    let read = |parser: Parser, text: &str, flags| {
        let mut cells = Gathered::default();
        cells.push(text, flags);
        cells.push("1234567890", 0);
        let typed =
            parser.parse(cells.cells(Dialect { quote: Some(b'"'), escape: Some(b'\\'), ..Dialect::PLAIN }), &ty);
        typed.bad.iter().for_each(|(_, cause)| {
            drop((cause.reason(&ty, text), cause.candidates(&Column::plain("v", ty.clone()), text, &spelling)))
        });
        show(&typed.array, 0).filter(|_| typed.bad.first().is_none_or(|(row, _)| *row > 0))
    };
    if flags == 0 && !ty.is_text() && !ty.is_nested() {
        let parser = Parser::new(&spelling, format.as_ref());
        assert_eq!(read(parser, text, 0), read(parser, &format!(" {text}"), 0));
    }
    if let Some(shown) = read(Parser::new(&spelling, format.as_ref()), text, flags).filter(|shown| !shown.is_empty()) {
        assert_eq!(
            read(Parser::new(&Spelling::default(), Some(&CellFormat::Base64)), &shown, Field::QUOTED),
            Some(shown)
        );
    }
}

/// Whatever the bytes, each format and `infer` end in rows or an error, and every row read is counted.
fn files(options: u8, bytes: &[u8]) {
    let (key, bytes) = match options & 7 {
        0 => ("a.jsonl", bytes.to_vec()),
        1 => ("a.xlsx", files::workbook(&[("s", &String::from_utf8_lossy(bytes))], options & 8 != 0)),
        2 => ("a.zip", files::zip(&[("a.csv", bytes), ("b.jsonl", bytes)])),
        3 => {
            let mut zip = files::zip(&[("a.csv", "n,s\n1,a\n")]);
            let length = zip.len();
            bytes.as_chunks().0.iter().for_each(|[place, byte]| zip[usize::from(*place) % length] = *byte);
            ("a.zip", zip)
        }
        4 => ("a.parquet", [b"PAR1", bytes, &(bytes.len() as u32).to_le_bytes(), b"PAR1"].concat()),
        _ => ("a.csv", bytes.to_vec()),
    };
    let text = "CREATE TABLE t (n int, s string, t timestamp, a array<int>) STORED AS PARQUET LOCATION 's3://b/t/'";
    let mut table = ddl::parse(text).unwrap().remove(0).declared;
    table.set("hivedrop.source", "s3://b/in/");
    let settings = [("short_rows", "null"), ("header", "false"), ("skip_pattern", "^#"), ("missing_columns", "null")];
    for (_, (name, value)) in (4..).zip(settings).filter(|(bit, _)| options >> bit & 1 != 0) {
        table.set(&format!("hivedrop.{name}"), value);
    }
    let recipe = Recipe::new(&table, &[], |_| Ok(Vec::new())).unwrap();
    let budget = memory::Budget::new(1, 8 << 20, std::env::temp_dir());
    let input = Input { key: key.into(), path: key.into(), modified: Default::default() };
    let read = || {
        let binder = Binder::new(&recipe.columns, recipe.columns.len(), &recipe.reading, &input)?;
        let mut batches =
            Opened::new(&bytes[..], &binder, &budget)?.into_batches(&recipe.columns, &recipe.reading, &budget)?;
        while let Some(job) = batches.next()? {
            let batch =
                job(&Finisher { partitioning: &partition::OnePartition::default(), screen: None, rejects_room: 10 })?;
            assert_eq!(batch.rows_read, batch.grouping.good_rows().count() as u64 + batch.found.rows);
        }
        error::Result::<()>::Ok(())
    };
    drop(read());
    let mut inference = Inference::new(table, budget.clone()).unwrap();
    if inference.observe(key, &bytes[..]).is_ok() {
        inference.propose();
    }
}

fn types(text: &str) {
    if let Ok(ty) = text.parse::<Type>() {
        ty.arrow();
        assert_eq!(ty.to_string().parse(), Ok(ty));
    }
}

fn statements(text: &str) {
    let tables: Vec<_> =
        ddl::parse(text).unwrap_or_default().into_iter().flat_map(|statement| statement.table()).collect();
    for table in &tables {
        drop(Recipe::new(table, &tables, |_| Ok(Vec::new())));
        drop(Recipe::new(&table.parquet_reader(table.name.clone(), "s3://other/".into()), &tables, |_| Ok(Vec::new())));
    }
}

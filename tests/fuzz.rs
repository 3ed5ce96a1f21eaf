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

use std::sync::LazyLock;

use read::text::{chunks::Chunker, decode::TextReader};
use table::{Collections, Recipe, Spelling, TimeFormat, Type, ddl};
use values::{Dialect, Field, Gathered, Parser, show};

static TARGET: LazyLock<String> = LazyLock::new(|| std::env::var("FUZZ_TARGET").expect("FUZZ_TARGET is set"));

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    match (TARGET.as_str(), data, str::from_utf8(data)) {
        ("splitter", [options, size, bytes @ ..], _) => splitter(*options, *size, bytes),
        ("values", [ty, options, bytes @ ..], _) => values(*ty, *options, &String::from_utf8_lossy(bytes)),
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
    let format =
        ["", "%d/%m/%Y %H:%M", "excel", "epoch_millis", "epoch_days", "%y%j", "%Y-%m-%d %I:%M:%S%.f %p %z", ""]
            [usize::from(options >> 5)];
    let format = TimeFormat::parse(format).ok();
    let spelling = Spelling {
        decimal_mark: [None, Some(b'.'), Some(b','), None][usize::from(options & 3)],
        round: options & 4 != 0,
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
        typed.bad.iter().for_each(|(_, cause)| drop(cause.explain(None, text, &spelling)));
        show(&typed.array, 0).filter(|_| typed.bad.first().is_none_or(|(row, _)| *row > 0))
    };
    if flags == 0 && !ty.is_text() && !ty.is_nested() {
        let parser = Parser::new(&spelling, format.as_ref());
        assert_eq!(read(parser, text, 0), read(parser, &format!(" {text}"), 0));
    }
    if let Some(shown) = read(Parser::new(&spelling, format.as_ref()), text, flags).filter(|shown| !shown.is_empty()) {
        assert_eq!(read(Parser::new(&Spelling::default(), None), &shown, Field::QUOTED), Some(shown));
    }
}

fn types(text: &str) {
    if let Ok(ty) = text.parse::<Type>() {
        ty.arrow();
        assert_eq!(ty.to_string().parse(), Ok(ty));
    }
}

fn statements(text: &str) {
    let tables: Vec<_> = ddl::parse(text).unwrap_or_default().into_iter().map(|statement| statement.table).collect();
    for table in &tables {
        drop(Recipe::new(table, &tables, |_| Ok(Vec::new())));
        drop(Recipe::new(&table.parquet_reader(table.name.clone(), "s3://other/".into()), &tables, |_| Ok(Vec::new())));
    }
}

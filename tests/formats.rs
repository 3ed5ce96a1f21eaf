//! Zips, workbooks and JSON lines.

use std::io::Write;

use zip::write::SimpleFileOptions;

use crate::tests::support::{
    Converted, convert_as,
    files::{workbook, zip, zip_with},
    table,
};

const COLUMNS: &str = "n int, s string";

fn read(name: &str, columns: &str, properties: &[&str], bytes: impl AsRef<[u8]>) -> Converted {
    convert_as(&table(columns, properties), name, bytes)
}

fn sheet(columns: &str, properties: &[&str], rows: &str) -> Converted {
    read("b.xlsx", columns, properties, workbook(&[("Data", rows)], false))
}

#[test]
fn a_zip_is_its_members_in_the_order_of_their_names() {
    let book = workbook(&[("Data", "n|s\n=4|d")], false);
    let members: [(&str, &[u8]); 8] = [
        ("a.csv", b"n,s\n1,a\n"),
        ("empty/", b""),
        ("more/b.TSV", b"Title\ns\tn\tnew\nb\t2\tx\n"),
        ("c.jsonl", b"{\"n\":3}\n"),
        ("d.xlsx", &book),
        ("__MACOSX/._a.csv", b"\0"),
        ("more/Thumbs.db", b"\0"),
        ("README.txt", b"hello"),
    ];
    for is_zip64 in [false, true] {
        let bytes = zip_with(SimpleFileOptions::default().large_file(is_zip64), &members);
        let converted = read("x.ZIP", COLUMNS, &["ignore_keys=/README"], &bytes);
        assert_eq!(converted.rows(), ["1|a", "3|∅", "4|d", "2|b"]);
        assert_eq!(converted.conversion.mismatch.ignored, ["new"]);
        assert_eq!(converted.conversion.counts.lines_skipped, 1);
        read("x.zip", COLUMNS, &[], &bytes).assert_says(&["in README.txt", "no header", "ignore_keys"]);
    }
}

/// The writer takes only UTF-8 names, so each is written as a stand-in of its length, and then swapped.
fn zip_from_japanese_windows(names: [&str; 2]) -> Vec<u8> {
    let names = names.map(|name| encoding_rs::SHIFT_JIS.encode(name).0);
    let stand_ins = ["x".repeat(names[0].len()), "y".repeat(names[1].len())];
    let mut bytes = zip(&[(&stand_ins[0], "n,s\n1,a\n"), (&stand_ins[1], "n,s\n2,b\n")]);
    for (name, stand_in) in names.iter().zip(stand_ins) {
        while let Some(at) = memchr::memmem::find(&bytes, stand_in.as_bytes()) {
            bytes[at..at + name.len()].copy_from_slice(name);
        }
    }
    bytes
}

#[test]
fn japanese_names_neither_hide_a_member_nor_escape_ignore_keys() {
    let windows = zip_from_japanese_windows(["一覧表.csv", "表_コピー.csv"]);
    assert_eq!(read("x.zip", COLUMNS, &[], &windows).rows().len(), 2);
    assert_eq!(read("x.zip", COLUMNS, &["ignore_keys=コピー", "encoding=cp932"], &windows).rows(), ["1|a"]);
    read("x.zip", COLUMNS, &["ignore_keys=コピー"], &windows).assert_says(&["hivedrop.encoding"]);
    let mac = zip(&[("a.csv", "n,s\n1,a\n"), ("aのコヒ\u{309a}ー.csv", "n,s\n1,a\n")]);
    assert_eq!(read("x.zip", COLUMNS, &["ignore_keys=コピー"], mac).rows(), ["1|a"]);
}

#[test]
fn the_japanese_name_of_the_general_format_is_no_date() {
    let rows = sheet("d date, s string", &[], "d|s\n@45721|~1200\n@45722|~0.5").rows();
    assert_eq!(rows, ["2025-03-05|1200", "2025-03-06|0.5"]);
}

#[test]
fn a_bad_row_names_its_member_and_its_own_line() {
    let bytes = zip(&[("a.csv", "n,s\n1,a\n2,b\n"), ("b.csv", "n,s\nx,c\n")]);
    read("x.zip", COLUMNS, &[], &bytes).assert_says(&["line 2, column n: in b.csv"]);
    let tolerant = read("x.zip", COLUMNS, &["max_bad_rows=1"], &bytes);
    assert!(tolerant.rejects()[0]["reason"].as_str().unwrap().starts_with("in b.csv"));
    #[cfg(feature = "sql")]
    read("x.zip", COLUMNS, &["sql=SELECT CAST(n AS int) AS n, s FROM source"], &bytes)
        .assert_says(&["line 2", "in b.csv"]);
}

#[cfg(feature = "sql")]
#[test]
fn a_query_sees_a_zip_as_one_file() {
    let bytes = zip(&[("a.csv", "n,s,unused\n1,a,x\n2,b,x\n"), ("b.csv", "s,n\na,10\n")]);
    let sums =
        read("x.zip", COLUMNS, &["sql=SELECT sum(CAST(n AS int)) AS n, s FROM source GROUP BY s ORDER BY s"], &bytes);
    assert_eq!(sums.rows(), ["11|a", "2|b"]);
    let bytes = zip(&[("a.csv", "n,s\n1,a\n"), ("b.csv", "s,n\nb,2\n")]);
    assert_eq!(read("x.zip", COLUMNS, &["sql=SELECT * FROM source"], &bytes).rows(), ["1|a", "2|b"]);
}

#[test]
fn a_zip_that_cannot_be_trusted_is_refused() {
    let stored = SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    let sound = zip_with(stored, &[("a.csv", "n,s\n1,abc\n")]);
    let at = |bytes: &[u8]| sound.windows(bytes.len()).position(|window| window == bytes).unwrap();
    let altered = |place: usize, byte: u8| [&sound[..place], &[byte], &sound[place + 1..]].concat();
    for (bytes, words) in [
        (altered(at(b"abc"), b'x'), "damaged"),
        (altered(at(b"PK\x01\x02") + 8, 1), "in a.csv: the zip is encrypted"),
        (altered(at(b"PK\x01\x02") + 10, 14), "compression method"),
        (sound[..sound.len() - 9].to_vec(), "cut short"),
        (zip(&[("inner.zip", &sound)]), "zip inside a zip"),
        (zip(&[(".hidden", "n,s\n")]), "no file"),
    ] {
        read("x.zip", COLUMNS, &[], bytes).assert_says(&[words]);
    }
}

#[test]
fn cells_keep_their_types_whatever_text_would_need() {
    let columns = "code string, n decimal(9,2), day date, at timestamp, ok boolean";
    let rows = "|Takings\n\n|Code|N|Day|At|OK\n|007|=0.30000000000000004|@45721|@45721.75|?1\n|=12|1.234,5|2025-05-03\n|a,\"b\"\\⏎c";
    let converted = sheet(columns, &["decimal_mark=,", "date_format=%Y-%d-%m"], rows);
    assert_eq!(
        converted.rows(),
        ["007|0.30|2025-03-05|2025-03-05 18:00:00|true", "12|1234.50|2025-03-05|∅|∅", "a,\"b\"\\\nc|∅|∅|∅|∅"]
    );
    assert_eq!(converted.conversion.mismatch.ignored, [""; 0]);
    assert_eq!(sheet("t string", &[], "t\n@0.5\n=1e-7").rows(), ["12:00:00", "0.0000001"]);
    assert_eq!(read("b.xlsx", "d date", &[], workbook(&[("Mac", "d\n@44259")], true)).rows(), ["2025-03-05"]);
    assert_eq!(sheet(COLUMNS, &["header=false"], "=1\n=2|b").rows(), ["1|∅", "2|b"]);
    assert_eq!(sheet(COLUMNS, &["skip_pattern=^3,Sum"], "n|s\n=1|a\n=3|Sum").rows(), ["1|a"]);
}

#[test]
fn a_cell_without_a_true_value_is_a_bad_row() {
    sheet(COLUMNS, &[], "n|s\n=1|two⏎lines\n\n=2|#DIV/0!").assert_says(&["line 4, column s", "error"]);
    sheet(COLUMNS, &[], "n|s\n!1+1|a").assert_says(&["line 2, column n", "never calculated"]);
    sheet("n bigint", &[], "n\n=1234567890123456").assert_says(&["spreadsheet"]);
    assert_eq!(sheet(COLUMNS, &["null=#N/A|-1"], "n|s\n=-1|#N/A\n=1|a").rows(), ["∅|∅", "1|a"]);
}

#[test]
fn only_one_sheet_may_fit() {
    let (notes, april, may) = (("Notes", "read me"), ("April", "n|s\n=4|a"), ("May", "n|s\n=5|b"));
    let book = |sheets: &[(&str, &str)], properties| read("b.xlsx", COLUMNS, properties, workbook(sheets, false));
    assert_eq!(book(&[notes, ("Blank", ""), may], &[]).rows(), ["5|b"]);
    book(&[april, notes, may], &[]).assert_says(&["\"April\", \"May\"", "hivedrop.sheet"]);
    assert_eq!(book(&[april, may], &["sheet=april"]).rows(), ["4|a"]);
    book(&[april], &["sheet=June"]).assert_says(&["has only \"April\""]);
    book(&[notes], &[]).assert_says(&["sheet \"Notes\"", "no header"]);
    read("b.xlsx", COLUMNS, &[], b"\xd0\xcf\x11\xe0....").assert_says(&["encrypted"]);
    read("b.xlsx", COLUMNS, &[], "n,s\n").assert_says(&["Excel workbook"]);
}

#[test]
fn json_is_read_by_name_and_its_numbers_exactly() {
    let columns = "id bigint, n decimal(22,2), s string, tags array<int>";
    let text = "\u{feff}{\"id\":9007199254740995,\"n\":12345678901234567890.12,\"s\":\"\\u3042\\n\"}\r\n\r\n{\"ID\":\"7\",\"s\":{\"k\": 1.10},\"tags\":[1,null],\"new\":0}\n{\"s\":\"\"}";
    let rows = ["9007199254740995|12345678901234567890.12|あ\n|∅", "7|∅|{\"k\": 1.10}|[1,null]", "∅|∅||∅"];
    let converted = read("a.ndjson", columns, &[], text);
    assert_eq!(converted.rows(), rows);
    assert_eq!(converted.conversion.mismatch.ignored, ["new"]);
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(text.as_bytes()).unwrap();
    assert_eq!(read("a.jsonl.gz", columns, &[], gzip.finish().unwrap()).rows(), rows);
    assert_eq!(read("a.jsonl", COLUMNS, &[], "{\"n\":1}").conversion.mismatch.missing, ["s"]);
}

#[test]
fn a_bad_json_line_is_one_bad_row_and_leaks_nothing() {
    let text = "{\"n\":1}\n{\"n\":2,\"secret\n[3]\n{\"n\":4,\"N\":5}\n{\"n\":\"x\",\"secret\":1}\n{\"n\":6} 7\n";
    let converted = read("a.jsonl", COLUMNS, &["max_bad_rows=9"], text);
    assert_eq!(converted.rows(), ["1|∅"]);
    let rejects = converted.rejects();
    assert_eq!(rejects.iter().map(|entry| entry["line"].as_u64().unwrap()).collect::<Vec<_>>(), [2, 3, 4, 5, 6]);
    assert!(rejects.iter().all(|entry| entry["raw"].is_null()));
    read("a.jsonl", COLUMNS, &[], "{\"other\":1}\n").assert_says(&["none of \"n\", \"s\""]);
    read("a.jsonl", COLUMNS, &["extra_columns=fail"], "{\"n\":1}\n{\"late\":1}\n").assert_says(&["\"late\""]);
}

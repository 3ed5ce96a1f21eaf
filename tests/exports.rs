//! Text as databases, reports and other countries write it.

use crate::{
    sql::tables_named,
    table::{Recipe, ddl},
    tests::support::{convert_as, definition, run, table},
};

#[track_caller]
fn reads(ty: &str, properties: &[&str], pairs: &[(&str, &str)]) {
    for (written, read) in pairs {
        assert_eq!(run(&format!("v {ty}"), properties, format!("v\n\"{written}\"\n")).rows(), [*read], "{written}");
    }
}

#[track_caller]
fn refuses(ty: &str, properties: &[&str], cells: &[&str], words: &str) {
    for cell in cells {
        run(&format!("v {ty}"), properties, format!("v\n\"{cell}\"\n")).assert_says(&["line 2", words]);
    }
}

#[test]
fn negatives_and_marks_around_numbers() {
    reads("int", &[], &[("17-", "-17"), ("△17", "-17"), ("▲１７", "-17")]);
    refuses("int", &[], &["-17-", "△-17", "(17)", "17%", "+17-"], "not a valid int");
    let marked = ["number_marks=$|US$|円|%|()", "decimal_mark=."];
    let pairs = [
        ("$1,200.5", "1200.50"),
        ("-$3", "-3.00"),
        ("$-3", "-3.00"),
        ("($3)", "-3.00"),
        ("US$ 3", "3.00"),
        ("300 円", "300.00"),
        ("7.25%", "7.25"),
    ];
    reads("decimal(8,2)", &marked, &pairs);
    refuses("decimal(8,2)", &marked, &["(-3)", "$3%", "$", "€3", "3$4"], "not a valid");
    assert!(Recipe::new(&definition("v int", &["number_marks=-"]), &[], tables_named).is_err());
}

#[test]
fn an_id_that_a_spreadsheet_rounded_is_bad() {
    refuses("bigint", &["round=true"], &["4.51234E+12", "1E+12"], "spreadsheet");
    refuses("decimal(20,0)", &[], &["1.23457E+17"], "spreadsheet");
    reads("bigint", &[], &[("1.5E+3", "1500"), ("1e12", "1000000000000"), ("1.23456789012E+11", "123456789012")]);
    reads("double", &[], &[("4.5E+12", "4500000000000.0")]);
}

#[test]
fn eras_midnights_and_zones() {
    let eras = [
        ("令和元年5月1日", "2019-05-01"),
        ("平成１２年１月３日", "2000-01-03"),
        ("S64.1.7", "1989-01-07"),
        ("R07/02/01", "2025-02-01"),
        ("H32.1.1", "2020-01-01"),
    ];
    reads("date", &[], &eras);
    refuses("date", &[], &["R1.4.30", "H0.5.5", "M5.1.1", "X1.1.1"], "not a date");
    let moments = [
        ("2025-12-31 24:00:00", "2026-01-01 00:00:00"),
        ("2025-07-01 12:00 America/New_York", "2025-07-01 16:00:00"),
        ("2025-11-02T01:30:00-05:00[America/New_York]", "2025-11-02 06:30:00"),
        ("2025-07-01 09:00:00 JST", "2025-07-01 00:00:00"),
        ("Jul 1, 2025 1:00:00 AM PDT", "2025-07-01 08:00:00"),
    ];
    reads("timestamp", &[], &moments);
    refuses("timestamp", &[], &["2025-01-01 24:01", "2025-01-01 24:00 AM"], "no such day or time");
    refuses(
        "timestamp",
        &[],
        &["2025-11-02 01:30 America/New_York", "2025-03-09 02:30 America/New_York"],
        "skips or repeats",
    );
    refuses("timestamp", &[], &["2025-01-01 10:00 CST", "2025-01-01 10:00 Mars/Olympus"], "not a timestamp");
    reads("timestamp", &["timestamp_format=%d/%m/%Y %H:%M"], &[("28/02/2025 24:00", "2025-03-01 00:00:00")]);
    reads(
        "timestamp",
        &["timestamp_format=%d/%m/%Y %H:%M %Q"],
        &[("01/02/2025 09:00 Asia/Tokyo", "2025-02-01 00:00:00")],
    );
    let packed = ["timestamp_format=%Y%m%d%H%M%S"];
    reads("timestamp", &packed, &[("19600601160059", "1960-06-01 16:00:59")]);
    refuses("timestamp", &packed, &["20161231235960"], "no such day or time");
}

#[test]
fn the_last_moment_of_a_day_stays_in_it() {
    reads("timestamp", &["round=true"], &[("9999-12-31 23:59:59.9999999", "9999-12-31 23:59:59.999999")]);
    let last = [
        ("1969-12-31 23:59:59.9996", "1969-12-31 23:59:59.999"),
        ("2025-01-31 23:59:59.9999999", "2025-01-31 23:59:59.999"),
    ];
    reads("timestamp", &["timestamp_precision=millis", "round=true"], &last);
}

#[test]
fn hex_and_base64_are_not_confused() {
    refuses("binary", &[], &["DEADBEEF", "0x00ff"], "hex or base64");
    reads("binary", &[], &[("\\x6869", "aGk="), ("aGk=", "aGk=")]);
    reads("binary", &["column.v.format=hex"], &[("6869", "aGk="), ("0x6869", "aGk=")]);
    reads("binary", &["column.v.format=base64"], &[("DEADBEEF", "DEADBEEF")]);
}

#[test]
fn lines_that_are_not_rows_are_skipped_only_on_good_grounds() {
    let columns = "sku string, bin string";
    assert_eq!(run(columns, &[], "Stock list,\nsku,bin\n--- ,-----\nk1,top\n").rows(), ["k1|top"]);
    assert_eq!(run(columns, &[], "sku,bin\n--,--\n").rows(), ["--|--"]);
    run(columns, &[], "k0,low\nsku,bin\nk1,top\n").assert_says(&["line 1", "above the header"]);
    assert_eq!(run("sku string", &[], "\tsku\n0\tk1\n").rows(), ["k1"]);

    let report = run("sku string, n int", &["skip_pattern=^(#|Sum|sku,)"], "# a \"b\nsku,n\nk1,2\nsku,n\nSum,2,x\n");
    assert_eq!(report.rows(), ["k1|2"]);
    assert_eq!((report.conversion.counts.rows_read, report.conversion.counts.lines_skipped), (1, 3));
    assert_eq!(run("a int, b int", &["header=false", "skip_pattern=^#"], "# x\n# y\n# z\n1\t2\n").rows(), ["1|2"]);
}

#[test]
fn stray_quotes_in_a_tsv_swallow_no_row_unless_quotes_are_declared() {
    let text = "n\ts\n1\t\"a\n2\tb\n3\tc\"\n";
    run("n int, s string", &[], text).assert_says(&["line 2", "hivedrop.quote"]);
    assert_eq!(run("n int, s string", &["quote=none"], text).rows().len(), 3);
    assert_eq!(run("n int, s string", &["quote=\""], text).rows().len(), 1);
    assert_eq!(run("n int, s string", &[], "n\ts\n1\t\"a\tb\nc\"\n").rows(), ["1|a\tb\nc"]);
}

#[test]
fn a_dump_and_a_serde_read_escapes_in_their_own_ways() {
    let dump = ["header=false", "delimiter=\\t", "escape=\\"];
    assert_eq!(run("n int, s string", &dump, "1\t\\0\\b\\f\\v\\n\\x\n").rows(), ["1|\0\u{8}\u{c}\u{b}\nx"]);
    run("n int, s string, m int", &dump[..2], "1\ta\\\nb\t2\n").assert_says(&["line 1", "hivedrop.escape"]);

    let read_by = |columns: &str, serde: &str, text: &str| {
        let source = ddl::parse(&format!("CREATE EXTERNAL TABLE db.raw ({columns}) {serde} LOCATION 's3://lake/raw/'"))
            .unwrap()
            .remove(0)
            .declared;
        convert_as(&Recipe::new(&definition(columns, &["source=db.raw"]), &[source], tables_named).unwrap(), "a", text)
            .rows()
    };
    let lazy = r"ROW FORMAT DELIMITED FIELDS TERMINATED BY ',' ESCAPED BY '\\'";
    assert_eq!(read_by("s string, a array<int>", lazy, "\\t\\,,\nx,\\N\n"), ["t,|[]", "x|∅"]);
    assert_eq!(
        read_by("s string, n int", "ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2.OpenCSVSerde'", ",1\n"),
        ["|1"]
    );
}

#[test]
fn names_match_but_for_punctuation_only_where_one_does() {
    assert_eq!(run("paid_at_jst string, order_id int", &[], "OrderID,Paid at (ＪＳＴ)\n1,x\n").rows(), ["x|1"]);
    assert_eq!(run("price int", &[], "price($),price\n1,2\n").rows(), ["2"]);
    run("n int, price int", &[], "n,price($),price(%)\n0,1,2\n").assert_says(&["lacks \"price\""]);
    run("n int, pm25 int", &[], "n,PM2.5\n0,1\n").assert_says(&["lacks \"pm25\""]);
}

#[test]
fn rows_may_be_short_required_or_too_few() {
    let short = ["short_rows=null"];
    assert_eq!(run("a int, b string, c int", &short, "a,b,c\n1\n\n2,x\n3,y,4\n").rows(), ["1|∅|∅", "2|x|∅", "3|y|4"]);
    assert_eq!(
        run("a int, b int", &["short_rows=null", "header=false", "column.b.from=#2"], "1\n2,3\n4,5\n").rows()[0],
        "1|∅"
    );

    let required = run("a int, b int", &["required=b", "max_bad_rows=2"], "a,b\n1,\n2,x\n,3\n");
    assert_eq!(required.rows(), ["∅|3"]);
    assert_eq!(required.rejects().len(), 2);
    assert!(Recipe::new(&definition("a int", &["required=aa"]), &[], tables_named).is_err());

    let at_least_two = table("a int", &["min_rows=2", "max_bad_rows=1"]);
    convert_as(&at_least_two, "a.csv", "a\n1\nx\n").assert_says(&["1 of the 2", "min_rows"]);
    assert_eq!(convert_as(&at_least_two, "a.csv", "a\n1\n2\n").rows().len(), 2);
}

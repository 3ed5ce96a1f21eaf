//! Files as people and their programs save them.

use std::io::{Read, Write, repeat};

use crate::table::{Recipe, TableName, ddl};

use crate::tests::support::{Converted, budget, convert_as, convert_with, run, table};

const COLUMNS: &str = "order_id int, name string";

#[test]
fn saving_habits_do_not_change_the_rows() {
    for text in [
        "order_id,name\n1,上野\n2,b c",
        "\u{feff}NAME\tOrder ID \r\n上野\t1\r\nb c\t2\r\n\u{1a}",
        "Sales, March\r\rorder-id;name;\r1;上野;\r\r   \r2;b c\r;;\r",
        "sep=:\norder_id:name\n1:上野\n2:b c\n\n\n",
        "\"order_id\", \"name\"\n1, 上野\n\"2\", \"b c\"\n",
        "|order_id|extra|name\n0|1|x|上野\n1|2|y|b c||\n",
    ] {
        assert_eq!(run(COLUMNS, &[], text).rows(), ["1|上野", "2|b c"], "{text:?}");
    }
    let framed = run(
        COLUMNS,
        &["skip_lines=1", "skip_footer_lines=2", "delimiter=、"],
        "5\" \"x\norder_id、name\n1、a。\n\nTotal\n\"end\n\n",
    );
    assert_eq!((framed.rows(), framed.conversion.counts.lines_skipped), (vec!["1|a。".to_owned()], 5));
}

#[test]
fn encodings_are_declared_or_marked_but_never_guessed() {
    let text = "order_id,name\n1,ok\n2,表①髙\n";
    let cp932 = encoding_rs::SHIFT_JIS.encode(text).0;
    let utf16: Vec<u8> = "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    assert_eq!(run(COLUMNS, &["encoding=cp932", "escape=\\"], &cp932).rows(), ["1|ok", "2|表①髙"]);
    assert_eq!(run(COLUMNS, &["encoding=cp932"], &utf16).rows(), ["1|ok", "2|表①髙"]);
    run(COLUMNS, &[], &cp932).assert_says(&["line 3", "hivedrop.encoding"]);
    run(COLUMNS, &[], &text.as_bytes()[..text.len() - 2]).assert_says(&["line 3", "UTF-8"]);
    run(COLUMNS, &[], b"i\0d\0\n\0").assert_says(&["utf-16le"]);
}

#[test]
fn every_member_of_a_compressed_file_is_read_and_truncation_is_noticed() {
    let gzip = |text: &str| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(text.as_bytes()).and_then(|()| encoder.finish()).unwrap()
    };
    let zstd = |text: &str| zstd::encode_all(text.as_bytes(), 1).unwrap();
    let bzip2 = |text: &str| {
        let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
        encoder.write_all(text.as_bytes()).and_then(|()| encoder.finish()).unwrap()
    };
    type Pack = fn(&str) -> Vec<u8>;
    let packers: [(&str, &str, Pack); 3] =
        [("a.CSV.GZ", "gzip", gzip), ("a.zst", "zstd", zstd), ("a.bz2", "bzip2", bzip2)];
    let recipe = table(COLUMNS, &[]);
    for (key, name, pack) in packers {
        let bytes = [pack("order_id,name\n1,a\n"), pack("2,b\n")].concat();
        assert_eq!(convert_as(&recipe, key, &bytes).rows(), ["1|a", "2|b"]);
        convert_as(&recipe, key, &bytes[..bytes.len() - 3]).assert_says(&[name, "cut short"]);
    }
    convert_as(&recipe, "a.csv", gzip("x")).assert_says(&[".gz"]);
    convert_as(&recipe, "a.xlsx", "x").assert_says(&["Excel"]);
    convert_as(&recipe, "a.7z", "x").assert_says(&[".7z"]);
}

#[test]
fn misshapen_files_are_named_with_their_line() {
    for (text, says) in [
        ("", &["empty"][..]),
        ("1,a\n", &["no header", "order_id", "hivedrop.header = false"]),
        ("order_id,nom\n1,a\n", &["line 1", "lacks \"name\""]),
        ("order_id,name,Name\n", &["name#1"]),
        ("order_id,name\n1,\"a\n2,b\n", &["line 2", "never closed"]),
        ("order_id,name\n1,\"a\nb\"\n2,\"c\"d\n", &["line 4", "closing quote"]),
        ("order_id,name\n1,a,b\n", &["line 2", "3 fields, not 2"]),
        ("order_id,name\n1\n", &["line 2", "1 field, not 2"]),
        ("order_id,name\n1,a\n\u{feff}order_id,name\n", &["line 3", "repeated"]),
        ("1,a\norder_id,name\n", &["line 1", "above the header"]),
    ] {
        run(COLUMNS, &[], text).assert_says(says);
    }
    assert_eq!(run(COLUMNS, &[], "order_id,name\n1,5\" disk\n2,x\n").rows(), ["1|5\" disk", "2|x"]);
    assert!(run(COLUMNS, &[], "order_id,name\n").rows().is_empty());
}

#[test]
fn endless_input_is_refused_at_the_limits() {
    let recipe = table(COLUMNS, &[]);
    let endless = |start: &'static [u8], byte| convert_with(&recipe, "in.csv", start.chain(repeat(byte)), &budget());
    endless(b"order_id,name\n1,", b'x').assert_says(&["line 2", "16 MiB"]);
    endless(b"order_id,name\n1,a\n2,\"", b'x').assert_says(&["line 3", "quote"]);
    endless(b"order_id,name", b',').assert_says(&["10000 fields"]);
    endless(b"\x89PNG\r\n", 0).assert_says(&["PNG"]);
    run("a int) PARTITIONED BY (p int", &["max_partitions=2"], "a,p\n1,1\n1,2\n1,3\n").assert_says(&["max_partitions"]);
}

#[test]
fn dumps_without_a_header() {
    assert_eq!(run(COLUMNS, &["header=false"], "1\ta,b\n\t\n\n2\t\\N\n").rows(), ["1|a,b", "∅|∅", "2|∅"]);
    let escaped = run(
        "a string, b string, c string",
        &["header=false", "quote=none", "escape=\\", "delimiter=,"],
        "\\\\N,a\\,b,\"x\\ty\\\nz",
    );
    assert_eq!(escaped.rows(), ["\\N|a,b|\"x\ty\nz"]);
    assert_eq!(
        run(COLUMNS, &["header=false", "column.order_id.from=#3", "column.name.from=#1"], "a;x;1;y\n").rows(),
        ["1|a"]
    );
    run("a string, b string", &["header=false"], "x,y;z\n").assert_says(&["more than one", "hivedrop.delimiter"]);
    run(COLUMNS, &["header=false"], "1,a\n2\n3,c\n").assert_says(&["line 2"]);
    assert_eq!(run("n int", &[], "n\n1\n\n2\n\n").rows(), ["1", "∅", "2"]);
}

#[test]
fn drift_is_reported_rescued_or_refused() {
    let text = "name,colour,order_id,name\na,red,1,b\n";
    assert_eq!(run(COLUMNS, &["column.name.from=name#2"], text).conversion.mismatch.ignored, ["name", "colour"]);
    run(COLUMNS, &["column.name.from=name#2", "extra_columns=fail"], text).assert_says(&["colour"]);
    assert_eq!(run("order_id int, tags array<int>", &["missing_columns=null"], text).rows(), ["1|∅"]);
    let columns = "order_id int, rest map<string,string>, line int, path string, at timestamp";
    let froms = [
        "column.rest.from=$extra",
        "column.line.from=$line",
        "column.path.from=$path",
        "column.at.from=$file_modified_time",
        "timezone=Asia/Tokyo",
    ];
    assert_eq!(
        run(columns, &froms, text).rows(),
        [r#"1|{"name":"a","colour":"red","name#2":"b"}|2|s3://lake/in/in.csv|2024-03-06 05:00:00"#]
    );
}

#[test]
fn rejects_list_every_problem_whether_or_not_the_file_loads() {
    let text = "a,b\n1,2\nx,y\n3\n4,5\n";
    for (limit, loads) in [("2", true), ("1", false), ("50%", true), ("49.9%", false)] {
        let converted = run("a int, b int", &[&format!("max_bad_rows={limit}")], text);
        let told = |entry: &serde_json::Value| {
            format!("{} {} {} {}", entry["line"], entry["column"], entry["value"], entry["raw"])
        };
        assert_eq!(
            converted.rejects().iter().map(told).collect::<Vec<_>>(),
            [r#"3 "a" "x" "x,y""#, r#"3 "b" "y" "x,y""#, r#"4 null null "3""#]
        );
        assert_eq!((converted.conversion.error.is_none(), converted.conversion.counts.rows_rejected), (loads, 2));
    }
    let many = run("a int", &[], format!("a\n{}", "x\n".repeat(30_000)));
    assert_eq!((many.rejects().len(), many.conversion.counts.rows_rejected), (10_000, 30_000));
}

#[test]
fn partitions_come_from_the_key_a_column_or_a_part_of_one() {
    let by_text = "id int) PARTITIONED BY (dept string";
    let rows = run(by_text, &[], "id,dept\n1,../R=D%\n2,\n3,営業 1+課\n4,\"\"\n").rows();
    assert_eq!(
        rows,
        [
            "1|dept=..%2FR%3DD%25/",
            "2|dept=__HIVE_DEFAULT_PARTITION__/",
            "4|dept=__HIVE_DEFAULT_PARTITION__/",
            "3|dept=営業 1+課/"
        ]
    );
    run(by_text, &[], format!("id,dept\n1,{}\n", "x".repeat(1000))).assert_says(&["line 2", "1,024"]);
    run(by_text, &["missing_columns=null"], "id\n1\n").assert_says(&["column dept"]);

    let parts = [
        "column.y.from=year(at)",
        "column.m.from=month(at)",
        "column.d.from=day(at)",
        "column.h.from=hour(at)",
        "column.dt.from=date(at)",
    ];
    let derived = run(
        "at timestamp) PARTITIONED BY (y smallint, m string, d int, h string, dt string",
        &parts,
        "at\n1969/4/1 7:30\n",
    );
    assert_eq!(derived.rows(), ["1969-04-01 07:30:00|y=1969/m=04/d=1/h=07/dt=1969-04-01/"]);

    let by_date = table("id int, shop string) PARTITIONED BY (dt date", &[r"key_pattern=_(?<dt>\d{8})\.csv"]);
    assert_eq!(
        convert_as(&by_date, "shop=a%2Fb/x_20240305.csv", "id,dt\n1,2024/3/5\n").rows(),
        ["1|a/b|dt=2024-03-05/"]
    );
    convert_as(&by_date, "shop=a/dt=2024-3-5/x.csv", "id,dt\n1,2024-03-06\n")
        .assert_says(&["line 2", "column.NAME.from"]);
    convert_as(&by_date, "shop=a/dt=soon/x.csv", "id\n1\n").assert_says(&["column dt", "in the key"]);
}

fn through(text_table: &str, key: &str, text: &str) -> Converted {
    let source =
        ddl::parse(&format!("CREATE TABLE db.raw {text_table} LOCATION 's3://lake/raw/'")).unwrap().remove(0).declared;
    let target = source.parquet_reader(TableName::new("db", "t"), "s3://lake/t/".into());
    convert_as(&Recipe::new(&target, &[source], crate::sql::tables_named).unwrap(), key, text)
}

#[test]
fn a_source_table_reads_as_athena_does_with_mends() {
    let crawled = "(id int, name string) PARTITIONED BY (partition_0 string) ROW FORMAT DELIMITED FIELDS TERMINATED BY ',' \
                   TBLPROPERTIES ('skip.header.line.count'='1', 'serialization.null.format'='NULL')";
    let read = |text| through(crawled, "x/a.csv", text);
    assert_eq!(read("No,Who\n1,\nNULL,\"q\"\n").rows(), ["1||partition_0=x/", "∅|\"q\"|partition_0=x/"]);
    assert_eq!(read("\"name\",\"id\"\n\"a,\nb\",1\n").rows(), ["1|a,\nb|partition_0=x/"]);
    read("name,no\na,1\n").assert_says(&["line 1", "\"name\""]);
    read("id,name\none,a\n").assert_says(&["line 2, column id"]);
    read("1,a\n2,b\n").assert_says(&["line 1", "it is a row"]);

    let open_csv =
        "(path string, day date, at timestamp) ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2.OpenCSVSerde'";
    assert_eq!(
        through(open_csv, "a", "\"C:\\new\",19787,2024-03-05 10:00:00\n\\N,2024-03-05,1000\n").rows(),
        ["C:\\new|2024-03-05|2024-03-05 10:00:00", "\\N|2024-03-05|1970-01-01 00:00:01"]
    );
    let nested = "(a array<string>, m map<string,int>) ROW FORMAT DELIMITED FIELDS TERMINATED BY '9' ESCAPED BY '\\\\' \
                  COLLECTION ITEMS TERMINATED BY '|' MAP KEYS TERMINATED BY ':'";
    assert_eq!(through(nested, "a", "a\\|b|\\N\tx:1|y:2\n").rows(), [r#"["a|b",null]|{"x":1,"y":2}"#]);
}

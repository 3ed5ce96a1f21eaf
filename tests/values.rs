//! One cell at a time: what it becomes, or what is said of it.

use crate::tests::support::{Converted, run};

fn cell(ty: &str, properties: &[&str], text: &str) -> Converted {
    run(&format!("v {ty}"), properties, format!("v,other\n\"{}\",padding\n", text.replace('"', "\"\"")))
}

#[track_caller]
fn reads(ty: &str, properties: &[&str], cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        let converted = cell(ty, properties, text);
        assert_eq!(converted.conversion.error, None, "{text}");
        assert_eq!(converted.rows(), [*expected], "{text}");
    }
}

#[track_caller]
fn refuses(ty: &str, properties: &[&str], texts: &[&str], says: &str) {
    for text in texts {
        let converted = cell(ty, properties, text);
        assert!(converted.conversion.error.is_some(), "{text} was read as {:?}", converted.rows());
        converted.assert_says(&["line 2, column v", says]);
    }
}

#[test]
fn integers_are_exact() {
    reads(
        "bigint",
        &[],
        &[("9007199254740993", "9007199254740993"), ("-9223372036854775808", "-9223372036854775808"), ("", "∅")],
    );
    reads(
        "tinyint",
        &[],
        &[("-128", "-128"), (" +7 ", "7"), ("12.0", "12"), ("1e2", "100"), ("007", "7"), ("１２", "12"), ("\\N", "∅")],
    );
    refuses("tinyint", &[], &["128", "-129", "1e99999"], "range of tinyint");
    refuses("bigint", &[], &["9223372036854775808"], "range");
    refuses("int", &[], &["1.5", "1e-1"], "hivedrop.round = true");
    refuses("int", &[], &["x", ".", "--1", "1.2.3", "1e", "0x10", "1 2"], "not a valid int");
    refuses("int", &[], &["NULL"], "[hivedrop.null=\\N|NULL]");
    reads("int", &["null=-999|NA"], &[("-999", "∅"), ("NA", "∅"), ("-99", "-99")]);
}

#[test]
fn decimals_lose_no_digit_unless_asked() {
    reads(
        "decimal(5,2)",
        &[],
        &[("1.230", "1.23"), ("-.5", "-0.50"), ("999.99", "999.99"), ("5.", "5.00"), ("0e999", "0.00")],
    );
    reads("decimal(1,0)", &[], &[("-9", "-9")]);
    reads(
        "decimal(38,10)",
        &[],
        &[("-1234567890123456789012345678.0123456789", "-1234567890123456789012345678.0123456789")],
    );
    refuses("decimal(5,2)", &[], &["1.239"], "hivedrop.round = true");
    reads(
        "decimal(5,2)",
        &["round=true"],
        &[("1.235", "1.24"), ("-1.235", "-1.24"), ("1.2349", "1.23"), ("5e-3", "0.01"), ("9e-4", "0.00")],
    );
    refuses("decimal(5,2)", &["round=true"], &["1000", "999.995"], "range");
}

#[test]
fn floats_are_the_nearest_and_never_overflow() {
    reads(
        "double",
        &[],
        &[
            ("0.1", "0.1"),
            ("-0.0", "-0.0"),
            ("0.30000000000000004", "0.30000000000000004"),
            ("-inf", "-Infinity"),
            ("NaN", "NaN"),
        ],
    );
    refuses("double", &[], &["1e999", "1e-999", "1.0000000000000000e999"], "range");
    refuses("float", &[], &["1e39"], "range");
    let random = &mut fastrand::Rng::with_seed(1);
    let number = |_| format!("{}.{}", random.i64(..) >> random.u32(30..64), random.u32(..) >> random.u32(..32));
    let texts: Vec<String> = (0..5000).map(number).collect();
    let file: String = texts.iter().map(|text| format!("{text},{text}\n")).collect();
    let nearest = |text: &String| format!("{:?}|{:?}", text.parse::<f64>().unwrap(), text.parse::<f32>().unwrap());
    assert_eq!(run("d double, f float", &["header=false"], file).rows(), texts.iter().map(nearest).collect::<Vec<_>>());
}

#[test]
fn marks_and_groups_are_declared_not_guessed() {
    refuses("double", &[], &["1,234.5"], "[hivedrop.decimal_mark=.]");
    refuses("double", &[], &["1,5"], "[hivedrop.decimal_mark=,]");
    refuses("int", &[], &["1.000"], "decimal_mark");
    run("v double", &[], "v;w\n1.250;x\n").assert_says(&["decimal_mark"]);
    assert_eq!(run("v double", &[], "v;w\n0.250;x\n1.25;x\n").rows(), ["0.25", "1.25"]);
    reads(
        "decimal(9,2)",
        &["decimal_mark=,"],
        &[("1.234,5", "1234.50"), ("-1 234", "-1234.00"), ("1.000", "1000.00"), (",5", "0.50")],
    );
    reads("decimal(9,2)", &["decimal_mark=."], &[("1,234,567.5", "1234567.50"), ("1.000", "1.00")]);
    refuses("double", &["decimal_mark=,"], &["1.5", "12.34,5", "0.123", "1234.567"], "groups of three");
}

#[test]
fn dates_with_one_reading_need_no_format() {
    let spellings = [
        "2024-03-05",
        "2024/3/5",
        "2024.3.05",
        "2024年3月5日",
        "２０２４年０３月０５日（火）",
        "20240305",
        "5 Mar 2024",
        "05-MAR-2024",
        "March 5th, 2024",
        "Tue, 5 Mar 2024",
        "2024-Mar-05",
        "2024-03-05 00:00",
        "2024-03-05T00:00:00Z",
    ];
    reads("date", &[], &spellings.map(|text| (text, "2024-03-05")));
    reads("date", &[], &[("0001-01-01", "0001-01-01"), ("2000-02-29", "2000-02-29"), ("9999-12-31", "9999-12-31")]);
    refuses("date", &[], &["05/03/2024"], "%m/%d/%Y or %d/%m/%Y");
    refuses("date", &[], &["3/25/24"], "1969 to 2068");
    refuses("date", &[], &["2023-02-29", "1900-02-29", "2024-13-01", "0000-01-01"], "no such day");
    refuses("date", &[], &["5 Mar 24", "Mar 2024", "2024-03", "2024-03/05", "2024035", "2024-03-051"], "date_format");
    refuses("date", &[], &["2024-03-05 00:01", "2024-03-05T00:00:00+09:00"], "time of day");
}

#[test]
fn a_span_of_time_is_no_offset() {
    refuses("timestamp", &[], &["2024/03/05 10:00-12:00", "2024-03-05 22:00-06:00"], "timestamp_format");
    let zoned =
        ["2024-03-05T10:00-05:00", "2024-03-05 10:00:00-05:00", "2024-03-05 10:00 -05:00", "2024-03-05 10:00-05"];
    reads("timestamp", &[], &zoned.map(|text| (text, "2024-03-05 15:00:00")));
    reads("timestamp", &["timestamp_format=%Y-%m-%d %H:%M%:z"], &[("2024-03-05 10:00-05:00", "2024-03-05 15:00:00")]);
}

#[test]
fn packed_fields_need_all_their_digits() {
    refuses("date", &["date_format=%Y%m%d"], &["2024115"], "declared format");
    refuses("date", &["date_format=%d%m%y"], &["11124"], "declared format");
    let packed = ["timestamp_format=%Y%m%d %H%M%S"];
    refuses("timestamp", &packed, &["20240305 13005", "2024035 013005"], "declared format");
    reads("timestamp", &packed, &[("20240305 013005", "2024-03-05 01:30:05")]);
    reads("timestamp", &["timestamp_format=%Y%m%d %H:%M"], &[("20240305 1:30", "2024-03-05 01:30:00")]);
}

#[test]
fn timestamps_are_wall_clock_microseconds() {
    let spellings = [
        "2024-03-05T21:05",
        "2024/3/5 9:05 PM",
        "2024年3月5日 21時5分",
        "20240305T210500",
        "2024-03-06 06:05:00+09",
        "2024-03-05 21:05:00.000000000 UTC",
    ];
    reads("timestamp", &[], &spellings.map(|text| (text, "2024-03-05 21:05:00")));
    reads(
        "timestamp",
        &[],
        &[
            ("9999-12-31 23:59:59.999999Z", "9999-12-31 23:59:59.999999"),
            ("1969-12-31 12:00:00.5 AM", "1969-12-31 00:00:00.5"),
        ],
    );
    refuses(
        "timestamp",
        &[],
        &["2024-03-05 10:00:00.1234567", "2024-03-05 10:00:00.0000000001"],
        "hivedrop.round = true",
    );
    reads("timestamp", &["round=true"], &[("2024-12-31 23:59:59.9999995", "2025-01-01 00:00:00")]);
    refuses("timestamp", &[], &["2024-03-05 24:00:01", "2024-03-05 23:59:60"], "no such");
    let moved = [
        ("2024-07-01T12:00:00Z", "2024-07-01 08:00:00"),
        ("2024-01-01T12:00:00Z", "2024-01-01 07:00:00"),
        ("2024-03-10 02:30:00", "2024-03-10 02:30:00"),
    ];
    reads("timestamp", &["timezone=America/New_York"], &moved);
    refuses("timestamp", &["timezone=Asia/Tokyo"], &["9999-12-31T23:00:00Z"], "range");
}

#[test]
fn declared_formats() {
    reads("date", &["date_format=%d/%m/%Y"], &[("5/3/2024", "2024-03-05"), ("2024-03-05", "2024-03-05")]);
    refuses("date", &["date_format=%d/%m/%Y"], &["05/03/24", "20240305"], "declared format");
    reads("date", &["date_format=%d/%m/%Y", "column.v.format=%Y-%d-%m"], &[("2024-05-03", "2024-03-05")]);
    refuses("date", &["date_format=%Y-%d-%m"], &["2024-03-15"], "declared format");
    reads("date", &["date_format=epoch_days"], &[("19787", "2024-03-05")]);
    reads(
        "timestamp",
        &["timestamp_format=excel"],
        &[("45356.4305555556", "2024-03-05 10:20:00"), ("59", "1900-02-28 00:00:00")],
    );
    reads("timestamp", &["timestamp_format=epoch_seconds", "timezone=+09:00"], &[("-0.5", "1970-01-01 08:59:59.5")]);
    reads("timestamp", &["timestamp_format=epoch_millis"], &[("1709634030123", "2024-03-05 10:20:30.123")]);
}

#[test]
fn booleans_binary_and_bounded_text() {
    reads("boolean", &[], &[("TRUE", "true"), ("y", "true"), ("1", "true"), ("No", "false"), ("F", "false")]);
    refuses("boolean", &[], &["2", "on"], "true/false");
    reads("binary", &[], &[("AP8", "AP8=")]);
    refuses("binary", &[], &["a b"], "base64");
    reads("varchar(3)", &[], &[("日本語", "日本語"), (" a ", " a ")]);
    reads("char(3)", &["trim=true"], &[("  abc  ", "abc")]);
    refuses("char(3)", &[], &["abcd"], "char(3)");
    assert_eq!(
        run("n int, s string", &[], "n,s\n1,\"\"\n2,\n3,\\N\n4,\"\\N\"\n5,NA\n6,007\n").rows(),
        ["1|", "2|∅", "3|∅", "4|\\N", "5|NA", "6|007"]
    );
}

#[test]
fn nested_values_are_as_exact_as_flat_ones() {
    reads(
        "array<bigint>",
        &[],
        &[("[9007199254740993, null]", "[9007199254740993,null]"), ("[]", "[]"), ("{1,NULL}", "[1,null]"), ("", "∅")],
    );
    reads("array<array<string>>", &[], &[(r#"{{a,"b \"c\","},{}}"#, r#"[["a","b \"c\","],[]]"#)]);
    reads("array<double>", &["decimal_mark=,"], &[("[1.500]", "[1.5]")]);
    reads(
        "map<int,struct<a:date,b:array<int>>>",
        &[],
        &[(r#"{"1":{"A":"2024/3/5"},"2":null}"#, r#"{"1":{"a":"2024-03-05","b":null},"2":null}"#)],
    );
    refuses("array<tinyint>", &[], &["[1,300]"], "range");
    refuses("array<int>", &[], &["[1", "1", "{1,}", "{\"a\":1}"], "array<int>");
    refuses("map<int,int>", &[], &[r#"{"1":1,"01":2}"#, r#"{"":1}"#], "repeated");
    refuses("struct<a:int>", &[], &[r#"{"b":1}"#, r#"{"a":1,"a":2}"#], "field");
    refuses("array<string>", &[], &[&("[".repeat(10_000) + &"]".repeat(10_000))], "32 levels");
}

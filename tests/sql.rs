//! `hivedrop.sql`, on one file.

use std::{collections::BTreeSet, sync::Arc};

use crate::{
    error::{Fault, Result},
    memory::Budget,
    sql::LookupFile,
    table::Recipe,
};
use arrow::array::{Int16Array, StringArray};

use crate::tests::{
    parquet_sources::parquet,
    support::{Converted, budget, convert_joined, definition, input, text_table},
};

const RAW: &str = "n bigint, x double, price decimal(9,2), day date";
const ROWS: &str = "n,x,price,day\n1,0.5,9999999.99,2002/4/1\n2,3,1.10,2003/12/31\n";
const NAMES: &str = "n,name\n2,two\n1,one\n";

/// The source is the table `raw`, unless `properties` name another.
fn recipe(columns: &str, query: &str, properties: &[&str]) -> Result<Recipe> {
    let target = definition(columns, &[&["source=db.raw", &format!("sql={query}")], properties].concat());
    let mut stored = definition("n int, name string", &[]);
    (stored.name, stored.location) = ("other.stored".parse().unwrap(), Some("s3://lake/stored/".into()));
    let recipe = Recipe::new(
        &target,
        &[text_table("raw", RAW), text_table("names", "n int, name string"), stored],
        crate::sql::tables_named,
    )?;
    crate::sql::check(&recipe).map(|()| recipe)
}

fn lookup(table: &str, bytes: impl Into<bytes::Bytes>) -> LookupFile {
    LookupFile { table: table.parse().unwrap(), input: input("lookup"), bytes: bytes.into() }
}

fn joined(columns: &str, query: &str, properties: &[&str], text: &str, names: &str) -> Converted {
    let (recipe, names) = (recipe(columns, query, properties).unwrap(), [lookup("db.names", names.to_owned())]);
    convert_joined(&recipe, "shop=ueno/in.csv", text.as_bytes(), &names, &budget())
}

fn select(columns: &str, query: &str) -> Converted {
    joined(columns, query, &[], ROWS, NAMES)
}

fn from_folder(columns: &str, query: &str, text: &str) -> Converted {
    joined(columns, query, &["source=s3://lake/in/"], text, NAMES)
}

#[test]
fn results_are_matched_by_name_typed_and_partitioned() {
    let converted = joined(
        "taxed decimal(12,3), third decimal(5,2), m string, shop string) PARTITIONED BY (y smallint",
        "SELECT year(day) AS y, x / 3 AS third, price * 1.1 AS taxed, month(day) AS M, 1 AS spare FROM raw",
        &["column.shop.from=$key"],
        ROWS,
        "",
    );
    assert_eq!(converted.rows(), ["10999999.989|0.17|4|ueno|y=2002/", "1.210|1.00|12|ueno|y=2003/"]);
    assert_eq!(converted.conversion.mismatch.ignored, ["n", "spare"]);
}

#[test]
fn expressions_mean_what_they_do_in_athena() {
    for (expression, ty, expected) in [
        ("day(day)", "int", "1 31"),
        ("date(day + INTERVAL '1' DAY)", "date", "2002-04-02 2004-01-01"),
        ("hour('2024/3/5 10:20')", "int", "10 10"),
        ("price * price", "decimal(38,4)", "99999999800000.0001 1.2100"),
        ("x * 0.1", "double", "0.05 0.30000000000000004"),
        ("x * 1e300 > 0.5", "boolean", "true true"),
        ("x * 1e-20 > 0.0", "boolean", "true true"),
        ("coalesce(x * 1e-20, 0.0)", "double", "5e-21 2.9999999999999997e-20"),
        ("CAST(x / 3 AS decimal(5,2))", "string", "0.17 1.00"),
        (
            "floor(n + 9007199254740992) + round(n + 9007199254740992) - truncate(n)",
            "bigint",
            "18014398509481985 18014398509481986",
        ),
        ("CAST('9999/12/31 1:02' AS timestamp) > TIMESTAMP '2024-03-05 00:00:00'", "boolean", "true true"),
        ("TRY_CAST('2024/2/' || CAST(28 + n AS varchar) AS date)", "date", "2024-02-29 ∅"),
        ("sum(CAST(price AS decimal(38,2))) OVER ()", "decimal(12,2)", "10000001.09 10000001.09"),
        (&["n"; 20].join(" + "), "int", "20 40"),
        (
            "round(n + 9007199254740993, -1) + round(n + 9007199254740992, 2)",
            "bigint",
            "18014398509481983 18014398509481994",
        ),
        ("7 / n", "int", "7 3"),
        ("-n", "int", "-1 -2"),
        ("sum(n) OVER () / 2", "int", "1 1"),
        ("sum(price) OVER (ORDER BY n)", "decimal(12,2)", "9999999.99 10000001.09"),
        ("n + (SELECT sum(n) FROM raw)", "int", "4 5"),
        ("CASE WHEN n IN (SELECT n - 1 FROM names) THEN upper('a') || CAST(n AS varchar) END", "string", "A1 ∅"),
    ] {
        assert_eq!(
            select(&format!("v {ty}"), &format!("SELECT {expression} AS v FROM raw ")).rows().join(" "),
            expected,
            "{expression}"
        );
    }
    assert_eq!(select("v int", "SELECT sum(n * 2) AS v FROM raw GROUP BY n % 1 HAVING sum(n) > 0").rows(), ["6"]);
    assert_eq!(select("v int", "SELECT count(*) AS v FROM db.raw").rows(), ["2"]);
    assert_eq!(
        select("n int", "WITH a AS (SELECT n FROM raw) SELECT n FROM a UNION ALL SELECT n * 10 FROM a ORDER BY 1;")
            .rows(),
        ["1", "2", "10", "20"]
    );
}

#[test]
fn a_subquery_can_be_tested_among_the_columns() {
    for (expression, expected) in [
        ("n NOT IN (SELECT nullif(n, 2) FROM names)", ["1|false", "2|∅"]),
        ("nullif(n, 1) IN (SELECT n + 1 FROM names)", ["1|∅", "2|true"]),
        ("nullif(n, 1) NOT IN (SELECT n FROM names WHERE n > 5)", ["1|true", "2|true"]),
        ("EXISTS (SELECT 1 FROM names WHERE names.n = raw.n + 1)", ["1|true", "2|false"]),
        ("NOT EXISTS (SELECT * FROM names WHERE names.n = raw.n + 1)", ["1|false", "2|true"]),
        ("n = (SELECT count(*) FROM names WHERE n IN (SELECT n - 1 FROM names))", ["1|true", "2|false"]),
    ] {
        let mut rows = select("n int, v boolean", &format!("SELECT n, {expression} AS v FROM raw")).rows();
        rows.sort();
        assert_eq!(rows, expected, "{expression}");
    }
}

#[test]
fn overflow_rejects_the_file_and_no_value_is_in_the_message() {
    let text = "n,x,price,day\n9223372036854775807,,,\n-9223372036854775808,,,\n9223372036854775807,,,\n9223372036854775807,,,\n";
    for expression in [
        "n + 1",
        "n - 1",
        "n * 2",
        "-n",
        "abs(n)",
        "n / -1",
        "sum(n)",
        "sum(n) OVER ()",
        "sum(CAST(abs(n / 2) AS decimal(19,0)) * CAST(9999999999999999999 AS decimal(19,0)) * 2)",
    ] {
        let converted = joined("v decimal(38,0)", &format!("SELECT {expression} AS v FROM raw"), &[], text, "");
        converted.assert_says(&["overflow"]);
        assert!(converted.error().fault == Fault::Data && !converted.error().message.contains("922"), "{expression}");
    }
    joined("v string", "SELECT lpad('a', n, ' ') AS v FROM raw", &[], text, "").assert_says(&["16 MiB"]);
    select("v int", "SELECT 1 / (n - 1) AS v FROM raw").assert_says(&["divides by zero"]);
    for expression in ["CAST(a AS int)", "year(a)"] {
        let converted = from_folder("v int", &format!("SELECT {expression} AS v FROM source"), "a\nsecret\n");
        assert!(
            !converted.error().message.contains("secret")
                && converted.error().value.as_ref().unwrap().contains("secret")
        );
    }
}

#[test]
fn bad_rows_of_the_file_and_of_the_result_are_both_counted() {
    let text = "n,x,price,day\n1,unread,,\noops,,,\n2,,,\n";
    let converted = joined("v tinyint", "SELECT n * 100 AS v FROM raw", &["max_bad_rows=2"], text, "");
    let counts = converted.conversion.counts;
    assert_eq!((converted.rows(), counts.rows_read, counts.rows_rejected), (vec!["100".into()], 3, 2));
    let places: Vec<_> =
        converted.rejects().iter().map(|reject| format!("{} {}", reject["line"], reject["column"])).collect();
    assert_eq!(places, [r#"3 "n""#, r#"4 "v""#]);
    assert_eq!(converted.conversion.mismatch.ignored, ["x", "price", "day"]);
    joined("v int", "SELECT n AS v FROM raw LIMIT 1", &[], text, "").assert_says(&["line 3"]);
}

#[test]
fn a_folder_source_is_text_named_by_its_header() {
    let text = "Sales report\nDate,Unit Price,Code\n2002/4/1,1.50,007\n";
    let query = r#"SELECT year(date) AS y, "unit price" AS price, code, shop FROM source"#;
    assert_eq!(
        from_folder("y int, price decimal(3,2), code string, shop string", query, text).rows(),
        ["2002|1.50|007|ueno"]
    );
    let everything = from_folder(
        "unit_price double, y int) PARTITIONED BY (code int",
        "SELECT *, year(date) AS y FROM source",
        text,
    );
    assert_eq!(everything.rows(), ["1.5|2002|code=7/"]);
    from_folder("a string", "SELECT code || gone AS a FROM source", text).assert_says(&["lacks \"gone\""]);
    let query = "SELECT name FROM source JOIN names ON CAST(code AS int) = n";
    assert_eq!(from_folder("name string", query, "code\n2\n").rows(), ["two"]);
    from_folder("name string", query, "code,name\n2,x\n").assert_says(&["this file's columns", "mbiguous"]);
}

#[test]
fn column_properties_describe_the_source_table_where_it_has_the_column() {
    let properties = ["column.day.format=%d/%m/%Y", "column.n.from=$line", "column.dt.from=month(moved)"];
    let text = "n,x,price,day\n,,,31/03/2024\n";
    let converted = joined(
        "n int, moved date) PARTITIONED BY (dt string",
        "SELECT n, day + INTERVAL '1' DAY AS moved FROM raw",
        &properties,
        text,
        "",
    );
    assert_eq!(converted.rows(), ["2|2024-04-01|dt=04/"]);
}

#[test]
fn a_join_must_keep_the_number_of_rows() {
    let join = |kind: &str, properties, names| {
        joined(
            "n int, name string",
            &format!("SELECT n, name FROM raw {kind} JOIN names USING (n)"),
            properties,
            ROWS,
            names,
        )
    };
    assert_eq!(join("", &[], NAMES).rows(), ["1|one", "2|two"]);
    join("", &[], "n,name\n1,one\n").assert_says(&["line 3", "lost 1 of", "hivedrop.sql_rows = any"]);
    join("LEFT", &[], "n,name\n1,one\n1,uno\n").assert_says(&["line 2", "repeated keys"]);
    // One row is doubled and the other lost.
    join("", &[], "n,name\n1,one\n1,uno\n").assert_says(&["line 2", "repeated keys"]);
    join("FULL", &[], "n,name\n1,one\n2,two\n3,three\n").assert_says(&["only the lookup's"]);
    let narrowed = "SELECT raw.n FROM raw, names WHERE names.n <= raw.n AND name = 'one' ORDER BY 1 DESC";
    assert_eq!(select("n int", narrowed).rows(), ["2", "1"]);
    select("n int", "SELECT count(*) AS n FROM raw JOIN names USING (n)").assert_says(&["1 rows of 2"]);
    assert_eq!(join("LEFT", &[], "n,name\n1,one\n").rows(), ["1|one", "2|∅"]);
    assert_eq!(join("", &["sql_rows=any"], "n,name\n1,one\n").rows(), ["1|one"]);
    assert_eq!(select("n int", "SELECT n FROM raw WHERE n > 1").rows(), ["2"]);
    for (names, says, fault) in [
        ("n,name\n", "db.names is empty", Fault::Waiting),
        ("n,name\nx,one\n", "lookup db.names, file lookup: line 2", Fault::Service),
    ] {
        join("LEFT", &[], names).assert_says(&[says]);
        assert_eq!(join("LEFT", &[], names).error().fault, fault);
    }
}

#[test]
fn a_key_of_using_is_never_nulled() {
    for (query, expected) in [
        ("SELECT * FROM raw LEFT JOIN names USING (n)", "1|one 2|∅"),
        ("SELECT * FROM names RIGHT JOIN raw r USING (N) WHERE n > 0", "1|one 2|∅"),
        ("SELECT n, max(name) AS name FROM raw FULL JOIN names USING (n) GROUP BY n", "1|one 2|∅ 3|three"),
        ("SELECT n, name FROM raw LEFT JOIN names USING (n) WHERE names.n IS NULL", "2|∅"),
        ("SELECT n, b.name FROM raw FULL JOIN names a USING (n) FULL JOIN names b USING (n)", "1|one 2|∅ 3|three"),
        ("SELECT raw.n, name FROM raw JOIN names USING (n) JOIN (SELECT name FROM names) b USING (name)", "1|one"),
        ("SELECT n, name FROM raw JOIN names USING (n) WHERE n < (SELECT max(n) FROM names)", "1|one"),
    ] {
        let converted = joined(
            "n int, name string",
            &format!("{query} ORDER BY 1"),
            &["sql_rows=any"],
            ROWS,
            "n,name\n1,one\n3,three\n",
        );
        assert_eq!(converted.rows().join(" "), expected, "{query}");
    }
    let converted =
        from_folder("n int, a string, name string", "SELECT * FROM source LEFT JOIN names USING (n)", "a,n\nx,7\n");
    assert_eq!(converted.rows(), ["7|x|∅"]);
}

#[test]
fn times_follow_the_zone_and_reach_the_year_9999() {
    for (expression, expected) in [
        ("CAST('2024-03-05 20:00:00Z' AS date)", "2024-03-06"),
        ("from_unixtime(0)", "1970-01-01 09:00:00"),
        ("day > TIMESTAMP '2024-03-05 00:00:00'", "true"),
        ("coalesce(day, TIMESTAMP '2024-03-05 00:00:00')", "9999-12-31 00:00:00"),
    ] {
        let query = format!("SELECT {expression} AS v FROM raw");
        assert_eq!(
            joined("v string", &query, &["timezone=Asia/Tokyo"], "n,x,price,day\n,,,9999-12-31\n", "").rows(),
            [expected]
        );
    }
}

#[test]
fn a_parquet_lookup_is_read_whole_with_nulls_for_columns_added_since() {
    let recipe = recipe("name string", "SELECT name FROM raw JOIN other.stored USING (n)", &[]).unwrap();
    let older = parquet(vec![("n", Arc::new(Int16Array::from(vec![1])))]);
    let newer =
        parquet(vec![("name", Arc::new(StringArray::from(vec!["two"]))), ("n", Arc::new(Int16Array::from(vec![2])))]);
    let files = [lookup("other.stored", older), lookup("other.stored", newer)];
    assert_eq!(convert_joined(&recipe, "in.csv", ROWS.as_bytes(), &files, &budget()).rows(), ["∅", "two"]);
}

#[test]
fn many_chunks_come_through_whole_and_in_order() {
    let text = (0..20_000).fold("n,x,price,day\n".to_owned(), |text, n| text + &format!("{n},,,\n"));
    let all: Vec<String> = (0..20_000).map(|n| n.to_string()).collect();
    let small = Budget { chunk_bytes: 1000, ..Budget::new(2, 64 << 10, std::env::temp_dir()) };
    for (query, expected) in [
        ("SELECT r.n FROM raw r JOIN names a ON r.n % 2 + 1 = a.n JOIN names b ON a.name = b.name", &all[..]),
        ("SELECT n FROM raw WHERE n <= (SELECT max(n) FROM raw)", &all),
        ("SELECT n FROM raw LIMIT 3", &all[..3]),
    ] {
        let converted = convert_joined(
            &recipe("n int", query, &[]).unwrap(),
            "in.csv",
            text.as_bytes(),
            &[lookup("db.names", NAMES)],
            &small,
        );
        assert_eq!((&converted.rows()[..], converted.conversion.counts.rows_read), (expected, 20_000), "{query}");
    }
}

#[test]
fn what_would_fail_every_file_is_a_table_error() {
    for (query, says) in [
        ("COPY raw TO 'out.parquet'", "one SELECT"),
        ("DROP TABLE raw", "one SELECT"),
        ("SELECT n FROM raw; SELECT n FROM raw", "one SELECT"),
        ("EXPLAIN SELECT n FROM raw", "one SELECT"),
        ("SELECT n INTO copy FROM raw", "cannot be planned"),
        ("SELECT n FROM raw, 'data.csv'", "does not exist"),
        ("SELECT n FROM raw, generate_series(1, 2)", "does not exist"),
        ("SELECT n FROM names", "FROM raw"),
        ("SELECT n FROM raw JOIN t USING (n)", "the table that it fills"),
        ("SELECT nn AS n FROM raw", "nn"),
        ("SELECT initcap('a') AS n FROM raw", "the function initcap is not available"),
        ("SELECT median(n) OVER () AS n FROM raw", "the function median is not available"),
        ("SELECT n & 1 AS n FROM raw", "the operator & is not available"),
        ("SELECT x::int AS n FROM raw", "not available"),
        ("SELECT CAST(n AS char(3)) AS n FROM raw", "CHAR(3) is not available"),
        ("SELECT CAST(day AS int) AS n FROM raw", "no cast from date to integer"),
        ("SELECT length(n) AS n FROM raw", "in length(n), it does not take (bigint)"),
        ("SELECT n FROM raw WHERE regexp_like('a', 'a(?=b)')", "look-around"),
        ("SELECT n FROM raw WHERE date_format(day, '%U') = ''", "%U is not supported"),
        ("SELECT hour(day AT TIME ZONE 'Tokyo') AS n FROM raw", "not a zone"),
        ("SELECT hour(t) AS n FROM (SELECT from_iso8601_timestamp('2024') AS t FROM raw)", "add AT TIME ZONE"),
        ("SELECT n FROM raw UNION SELECT name FROM names", "bigint meets varchar"),
        ("SELECT * REPLACE (n / 2 AS n) FROM raw", "not available there"),
        ("SELECT n FROM raw TABLESAMPLE BERNOULLI (1)", "TABLESAMPLE"),
        ("SELECT no_such(n) AS n FROM raw", "no_such"),
        ("SELECT n FROM raw WHERE day IN (SELECT price FROM raw)", "CAST one"),
        ("SELECT n FROM raw JOIN (SELECT 1.5 AS n) r USING (n)", "two types"),
        ("SELECT n FROM raw WHERE EXISTS (SELECT count(*) FROM names WHERE names.n = raw.n)", "cannot be planned"),
        ("SELECT n FROM raw WHERE n NOT IN (SELECT n FROM names WHERE names.n < raw.x)", "cannot be planned"),
        ("SELECT lead(n, 2) IGNORE NULLS OVER () AS n FROM raw", "one row away"),
        ("SELECT rank() OVER (nowhere ORDER BY n) AS n FROM raw", "no such window"),
        (&format!("SELECT 1 AS n FROM raw GROUP BY CUBE({})", ["n"; 30].join(",")), "12 keys"),
        (&format!("SELECT {} AS n FROM raw", ["n"; 30_000].join("+")), "400 steps"),
        ("SELECT n FROM raw WHERE CAST(x AS varchar) > 2.5", "CAST one"),
        ("SELECT * FROM raw NATURAL LEFT JOIN names", "with ON"),
        ("SELECT n FROM raw EXCEPT ALL SELECT n FROM names", "not supported"),
        ("SELECT year(current_timestamp) AS n FROM raw", "$file_modified_time"),
        ("SELECT n + 1 FROM raw", "lacks \"n\""),
        ("SELECT day AS n FROM raw", "cannot become int"),
        (&format!("SELECT {}n{} AS n FROM raw", "(".repeat(10_000), ")".repeat(10_000)), "one SELECT"),
    ] {
        let error = recipe("n int", query, &[]).unwrap_err();
        assert!(error.fault == Fault::Usage && error.message.contains(says), "{query:.60}: {error}");
    }
}

#[test]
fn a_failed_expression_is_a_bad_row_with_its_line() {
    let text = "a,b\n6,2\nsecret,1\n8,0\n9,3\n";
    let run = |query: &str| joined("v int", query, &["source=s3://lake/in/", "max_bad_rows=2"], text, NAMES);
    let quotient = "CAST(a AS int) / CAST(b AS int)";
    for (query, expected) in [
        (format!("SELECT {quotient} AS v FROM source"), "3 3"),
        (format!("SELECT a AS v FROM source WHERE {quotient} > 0 ORDER BY a DESC"), "9 6"),
        (format!("SELECT count(*) + sum(q) AS v FROM (SELECT {quotient} AS q FROM source)"), "8"),
        (format!("SELECT row_number() OVER (ORDER BY q) AS v FROM (SELECT {quotient} AS q FROM source)"), "1 2"),
        (format!("SELECT DISTINCT {quotient} AS v FROM source"), "3"),
        (format!("SELECT n AS v FROM source JOIN names ON {quotient} - 1 = n"), "2 2"),
    ] {
        let converted = run(&query);
        assert_eq!(
            (converted.rows().join(" ").as_str(), converted.conversion.counts.rows_rejected),
            (expected, 2),
            "{query}"
        );
        let rejects = converted.rejects();
        assert_eq!([&rejects[0]["line"], &rejects[1]["line"]], [3, 4]);
        assert!(rejects[0]["reason"].as_str().unwrap().contains("in CAST(a AS INT): not a valid int"));
        assert!(rejects[1]["reason"].as_str().unwrap().contains("/ CAST(b AS INT): it divides by zero"));
        assert!(!rejects[0].to_string().contains("secret"));
    }
    // The row has been counted already, or is read twice.
    run("SELECT sum(CAST(a AS int)) AS v FROM source").assert_says(&["line 3", "CAST(a AS INT)"]);
    run("SELECT CAST(a AS int) + (SELECT count(*) FROM source) AS v FROM source").assert_says(&["line 3"]);
    from_folder("v int", "SELECT CAST(a AS int) AS v FROM source", text).assert_says(&["line 3", "CAST(a AS INT)"]);
}

#[test]
fn the_stated_exceptions_hold() {
    let formats = ["source=s3://lake/in/", "timestamp_format=epoch_seconds", "date_format=%Y%m%d"];
    for (expression, cell, expected) in [
        ("CAST(a AS date)", "20240305", "2024-03-05"),
        ("CAST(a AS timestamp)", "1709634030", "2024-03-05 10:20:30"),
        ("month(a)", "1709634030", "3"),
        ("CAST(a AS int) + CAST(trim(a) AS int)", " １２ ", "24"),
        ("CAST(a AS decimal(4,2))", "1.005", "1.01"),
        ("a > 9", "10", "true"),
        ("CAST(a AS int) / 3.0", "2", "0.6667"),
        ("CAST(a AS int) / 100000.0", "7", "0.000070"),
        ("CAST(a AS int) / DECIMAL '3.0'", "2", "0.7"),
        ("left(a, 2) || right(a, 1) || left(a, -4)", "東京都港区", "東京区東"),
        ("to_char(to_date(a, '%d/%m/%Y'), '%Y年%-m月')", "05/03/2024", "2024年3月"),
        ("to_timestamp(a, '%Y%m%d %H:%M:%S%.f')", "99991231 10:20:30.123456", "9999-12-31 10:20:30.123456"),
        (
            "CASE CAST(1 AS double) WHEN 1 THEN CAST(a AS decimal(38,2)) END",
            "12345678901234567.89",
            "12345678901234567.89",
        ),
    ] {
        let converted =
            joined("v string", &format!("SELECT {expression} AS v FROM source"), &formats, &format!("a\n{cell}\n"), "");
        assert_eq!(converted.rows(), [expected], "{expression}");
    }
}

#[test]
fn the_path_is_a_column_only_where_it_is_named() {
    let converted = from_folder(
        "a string, file string",
        r#"SELECT *, regexp_extract("$path", '[^/]+$') AS file FROM source"#,
        "a\nx\n",
    );
    assert_eq!((converted.rows(), converted.conversion.mismatch.ignored), (vec!["x|in.csv".to_owned()], vec![]));
    assert!(select("v string", r#"SELECT raw."$path" AS v FROM raw"#).rows()[0].ends_with("shop=ueno/in.csv"));
}

#[test]
fn a_source_tables_nested_columns_can_be_read() {
    let target = definition(
        "tags array<string>, v string",
        &[
            "source=db.raw",
            "sql=SELECT coalesce(tags, tags) AS tags, concat_ws('/', tags[2], element_at(m, 'k'), raw.s.x, l[1].x) AS v FROM raw",
        ],
    );
    let raw =
        text_table("raw", "tags array<string>, m map<string,string>, s struct<x:string>, l array<struct<x:string>>");
    let recipe = Recipe::new(&target, &[raw], crate::sql::tables_named).unwrap();
    let text = r#"tags,m,s,l
"[""a"",""b""]","{""k"":""c""}","{""x"":""d""}","[{""x"":""e""}]"
"#;
    let quoted = text.replacen("tags", "\"tags\"", 1);
    assert_eq!(convert_joined(&recipe, "in.csv", quoted.as_bytes(), &[], &budget()).rows(), [r#"["a","b"]|b/c/d/e"#]);
}

#[test]
fn a_column_given_by_position_may_stand_elsewhere_in_the_header() {
    let mut rates = text_table("rates", "day date, eur double");
    rates.set("hivedrop.column.day.from", "#1");
    rates.set("hivedrop.column.eur.from", "#3");
    let target = definition("day date, eur double", &["source=db.rates", "sql=SELECT day, eur FROM rates"]);
    let recipe = Recipe::new(&target, &[rates], crate::sql::tables_named).unwrap();
    let converted = convert_joined(&recipe, "in.csv", ",GBP,EUR\n2024-03-05,190.5,163.25\n".as_bytes(), &[], &budget());
    assert_eq!(converted.rows(), ["2024-03-05|163.25"]);
}

/// Each of these takes exponential time or memory unless it is guarded against.
#[test]
fn deep_and_repetitive_queries_end() {
    let nest = |depth, form: &str| (0..depth).fold("n".to_owned(), |inner, _| form.replace('?', &inner));
    for (expression, expected) in [
        (nest(20, "coalesce(?, 0)"), "1 2"),
        (nest(20, "nullif(?, 0)"), "1 2"),
        (nest(20, "TRY_CAST(? AS int)"), "1 2"),
        (nest(15, "CASE ? WHEN 0 THEN 0 WHEN 2 THEN 2 ELSE 1 END"), "1 2"),
        (nest(12, "if(? BETWEEN 1 AND 1, 1, 2)"), "1 2"),
        (["n"; 390].join(" + "), "390 780"),
    ] {
        assert_eq!(select("v int", &format!("SELECT {expression} AS v FROM raw")).rows().join(" "), expected);
    }
    let chain = |count: usize, step: &str| {
        let steps =
            (1..=count).map(|number| format!(", c{number} AS ({})", step.replace('?', &format!("c{}", number - 1))));
        format!(
            "WITH c0 AS (SELECT CAST(n AS varchar) AS v FROM raw){} SELECT v FROM c{count}",
            steps.collect::<String>()
        )
    };
    let doubling = recipe("v string", &chain(16, "SELECT v FROM ? UNION ALL SELECT v FROM ?"), &[]);
    assert!(doubling.unwrap_err().message.contains("200 SELECTs and tables"));
    select("v string", &chain(40, "SELECT v || v AS v FROM ?")).assert_says(&["limit"]);
    let subqueries = nest(12, "(SELECT if(1 IN (SELECT ? FROM raw), 1))");
    assert_eq!(recipe("v int", &format!("SELECT {subqueries} AS v"), &[]).unwrap_err().fault, Fault::Usage);
    let wide = format!("n,x,price,day\n{}", "300000,,,\n".repeat(1000));
    let padded = "SELECT rpad('', n, 'x') AS v FROM (SELECT n, 1, 2, 3, 4, 5, 6, 7, 8, 9 FROM raw)";
    joined("v string", padded, &[], &wide, "").assert_says(&["adds more than its limit"]);
}

#[test]
fn the_manual_lists_every_function_and_no_other() {
    let manual = include_str!("../docs/sql.md").split("## Functions").nth(1).unwrap().split("\n#").next().unwrap();
    let rows = manual.lines().filter(|line| line.starts_with('|'));
    let is_name = |word: &&str| word.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_');
    let listed: BTreeSet<&str> = rows.flat_map(|row| row.split('`').skip(1).step_by(2)).filter(is_name).collect();
    assert_eq!(listed, crate::sql::function_names().collect());
}

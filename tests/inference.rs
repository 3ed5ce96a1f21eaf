//! What `infer` proposes must convert the same files, whole and unchanged.

use crate::{
    error::Result,
    read::infer::{Inference, Proposal},
    sql::tables_named,
    table::Recipe,
    tests::support::{
        budget, convert_as, definition,
        files::{workbook, zip},
        run,
    },
};

fn propose(properties: &[&str], name: &str, bytes: &[u8]) -> Result<Proposal> {
    let mut table = definition("x int", properties);
    table.columns.clear();
    let mut inference = Inference::new(table, budget())?;
    loop {
        inference.observe(name, bytes)?;
        match inference.restart(true)? {
            Some(afresh) => inference = afresh,
            None => return Ok(inference.propose()),
        }
    }
}

/// The columns, and the rows that they give.
fn inferred_from(properties: &[&str], name: &str, bytes: &[u8]) -> (String, Vec<String>) {
    let table = propose(properties, name, bytes).unwrap().table;
    let converted = convert_as(&Recipe::new(&table, &[], tables_named).unwrap(), name, bytes);
    assert_eq!(converted.conversion.mismatch.ignored, [""; 0]);
    let columns: Vec<String> = table.columns.iter().map(|column| format!("{} {}", column.name, column.ty)).collect();
    (columns.join(", "), converted.rows())
}

fn columns(text: &str) -> String {
    inferred_from(&[], "in.csv", text.as_bytes()).0
}

fn rows(text: &str) -> Vec<String> {
    inferred_from(&[], "in.csv", text.as_bytes()).1
}

#[test]
fn a_type_must_keep_every_value() {
    for (cells, ty) in [
        ("1||-5", "bigint"),
        ("1.5|12.25", "decimal(18,2)"),
        ("1e-3|2|0.30000000000000004", "double"),
        ("12|007", "string"),
        ("9007199254740995|NaN", "string"),
        ("4.51234E+12|5", "string"),
        ("123456789012345678901", "decimal(38,0)"),
        ("yes|no", "boolean"),
        ("TRUE", "boolean"),
        ("F|F", "string"),
        ("NO|no", "string"),
        ("2025/3/5", "date"),
        ("2025-03-05|2025-03-05 10:00", "timestamp"),
        ("2025-03-05 00:00:00", "timestamp"),
        ("05/03/2025|25/03/2025", "date"),
        ("05/03/2025|06/03/2025", "string"),
        ("05/21/65|11/30/82", "string"),
        ("55.04.01|62.12.31", "string"),
        ("2025/03/05 10:00-12:00", "string"),
        ("2024.1|2024.10", "string"),
        ("2024.1|2024.75", "decimal(18,2)"),
        ("R2.3.4", "string"),
        ("", "string"),
    ] {
        let text: String = cells.split('|').map(|cell| format!("1,{cell}\n")).collect();
        assert_eq!(columns(&format!("n,v\n{text}")), format!("n bigint, v {ty}"), "{cells}");
    }
    assert_eq!(columns("Zip,n\n1000001,1\n"), "zip string, n bigint");
    assert_eq!(columns("13101,\"1000001\"\n"), "column_1 bigint, column_2 string");
    assert_eq!(inferred_from(&["decimal_mark=."], "a", b"n,m\n1,\"2,000\"\n").1, ["1|2000"]);
}

#[test]
fn any_header_gives_names() {
    let text = "Report;;;;;;\n\n;Order ID;売上(円);a;a;Price ($);2025\n0;1;2;3;4;5;6\n";
    let names = ["column_1", "order_id", "売上_円", "a", "a_5", "price", "column_2025"];
    assert_eq!(columns(text), names.map(|name| format!("{name} bigint")).join(", "));
    assert_eq!(rows(",n\n0,5\n"), ["0|5"]);
    assert_eq!(rows("# made today\n# by a job\n# of ours\n\npath,hits\n/a,3\n"), ["/a|3"]);
    assert_eq!(rows("#id,n\n1,2\n"), ["1|2"]);
    assert_eq!(rows("shop,city\nnorth,Oslo\n"), ["north|Oslo"]);
}

#[test]
fn a_first_row_of_data_is_kept() {
    assert_eq!(rows("1,a,\\N\n2,b,3\n"), ["1|a|∅", "2|b|3"]);
    assert_eq!(rows("K01,tea\nK02,rice\n").len(), 2);
    assert_eq!(rows("7,,,,\n8,a,b,c,d\n").len(), 2);
    assert_eq!(rows("#Version: 1\n#Fields: day bytes\n2025-01-02\t55\n"), ["2025-01-02|55"]);
    assert!(propose(&[], "a", b"shop,2024,2025\nnorth,5,6\n").err().unwrap().message.contains("header=true"));
    assert_eq!(inferred_from(&["header=true"], "a", b"shop,2024,2025\nnorth,5,6\n").1, ["north|5|6"]);
}

fn question(name: &str, bytes: impl AsRef<[u8]>) -> String {
    propose(&[], name, bytes.as_ref()).err().unwrap().message.clone()
}

#[test]
fn a_doubtful_header_is_asked_about() {
    for text in ["2025/01/06,fee,-,90\n2025/01/07,pay,5,95\n", "shop,11,12,1\nnorth,5,9,7\n"] {
        assert!(question("a", text).contains("header=false"), "{text}");
    }
    assert_eq!(rows("id,1,2,3\n7,5,9,4\n"), ["7|5|9|4"]);
    let titled = "made,2025/01/06,by\nslip,item,yen\n1,tea,100\n2,rice,200\n";
    assert!(question("a", titled).contains("skip_lines"));
    assert_eq!(inferred_from(&["skip_lines=1"], "a", titled.as_bytes()).1, ["1|tea|100", "2|rice|200"]);
    assert!(question("a", "height,weight\ncm,kg\n170,60\n").contains("skip_pattern"));
    assert_eq!(rows("a,b\nN/A,N/A\n1,2\n").len(), 2);
}

#[test]
fn only_titles_are_skipped() {
    let (titled, bare) = ("Sales\n1,a,10\n2,b,20\n", "3,c,30\n4,d,40\n");
    assert_eq!(inferred_from(&[], "x.zip", &zip(&[("a.csv", titled), ("b.csv", titled)])).1.len(), 4);
    for [first, second] in [[titled, bare], [bare, titled]] {
        let bytes = zip(&[("a.csv", first), ("b.csv", second)]);
        assert!(question("x.zip", &bytes).contains("skip_pattern"));
        assert_eq!(inferred_from(&["skip_pattern=^Sales"], "x.zip", &bytes).1.len(), 4);
    }
    assert!(question("a", "1,a\n2,b,x\n3,c,y\n").contains("2 fields, not 3"));
}

#[test]
fn backslashes_are_escapes_only_in_a_dump() {
    assert_eq!(rows("1\ta\\\\b\\n\t\\N\n2\t\"c\"\t3\n"), ["1|a\\b\n|∅", "2|\"c\"|3"]);
    assert_eq!(rows("n,path\n1,C:\\new\n2,C:\\Users\n")[0], "1|C:\\new");
    assert!(propose(&[], "a", b"n,path\n1,C:\\new\n").err().unwrap().message.contains("escape=none"));
    assert!(question("a", "n,path\n1,\\N\n2,C:\\temp\n").contains("escape=none"));
    assert!(question("a", "1,\"C:\\\\tmp\",\\N\n").contains("escape=none"));
    assert_eq!(rows("n,json\n1,\"[\"\"a\\nb\"\"]\"\n"), ["1|[\"a\\nb\"]"]);
}

#[test]
fn offsets_bring_a_note_on_the_timezone() {
    let notes = |properties| propose(properties, "a", b"at\n2025-01-02T03:04:05+09:00\n").unwrap().notes;
    assert!(notes(&[])[0].message.contains("timezone"));
    assert!(notes(&["timezone=Asia/Tokyo"]).is_empty());
}

#[test]
fn every_format_is_read_and_several_files_make_one_table() {
    let book = workbook(&[("Data", "Title\nn|day|code\n=1.5|@45721|007")], false);
    assert_eq!(inferred_from(&[], "b.xlsx", &book).0, "n decimal(18,1), day date, code string");
    assert_eq!(
        inferred_from(&[], "a.jsonl", br#"{"n":1,"code":"12","tags":[1]}"#).0,
        "n bigint, code string, tags string"
    );
    let stored = "n int, s string, a array<struct<d:decimal(5,2)>>";
    let parquet = run(stored, &[], "n,s,a\n1,x,[]\n").files.into_values().next().unwrap();
    assert_eq!(inferred_from(&[], "a.parquet", &parquet).0, stored);
    let (columns, rows) =
        inferred_from(&[], "x.zip", &zip(&[("a.csv", "n,s\n1,a\n"), ("b.csv", "day,N\n2025-01-02,2.5\n")]));
    assert_eq!(columns, "n decimal(18,1), s string, day date");
    assert_eq!(rows, ["1.0|a|∅", "2.5|∅|2025-01-02"]);
}

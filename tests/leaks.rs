//! What the table leaves out stays out, of rejects and of reports.

use super::support::run;

const CARD: &str = "4111111111111111";

fn raw_and_value(columns: &str, properties: &[&str], text: &str) -> (String, String) {
    let reject = &run(columns, properties, text).rejects()[0];
    (reject["raw"].as_str().unwrap_or("-").into(), reject["value"].as_str().unwrap_or("-").into())
}

#[test]
fn rejects_hold_only_what_the_table_would_have_stored() {
    let file = format!("n,card\nx,{CARD}\n");
    let record = format!("x,{CARD}");
    assert_eq!(raw_and_value("n int", &[], &file), ("-".into(), "x".into()));
    assert_eq!(raw_and_value("n int", &["header=false"], &record), ("-".into(), "-".into()));
    let shifted = format!("name,card,n,note\nSmith, J,{CARD},5,\n");
    assert_eq!(raw_and_value("name string, n int", &[], &shifted), ("-".into(), "-".into()));
    let nested = format!("s\tn\n{{\"card\":{CARD}}}\t1\n");
    assert_eq!(raw_and_value("s struct<a:int>, n int", &[], &nested), ("-".into(), "-".into()));
    for (columns, properties) in [
        ("n int", "rejects_raw=true"),
        ("n int, card string", "trim=true"),
        ("n int, rest map<string,string>", "column.rest.from=$extra"),
    ] {
        assert_eq!(raw_and_value(columns, &[properties], &file), (record.clone(), "x".into()));
    }
}

#[cfg(feature = "sql")]
#[test]
fn rejects_hold_nothing_that_a_query_would_have_masked() {
    for query in [
        "SELECT n, right(card, 4) AS card FROM source",
        "SELECT *, right(card, 4) AS card4 FROM source",
        "SELECT 1 AS n, CAST(card || 'x' AS bigint) % 10000 AS card FROM source",
    ] {
        let columns = if query.contains("card4") { "n int, card4 string" } else { "n int, card string" };
        for file in [format!("n,card\nx,{CARD}\n"), format!("n,card\n1,{CARD},surplus\n")] {
            let rejects = |setting| {
                serde_json::to_string(&run(columns, &[&format!("sql={query}"), setting], &file).rejects()).unwrap()
            };
            assert!(rejects("trim=false").contains("reason") && !rejects("trim=false").contains(CARD), "{query}");
        }
    }
    let opted_in = run(
        "n int",
        &["sql=SELECT CAST(card || 'x' AS int) AS n FROM source", "rejects_raw=true"],
        format!("card\n{CARD}\n"),
    );
    assert!(opted_in.rejects()[0].to_string().contains(CARD));
}

#[test]
fn a_row_that_is_taken_for_a_header_gives_no_names() {
    let ignored = |columns, properties: &[&str], text: &str| run(columns, properties, text).conversion.mismatch.ignored;
    assert_eq!(ignored("n int", &["column.n.from=#1"], "1,Sato\n2,Suzuki\n"), ["#2"]);
    assert_eq!(ignored("name string, n int", &["missing_columns=null"], "name,Sato\ncity,Ueno\n"), ["#2"]);
    assert_eq!(ignored("name string", &[], "name,Sato\ncity,Ueno\n"), ["#2"]);
    let header = format!("id,n,{CARD},a@example.com,Colour\n");
    assert_eq!(ignored("id string, n int", &[], &header), ["#3", "#4", "Colour"]);
    let refused = run("n int", &["column.n.from=#1", "extra_columns=fail"], "1,Sato\n");
    assert!(!refused.error().message.contains("Sato"));
}

#[test]
fn rows_that_a_stray_quote_took_into_the_header_give_no_name() {
    let converted = run("n int, m int", &[], "n,m,\"note\n1,1,secret\"\n2,2,b\n");
    assert_eq!(converted.conversion.mismatch.ignored, ["#3"]);
}

#[test]
fn names_are_few_and_short() {
    let header: Vec<String> = (0..300).map(|number| format!("{number}{}", "名".repeat(500))).collect();
    let ignored = run("id string, n int", &[], format!("id,n,{}\n", header.join(","))).conversion.mismatch.ignored;
    assert!(ignored.len() == 201 && ignored.iter().all(|name| name.chars().count() <= 65));
}

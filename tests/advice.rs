//! A fix is offered only if it mends the whole file, changes no value, and has no rival.

use crate::{
    report::{Audience, Outcome, Report},
    tests::support::{run, table},
};

#[test]
fn a_fix_that_mends_the_whole_file_is_offered() {
    for (columns, text, fix) in [
        ("d date", "d\n4/2/2025\n4/22/2025\n", "[hivedrop.date_format=%m/%d/%Y]"),
        ("d date", "d\n4.2.2025\n22.4.2025\n", "[hivedrop.date_format=%d.%m.%Y]"),
        (
            "t timestamp",
            "t\n04/22/2025 08:00:01.25\n04/23/2025 08:00:02\n",
            "[hivedrop.timestamp_format=%m/%d/%Y %H:%M:%S%.f]",
        ),
        ("t timestamp", "t\n1745280000\n", "[hivedrop.timestamp_format=epoch_seconds]"),
        ("n int, s string", "n,s\nN/A,N/A\n", "[hivedrop.null=\\N|N/A]"),
        ("n int", "n\n\"12,500\"\n", "[hivedrop.decimal_mark=.]"),
        ("n decimal(9,2)", "n\n\"($1,250.75)\"\n", "[hivedrop.number_marks=$|()][hivedrop.decimal_mark=.]"),
        ("n decimal(6,1)", "n\n4.25\n4.125\n", "[n decimal(8,3)]"),
        ("n smallint, s varchar(2)", "n,s\n70000,abc\n", "[n bigint][s string]"),
        ("b binary", "b\nABCD\naGk=\n", "[hivedrop.column.b.format=base64]"),
    ] {
        assert_eq!(run(columns, &[], text).fix(), fix, "{text}");
    }
}

#[test]
fn a_fix_that_could_do_harm_is_only_described() {
    for (columns, text, words) in [
        ("d date", "d\n4/2/2025\n", "%m/%d/%Y or %d/%m/%Y"),
        ("d date", "d\n4/22/2025\n22/4/2025\n", "hivedrop.date_format"),
        ("d date", "d\n24/03/05\n", "%y/%m/%d"),
        ("d date", "d\n05/21/65\n", "1969 to 2068"),
        ("d date", "d\n40305\n", "hivedrop.date_format"),
        ("t timestamp", "t\n1803051020\n", "hivedrop.timestamp_format"),
        ("n double", "n\n0.08\n10%\n", "hivedrop.number_marks"),
        ("d date", "d\n202504\n", "hivedrop.date_format"),
        ("t timestamp", "t\ninfinity\n", "hivedrop.null"),
        ("n decimal(9,3)", "n\n\"1,250\"\n", "hivedrop.decimal_mark"),
        ("n double", "n\n1.500\n\"2,5\"\n", "hivedrop.decimal_mark"),
        ("n int, country string", "n,country\nNA,NA\n", "hivedrop.null"),
        ("n int", "n\n$3\n€4\n", "hivedrop.number_marks"),
        ("n int", "n\n2.5\n", "hivedrop.round"),
        ("n int", "n\nN/A\nmany\n", "hivedrop.null"),
        ("b binary", "b\n00FF00FF\n", "hex or base64"),
        ("id int, shop string", "id,shop_name\n1,a\n", "hivedrop.column.shop.from"),
        ("id string, shop string", "sku,bin\nx,y\n", "no header"),
        ("s string", "s\n\"open\n", "hivedrop.quote"),
    ] {
        let converted = run(columns, &[], text);
        converted.assert_says(&[words]);
        assert_eq!(converted.fix(), "", "{text}");
    }
    let western = run("s string", &[], b"s\ncaf\xe9s\n");
    western.assert_says(&["cp932", "windows-1252"]);
    assert_eq!(western.fix(), "");
}

#[test]
fn each_audience_gets_a_fix_that_it_can_paste() {
    let recipe = table("n int", &[]);
    let told = |columns, text, audience| {
        let report =
            run(columns, &[], text).conversion.report(&recipe, Report::new("f", Some(recipe.name()), Outcome::Loaded));
        let json = report.to_json(audience);
        let fix = json["fix"].as_str().unwrap().to_owned();
        let message = json["error"]["message"].as_str().unwrap();
        assert!(message.ends_with(&format!("Fix: {fix}")));
        assert_eq!(message.contains("also applies"), audience != Audience::Local);
        fix
    };
    assert_eq!(told("n int", "n\n$5\n", Audience::Local), "--set 'hivedrop.number_marks=$'");
    assert_eq!(
        told("n int", "n\n$5\n", Audience::Function),
        "ALTER TABLE `db`.`t` SET TBLPROPERTIES ('hivedrop.number_marks' = '$')"
    );
    assert_eq!(told("n tinyint", "n\n500\n", Audience::Local), "ALTER TABLE `db`.`t` CHANGE COLUMN `n` `n` bigint");
}

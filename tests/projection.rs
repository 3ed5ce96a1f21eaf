//! Partition values that Athena would not show are bad rows.

use super::support::run;

/// Which of `values` load. The file's time is 2024-03-05 20:00 UTC.
fn shown(ty: &str, settings: &[&str], values: &[&str]) -> Vec<bool> {
    let settings: Vec<String> = settings.iter().map(|setting| format!("projection.p.{setting}")).collect();
    let properties: Vec<&str> = settings.iter().map(String::as_str).chain(["projection.enabled=true"]).collect();
    let loads = |value: &&str| {
        let converted = run(&format!("id int) PARTITIONED BY (p {ty}"), &properties, format!("id,p\n1,{value}\n"));
        converted.conversion.error.is_none() || !converted.error().message.contains("projection")
    };
    values.iter().map(loads).collect()
}

#[test]
fn only_projected_values_load() {
    for (ty, settings, good, bad) in [
        ("int", &["type=integer", "range=-1, 9", "interval=2"][..], &["-1", "9"][..], &["0", "11", ""][..]),
        ("string", &["type=integer", "range=1,12", "digits=2"], &["01", "12"], &["1", "13", "x"]),
        ("string", &["type=enum", "values=東京, a b"], &["東京", "a b"], &["大阪", ""]),
        ("string", &["type=injected"], &["anything"], &[""]),
        (
            "date",
            &["type=date", "format=yyyy-MM-dd", "range=2024-01-01,NOW"],
            &["2024/1/1", "2024-03-06"],
            &["2023-12-31", "2024-03-07", ""],
        ),
        (
            "date",
            &["type=date", "format=yyyy-MM-dd", "range=NOW - 3 YEARS,NOW+1MONTH"],
            &["2021-03-05", "2024-04-05"],
            &["2021-03-04", "2024-04-08"],
        ),
        (
            "date",
            &["type=date", "format=yyyy-MM-dd", "range=2024-01-01,2024-12-31", "interval=7", "interval.unit=DAYS"],
            &["2024-01-15"],
            &["2024-01-16"],
        ),
        ("string", &["type=date", "format=yyyyMM", "range=202401,NOW"], &["202403"], &["202404", "2024-03", "20243"]),
    ] {
        assert_eq!(shown(ty, settings, good), vec![true; good.len()], "{settings:?}");
        assert_eq!(shown(ty, settings, bad), vec![false; bad.len()], "{settings:?}");
    }
}

#[test]
fn text_that_athena_reads_as_null_is_no_partition_value() {
    for (properties, value) in [(&[][..], "\"\\N\""), (&["null=NA"], "\\N"), (&[], "__HIVE_DEFAULT_PARTITION__")] {
        run("id int) PARTITIONED BY (p string", properties, format!("id,p\n1,{value}\n"))
            .assert_says(&["column p", "as NULL"]);
    }
}

#[test]
fn a_template_does_not_find_a_value_that_is_escaped() {
    let settings =
        ["projection.enabled=true", "projection.p.type=injected", "storage.location.template=s3://lake/t/p=${p}/"];
    run("id int) PARTITIONED BY (p string", &settings, "id,p\n1,a b\n2,a:b\n").assert_says(&["line 3", "projection"]);
}

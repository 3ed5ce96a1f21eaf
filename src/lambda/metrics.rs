//! One log line per load, in CloudWatch's embedded metric format. It holds no cell values.

use serde_json::{Value, json};

use crate::report::{Audience, Report};

pub fn log_line(report: &Report) -> Value {
    let mut line = report.to_json(Audience::Function);
    line["function"] = std::env::var("AWS_LAMBDA_FUNCTION_NAME").unwrap_or_else(|_| "hivedrop".into()).into();
    // Each outcome is a metric of its own, not a dimension, which would multiply the metrics billed.
    let mut metrics = vec![
        (report.outcome.name(), "Count", json!(1)),
        ("rows_written", "Count", json!(report.counts.rows_written)),
        ("rows_rejected", "Count", json!(report.counts.rows_rejected)),
        ("bytes_read", "Bytes", json!(report.bytes_read)),
        ("seconds", "Seconds", json!(report.seconds)),
    ];
    if !report.new_columns.is_empty() {
        metrics.push(("files_with_new_columns", "Count", json!(1)));
    }
    let definitions: Vec<Value> = metrics.iter().map(|(name, unit, _)| json!({ "Name": name, "Unit": unit })).collect();
    for (name, _, value) in metrics {
        line[name] = value;
    }
    // A dimension's value must be ASCII.
    let dimensions = match report.table.as_ref().filter(|table| table.to_string().is_ascii()) {
        Some(_) => json!([["function"], ["table"]]),
        None => json!([["function"]]),
    };
    line["_aws"] = json!({
        "Timestamp": jiff::Timestamp::now().as_millisecond(),
        "CloudWatchMetrics": [{ "Namespace": "hivedrop", "Dimensions": dimensions, "Metrics": definitions }],
    });
    line
}

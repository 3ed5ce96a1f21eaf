//! Tries every record of an event, and fails if any of them did, so that none is lost.

use futures::{StreamExt, stream};
use lambda_runtime::Diagnostic;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{envelope::Event, metrics, notice::Notice};
use crate::{
    load::{CONCURRENT_LOADS, Deadline, Service},
    report::{Audience, Outcome, Report},
};

/// Lambda's answer may be 6 MB, and a failure queue's message far less.
const MAX_ERRORS_TOLD: usize = 20;

pub fn diagnostic(kind: &str, message: impl Into<String>) -> Diagnostic {
    Diagnostic { error_type: kind.into(), error_message: message.into() }
}

pub async fn handle(service: &Service, payload: Value, deadline: &Deadline) -> Result<Value, Diagnostic> {
    let asked = Instant::now();
    let loads =
        |reports: &[Report]| reports.iter().map(|report| report.to_json(Audience::Function)).collect::<Vec<_>>();
    match Event::parse(payload).map_err(|error| diagnostic("UnrecognisedEvent", error.to_string()))? {
        Event::Notices(notices) => {
            let reports = load_all(service, notices, asked, deadline).await;
            let errors: Vec<String> =
                reports.iter().filter_map(|report| report.message(Audience::Function)).take(MAX_ERRORS_TOLD).collect();
            if errors.is_empty() {
                return Ok(json!({ "loads": loads(&reports) }));
            }
            let has_failed = reports.iter().any(|report| matches!(report.outcome, Outcome::Failed | Outcome::Waiting));
            Err(diagnostic(if has_failed { "Failed" } else { "Rejected" }, errors.join("\n")))
        }
        Event::Batch(job) => {
            let mut results = Vec::new();
            for task in &job.tasks {
                results.push(task.result(&load_all(service, vec![task.notice()], asked, deadline).await));
            }
            Ok(job.reply(&results))
        }
        Event::Queue(messages) => {
            let work = stream::iter(messages).map(async |message| {
                let reports = match message.notices {
                    Ok(notices) => load_all(service, notices, asked, deadline).await,
                    Err(error) => {
                        let report =
                            Report::new(format!("SQS message {}", message.id), None, Outcome::Failed).failing(error);
                        println!("{}", metrics::log_line(&report));
                        vec![report]
                    }
                };
                (message.id, reports)
            });
            let (mut all, mut failures) = (Vec::new(), Vec::new());
            for (id, reports) in work.buffer_unordered(CONCURRENT_LOADS).collect::<Vec<_>>().await {
                if reports.iter().any(|report| report.error.is_some()) {
                    failures.push(json!({ "itemIdentifier": id }));
                }
                all.extend(reports);
            }
            Ok(json!({ "loads": loads(&all), "batchItemFailures": failures }))
        }
    }
}

async fn load_all(service: &Service, notices: Vec<Notice>, asked: Instant, deadline: &Deadline) -> Vec<Report> {
    let load = async |notice: Notice| {
        let mut reports = Vec::new();
        for object in notice.objects(&*service.loader.store, deadline).await {
            reports.extend(match notice.change {
                Some(change) => service.handle(&object, change, asked, deadline).await,
                None => vec![
                    Report::new(&object, None, Outcome::Skipped)
                        .because("the event is neither a creation nor a deletion"),
                ],
            });
        }
        reports.iter().for_each(|report| println!("{}", metrics::log_line(report)));
        reports
    };
    stream::iter(notices).map(load).buffered(CONCURRENT_LOADS).concat().await
}

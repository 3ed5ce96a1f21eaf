//! The Lambda function: tries every record of an event, and fails if any of them did, so that none is lost.

mod batch_operations;
mod envelope;
mod metrics;

use std::{
    env,
    process::ExitCode,
    sync::Arc,
    time::{Duration, SystemTime},
};

use envelope::{Event, Notice};
use futures::{StreamExt, stream};
use lambda_runtime::{Context, Diagnostic, LambdaEvent, service_fn};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::{
    aws,
    load::{CONCURRENT_LOADS, Deadline, Loader, Service},
    memory::Budget,
    report::{Audience, Outcome, Report},
};

/// Lambda gives one processor for this much memory.
const MEGABYTES_PER_CPU: usize = 1769;
/// The budget is half the memory, but leaves at least this for the program, its connections and the bytes in flight.
const RESERVED_MEGABYTES: usize = 96;
/// Lambda's answer may be 6 MB, and a failure queue's message far less.
const MAX_ERRORS_TOLD: usize = 20;

pub async fn run() -> ExitCode {
    // A panic's message may quote a cell.
    std::panic::set_hook(Box::new(|panic| panic.location().into_iter().for_each(|at| eprintln!("panicked at {at}"))));
    let databases = env::var("HIVEDROP_DATABASES").unwrap_or_default().to_lowercase();
    let mut databases: Vec<String> =
        databases.split(',').map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned).collect();
    databases.sort();
    databases.dedup();
    let is_configured = !databases.is_empty();

    let megabytes =
        env::var("AWS_LAMBDA_FUNCTION_MEMORY_SIZE").ok().and_then(|size| size.parse().ok()).unwrap_or(128_usize);
    let threads =
        megabytes.div_ceil(MEGABYTES_PER_CPU).clamp(1, std::thread::available_parallelism().map_or(1, usize::from));
    let budget =
        Budget::new(threads, (megabytes / 2).min(megabytes.max(128) - RESERVED_MEGABYTES) << 20, env::temp_dir());
    let config = aws::config().await;
    let service = &Service::new(
        Loader::new(Arc::new(aws::S3::new(&config)), Arc::new(aws::Glue::new(&config)), budget),
        databases,
    );

    let handler = service_fn(async |event: LambdaEvent<Value>| {
        if !is_configured {
            return Err(diagnostic(
                "NotConfigured",
                "set HIVEDROP_DATABASES to the Glue databases to serve, separated by commas",
            ));
        }
        handle(service, event.payload, &Deadline::within(time_left(&event.context))).await
    });
    match lambda_runtime::run(handler).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("the Lambda runtime failed: {error}");
            ExitCode::from(3)
        }
    }
}

fn time_left(context: &Context) -> Duration {
    // `cargo lambda watch` sends a length of time, where Lambda sends a moment.
    let length = Duration::from_millis(context.deadline);
    if length < Duration::from_hours(24) {
        return length;
    }
    context.deadline().duration_since(SystemTime::now()).unwrap_or(Duration::ZERO)
}

fn diagnostic(kind: &str, message: impl Into<String>) -> Diagnostic {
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
            let has_failed = reports.iter().any(|report| report.outcome == Outcome::Failed);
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

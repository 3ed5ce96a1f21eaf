//! The ports, on S3 and Glue. Every error names the call, the resource and the cause.

mod glue;
mod s3;

use std::{fmt::Display, time::Duration};

use aws_config::{SdkConfig, retry::RetryConfig, timeout::TimeoutConfig};
use aws_sdk_s3::{
    config::http::HttpResponse,
    error::{ProvideErrorMetadata, SdkError},
};
pub use glue::Glue;
pub use s3::S3;

use crate::error::{Error, Fault};

/// With full jitter from 200 ms, doubling, these ride out about ten seconds of throttling.
const MAX_ATTEMPTS: u32 = 7;

/// What Glue answers when many loads register partitions at once.
const CONTENTION: [&str; 2] = ["ConcurrentModificationException", "OperationTimeoutException"];

/// Reads the region, the credentials and `AWS_ENDPOINT_URL` as every AWS tool does.
pub async fn config() -> SdkConfig {
    let retries =
        RetryConfig::standard().with_max_attempts(MAX_ATTEMPTS).with_initial_backoff(Duration::from_millis(200));
    // The read timeout runs from the start of a request, so it must outlast a part's upload on a slow line.
    let timeouts =
        TimeoutConfig::builder().connect_timeout(Duration::from_secs(4)).read_timeout(Duration::from_secs(120)).build();
    aws_config::from_env().retry_config(retries).timeout_config(timeouts).load().await
}

fn status<E>(error: &SdkError<E, HttpResponse>) -> Option<u16> {
    error.raw_response().map(|response| response.status().as_u16())
}

/// The SDK's own wording is just "service error".
fn describe<E>(call: &str, resource: impl Display, error: &SdkError<E, HttpResponse>) -> Error
where
    E: ProvideErrorMetadata + std::error::Error + 'static,
{
    let told = |fault, cause: String| Error::new(fault, format!("{call} on {resource} failed: {cause}"));
    let (SdkError::ServiceError(_), Some(status)) = (error, status(error)) else {
        return told(Fault::Unanswered, causes(error));
    };
    let code = error.code().map_or(format!("HTTP {status}"), str::to_owned);
    let said = error.message().map_or(code.clone(), |message| format!("{code}: {message}"));
    match (status, code.as_str()) {
        (412, _) | (_, "ConditionalRequestConflict") => told(Fault::Changed, said),
        (_, "InvalidObjectState") => {
            told(Fault::Service, format!("the object is archived; restore it, then run `hivedrop load` ({said})"))
        }
        (_, "AccessDenied" | "AccessDeniedException" | "HTTP 403") => {
            let also = if call.starts_with("s3:") {
                "the bucket policy, the KMS key and s3:ListBucket"
            } else {
                "Lake Formation"
            };
            told(Fault::Service, format!("access denied; check the role's permissions, and {also} ({said})"))
        }
        (status, code) if status == 429 || code == "ThrottlingException" || CONTENTION.contains(&code) => {
            told(Fault::Busy, said)
        }
        (500.., _) => told(Fault::Unanswered, said),
        _ => told(Fault::Service, said),
    }
}

fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut causes: Vec<String> =
        std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string).collect();
    causes.dedup();
    causes.join(": ")
}

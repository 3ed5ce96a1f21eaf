//! Errors that name the call, the resource and the cause. The SDK's own wording is just "service error".

use std::fmt::Display;

use aws_sdk_s3::{
    config::http::HttpResponse,
    error::{ProvideErrorMetadata, SdkError},
};

use crate::{
    error::{Error, Fault},
    table::Uri,
};

/// What Glue answers when many loads register partitions at once.
pub const CONTENTION: [&str; 2] = ["ConcurrentModificationException", "OperationTimeoutException"];

/// What a call was about.
pub struct Subject {
    name: String,
    /// Whether the request held cell values, which AWS's answer may quote.
    holds_values: bool,
}

impl Subject {
    pub fn named(name: impl Display) -> Self {
        Self { name: name.to_string(), holds_values: false }
    }

    pub fn partitions_of(table: impl Display) -> Self {
        Self { name: table.to_string(), holds_values: true }
    }

    /// The values in `key=value/` folders are cell values, so they are left out.
    pub fn object(uri: &Uri) -> Self {
        let without_value = |part: &str| match part.split_once('=') {
            Some((key, _)) if part.ends_with('/') => format!("{key}=…/"),
            _ => part.to_owned(),
        };
        let key: String = uri.key.split_inclusive('/').map(without_value).collect();
        Self { holds_values: key != uri.key, name: Uri::new(&uri.bucket, key).to_string() }
    }

    /// `said` is in AWS's or the SDK's words.
    pub fn failure(&self, fault: Fault, call: &str, cause: &str, said: Option<&str>) -> Error {
        let message = format!("{call} on {} failed: {cause}", self.name);
        match said {
            Some(said) if self.holds_values => Error::new(fault, message).with_detail(said),
            Some(said) => Error::new(fault, format!("{message} ({said})")),
            None => Error::new(fault, message),
        }
    }
}

pub fn status<E>(error: &SdkError<E, HttpResponse>) -> Option<u16> {
    error.raw_response().map(|response| response.status().as_u16())
}

pub fn describe<E>(call: &str, subject: Subject, error: &SdkError<E, HttpResponse>) -> Error
where
    E: ProvideErrorMetadata + std::error::Error + 'static,
{
    let (SdkError::ServiceError(_), Some(status)) = (error, status(error)) else {
        return subject.failure(Fault::Unanswered, call, &causes(error), None);
    };
    let code = error.code().map_or(format!("HTTP {status}"), str::to_owned);
    let (fault, cause) = match (status, code.as_str()) {
        (412, _) | (_, "ConditionalRequestConflict") => (Fault::Changed, code),
        (_, "InvalidObjectState") => {
            (Fault::Service, "the object is archived; restore it, then run `hivedrop load`".into())
        }
        (_, "AccessDenied" | "AccessDeniedException" | "HTTP 403") => {
            let also = if call.starts_with("s3:") {
                "the bucket policy, the KMS key and s3:ListBucket"
            } else if call.starts_with("glue:") {
                "Lake Formation and the catalog's KMS key"
            } else {
                "the bus's policy"
            };
            (Fault::Service, format!("access denied; check the role's permissions, and {also}"))
        }
        (429, _) | (_, "ThrottlingException" | "SlowDown" | "RequestTimeout" | "BadDigest") => (Fault::Busy, code),
        (_, other) if CONTENTION.contains(&other) => (Fault::Busy, code),
        // CompleteMultipartUpload can fail after it has answered 200.
        (500.., _) | (_, "InternalError") => (Fault::Unanswered, code),
        _ => (Fault::Service, code),
    };
    subject.failure(fault, call, &cause, error.message())
}

pub fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut causes: Vec<String> =
        std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string).collect();
    causes.dedup();
    causes.join(": ")
}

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

const DENIALS: [&str; 3] = ["AccessDenied", "AccessDeniedException", "HTTP 403"];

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

/// What an error code says of a write, which has had no effect only if the code is one of these. With any other it may
/// have landed, or may yet: Glue answers `OperationTimeoutException` for updates that it goes on to make.
pub fn fault_of_write(code: &str) -> Fault {
    match code {
        "PreconditionFailed" | "ConditionalRequestConflict" => Fault::Changed,
        "ConcurrentModificationException" | "ThrottlingException" | "SlowDown" | "RequestTimeout" | "BadDigest" => {
            Fault::Busy
        }
        _ if DENIALS.contains(&code) => Fault::Service,
        "ExpiredToken"
        | "ExpiredTokenException"
        | "EntityNotFoundException"
        | "NoSuchBucket"
        | "NoSuchUpload"
        | "InvalidArgument"
        | "InvalidInputException"
        | "ValidationException"
        | "ResourceNumberLimitExceededException" => Fault::Service,
        _ => Fault::Unanswered,
    }
}

/// `call` is named as IAM names it, like `glue:GetTable`.
pub fn describe<E>(call: &str, subject: Subject, error: &SdkError<E, HttpResponse>) -> Error
where
    E: ProvideErrorMetadata + std::error::Error + 'static,
{
    let (SdkError::ServiceError(_), Some(status)) = (error, status(error)) else {
        return subject.failure(Fault::Unanswered, call, &causes(error), None);
    };
    let code = match (error.code(), status) {
        (_, 412) => "PreconditionFailed".to_owned(),
        (Some(code), _) => code.to_owned(),
        (None, _) => format!("HTTP {status}"),
    };
    let is_read = [":Get", ":BatchGet", ":Head", ":List"].iter().any(|verb| call.contains(verb));
    let fault = match fault_of_write(&code) {
        // A read has no effect to be in doubt about, so the question is only whether to try it again.
        Fault::Unanswered if is_read && status == 429 => Fault::Busy,
        Fault::Unanswered if is_read && status < 500 && !CONTENTION.contains(&code.as_str()) => Fault::Service,
        fault => fault,
    };
    subject.failure(fault, call, &cause(call, code), error.message())
}

fn cause(call: &str, code: String) -> String {
    if code == "InvalidObjectState" {
        return "the object is archived; restore it, then run `hivedrop load`".into();
    } else if !DENIALS.contains(&code.as_str()) {
        return code;
    }
    let also = match call.split(':').next() {
        Some("s3") => "the bucket policy, the KMS key and s3:ListBucket",
        Some("glue") => "Lake Formation and the catalog's KMS key",
        _ => "the bus's policy",
    };
    format!("access denied; check the role's permissions, and {also}")
}

pub fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut causes: Vec<String> =
        std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string).collect();
    causes.dedup();
    causes.join(": ")
}

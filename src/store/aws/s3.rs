//! [`Store`] on S3.

use std::ops::Range;

use async_trait::async_trait;
use aws_config::{SdkConfig, retry::RetryConfig};
use aws_sdk_s3::{
    Client,
    config::{Builder, ResponseChecksumValidation},
    error::ProvideErrorMetadata,
    operation::get_object::GetObjectOutput,
    primitives::DateTime,
    types::{
        ChecksumAlgorithm, ChecksumType, CompletedMultipartUpload, CompletedPart, Delete, Event,
        NotificationConfigurationFilter, ObjectIdentifier, ServerSideEncryption,
    },
};
use bytes::Bytes;
use futures::StreamExt;
use jiff::Timestamp;

use super::{
    config::timeouts,
    errors::{Subject, causes, describe, fault_of_write, status},
};
use crate::{
    error::{Error, Fault, Result},
    store::{Checksum, Condition, Download, Object, Page, PartReceipt, Resume, Store, Version},
    table::Uri,
};

pub struct S3 {
    client: Client,
    /// From `HIVEDROP_ENCRYPTION`, for a bucket policy that demands these headers.
    encryption: Option<ServerSideEncryption>,
    kms_key: Option<String>,
}

impl S3 {
    pub fn new(config: &SdkConfig) -> Self {
        // A stand-in for S3 has no host name per bucket.
        let config = Builder::from(config).force_path_style(config.endpoint_url().is_some());
        // The caller checks downloads, across resumes too.
        let client =
            Client::from_conf(config.response_checksum_validation(ResponseChecksumValidation::WhenRequired).build());
        let (encryption, kms_key) = match std::env::var("HIVEDROP_ENCRYPTION").unwrap_or_default() {
            none if none.is_empty() => (None, None),
            key if key.starts_with("arn:") => (Some(ServerSideEncryption::AwsKms), Some(key)),
            kind => (Some(kind.as_str().into()), None),
        };
        Self { client, encryption, kms_key }
    }

    /// Whether the bucket announces the creation of any object in `folder`, to a function, queue, topic or EventBridge.
    pub async fn announces(&self, folder: &Uri) -> Result<bool> {
        let found = self.client.get_bucket_notification_configuration().bucket(&folder.bucket).send().await;
        let found =
            found.map_err(|error| describe("s3:GetBucketNotification", Subject::named(&folder.bucket), &error))?;
        let covers = |(events, filter): (&[Event], Option<&NotificationConfigurationFilter>)| {
            let rules = filter.and_then(|filter| filter.key()).map_or(&[][..], |key| key.filter_rules());
            let prefix =
                rules.iter().find(|rule| rule.name().is_some_and(|name| name.as_str().eq_ignore_ascii_case("prefix")));
            let prefix = prefix.and_then(|rule| rule.value()).unwrap_or_default();
            events.iter().any(|event| event.as_str().starts_with("s3:ObjectCreated:"))
                && Uri::from_form_encoded(&folder.bucket, prefix).nests_with(folder)
        };
        let functions = found.lambda_function_configurations().iter().map(|rule| (rule.events(), rule.filter()));
        let queues = found.queue_configurations().iter().map(|rule| (rule.events(), rule.filter()));
        let topics = found.topic_configurations().iter().map(|rule| (rule.events(), rule.filter()));
        Ok(found.event_bridge_configuration().is_some() || functions.chain(queues).chain(topics).any(covers))
    }
}

fn unquoted(etag: Option<&str>) -> String {
    etag.unwrap_or_default().trim_matches('"').to_owned()
}

fn quoted(etag: &str) -> String {
    format!("\"{etag}\"")
}

fn version(etag: Option<&str>, modified: Option<&DateTime>, size: Option<i64>) -> Version {
    let modified = Timestamp::from_second(modified.map_or(0, DateTime::secs)).unwrap_or_default();
    Version { etag: unquoted(etag), modified, size: size.unwrap_or(0) as u64 }
}

/// The values of `If-Match` and `If-None-Match`.
fn headers(condition: Condition) -> (Option<String>, Option<String>) {
    match condition {
        Condition::Always => (None, None),
        Condition::IfAbsent => (None, Some("*".into())),
        Condition::IfMatch(etag) => (Some(quoted(etag)), None),
    }
}

fn one_attempt(body_bytes: usize) -> Builder {
    Builder::default().retry_config(RetryConfig::disabled()).timeout_config(timeouts(body_bytes))
}

/// A checksum of the parts' checksums cannot be checked without knowing where the parts end.
fn whole_checksum(found: &GetObjectOutput) -> Option<Checksum> {
    let offered = [
        ("crc64nvme", found.checksum_crc64_nvme()),
        ("crc32c", found.checksum_crc32_c()),
        ("crc32", found.checksum_crc32()),
        ("sha1", found.checksum_sha1()),
        ("sha256", found.checksum_sha256()),
    ];
    let (algorithm, base64) = offered.into_iter().find_map(|(algorithm, value)| Some((algorithm, value?)))?;
    if base64.contains('-') || found.checksum_type() == Some(&ChecksumType::Composite) {
        return None;
    }
    Some(Checksum { algorithm: algorithm.parse().ok()?, base64: base64.to_owned() })
}

fn deleted() -> Error {
    Error::new(Fault::Changed, "the object to be replaced has been deleted")
}

#[async_trait]
impl Store for S3 {
    async fn head(&self, uri: &Uri) -> Result<Option<Version>> {
        match self.client.head_object().bucket(&uri.bucket).key(&uri.key).send().await {
            Ok(found) => Ok(Some(version(found.e_tag(), found.last_modified(), found.content_length()))),
            Err(error) if status(&error) == Some(404) => Ok(None),
            Err(error) => Err(describe("s3:HeadObject", Subject::object(uri), &error)),
        }
    }

    async fn get(&self, uri: &Uri, resume: Option<Resume<'_>>) -> Result<Option<Download>> {
        let request = self.client.get_object().bucket(&uri.bucket).key(&uri.key);
        let request = request.set_if_match(resume.map(|resume| quoted(resume.etag)));
        let range = resume.filter(|resume| resume.offset > 0).map(|resume| format!("bytes={}-", resume.offset));
        let is_whole = range.is_none();
        let request = request.set_range(range).customize().mutate_request(move |request| {
            if is_whole {
                request.headers_mut().insert("x-amz-checksum-mode", "ENABLED");
            }
        });
        let found = match request.send().await {
            Ok(found) => found,
            Err(error) if error.code() == Some("NoSuchKey") => return Ok(None),
            Err(error) => return Err(describe("s3:GetObject", Subject::object(uri), &error)),
        };
        let version = version(found.e_tag(), found.last_modified(), found.content_length());
        let checksum = if is_whole { whole_checksum(&found) } else { None };
        let subject = Subject::object(uri);
        let mut body = Box::pin(found.body);
        let body = futures::stream::poll_fn(move |context| body.as_mut().poll_next(context)).map(move |bytes| {
            bytes.map_err(|error| subject.failure(Fault::Unanswered, "s3:GetObject", &causes(&error), None))
        });
        Ok(Some(Download { version, checksum, body: body.boxed() }))
    }

    async fn get_range(&self, uri: &Uri, range: Range<u64>, etag: Option<&str>) -> Result<Bytes> {
        let request = self.client.get_object().bucket(&uri.bucket).key(&uri.key).set_if_match(etag.map(quoted));
        let found = match request.range(format!("bytes={}-{}", range.start, range.end - 1)).send().await {
            Ok(found) => found,
            Err(error) if error.code() == Some("NoSuchKey") => {
                return Err(Error::new(Fault::Changed, "an object was deleted while it was being read"));
            }
            Err(error) => return Err(describe("s3:GetObject", Subject::object(uri), &error)),
        };
        let failure = |cause: &str| Subject::object(uri).failure(Fault::Unanswered, "s3:GetObject", cause, None);
        let bytes = found.body.collect().await.map_err(|error| failure(&causes(&error)))?.into_bytes();
        if bytes.len() as u64 == range.end - range.start { Ok(bytes) } else { Err(failure("it ended early")) }
    }

    async fn put(&self, uri: &Uri, body: Bytes, condition: Condition<'_>) -> Result<String> {
        let once = one_attempt(body.len());
        let (if_match, if_none_match) = headers(condition);
        let request = self
            .client
            .put_object()
            .set_server_side_encryption(self.encryption.clone())
            .set_ssekms_key_id(self.kms_key.clone())
            .bucket(&uri.bucket)
            .key(&uri.key)
            .body(body.into())
            .set_if_match(if_match)
            .set_if_none_match(if_none_match);
        // The CRC that the SDK sends guards the body at a fraction of the cost of signing it.
        match request.customize().config_override(once).disable_payload_signing().send().await {
            Ok(written) => Ok(unquoted(written.e_tag())),
            Err(error) if error.code() == Some("NoSuchKey") => Err(deleted()),
            Err(error) => Err(describe("s3:PutObject", Subject::object(uri), &error)),
        }
    }

    async fn delete(&self, bucket: &str, keys: &[String]) -> Result<()> {
        let objects = keys.iter().map(|key| ObjectIdentifier::builder().key(key).build()).collect::<Result<_, _>>();
        let delete = objects.and_then(|objects| Delete::builder().set_objects(Some(objects)).quiet(true).build());
        let request = self
            .client
            .delete_objects()
            .bucket(bucket)
            .delete(delete.map_err(|error| Error::service(causes(&error)))?)
            .customize()
            .config_override(one_attempt(0));
        let answer = request
            .send()
            .await
            .map_err(|error| describe("s3:DeleteObjects", Subject::named(Uri::new(bucket, "")), &error))?;
        let Some(failure) = answer.errors().first() else { return Ok(()) };
        let [key, code, message] = [failure.key(), failure.code(), failure.message()].map(Option::unwrap_or_default);
        // Any one of the keys may be in doubt.
        let mut faults = answer.errors().iter().map(|failure| fault_of_write(failure.code().unwrap_or_default()));
        let fault = faults.find(|fault| *fault == Fault::Unanswered).unwrap_or(fault_of_write(code));
        Err(Subject::object(&Uri::new(bucket, key)).failure(fault, "s3:DeleteObjects", code, Some(message)))
    }

    async fn list(&self, prefix: &Uri, page: Option<String>) -> Result<Page<Object>> {
        let request =
            self.client.list_objects_v2().bucket(&prefix.bucket).prefix(&prefix.key).set_continuation_token(page);
        let listed =
            request.send().await.map_err(|error| describe("s3:ListObjectsV2", Subject::object(prefix), &error))?;
        let object = |object: &aws_sdk_s3::types::Object| Object {
            uri: Uri::new(&prefix.bucket, object.key().unwrap_or_default()),
            version: version(object.e_tag(), object.last_modified(), object.size()),
        };
        Ok(Page { items: listed.contents().iter().map(object).collect(), next: listed.next_continuation_token })
    }

    async fn start_upload(&self, uri: &Uri) -> Result<String> {
        let request = self
            .client
            .create_multipart_upload()
            .set_server_side_encryption(self.encryption.clone())
            .set_ssekms_key_id(self.kms_key.clone())
            .bucket(&uri.bucket)
            .key(&uri.key)
            .checksum_algorithm(ChecksumAlgorithm::Crc32);
        let started =
            request.send().await.map_err(|error| describe("s3:CreateMultipartUpload", Subject::object(uri), &error))?;
        started.upload_id.ok_or_else(|| Error::service("s3:CreateMultipartUpload answered with no upload id"))
    }

    async fn upload_part(&self, uri: &Uri, upload: &str, number: usize, body: Bytes) -> Result<PartReceipt> {
        let request =
            self.client.upload_part().bucket(&uri.bucket).key(&uri.key).upload_id(upload).part_number(number as i32);
        let patient = Builder::default().timeout_config(timeouts(body.len()));
        let request = request
            .checksum_algorithm(ChecksumAlgorithm::Crc32)
            .body(body.into())
            .customize()
            .config_override(patient)
            .disable_payload_signing();
        let part = request.send().await.map_err(|error| describe("s3:UploadPart", Subject::object(uri), &error))?;
        Ok(PartReceipt { number, etag: part.e_tag.unwrap_or_default(), checksum: part.checksum_crc32 })
    }

    async fn complete_upload(
        &self,
        uri: &Uri,
        upload: &str,
        parts: &[PartReceipt],
        condition: Condition<'_>,
    ) -> Result<String> {
        let part = |part: &PartReceipt| {
            CompletedPart::builder()
                .part_number(part.number as i32)
                .e_tag(&part.etag)
                .set_checksum_crc32(part.checksum.clone())
                .build()
        };
        let parts = CompletedMultipartUpload::builder().set_parts(Some(parts.iter().map(part).collect())).build();
        let request = self
            .client
            .complete_multipart_upload()
            .bucket(&uri.bucket)
            .key(&uri.key)
            .upload_id(upload)
            .multipart_upload(parts);
        let (if_match, if_none_match) = headers(condition);
        let request = request.set_if_match(if_match).set_if_none_match(if_none_match);
        match request.customize().config_override(one_attempt(0)).send().await {
            Ok(completed) => Ok(unquoted(completed.e_tag())),
            Err(error) if error.code() == Some("NoSuchKey") => Err(deleted()),
            Err(error) => Err(describe("s3:CompleteMultipartUpload", Subject::object(uri), &error)),
        }
    }

    async fn abort_upload(&self, uri: &Uri, upload: &str) -> Result<()> {
        let request = self.client.abort_multipart_upload().bucket(&uri.bucket).key(&uri.key).upload_id(upload);
        request
            .send()
            .await
            .map(drop)
            .map_err(|error| describe("s3:AbortMultipartUpload", Subject::object(uri), &error))
    }
}

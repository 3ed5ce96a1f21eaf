//! S3 addresses. Keys are always held decoded.

use std::{fmt, str::FromStr};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Uri {
    pub bucket: String,
    pub key: String,
    /// Under `same_name = add`, where each version of a key is a source of its own, the time of this one.
    pub uploaded: Option<Timestamp>,
}

const UPLOADED: &str = "?uploaded=";

impl Uri {
    pub fn new(bucket: impl Into<String>, key: impl Into<String>) -> Self {
        Self { bucket: bucket.into(), key: key.into(), uploaded: None }
    }

    /// Whatever its version.
    pub fn object(&self) -> Self {
        Self::new(&self.bucket, &self.key)
    }

    pub fn uploaded_at(&self, time: Timestamp) -> Self {
        Self { uploaded: Some(time), ..self.object() }
    }

    /// From a key as S3's notifications spell it: a space is `+`, and a plus is `%2B`.
    pub fn from_form_encoded(bucket: &str, key: &str) -> Self {
        Self::new(bucket, percent_encoding::percent_decode_str(&key.replace('+', " ")).decode_utf8_lossy())
    }

    /// Parses a folder, whether or not it ends in `/`.
    pub fn folder(text: &str) -> Result<Self> {
        text.parse().map(Self::into_folder)
    }

    pub fn into_folder(mut self) -> Self {
        if !self.key.is_empty() && !self.key.ends_with('/') {
            self.key.push('/');
        }
        self
    }

    pub fn join(&self, rest: &str) -> Self {
        Self::new(&self.bucket, format!("{}{rest}", self.key))
    }

    /// The part of the key below `folder`, if it lies there.
    pub fn below(&self, folder: &Self) -> Option<&str> {
        self.key.strip_prefix(&folder.key).filter(|_| self.bucket == folder.bucket)
    }

    /// Whether this is `scope` itself or a version of it, or lies in the folder of that name.
    pub fn is_within(&self, scope: &Self) -> bool {
        self == scope || self.object() == *scope || self.below(&scope.clone().into_folder()).is_some()
    }

    /// Whether either holds the other.
    pub fn nests_with(&self, other: &Self) -> bool {
        self.below(other).or(other.below(self)).is_some()
    }
}

impl FromStr for Uri {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        // Tables made by Spark and Hadoop spell the scheme their own way.
        let rest = ["s3://", "s3a://", "s3n://"].iter().find_map(|scheme| text.strip_prefix(scheme));
        match rest.map(|rest| rest.split_once('/').unwrap_or((rest, ""))) {
            Some((bucket, key)) if !bucket.is_empty() => {
                let version = |(key, time): (_, &str)| Some(Self::new(bucket, key).uploaded_at(time.parse().ok()?));
                Ok(key.rsplit_once(UPLOADED).and_then(version).unwrap_or_else(|| Self::new(bucket, key)))
            }
            _ => Err(Error::usage(format!("{text:?} is not an address like s3://bucket/folder/"))),
        }
    }
}

impl TryFrom<String> for Uri {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Uri> for String {
    fn from(uri: Uri) -> Self {
        uri.to_string()
    }
}

impl fmt::Display for Uri {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "s3://{}/{}", self.bucket, self.key)?;
        self.uploaded.iter().try_for_each(|time| write!(f, "{UPLOADED}{time}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_does_not_hold_its_namesakes() {
        let folder = Uri::folder("s3a://lake/in").unwrap();
        assert_eq!(Uri::new("lake", "in/a.csv").below(&folder), Some("a.csv"));
        assert_eq!(Uri::new("lake", "inbox/a.csv").below(&folder), None);
        assert_eq!(Uri::new("pond", "in/a.csv").below(&folder), None);
        assert!(Uri::folder("s3:///in").is_err());
    }
}

//! The settings that all clients share.

use std::{sync::OnceLock, time::Duration};

use aws_config::{Region, SdkConfig, retry::RetryConfig, timeout::TimeoutConfig};

/// With full jitter from 200 ms, doubling, these ride out about ten seconds of throttling.
const MAX_ATTEMPTS: u32 = 7;

/// A profile and a region from the command line, which win over the environment's.
static CHOSEN: OnceLock<(Option<String>, Option<String>)> = OnceLock::new();

pub fn choose_account(profile: Option<String>, region: Option<String>) {
    CHOSEN.get_or_init(|| (profile, region));
}

/// Reads the region, the credentials and `AWS_ENDPOINT_URL` as every AWS tool does.
pub async fn config() -> SdkConfig {
    let retries =
        RetryConfig::standard().with_max_attempts(MAX_ATTEMPTS).with_initial_backoff(Duration::from_millis(200));
    let mut loader = aws_config::from_env().retry_config(retries).timeout_config(timeouts(0));
    let (profile, region) = CHOSEN.get().cloned().unwrap_or_default();
    if let Some(profile) = profile {
        // Keys in the environment would otherwise win over the profile's.
        let credentials = aws_config::profile::ProfileFileCredentialsProvider::builder().profile_name(&profile).build();
        loader = loader.profile_name(profile).credentials_provider(credentials);
    }
    if let Some(region) = region {
        loader = loader.region(Region::new(region));
    }
    loader.load().await
}

/// The read timeout runs from the start of a request, so it must outlast the upload of its body on a slow line.
pub fn timeouts(body_bytes: usize) -> TimeoutConfig {
    const SLOWEST_BYTES_PER_SECOND: u64 = 8 << 10;
    let read = Duration::from_secs(120 + body_bytes as u64 / SLOWEST_BYTES_PER_SECOND);
    TimeoutConfig::builder().connect_timeout(Duration::from_secs(4)).read_timeout(read).build()
}

//! The settings that both clients share.

use std::time::Duration;

use aws_config::{SdkConfig, retry::RetryConfig, timeout::TimeoutConfig};

/// With full jitter from 200 ms, doubling, these ride out about ten seconds of throttling.
const MAX_ATTEMPTS: u32 = 7;

/// Reads the region, the credentials and `AWS_ENDPOINT_URL` as every AWS tool does.
pub async fn config() -> SdkConfig {
    let retries =
        RetryConfig::standard().with_max_attempts(MAX_ATTEMPTS).with_initial_backoff(Duration::from_millis(200));
    aws_config::from_env().retry_config(retries).timeout_config(timeouts(0)).load().await
}

/// The read timeout runs from the start of a request, so it must outlast the upload of its body on a slow line.
pub fn timeouts(body_bytes: usize) -> TimeoutConfig {
    const SLOWEST_BYTES_PER_SECOND: u64 = 8 << 10;
    let read = Duration::from_secs(120 + body_bytes as u64 / SLOWEST_BYTES_PER_SECOND);
    TimeoutConfig::builder().connect_timeout(Duration::from_secs(4)).read_timeout(read).build()
}

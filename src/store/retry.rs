//! Trying again after a service was busy, or did not answer.

use std::time::Duration;

use crate::error::{Fault, Result};

/// With the waits below, these ride out about ten seconds of throttling.
const MAX_ATTEMPTS: u32 = 8;

/// Waits a random time up to 100 ms, doubling with each attempt to at most 6.4 s.
pub async fn back_off(attempt: u32) {
    tokio::time::sleep(Duration::from_millis(fastrand::u64(..=100 << attempt.min(6)))).await;
}

/// An attempt that got no answer may land after a later one, so the call must be harmless then, or guarded.
pub async fn with_retries<T, F: Future<Output = Result<T>>>(call: impl Fn() -> F) -> Result<T> {
    let mut attempts = 0;
    loop {
        attempts += 1;
        match call().await {
            Err(error) if matches!(error.fault, Fault::Busy | Fault::Unanswered) && attempts < MAX_ATTEMPTS => {
                back_off(attempts).await
            }
            result => return result,
        }
    }
}

//! The right to change one source's files, and writes that cannot outlive it unnoticed.

use async_trait::async_trait;
use tokio::time::{Instant, sleep_until};

use crate::{
    error::{Error, Fault, Result},
    store::with_retries,
};

#[async_trait(?Send)]
pub trait Permit {
    /// No write may be in flight after this. It moves on as the permit is renewed.
    fn expiry(&self) -> Option<Instant>;
    /// Whether the permit is still ours, asked of whoever grants it.
    async fn confirm(&self) -> Result<bool>;
    /// Tells that a write was given up on, and may yet take effect.
    fn note_doubt(&self);
    /// Waits until no such write can take effect any more.
    async fn wait_for_unanswered_writes(&self);
}

/// Makes a write, with retries, while the permit holds. `None` if it has passed to another.
pub async fn write<T, F: Future<Output = Result<T>>>(permit: &dyn Permit, call: impl Fn() -> F) -> Result<Option<T>> {
    with_retries(|| async {
        while has_expired(permit) {
            if !permit.confirm().await? {
                return Ok(None);
            }
        }
        let result = tokio::select! {
            biased;
            result = call() => result,
            () = expired(permit) => Err(Error::new(Fault::Unanswered, "a write was given up on, as its lease could not be renewed")),
        };
        if result.as_ref().is_err_and(|error| error.fault == Fault::Unanswered) {
            permit.note_doubt();
        }
        result.map(Some)
    })
    .await
}

fn has_expired(permit: &dyn Permit) -> bool {
    permit.expiry().is_some_and(|expiry| Instant::now() >= expiry)
}

async fn expired(permit: &dyn Permit) {
    while !has_expired(permit) {
        match permit.expiry() {
            Some(expiry) => sleep_until(expiry).await,
            None => std::future::pending().await,
        }
    }
}

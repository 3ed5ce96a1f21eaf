//! Many calls at once, since each mostly waits for the network.

use std::cell::Cell;

use futures::{StreamExt, stream};

use crate::error::{Fault, Result};

const CONCURRENT_CALLS: usize = 100;

/// The results are in the order of `items`.
///
/// After a failure no call is started, but those in flight are awaited, so that no write outlives a lease unnoticed. One
/// that got no answer is told first.
pub async fn each<T, R, F: Future<Output = Result<R>>>(
    items: impl IntoIterator<Item = T>,
    call: impl Fn(T) -> F,
) -> Result<Vec<R>> {
    let has_failed = Cell::new(false);
    let started = items.into_iter().take_while(|_| !has_failed.get()).map(call).enumerate();
    let numbered = async |(number, call): (usize, F)| (number, call.await.inspect_err(|_| has_failed.set(true)));
    let mut results: Vec<_> = stream::iter(started).map(numbered).buffer_unordered(CONCURRENT_CALLS).collect().await;
    results.sort_by_key(|(number, result)| {
        (!result.as_ref().is_err_and(|error| error.fault == Fault::Unanswered), *number)
    });
    results.into_iter().map(|(_, result)| result).collect()
}

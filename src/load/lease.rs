//! The right to change one source's files, held by compare-and-swap on its ledger record.
//!
//! No clock is compared across machines. A holder times its lease from before it asked; a waiter, from after it saw.

use std::{future::Future, time::Duration};

use tokio::{
    sync::Mutex,
    time::{Instant, sleep, timeout_at},
};

use super::{
    Deadline,
    ledger::{self, FORMAT, Record},
};
use crate::{
    error::{Error, Fault, Result},
    ports::{Condition, Store},
    table::Uri,
};

const LEASE: Duration = Duration::from_secs(60);
/// No write starts in a lease's last 20 seconds, so that one in flight lands before anybody takes over.
const WRITING_TIME: Duration = Duration::from_secs(40);
const RENEW_AFTER: Duration = Duration::from_secs(10);
/// A holder that keeps renewing for longer than a function can live is not worth waiting for.
const MAX_WAIT: Duration = Duration::from_secs(20 * 60);
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(2);

/// Reads a record once nobody holds its lease, or once the holder has left it unchanged for a whole lease.
pub async fn read_when_free(store: &dyn Store, uri: &Uri) -> Result<Option<(Record, String)>> {
    let started = Instant::now();
    let mut watched: Option<(String, Instant)> = None;
    loop {
        let asked = Instant::now();
        let found = ledger::read(store, uri).await?;
        let Some((Record { leased: true, .. }, etag)) = &found else { return Ok(found) };
        match &watched {
            Some((seen, since)) if seen == etag && asked >= *since + LEASE => return Ok(found),
            Some((seen, _)) if seen == etag => {}
            _ => watched = Some((etag.clone(), Instant::now())),
        }
        if started.elapsed() > MAX_WAIT {
            return Err(Error::new(
                Fault::Busy,
                format!("another load has held {uri} for too long; run `hivedrop load` when it has ended"),
            ));
        }
        sleep((started.elapsed() / 2).clamp(Duration::from_millis(50), MAX_POLL_INTERVAL)).await;
    }
}

pub struct Lease<'a> {
    store: &'a dyn Store,
    uri: Uri,
    deadline: &'a Deadline,
    held: Mutex<Held>,
}

struct Held {
    record: Record,
    etag: Option<String>,
    since: Instant,
}

impl<'a> Lease<'a> {
    /// Replaces the record that has `etag` with `record`, leased. A lost swap is `Fault::Changed`.
    pub async fn claim(
        store: &'a dyn Store,
        uri: Uri,
        deadline: &'a Deadline,
        mut record: Record,
        etag: Option<String>,
    ) -> Result<Self> {
        (record.format, record.writer) = (FORMAT, format!("{:016x}", fastrand::u64(..)));
        let lease = Self {
            store,
            uri,
            deadline,
            held: Mutex::new(Held { record: record.clone(), etag, since: Instant::now() }),
        };
        lease.swap(&mut *lease.held.lock().await, record, true).await?;
        Ok(lease)
    }

    /// Gives up the lease, leaving `record`.
    pub async fn end(self, record: Record) -> Result<()> {
        self.swap(&mut *self.held.lock().await, record, false).await
    }

    /// Gives up the lease, leaving the record as claimed.
    pub async fn abandon(self) -> Result<()> {
        let record = self.held.lock().await.record.clone();
        self.end(record).await
    }

    /// Makes a write, retries and all, while the lease is sure to hold. Renews the lease when it is due.
    pub async fn guard<T>(&self, write: impl Future<Output = Result<T>>) -> Result<T> {
        let mut held = self.held.lock().await;
        if held.since.elapsed() >= RENEW_AFTER {
            let record = held.record.clone();
            self.swap(&mut held, record, true).await?;
        }
        let lease_end = held.since + WRITING_TIME;
        drop(held);
        let (end, too_slow) = match self.deadline.instant() {
            Some(at) if at < lease_end => (at, self.deadline.error().message.clone()),
            _ => (lease_end, "a write took longer than its lease allows; `hivedrop load` finishes the work".to_owned()),
        };
        if Instant::now() >= end {
            return Err(Error::service(too_slow));
        }
        timeout_at(end, write).await.unwrap_or_else(|_| Err(Error::new(Fault::Unanswered, too_slow)))
    }

    async fn swap(&self, held: &mut Held, record: Record, leased: bool) -> Result<()> {
        let record = Record {
            format: FORMAT,
            counter: held.record.counter + 1,
            writer: held.record.writer.clone(),
            leased,
            ..record
        };
        let since = Instant::now();
        let condition = held.etag.as_deref().map_or(Condition::IfAbsent, Condition::IfMatch);
        let etag = match self.store.put(&self.uri, record.to_bytes().into(), condition).await {
            Ok(etag) => etag,
            // A retried write fails against its own first attempt, so the record itself has the last word.
            Err(error) => match ledger::read(self.store, &self.uri).await {
                Ok(Some((found, etag))) if (found.counter, &found.writer) == (record.counter, &record.writer) => etag,
                _ => return Err(error),
            },
        };
        *held = Held { record, etag: Some(etag), since };
        Ok(())
    }
}

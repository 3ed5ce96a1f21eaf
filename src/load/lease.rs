//! The right to change one source's files, held by compare-and-swap on its ledger record.
//!
//! No clock is compared across machines. A holder times its lease from before it asked; a waiter, from after it saw.

use std::{cell::Cell, time::Duration};

use async_trait::async_trait;
use tokio::{
    sync::Mutex,
    time::{Instant, sleep, sleep_until, timeout},
};

use super::{
    deadline::Deadline,
    ledger::{Ledger, LedgerRecord, Stored},
};
use crate::{
    error::{Error, Fault, Result},
    table::Uri,
    target::permit::Permit,
};

const LEASE: Duration = Duration::from_secs(60);
/// A write that was given up on is taken to land within this time, or never. So none is in flight in a lease's last
/// 20 seconds, and a lease is kept this long after one.
const LANDING_TIME: Duration = Duration::from_secs(20);
const HEARTBEAT: Duration = Duration::from_secs(10);
/// A holder that keeps renewing for longer than a function can live is not worth waiting for.
const MAX_WAIT: Duration = Duration::from_secs(35 * 60);
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(2);

pub fn new_writer() -> String {
    format!("{:016x}", fastrand::u64(..))
}

/// Reads a record once nobody holds its lease. One that its holder has left unchanged for a whole lease is taken away.
pub async fn read_when_free(ledger: &Ledger<'_>, uri: &Uri) -> Result<Option<Stored<LedgerRecord>>> {
    let started = Instant::now();
    let mut watched: Option<(String, Instant)> = None;
    loop {
        let asked = Instant::now();
        let found = match ledger.record(uri).await? {
            Some(found) if found.value.leased => found,
            free => return Ok(free),
        };
        match &watched {
            None => tracing::info!(record = %uri, "waiting for another load's lease"),
            Some((etag, since)) if *etag == found.etag && asked >= *since + LEASE => {
                tracing::warn!(record = %uri, "taking over a lease that was not renewed");
                amend(ledger, uri, found, |record| record.leased = false).await?;
                continue;
            }
            Some(_) => {}
        }
        if watched.as_ref().is_none_or(|(etag, _)| *etag != found.etag) {
            watched = Some((found.etag, Instant::now()));
        }
        if started.elapsed() > MAX_WAIT {
            let message = format!("another load has held {uri} for too long; run `hivedrop load` when it has ended");
            return Err(Error::new(Fault::Busy, message));
        }
        sleep((started.elapsed() / 2).clamp(Duration::from_millis(50), MAX_POLL_INTERVAL)).await;
    }
}

/// Changes a record without touching its files. False if it may have changed since it was read.
pub async fn amend(
    ledger: &Ledger<'_>,
    uri: &Uri,
    found: Stored<LedgerRecord>,
    change: impl FnOnce(&mut LedgerRecord),
) -> Result<bool> {
    let mut record = LedgerRecord { counter: found.value.counter + 1, writer: new_writer(), ..found.value };
    change(&mut record);
    Ok(ledger.swap(uri, Some(&found.etag), Ledger::record_bytes(&record)).await?.is_some())
}

pub struct Lease<'a> {
    ledger: &'a Ledger<'a>,
    uri: Uri,
    pub writer: String,
    claimed: LedgerRecord,
    /// The record's ETag, as last seen. Locked during a swap.
    etag: Mutex<Option<String>>,
    counter: Cell<u64>,
    renewed: Cell<Instant>,
    doubt_until: Cell<Option<Instant>>,
}

impl<'a> Lease<'a> {
    /// Replaces the record that has `etag` with `claimed`, leased. `None` if another was quicker.
    pub async fn claim(
        ledger: &'a Ledger<'a>,
        uri: Uri,
        claimed: LedgerRecord,
        etag: Option<String>,
    ) -> Result<Option<Self>> {
        let lease = Self {
            ledger,
            uri,
            writer: new_writer(),
            counter: Cell::new(claimed.counter),
            claimed,
            etag: Mutex::new(etag),
            renewed: Cell::new(Instant::now()),
            doubt_until: Cell::new(None),
        };
        Ok(lease.confirm().await?.then_some(lease))
    }

    /// Runs `work`, renewing the lease meanwhile. `None` if time ran out.
    pub async fn hold<T>(&self, deadline: &Deadline, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            result = deadline.bound_by_time(work) => result,
            never = self.heartbeat() => match never {},
        }
    }

    /// Gives up the lease, leaving `record`. False if it had been lost.
    pub async fn end(&self, record: &LedgerRecord) -> Result<bool> {
        self.swap(record, false).await
    }

    /// Gives up the lease, leaving the record as claimed.
    pub async fn abandon(&self) -> Result<bool> {
        self.swap(&self.claimed, false).await
    }

    async fn heartbeat(&self) -> std::convert::Infallible {
        loop {
            sleep_until(self.renewed.get() + HEARTBEAT).await;
            match timeout(2 * HEARTBEAT, self.confirm()).await {
                Ok(Ok(true)) => {}
                // The next write learns of it.
                Ok(Ok(false)) => std::future::pending().await,
                Ok(Err(_)) | Err(_) => sleep(Duration::from_secs(1)).await,
            }
        }
    }

    /// False if the record is no longer ours.
    async fn swap(&self, record: &LedgerRecord, leased: bool) -> Result<bool> {
        let mut etag = self.etag.lock().await;
        loop {
            self.counter.set(self.counter.get() + 1);
            let record =
                LedgerRecord { counter: self.counter.get(), writer: self.writer.clone(), leased, ..record.clone() };
            let asked = Instant::now();
            let written = match self.ledger.swap(&self.uri, etag.as_deref(), Ledger::record_bytes(&record)).await? {
                Some(written) => written,
                // An earlier attempt of our own may be what it lost to, so the record itself has the last word.
                None => match self.ledger.record(&self.uri).await? {
                    Some(found) if found.value.writer != self.writer => return Ok(false),
                    Some(found) if found.value.counter == record.counter => found.etag,
                    Some(found) => {
                        *etag = Some(found.etag);
                        continue;
                    }
                    None => return Ok(false),
                },
            };
            *etag = Some(written);
            self.renewed.set(asked);
            return Ok(true);
        }
    }
}

#[async_trait(?Send)]
impl Permit for Lease<'_> {
    fn expiry(&self) -> Option<Instant> {
        Some(self.renewed.get() + LEASE - LANDING_TIME)
    }

    async fn confirm(&self) -> Result<bool> {
        self.swap(&self.claimed, true).await
    }

    fn note_doubt(&self) {
        self.doubt_until.set(Some(Instant::now() + LANDING_TIME));
    }

    async fn wait_for_unanswered_writes(&self) {
        if let Some(until) = self.doubt_until.take() {
            tracing::info!(record = %self.uri, "keeping the lease until a write that got no answer can no longer land");
            sleep_until(until).await;
        }
    }
}

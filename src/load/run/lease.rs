//! The right to change a table's rows, held by compare-and-swap on an object of the ledger: a source's record for that
//! source alone, or the table's lease for several.
//!
//! No clock is compared across machines. A holder times its lease from before it asked; a waiter, from after it saw.

use std::{
    cell::{Cell, RefCell},
    time::Duration,
};

use async_trait::async_trait;
use serde::{Serialize, de::DeserializeOwned};
use tokio::{
    sync::Mutex,
    time::{Instant, sleep, sleep_until, timeout},
};

use crate::{
    error::{Error, Fault, Result},
    ledger::{Address, Ledger, Lock, Record, Stored, TableLease, unique_id},
    load::deadline::Deadline,
    store::back_off,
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

pub trait Leasable: Clone + Default + Serialize + DeserializeOwned {
    fn lock(&mut self) -> &mut Lock;
}

impl Leasable for Record {
    fn lock(&mut self) -> &mut Lock {
        &mut self.lock
    }
}

impl Leasable for TableLease {
    fn lock(&mut self) -> &mut Lock {
        &mut self.lock
    }
}

/// Reads an object once nobody holds its lease. One that its holder has left unchanged for a whole lease is taken away.
pub async fn read_when_free<T: Leasable>(ledger: &Ledger<'_>, address: Address<T>) -> Result<Stored<T>> {
    let (mut found, started) = (address.absent(), Instant::now());
    let mut watched: Option<(Option<String>, Instant)> = None;
    loop {
        let asked = Instant::now();
        ledger.read_again(&mut found).await?;
        match &watched {
            _ if !found.value.lock().leased => return Ok(found),
            Some((etag, since)) if *etag == found.etag && asked >= *since + LEASE => {
                tracing::warn!(lease = %found.uri, "taking over a lease that was not renewed");
                amend(ledger, &mut found, |_| ()).await?;
                continue;
            }
            Some((etag, _)) if *etag == found.etag => {}
            earlier => {
                if earlier.is_none() {
                    tracing::info!(lease = %found.uri, "waiting for another load's lease");
                }
                watched = Some((found.etag.clone(), Instant::now()));
            }
        }
        if started.elapsed() > MAX_WAIT {
            let message =
                format!("another load has held {} for too long; run `hivedrop load` when it has ended", found.uri);
            return Err(Error::new(Fault::Busy, message));
        }
        sleep((started.elapsed() / 2).clamp(Duration::from_millis(50), MAX_POLL_INTERVAL)).await;
    }
}

/// Changes an object without leasing it. False if it has changed since it was read.
pub async fn amend<T: Leasable>(
    ledger: &Ledger<'_>,
    stored: &mut Stored<T>,
    change: impl FnOnce(&mut T),
) -> Result<bool> {
    let mut value = stored.value.clone();
    let lock = value.lock().next();
    change(&mut value);
    *value.lock() = lock;
    ledger.swap(stored, value).await
}

/// Runs `work` under the table's lease, and gives that up afterwards, with the list of unfinished sources that `work` leaves.
pub async fn with_table_lease<T>(
    ledger: &Ledger<'_>,
    deadline: &Deadline,
    work: impl AsyncFnOnce(&Lease<TableLease>) -> Result<T>,
) -> Result<T> {
    let lease = loop {
        let free = deadline.bound(read_when_free(ledger, ledger.table_lease())).await?;
        if let Some(lease) = Lease::claim(ledger, free.value.clone(), free).await? {
            break lease;
        }
        back_off(0).await;
    };
    let result = lease.hold(deadline, work(&lease)).await;
    lease.abandon().await;
    result
}

pub struct Lease<'a, T> {
    ledger: &'a Ledger<'a>,
    /// As last written. Locked during a swap.
    stored: Mutex<Stored<T>>,
    /// What the next write is to say.
    pub value: RefCell<T>,
    writer: String,
    renewed: Cell<Instant>,
    /// Whether a commit has begun, and not come to a clear end.
    is_committing: Cell<bool>,
    doubt_until: Cell<Option<Instant>>,
}

impl<'a, T: Leasable> Lease<'a, T> {
    /// Replaces `stored` with `value`, leased. `None` if another was quicker.
    pub async fn claim(ledger: &'a Ledger<'a>, mut value: T, mut stored: Stored<T>) -> Result<Option<Self>> {
        let (writer, asked) = (unique_id(), Instant::now());
        *value.lock() = Lock { leased: true, writer: writer.clone(), ..stored.value.lock().next() };
        Ok(ledger.swap(&mut stored, value.clone()).await?.then(|| Self {
            ledger,
            stored: Mutex::new(stored),
            value: RefCell::new(value),
            writer,
            renewed: Cell::new(asked),
            is_committing: Cell::new(false),
            doubt_until: Cell::new(None),
        }))
    }

    /// Runs `work`, renewing the lease meanwhile. An interruption does not stop it, but the end of the time does.
    pub async fn hold<R>(&self, deadline: &Deadline, work: impl Future<Output = Result<R>>) -> Result<R> {
        tokio::select! {
            biased;
            result = deadline.bound_by_time(work) => result.unwrap_or_else(|| Err(deadline.error())),
            never = self.heartbeat() => match never {},
        }
    }

    /// Runs the writes that no other holder may overlap, and waits until none of them can land any more.
    pub async fn commit<R>(&self, writes: impl Future<Output = Result<R>>) -> Result<R> {
        self.is_committing.set(true);
        let result = writes.await;
        if !result.as_ref().is_err_and(|error| error.fault == Fault::Unanswered) {
            self.wait_for_unanswered_writes().await;
            self.is_committing.set(false);
        }
        result
    }

    /// Gives up the lease, leaving `value`. `None` if it had been lost.
    pub async fn end(&self, value: T) -> Result<Option<Stored<T>>> {
        self.value.replace(value);
        Ok(if self.swap(false).await? { Some(self.stored.lock().await.clone()) } else { None })
    }

    /// Gives up the lease. If that fails, or a write may still land, it is left to run out.
    pub async fn abandon(&self) {
        if !self.is_committing.get() {
            let _ = self.swap(false).await;
        }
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

    /// False if the object is no longer ours.
    async fn swap(&self, leased: bool) -> Result<bool> {
        let mut stored = self.stored.lock().await;
        loop {
            let (mut value, asked) = (self.value.borrow().clone(), Instant::now());
            stored.value.lock().counter += 1;
            *value.lock() = Lock { counter: stored.value.lock().counter, writer: self.writer.clone(), leased };
            if self.ledger.swap(&mut stored, value).await? {
                self.renewed.set(asked);
                return Ok(true);
            }
            // What it lost to may be an attempt of our own that was given up on.
            let mut found = stored.clone();
            self.ledger.read_again(&mut found).await?;
            if found.value.lock().writer != self.writer {
                return Ok(false);
            }
            stored.etag = found.etag;
        }
    }
}

#[async_trait(?Send)]
impl<T: Leasable> Permit for Lease<'_, T> {
    fn expiry(&self) -> Option<Instant> {
        Some(self.renewed.get() + LEASE - LANDING_TIME)
    }

    async fn confirm(&self) -> Result<bool> {
        self.swap(true).await
    }

    fn note_doubt(&self) {
        self.doubt_until.set(Some(Instant::now() + LANDING_TIME));
    }

    async fn wait_for_unanswered_writes(&self) {
        if let Some(until) = self.doubt_until.take() {
            tracing::info!("keeping the lease until a write that got no answer can no longer land");
            sleep_until(until).await;
        }
    }
}

//! Gets a source's rows into its table exactly once: routing, the ledger and the load protocol.

pub mod backfill;
mod deadline;
pub mod download;
mod lease;
pub mod ledger;
pub mod lookups;
mod partitions;
mod protocol;
mod publish;
pub mod routing;
mod service;
mod staging;
pub mod status;
mod survey;

use std::sync::Arc;

pub use deadline::Deadline;
pub use protocol::{Intent, Request};
pub use service::{Change, Service};
use tokio::sync::{Mutex, Semaphore};

use crate::{
    memory::Budget,
    ports::{Catalog, MIN_PART_BYTES, Store},
    sql::LookupFile,
};

/// Small loads mostly wait for the network, so several run at once.
pub const CONCURRENT_LOADS: usize = 16;

/// What all the loads of one process share.
pub struct Loader {
    pub store: Arc<dyn Store>,
    pub catalog: Arc<dyn Catalog>,
    budget: Budget,
    /// One large conversion at a time, since each may take the whole budget and every thread. It leaves its lookups,
    /// with their stamp, for the next.
    large_conversion: Mutex<(Option<String>, Arc<[LookupFile]>)>,
    /// A permit per byte of a request body held in memory.
    upload_memory: Semaphore,
    upload_allowance: usize,
}

impl Loader {
    pub fn new(store: Arc<dyn Store>, catalog: Arc<dyn Catalog>, budget: Budget) -> Self {
        let upload_allowance = (budget.memory / 8).clamp(MIN_PART_BYTES, 64 << 20);
        Self {
            store,
            catalog,
            budget,
            large_conversion: Mutex::default(),
            upload_memory: Semaphore::new(upload_allowance),
            upload_allowance,
        }
    }
}

/// Waits before another try: a random time up to 100 ms, doubling with each attempt to at most 3.2 s.
async fn back_off(attempt: u32) {
    tokio::time::sleep(std::time::Duration::from_millis(fastrand::u64(..=100 << attempt.min(5)))).await;
}

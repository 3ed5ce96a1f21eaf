//! The writes that readers see. All are made under the source's lease, and after its record lists them.

use std::{
    collections::HashSet,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use bytes::Bytes;
use futures::{StreamExt, stream};

use super::{
    lease::Lease,
    ledger::{Ledger, OutputFile, Record},
    lookups,
    staging::Staging,
};
use crate::{
    error::{Fault, Result},
    ports::{Condition, MAX_DELETES_PER_CALL, Store},
    table::{Recipe, Uri},
    target::folders,
    target::naming,
    write::DataFile,
};

const CONCURRENT_PUTS: usize = 32;

pub struct Work<'a> {
    pub store: &'a dyn Store,
    pub recipe: &'a Recipe,
    pub source: &'a Uri,
    pub lease: &'a Lease<'a>,
    pub claimed: &'a Record,
}

impl Work<'_> {
    pub async fn replace_rejects(&self, json_lines: &[u8]) -> Result<()> {
        let uri = Ledger::of(&self.recipe.location).rejects(self.source);
        if !json_lines.is_empty() {
            self.lease.guard(self.store.put(&uri, Bytes::copy_from_slice(json_lines), Condition::Always)).await?;
        } else if self.claimed.has_rejects {
            self.lease.guard(self.store.delete(&uri.bucket, std::slice::from_ref(&uri.key))).await?;
        }
        Ok(())
    }

    pub async fn stop_waiting(&self) -> Result<()> {
        if self.recipe.lookups().is_empty() {
            return Ok(());
        }
        self.lease.guard(lookups::clear_waiting(self.store, self.recipe, self.source)).await
    }

    /// Puts the new files, then deletes the listed ones that are no longer filled.
    pub async fn replace_files(&self, staging: Option<&Staging<'_>>, outputs: &[DataFile]) -> Result<Vec<OutputFile>> {
        let mut written = match staging {
            Some(staging) => self.put(staging, outputs).await?,
            None => Vec::new(),
        };
        written.sort_by(|a, b| a.key.cmp(&b.key));
        let (location, hash) = (&self.recipe.location, naming::source_hash(self.source));
        let kept: HashSet<&String> = written.iter().map(|file| &file.key).collect();
        // Whatever a record says, only this source's own files inside the table are ever deleted.
        let is_ours = |key: &&String| {
            naming::parse_file_name(key).is_some_and(|(_, found)| found == hash)
                && !key.split('/').any(|part| part == "..")
        };
        let stale = self.claimed.outputs.iter().map(|file| &file.key).filter(|key| !kept.contains(key)).filter(is_ours);
        let stale: Vec<String> = stale.map(|key| location.join(key).key).collect();
        for keys in stale.chunks(MAX_DELETES_PER_CALL) {
            let hide = |error| {
                keys.iter()
                    .filter_map(|key| key.strip_prefix(&location.key))
                    .fold(error, |error, key| folders::hide_values(key, error))
            };
            self.lease.guard(self.store.delete(&location.bucket, keys)).await.map_err(hide)?;
        }
        Ok(written)
    }

    /// After a failure no write is started, but those in flight are awaited, so that none outlives the lease unnoticed.
    async fn put(&self, staging: &Staging<'_>, outputs: &[DataFile]) -> Result<Vec<OutputFile>> {
        let has_failed = AtomicBool::new(false);
        let put = async |output: &DataFile| {
            staging
                .publish(&output.partition, output.rows, self.lease)
                .await
                .inspect_err(|_| has_failed.store(true, Relaxed))
        };
        let puts = stream::iter(outputs.iter().take_while(|_| !has_failed.load(Relaxed))).map(put);
        let mut results: Vec<Result<OutputFile>> = puts.buffer_unordered(CONCURRENT_PUTS).collect().await;
        results.sort_by_key(|result| !result.as_ref().is_err_and(|error| error.fault == Fault::Unanswered));
        results.into_iter().collect()
    }
}

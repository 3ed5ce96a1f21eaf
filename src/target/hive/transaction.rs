//! Replaces one source's files. Hive has no commit, so they change one by one: the new are put, then the old deleted.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use futures::{FutureExt, StreamExt, future::LocalBoxFuture, stream};

use super::{
    files::CONCURRENT_CALLS,
    registration::{Plan, Registrar},
};
use crate::{
    error::{Error, Fault, Result},
    partition::{Partition, Partitioning},
    store::Condition,
    table::Uri,
    target::{
        folders::Folders,
        interface::{Commit, OutputFile, Replacement, Transaction},
        naming,
        permit::{self, Permit},
        staging::{Staged, Staging, UploadMemory},
    },
    write::{DataFile, Sink},
};

/// How often a file may turn out to be another than was last seen.
const MAX_FAILED_CONDITIONS: usize = 4;

pub struct HiveTransaction<'a> {
    pub registrar: Registrar<'a>,
    pub staging: Staging<'a>,
    pub memory: &'a UploadMemory,
    pub partitioning: Arc<Folders>,
    /// The source's hash.
    pub owner: String,
    pub plan: RefCell<Plan>,
    pub displaced: &'a RefCell<BTreeSet<String>>,
}

#[async_trait(?Send)]
impl Transaction for HiveTransaction<'_> {
    fn partitioning(&self) -> Arc<dyn Partitioning> {
        self.partitioning.clone()
    }

    fn key(&self, partition: &Partition) -> String {
        self.staging.key(partition)
    }

    fn sink(&self) -> Box<dyn Sink + Send> {
        Box::new(self.staging.collector())
    }

    fn streaming_sink(&self) -> (Box<dyn Sink + Send>, LocalBoxFuture<'_, Result<()>>) {
        let (collector, upload) = self.staging.uploading_collector();
        (Box::new(collector), upload.boxed_local())
    }

    async fn seal(&self) -> Result<Duration> {
        self.staging.seal().await
    }

    async fn prepare(&self, replacement: &Replacement<'_>) -> Result<()> {
        let filled = replacement.files.iter().map(|file| file.partition.clone()).collect();
        let mut plan = self.registrar.plan(filled, &self.owner, replacement.precautions).await?;
        // If Glue refuses, it had better do so while the earlier rows are whole.
        if !replacement.earlier.is_empty() && !replacement.precautions.types_may_differ {
            self.registrar.partitions.create(&plan.missing).await?;
            plan.registered.append(&mut plan.missing);
        }
        self.plan.replace(plan);
        Ok(())
    }

    async fn commit(&self, replacement: &Replacement<'_>, permit: &dyn Permit) -> Result<Commit> {
        Commit::of(self.replace(replacement, permit).await)
    }

    async fn discard(&self) {
        self.staging.discard().await;
    }
}

/// Each of these gives `None` if the permit has passed to another.
impl HiveTransaction<'_> {
    async fn replace(&self, replacement: &Replacement<'_>, permit: &dyn Permit) -> Result<Option<Vec<OutputFile>>> {
        let plan = self.plan.take();
        self.registrar.partitions.update(&plan.lagging).await?;
        let Some(written) = self.put_all(replacement, permit).await? else { return Ok(None) };
        for file in &written {
            self.displaced.borrow_mut().remove(&file.key);
        }
        self.registrar.register(&plan).await?;

        let mut left_over = replacement.left_over(&written);
        // Whatever a record says, only this source's own files inside the table are ever deleted.
        left_over.retain(|key| {
            naming::parse_file_name(key).is_some_and(|(_, hash)| hash == self.owner)
                && !key.split('/').any(|part| part == "..")
        });
        let is_pruned = self.registrar.delete(&left_over, replacement.precautions, permit).await?;
        Ok(is_pruned.then_some(written))
    }

    /// After a failure no write is started, but those in flight are awaited, so that none outlives the permit unnoticed.
    async fn put_all(&self, replacement: &Replacement<'_>, permit: &dyn Permit) -> Result<Option<Vec<OutputFile>>> {
        let etags: HashMap<&str, &String> =
            replacement.earlier.iter().filter_map(|file| Some((file.key.as_str(), file.etag.as_ref()?))).collect();
        let is_going_well = Cell::new(true);
        let put = async |file: &DataFile| {
            let key = self.staging.key(&file.partition);
            let result = self.put(&file.partition, etags.get(key.as_str()).copied().cloned(), permit).await;
            if !matches!(result, Ok(Some(_))) {
                is_going_well.set(false);
            }
            Ok(result?.map(|etag| OutputFile { key, etag: Some(etag), rows: Some(file.rows), commits: None }))
        };
        let puts = stream::iter(replacement.files.iter().take_while(|_| is_going_well.get())).map(put);
        let results: Vec<Result<Option<OutputFile>>> = puts.buffer_unordered(CONCURRENT_CALLS).collect().await;
        let mut written = results.into_iter().collect::<Result<Option<Vec<_>>>>()?;
        if let Some(written) = &mut written {
            written.sort_by(|a, b| a.key.cmp(&b.key));
        }
        Ok(written)
    }

    /// Makes one file visible, in place of the one with the ETag `earlier`.
    async fn put(&self, partition: &Partition, earlier: Option<String>, permit: &dyn Permit) -> Result<Option<String>> {
        let store = self.registrar.files.store;
        let uri = self.staging.uri(partition);
        let etag = match self.staging.take(partition)? {
            Staged::Whole(blobs) => {
                let (body, _room) = self.memory.join(blobs).await?;
                self.write_over(&uri, earlier, permit, async |condition| store.put(&uri, body.clone(), condition).await)
                    .await?
            }
            Staged::InParts(upload) => {
                let complete = async |condition: Condition<'_>| {
                    store.complete_upload(&uri, &upload.id, &upload.parts, condition).await
                };
                self.write_over(&uri, earlier, permit, complete).await?
            }
        };
        if etag.is_some() {
            self.staging.mark_published(partition);
        }
        Ok(etag)
    }

    /// Every write names the file that it replaces, so that an attempt which lands late cannot undo a later one.
    async fn write_over(
        &self,
        uri: &Uri,
        mut earlier: Option<String>,
        permit: &dyn Permit,
        write: impl AsyncFn(Condition<'_>) -> Result<String>,
    ) -> Result<Option<String>> {
        for _ in 0..MAX_FAILED_CONDITIONS {
            let condition = earlier.as_deref().map_or(Condition::IfAbsent, Condition::IfMatch);
            match permit::write(permit, || write(condition)).await {
                Err(error) if error.fault == Fault::Changed => {}
                result => return result,
            }
            earlier = self.registrar.files.store.head(uri).await?.map(|version| version.etag);
            // What we saw may be the work of whoever has the permit now.
            if !permit.confirm().await? {
                return Ok(None);
            }
        }
        Err(Error::new(Fault::Busy, "something else keeps writing this source's files"))
    }
}

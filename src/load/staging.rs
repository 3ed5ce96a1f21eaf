//! Converts a source into outputs that no reader sees yet: spooled bytes, or unfinished multipart uploads.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, future::join_all, stream};
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::{Deadline, Loader, download::Body, lease::Lease, ledger::OutputFile, lookups::Lookups};
use crate::{
    convert::Conversion,
    convert::Converter,
    error::{Error, Result},
    memory::Budget,
    memory::{Blob, Spool},
    partition::Partition,
    ports::{Condition, MIN_PART_BYTES, PartReceipt},
    read::Input,
    read::text::decode::Packing,
    table::{Recipe, Uri},
    target::folders::Folders,
    target::naming,
    write::Sink,
};

/// A plain file this small converts in a millisecond or two, which is not worth a handover between threads.
const MAX_INLINE_BYTES: u64 = 256 << 10;
/// Parts that may wait in the spool before the conversion waits for the network.
const QUEUED_PARTS: usize = 24;
const CONCURRENT_PARTS: usize = 4;
const ABORT_TIME: Duration = Duration::from_secs(3);

#[derive(Default)]
struct Unsent {
    blobs: Vec<Blob>,
    parts_sent: usize,
}

struct Part {
    partition: Partition,
    number: usize,
    blobs: Vec<Blob>,
}

fn size(blobs: &[Blob]) -> usize {
    blobs.iter().map(Blob::size).sum()
}

struct Collector {
    spool: Spool,
    files: Mutex<BTreeMap<Partition, Unsent>>,
    parts: Option<mpsc::Sender<Part>>,
}

impl Sink for Collector {
    fn append(&self, partition: &Partition, bytes: &[u8]) -> Result<()> {
        let blob = self.spool.put(bytes.to_vec())?;
        let mut files = self.files.lock();
        let file = files.entry(partition.clone()).or_default();
        file.blobs.push(blob);
        // Parts grow, so that S3's 10,000 of them hold a terabyte and more.
        let Some(parts) =
            self.parts.as_ref().filter(|_| size(&file.blobs) >= MIN_PART_BYTES << (file.parts_sent / 1000))
        else {
            return Ok(());
        };
        file.parts_sent += 1;
        let part =
            Part { partition: partition.clone(), number: file.parts_sent, blobs: std::mem::take(&mut file.blobs) };
        drop(files);
        parts.blocking_send(part).map_err(|_| Error::service("the upload was stopped"))
    }
}

struct Upload {
    id: String,
    parts: Vec<PartReceipt>,
}

pub struct Staging<'a> {
    loader: &'a Loader,
    location: Uri,
    file_name: String,
    uploads: Mutex<BTreeMap<Partition, Upload>>,
    /// Files too small for an upload in parts.
    whole_files: Mutex<BTreeMap<Partition, Vec<Blob>>>,
}

/// Stops a conversion on another thread when the load that started it is dropped.
struct StopOnDrop(Arc<AtomicBool>);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

impl<'a> Staging<'a> {
    pub fn new(loader: &'a Loader, recipe: &Recipe, source: &Uri) -> Self {
        let (location, file_name) = (recipe.location.clone(), naming::file_name(source));
        Self { loader, location, file_name, uploads: Mutex::default(), whole_files: Mutex::default() }
    }

    /// Below the table's location.
    pub fn key(&self, partition: &Partition) -> String {
        format!("{}{}", partition.name(), self.file_name)
    }

    fn uri(&self, partition: &Partition) -> Uri {
        self.location.join(&self.key(partition))
    }

    /// A cautious guess at how long publishing will take.
    pub fn publishing_time(&self) -> Duration {
        let whole_files = self.whole_files.lock();
        let (files, bytes) = (
            whole_files.len() + self.uploads.lock().len(),
            whole_files.values().map(|blobs| size(blobs)).sum::<usize>(),
        );
        Duration::from_millis((300 + files * 5 + bytes / 50_000) as u64)
    }

    pub async fn fill(
        &self,
        recipe: &Arc<Recipe>,
        input: Input,
        mut body: Body<'_>,
        lookups: &Lookups,
        deadline: &Deadline,
    ) -> Result<Conversion> {
        let Loader { budget, large_conversion, .. } = self.loader;
        let collector = |parts| Collector { spool: budget.spool.clone(), files: Mutex::default(), parts };
        let is_plain = Packing::of(&input.key) == Ok(Packing::Plain)
            && !recipe.reading.takes_as_parquet(&input.key)
            && recipe.query.is_none();
        let (conversion, files) = if body.version.size <= MAX_INLINE_BYTES && is_plain {
            let (bytes, collector) = (deadline.bound(body.gather(usize::MAX)).await?, collector(None));
            let budget = Budget { threads: 1, ..budget.clone() };
            (
                Converter {
                    recipe,
                    input: &input,
                    lookups: &[],
                    partitioning: &Folders::new(recipe, &recipe.source.join(&input.key)),
                    sink: Some(&collector),
                    budget: &budget,
                    stop: &AtomicBool::new(false),
                }
                .convert_on_this_thread(&bytes),
                collector.files,
            )
        } else {
            let work = async {
                let mut turn = large_conversion.lock().await;
                if turn.0 != lookups.stamp {
                    *turn = Default::default();
                    *turn = (lookups.stamp.clone(), lookups.fetch(&*self.loader.store).await?);
                }
                let lookup_files = Arc::clone(&turn.1);
                let (reader, download) = body.into_reader((budget.memory / 16).min(32 << 20));
                let (sender, mut parts) = mpsc::channel(QUEUED_PARTS);
                let stop = StopOnDrop(Arc::default());
                let (recipe, budget, collector, stopped) =
                    (Arc::clone(recipe), budget.clone(), collector(Some(sender)), Arc::clone(&stop.0));
                let converted = tokio::task::spawn_blocking(move || {
                    let converted = Converter {
                        recipe: &recipe,
                        input: &input,
                        lookups: &lookup_files,
                        partitioning: &Folders::new(&recipe, &recipe.source.join(&input.key)),
                        sink: Some(&collector),
                        budget: &budget,
                        stop: &stopped,
                    }
                    .convert(reader);
                    drop(collector.parts);
                    (converted, collector.files)
                });
                let upload = self.send(stream::poll_fn(|context| parts.poll_recv(context)));
                futures::try_join!(upload, async {
                    download.await;
                    Ok(())
                })?;
                converted.await.map_err(|_| Error::service("the conversion crashed, which is a bug in hivedrop"))
            };
            deadline.bound(work).await?
        };
        if conversion.error.is_none() {
            let (started, whole): (Vec<_>, Vec<_>) =
                files.into_inner().into_iter().partition(|(_, file)| file.parts_sent > 0);
            self.whole_files.lock().extend(whole.into_iter().map(|(partition, file)| (partition, file.blobs)));
            let last_parts = started.into_iter().map(|(partition, file)| Part {
                partition,
                number: file.parts_sent + 1,
                blobs: file.blobs,
            });
            deadline.bound(self.send(stream::iter(last_parts.filter(|part| !part.blobs.is_empty())))).await?;
        }
        Ok(conversion)
    }

    async fn send(&self, parts: impl futures::Stream<Item = Part>) -> Result<()> {
        let store = &self.loader.store;
        // Uploads are started one at a time, so that each partition has only one.
        let started = parts.then(|part| async move {
            if part.number == 1 {
                let id = store
                    .start_upload(&self.uri(&part.partition))
                    .await
                    .map_err(|error| crate::target::folders::hide_values(part.partition.name(), error))?;
                self.uploads.lock().insert(part.partition.clone(), Upload { id, parts: Vec::new() });
            }
            Ok(part)
        });
        let upload = |Part { partition, number, blobs }| async move {
            let (body, _memory) = self.body(blobs).await?;
            let id = self.uploads.lock()[&partition].id.clone();
            let receipt = store
                .upload_part(&self.uri(&partition), &id, number, body)
                .await
                .map_err(|error| crate::target::folders::hide_values(partition.name(), error))?;
            self.uploads.lock().entry(partition).and_modify(|upload| upload.parts.push(receipt));
            Ok(())
        };
        started.try_for_each_concurrent(CONCURRENT_PARTS, upload).await
    }

    /// Joins `blobs` in memory once there is room, which is held until the permit is dropped.
    async fn body(&self, blobs: Vec<Blob>) -> Result<(Bytes, impl Sized)> {
        let permit =
            self.loader.upload_memory.acquire_many(size(&blobs).min(self.loader.upload_allowance) as u32).await;
        let mut body = Vec::with_capacity(size(&blobs));
        for blob in blobs {
            body.extend_from_slice(&blob.read()?);
        }
        Ok((body.into(), permit))
    }

    /// Makes one partition's file visible, in one step.
    pub async fn publish(&self, partition: &Partition, rows: u64, lease: &Lease<'_>) -> Result<OutputFile> {
        let (store, uri) = (&self.loader.store, self.uri(partition));
        let whole_file = self.whole_files.lock().remove(partition);
        let written = if let Some(blobs) = whole_file {
            let (body, _memory) = self.body(blobs).await?;
            lease.guard(store.put(&uri, body, Condition::Always)).await
        } else {
            let (id, mut parts) = self
                .uploads
                .lock()
                .get(partition)
                .map(|upload| (upload.id.clone(), upload.parts.clone()))
                .unwrap_or_default();
            parts.sort_by_key(|part| part.number);
            lease
                .guard(store.complete_upload(&uri, &id, &parts))
                .await
                .inspect(|_| drop(self.uploads.lock().remove(partition)))
        };
        Ok(OutputFile {
            key: self.key(partition),
            etag: Some(written.map_err(|error| crate::target::folders::hide_values(partition.name(), error))?),
            rows: Some(rows),
        })
    }

    /// Aborts what was not published. Failures are left to the bucket's lifecycle rule, as the load's own error matters more.
    pub async fn discard(self) {
        let uploads = std::mem::take(&mut *self.uploads.lock());
        let abort = async |(partition, upload): (&Partition, &Upload)| {
            self.loader.store.abort_upload(&self.uri(partition), &upload.id).await
        };
        let _ = tokio::time::timeout(ABORT_TIME, join_all(uploads.iter().map(abort))).await;
    }
}

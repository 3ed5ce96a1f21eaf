//! Holds a source's new files where no reader sees them: in the spool, or as unfinished multipart uploads.

use std::{cell::RefCell, collections::BTreeMap, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt, future::join_all, stream};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, mpsc};

use crate::{
    error::{Error, Result},
    memory::{Blob, Budget, Spool},
    partition::{Partition, Partitioning},
    store::{MIN_PART_BYTES, PartReceipt, Store},
    table::Uri,
    write::Sink,
};

/// Parts that may wait in the spool before the conversion waits for the network.
const QUEUED_PARTS: usize = 24;
const CONCURRENT_PARTS: usize = 4;
const ABORT_TIME: Duration = Duration::from_secs(3);

/// The memory that all the loads of a process may use for the bodies of requests.
pub struct UploadMemory {
    spool: Spool,
    /// A permit per byte.
    room: Semaphore,
    allowance: usize,
}

impl UploadMemory {
    pub fn new(budget: &Budget) -> Self {
        let allowance = (budget.memory / 8).clamp(MIN_PART_BYTES, 64 << 20);
        Self { spool: budget.spool.clone(), room: Semaphore::new(allowance), allowance }
    }

    /// Reads `blob` once there is room, which is held until the second value is dropped.
    pub async fn read(&self, blob: &Blob) -> Result<(Bytes, impl Sized)> {
        let room = self.room.acquire_many(blob.size().min(self.allowance) as u32).await;
        Ok((blob.read()?, room))
    }

    /// Joins `blobs` once there is room, which is held until the second value is dropped.
    pub async fn join(&self, blobs: Vec<Blob>) -> Result<(Bytes, impl Sized)> {
        let room = self.room.acquire_many(size(&blobs).min(self.allowance) as u32).await;
        let mut body = Vec::with_capacity(size(&blobs));
        for blob in blobs {
            body.extend_from_slice(&blob.read()?);
        }
        Ok((body.into(), room))
    }
}

/// A file that one call will make visible.
pub enum Staged {
    Whole(Vec<Blob>),
    InParts(Upload),
}

#[derive(Clone)]
pub struct Upload {
    pub id: String,
    pub parts: Vec<PartReceipt>,
}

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

impl Unsent {
    fn take_part(&mut self, partition: &Partition) -> Part {
        self.parts_sent += 1;
        Part { partition: partition.clone(), number: self.parts_sent, blobs: std::mem::take(&mut self.blobs) }
    }
}

fn size(blobs: &[Blob]) -> usize {
    blobs.iter().map(Blob::size).sum()
}

type UnsentFiles = Arc<Mutex<BTreeMap<Partition, Unsent>>>;

pub struct Collector {
    spool: Spool,
    files: UnsentFiles,
    min_part_bytes: usize,
    parts: Option<mpsc::Sender<Part>>,
}

impl Sink for Collector {
    fn append(&self, partition: &Partition, bytes: &[u8]) -> Result<()> {
        let blob = self.spool.put(bytes.to_vec())?;
        let mut files = self.files.lock();
        let file = files.entry(partition.clone()).or_default();
        file.blobs.push(blob);
        // Parts grow, so that S3's 10,000 of them hold a terabyte and more.
        if let Some(parts) = &self.parts
            && size(&file.blobs) >= self.min_part_bytes << (file.parts_sent / 1000)
        {
            let part = file.take_part(partition);
            drop(files);
            parts.blocking_send(part).map_err(|_| Error::service("the upload was stopped"))?;
        }
        Ok(())
    }
}

pub struct Stage<'a> {
    pub source: Uri,
    pub partitioning: Arc<dyn Partitioning>,
    store: &'a dyn Store,
    memory: &'a UploadMemory,
    location: &'a Uri,
    file_name: String,
    unsent: UnsentFiles,
    uploads: RefCell<BTreeMap<Partition, Upload>>,
}

impl<'a> Stage<'a> {
    /// Each file is `file_name` in its partition's folder below `location`.
    pub(super) fn new(
        store: &'a dyn Store,
        memory: &'a UploadMemory,
        source: &Uri,
        partitioning: Arc<dyn Partitioning>,
        location: &'a Uri,
        file_name: String,
    ) -> Self {
        let (unsent, uploads) = Default::default();
        Self { source: source.clone(), partitioning, store, memory, location, file_name, unsent, uploads }
    }

    pub(super) fn key(&self, partition: &Partition) -> String {
        format!("{}{}", partition.name(), self.file_name)
    }

    pub(super) fn uri(&self, partition: &Partition) -> Uri {
        self.location.join(&self.key(partition))
    }

    /// Never waits for the network.
    pub fn collector(&self) -> Collector {
        Collector {
            spool: self.memory.spool.clone(),
            files: Arc::clone(&self.unsent),
            min_part_bytes: self.store.min_part_bytes(),
            parts: None,
        }
    }

    /// A collector that hands over full parts, and the work that uploads them.
    pub fn uploading_collector(&self) -> (Collector, impl Future<Output = Result<()>>) {
        let (sender, mut parts) = mpsc::channel(QUEUED_PARTS);
        (
            Collector { parts: Some(sender), ..self.collector() },
            self.upload(stream::poll_fn(move |context| parts.poll_recv(context))),
        )
    }

    /// Uploads the last part of each large file. Returns a cautious guess at the time that publishing all will take.
    pub async fn seal(&self) -> Result<Duration> {
        let mut last_parts = Vec::new();
        let (mut files, mut bytes_left) = (0, 0);
        for (partition, file) in self.unsent.lock().iter_mut() {
            files += 1;
            if file.parts_sent == 0 && size(&file.blobs) < self.store.min_part_bytes() {
                bytes_left += size(&file.blobs);
            } else if !file.blobs.is_empty() {
                last_parts.push(file.take_part(partition));
            }
        }
        self.upload(stream::iter(last_parts)).await?;
        Ok(Duration::from_millis((300 + files * 5 + bytes_left / 50_000) as u64))
    }

    pub(super) fn take(&self, partition: &Partition) -> Result<Staged> {
        if let Some(mut upload) = self.uploads.borrow().get(partition).cloned() {
            upload.parts.sort_by_key(|part| part.number);
            return Ok(Staged::InParts(upload));
        }
        let file = self.unsent.lock().remove(partition);
        file.map(|file| Staged::Whole(file.blobs))
            .ok_or_else(|| Error::service("a file was never staged, which is a bug in hivedrop"))
    }

    pub(super) fn mark_published(&self, partition: &Partition) {
        self.uploads.borrow_mut().remove(partition);
    }

    /// Aborts what was not published. Failures are left to the bucket's lifecycle rule, as the load's own error matters more.
    pub async fn discard(&self) {
        let uploads = self.uploads.take();
        let abort = async |(partition, upload): (&Partition, &Upload)| {
            self.store.abort_upload(&self.uri(partition), &upload.id).await
        };
        let _ = tokio::time::timeout(ABORT_TIME, join_all(uploads.iter().map(abort))).await;
    }

    async fn upload(&self, parts: impl Stream<Item = Part>) -> Result<()> {
        // Uploads are started one at a time, so that each partition has only one.
        let started = parts.then(|part| async move {
            if part.number == 1 {
                let id = self.store.start_upload(&self.uri(&part.partition)).await?;
                self.uploads.borrow_mut().insert(part.partition.clone(), Upload { id, parts: Vec::new() });
            }
            Ok(part)
        });
        let upload = |Part { partition, number, blobs }| async move {
            let (body, _room) = self.memory.join(blobs).await?;
            let id = self.uploads.borrow()[&partition].id.clone();
            let receipt = self.store.upload_part(&self.uri(&partition), &id, number, body).await?;
            self.uploads.borrow_mut().entry(partition).and_modify(|upload| upload.parts.push(receipt));
            Ok(())
        };
        started.try_for_each_concurrent(CONCURRENT_PARTS, upload).await
    }
}

//! One process's connection to a [`World`], with faults on demand.

use std::{collections::BTreeMap, ops::Range, pin::pin, sync::Arc, task::Poll, time::Duration};

use async_trait::async_trait;
use aws_smithy_checksums::ChecksumAlgorithm;
use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use futures::{
    StreamExt,
    future::{pending, poll_fn},
    stream,
};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};

use super::world::{Shared, World, limit, page};
use crate::{
    error::{Error, Fault, Result},
    store::*,
    table::{DatabaseSettings, Definition, TableName, Uri},
};

/// The calls that the SDK is told not to retry.
const SINGLE_ATTEMPTS: [&str; 5] = ["put", "delete", "complete_upload", "delete_partitions", "update_table"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    CrashBefore,
    CrashAfter,
    /// A clear refusal, with no effect.
    ErrorBefore,
    /// The call takes effect, but its answer is lost.
    ErrorAfter,
    /// The call takes effect, and the SDK's retry of it is what is answered.
    Repeated,
    /// The call gets no answer, and takes effect this much later, perhaps after its own retry.
    LandsLate(Duration),
    /// The whole process stands still for this long, just before the call leaves it.
    Pause(Duration),
    /// A download breaks off halfway.
    BodyCut,
}

/// Hides one of the protocol's safeguards from it, to show that the simulation notices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sabotage {
    Lease,
    Swap,
    Recheck,
    /// The swap on the list of a content's holders.
    Holders,
    /// The check that an Iceberg table has not changed since it was read.
    TableVersion,
    /// The lease on a whole table.
    TableLease,
}

/// Given a call's name and key: the delays before and after it, and what goes wrong.
pub type Fate = Box<dyn FnMut(&'static str, &str) -> ([Duration; 2], Option<Mishap>) + Send>;

pub struct Client {
    world: Shared,
    fate: Mutex<Fate>,
    is_dead: Mutex<bool>,
    paused_until: Mutex<Option<Instant>>,
    sabotage: Option<Sabotage>,
    /// For `Sabotage::Recheck`: each source's version as seen before the lease, and whether a lease is held.
    seen: Mutex<BTreeMap<Uri, Option<Version>>>,
    holds_lease: Mutex<bool>,
}

impl Client {
    pub fn reliable(world: &Shared) -> Arc<Self> {
        Self::new(world, Box::new(|_, _| Default::default()), None)
    }

    /// `mishap` befalls the calls that `is_struck` picks by name and key.
    pub fn with_mishap(
        world: &Shared,
        mishap: Mishap,
        mut is_struck: impl FnMut(&str, &str) -> bool + Send + 'static,
    ) -> Arc<Self> {
        Self::new(world, Box::new(move |name, key| (Default::default(), is_struck(name, key).then_some(mishap))), None)
    }

    pub fn new(world: &Shared, fate: Fate, sabotage: Option<Sabotage>) -> Arc<Self> {
        Arc::new(Self {
            world: Arc::clone(world),
            fate: Mutex::new(fate),
            is_dead: false.into(),
            paused_until: None.into(),
            sabotage,
            seen: Mutex::default(),
            holds_lease: false.into(),
        })
    }

    /// Runs `work` as this client's process, which may be paused. `None` if it crashes.
    pub async fn run<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        loop {
            let step = poll_fn(|context| match work.as_mut().poll(context) {
                Poll::Pending if !*self.is_dead.lock() && self.paused_until.lock().is_none() => Poll::Pending,
                step => Poll::Ready(step),
            });
            match step.await {
                _ if *self.is_dead.lock() => return None,
                Poll::Ready(result) => return Some(result),
                Poll::Pending => {
                    let until = self.paused_until.lock().take();
                    sleep_until(until?).await;
                }
            }
        }
    }

    async fn call<T: Send + 'static>(
        &self,
        name: &'static str,
        effect: impl Fn(&mut World) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.call_on(name, "", effect).await.0
    }

    async fn call_on<T: Send + 'static>(
        &self,
        name: &'static str,
        key: &str,
        effect: impl Fn(&mut World) -> Result<T> + Send + 'static,
    ) -> (Result<T>, Option<Mishap>) {
        let ([before, after], mishap) = self.fate.lock()(name, key);
        let world = Arc::clone(&self.world);
        let apply = move || {
            let mut world = world.lock();
            world.calls.push(name);
            effect(&mut world)
        };
        let unanswered = || Err(Error::new(Fault::Unanswered, format!("{name} timed out")));
        self.pass(before, mishap == Some(Mishap::CrashBefore)).await;
        let result = match mishap {
            Some(Mishap::ErrorBefore) => Err(Error::service(format!("{name} was refused"))),
            Some(Mishap::Repeated) if !SINGLE_ATTEMPTS.contains(&name) => apply().and_then(|_| apply()),
            Some(Mishap::ErrorAfter | Mishap::Repeated) => apply().and(unanswered()),
            Some(Mishap::LandsLate(delay)) => {
                tokio::spawn(async move {
                    sleep(delay).await;
                    drop(apply());
                });
                unanswered()
            }
            Some(Mishap::Pause(length)) => {
                *self.paused_until.lock() = Some(Instant::now() + length);
                sleep(length).await;
                apply()
            }
            _ => apply(),
        };
        self.pass(after, mishap == Some(Mishap::CrashAfter)).await;
        (result, mishap)
    }

    async fn pass(&self, delay: Duration, dies: bool) {
        if !delay.is_zero() {
            sleep(delay).await;
        }
        *self.is_dead.lock() |= dies;
        if *self.is_dead.lock() {
            pending::<()>().await;
        }
    }

    fn note_seen(&self, uri: &Uri, version: Option<Version>) -> Option<Version> {
        if self.sabotage != Some(Sabotage::Recheck) || !is_source(uri) {
            return version;
        }
        let mut seen = self.seen.lock();
        if !*self.holds_lease.lock() {
            seen.remove(uri);
        }
        seen.entry(uri.clone()).or_insert(version).clone()
    }
}

fn is_source(uri: &Uri) -> bool {
    uri.key.starts_with("in/")
}

fn checksum_of(body: &[u8]) -> Checksum {
    let mut computed = ChecksumAlgorithm::Crc32.into_impl();
    computed.update(body);
    Checksum { algorithm: ChecksumAlgorithm::Crc32, base64: STANDARD.encode(computed.finalize()) }
}

/// The ETag that a condition expects, or `Some(None)` for no object.
fn expected(condition: Condition) -> Option<Option<String>> {
    match condition {
        Condition::Always => None,
        Condition::IfAbsent => Some(None),
        Condition::IfMatch(etag) => Some(Some(etag.to_owned())),
    }
}

fn write_if(world: &mut World, uri: &Uri, body: Bytes, expected: Option<&Option<String>>) -> Result<String> {
    limit(uri.key.len() <= 1024, "key length")?;
    if expected.is_some_and(|expected| *expected != world.version(uri).map(|version| version.etag)) {
        return Err(Error::new(Fault::Changed, "412"));
    }
    Ok(world.write(uri, body))
}

#[async_trait]
impl Store for Client {
    fn min_part_bytes(&self) -> usize {
        self.world.lock().min_part_bytes
    }

    fn now(&self) -> jiff::Timestamp {
        self.world.lock().now()
    }

    async fn head(&self, uri: &Uri) -> Result<Option<Version>> {
        let wanted = uri.clone();
        let version = self.call_on("head", &uri.key, move |world| Ok(world.version(&wanted))).await.0?;
        Ok(self.note_seen(uri, version))
    }

    async fn get(&self, uri: &Uri, resume: Option<Resume<'_>>) -> Result<Option<Download>> {
        let wanted = uri.clone();
        let (found, mishap) = self.call_on("get", &uri.key, move |world| Ok(world.objects.get(&wanted).cloned())).await;
        let Some((mut body, mut version)) = found? else { return Ok(None) };
        if resume.is_some_and(|resume| resume.etag != version.etag) {
            return Err(Error::new(Fault::Changed, "412"));
        }
        self.note_seen(uri, Some(version.clone()));
        let hides_lease = match self.sabotage {
            Some(Sabotage::Lease) => uri.key.contains("/loads/"),
            Some(Sabotage::TableLease) => uri.key.ends_with("/lease.json"),
            _ => false,
        };
        if hides_lease {
            body = String::from_utf8_lossy(&body).replace("\"leased\":true", "\"leased\":false").into();
            version.size = body.len() as u64;
        }
        let offset = resume.map_or(0, |resume| resume.offset as usize);
        let checksum = (offset == 0).then(|| checksum_of(&body));
        let mut breaks = mishap == Some(Mishap::BodyCut);
        if is_source(uri) {
            let mut world = self.world.lock();
            if let Some(at) = world.damage.take() {
                let mut damaged = body.to_vec();
                damaged[at] ^= 1;
                body = damaged.into();
            }
            breaks |= world.broken_downloads > 0;
            world.broken_downloads = world.broken_downloads.saturating_sub(1);
        }
        let body = body.slice(offset..);
        let pieces = if breaks {
            vec![Ok(body.slice(..body.len() / 2)), Err(Error::new(Fault::Unanswered, "connection reset"))]
        } else {
            (0..body.len())
                .step_by(1 << 16)
                .map(|start| Ok(body.slice(start..body.len().min(start + (1 << 16)))))
                .collect()
        };
        Ok(Some(Download { version, checksum, body: stream::iter(pieces).boxed() }))
    }

    async fn get_range(&self, uri: &Uri, range: Range<u64>, etag: Option<&str>) -> Result<Bytes> {
        let wanted = uri.clone();
        match self.call_on("get_range", &uri.key, move |world| Ok(world.objects.get(&wanted).cloned())).await.0? {
            Some((body, version)) if etag.is_none_or(|etag| etag == version.etag) => {
                Ok(body.slice(range.start as usize..range.end as usize))
            }
            _ => Err(Error::new(Fault::Changed, "412")),
        }
    }

    async fn put(&self, uri: &Uri, body: Bytes, condition: Condition<'_>) -> Result<String> {
        let is_record = uri.key.contains("/loads/");
        let is_unchecked = match self.sabotage {
            Some(Sabotage::Swap) => is_record,
            Some(Sabotage::Holders) => uri.key.contains("/contents/"),
            _ => false,
        };
        let leases =
            self.sabotage == Some(Sabotage::Recheck) && String::from_utf8_lossy(&body).contains("\"leased\":true");
        let expected = if is_unchecked { None } else { expected(condition) };
        let written = uri.clone();
        let etag = self
            .call_on("put", &uri.key, move |world| write_if(world, &written, body.clone(), expected.as_ref()))
            .await
            .0?;
        if is_record {
            *self.holds_lease.lock() = leases;
        }
        Ok(etag)
    }

    async fn delete(&self, bucket: &str, keys: &[String]) -> Result<()> {
        let uris: Vec<Uri> = keys.iter().map(|key| Uri::new(bucket, key)).collect();
        let delete = move |world: &mut World| {
            limit((1..=MAX_DELETES_PER_CALL).contains(&uris.len()), "1,000 keys a call")?;
            uris.iter().for_each(|uri| drop(world.objects.remove(uri)));
            Ok(())
        };
        self.call_on("delete", keys.first().map_or("", String::as_str), delete).await.0
    }

    async fn list(&self, prefix: &Uri, token: Option<String>) -> Result<Page<Object>> {
        let prefix = prefix.clone();
        self.call("list", move |world| {
            let start = token.clone().map_or(prefix.clone(), |key| Uri::new(&prefix.bucket, key));
            let listed = world.objects.range(start..).take_while(|(uri, _)| uri.below(&prefix).is_some());
            let mut objects = listed.map(|(uri, (_, version))| Object { uri: uri.clone(), version: version.clone() });
            Ok(Page { items: objects.by_ref().take(1000).collect(), next: objects.next().map(|next| next.uri.key) })
        })
        .await
    }

    async fn start_upload(&self, _: &Uri) -> Result<String> {
        self.call("start_upload", |world| {
            world.uploads.insert(world.calls.len().to_string(), BTreeMap::new());
            Ok(world.calls.len().to_string())
        })
        .await
    }

    async fn upload_part(&self, _: &Uri, upload: &str, number: usize, body: Bytes) -> Result<PartReceipt> {
        let upload = upload.to_owned();
        self.call("upload_part", move |world| {
            limit((1..=10_000).contains(&number), "10,000 parts")?;
            world.uploads.get_mut(&upload).ok_or(Error::service("NoSuchUpload"))?.insert(number, body.clone());
            Ok(PartReceipt { number, etag: String::new(), checksum: None })
        })
        .await
    }

    async fn complete_upload(
        &self,
        uri: &Uri,
        upload: &str,
        parts: &[PartReceipt],
        condition: Condition<'_>,
    ) -> Result<String> {
        let (written, upload) = (uri.clone(), upload.to_owned());
        let numbers: Vec<usize> = parts.iter().map(|part| part.number).collect();
        let expected = expected(condition);
        let complete = move |world: &mut World| {
            let stored = world.uploads.get(&upload).ok_or(Error::service("NoSuchUpload"))?;
            let parts: Vec<Bytes> = numbers.iter().map(|number| stored[number].clone()).collect();
            let are_large = parts.iter().rev().skip(1).all(|part| part.len() >= world.min_part_bytes);
            limit(numbers.is_sorted() && are_large, "5 MiB parts, in order")?;
            let etag = write_if(world, &written, parts.concat().into(), expected.as_ref())?;
            world.uploads.remove(&upload);
            Ok(etag)
        };
        self.call_on("complete_upload", &uri.key, complete).await.0
    }

    async fn abort_upload(&self, _: &Uri, upload: &str) -> Result<()> {
        let upload = upload.to_owned();
        self.call("abort_upload", move |world| {
            world.uploads.remove(&upload).map(drop).ok_or(Error::service("NoSuchUpload"))
        })
        .await
    }
}

#[async_trait]
impl Catalog for Client {
    async fn table(&self, name: &TableName) -> Result<Option<Definition>> {
        let name = name.clone();
        self.call("table", move |world| Ok(world.tables.get(&name).cloned())).await
    }

    async fn tables(&self, database: &str, token: Option<String>) -> Result<Page<Definition>> {
        let database = database.to_owned();
        self.call("tables", move |world| {
            Ok(page(
                world.tables.values().filter(|table| table.name.database == database).cloned().collect(),
                token.clone(),
                100,
            ))
        })
        .await
    }

    async fn database_settings(&self, database: &str) -> Result<DatabaseSettings> {
        let database = database.to_owned();
        self.call("database", move |world| Ok(world.databases.get(&database).cloned().unwrap_or_default())).await
    }

    async fn set_database_settings(&self, database: &str, settings: &DatabaseSettings) -> Result<()> {
        let mut world = self.world.lock();
        let stored = &mut world.databases.entry(database.to_owned()).or_default().0;
        stored.extend(settings.0.clone());
        stored.retain(|_, value| !value.is_empty());
        Ok(())
    }

    async fn databases(&self, token: Option<String>) -> Result<Page<String>> {
        Ok(page(self.world.lock().databases.keys().cloned().collect(), token, 100))
    }

    async fn has_database(&self, name: &str) -> Result<bool> {
        Ok(self.world.lock().databases.contains_key(name))
    }

    async fn create_database(&self, name: &str) -> Result<()> {
        self.set_database_settings(name, &DatabaseSettings::default()).await
    }

    async fn create_table(&self, table: &Definition) -> Result<bool> {
        let table = table.clone();
        self.call("create_table", move |world| {
            let is_new = !world.tables.contains_key(&table.name);
            world.tables.entry(table.name.clone()).or_insert_with(|| table.clone());
            Ok(is_new)
        })
        .await
    }

    async fn update_table(&self, read: &Definition, new: &Definition) -> Result<bool> {
        let (read, new) = (read.clone(), new.clone());
        let is_unchecked = self.sabotage == Some(Sabotage::TableVersion);
        self.call("update_table", move |world| {
            let is_current = is_unchecked || world.tables.get(&read.name) == Some(&read);
            if is_current {
                world.tables.insert(read.name.clone(), new.clone());
            }
            Ok(is_current)
        })
        .await
    }

    async fn all_partitions(&self, table: &TableName, token: Option<String>) -> Result<Page<CatalogPartition>> {
        let table = table.clone();
        self.call("all_partitions", move |world| {
            let found = world.partitions.iter().filter(|((name, _), _)| *name == table);
            let Page { items, next } = page(found.map(|(_, partition)| partition).collect(), token.clone(), 1000);
            Ok(Page { items: items.into_iter().cloned().collect(), next })
        })
        .await
    }

    async fn delete_partitions(&self, table: &TableName, values: &[Vec<String>]) -> Result<Vec<PartitionError>> {
        let (table, values) = (table.clone(), values.to_vec());
        self.call("delete_partitions", move |world| {
            limit(values.len() <= MAX_PARTITION_DELETES_PER_CALL, "25 partitions a call")?;
            let absent =
                values.iter().filter(|values| world.partitions.remove(&(table.clone(), (*values).clone())).is_none());
            Ok(absent
                .map(|values| PartitionError {
                    values: values.clone(),
                    code: "EntityNotFoundException".into(),
                    message: String::new(),
                })
                .collect())
        })
        .await
    }

    async fn partitions(&self, table: &TableName, values: &[Vec<String>]) -> Result<PartitionsFound> {
        // Glue may leave any keys unprocessed; this one leaves all past the first 600.
        let (table, values) = (table.clone(), values.to_vec());
        self.call("partitions", move |world| {
            limit(values.len() <= MAX_PARTITION_READS_PER_CALL, "1,000 partitions a call")?;
            let (processed, unprocessed) = values.split_at(values.len().min(600));
            let found =
                processed.iter().filter_map(|values| world.partitions.get(&(table.clone(), values.clone())).cloned());
            Ok(PartitionsFound { found: found.collect(), unprocessed: unprocessed.to_vec() })
        })
        .await
    }

    async fn create_partitions(
        &self,
        table: &Definition,
        partitions: &[CatalogPartition],
    ) -> Result<Vec<PartitionError>> {
        let (table, partitions) = (table.name.clone(), partitions.to_vec());
        self.call("create_partitions", move |world| world.write_partitions(&table, partitions.clone(), false)).await
    }

    async fn update_partitions(
        &self,
        table: &Definition,
        partitions: &[CatalogPartition],
    ) -> Result<Vec<PartitionError>> {
        let (table, partitions) = (table.name.clone(), partitions.to_vec());
        self.call("update_partitions", move |world| world.write_partitions(&table, partitions.clone(), true)).await
    }
}

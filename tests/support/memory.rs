//! S3 and Glue in memory, with their real limits and paging, and faults on demand.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use crate::{
    error::{Error, Fault, Result},
    ports::*,
    table::{Definition, TableName, Uri},
};
use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, future::pending, stream};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

pub struct World {
    pub objects: BTreeMap<Uri, (Bytes, Version)>,
    pub uploads: BTreeMap<String, BTreeMap<usize, Bytes>>,
    pub tables: BTreeMap<TableName, Definition>,
    pub partitions: BTreeMap<(TableName, Vec<String>), CatalogPartition>,
    databases: Vec<String>,
    /// Every call that took effect.
    pub calls: Vec<&'static str>,
    /// Codes with which the next partitions fail, inside a successful answer.
    pub partition_failures: Vec<&'static str>,
    /// How many more downloads of a source break halfway.
    pub broken_downloads: usize,
    born: Instant,
}

pub type Shared = Arc<Mutex<World>>;

impl World {
    pub fn shared() -> Shared {
        let (objects, uploads, tables, partitions, databases, calls, partition_failures) = Default::default();
        let born = Instant::now();
        Arc::new(Mutex::new(Self {
            objects,
            uploads,
            tables,
            partitions,
            databases,
            calls,
            partition_failures,
            broken_downloads: 0,
            born,
        }))
    }

    pub fn write(&mut self, uri: &Uri, body: Bytes) -> String {
        let etag =
            format!("{:016x}", std::hash::BuildHasher::hash_one(&foldhash::quality::FixedState::default(), &body));
        let modified = jiff::Timestamp::from_second(1_700_000_000 + self.born.elapsed().as_secs() as i64).unwrap();
        self.objects
            .insert(uri.clone(), (body.clone(), Version { etag: etag.clone(), modified, size: body.len() as u64 }));
        etag
    }

    fn version(&self, uri: &Uri) -> Option<Version> {
        self.objects.get(uri).map(|(_, version)| version.clone())
    }

    fn write_partitions(
        &mut self,
        table: &TableName,
        partitions: Vec<CatalogPartition>,
        must_exist: bool,
    ) -> Result<Vec<PartitionError>> {
        limit(partitions.len() <= MAX_PARTITION_WRITES_PER_CALL, "100 partitions a call")?;
        limit(
            partitions
                .iter()
                .flat_map(|partition| &partition.values)
                .all(|value| (1..=1024).contains(&value.chars().count())),
            "value length",
        )?;
        let mut errors = Vec::new();
        for partition in partitions {
            let key = (table.clone(), partition.values.clone());
            let wrong = if must_exist { "EntityNotFoundException" } else { "AlreadyExistsException" };
            match self.partition_failures.pop().or((self.partitions.contains_key(&key) != must_exist).then_some(wrong))
            {
                Some(code) => errors.push(PartitionError {
                    message: format!("about {:?}", key.1),
                    values: key.1,
                    code: code.into(),
                }),
                None => drop(self.partitions.insert(key, partition)),
            }
        }
        Ok(errors)
    }
}

fn limit(is_within: bool, what: &str) -> Result<()> {
    if is_within { Ok(()) } else { Err(Error::service(format!("past the service's limit: {what}"))) }
}

fn page<T>(all: Vec<T>, token: Option<String>, size: usize) -> Page<T> {
    let start = token.map_or(0, |token| token.parse().unwrap());
    let next = (start + size < all.len()).then(|| (start + size).to_string());
    Page { items: all.into_iter().skip(start).take(size).collect(), next }
}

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
    /// The caller gives up, and the call takes effect up to 15 seconds later.
    LandsLate,
}

/// Hides one of the protocol's safeguards from it, to show that the simulation notices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sabotage {
    Lease,
    Swap,
    Recheck,
}

/// Given a call's name: the delays before and after it, and what goes wrong.
pub type Fate = Box<dyn FnMut(&'static str) -> ([Duration; 2], Option<Mishap>) + Send>;

/// One process's connection.
pub struct Client {
    world: Shared,
    fate: Mutex<Fate>,
    pub is_dead: Mutex<bool>,
    sabotage: Option<Sabotage>,
    last_seen: Mutex<(Option<Version>, bool)>,
}

impl Client {
    pub fn reliable(world: &Shared) -> Arc<Self> {
        Self::new(world, Box::new(|_| Default::default()), None)
    }

    pub fn new(world: &Shared, fate: Fate, sabotage: Option<Sabotage>) -> Arc<Self> {
        Arc::new(Self {
            world: Arc::clone(world),
            fate: Mutex::new(fate),
            is_dead: false.into(),
            sabotage,
            last_seen: Mutex::default(),
        })
    }

    async fn call<T: Send + 'static>(
        &self,
        name: &'static str,
        effect: impl Fn(&mut World) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (delays, mishap) = self.fate.lock()(name);
        let world = Arc::clone(&self.world);
        let apply = move || {
            let mut world = world.lock();
            world.calls.push(name);
            effect(&mut world)
        };
        let unanswered = || Err(Error::new(Fault::Unanswered, format!("{name} timed out")));
        self.pass(delays[0], mishap == Some(Mishap::CrashBefore)).await;
        let result = match mishap {
            Some(Mishap::ErrorBefore) => Err(Error::service(format!("{name} was refused"))),
            Some(Mishap::ErrorAfter) => apply().and(unanswered()),
            Some(Mishap::Repeated) => apply().and_then(|_| apply()),
            Some(Mishap::LandsLate) => {
                let delay = Duration::from_millis(fastrand::u64(..15_000));
                tokio::spawn(async move {
                    sleep(delay).await;
                    drop(apply());
                });
                unanswered()
            }
            _ => apply(),
        };
        self.pass(delays[1], mishap == Some(Mishap::CrashAfter)).await;
        result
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
}

fn is_source(uri: &Uri) -> bool {
    uri.key.starts_with("in/")
}

#[async_trait]
impl Store for Client {
    async fn head(&self, uri: &Uri) -> Result<Option<Version>> {
        let uri = uri.clone();
        let version = self.call("head", move |world| Ok(world.version(&uri))).await?;
        let (last_seen, holds_lease) = &mut *self.last_seen.lock();
        if self.sabotage != Some(Sabotage::Recheck) || !*holds_lease {
            *last_seen = version;
        }
        Ok(last_seen.clone())
    }

    async fn get(&self, uri: &Uri, resume: Option<Resume<'_>>) -> Result<Option<Download>> {
        let key = uri.clone();
        let Some((mut body, version)) = self.call("get", move |world| Ok(world.objects.get(&key).cloned())).await?
        else {
            return Ok(None);
        };
        if resume.is_some_and(|resume| resume.etag != version.etag) {
            return Err(Error::new(Fault::Changed, "412"));
        }
        if is_source(uri) && resume.is_none() {
            self.last_seen.lock().0 = Some(version.clone());
        } else if !is_source(uri) && self.sabotage == Some(Sabotage::Lease) {
            body = String::from_utf8_lossy(&body).replace("\"leased\":true", "\"leased\":false").into();
        }
        let body = body.slice(resume.map_or(0, |resume| resume.offset as usize)..);
        let mut world = self.world.lock();
        let breaks = is_source(uri) && world.broken_downloads > 0;
        world.broken_downloads -= usize::from(breaks);
        let pieces = if breaks {
            vec![Ok(body.slice(..body.len() / 2)), Err(Error::service("connection reset"))]
        } else {
            vec![Ok(body)]
        };
        Ok(Some(Download { version, body: stream::iter(pieces).boxed() }))
    }

    async fn put(&self, uri: &Uri, body: Bytes, condition: Condition<'_>) -> Result<String> {
        let expected = match condition {
            Condition::IfAbsent => Some(None),
            Condition::IfMatch(etag) => Some(Some(etag.to_owned())),
            Condition::Always => None,
        };
        let leases = expected.is_some().then(|| String::from_utf8_lossy(&body).contains("\"leased\":true"));
        let (uri, expected) = (uri.clone(), expected.filter(|_| self.sabotage != Some(Sabotage::Swap)));
        let etag = self.call("put", move |world| {
            limit(uri.key.len() <= 1024, "key length")?;
            if expected.as_ref().is_some_and(|expected| *expected != world.version(&uri).map(|version| version.etag)) {
                return Err(Error::new(Fault::Changed, "412"));
            }
            Ok(world.write(&uri, body.clone()))
        });
        let etag = etag.await?;
        leases.into_iter().for_each(|leases| self.last_seen.lock().1 = leases);
        Ok(etag)
    }

    async fn delete(&self, bucket: &str, keys: &[String]) -> Result<()> {
        let uris: Vec<Uri> = keys.iter().map(|key| Uri::new(bucket, key)).collect();
        self.call("delete", move |world| {
            limit((1..=MAX_DELETES_PER_CALL).contains(&uris.len()), "1,000 keys a call")?;
            uris.iter().for_each(|uri| drop(world.objects.remove(uri)));
            Ok(())
        })
        .await
    }

    async fn list(&self, prefix: &Uri, token: Option<String>) -> Result<Page<Object>> {
        let prefix = prefix.clone();
        self.call("list", move |world| {
            let listed = world.objects.iter().filter(|(uri, _)| uri.below(&prefix).is_some());
            Ok(page(
                listed.map(|(uri, (_, version))| Object { uri: uri.clone(), version: version.clone() }).collect(),
                token.clone(),
                1000,
            ))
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

    async fn complete_upload(&self, uri: &Uri, upload: &str, parts: &[PartReceipt]) -> Result<String> {
        let (uri, upload, numbers) =
            (uri.clone(), upload.to_owned(), parts.iter().map(|part| part.number).collect::<Vec<_>>());
        self.call("complete_upload", move |world| {
            let stored = world.uploads.get(&upload).ok_or(Error::service("NoSuchUpload"))?;
            let parts: Vec<Bytes> = numbers.iter().map(|number| stored[number].clone()).collect();
            limit(
                numbers.is_sorted() && parts.iter().rev().skip(1).all(|part| part.len() >= MIN_PART_BYTES),
                "5 MiB parts, in order",
            )?;
            world.uploads.remove(&upload);
            Ok(world.write(&uri, parts.concat().into()))
        })
        .await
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

    async fn ensure_database(&self, name: &str) -> Result<bool> {
        let databases = &mut self.world.lock().databases;
        databases.push(name.to_owned());
        Ok(databases.iter().filter(|known| *known == name).count() == 1)
    }

    async fn create_table(&self, table: &Definition) -> Result<bool> {
        let tables = &mut self.world.lock().tables;
        Ok(!tables.contains_key(&table.name) && tables.insert(table.name.clone(), table.clone()).is_none())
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

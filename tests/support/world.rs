//! The state of S3 and Glue in memory, with their real limits and paging.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    error::{Error, Result},
    store::*,
    table::{DatabaseSettings, Definition, TableName, Uri},
};

pub struct World {
    pub objects: BTreeMap<Uri, (Bytes, Version)>,
    pub uploads: BTreeMap<String, BTreeMap<usize, Bytes>>,
    pub tables: BTreeMap<TableName, Definition>,
    pub partitions: BTreeMap<(TableName, Vec<String>), CatalogPartition>,
    pub databases: BTreeMap<String, DatabaseSettings>,
    /// Every call that took effect.
    pub calls: Vec<&'static str>,
    /// Codes with which the next partitions fail, inside a successful answer.
    pub partition_failures: Vec<&'static str>,
    /// How many more downloads of a source break halfway.
    pub broken_downloads: usize,
    /// The next download of a source has the lowest bit of this byte flipped.
    pub damage: Option<usize>,
    pub min_part_bytes: usize,
    born: Instant,
}

pub type Shared = Arc<Mutex<World>>;

impl World {
    pub fn shared() -> Shared {
        Arc::new(Mutex::new(Self {
            objects: BTreeMap::new(),
            uploads: BTreeMap::new(),
            tables: BTreeMap::new(),
            partitions: BTreeMap::new(),
            databases: BTreeMap::new(),
            calls: Vec::new(),
            partition_failures: Vec::new(),
            broken_downloads: 0,
            damage: None,
            min_part_bytes: MIN_PART_BYTES,
            born: Instant::now(),
        }))
    }

    pub fn now(&self) -> jiff::Timestamp {
        jiff::Timestamp::from_second(1_700_000_000 + self.born.elapsed().as_secs() as i64).unwrap()
    }

    pub fn write(&mut self, uri: &Uri, body: Bytes) -> String {
        let etag =
            format!("{:016x}", std::hash::BuildHasher::hash_one(&foldhash::quality::FixedState::default(), &body));
        let modified = self.now();
        self.objects
            .insert(uri.clone(), (body.clone(), Version { etag: etag.clone(), modified, size: body.len() as u64 }));
        etag
    }

    pub fn version(&self, uri: &Uri) -> Option<Version> {
        self.objects.get(uri).map(|(_, version)| version.clone())
    }

    pub fn write_partitions(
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

pub fn limit(is_within: bool, what: &str) -> Result<()> {
    if is_within { Ok(()) } else { Err(Error::service(format!("past the service's limit: {what}"))) }
}

pub fn page<T>(all: Vec<T>, token: Option<String>, size: usize) -> Page<T> {
    let start = token.map_or(0, |token| token.parse().unwrap());
    let next = (start + size < all.len()).then(|| (start + size).to_string());
    Page { items: all.into_iter().skip(start).take(size).collect(), next }
}

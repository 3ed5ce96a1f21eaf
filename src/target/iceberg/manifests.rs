//! Reads and writes the lists of a snapshot's files. They are made in memory, and uploaded by the caller.

use std::{
    cell::RefCell,
    collections::VecDeque,
    sync::{Arc, Once},
};

use apache_avro::{AvroResult, validator};
use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use iceberg::{
    io::FileIO,
    spec::{
        DataFile, FormatVersion, Manifest, ManifestContentType, ManifestFile, ManifestList, ManifestListWriter,
        ManifestWriter, ManifestWriterBuilder, PartitionSpec, SchemaRef, Snapshot, TableMetadata,
    },
};

use super::{metadata::read_file, transforms};
use crate::{
    error::{Error, Result},
    partition::Partition,
    store::Store,
    table::{
        Uri,
        iceberg::{REWRITE_ALL, check_decimal_partitions, is_avro_name},
    },
};

const CONCURRENT_READS: usize = 8;
const KEPT_MANIFESTS: usize = 24;
const MAX_KEPT_BYTES: usize = 16 << 10;

/// Iceberg's Java library writes a Japanese partition field's name as it is, which Avro's own rule forbids.
fn allow_any_field_name() {
    struct AnyName;
    impl validator::RecordFieldNameValidator for AnyName {
        fn validate(&self, _: &str) -> AvroResult<()> {
            Ok(())
        }
    }
    static ONCE: Once = Once::new();
    ONCE.call_once(|| drop(validator::set_record_field_name_validator(Box::new(AnyName))));
}

/// What the files of one manifest share.
#[derive(Clone, PartialEq)]
pub struct Kind {
    pub content: ManifestContentType,
    pub schema: SchemaRef,
    pub spec: PartitionSpec,
}

/// A live file.
#[derive(Clone)]
pub struct Entry {
    pub file: DataFile,
    pub snapshot_id: i64,
    /// Decides which deletes apply. Compaction may keep it.
    pub data_sequence: i64,
    /// That of the commit which added the file.
    pub file_sequence: i64,
}

pub struct Listed {
    pub manifest: ManifestFile,
    pub kind: Kind,
    pub entries: Vec<Entry>,
}

impl Kind {
    pub fn partition_of(&self, file: &DataFile) -> Result<Partition> {
        Ok(transforms::name(&self.spec, &self.spec.partition_type(&self.schema)?, file.partition()))
    }
}

pub async fn of_current_snapshot(store: &dyn Store, metadata: &TableMetadata) -> Result<Vec<ManifestFile>> {
    allow_any_field_name();
    let Some(snapshot) = metadata.current_snapshot() else { return Ok(Vec::new()) };
    let list = ManifestList::parse_with_version(&read_file(store, snapshot.manifest_list()).await?, FormatVersion::V2)?;
    Ok(list
        .consume_entries()
        .into_iter()
        .filter(|manifest| manifest.has_added_files() || manifest.has_existing_files())
        .collect())
}

/// In order, and a few at a time.
pub fn read_each<'a>(
    store: &'a dyn Store,
    manifests: impl Iterator<Item = &'a ManifestFile>,
) -> impl Stream<Item = Result<Listed>> {
    stream::iter(manifests).map(move |manifest| read(store, manifest)).buffered(CONCURRENT_READS)
}

async fn read(store: &dyn Store, manifest: &ManifestFile) -> Result<Listed> {
    let (entries, metadata) = parse(read_file(store, &manifest.manifest_path).await?)?.into_parts();
    // Its values would be read as NULL, and written back so.
    if let Some(field) = metadata.partition_spec.fields().iter().find(|field| !is_avro_name(&field.name)) {
        return Err(Error::usage(format!(
            "the table has files partitioned by {:?}, a name that cannot be read; {REWRITE_ALL}",
            field.name
        )));
    }
    let live = entries.into_iter().filter(|entry| entry.is_alive()).map(Arc::unwrap_or_clone).map(|entry| Entry {
        snapshot_id: entry.snapshot_id.unwrap_or(manifest.added_snapshot_id),
        data_sequence: entry.sequence_number.unwrap_or(manifest.sequence_number),
        file_sequence: entry.file_sequence_number.unwrap_or(manifest.sequence_number),
        file: entry.data_file,
    });
    let kind = Kind { content: manifest.content, schema: metadata.schema, spec: metadata.partition_spec };
    Ok(Listed { manifest: manifest.clone(), kind, entries: live.collect() })
}

/// A small manifest takes far longer to parse than its entries do, for its schema, and one load reads it several times.
fn parse(bytes: Bytes) -> Result<Manifest> {
    thread_local! {
        static RECENT: RefCell<VecDeque<(Bytes, Manifest)>> = RefCell::default();
    }
    RECENT.with_borrow_mut(|recent| {
        if let Some((_, manifest)) = recent.iter().find(|(known, _)| *known == bytes) {
            return Ok(manifest.clone());
        }
        let manifest = Manifest::parse_avro(&bytes)?;
        if bytes.len() <= MAX_KEPT_BYTES {
            recent.push_front((bytes, manifest.clone()));
            recent.truncate(KEPT_MANIFESTS);
        }
        Ok(manifest)
    })
}

/// One manifest of a new snapshot.
pub struct Draft {
    uri: Uri,
    memory: FileIO,
    writer: ManifestWriter,
}

impl Draft {
    pub fn new(uri: Uri, kind: &Kind, snapshot_id: i64) -> Result<Self> {
        allow_any_field_name();
        // Today's spec has been checked already.
        check_decimal_partitions(&kind.spec, &kind.schema).map_err(|_| {
            Error::usage(format!(
                "the table has files of an earlier partition spec, with two decimals of one type; {REWRITE_ALL}"
            ))
        })?;
        let memory = FileIO::new_with_memory();
        let builder = ManifestWriterBuilder::new(
            memory.new_output(uri.to_string())?,
            Some(snapshot_id),
            Arc::clone(&kind.schema),
            kind.spec.clone(),
        );
        let writer = if kind.content == ManifestContentType::Data {
            builder.build_v2_data()
        } else {
            builder.build_v2_deletes()
        };
        Ok(Self { uri, memory, writer })
    }

    /// It inherits the snapshot's sequence number.
    pub fn add(&mut self, file: DataFile) -> Result<()> {
        Ok(self.writer.add_file(file, -1)?)
    }

    pub fn keep(&mut self, entry: Entry) -> Result<()> {
        Ok(self.writer.add_existing_file(
            entry.file,
            entry.snapshot_id,
            entry.data_sequence,
            Some(entry.file_sequence),
        )?)
    }

    pub fn remove(&mut self, entry: Entry) -> Result<()> {
        Ok(self.writer.add_delete_file(entry.file, entry.data_sequence, Some(entry.file_sequence))?)
    }

    pub async fn finish(self) -> Result<(ManifestFile, Uri, Bytes)> {
        let manifest = self.writer.write_manifest_file().await?;
        let bytes = self.memory.new_input(self.uri.to_string())?.read().await?;
        Ok((manifest, self.uri, bytes))
    }
}

pub async fn write_list(snapshot: &Snapshot, manifests: Vec<ManifestFile>) -> Result<Bytes> {
    let memory = FileIO::new_with_memory();
    let output = memory.new_output(snapshot.manifest_list())?.writer().await?;
    let mut writer = ManifestListWriter::v2(
        output,
        snapshot.snapshot_id(),
        snapshot.parent_snapshot_id(),
        snapshot.sequence_number(),
    );
    writer.add_manifests(manifests.into_iter())?;
    writer.close().await?;
    Ok(memory.new_input(snapshot.manifest_list())?.read().await?)
}

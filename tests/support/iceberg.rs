//! Another engine on the Iceberg table in memory: it reads the rows, and compacts them. It shares no code with ours.

use std::{
    any::Any,
    cell::RefCell,
    collections::{HashSet, VecDeque},
    sync::Arc,
};

use arrow::{
    array::{AsArray, BooleanArray, RecordBatch},
    compute::filter_record_batch,
    datatypes::Int64Type,
};
use bytes::Bytes;
use iceberg::{
    io::FileIO,
    spec::{
        self, DataContentType, DataFile, DataFileBuilder, DataFileFormat, FormatVersion, Manifest, ManifestList,
        ManifestListWriter, ManifestWriterBuilder, Operation, Struct, Summary, TableMetadata,
    },
};
use parquet::arrow::{ArrowWriter, arrow_reader::ParquetRecordBatchReaderBuilder};

use super::{
    NULL,
    lake::name,
    world::{Shared, World},
};
use crate::values::show;

pub const POINTER: &str = "metadata_location";

pub struct Snapshot {
    pub pointer: String,
    pub metadata: TableMetadata,
    pub manifest_count: usize,
    /// The live rows, with their partitions.
    batches: Vec<(Struct, RecordBatch)>,
}

fn read(world: &World, path: &str) -> Bytes {
    world.objects.get(&path.parse().unwrap()).unwrap_or_else(|| panic!("{path} is missing")).0.clone()
}

/// The simulation meets the same few files again and again.
fn parsed<T: Clone + 'static>(world: &World, path: &str, parse: impl FnOnce(Bytes) -> T) -> T {
    thread_local! {
        static RECENT: RefCell<VecDeque<(Bytes, Box<dyn Any>)>> = RefCell::default();
    }
    let bytes = read(world, path);
    RECENT.with_borrow_mut(|recent| {
        if let Some((_, known)) = recent.iter().find(|(known, _)| *known == bytes) {
            return known.downcast_ref::<T>().unwrap().clone();
        }
        let value = parse(bytes.clone());
        recent.push_front((bytes, Box::new(value.clone())));
        recent.truncate(128);
        value
    })
}

fn batches(world: &World, file: &DataFile) -> Vec<RecordBatch> {
    parsed(world, file.file_path(), |bytes| {
        let reader = ParquetRecordBatchReaderBuilder::try_new(bytes).unwrap();
        reader.with_batch_size(1 << 20).build().unwrap().map(Result::unwrap).collect()
    })
}

impl Snapshot {
    pub fn current(world: &World) -> Self {
        let pointer = world.tables[&name()].parameter(POINTER).unwrap().to_owned();
        let metadata: TableMetadata = parsed(world, &pointer, |bytes| serde_json::from_slice(&bytes).unwrap());
        let list = metadata.current_snapshot().map(|snapshot| {
            parsed(world, snapshot.manifest_list(), |bytes| {
                ManifestList::parse_with_version(&bytes, FormatVersion::V2).unwrap()
            })
        });
        let manifests = list
            .iter()
            .flat_map(ManifestList::entries)
            .map(|listed| parsed(world, &listed.manifest_path, |bytes| Manifest::parse_avro(&bytes).unwrap()));
        let entries: Vec<_> =
            manifests.flat_map(|manifest| manifest.into_parts().0).filter(|entry| entry.is_alive()).collect();
        let of_kind =
            |kind| entries.iter().map(|entry| entry.data_file()).filter(move |file| file.content_type() == kind);

        let mut deleted = HashSet::new();
        for batch in of_kind(DataContentType::PositionDeletes).flat_map(|file| batches(world, file)) {
            let paths = batch.column(0).as_string::<i32>().iter().map(|path| path.unwrap().to_owned());
            deleted.extend(paths.zip(batch.column(1).as_primitive::<Int64Type>().values().iter().copied()));
        }
        let mut live = Vec::new();
        for file in of_kind(DataContentType::Data) {
            for batch in batches(world, file) {
                let is_live: BooleanArray = (0..batch.num_rows() as i64)
                    .map(|row| Some(!deleted.contains(&(file.file_path().to_owned(), row))))
                    .collect();
                live.push((file.partition().clone(), filter_record_batch(&batch, &is_live).unwrap()));
            }
        }
        Self { pointer, metadata, manifest_count: list.map_or(0, |list| list.entries().len()), batches: live }
    }

    /// Sorted, each as `a|b,p` like a Hive table's. The first column, which is the path, is left out.
    pub fn rows(&self) -> Vec<String> {
        let mut rows = Vec::from_iter(
            self.batches.iter().flat_map(|(_, batch)| (0..batch.num_rows()).map(|row| spell(batch, row))),
        );
        rows.sort();
        rows
    }

    /// Keeps the rows that `is_kept` picks, as `rows` spells them. Compacting that is another engine's `DELETE`.
    pub fn keeping(mut self, is_kept: impl Fn(&str) -> bool) -> Self {
        for (_, batch) in &mut self.batches {
            let kept: BooleanArray = (0..batch.num_rows()).map(|row| Some(is_kept(&spell(batch, row)))).collect();
            *batch = filter_record_batch(batch, &kept).unwrap();
        }
        self
    }

    /// Compacting that gives rows which no source owns.
    pub fn without_paths(mut self) -> Self {
        for (_, batch) in &mut self.batches {
            let mut columns = batch.columns().to_vec();
            columns[0] = arrow::array::new_null_array(columns[0].data_type(), batch.num_rows());
            *batch = RecordBatch::try_new(batch.schema(), columns).unwrap();
        }
        self
    }

    /// Rewrites these rows as a file for each partition, and expires some older snapshots. False if the table has changed.
    pub async fn compact(self, world: &Shared) -> bool {
        let id = self.metadata.next_sequence_number() << 32 | i64::from(fastrand::u32(..));
        let path = |name: &str| format!("s3://lake/t/rival/{id}-{name}");
        let put = |path: &str, bytes: Bytes| drop(world.lock().write(&path.parse().unwrap(), bytes));
        let memory = FileIO::new_with_memory();
        let (schema, partition_spec) =
            (Arc::clone(self.metadata.current_schema()), self.metadata.default_partition_spec().as_ref().clone());
        let mut manifest =
            ManifestWriterBuilder::new(memory.new_output(path("m.avro")).unwrap(), Some(id), schema, partition_spec)
                .build_v2_data();
        let mut left = self.batches;
        while let Some((partition, first)) = left.first().cloned() {
            let mut writer = ArrowWriter::try_new(Vec::new(), first.schema(), None).unwrap();
            let mut rows = 0;
            for (_, batch) in left.extract_if(.., |(other, _)| *other == partition) {
                writer.write(&batch).unwrap();
                rows += batch.num_rows() as u64;
            }
            // Named as awswrangler and others name theirs, and as ours look.
            let (file_path, bytes) = (path(&format!("part-{:032x}.parquet", left.len())), writer.into_inner().unwrap());
            let mut file = DataFileBuilder::default();
            file.content(DataContentType::Data)
                .file_path(file_path.clone())
                .file_format(DataFileFormat::Parquet)
                .partition(partition)
                .record_count(rows)
                .file_size_in_bytes(bytes.len() as u64);
            if rows > 0 {
                manifest.add_file(file.build().unwrap(), -1).unwrap();
                put(&file_path, bytes.into());
            }
        }
        let (sequence, parent) = (self.metadata.next_sequence_number(), self.metadata.current_snapshot_id());
        let mut list = ManifestListWriter::v2(
            memory.new_output(path("list.avro")).unwrap().writer().await.unwrap(),
            id,
            parent,
            sequence,
        );
        list.add_manifests([manifest.write_manifest_file().await.unwrap()].into_iter()).unwrap();
        list.close().await.unwrap();
        for name in ["m.avro", "list.avro"] {
            put(&path(name), memory.new_input(path(name)).unwrap().read().await.unwrap());
        }
        let snapshot = spec::Snapshot::builder()
            .with_snapshot_id(id)
            .with_parent_snapshot_id(parent)
            .with_sequence_number(sequence)
            .with_timestamp_ms(jiff::Timestamp::now().as_millisecond())
            .with_manifest_list(path("list.avro"))
            .with_summary(Summary { operation: Operation::Replace, additional_properties: Default::default() })
            .build();
        let expired: Vec<i64> = self
            .metadata
            .snapshots()
            .map(|snapshot| snapshot.snapshot_id())
            .filter(|_| fastrand::u8(..4) == 0)
            .collect();
        let next = self
            .metadata
            .into_builder(Some(self.pointer.clone()))
            .set_branch_snapshot(snapshot, spec::MAIN_BRANCH)
            .unwrap()
            .remove_snapshots(&expired)
            .build()
            .unwrap();
        put(&path("metadata.json"), serde_json::to_vec(&next.metadata).unwrap().into());
        let mut world = world.lock();
        let table = world.tables.get_mut(&name()).unwrap();
        let is_current = table.parameter(POINTER) == Some(&self.pointer);
        if is_current {
            table.set(POINTER, &path("metadata.json"));
        }
        is_current
    }
}

fn spell(batch: &RecordBatch, row: usize) -> String {
    let mut cells = Vec::from_iter(batch.columns()[1..].iter().map(|array| show(array, row).unwrap_or(NULL.into())));
    let last = cells.pop().unwrap();
    format!("{},{last}", cells.join("|"))
}

/// As `rollback_to_snapshot` does: the later snapshots stay in the metadata.
pub fn roll_back(world: &Shared, snapshot_id: i64) {
    let world = &mut *world.lock();
    let Snapshot { pointer, metadata, .. } = Snapshot::current(world);
    let main = spec::SnapshotReference::new(snapshot_id, spec::SnapshotRetention::branch(None, None, None));
    let next = metadata.into_builder(Some(pointer.clone())).set_ref(spec::MAIN_BRANCH, main).unwrap().build().unwrap();
    let path = format!("{pointer}.rolled-back.metadata.json");
    world.write(&path.parse().unwrap(), serde_json::to_vec(&next.metadata).unwrap().into());
    world.tables.get_mut(&name()).unwrap().set(POINTER, &path);
}

pub async fn compact(world: &Shared) {
    let snapshot = Snapshot::current(&world.lock());
    assert!(snapshot.compact(world).await);
}

/// Queries the table whenever it has a new snapshot.
#[derive(Default)]
pub struct Reader {
    pointer: Option<String>,
    seen: Vec<Vec<String>>,
}

impl Reader {
    pub fn look(&mut self, world: &World) {
        let pointer = world.tables[&name()].parameter(POINTER);
        if pointer != self.pointer.as_deref() {
            self.pointer = pointer.map(str::to_owned);
            self.seen.push(Snapshot::current(world).rows());
        }
    }

    /// The rows of each snapshot since it was last asked.
    pub fn take(&mut self, world: &World) -> Vec<Vec<String>> {
        self.look(world);
        std::mem::take(&mut self.seen)
    }
}

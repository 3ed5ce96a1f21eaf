//! Counts the rows that each source has in the table. A file is read only if its entry does not tell.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
};

use arrow::{
    array::{ArrayRef, BooleanArray},
    compute::filter,
};
use futures::{StreamExt, TryStreamExt, stream};
use iceberg::spec::{ManifestContentType, TableMetadata};
use jiff::Timestamp;

use super::{
    committer::Committer,
    deletes::Deletes,
    equality::EqualityDeletes,
    manifests::{self, Entry, Kind, Listed},
    matcher::{each_run, partition_under, path_column, sole_path, wanted},
};
use crate::{
    error::{Error, Fault, Result},
    partition::Partition,
    store::list_all,
    table::Uri,
    target::{
        RowCounts,
        holding::{Extent, Holding},
        interface::{Visitor, Within},
        naming,
        scan::Scan,
    },
};

const CONCURRENT_FILES: usize = 4;
/// The name of the rows whose path is NULL, or no object's.
const NO_SOURCE: &str = "rows-of-no-source";

pub async fn count(table: &Committer<'_>, metadata: &TableMetadata, within: Within<'_>) -> Result<Vec<Holding>> {
    let all = manifests::of_current_snapshot(table.store, metadata).await?;
    let (mut partitions, mut stored, mut known) = (None, None, RowCounts::default());
    match within {
        Within::Table => {}
        Within::TableAsStored(cache) => {
            known = cache.take();
            stored = Some(
                list_all(table.store, &table.layout.data_folder).await?.into_iter().map(|object| object.uri).collect(),
            )
        }
        Within::Partitions(wanted) => partitions = Some(wanted),
    }
    let deletes = Deletes::read(table.store, &all).await?;
    let census = Census {
        table,
        metadata,
        partitions,
        stored,
        equality_deletes: EqualityDeletes::read(table.store, table.recipe, table.layout, &deletes).await?,
        deletes,
        known,
        read: RefCell::default(),
        counted: RefCell::default(),
    };
    let count_all = async |listed: Listed| {
        stream::iter(&listed.entries)
            .map(|entry| census.count(&listed.kind, entry))
            .buffered(CONCURRENT_FILES)
            .try_collect()
            .await
    };
    let data = all.iter().filter(|manifest| manifest.content == ManifestContentType::Data);
    manifests::read_each(table.store, data).try_for_each_concurrent(CONCURRENT_FILES, count_all).await?;
    if let Within::TableAsStored(cache) = within {
        cache.swap(&census.read);
    }
    let holding = |(key, (count, commit, modified))| Holding::new(key, modified, Extent::Rows { count, commit });
    Ok(census.counted.into_inner().into_iter().map(holding).collect())
}

/// Reads `columns` of every row that is not deleted.
pub async fn scan(
    table: &Committer<'_>,
    metadata: &TableMetadata,
    columns: &[usize],
    visit: Visitor<'_>,
) -> Result<()> {
    let Committer { recipe, layout, store, .. } = *table;
    let all = manifests::of_current_snapshot(store, metadata).await?;
    let deletes = Deletes::read(store, &all).await?;
    let equality_deletes = EqualityDeletes::read(store, recipe, layout, &deletes).await?;
    let of_columns = columns.iter().map(|column| wanted(recipe, layout, *column));
    let (wanted, visit) =
        (Vec::from_iter([path_column(recipe, layout)].into_iter().chain(of_columns)), RefCell::new(visit));
    let scan_file = async |kind: &Kind, entry: &Entry| {
        let deleted = &deletes.deleted_rows(store, kind, entry).await?
            | &equality_deletes.deleted_rows(store, kind, entry).await?;
        let partition = partition_under(layout, kind, &entry.file)?;
        let visit_live = |first: usize, columns: &[ArrayRef]| {
            let is_live = BooleanArray::from_iter(
                (first..first + columns[0].len()).map(|row| row < deleted.len() && !deleted.value(row)),
            );
            let live = columns.iter().map(|column| filter(column, &is_live)).collect::<Result<Vec<_>, _>>()?;
            let mut runs = Vec::new();
            each_run(&live[0], |path, rows| runs.push((naming::output_key(recipe, &partition, &name_of(path)), rows)))?;
            runs.into_iter().try_for_each(|(key, rows)| {
                visit.borrow_mut()(
                    &key,
                    &Vec::from_iter(live[1..].iter().map(|column| column.slice(rows.start, rows.len()))),
                )
            })
        };
        Scan::open(store, &kind.spec, &entry.file).await?.each(&wanted, visit_live).await
    };
    let scan_all = async |listed: Listed| {
        stream::iter(&listed.entries)
            .map(|entry| scan_file(&listed.kind, entry))
            .buffered(CONCURRENT_FILES)
            .try_collect()
            .await
    };
    let data = all.iter().filter(|manifest| manifest.content == ManifestContentType::Data);
    manifests::read_each(store, data).try_for_each_concurrent(CONCURRENT_FILES, scan_all).await
}

struct Census<'a> {
    table: &'a Committer<'a>,
    metadata: &'a TableMetadata,
    partitions: Option<&'a BTreeSet<Partition>>,
    /// The objects in the data folder, if it was listed.
    stored: Option<BTreeSet<Uri>>,
    deletes: Deletes,
    equality_deletes: EqualityDeletes,
    known: RowCounts,
    /// Of the files that are in the table now.
    read: RefCell<RowCounts>,
    /// By output's key: its rows, and the number and the time of their newest commit.
    counted: RefCell<BTreeMap<String, (u64, i64, Timestamp)>>,
}

impl Census<'_> {
    async fn count(&self, kind: &Kind, entry: &Entry) -> Result<()> {
        let Committer { recipe, layout, .. } = *self.table;
        let partition = partition_under(layout, kind, &entry.file)?;
        if self.partitions.is_some_and(|wanted| !wanted.contains(&partition)) {
            return Ok(());
        } else if self.is_stored(entry) == Some(false) {
            return pass_over_lost(entry);
        }
        let rows = self.rows_by_source(kind, entry).await?;
        let mut counted = self.counted.borrow_mut();
        for (name, rows) in rows.into_iter().filter(|(_, rows)| *rows > 0) {
            let key = naming::output_key(recipe, &partition, &name);
            let (count, commit, modified) = counted.entry(key).or_insert((0, i64::MIN, Timestamp::MIN));
            *count += rows;
            *commit = entry.file_sequence.max(*commit);
            *modified = self.time_of(entry).max(*modified);
        }
        Ok(())
    }

    async fn rows_by_source(&self, kind: &Kind, entry: &Entry) -> Result<BTreeMap<String, u64>> {
        let files = || [entry].into_iter().chain(self.deletes.applying_to(kind, entry));
        // Only reading tells what equality deletes remove, or that a file which was not listed is missing.
        if !self.equality_deletes.is_empty() || files().any(|file| self.is_stored(file) == Some(false)) {
            return self.read_rows(kind, entry).await;
        }
        let path = sole_path(&entry.file, &path_column(self.table.recipe, self.table.layout));
        if let Some((path, deleted)) = path.zip(self.deletes.count_by_entries(kind, entry)) {
            return Ok([(name_of(Some(path)), entry.file.record_count().saturating_sub(deleted))].into());
        }
        let stamp = naming::path_hash(&Vec::from_iter(files().map(|file| file.file.file_path())).join(" "));
        let rows = match self.known.files.get(&stamp) {
            Some(rows) => rows.clone(),
            None => self.read_rows(kind, entry).await?,
        };
        if files().all(|file| self.is_stored(file) == Some(true)) {
            self.read.borrow_mut().files.insert(stamp, rows.clone());
        }
        Ok(rows)
    }

    async fn read_rows(&self, kind: &Kind, entry: &Entry) -> Result<BTreeMap<String, u64>> {
        let Committer { recipe, layout, store, .. } = *self.table;
        let deleted = &self.deletes.deleted_rows(store, kind, entry).await?
            | &self.equality_deletes.deleted_rows(store, kind, entry).await?;
        let path_column = path_column(recipe, layout);
        if let Some(path) = sole_path(&entry.file, &path_column) {
            return Ok([(name_of(Some(path)), (deleted.len() - deleted.count_set_bits()) as u64)].into());
        }
        let mut rows_by_path: BTreeMap<Option<String>, u64> = BTreeMap::new();
        let count = |first: usize, columns: &[ArrayRef]| {
            each_run(&columns[0], |path, rows| {
                let live = rows.filter(|row| first + row < deleted.len() && !deleted.value(first + row)).count();
                *rows_by_path.entry(path.map(str::to_owned)).or_default() += live as u64;
            })
        };
        match Scan::open(store, &kind.spec, &entry.file).await {
            Err(error) if error.fault == Fault::Changed => pass_over_lost(entry)?,
            scan => scan?.each(&[path_column], count).await?,
        }
        let mut rows = BTreeMap::new();
        rows_by_path.into_iter().for_each(|(path, live)| *rows.entry(name_of(path.as_deref())).or_default() += live);
        Ok(rows)
    }

    /// `None` unless it lies in a folder that was listed.
    fn is_stored(&self, entry: &Entry) -> Option<bool> {
        let (stored, uri) = (self.stored.as_ref()?, entry.file.file_path().parse::<Uri>().ok()?);
        uri.below(&self.table.layout.data_folder).map(|_| stored.contains(&uri))
    }

    /// A file whose snapshot has expired is no newer than the oldest that is left.
    fn time_of(&self, entry: &Entry) -> Timestamp {
        let snapshot = self.metadata.snapshot_by_id(entry.snapshot_id).map(|snapshot| snapshot.timestamp_ms());
        let millis = snapshot.or(self.metadata.history().first().map(|oldest| oldest.timestamp_ms));
        Timestamp::from_second(millis.unwrap_or(0) / 1000).unwrap_or_default()
    }
}

/// That of the outputs of the source with this path.
fn name_of(path: Option<&str>) -> String {
    let source = path.and_then(|path| path.parse::<Uri>().ok().filter(|source| source.to_string() == path));
    source.map_or(NO_SOURCE.to_owned(), |source| naming::file_name(&source))
}

/// A file that was deleted, as a lifecycle rule can do, holds no rows. Only one of ours can be loaded again.
fn pass_over_lost(entry: &Entry) -> Result<()> {
    match entry.file.file_path() {
        path if naming::parse_file_name(path).is_some() => Ok(()),
        path => Err(Error::service(format!("the table lists {path}, which is missing; restore that object"))),
    }
}

//! Counts the rows that each source has in the table. A file is read only if its entry does not tell.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
};

use arrow::array::ArrayRef;
use futures::{StreamExt, TryStreamExt, stream};
use iceberg::spec::{ManifestContentType, TableMetadata};
use jiff::Timestamp;

use super::{
    committer::{Committer, table_changed},
    deletes::Deletes,
    equality::EqualityDeletes,
    manifests::{self, Entry, Kind, Listed},
    matcher::{each_run, partition_under, path_column, sole_path},
    scan::Scan,
};
use crate::{
    error::{Error, Fault, Result},
    partition::Partition,
    store::list_all,
    table::Uri,
    target::{
        holding::{Extent, Holding},
        interface::Within,
        naming,
    },
};

const CONCURRENT_FILES: usize = 4;
/// The name of the rows whose path is NULL, or no object's.
const NO_SOURCE: &str = "rows-of-no-source";

pub async fn count(table: &Committer<'_>, within: Within<'_>) -> Result<Vec<Holding>> {
    let metadata = &*table.current().await?.ok_or_else(table_changed)?.metadata;
    let all = manifests::of_current_snapshot(table.store, metadata).await?;
    let (mut partitions, mut stored) = (None, None);
    match within {
        Within::Table => {}
        Within::TableAsStored => {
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
    let holding = |(key, (count, commit, modified))| Holding::new(key, modified, Extent::Rows { count, commit });
    Ok(census.counted.into_inner().into_iter().map(holding).collect())
}

struct Census<'a> {
    table: &'a Committer<'a>,
    metadata: &'a TableMetadata,
    partitions: Option<&'a BTreeSet<Partition>>,
    /// The objects in the data folder, if it was listed.
    stored: Option<BTreeSet<Uri>>,
    deletes: Deletes,
    equality_deletes: EqualityDeletes,
    /// By output's key: its rows, and the number and the time of their newest commit.
    counted: RefCell<BTreeMap<String, (u64, i64, Timestamp)>>,
}

impl Census<'_> {
    async fn count(&self, kind: &Kind, entry: &Entry) -> Result<()> {
        let Committer { recipe, layout, store, .. } = *self.table;
        let partition = partition_under(layout, kind, &entry.file)?;
        if self.partitions.is_some_and(|wanted| !wanted.contains(&partition)) {
            return Ok(());
        } else if self.is_unlisted(entry) {
            return pass_over_lost(entry);
        }
        let deleted_rows = async || {
            let by_position = self.deletes.deleted_rows(store, kind, entry).await?;
            Ok::<_, Error>(&by_position | &self.equality_deletes.deleted_rows(store, kind, entry).await?)
        };
        let path_column = path_column(recipe, layout);
        let mut rows_by_path: BTreeMap<Option<String>, usize> = BTreeMap::new();
        if let Some(path) = sole_path(&entry.file, &path_column) {
            let entries_tell = self.equality_deletes.is_empty()
                && !self.deletes.applying_to(kind, entry).any(|delete| self.is_unlisted(delete));
            let deleted = match self.deletes.count_by_entries(kind, entry).filter(|_| entries_tell) {
                Some(deleted) => deleted as usize,
                None => deleted_rows().await?.count_set_bits(),
            };
            rows_by_path.insert(Some(path.to_owned()), (entry.file.record_count() as usize).saturating_sub(deleted));
        } else {
            let deleted = deleted_rows().await?;
            let count = |first: usize, columns: &[ArrayRef]| {
                each_run(&columns[0], |path, rows| {
                    let live = rows.filter(|row| first + row < deleted.len() && !deleted.value(first + row)).count();
                    *rows_by_path.entry(path.map(str::to_owned)).or_default() += live;
                })
            };
            match Scan::open(store, &kind.spec, &entry.file).await {
                Err(error) if error.fault == Fault::Changed => return pass_over_lost(entry),
                scan => scan?.each(&[path_column], count).await?,
            }
        }

        let mut counted = self.counted.borrow_mut();
        for (path, rows) in rows_by_path.into_iter().filter(|(_, rows)| *rows > 0) {
            let source = path.as_ref().and_then(|path| path.parse().ok());
            let source = source.filter(|source: &Uri| Some(source.to_string()) == path);
            let name = source.map_or(NO_SOURCE.to_owned(), |source| naming::file_name(&source));
            let key = naming::output_key(recipe, &partition, &name);
            let (count, commit, modified) = counted.entry(key).or_insert((0, i64::MIN, Timestamp::MIN));
            *count += rows as u64;
            *commit = entry.file_sequence.max(*commit);
            *modified = self.time_of(entry).max(*modified);
        }
        Ok(())
    }

    fn is_unlisted(&self, entry: &Entry) -> bool {
        let uri = entry.file.file_path().parse::<Uri>().ok();
        let uri = uri.filter(|uri| uri.below(&self.table.layout.data_folder).is_some());
        self.stored.as_ref().zip(uri).is_some_and(|(stored, uri)| !stored.contains(&uri))
    }

    /// A file whose snapshot has expired is no newer than the oldest that is left.
    fn time_of(&self, entry: &Entry) -> Timestamp {
        let snapshot = self.metadata.snapshot_by_id(entry.snapshot_id).map(|snapshot| snapshot.timestamp_ms());
        let millis = snapshot.or(self.metadata.history().first().map(|oldest| oldest.timestamp_ms));
        Timestamp::from_second(millis.unwrap_or(0) / 1000).unwrap_or_default()
    }
}

/// A file that was deleted, as a lifecycle rule can do, holds no rows. Only one of ours can be loaded again.
fn pass_over_lost(entry: &Entry) -> Result<()> {
    match entry.file.file_path() {
        path if naming::parse_file_name(path).is_some() => Ok(()),
        path => Err(Error::service(format!("the table lists {path}, which is missing; restore that object"))),
    }
}

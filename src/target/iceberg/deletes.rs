//! Position deletes: which rows of a data file are already gone, and a file that removes more.

use std::{collections::HashMap, sync::Arc};

use arrow::{
    array::{ArrayRef, AsArray, BooleanBufferBuilder, Int64Array, RecordBatch, StringArray},
    buffer::BooleanBuffer,
    datatypes::{DataType, Field, Int64Type, Schema},
};
use bytes::Bytes;
use futures::TryStreamExt;
use iceberg::spec::{DataContentType, DataFile, Datum, ManifestContentType, ManifestFile, PrimitiveLiteral};
use parquet::{
    arrow::{ArrowWriter, PARQUET_FIELD_ID_META_KEY, arrow_writer::ArrowWriterOptions},
    basic::Compression,
    file::properties::WriterProperties,
};

use super::{
    data_file,
    manifests::{self, Entry, Kind, Listed},
};
use crate::{
    error::Result,
    store::Store,
    table::Uri,
    target::scan::{Scan, Wanted},
};

/// The ids that Iceberg reserves for these two columns.
const FILE_PATH: i32 = 2_147_483_546;
const POSITION: i32 = 2_147_483_545;
const BATCH_ROWS: usize = 8192;

/// Ends the name of each delete file of ours.
pub const OUR_ENDING: &str = "-hivedrop-deletes.parquet";

/// All the delete files of a snapshot.
pub struct Deletes {
    pub manifests: Vec<Listed>,
    /// Where the position deletes are in `manifests`, by the one data file that they name, if their entries show that.
    by_sole_file: HashMap<Option<String>, Vec<(usize, usize)>>,
}

impl Deletes {
    pub async fn read(store: &dyn Store, all: &[ManifestFile]) -> Result<Self> {
        let wanted = all.iter().filter(|manifest| manifest.content == ManifestContentType::Deletes);
        let manifests: Vec<Listed> = manifests::read_each(store, wanted).try_collect().await?;
        let mut by_sole_file: HashMap<_, Vec<_>> = HashMap::new();
        for (manifest, listed) in manifests.iter().enumerate() {
            for (index, Entry { file, .. }) in listed.entries.iter().enumerate() {
                if file.content_type() == DataContentType::PositionDeletes {
                    by_sole_file.entry(sole_file(file).map(str::to_owned)).or_default().push((manifest, index));
                }
            }
        }
        Ok(Self { manifests, by_sole_file })
    }

    /// The position deletes that may name rows of `data`.
    pub fn applying_to<'a>(&'a self, kind: &Kind, data: &'a Entry) -> impl Iterator<Item = &'a Entry> {
        let (spec_id, path) = (kind.spec.spec_id(), data.file.file_path());
        let places = [Some(path.to_owned()), None].into_iter().flat_map(|file| self.by_sole_file.get(&file)).flatten();
        let same_spec = places.filter(move |(manifest, _)| self.manifests[*manifest].kind.spec.spec_id() == spec_id);
        same_spec.map(|(manifest, index)| &self.manifests[*manifest].entries[*index]).filter(move |delete| {
            delete.data_sequence >= data.data_sequence
                && match text_bounds(&delete.file, FILE_PATH) {
                    Some((least, greatest)) => (least..=greatest).contains(&path),
                    None => delete.file.partition() == data.file.partition(),
                }
        })
    }

    /// Those that name no other file, and so can go when it does. The smallest come first.
    pub fn only_of<'a>(&'a self, kind: &Kind, data: &'a Entry) -> Vec<&'a DataFile> {
        let mut found: Vec<&DataFile> = self.applying_to(kind, data).map(|delete| &delete.file).collect();
        found.retain(|delete| sole_file(delete).is_some());
        found.sort_by_key(|delete| delete.record_count());
        found
    }

    /// How many rows of `data` are deleted, if no file need be read for that. Each of ours repeats all earlier deletes.
    pub fn count_by_entries(&self, kind: &Kind, data: &Entry) -> Option<u64> {
        match self.applying_to(kind, data).max_by_key(|delete| (delete.file_sequence, delete.file.record_count())) {
            Some(Entry { file, .. }) => file.file_path().ends_with(OUR_ENDING).then(|| file.record_count()),
            None => Some(0),
        }
    }

    /// A bit for each row of `data`.
    pub async fn deleted_rows(&self, store: &dyn Store, kind: &Kind, data: &Entry) -> Result<BooleanBuffer> {
        let mut deleted = BooleanBufferBuilder::new(0);
        deleted.append_n(data.file.record_count() as usize, false);
        let wanted = [(FILE_PATH, "file_path", DataType::Utf8), (POSITION, "pos", DataType::Int64)]
            .map(|(id, name, ty)| Wanted { id, names: vec![name.into()], ty: Some(ty) });
        for delete in self.applying_to(kind, data) {
            let mark = |_, columns: &[ArrayRef]| {
                let (paths, positions) = (columns[0].as_string::<i32>(), columns[1].as_primitive::<Int64Type>());
                for (path, position) in paths.iter().zip(positions.values()) {
                    if path == Some(data.file.file_path()) && (*position as usize) < deleted.len() {
                        deleted.set_bit(*position as usize, true);
                    }
                }
                Ok(())
            };
            Scan::open(store, &kind.spec, &delete.file).await?.each(&wanted, mark).await?;
        }
        Ok(deleted.finish())
    }
}

fn sole_file(delete: &DataFile) -> Option<&str> {
    text_bounds(delete, FILE_PATH).and_then(|(least, greatest)| (least == greatest).then_some(least))
}

pub fn text_bounds(file: &DataFile, field_id: i32) -> Option<(&str, &str)> {
    match (file.lower_bounds().get(&field_id)?.literal(), file.upper_bounds().get(&field_id)?.literal()) {
        (PrimitiveLiteral::String(least), PrimitiveLiteral::String(greatest)) => Some((least, greatest)),
        _ => None,
    }
}

/// A file, to be put at `uri`, that deletes these rows of `data`.
pub fn write(uri: &Uri, data: &DataFile, rows: impl Iterator<Item = usize>) -> Result<(DataFile, Bytes)> {
    let field = |name, ty, id: i32| {
        Field::new(name, ty, false).with_metadata([(PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string())].into())
    };
    let schema = Arc::new(Schema::new(vec![
        field("file_path", DataType::Utf8, FILE_PATH),
        field("pos", DataType::Int64, POSITION),
    ]));
    let properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(Default::default()))
        .set_column_dictionary_enabled("pos".into(), false)
        .set_statistics_truncate_length(None);
    let options = ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
    let mut writer = ArrowWriter::try_new_with_options(Vec::new(), Arc::clone(&schema), options)?;
    let (mut positions, mut count) = (rows.peekable(), 0);
    while positions.peek().is_some() {
        let some = Int64Array::from_iter_values(positions.by_ref().take(BATCH_ROWS).map(|position| position as i64));
        count += some.len() as u64;
        let paths = StringArray::from_iter_values(std::iter::repeat_n(data.file_path(), some.len()));
        writer.write(&RecordBatch::try_new(Arc::clone(&schema), vec![Arc::new(paths), Arc::new(some)])?)?;
    }
    let bytes = Bytes::from(writer.into_inner()?);
    let bounds = HashMap::from([(FILE_PATH, Datum::string(data.file_path()))]);
    let mut entry =
        data_file::builder(uri, DataContentType::PositionDeletes, data.partition().clone(), count, bytes.len() as u64);
    Ok((data_file::build(entry.lower_bounds(bounds.clone()).upper_bounds(bounds))?, bytes))
}

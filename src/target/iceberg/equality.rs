//! Equality deletes, as Flink and Firehose write them: each names rows by the values of some columns.

use std::collections::HashMap;

use arrow::{
    array::{ArrayRef, BooleanBufferBuilder},
    buffer::BooleanBuffer,
};
use iceberg::spec::{DataContentType, Struct};

use super::{
    deletes::Deletes,
    manifests::{Entry, Kind},
    matcher::wanted,
};
use crate::{
    error::{Error, Result},
    store::Store,
    table::{IcebergLayout, Recipe},
    target::scan::{Scan, Wanted},
    values::show,
};

/// A spec's id and a partition of it, or `None` for the whole table.
type Reach = Option<(i32, Struct)>;
type Values = Vec<Option<String>>;

/// All the deletes by one list of columns.
struct ByColumns {
    columns: Vec<Wanted>,
    /// The newest sequence number that deletes each.
    deleted: HashMap<Reach, HashMap<Values, i64>>,
    newest: i64,
}

pub struct EqualityDeletes(HashMap<Vec<i32>, ByColumns>);

impl EqualityDeletes {
    pub async fn read(store: &dyn Store, recipe: &Recipe, layout: &IcebergLayout, deletes: &Deletes) -> Result<Self> {
        let mut all = HashMap::new();
        let entries =
            deletes.manifests.iter().flat_map(|listed| listed.entries.iter().map(|entry| (&listed.kind, entry)));
        for (kind, entry) in entries.filter(|(_, entry)| entry.file.content_type() == DataContentType::EqualityDeletes)
        {
            let ids = entry.file.equality_ids().unwrap_or_default();
            let columns = ids.iter().map(|id| column(recipe, layout, kind, *id)).collect::<Result<_>>()?;
            let group = all.entry(ids).or_insert(ByColumns { columns, deleted: HashMap::new(), newest: 0 });
            group.newest = group.newest.max(entry.data_sequence);
            let reach = (!kind.spec.is_unpartitioned()).then(|| (kind.spec.spec_id(), entry.file.partition().clone()));
            let deleted = group.deleted.entry(reach).or_default();
            let note = |_, columns: &[ArrayRef]| {
                for values in rows(columns) {
                    let newest = deleted.entry(values).or_default();
                    *newest = entry.data_sequence.max(*newest);
                }
                Ok(())
            };
            Scan::open(store, &kind.spec, &entry.file).await?.each(&group.columns, note).await?;
        }
        Ok(Self(all))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A bit for each row of `data`.
    pub async fn deleted_rows(&self, store: &dyn Store, kind: &Kind, data: &Entry) -> Result<BooleanBuffer> {
        let mut gone = BooleanBufferBuilder::new(0);
        gone.append_n(data.file.record_count() as usize, false);
        let reaches = [None, Some((kind.spec.spec_id(), data.file.partition().clone()))];
        for group in self.0.values().filter(|group| group.newest > data.data_sequence) {
            let deleted: Vec<_> = reaches.iter().filter_map(|reach| group.deleted.get(reach)).collect();
            if deleted.is_empty() {
                continue;
            }
            let mark = |first: usize, columns: &[ArrayRef]| {
                for (row, values) in (first..gone.len()).zip(rows(columns)) {
                    if deleted.iter().any(|deleted| deleted.get(&values).is_some_and(|when| *when > data.data_sequence))
                    {
                        gone.set_bit(row, true);
                    }
                }
                Ok(())
            };
            Scan::open(store, &kind.spec, &data.file).await?.each(&group.columns, mark).await?;
        }
        Ok(gone.finish())
    }
}

/// A delete still applies once its column is dropped.
fn column(recipe: &Recipe, layout: &IcebergLayout, kind: &Kind, id: i32) -> Result<Wanted> {
    match (
        layout.schema.as_struct().fields().iter().position(|field| field.id == id),
        kind.schema.as_struct().field_by_id(id),
    ) {
        (Some(column), _) => Ok(wanted(recipe, layout, column)),
        (None, Some(dropped)) => Ok(Wanted { id, names: vec![dropped.name.clone()], ty: None }),
        (None, None) => {
            Err(Error::usage("the table has equality deletes by a struct's field, which cannot be counted; compact it"))
        }
    }
}

fn rows(columns: &[ArrayRef]) -> impl Iterator<Item = Values> {
    let count = columns.first().map_or(0, |column| column.len());
    (0..count).map(|row| columns.iter().map(|column| show(column, row)).collect())
}

//! One of our Parquet files as a manifest lists it, with the bounds by which queries skip it.

use std::collections::HashMap;

use iceberg::spec::{DataContentType, DataFile, DataFileBuilder, DataFileFormat, Datum, PrimitiveType, Struct};

use crate::{
    error::{Error, Result},
    table::{IcebergLayout, Metrics, Uri},
    write::{self, Bounds, LeafFacts},
};

/// `path` is the id of the `$path` column, and the value that every row has in it.
pub fn describe(
    layout: &IcebergLayout,
    uri: &Uri,
    partition: Struct,
    file: &write::DataFile,
    (path_id, path): (i32, &str),
) -> Result<DataFile> {
    let [mut sizes, mut values, mut nulls, mut nans] = [(); 4].map(|()| HashMap::new());
    let [mut lower, mut upper] = [(); 2].map(|()| HashMap::new());
    // Whole, however long, so that the entry alone tells whose rows these are.
    let bounds = Bounds::Bytes(path.into(), path.into());
    let bytes = file.leaves.iter().find(|leaf| leaf.field_id == path_id).map_or(0, |leaf| leaf.bytes);
    let path_leaf = LeafFacts { field_id: path_id, bytes, values: file.rows, nulls: 0, bounds };
    for leaf in file.leaves.iter().filter(|leaf| leaf.field_id != path_id).chain([&path_leaf]) {
        let (id, metrics) = (leaf.field_id, layout.metrics.get(&leaf.field_id).copied());
        if metrics == Some(Metrics::None) {
            continue;
        }
        sizes.insert(id, leaf.bytes);
        values.insert(id, leaf.values);
        nulls.insert(id, leaf.nulls);
        if matches!(leaf.bounds, Bounds::Floats(..)) {
            nans.insert(id, 0);
        }
        let Some(ty) = layout.schema.field_by_id(id).and_then(|field| field.field_type.as_primitive_type()) else {
            continue;
        };
        let bounds = match metrics {
            Some(Metrics::None | Metrics::Counts) => None,
            Some(Metrics::Truncate(length)) => serialised(&leaf.bounds.cut(length, *ty == PrimitiveType::String), ty),
            None => serialised(&leaf.bounds, ty),
        };
        if let Some([least, greatest]) = bounds {
            lower.insert(id, Datum::try_from_bytes(&least, ty.clone())?);
            upper.insert(id, Datum::try_from_bytes(&greatest, ty.clone())?);
        }
    }
    let mut builder = builder(uri, DataContentType::Data, partition, file.rows, file.bytes);
    builder.column_sizes(sizes).value_counts(values).null_value_counts(nulls).nan_value_counts(nans);
    build(builder.lower_bounds(lower).upper_bounds(upper))
}

pub fn builder(uri: &Uri, content: DataContentType, partition: Struct, rows: u64, bytes: u64) -> DataFileBuilder {
    let mut builder = DataFileBuilder::default();
    builder.content(content).file_path(uri.to_string()).file_format(DataFileFormat::Parquet);
    builder.partition(partition).record_count(rows).file_size_in_bytes(bytes);
    builder
}

pub fn build(builder: &DataFileBuilder) -> Result<DataFile> {
    builder
        .build()
        .map_err(|error| Error::service(format!("a file's entry is incomplete, which is a bug in hivedrop: {error}")))
}

/// In Iceberg's single-value form.
fn serialised(bounds: &Bounds, ty: &PrimitiveType) -> Option<[Vec<u8>; 2]> {
    Some(match bounds {
        Bounds::Integers(least, greatest) => [least, greatest].map(|value| match ty {
            PrimitiveType::Decimal { .. } => value.to_be_bytes().to_vec(),
            PrimitiveType::Boolean => vec![*value as u8],
            PrimitiveType::Int | PrimitiveType::Date => (*value as i32).to_le_bytes().to_vec(),
            _ => (*value as i64).to_le_bytes().to_vec(),
        }),
        Bounds::Floats(least, greatest) => [least, greatest].map(|value| match ty {
            PrimitiveType::Float => (*value as f32).to_le_bytes().to_vec(),
            _ => value.to_le_bytes().to_vec(),
        }),
        Bounds::Bytes(least, greatest) => [least.clone(), greatest.clone()],
        Bounds::NoValues | Bounds::Unordered => return None,
    })
}

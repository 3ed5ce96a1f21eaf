//! The first metadata of an Iceberg table, from its DDL.

use iceberg::spec::{
    FormatVersion, ListType, MapType, NestedField, PartitionSpec, PrimitiveType, Schema, SortOrder, StructType,
    TableMetadata, TableMetadataBuilder, Transform, Type as IcebergType,
};

use super::{definition::Definition, iceberg_properties, scanner::Scanner, types::Type};
use crate::error::{Error, Result};

/// Athena's DDL has no such type, but other engines' tables do.
pub const TIMESTAMPTZ: &str = "timestamptz";

/// `day(ordered_at)`, `bucket(16, id)` or a column's name.
pub(super) fn scan_partition_field(scanner: &mut Scanner, first_word: String) -> Result<(String, Transform)> {
    if !scanner.symbol('(') {
        return Ok((first_word, Transform::Identity));
    }
    let mut width = || scanner.number().and_then(|width| scanner.expect(',').map(|()| width));
    let transform = match first_word.as_str() {
        "year" => Transform::Year,
        "month" => Transform::Month,
        "day" => Transform::Day,
        "hour" => Transform::Hour,
        "bucket" => Transform::Bucket(width()?),
        "truncate" => Transform::Truncate(width()?),
        other => return Err(Error::usage(format!("{other:?} is not year, month, day, hour, bucket or truncate"))),
    };
    if matches!(transform, Transform::Bucket(0) | Transform::Truncate(0)) {
        return Err(Error::usage("a bucket's count or a truncation's width is at least 1"));
    }
    let column = scanner.name()?;
    scanner.expect(')').map(|()| (column, transform))
}

pub(super) fn first_metadata(table: &Definition, partition_fields: &[(String, Transform)]) -> Result<TableMetadata> {
    let mut last_id = 0;
    let mut fields = Vec::new();
    for column in &table.columns {
        let ty = match column.ty.as_str() {
            TIMESTAMPTZ => PrimitiveType::Timestamptz.into(),
            ty => iceberg_type(&ty.parse()?, &mut last_id),
        };
        fields.push(NestedField { doc: column.comment.clone(), ..field(&column.name, ty, &mut last_id) }.into());
    }
    let mut properties = iceberg_properties::declared(table)?;
    properties.entry(iceberg_properties::CODEC.into()).or_insert("zstd".into());
    let location = table.folder()?.to_string().trim_end_matches('/').to_owned();
    let build = || {
        let schema = Schema::builder().with_fields(fields).build()?;
        let mut spec = PartitionSpec::builder(schema.clone());
        for (column, transform) in partition_fields {
            let name = match transform {
                Transform::Identity => column.clone(),
                Transform::Bucket(_) => format!("{column}_bucket"),
                Transform::Truncate(_) => format!("{column}_trunc"),
                time => format!("{column}_{time}"),
            };
            spec = spec.add_partition_field(column, name, *transform)?;
        }
        TableMetadataBuilder::new(
            schema,
            spec.build()?,
            SortOrder::unsorted_order(),
            location,
            FormatVersion::V2,
            properties,
        )?
        .build()
    };
    build().map(|built| built.metadata).map_err(|error: iceberg::Error| Error::usage(error.message()))
}

fn field(name: &str, ty: IcebergType, last_id: &mut i32) -> NestedField {
    *last_id += 1;
    NestedField::optional(*last_id, name, ty)
}

fn iceberg_type(ty: &Type, last_id: &mut i32) -> IcebergType {
    let mut inner = |name: &str, ty: &Type| field(name, iceberg_type(ty, last_id), last_id);
    IcebergType::Primitive(match ty {
        Type::TinyInt | Type::SmallInt | Type::Int => PrimitiveType::Int,
        Type::BigInt => PrimitiveType::Long,
        Type::Float => PrimitiveType::Float,
        Type::Double => PrimitiveType::Double,
        Type::Decimal { precision, scale } => {
            PrimitiveType::Decimal { precision: (*precision).into(), scale: (*scale).into() }
        }
        Type::Boolean => PrimitiveType::Boolean,
        Type::Char(_) | Type::Varchar(_) | Type::String => PrimitiveType::String,
        Type::Binary => PrimitiveType::Binary,
        Type::Date => PrimitiveType::Date,
        Type::Timestamp => PrimitiveType::Timestamp,
        Type::Array(element) => return IcebergType::List(ListType::new(inner("element", element).into())),
        Type::Map(key, value) => {
            return IcebergType::Map(MapType::new(
                NestedField { required: true, ..inner("key", key) }.into(),
                inner("value", value).into(),
            ));
        }
        Type::Struct(fields) => {
            return IcebergType::Struct(StructType::new(
                fields.iter().map(|(name, ty)| inner(name, ty).into()).collect(),
            ));
        }
    })
}

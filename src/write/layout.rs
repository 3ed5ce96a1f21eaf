//! The Parquet schema and settings of a table's files.

use std::sync::Arc;

use arrow::datatypes::Schema;
use parquet::{
    arrow::ArrowSchemaConverter,
    basic::Type as Physical,
    errors::ParquetError,
    file::properties::{WriterProperties, WriterPropertiesPtr},
    schema::types::{SchemaDescriptor, Type, TypePtr},
};

use crate::{error::Result, memory::Spool, table::Compression};

/// What all the files of a conversion share.
pub struct Layout {
    pub schema: SchemaDescriptor,
    pub properties: WriterPropertiesPtr,
    pub compression: Compression,
    pub spool: Spool,
}

impl Layout {
    pub fn new(schema: &Schema, compression: Compression, spool: Spool) -> Result<Self> {
        // Coercion gives lists and maps the standard names that Hive expects.
        let schema = ArrowSchemaConverter::new().with_coerce_types(true).schema_root("hive_schema").convert(schema)?;
        let schema = SchemaDescriptor::new(narrow_short_decimals(&schema.root_schema_ptr())?);
        let created_by = concat!("hivedrop version ", env!("CARGO_PKG_VERSION"));
        let properties = Arc::new(WriterProperties::builder().set_created_by(created_by.into()).build());
        Ok(Self { schema, properties, compression, spool })
    }

    pub fn leaf_count(&self) -> usize {
        self.schema.num_columns()
    }
}

/// The converter stores a decimal of one digit as INT64, where its arrays, and so our pages, hold 32 bits.
fn narrow_short_decimals(node: &TypePtr) -> Result<TypePtr, ParquetError> {
    let narrowed = match &**node {
        Type::GroupType { basic_info, fields } => Type::GroupType {
            basic_info: basic_info.clone(),
            fields: fields.iter().map(narrow_short_decimals).collect::<Result<_, _>>()?,
        },
        Type::PrimitiveType { basic_info, precision: 1, scale, .. } => {
            Type::primitive_type_builder(basic_info.name(), Physical::INT32)
                .with_repetition(basic_info.repetition())
                .with_logical_type(basic_info.logical_type_ref().cloned())
                .with_id(basic_info.has_id().then(|| basic_info.id()))
                .with_precision(1)
                .with_scale(*scale)
                .build()?
        }
        Type::PrimitiveType { .. } => return Ok(Arc::clone(node)),
    };
    Ok(Arc::new(narrowed))
}

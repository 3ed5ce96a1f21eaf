//! Glue's types to ours, and back.

use std::collections::{BTreeMap, HashMap};

use aws_sdk_glue::{
    error::BuildError,
    types::{Column, ErrorDetail, Partition, PartitionInput, PartitionValueList, SerDeInfo, StorageDescriptor, Table},
};

use crate::{
    error::{Error, Result},
    store::{CatalogPartition, PartitionError},
    table::{ColumnDefinition, Definition, Format, TableName},
};

impl From<BuildError> for Error {
    fn from(error: BuildError) -> Self {
        Self::service(format!("a request to Glue could not be built: {error}"))
    }
}

pub fn ordered(parameters: Option<&HashMap<String, String>>) -> BTreeMap<String, String> {
    parameters.cloned().unwrap_or_default().into_iter().collect()
}

pub fn unordered(parameters: &BTreeMap<String, String>) -> HashMap<String, String> {
    parameters.clone().into_iter().collect()
}

fn columns(columns: &[Column]) -> Vec<ColumnDefinition> {
    let column = |column: &Column| ColumnDefinition {
        name: column.name().to_lowercase(),
        ty: column.r#type().unwrap_or_default().to_owned(),
        comment: column.comment().map(str::to_owned),
    };
    columns.iter().filter(|column| !is_dropped(column)).map(column).collect()
}

/// Iceberg's Java library goes on listing the columns of a table's earlier schemas.
pub fn is_dropped(column: &Column) -> bool {
    column
        .parameters()
        .and_then(|parameters| parameters.get("iceberg.field.current"))
        .is_some_and(|flag| flag == "false")
}

pub fn glue_columns(columns: &[ColumnDefinition]) -> Result<Vec<Column>> {
    let column = |column: &ColumnDefinition| {
        Column::builder().name(&column.name).r#type(&column.ty).set_comment(column.comment.clone()).build()
    };
    Ok(columns.iter().map(column).collect::<Result<_, _>>()?)
}

fn format(storage: &StorageDescriptor) -> Format {
    let serde = storage.serde_info();
    Format {
        input: storage.input_format().unwrap_or_default().to_owned(),
        output: storage.output_format().unwrap_or_default().to_owned(),
        serde: serde.and_then(SerDeInfo::serialization_library).unwrap_or_default().to_owned(),
        serde_parameters: ordered(serde.and_then(SerDeInfo::parameters)),
    }
}

pub fn definition(name: TableName, table: &Table) -> Definition {
    let storage = table.storage_descriptor();
    let kind = if table.is_materialized_view() == Some(true) { Some("MATERIALIZED_VIEW") } else { table.table_type() };
    Definition {
        name,
        kind: kind.map(str::to_owned),
        comment: table.description().map(str::to_owned),
        columns: storage.map(|storage| columns(storage.columns())).unwrap_or_default(),
        partition_keys: columns(table.partition_keys()),
        location: storage.and_then(StorageDescriptor::location).map(str::to_owned),
        format: storage.map(format).unwrap_or_default(),
        buckets: storage.map_or(0, StorageDescriptor::number_of_buckets),
        parameters: ordered(table.parameters()),
        is_in_lake_formation: table.is_registered_with_lake_formation(),
        iceberg: None,
        feed: None,
    }
}

/// Each partition needs a whole descriptor of its own.
pub fn storage(table: &Definition, location: &str) -> Result<StorageDescriptor> {
    let Format { input, output, serde, serde_parameters } = &table.format;
    let storage = StorageDescriptor::builder().set_columns(Some(glue_columns(&table.columns)?)).location(location);
    if table.is_iceberg() {
        return Ok(storage.build());
    }
    Ok(storage
        .input_format(input)
        .output_format(output)
        .serde_info(
            SerDeInfo::builder().serialization_library(serde).set_parameters(Some(unordered(serde_parameters))).build(),
        )
        .build())
}

pub fn partition_input(table: &Definition, partition: &CatalogPartition) -> Result<PartitionInput> {
    let input = PartitionInput::builder()
        .set_values(Some(partition.values.clone()))
        .set_parameters(Some(unordered(&partition.parameters)));
    Ok(input.storage_descriptor(storage(table, &partition.location)?).build())
}

pub fn partition_error(values: &[String], detail: Option<&ErrorDetail>) -> PartitionError {
    let [code, message] = [ErrorDetail::error_code, ErrorDetail::error_message]
        .map(|part| detail.and_then(part).unwrap_or_default().to_owned());
    PartitionError { values: values.to_vec(), code, message }
}

pub fn catalog_partition(partition: &Partition) -> CatalogPartition {
    let storage = partition.storage_descriptor();
    CatalogPartition {
        values: partition.values().to_vec(),
        location: storage.and_then(StorageDescriptor::location).unwrap_or_default().to_owned(),
        columns: storage.map(|storage| columns(storage.columns())).unwrap_or_default(),
        serde: storage.map(format).unwrap_or_default().serde,
        parameters: ordered(partition.parameters()),
    }
}

pub fn value_lists(values: &[Vec<String>]) -> Result<Vec<PartitionValueList>, BuildError> {
    values.iter().map(|values| PartitionValueList::builder().set_values(Some(values.clone())).build()).collect()
}

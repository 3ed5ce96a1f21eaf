//! [`Catalog`] on the Glue Data Catalog.

use std::collections::{BTreeMap, HashMap};

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_glue::{
    Client,
    config::{
        interceptors::InterceptorContext,
        retry::{ClassifyRetry, RetryAction},
    },
    error::{BuildError, ProvideErrorMetadata},
    types::{
        BatchUpdatePartitionRequestEntry, Column, DatabaseInput, ErrorDetail, PartitionInput, PartitionValueList,
        SerDeInfo, StorageDescriptor, Table, TableInput,
    },
};

use super::{CONTENTION, describe};
use crate::{
    error::{Error, Result},
    ports::{Catalog, CatalogPartition, Page, PartitionError, PartitionsFound},
    table::{ColumnDefinition, Definition, Format, TableName},
};

pub struct Glue(Client);

impl Glue {
    pub fn new(config: &SdkConfig) -> Self {
        Self(Client::from_conf(aws_sdk_glue::config::Builder::from(config).retry_classifier(Contention).build()))
    }
}

/// The SDK retries throttling, but not `CONTENTION`.
#[derive(Debug)]
struct Contention;

impl ClassifyRetry for Contention {
    fn classify_retry(&self, context: &InterceptorContext) -> RetryAction {
        let body = context
            .response()
            .filter(|response| !response.status().is_success())
            .and_then(|response| response.body().bytes());
        let answer: serde_json::Value = body.and_then(|body| serde_json::from_slice(body).ok()).unwrap_or_default();
        let kind = answer["__type"].as_str().unwrap_or_default();
        if CONTENTION.iter().any(|code| kind.contains(code)) {
            RetryAction::transient_error()
        } else {
            RetryAction::NoActionIndicated
        }
    }

    fn name(&self) -> &'static str {
        "Glue contention"
    }
}

#[async_trait]
impl Catalog for Glue {
    async fn table(&self, name: &TableName) -> Result<Option<Definition>> {
        match self.0.get_table().database_name(&name.database).name(&name.table).send().await {
            Ok(found) => Ok(found.table().map(|table| definition(name.clone(), table))),
            Err(error) if error.code() == Some("EntityNotFoundException") => Ok(None),
            Err(error) => Err(describe("glue:GetTable", name, &error)),
        }
    }

    async fn tables(&self, database: &str, page: Option<String>) -> Result<Page<Definition>> {
        let listed = self.0.get_tables().database_name(database).set_next_token(page).send().await;
        let listed = listed.map_err(|error| describe("glue:GetTables", format!("database {database}"), &error))?;
        let items =
            listed.table_list().iter().map(|table| definition(TableName::new(database, table.name()), table)).collect();
        Ok(Page { items, next: listed.next_token.filter(|token| !token.is_empty()) })
    }

    async fn ensure_database(&self, name: &str) -> Result<bool> {
        match self.0.get_database().name(name).send().await {
            Ok(_) => return Ok(false),
            Err(error) if error.code() == Some("EntityNotFoundException") => {}
            Err(error) => return Err(describe("glue:GetDatabase", format!("database {name}"), &error)),
        }
        let created =
            self.0.create_database().database_input(DatabaseInput::builder().name(name).build()?).send().await;
        created.map(|_| true).map_err(|error| describe("glue:CreateDatabase", format!("database {name}"), &error))
    }

    async fn create_table(&self, table: &Definition) -> Result<bool> {
        let mut parameters = unordered(&table.parameters);
        parameters.insert("EXTERNAL".into(), "TRUE".into());
        let input = TableInput::builder()
            .name(&table.name.table)
            .table_type("EXTERNAL_TABLE")
            .set_description(table.comment.clone())
            .set_parameters(Some(parameters))
            .set_partition_keys(Some(glue_columns(&table.partition_keys)?))
            .storage_descriptor(storage(table, table.location.as_deref().unwrap_or_default())?)
            .build()?;
        match self.0.create_table().database_name(&table.name.database).table_input(input).send().await {
            Ok(_) => Ok(true),
            Err(error) if error.code() == Some("AlreadyExistsException") => Ok(false),
            Err(error) => Err(describe("glue:CreateTable", &table.name, &error)),
        }
    }

    async fn partitions(&self, table: &TableName, values: &[Vec<String>]) -> Result<PartitionsFound> {
        let wanted = values.iter().map(|values| PartitionValueList::builder().set_values(Some(values.clone())).build());
        let request = self.0.batch_get_partition().database_name(&table.database).table_name(&table.table);
        let answer = request.set_partitions_to_get(Some(wanted.collect::<Result<_, _>>()?)).send().await;
        let answer = answer.map_err(|error| describe("glue:BatchGetPartition", table, &error))?;
        let found = answer.partitions().iter().map(|partition| {
            let storage = partition.storage_descriptor();
            CatalogPartition {
                values: partition.values().to_vec(),
                location: storage.and_then(StorageDescriptor::location).unwrap_or_default().to_owned(),
                columns: storage.map(|storage| columns(storage.columns())).unwrap_or_default(),
                serde: storage.map(format).unwrap_or_default().serde,
                parameters: ordered(partition.parameters()),
            }
        });
        let unprocessed = answer.unprocessed_keys().iter().map(|key| key.values().to_vec());
        Ok(PartitionsFound { found: found.collect(), unprocessed: unprocessed.collect() })
    }

    async fn create_partitions(
        &self,
        table: &Definition,
        partitions: &[CatalogPartition],
    ) -> Result<Vec<PartitionError>> {
        let inputs = partitions.iter().map(|partition| partition_input(table, partition)).collect::<Result<_>>()?;
        let request = self.0.batch_create_partition().database_name(&table.name.database).table_name(&table.name.table);
        let answer = request.set_partition_input_list(Some(inputs)).send().await;
        let answer = answer.map_err(|error| describe("glue:BatchCreatePartition", &table.name, &error))?;
        Ok(answer
            .errors()
            .iter()
            .map(|error| partition_error(error.partition_values(), error.error_detail()))
            .collect())
    }

    async fn update_partitions(
        &self,
        table: &Definition,
        partitions: &[CatalogPartition],
    ) -> Result<Vec<PartitionError>> {
        let entry = |partition: &CatalogPartition| {
            let entry =
                BatchUpdatePartitionRequestEntry::builder().set_partition_value_list(Some(partition.values.clone()));
            Ok(entry.partition_input(partition_input(table, partition)?).build()?)
        };
        let request = self.0.batch_update_partition().database_name(&table.name.database).table_name(&table.name.table);
        let answer = request.set_entries(Some(partitions.iter().map(entry).collect::<Result<_>>()?)).send().await;
        let answer = answer.map_err(|error| describe("glue:BatchUpdatePartition", &table.name, &error))?;
        Ok(answer
            .errors()
            .iter()
            .map(|error| partition_error(error.partition_value_list(), error.error_detail()))
            .collect())
    }
}

impl From<BuildError> for Error {
    fn from(error: BuildError) -> Self {
        Self::service(format!("a request to Glue could not be built: {error}"))
    }
}

fn ordered(parameters: Option<&HashMap<String, String>>) -> BTreeMap<String, String> {
    parameters.cloned().unwrap_or_default().into_iter().collect()
}

fn unordered(parameters: &BTreeMap<String, String>) -> HashMap<String, String> {
    parameters.clone().into_iter().collect()
}

fn columns(columns: &[Column]) -> Vec<ColumnDefinition> {
    let column = |column: &Column| ColumnDefinition {
        name: column.name().to_lowercase(),
        ty: column.r#type().unwrap_or_default().to_owned(),
        comment: column.comment().map(str::to_owned),
    };
    columns.iter().map(column).collect()
}

fn glue_columns(columns: &[ColumnDefinition]) -> Result<Vec<Column>> {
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

fn definition(name: TableName, table: &Table) -> Definition {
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
    }
}

/// Each partition needs a whole descriptor of its own.
fn storage(table: &Definition, location: &str) -> Result<StorageDescriptor> {
    let Format { input, output, serde, serde_parameters } = &table.format;
    Ok(StorageDescriptor::builder()
        .set_columns(Some(glue_columns(&table.columns)?))
        .location(location)
        .input_format(input)
        .output_format(output)
        .serde_info(
            SerDeInfo::builder().serialization_library(serde).set_parameters(Some(unordered(serde_parameters))).build(),
        )
        .build())
}

fn partition_input(table: &Definition, partition: &CatalogPartition) -> Result<PartitionInput> {
    let input = PartitionInput::builder()
        .set_values(Some(partition.values.clone()))
        .set_parameters(Some(unordered(&partition.parameters)));
    Ok(input.storage_descriptor(storage(table, &partition.location)?).build())
}

fn partition_error(values: &[String], detail: Option<&ErrorDetail>) -> PartitionError {
    let [code, message] = [ErrorDetail::error_code, ErrorDetail::error_message]
        .map(|part| detail.and_then(part).unwrap_or_default().to_owned());
    PartitionError { values: values.to_vec(), code, message }
}

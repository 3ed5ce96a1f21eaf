//! Everything that a load needs to know about a table. A `Recipe` that exists is valid.

use std::collections::HashSet;

use serde_json::json;
use sha2::{Digest, Sha256};

use super::{
    ColumnDefinition, Definition, Layout, Lookup, Origin, Query, Reading, TableName, TimeFormat, Type, Uri,
    normalise_name, properties::Properties, refusals, serde_settings,
};
use crate::error::{Error, Fix, Result};

/// A file that touches more partitions than this was most likely partitioned by the wrong column.
const DEFAULT_MAX_PARTITIONS: usize = 10_000;

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    pub ty: Type,
    pub origin: Origin,
    pub format: Option<TimeFormat>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    Snappy,
    Zstd,
    Gzip,
    Uncompressed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnDelete {
    Keep,
    Remove,
}

/// What `hivedrop.source` names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Folder(Uri),
    Table(TableName),
}

impl Source {
    pub fn of(table: &Definition) -> Result<Self> {
        let Some(source) = table.parameter("hivedrop.source").map(str::trim) else {
            Properties::of(table, None)?;
            let fix = Fix::new("source", "s3://bucket/incoming/");
            return Err(Error::usage("it does not say where its files arrive").with_fix(fix));
        };
        Uri::folder(source).map(Self::Folder).or_else(|_| source.parse().map(Self::Table)).map_err(|_| {
            Error::usage(format!("hivedrop.source is {source:?}, but must be an s3:// folder or database.table"))
        })
    }

    fn table<'a>(&self, tables: &'a [Definition]) -> Option<&'a Definition> {
        tables.iter().find(|table| matches!(self, Self::Table(name) if *name == table.name))
    }

    /// The folder where files arrive. A source table is looked for in `tables`.
    pub fn folder(&self, tables: &[Definition]) -> Result<Uri> {
        match (self, self.table(tables)) {
            (Self::Folder(folder), _) => Ok(folder.clone()),
            (Self::Table(name), None) => Err(Error::usage(format!("its source table {name} does not exist"))),
            (Self::Table(name), Some(table)) => {
                table.folder().map_err(|_| Error::usage(format!("its source table {name} has no s3:// location")))
            }
        }
    }
}

#[derive(Clone, Debug)]
pub struct Recipe {
    pub definition: Definition,
    pub location: Uri,
    pub source: Uri,
    /// The columns stored in files, then the partition keys.
    pub columns: Vec<Column>,
    pub reading: Reading,
    pub query: Option<Query>,
    pub compression: Compression,
    pub max_partitions: usize,
    pub on_delete: OnDelete,
    /// Changes when the definitions change in a way that could change a load's result, and never with the program.
    pub fingerprint: String,
}

impl Recipe {
    /// `others` holds those of the [`related_tables`](Self::related_tables) that exist.
    pub fn new(target: &Definition, others: &[Definition]) -> Result<Self> {
        Self::validate(target, others).map_err(|error| Self::blame(&target.name, error))
    }

    /// The source table and the lookups, as far as they can be made out.
    pub fn related_tables(target: &Definition) -> Vec<TableName> {
        let query = target.parameter("hivedrop.sql").and_then(|text| Query::names(target, text).ok());
        let mut names = query.map(|(_, lookups)| lookups).unwrap_or_default();
        if let Ok(Source::Table(name)) = Source::of(target) {
            names.push(name);
        }
        names
    }

    pub fn blame(table: &TableName, error: Error) -> Error {
        error.reworded(|cause| format!("table {table} cannot be loaded: {cause}"))
    }

    fn validate(target: &Definition, others: &[Definition]) -> Result<Self> {
        refusals::check_kind(target)?;
        if !target.format.is_parquet() {
            return Err(Error::usage("it is not STORED AS PARQUET; `hivedrop create --like` makes a table that is"));
        }
        let location = target.folder()?;
        let source = Source::of(target)?;
        let (source_table, source) = (source.table(others), source.folder(others)?);
        if source.below(&location).is_some() {
            return Err(Error::usage(format!(
                "its source {source} is inside its location {location}, where Athena expects only Parquet"
            )));
        }
        if let Some(table) = source_table {
            refusals::check_kind(&Definition { buckets: 0, ..table.clone() })
                .map_err(|error| error.reworded(|cause| format!("as for its source table {}, {cause}", table.name)))?;
        }
        let properties = Properties::of(target, source_table)?;
        let max_partitions = properties.get("max_partitions", |count| {
            count.trim().parse().ok().filter(|count| *count > 0).ok_or("a whole number above 0")
        })?;
        let on_delete = properties.choice("on_delete", [("keep", OnDelete::Keep), ("remove", OnDelete::Remove)])?;
        let reading = Reading::new(&properties, source_table)?;
        let mut own_properties = properties.clone();
        let query = Query::new(target, source_table, others, &mut own_properties, &reading)?;
        let lookups = query.as_ref().map_or(&[][..], |query| &query.lookups);
        if let Some(lookup) = lookups.iter().find(|lookup| lookup.location.nests_with(&location)) {
            return Err(Error::usage(format!("hivedrop.sql reads {}, which holds this table's files", lookup.name)));
        }
        let recipe = Self {
            fingerprint: fingerprint(target, &location, source_table, &properties, lookups),
            columns: columns(target, &own_properties)?,
            reading,
            query,
            compression: compression(target)?,
            max_partitions: max_partitions.unwrap_or(DEFAULT_MAX_PARTITIONS),
            on_delete: on_delete.unwrap_or(OnDelete::Keep),
            definition: target.clone(),
            location,
            source,
        };
        refusals::check_projection(target, &recipe.location, recipe.partition_keys())?;
        recipe.check_fields_can_be_found()?;
        Ok(recipe)
    }

    pub fn name(&self) -> &TableName {
        &self.definition.name
    }

    pub fn stored_columns(&self) -> &[Column] {
        &self.columns[..self.definition.columns.len()]
    }

    pub fn partition_keys(&self) -> &[Column] {
        &self.columns[self.definition.columns.len()..]
    }

    pub fn lookups(&self) -> &[Lookup] {
        self.query.as_ref().map_or(&[], |query| &query.lookups)
    }

    pub fn reloads_on_lookup_change(&self) -> bool {
        self.query.as_ref().is_some_and(|query| query.reloads_on_lookup_change)
    }

    /// Whether the key of every file is meant to give a column of this name.
    pub fn key_gives(&self, name: &str) -> bool {
        let groups = self.reading.key_pattern.iter().flat_map(|pattern| pattern.capture_names().flatten());
        let mut given = self.reading.folder_keys.iter().map(String::as_str).chain(groups);
        given.any(|given| normalise_name(given) == normalise_name(name))
    }

    /// Finds now what would otherwise reject every file.
    fn check_fields_can_be_found(&self) -> Result<()> {
        let reading = &self.reading;
        for (index, column) in self.columns.iter().enumerate() {
            let problem = match (&column.origin, &reading.layout) {
                (Origin::Line, _) if self.query.is_some() => {
                    "is $line, which a query's rows lack; give the source table such a column, and select it"
                }
                _ if self.query.is_some() => continue,
                (Origin::Header(_), Layout::Headerless) => "names a header, but hivedrop.header is false",
                (Origin::OwnName, Layout::SourceTable(source)) if index < self.stored_columns().len() => {
                    if reading.allow_missing_columns
                        || self.key_gives(&column.name)
                        || source.columns.iter().any(|name| normalise_name(name) == normalise_name(&column.name))
                    {
                        continue;
                    }
                    "is needed, since the source table has no column of this name"
                }
                _ => continue,
            };
            return Err(Error::usage(format!("hivedrop.column.{}.from {problem}", column.name)).in_column(&column.name));
        }
        Ok(())
    }
}

pub(super) fn columns(table: &Definition, properties: &Properties) -> Result<Vec<Column>> {
    if table.columns.is_empty() {
        return Err(Error::usage("it lists no columns (a schema kept in a registry is not read)"));
    }
    let mut names = HashSet::new();
    let mut typed = Vec::new();
    for (index, column) in table.columns.iter().chain(&table.partition_keys).enumerate() {
        let name = column.name.to_lowercase();
        let ty: Type = column.ty.parse().map_err(|error: Error| error.in_column(&name))?;
        if !names.insert(name.clone()) {
            return Err(Error::usage("two columns have this name").in_column(name));
        }
        if index >= table.columns.len() && (ty.is_nested() || ty == Type::Binary) {
            return Err(Error::usage(format!("{ty} cannot be a partition key")).in_column(name));
        }
        typed.push((name, ty));
    }
    let column = |(name, ty): &(String, Type)| {
        let origin = properties.get(&format!("column.{name}.from"), |from| Origin::parse(from, ty, &typed))?;
        let format = properties.get(&format!("column.{name}.format"), |format| match ty {
            Type::Date | Type::Timestamp => TimeFormat::parse(format),
            _ if ty.is_nested() => TimeFormat::parse(format),
            _ => Err("left out, since the column is not a date or timestamp"),
        })?;
        Ok(Column { name: name.clone(), ty: ty.clone(), origin: origin.unwrap_or(Origin::OwnName), format })
    };
    let columns = typed.iter().map(column).collect::<Result<Vec<_>>>()?;
    for column in &columns {
        if let Origin::Derived(_, of) = column.origin
            && matches!(columns[of].origin, Origin::Derived(..))
        {
            let message = format!("it is derived from {}, which is itself derived", columns[of].name);
            return Err(Error::usage(message).in_column(&column.name));
        }
    }
    Ok(columns)
}

fn compression(table: &Definition) -> Result<Compression> {
    Ok(match table.parameter("parquet.compression").unwrap_or("snappy").trim().to_ascii_lowercase().as_str() {
        "snappy" => Compression::Snappy,
        "zstd" => Compression::Zstd,
        "gzip" => Compression::Gzip,
        "uncompressed" | "none" => Compression::Uncompressed,
        other => {
            return Err(Error::usage(format!(
                "parquet.compression is {other:?}, but must be snappy, zstd, gzip or uncompressed"
            )));
        }
    })
}

fn essence_of_columns(columns: &[ColumnDefinition]) -> Vec<String> {
    columns.iter().map(ColumnDefinition::essence).collect()
}

/// What decides how a source table or a lookup is read.
pub(super) fn essence_of_input(table: &Definition) -> serde_json::Value {
    let settings: Vec<_> =
        serde_settings::NAMES.iter().filter_map(|name| Some((name, table.serde_setting(name)?))).collect();
    let (columns, keys) = (essence_of_columns(&table.columns), essence_of_columns(&table.partition_keys));
    json!([columns, keys, table.location, table.format.serde, settings])
}

/// Leaves out comments, statistics and timestamps, which crawlers and Athena rewrite all the time.
fn fingerprint(
    target: &Definition,
    location: &Uri,
    source_table: Option<&Definition>,
    properties: &Properties,
    lookups: &[Lookup],
) -> String {
    let properties: Vec<_> =
        properties.iter().filter(|(name, _)| !matches!(*name, "on_delete" | "on_lookup_change")).collect();
    let compression = target.parameter("parquet.compression").map(str::to_ascii_lowercase);
    let essence = json!([
        essence_of_columns(&target.columns),
        essence_of_columns(&target.partition_keys),
        location.to_string(),
        compression,
        properties,
        source_table.map(essence_of_input)
    ]);
    let essences = lookups.iter().fold(essence.to_string(), |text, lookup| text + &lookup.essence.to_string());
    hex::encode(&Sha256::digest(essences)[..16])
}

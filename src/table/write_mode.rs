//! `hivedrop.write`: which of its sources' rows a table holds.

use super::{
    column::Column,
    definition::Definition,
    origin::{Origin, loose_name},
    properties::{Properties, nearest},
    types::Type,
};
use crate::error::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WriteMode {
    Append,
    ReplaceTable,
    ReplacePartitions,
    Upsert(Upsert),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Upsert {
    /// The indices of the key's columns.
    pub key: Vec<usize>,
    /// The values that mark a deletion, in the column that `is_operation`.
    pub deleting_values: Vec<String>,
}

impl WriteMode {
    /// A field of `delete_when` that is no column is added to the end of `columns`.
    pub(super) fn of(table: &Definition, properties: &Properties, columns: &mut Vec<Column>) -> Result<Self> {
        let modes = ["append", "replace_table", "replace_partitions", "upsert"];
        let mode = properties.choice("write", modes.map(|mode| (mode, mode)))?.unwrap_or("append");
        let needless = |names: &[&str]| match names.iter().find(|name| properties.text(name).is_some()) {
            Some(name) => Err(Error::usage(format!("hivedrop.{name} has no meaning where hivedrop.write is {mode}"))),
            None => Ok(()),
        };
        let is_partitioned = match &table.iceberg {
            Some(Ok(layout)) => !layout.spec.is_unpartitioned(),
            _ => !table.partition_keys.is_empty(),
        };
        match mode {
            "append" => needless(&["key", "delete_when", "newest_by"]).map(|()| Self::Append),
            "replace_table" => needless(&["key", "delete_when"]).map(|()| Self::ReplaceTable),
            "replace_partitions" if !is_partitioned => {
                Err(Error::usage("it has no partitions to replace; set hivedrop.write to replace_table"))
            }
            "replace_partitions" => needless(&["key", "delete_when"]).map(|()| Self::ReplacePartitions),
            _ if !table.is_iceberg() => {
                Err(Error::usage("hivedrop.write = upsert needs an Iceberg table, since Hive cannot delete a row"))
            }
            _ => {
                let mut key = key(properties, columns)?;
                // The order in which they are listed, or stand in the table, must not change a key.
                key.sort_by_key(|index| field_id(table, *index));
                key.dedup();
                Ok(Self::Upsert(Upsert { key, deleting_values: deleting_values(properties, columns)? }))
            }
        }
    }
}

/// It outlasts a change of the column's name.
pub(super) fn field_id(table: &Definition, column: usize) -> Option<i32> {
    let layout = table.iceberg.as_ref()?.as_ref().ok()?;
    Some(layout.schema.as_struct().fields().get(column)?.id)
}

fn key(properties: &Properties, columns: &mut [Column]) -> Result<Vec<usize>> {
    let mut key = Vec::new();
    for name in properties.names("key").into_iter().filter(|name| !name.contains(',')).map(str::to_lowercase) {
        let Some(index) = columns.iter().position(|column| column.name == name) else {
            let nearest = nearest(&name, columns.iter().map(|column| column.name.as_str()));
            return Err(Error::usage(format!(
                "hivedrop.key names {name:?}, which is no column; the nearest is {nearest}"
            )));
        };
        let column = &mut columns[index];
        if column.ty.is_nested() || matches!(column.ty, Type::Float | Type::Double) {
            return Err(Error::usage(format!("a {} cannot be part of hivedrop.key", column.ty)).in_column(name));
        }
        column.is_required = true;
        key.push(index);
    }
    if key.is_empty() {
        Err(Error::usage("hivedrop.write = upsert needs hivedrop.key, the columns that identify a row"))
    } else {
        Ok(key)
    }
}

fn deleting_values(properties: &Properties, columns: &mut Vec<Column>) -> Result<Vec<String>> {
    let condition = properties.get("delete_when", |text| {
        let (field, values) = text
            .split_once('=')
            .filter(|(field, values)| !field.trim().is_empty() && !values.trim().is_empty())
            .ok_or("a field and its values, like Op=D or Op=D|d")?;
        Ok::<_, &str>((field.trim().to_owned(), values.split('|').map(|value| value.trim().to_owned()).collect()))
    })?;
    let Some((field, values)) = condition else { return Ok(Vec::new()) };
    let is_named = |column: &Column| {
        [column.name.clone()]
            .into_iter()
            .chain(column.names_in_files())
            .any(|name| loose_name(&name) == loose_name(&field))
    };
    let index = columns.iter().position(is_named).unwrap_or(columns.len());
    if index == columns.len() {
        let is_optional = properties.names("optional").iter().any(|name| loose_name(name) == loose_name(&field));
        columns.push(Column {
            origin: Origin::OwnName,
            is_optional,
            ..Column::plain(&field.to_lowercase(), Type::String)
        });
    }
    columns[index].is_operation = true;
    Ok(values)
}

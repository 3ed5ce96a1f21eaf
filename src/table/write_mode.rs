//! `hivedrop.write`: which of its sources' rows a table holds.

use jiff::tz::TimeZone;

use super::{
    column::{Column, index_of},
    controls::identifying_columns,
    definition::Definition,
    origin::{Origin, loose_name},
    properties::*,
    refusals,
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
    /// Those of them that may have nothing finer than a millisecond. Athena's OPTIMIZE would cut that off, and the key's
    /// next change would then miss its row.
    pub in_whole_millis: Vec<usize>,
    pub order_by: Option<usize>,
    /// The values that mark a deletion, in the column that `is_operation`.
    pub deleting_values: Vec<String>,
}

impl WriteMode {
    pub fn upsert(&self) -> Option<&Upsert> {
        if let Self::Upsert(upsert) = self { Some(upsert) } else { None }
    }

    pub fn is_upsert(&self) -> bool {
        self.upsert().is_some()
    }

    pub fn replaces(&self) -> bool {
        matches!(self, Self::ReplaceTable | Self::ReplacePartitions)
    }

    /// A field of `delete_when` that is no column is added to the end of `columns`.
    pub(super) fn of(
        table: &Definition,
        properties: &Properties,
        zone: &TimeZone,
        columns: &mut Vec<Column>,
    ) -> Result<Self> {
        let needless = |needless: &[About]| match needless.iter().find(|about| table.setting(about.name).is_some()) {
            Some(About { name, .. }) => {
                let mode = table.setting(WRITE.about.name).or(WRITE.about.default_text()).unwrap_or_default();
                Err(Error::usage(format!("hivedrop.{name} has no meaning where hivedrop.write is {mode}")))
            }
            None => Ok(()),
        };
        let of_upsert = [KEY.about, ORDER_BY.about, DELETE_WHEN.about];
        let mode = properties.get_or_default(&WRITE)?;
        needless(&[if matches!(mode, Mode::Append | Mode::Upsert) { COMPLETE_WHEN.about } else { SAME_NAME.about }])?;
        let is_partitioned = match &table.iceberg {
            Some(Ok(layout)) => !layout.spec.is_unpartitioned(),
            _ => !table.partition_keys.is_empty(),
        };
        match mode {
            Mode::Append => needless(&of_upsert).and(needless(&[NEWEST_BY.about])).map(|()| Self::Append),
            Mode::ReplaceTable => needless(&of_upsert).map(|()| Self::ReplaceTable),
            Mode::ReplacePartitions if !is_partitioned => {
                Err(Error::usage("it has no partitions to replace; set hivedrop.write to replace_table"))
            }
            Mode::ReplacePartitions => {
                needless(&of_upsert).and(refusals::check_replaceable(table, zone)).map(|()| Self::ReplacePartitions)
            }
            Mode::Upsert if !table.is_iceberg() => {
                Err(Error::usage("hivedrop.write = upsert needs an Iceberg table, since Hive cannot delete a row"))
            }
            Mode::Upsert => {
                let mut key = key(properties, columns)?;
                // The order in which they are listed, or stand in the table, must not change a key.
                key.sort_by_key(|index| field_id(table, *index));
                key.dedup();
                let is_risky =
                    |index: &usize| columns[*index].ty == Type::Timestamp && !properties.has(&TIMESTAMP_PRECISION);
                let in_whole_millis = key.iter().copied().filter(is_risky).collect();
                Ok(Self::Upsert(Upsert {
                    key,
                    in_whole_millis,
                    order_by: properties.get(&ORDER_BY)?.map(|name| order_column(&name, columns)).transpose()?,
                    deleting_values: deleting_values(properties, columns)?,
                }))
            }
        }
    }
}

/// It outlasts a change of the column's name.
pub(super) fn field_id(table: &Definition, column: usize) -> Option<i32> {
    let layout = table.iceberg.as_ref()?.as_ref().ok()?;
    Some(layout.schema.as_struct().fields().get(column)?.id)
}

/// A name that stands alone is listed twice, and the hashes that ledgers hold depend on that.
fn key(properties: &Properties, columns: &mut [Column]) -> Result<Vec<usize>> {
    let key = identifying_columns(KEY.about, &properties.get(&KEY)?.unwrap_or_default(), columns)?;
    key.iter().for_each(|index| columns[*index].is_required = true);
    if key.is_empty() {
        Err(Error::usage("hivedrop.write = upsert needs hivedrop.key, the columns that identify a row"))
    } else {
        Ok(key)
    }
}

/// Its values must fit 64 bits, since the ledger keeps one for each key.
fn order_column(name: &str, columns: &mut [Column]) -> Result<usize> {
    let index = index_of(ORDER_BY.about, name.trim(), columns)?;
    let column = &mut columns[index];
    if !column.ty.is_integer()
        && !matches!(column.ty, Type::Date | Type::Timestamp | Type::Decimal { precision: ..=18, .. })
    {
        let message = "hivedrop.order_by takes a timestamp, a date, an integer, or a decimal of up to 18 digits";
        return Err(Error::usage(message).in_column(&column.name));
    }
    column.is_required = true;
    Ok(index)
}

fn deleting_values(properties: &Properties, columns: &mut Vec<Column>) -> Result<Vec<String>> {
    let Some((field, values)) = properties.get(&DELETE_WHEN)? else { return Ok(Vec::new()) };
    let is_named = |column: &Column| {
        [column.name.clone()]
            .into_iter()
            .chain(column.names_in_files())
            .any(|name| loose_name(&name) == loose_name(&field))
    };
    let index = columns.iter().position(is_named).unwrap_or(columns.len());
    if index == columns.len() {
        let is_optional =
            properties.get(&OPTIONAL)?.iter().flatten().any(|name| loose_name(name) == loose_name(&field));
        columns.push(Column {
            origin: Origin::OwnName,
            is_optional,
            ..Column::plain(&field.to_lowercase(), Type::String)
        });
    }
    columns[index].is_operation = true;
    Ok(values)
}

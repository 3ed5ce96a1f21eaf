//! A table's columns, typed, each with where its values come from.

use std::{collections::HashSet, fmt::Display, sync::Arc};

use super::{
    cell_format::CellFormat,
    definition::Definition,
    nearest::nearest,
    origin::{Origin, alternatives, normalise_name},
    properties::{COLUMN_FORMAT, COLUMN_FROM, OPTIONAL, Properties, REQUIRED},
    reading::Spelling,
    types::Type,
};
use crate::error::{Error, Result};

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    pub ty: Type,
    pub origin: Origin,
    pub format: Option<CellFormat>,
    /// Whether `hivedrop.optional` lets a file lack it.
    pub is_optional: bool,
    /// Whether a NULL in it is a bad row.
    pub is_required: bool,
    /// Whether its timestamps are instants, and not what a clock shows.
    pub has_instants: bool,
    /// Whether it is the field of `hivedrop.delete_when`.
    pub is_operation: bool,
    /// Set while a fix is tried. A cell that had a value then must have the same value now.
    pub earlier: Option<Arc<EarlierReading>>,
}

#[derive(Debug)]
pub struct EarlierReading {
    pub spelling: Spelling,
    pub format: Option<CellFormat>,
}

impl Column {
    pub fn plain(name: &str, ty: Type) -> Self {
        Self {
            name: name.to_owned(),
            ty,
            origin: Origin::OwnName,
            format: None,
            is_optional: false,
            is_required: false,
            has_instants: false,
            is_operation: false,
            earlier: None,
        }
    }

    /// The normalised names under which a file or its key may give this column.
    pub fn names_in_files(&self) -> Vec<String> {
        match &self.origin {
            Origin::OwnName | Origin::Key => vec![normalise_name(&self.name)],
            Origin::Header(from) => alternatives(from).map(normalise_name).collect(),
            _ => Vec::new(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Columns {
    pub all: Vec<Column>,
    /// Columns from this index on are partition keys.
    pub first_key: usize,
}

impl Columns {
    pub(super) fn of(table: &Definition, properties: &Properties) -> Result<Self> {
        Ok(Self { all: columns(table, properties)?, first_key: table.columns.len() })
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
    let optional = properties.get(&OPTIONAL)?.unwrap_or_default();
    let column = |(index, (name, ty)): (usize, &(String, Type))| {
        let origin = properties.of_column(&COLUMN_FROM, name, |from| Origin::parse(from, ty, &typed))?;
        let format = properties.of_column(&COLUMN_FORMAT, name, |format| match ty {
            Type::Date | Type::Timestamp => CellFormat::parse(format),
            _ if ty.contains(|ty| *ty == Type::Binary)
                && let Ok(format) = CellFormat::parse_for_bytes(format) =>
            {
                Ok(format)
            }
            Type::Binary => CellFormat::parse_for_bytes(format),
            _ if ty.is_nested() => CellFormat::parse(format),
            _ => Err("left out, since the column is not a date, a timestamp or binary"),
        })?;
        let is_optional = index < table.columns.len() && optional.iter().any(|listed| listed.to_lowercase() == *name);
        Ok(Column {
            name: name.clone(),
            ty: ty.clone(),
            origin: origin.unwrap_or(Origin::OwnName),
            format,
            is_optional,
            is_required: false,
            has_instants: matches!(&table.iceberg, Some(Ok(layout)) if layout.has_instants(index)),
            is_operation: false,
            earlier: None,
        })
    };
    let mut columns = typed.iter().enumerate().map(column).collect::<Result<Vec<_>>>()?;
    for name in properties.get(&REQUIRED)?.iter().flatten().filter(|name| !name.contains(',')) {
        let index = index_of(REQUIRED.about, name, &columns)?;
        columns[index].is_required = true;
    }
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

/// Of the column that `setting` names.
pub fn index_of(setting: impl Display, name: &str, columns: &[Column]) -> Result<usize> {
    let name = name.to_lowercase();
    columns.iter().position(|column| column.name == name).ok_or_else(|| {
        let nearest = nearest(&name, columns.iter().map(|column| column.name.as_str()));
        Error::usage(format!("{setting} names {name:?}, which is no column; the nearest is {nearest}"))
    })
}

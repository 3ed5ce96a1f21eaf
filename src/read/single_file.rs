//! A file that is not an archive, whatever its format.

use std::io::Read;

use super::{
    batch::Batches,
    binding::{Binder, Binding},
    json_lines::{JsonFile, JsonLines},
    parquet::{ParquetFile, Schemas},
    text::{Text, TextFile},
    workbook,
};
use crate::{
    error::{Error, Result},
    memory::Budget,
    table::{Column, FileKind, Reading},
};

/// Opened, with its fields not yet given to columns.
pub enum Unbound<'a> {
    Text(Box<Text<'a>>),
    JsonLines(Box<JsonLines>),
    Parquet(Schemas),
}

impl<'a> Unbound<'a> {
    /// `fits` tells a workbook's sheets apart.
    pub fn open(
        name: &str,
        bytes: impl Read + Send + 'a,
        reading: &Reading,
        budget: &Budget,
        fits: impl Fn(Text) -> Result<()>,
    ) -> Result<Self> {
        Ok(match reading.kind_of(name) {
            FileKind::Text => Self::Text(Text::of_file(name, bytes, reading)?.into()),
            FileKind::Workbook => Self::Text(workbook::open(bytes, reading, budget, fits)?.into()),
            FileKind::JsonLines => Self::JsonLines(JsonLines::read(name, bytes, reading, budget)?.into()),
            FileKind::Parquet => Self::Parquet(Schemas::read(bytes, &budget.spool)?),
            FileKind::Zip => return Err(Error::data("a zip inside a zip is not read; upload the inner one")),
        })
    }
}

pub enum SingleFile<'a> {
    Text(Box<TextFile<'a>>),
    JsonLines(Box<JsonFile>),
    Parquet(Box<ParquetFile>),
}

impl<'a> SingleFile<'a> {
    pub fn open(name: &str, bytes: impl Read + Send + 'a, binder: &Binder, budget: &Budget) -> Result<Self> {
        Ok(match Unbound::open(name, bytes, binder.reading, budget, |top| top.bind(binder).map(drop))? {
            Unbound::Text(text) => Self::Text(text.bind(binder)?.into()),
            Unbound::JsonLines(lines) => Self::JsonLines(lines.bind(binder)?.into()),
            Unbound::Parquet(schemas) => Self::Parquet(schemas.bind(binder)?.into()),
        })
    }

    pub fn binding(&mut self) -> &mut Binding {
        match self {
            Self::Text(file) => &mut file.shape.binding,
            Self::JsonLines(file) => &mut file.binding,
            Self::Parquet(file) => &mut file.binding,
        }
    }

    /// `columns` are those of the binding.
    pub fn into_batches(
        self,
        columns: &[Column],
        reading: &Reading,
        budget: &Budget,
    ) -> Result<Box<dyn Batches<'a> + 'a>> {
        Ok(match self {
            Self::Text(file) => Box::new(file.into_batches(columns, reading, budget)),
            Self::JsonLines(file) => Box::new(file.into_batches(columns, reading, budget)),
            Self::Parquet(file) => Box::new(file.into_batches(columns, &reading.spelling, budget)?),
        })
    }
}

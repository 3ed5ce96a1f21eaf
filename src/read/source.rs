//! A file of either format, opened far enough to know which field feeds each column.

use std::io::Read;

use super::{
    batch::Batches,
    binding::{Binder, Binding},
    parquet_file::ParquetFile,
    text::TextFile,
};
use crate::{
    error::Result,
    memory::Budget,
    table::{Column, Spelling},
};

pub enum Opened<'a> {
    Text(Box<TextFile<'a>>),
    Parquet(ParquetFile),
}

impl<'a> Opened<'a> {
    pub fn new(key: &str, bytes: impl Read + Send + 'a, binder: &Binder, budget: &Budget) -> Result<Self> {
        if binder.reading.takes_as_parquet(key) {
            ParquetFile::open(bytes, binder, &budget.spool).map(Self::Parquet)
        } else {
            TextFile::open(key, bytes, binder).map(|file| Self::Text(file.into()))
        }
    }

    #[cfg(feature = "sql")]
    pub fn binding(&mut self) -> &mut Binding {
        match self {
            Self::Text(file) => &mut file.shape.binding,
            Self::Parquet(file) => &mut file.binding,
        }
    }

    /// `columns` are those of the binding.
    pub fn into_batches(
        self,
        columns: &[Column],
        spelling: &Spelling,
        budget: &Budget,
    ) -> Result<Box<dyn Batches<'a> + 'a>> {
        let chunk_bytes = budget.chunk_bytes_for(columns);
        Ok(match self {
            Self::Text(file) => Box::new(file.into_batches(columns, spelling, chunk_bytes)),
            Self::Parquet(file) => Box::new(file.into_batches(columns, spelling, chunk_bytes)?),
        })
    }
}

//! One Parquet file: format version 1, statistics on, and no embedded Arrow schema.

use std::{
    io::{self, Read, Write},
    sync::Arc,
};

use bytes::{Buf, Bytes};
use parking_lot::Mutex;
use parquet::{
    errors::ParquetError,
    file::{
        reader::{ChunkReader, Length},
        writer::SerializedFileWriter,
    },
};
use rayon::prelude::*;

use super::{
    facts,
    layout::Layout,
    leaf::Leaf,
    output::{DataFile, Sink},
};
use crate::{
    error::{Error, Result},
    memory::Blob,
    partition::Partition,
};

/// How much is gathered before a call to the sink.
const APPEND_BYTES: usize = 1 << 20;

/// The leaves of each column.
fn empty_columns(layout: &Layout) -> Vec<Vec<Leaf>> {
    let mut columns: Vec<Vec<Leaf>> =
        layout.schema.root_schema().get_fields().iter().map(|_| Vec::with_capacity(1)).collect();
    for (index, descriptor) in layout.schema.columns().iter().enumerate() {
        columns[layout.schema.get_column_root_idx(index)].push(Leaf::new(Arc::clone(descriptor)));
    }
    columns
}

pub struct FileWriter<'a> {
    layout: Arc<Layout>,
    file: SerializedFileWriter<Outlet<'a>>,
    /// The open row group.
    columns: Vec<Vec<Leaf>>,
    rows: usize,
}

impl<'a> FileWriter<'a> {
    pub fn new(layout: Arc<Layout>, partition: Partition, sink: &'a dyn Sink) -> Result<Self> {
        let outlet = Outlet { sink, partition, gathered: Vec::new() };
        let file = SerializedFileWriter::new(outlet, layout.schema.root_schema_ptr(), Arc::clone(&layout.properties))?;
        Ok(Self { columns: empty_columns(&layout), layout, file, rows: 0 })
    }

    pub fn columns(&mut self) -> impl Iterator<Item = &mut [Leaf]> {
        self.columns.iter_mut().map(Vec::as_mut_slice)
    }

    pub fn add_rows(&mut self, rows: usize) {
        self.rows += rows;
    }

    pub fn held_rows(&self) -> usize {
        self.rows
    }

    pub fn held_bytes(&self) -> usize {
        self.columns.iter().flatten().map(Leaf::compressed_bytes).sum()
    }

    pub fn close_row_group(&mut self) -> Result<()> {
        self.write_row_group()?;
        self.columns = empty_columns(&self.layout);
        self.file.flush().map_err(ParquetError::from)?;
        Ok(())
    }

    fn write_row_group(&mut self) -> Result<()> {
        let rows = std::mem::take(&mut self.rows);
        if rows == 0 {
            return Ok(());
        }
        let leaves = std::mem::take(&mut self.columns).into_par_iter().flatten();
        let chunks = leaves.map(|leaf| leaf.close(&self.layout, rows)).collect::<Result<Vec<_>>>()?;
        let mut row_group = self.file.next_row_group()?;
        for (pages, summary) in chunks {
            row_group.append_column(&Pages { length: summary.bytes_written, blobs: Mutex::new(pages) }, summary)?;
        }
        row_group.close()?;
        Ok(())
    }

    pub fn close(mut self, output: &mut DataFile) -> Result<()> {
        self.write_row_group()?;
        output.leaves = facts::of_leaves(&self.file.finish()?);
        output.bytes = self.file.bytes_written() as u64;
        self.file.inner_mut().flush().map_err(ParquetError::from)?;
        Ok(())
    }
}

struct Outlet<'a> {
    sink: &'a dyn Sink,
    partition: Partition,
    gathered: Vec<u8>,
}

impl Write for Outlet<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = bytes.len().min(APPEND_BYTES - self.gathered.len());
        self.gathered.extend_from_slice(&bytes[..taken]);
        if self.gathered.len() == APPEND_BYTES {
            self.sink.append(&self.partition, &self.gathered)?;
            self.gathered.clear();
        }
        Ok(taken)
    }

    /// Also frees the buffer, since hundreds of files may be open.
    fn flush(&mut self) -> io::Result<()> {
        let gathered = std::mem::take(&mut self.gathered);
        if gathered.is_empty() { Ok(()) } else { Ok(self.sink.append(&self.partition, &gathered)?) }
    }
}

/// A column chunk's pages, which the `parquet` crate reads once, from their start.
struct Pages {
    length: u64,
    blobs: Mutex<Vec<Blob>>,
}

impl Length for Pages {
    fn len(&self) -> u64 {
        self.length
    }
}

impl ChunkReader for Pages {
    type T = PageReader;

    fn get_read(&self, _start: u64) -> parquet::errors::Result<Self::T> {
        let blobs = std::mem::take(&mut *self.blobs.lock()).into_iter();
        Ok(PageReader { blobs, current: Bytes::new() })
    }

    fn get_bytes(&self, _start: u64, _length: usize) -> parquet::errors::Result<Bytes> {
        Err(ParquetError::General("pages are read as a stream".into()))
    }
}

struct PageReader {
    blobs: std::vec::IntoIter<Blob>,
    current: Bytes,
}

impl Read for PageReader {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.current.is_empty()
            && let Some(blob) = self.blobs.next()
        {
            self.current = blob.read()?;
        }
        let length = into.len().min(self.current.len());
        self.current.copy_to_slice(&mut into[..length]);
        Ok(length)
    }
}

impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        let foreign = |error: &dyn std::fmt::Display| Self::service(format!("writing Parquet failed: {error}"));
        match error {
            ParquetError::External(cause) => match cause.downcast::<io::Error>() {
                Ok(cause) => Self::from_io(*cause, |cause| foreign(&cause)),
                Err(cause) => foreign(&cause),
            },
            other => foreign(&other),
        }
    }
}

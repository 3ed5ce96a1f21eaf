//! Rows packed for the spool, as compressed Arrow IPC.

use arrow::{
    array::RecordBatch,
    error::ArrowError,
    ipc::{reader::StreamReader, writer::StreamWriter},
};

use crate::error::{Error, Result};

pub fn pack(batch: &RecordBatch) -> Result<Vec<u8>> {
    let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
    writer.write(batch)?;
    snap::raw::Encoder::new().compress_vec(&writer.into_inner()?).map_err(unreadable)
}

/// The rows, and the bytes that they take unpacked.
pub fn unpack(packed: &[u8]) -> Result<(RecordBatch, usize)> {
    let stream = snap::raw::Decoder::new().decompress_vec(packed).map_err(unreadable)?;
    let batch =
        StreamReader::try_new(&stream[..], None)?.next().unwrap_or(Err(ArrowError::IpcError("no batch".into())))?;
    Ok((batch, stream.len()))
}

fn unreadable(error: snap::Error) -> Error {
    Error::service(format!("rows set aside on disk are unreadable: {error}"))
}

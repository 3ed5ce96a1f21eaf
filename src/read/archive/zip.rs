//! The members of a zip that hold rows, each as a stream.

use std::{
    io::Read,
    sync::{Arc, mpsc},
    thread,
};

use bytes::Bytes;
use parking_lot::Mutex;
use zip::result::ZipError;

use super::{
    choice::{Choice, Members, check_size},
    directory::{Part, Zip, damaged, open_zip},
};
use crate::{
    error::{Error, Result},
    memory::{PieceReader, Spool},
    read::compression::Stream,
    table::Natural,
};

const PIECE_BYTES: u64 = 256 << 10;

pub fn members(bytes: impl Read, choice: &Choice, spool: &Spool) -> Result<Members> {
    let (zip, all) = open_zip(&spool.copy_to_file(bytes)?, choice.reading.encoding)?;
    let mut parts = Vec::new();
    for part in all {
        if choice.takes(&part.name)? {
            parts.push(part);
        }
    }
    parts.sort_by_cached_key(|part| Natural::of(&part.name.text));
    check_size(parts.iter().fold(0, |total, part| total.saturating_add(part.size)))?;
    if let Some(Part { name, .. }) = parts.iter().find(|part| part.is_encrypted) {
        return Err(Error::data(format!("in {}: the zip is encrypted; upload one with no password", name.text)));
    } else if parts.is_empty() {
        return Err(choice.found_nothing());
    }
    let zip = Arc::new(Mutex::new(zip));
    Ok(Box::new(parts.into_iter().map(move |part| Ok((part.name.text.clone(), stream(Arc::clone(&zip), part))))))
}

/// A member's reader borrows the zip, so that of a large one lives on a thread of its own, which also unpacks ahead.
fn stream(zip: Arc<Mutex<Zip>>, part: Part) -> Stream<'static> {
    let (sender, pieces) = mpsc::sync_channel(2);
    let fits_the_channel = part.size <= PIECE_BYTES;
    let send_all = move || {
        if let Err(error) = unpack(&mut zip.lock(), &part, |piece| sender.send(Ok(piece)).is_ok()) {
            let _ = sender.send(Err(error));
        }
    };
    if fits_the_channel {
        send_all();
    } else {
        // If no thread starts, the channel closes, and the reader fails.
        let _ = thread::Builder::new().spawn(send_all);
    }
    Box::new(PieceReader::new(move || pieces.recv().ok()))
}

/// The last piece is empty. `send` tells whether more is wanted.
fn unpack(zip: &mut Zip, part: &Part, send: impl Fn(Bytes) -> bool) -> Result<()> {
    let mut member = zip.by_index(part.index).map_err(|error| match error {
        ZipError::UnsupportedArchive(_) | ZipError::CompressionMethodNotSupported(_) => {
            Error::data("its compression method cannot be read; zip it with Deflate")
        }
        other => damaged(other),
    })?;
    let mut size = 0;
    loop {
        let mut piece = Vec::with_capacity(PIECE_BYTES.min(part.size) as usize);
        let length = member.by_ref().take(PIECE_BYTES).read_to_end(&mut piece).map_err(damaged)?;
        size += length as u64;
        if size > part.size {
            return Err(damaged("a member is longer than the directory says"));
        } else if !send(piece.into()) || length == 0 {
            return Ok(());
        }
    }
}

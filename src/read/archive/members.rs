//! The members of a zip that hold rows, each as a stream.

use std::{
    io::Read,
    sync::{Arc, mpsc},
    thread, vec,
};

use bytes::Bytes;
use parking_lot::Mutex;
use zip::result::ZipError;

use super::directory::{Part, Zip, damaged, open_zip};
use crate::{
    error::{Error, Result},
    memory::{PieceReader, Spool},
    table::{Natural, Reading, hive_path},
};

/// More than a function can convert in its time.
const MAX_UNPACKED_BYTES: u64 = 64 << 30;
const PIECE_BYTES: u64 = 256 << 10;
/// Windows leaves these in folders.
const LITTER: [&str; 2] = ["thumbs.db", "desktop.ini"];

pub struct Members {
    zip: Arc<Mutex<Zip>>,
    parts: vec::IntoIter<Part>,
}

impl Members {
    /// There is at least one. They come in the order of their names.
    pub fn open(key: &str, bytes: impl Read, reading: &Reading, spool: &Spool) -> Result<Self> {
        let (zip, mut parts) = open_zip(&spool.copy_to_file(bytes)?, reading.encoding)?;
        parts.retain(|part| {
            let file_name = part.name.rsplit('/').next().unwrap_or_default().to_lowercase();
            let is_ignored = reading.ignores_key(&format!("{key}/{}", part.name));
            hive_path::is_visible(part.name.trim_start_matches("./"))
                && !LITTER.contains(&file_name.as_str())
                && !is_ignored
        });
        parts.sort_by_cached_key(|part| Natural::of(&part.name));
        let needs_names = reading.ignore_keys.as_ref().is_some_and(|pattern| !pattern.as_str().is_ascii());
        if needs_names && parts.iter().any(|part| part.is_garbled) {
            Err(Error::data(
                "the names in the zip are not UTF-8, so hivedrop.ignore_keys cannot match them; \
                 set hivedrop.encoding, which is cp932 for Japanese Windows, or zip it with UTF-8 names",
            ))
        } else if let Some(Part { name, .. }) = parts.iter().find(|part| part.is_encrypted) {
            Err(Error::data(format!("in {name}: the zip is encrypted; upload one with no password")))
        } else if parts.iter().fold(0_u64, |total, part| total.saturating_add(part.size)) > MAX_UNPACKED_BYTES {
            Err(Error::data("the zip unpacks to more than the limit of 64 GiB; split it"))
        } else if parts.is_empty() {
            Err(Error::data("the zip has no file that is not hidden or ignored, which usually means a failed export"))
        } else {
            Ok(Self { zip: Arc::new(zip.into()), parts: parts.into_iter() })
        }
    }
}

impl Iterator for Members {
    type Item = (String, PieceReader);

    /// A member's reader borrows the zip, so it lives on a thread of its own, which also unpacks ahead.
    fn next(&mut self) -> Option<Self::Item> {
        let part = self.parts.next()?;
        let name = part.name.clone();
        let zip = Arc::clone(&self.zip);
        let (sender, pieces) = mpsc::sync_channel(2);
        // If no thread starts, the channel closes, and the reader fails.
        let _ = thread::Builder::new().spawn(move || {
            if let Err(error) = unpack(&mut zip.lock(), &part, |piece| sender.send(Ok(piece)).is_ok()) {
                let _ = sender.send(Err(error));
            }
        });
        Some((name, PieceReader::new(move || pieces.recv().ok())))
    }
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

//! Reads one exact version of an object to its end, resuming where a connection breaks, and checks its checksum.

use aws_smithy_checksums::http::HttpChecksum;
use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::{Bytes, BytesMut};
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use tokio::sync::mpsc;

use super::{Download, Resume, Store, Version, back_off, with_retries};
use crate::{
    error::{Error, Fault, Result},
    memory::PieceReader,
    table::Uri,
};

/// In a row, with no byte received between them.
const MAX_RESUMES: u32 = 5;
/// The network's small pieces are joined, so that the converter is woken less often.
const PIECE_BYTES: usize = 256 << 10;

/// Large enough that a request's delay is a small part of its time.
const RANGE_BYTES: u64 = 8 << 20;

pub struct Body<'a> {
    store: &'a dyn Store,
    uri: Uri,
    pub version: Version,
    stream: Option<BoxStream<'a, Result<Bytes>>>,
    offset: u64,
    integrity: Integrity,
    digest: Option<Box<blake3::Hasher>>,
}

/// The checksum is computed here, not by the SDK, so that it covers a download that was resumed.
enum Integrity {
    NoChecksum,
    Checking { computed: Box<dyn HttpChecksum>, expected: String },
    Sound,
    Damaged,
}

impl<'a> Body<'a> {
    /// Asks for nothing until it is read.
    pub fn of(store: &'a dyn Store, uri: &Uri, version: Version) -> Self {
        Self {
            store,
            uri: uri.object(),
            version,
            stream: None,
            offset: 0,
            integrity: Integrity::NoChecksum,
            digest: None,
        }
    }

    /// Starts on whatever version is there now.
    pub async fn open(store: &'a dyn Store, uri: &Uri) -> Result<Option<Self>> {
        let Some(download) = store.get(uri, None).await? else { return Ok(None) };
        let mut body = Self::of(store, uri, download.version.clone());
        body.follow(download);
        Ok(Some(body))
    }

    pub fn with_digest(mut self) -> Self {
        self.digest = Some(Box::default());
        self
    }

    /// Reads a large object by several ranges at once, since one connection is slower than a large function's network.
    /// They are taken in order, so the checksum that came with the whole object's answer still covers them.
    pub async fn use_connections(&mut self, connections: usize) -> Result<()> {
        let Self { store, offset, .. } = *self;
        let size = self.version.size;
        if connections < 2 || size - offset <= 2 * RANGE_BYTES {
            return Ok(());
        }
        if self.stream.is_none() {
            self.resume().await?;
        }
        let (uri, etag) = (self.uri.clone(), self.version.etag.clone());
        let fetch = move |start: u64| {
            let (uri, etag) = (uri.clone(), etag.clone());
            async move { with_retries(|| store.get_range(&uri, start..size.min(start + RANGE_BYTES), Some(&etag))).await }
        };
        let ranges = stream::iter((offset..size).step_by(RANGE_BYTES as usize)).map(fetch).buffered(connections);
        self.stream = Some(ranges.flat_map(|range| stream::iter(in_pieces(range))).boxed());
        Ok(())
    }

    /// Whether the bytes so far cannot have been damaged unnoticed, as far as the object lets us tell.
    pub fn is_verified(&self) -> Result<bool> {
        match self.integrity {
            Integrity::NoChecksum | Integrity::Sound => Ok(true),
            Integrity::Checking { .. } => Ok(false),
            Integrity::Damaged => Err(Error::new(
                Fault::Busy,
                "the downloaded bytes do not match the object's checksum, so none was used; try again",
            )),
        }
    }

    /// Reads what is left, and returns the digest of the whole if one was asked for.
    pub async fn finish(&mut self) -> Result<Option<blake3::Hash>> {
        while self.next().await?.is_some() {}
        Ok(self.digest.as_ref().map(|digest| digest.finalize()))
    }

    /// Reads until `bytes` are gathered or the object ends.
    pub async fn gather(&mut self, bytes: usize) -> Result<Bytes> {
        let mut gathered = BytesMut::with_capacity(bytes.min(self.version.size.saturating_sub(self.offset) as usize));
        while gathered.len() < bytes
            && let Some(piece) = self.next().await?
        {
            if gathered.is_empty() && piece.len() >= bytes {
                return Ok(piece);
            }
            gathered.extend_from_slice(&piece);
        }
        Ok(gathered.freeze())
    }

    /// A blocking reader, and the work that feeds it, at most `ahead` bytes ahead.
    pub fn reader(&mut self, ahead: usize) -> (PieceReader, impl Future<Output = ()>) {
        let (sender, mut pieces) = mpsc::channel((ahead / PIECE_BYTES).max(2));
        let feed = async move {
            loop {
                let piece = self.gather(PIECE_BYTES).await;
                let is_last = !piece.as_ref().is_ok_and(|piece| !piece.is_empty());
                if sender.send(piece).await.is_err() || is_last {
                    return;
                }
            }
        };
        (PieceReader::new(move || pieces.blocking_recv()), feed)
    }

    /// Fails with `Fault::Changed` once the version has been replaced or deleted.
    async fn next(&mut self) -> Result<Option<Bytes>> {
        let mut resumes = 0;
        loop {
            let received = match &mut self.stream {
                Some(stream) => stream.next().await,
                None if self.offset >= self.version.size => None,
                None => {
                    self.resume().await?;
                    continue;
                }
            };
            let error = match received {
                Some(Ok(bytes)) => {
                    self.take_in(&bytes);
                    return Ok(Some(bytes));
                }
                Some(Err(error)) => error,
                None => Error::new(Fault::Unanswered, "s3:GetObject ended early"),
            };
            self.stream = None;
            if self.offset >= self.version.size {
                return self.verify().map(|()| None);
            } else if resumes == MAX_RESUMES {
                return Err(error);
            }
            back_off(resumes).await;
            resumes += 1;
        }
    }

    async fn resume(&mut self) -> Result<()> {
        let rest = self.store.get(&self.uri, Some(Resume { etag: &self.version.etag, offset: self.offset })).await?;
        self.follow(rest.ok_or_else(|| Error::new(Fault::Changed, "an object was deleted while it was being read"))?);
        Ok(())
    }

    fn follow(&mut self, download: Download) {
        if let (0, Some(checksum)) = (self.offset, download.checksum) {
            self.integrity =
                Integrity::Checking { computed: checksum.algorithm.into_impl(), expected: checksum.base64 };
        }
        self.stream = Some(download.body);
    }

    fn take_in(&mut self, bytes: &[u8]) {
        self.offset += bytes.len() as u64;
        if let Integrity::Checking { computed, .. } = &mut self.integrity {
            computed.update(bytes);
        }
        if let Some(digest) = &mut self.digest {
            digest.update(bytes);
        }
    }

    fn verify(&mut self) -> Result<()> {
        self.integrity = match std::mem::replace(&mut self.integrity, Integrity::NoChecksum) {
            Integrity::Checking { computed, expected } => {
                if STANDARD.encode(computed.finalize()) == expected {
                    Integrity::Sound
                } else {
                    Integrity::Damaged
                }
            }
            settled => settled,
        };
        self.is_verified().map(drop)
    }
}

fn in_pieces(range: Result<Bytes>) -> Vec<Result<Bytes>> {
    match range {
        Ok(bytes) => bytes.chunks(PIECE_BYTES).map(|piece| Ok(bytes.slice_ref(piece))).collect(),
        Err(error) => vec![Err(error)],
    }
}

/// A small object's bytes and ETag. If it is replaced meanwhile, the new version is read.
pub async fn read_whole(store: &dyn Store, uri: &Uri) -> Result<Option<(Bytes, String)>> {
    let mut attempts = 0;
    loop {
        attempts += 1;
        let Some(mut body) = Body::open(store, uri).await? else { return Ok(None) };
        match body.gather(usize::MAX).await {
            Ok(bytes) => return Ok(Some((bytes, body.version.etag))),
            Err(error) if matches!(error.fault, Fault::Changed | Fault::Busy) && attempts < MAX_RESUMES => {}
            Err(error) => return Err(error),
        }
    }
}

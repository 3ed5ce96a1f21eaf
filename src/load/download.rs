//! Reads one exact version of an object to its end, resuming where a connection breaks.

use std::io::{self, Read};

use bytes::{Buf, Bytes, BytesMut};
use futures::{StreamExt, stream::BoxStream};
use tokio::sync::mpsc;

use super::back_off;
use crate::{
    error::{Error, Fault, Result},
    ports::{Download, Resume, Store, Version},
    table::Uri,
};

/// In a row, with no byte received between them.
const MAX_RESUMES: u32 = 5;
/// The network's small pieces are joined, so that the converter is woken less often.
const PIECE_BYTES: usize = 256 << 10;

pub struct Body<'a> {
    store: &'a dyn Store,
    uri: &'a Uri,
    pub version: Version,
    stream: Option<BoxStream<'static, Result<Bytes>>>,
    offset: u64,
}

impl<'a> Body<'a> {
    /// Asks for nothing until it is read.
    pub fn of(store: &'a dyn Store, uri: &'a Uri, version: Version) -> Self {
        Self { store, uri, version, stream: None, offset: 0 }
    }

    /// Starts on whatever version is there now.
    pub async fn open(store: &'a dyn Store, uri: &'a Uri) -> Result<Option<Self>> {
        let opened = |Download { version, body }| Self { stream: Some(body), ..Self::of(store, uri, version) };
        Ok(store.get(uri, None).await?.map(opened))
    }

    /// Fails with `Fault::Changed` once the version has been replaced or deleted.
    async fn next(&mut self) -> Result<Option<Bytes>> {
        let mut resumes = 0;
        loop {
            let stream = match &mut self.stream {
                Some(stream) => stream,
                None if self.offset >= self.version.size => return Ok(None),
                None => {
                    let rest = self
                        .store
                        .get(self.uri, Some(Resume { etag: &self.version.etag, offset: self.offset }))
                        .await?;
                    self.stream.insert(
                        rest.ok_or_else(|| Error::new(Fault::Changed, format!("{} has been deleted", self.uri)))?.body,
                    )
                }
            };
            let error = match stream.next().await {
                Some(Ok(bytes)) => {
                    self.offset += bytes.len() as u64;
                    return Ok(Some(bytes));
                }
                None if self.offset >= self.version.size => return Ok(None),
                None => Error::service(format!("s3:GetObject on {} ended early", self.uri)),
                // With every byte here, this is a failed checksum, which no resume mends.
                Some(Err(error)) if self.offset >= self.version.size => return Err(error),
                Some(Err(error)) => error,
            };
            self.stream = None;
            if resumes == MAX_RESUMES {
                return Err(error);
            }
            back_off(resumes).await;
            resumes += 1;
        }
    }

    /// Reads until `bytes` are gathered or the object ends.
    pub async fn gather(&mut self, bytes: usize) -> Result<Bytes> {
        let mut gathered = BytesMut::with_capacity(bytes.min(self.version.size as usize));
        while gathered.len() < bytes
            && let Some(piece) = self.next().await?
        {
            gathered.extend_from_slice(&piece);
        }
        Ok(gathered.freeze())
    }

    /// A blocking reader, and the work that feeds it, at most `ahead` bytes ahead.
    pub fn into_reader(mut self, ahead: usize) -> (Reader, impl Future<Output = ()> + use<'a>) {
        let (sender, pieces) = mpsc::channel((ahead / PIECE_BYTES).max(2));
        let feed = async move {
            loop {
                let piece = self.gather(PIECE_BYTES).await;
                let is_last = !piece.as_ref().is_ok_and(|piece| !piece.is_empty());
                if sender.send(piece).await.is_err() || is_last {
                    return;
                }
            }
        };
        (Reader { pieces, current: Bytes::new(), is_finished: false }, feed)
    }
}

pub struct Reader {
    /// An empty piece marks the end, so that an abandoned download cannot pass for a whole one.
    pieces: mpsc::Receiver<Result<Bytes>>,
    current: Bytes,
    is_finished: bool,
}

impl Read for Reader {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.current.is_empty() && !self.is_finished {
            self.current =
                self.pieces.blocking_recv().unwrap_or_else(|| Err(Error::service("the download was stopped")))?;
            self.is_finished = self.current.is_empty();
        }
        let length = into.len().min(self.current.len());
        self.current.copy_to_slice(&mut into[..length]);
        Ok(length)
    }
}

//! Reads the bytes that another thread sends, piece by piece.

use std::io::{self, Read};

use bytes::{Buf, Bytes};

use crate::error::{Error, Result};

pub struct PieceReader {
    receive: Box<dyn FnMut() -> Option<Result<Bytes>> + Send>,
    current: Bytes,
    is_finished: bool,
}

impl PieceReader {
    /// The sender ends with an empty piece, so that work which was abandoned cannot pass for whole.
    pub fn new(receive: impl FnMut() -> Option<Result<Bytes>> + Send + 'static) -> Self {
        Self { receive: Box::new(receive), current: Bytes::new(), is_finished: false }
    }
}

impl Read for PieceReader {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.current.is_empty() && !self.is_finished {
            self.current = (self.receive)().unwrap_or_else(|| Err(Error::service("reading was stopped")))?;
            self.is_finished = self.current.is_empty();
        }
        let length = into.len().min(self.current.len());
        self.current.copy_to_slice(&mut into[..length]);
        Ok(length)
    }
}

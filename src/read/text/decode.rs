//! Turns a file's bytes into text: decompresses by extension, then decodes. Nothing is guessed or replaced.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding};

use crate::error::{Error, Result};

/// Small enough to stay in the processor's cache between reading and decoding.
const READ_BYTES: usize = 64 << 10;

/// The first bytes of files that get uploaded under a CSV's name, and what to do about each.
const NOT_TEXT: [(&[u8], &str); 9] = [
    (b"\x1f\x8b", "gzip data; end its name in .gz"),
    (b"\x28\xb5\x2f\xfd", "zstd data; end its name in .zst"),
    (b"BZh91AY&SY", "bzip2 data; end its name in .bz2"),
    (b"PAR1\x15", "Parquet; end its name in .parquet"),
    (b"PK\x03\x04", "a zip archive or an Excel workbook; end its name in .zip or .xlsx"),
    (b"\xd0\xcf\x11\xe0\xa1\xb1", "an old or encrypted Excel workbook; save it as .xlsx, with no password"),
    (b"\x89PNG", "a PNG image"),
    (b"\xff\xd8\xff", "a JPEG image"),
    (b"%PDF-", "a PDF document"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packing {
    Plain,
    Gzip,
    Zstd,
    Bzip2,
}

impl Packing {
    pub fn of(name: &str) -> Result<Self> {
        let name = name.to_ascii_lowercase();
        let refuse = |what: &str| Err(Error::data(what));
        match name.rsplit_once('.').map_or("", |(_, extension)| extension) {
            _ if name.ends_with(".tar.gz") => refuse("a tar archive cannot be read; upload each CSV on its own"),
            "gz" | "gzip" => Ok(Self::Gzip),
            "zst" | "zstd" => Ok(Self::Zstd),
            "bz2" => Ok(Self::Bzip2),
            kind @ ("7z" | "tar" | "tgz" | "xz" | "lz4" | "lzo" | "snappy") => refuse(&format!(
                "a .{kind} file cannot be read; upload the CSV itself, plain or as .zip, .gz, .zst or .bz2"
            )),
            kind @ ("xls" | "xlsb" | "ods") => {
                refuse(&format!("a .{kind} workbook cannot be read; save it as .xlsx or CSV"))
            }
            _ => Ok(Self::Plain),
        }
    }

    fn unpack<'a>(self, bytes: impl Read + Send + 'a) -> io::Result<Box<dyn Read + Send + 'a>> {
        Ok(match self {
            Self::Plain => Box::new(bytes),
            Self::Gzip => Box::new(flate2::read::MultiGzDecoder::new(bytes)),
            Self::Zstd => Box::new(zstd::Decoder::new(bytes)?),
            Self::Bzip2 => Box::new(bzip2::read::MultiBzDecoder::new(bytes)),
        })
    }

    fn blame(self, error: io::Error) -> Error {
        Error::from_io(error, |error| {
            let name = match self {
                Self::Plain => return Error::service(format!("reading failed: {error}")),
                Self::Gzip => "gzip",
                Self::Zstd => "zstd",
                Self::Bzip2 => "bzip2",
            };
            Error::data(format!(
                "the {name} data is cut short or damaged ({error}); compress and upload the file again"
            ))
            .unless_the_disk_failed(error)
        })
    }
}

/// Why no more text will come.
#[derive(Debug)]
pub enum End {
    Finished,
    /// The text so far is good, and the error belongs to the line that it ends in.
    Undecodable(Error),
}

pub struct TextReader<'a> {
    bytes: BufReader<Box<dyn Read + Send + 'a>>,
    packing: Packing,
    decoder: Decoder,
    is_at_start: bool,
}

impl<'a> TextReader<'a> {
    pub fn new(name: &str, bytes: impl Read + Send + 'a, encoding: &'static Encoding) -> Result<Self> {
        let packing = Packing::of(name)?;
        let bytes = BufReader::with_capacity(READ_BYTES, packing.unpack(bytes).map_err(|error| packing.blame(error))?);
        Ok(Self { bytes, packing, decoder: encoding.new_decoder(), is_at_start: true })
    }

    /// Appends to `text` until it is about `length` bytes long, or the file ends.
    pub fn fill(&mut self, text: &mut String, length: usize) -> Result<Option<End>> {
        // The decoder needs room for one whole character.
        text.reserve_exact((length + 4).saturating_sub(text.len()));
        while text.len() < length {
            let bytes = self.bytes.fill_buf().map_err(|error| self.packing.blame(error))?;
            if std::mem::take(&mut self.is_at_start) {
                refuse_what_is_not_text(bytes)?;
            }
            let is_last = bytes.is_empty();
            let wanted = &bytes[..bytes.len().min(length - text.len())];
            let (result, read) = self.decoder.decode_to_string_without_replacement(wanted, text, is_last);
            self.bytes.consume(read);
            match result {
                DecoderResult::Malformed(..) => {
                    return Ok(Some(End::Undecodable(undecodable(self.decoder.encoding()))));
                }
                DecoderResult::InputEmpty if is_last => return Ok(Some(End::Finished)),
                DecoderResult::OutputFull if text.len() < length => text.reserve(16),
                _ => {}
            }
        }
        Ok(None)
    }
}

fn refuse_what_is_not_text(start: &[u8]) -> Result<()> {
    if start.is_empty() {
        return Err(Error::data(
            "the file is empty, which usually means a failed export; a file with no rows keeps its header",
        ));
    }
    match NOT_TEXT.iter().find(|(signature, _)| start.starts_with(signature)) {
        Some((_, what)) => Err(Error::data(format!("the file is not text but {what}"))),
        None => Ok(()),
    }
}

/// Many encodings would decode the same bytes, each to other text, so none is offered as a fix.
fn undecodable(encoding: &'static Encoding) -> Error {
    Error::data(format!(
        "the bytes are not valid {}; set hivedrop.encoding to the file's, such as cp932 for Japanese Excel, \
         windows-1252 for Western Excel, or utf-8",
        encoding.name()
    ))
}

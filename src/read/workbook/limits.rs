//! Refuses a workbook that is damaged or too large, before the reader holds any of it in memory.

use std::{
    fmt::Display,
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek},
};

use crate::{
    error::{Error, Result},
    memory::Ceiling,
    read::archive::{self, Part},
};

/// A full sheet of a hundred columns has less.
const MAX_XML_BYTES: u64 = 4 << 30;
/// A cell holds 32,767 characters, and each may be escaped.
const MAX_BYTES_BETWEEN_TAGS: usize = 1 << 20;
/// Begins the old binary format, which also wraps an encrypted workbook.
const COMPOUND_FILE: [u8; 4] = *b"\xd0\xcf\x11\xe0";

pub fn damaged(cause: impl Display) -> Error {
    Error::data("the file cannot be read as an Excel workbook; save it again as .xlsx")
        .with_detail(cause.to_string())
        .unless_the_disk_failed(cause)
}

pub fn check(mut file: &File, ceiling: Ceiling) -> Result<()> {
    let mut start = [0; 4];
    file.read_exact(&mut start).and_then(|()| file.rewind()).map_err(damaged)?;
    if start == COMPOUND_FILE {
        return Err(Error::data(
            "the workbook is encrypted, or in the old .xls format; save it as .xlsx, with no password",
        ));
    }
    let (mut zip, mut parts) =
        archive::open_zip(file, encoding_rs::UTF_8).map_err(|error| damaged(error.message.clone()))?;
    parts.retain(|part| part.name.ends_with(".xml") || part.name.ends_with(".rels"));
    if parts.iter().fold(0_u64, |total, part| total.saturating_add(part.size)) > MAX_XML_BYTES {
        return Err(Error::data("the workbook unpacks to more than the limit of 4 GiB; export the sheet as CSV"));
    }
    ceiling.ensure(parts.iter().map(memory_for).sum(), || "the workbook's text and styles".into())?;
    // The reader stops at the last cell, and so never reaches a part's checksum.
    for part in &parts {
        let bytes = zip.by_index(part.index).map_err(damaged)?;
        read_through(BufReader::with_capacity(64 << 10, bytes), part.size).map_err(damaged)?;
    }
    file.rewind().map_err(damaged)
}

/// The reader holds these parts whole.
fn memory_for(part: &Part) -> usize {
    let times = match part.name.to_lowercase().rsplit('/').next() {
        Some("sharedstrings.xml") => 3,
        Some("styles.xml") => 12,
        Some("workbook.xml") => 3,
        _ => 0,
    };
    times * part.size as usize
}

fn read_through(mut xml: impl BufRead, declared_size: u64) -> io::Result<()> {
    let mut size = 0;
    let mut since_tag = 0;
    loop {
        let bytes = xml.fill_buf()?;
        let length = bytes.len();
        size += length as u64;
        since_tag = memchr::memrchr(b'<', bytes).map_or(since_tag + length, |at| length - at);
        if size > declared_size || since_tag > MAX_BYTES_BETWEEN_TAGS {
            return Err(io::Error::other("a part or a cell is longer than it can be"));
        } else if length == 0 {
            return Ok(());
        }
        xml.consume(length);
    }
}

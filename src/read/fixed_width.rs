//! Fixed-width records. Fields are counted in bytes, so a record is cut first and decoded after.
//!
//! Until then each byte stands in the text as the character of its own number, which lets lines be found as in any file.

use std::{
    borrow::Cow,
    io::{BufRead, BufReader},
    ops::Range,
};

use encoding_rs::{Encoding, mem::encode_latin1_lossy};

use super::{
    binding::{Binder, byte_ranges},
    compression::{Stream, unreadable},
    lines::{Cut, LineFile, LineFormat, Row},
    text::{
        self,
        chunks::Chunker,
        decode::{End, READ_BYTES, TextSource},
    },
};
use crate::{
    error::{Error, Result},
    table::Reading,
    values::Cause,
};

const PADDING: [char; 2] = [' ', '\u{3000}'];

pub struct FixedWidth<'a> {
    chunker: Chunker<'a>,
    encoding: &'static Encoding,
}

impl<'a> FixedWidth<'a> {
    pub fn open(bytes: Stream<'a>, reading: &Reading) -> Result<Self> {
        let mut bytes = BufReader::with_capacity(READ_BYTES, bytes);
        let (encoding, mark) =
            Encoding::for_bom(bytes.fill_buf().map_err(unreadable)?).unwrap_or((reading.encoding, 0));
        bytes.consume(mark);
        if !encoding.is_ascii_compatible() {
            return Err(Error::data(format!(
                "fixed-width fields cannot be counted in {}; send the file in another encoding, such as cp932 or utf-8",
                encoding.name()
            )));
        }
        let records = Records { bytes, record_length: reading.record_length, length_so_far: 0 };
        Ok(Self { chunker: text::begin(records, reading)?, encoding })
    }

    pub fn bind(mut self, binder: &Binder) -> Result<LineFile<'a>> {
        let Reading { record_length, fills_short_rows, .. } = *binder.reading;
        let fields = byte_ranges(binder.columns());
        let needed = fields.iter().map(|field| field.end).max();
        let needed =
            needed.ok_or_else(|| Error::usage("hivedrop.format is fixed, but no column is taken from bytes(…)"))?;
        if record_length.is_some_and(|length| length < needed) {
            return Err(Error::usage(format!(
                "a column ends at byte {needed}, which is beyond hivedrop.record_length"
            )));
        }
        // Otherwise all but the first record would pass for its filler.
        let start = self.chunker.start(READ_BYTES)?.trim_end_matches(['\n', '\r']);
        if record_length.is_none() && !start.contains(['\n', '\r']) && start.chars().count() >= 2 * needed {
            return Err(Error::data(
                "the file has no line breaks; give the bytes of each record in hivedrop.record_length",
            ));
        }
        let binding = binder.bind(&vec![String::new(); fields.len()], "a fixed-width record")?;
        let shortest = if fills_short_rows { 0 } else { record_length.unwrap_or(needed) };
        let covered = |end: usize, _| fields.iter().find(|field| field.contains(&end)).map_or(end, |field| field.end);
        let covered = fields.iter().fold(0, covered);
        Ok(LineFile {
            chunker: self.chunker,
            binding,
            format: Box::new(Layout { fields, shortest, covered, encoding: self.encoding }),
        })
    }
}

struct Records<'a> {
    bytes: BufReader<Stream<'a>>,
    record_length: Option<usize>,
    length_so_far: usize,
}

impl TextSource for Records<'_> {
    /// Ends each full record in a line break, unless it has one.
    fn fill(&mut self, text: &mut String, length: usize) -> Result<Option<End>> {
        while text.len() < length {
            let bytes = self.bytes.fill_buf().map_err(unreadable)?;
            if bytes.is_empty() {
                return Ok(Some(End::Finished));
            }
            let is_line_end = |byte: &u8| matches!(byte, b'\n' | b'\r');
            if Some(self.length_so_far) == self.record_length && !is_line_end(&bytes[0]) {
                text.push('\n');
                self.length_so_far = 0;
            }
            let room = self.record_length.map_or(usize::MAX, |whole| whole - self.length_so_far);
            let taken = &bytes[..bytes.len().min(room.max(1))];
            let count = taken.len();
            self.length_so_far =
                taken.iter().rposition(is_line_end).map_or(self.length_so_far + count, |at| count - at - 1);
            text.push_str(&encoding_rs::mem::decode_latin1(taken));
            self.bytes.consume(count);
        }
        Ok(None)
    }
}

struct Layout {
    fields: Vec<Range<usize>>,
    shortest: usize,
    /// The fields take every byte before this one.
    covered: usize,
    encoding: &'static Encoding,
}

impl Layout {
    fn cut(&self, line: &str, row: &mut Row) -> Result<(), Cause> {
        let is_ascii = line.is_ascii();
        let record = if is_ascii { line.as_bytes().into() } else { encode_latin1_lossy(line) };
        if record.len() < self.shortest {
            return Err(Cause::ShortRecord { found: record.len() as u32, expected: self.shortest as u32 });
        }
        row.has_unwanted = record.len() > self.covered;
        for (field, range) in self.fields.iter().enumerate() {
            let range = range.start.min(record.len())..range.end.min(record.len());
            row.set(field, || {
                if is_ascii {
                    return Ok((without_spaces(&line[range]).into(), 0));
                }
                let text = self.encoding.decode_without_bom_handling_and_without_replacement(&record[range]);
                let trimmed = match text.ok_or(Cause::CutCharacter)? {
                    Cow::Borrowed(text) => Cow::Borrowed(text.trim_matches(PADDING)),
                    Cow::Owned(text) => Cow::Owned(text.trim_matches(PADDING).to_owned()),
                };
                Ok((trimmed, 0))
            })?;
        }
        Ok(())
    }
}

fn without_spaces(text: &str) -> &str {
    let end = text.bytes().rposition(|byte| byte != b' ').map_or(0, |last| last + 1);
    &text[text.bytes().position(|byte| byte != b' ').unwrap_or(0)..end]
}

impl LineFormat for Layout {
    fn cutter(&self) -> Cut<'_> {
        Box::new(|line, row| self.cut(line, row))
    }

    fn readable<'t>(&self, line: &'t str) -> Cow<'t, str> {
        self.encoding.decode_without_bom_handling(&encode_latin1_lossy(line)).0.into_owned().into()
    }
}

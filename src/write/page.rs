//! A full page's last steps: packing its levels and indices, compressing it, and adding its header.

use std::{cell::RefCell, io::Write};

use parquet::{
    basic::{self, Encoding},
    column::page::{CompressedPage, Page, PageWriter},
    file::writer::{SerializedPageWriter, TrackedWrite},
    schema::types::ColumnDescriptor,
};

use super::{bounds::Bounds, dictionary::Dictionary, layout::Layout};
use crate::{
    error::{Error, Result},
    memory::Blob,
    table::Compression,
};

pub struct RawPage {
    pub entries: usize,
    /// Empty if every entry has a value.
    pub definitions: Vec<u16>,
    pub repetitions: Vec<u16>,
    pub body: Body,
}

pub enum Body {
    Plain(Vec<u8>),
    Booleans(Vec<u32>),
    Indices { indices: Vec<u32>, largest: u32 },
    Dictionary(Vec<u8>),
}

pub struct SealedPage {
    pub blob: Blob,
    pub uncompressed_bytes: usize,
    pub bounds: Bounds,
    pub is_dictionary: bool,
}

/// Pages are small and already encoded, so higher levels gain little.
const ZSTD_LEVEL: i32 = 1;

thread_local! {
    // Their tables cost more to make afresh than a small page does to compress.
    static SNAPPY: RefCell<snap::raw::Encoder> = RefCell::new(snap::raw::Encoder::new());
    static ZSTD: RefCell<Option<zstd::bulk::Compressor<'static>>> = const { RefCell::new(None) };
}

impl RawPage {
    pub fn dictionary(dictionary: Dictionary) -> Self {
        Self {
            entries: dictionary.entries(),
            definitions: Vec::new(),
            repetitions: Vec::new(),
            body: Body::Dictionary(dictionary.into_page()),
        }
    }

    pub fn seal(self, descriptor: &ColumnDescriptor, layout: &Layout) -> Result<SealedPage> {
        let is_dictionary = matches!(self.body, Body::Dictionary(_));
        let mut bytes = Vec::new();
        if !is_dictionary {
            self.write_levels(descriptor, &mut bytes);
        }
        // Version 1 readers know dictionaries only by this older name.
        let (mut encoding, mut bounds) = (Encoding::PLAIN_DICTIONARY, Bounds::default());
        let mut plain: &[u8] = &[];
        match &self.body {
            Body::Indices { indices, largest } => {
                bytes.push(bit_width(*largest) as u8);
                write_runs(indices, bit_width(*largest), &mut bytes);
            }
            Body::Booleans(values) => {
                (encoding, bounds) = (Encoding::PLAIN, Bounds::of_integers(values.iter().copied()));
                values.chunks(8).for_each(|group| write_packed(group, 1, &mut bytes));
            }
            Body::Plain(values) => (encoding, plain) = (Encoding::PLAIN, values),
            Body::Dictionary(values) => plain = values,
        }
        bytes.extend_from_slice(plain);
        let (uncompressed_size, num_values) = (bytes.len(), self.entries as u32);
        let buf = compress(bytes, layout.compression)
            .map(bytes::Bytes::from)
            .map_err(|error| Error::service(format!("compressing failed: {error}")))?;
        if !plain.is_empty() {
            bounds = Bounds::of_plain(plain, descriptor);
        }
        let mut sealed = TrackedWrite::new(Vec::with_capacity(buf.len() + 64));
        let page = if is_dictionary {
            Page::DictionaryPage { buf, num_values, encoding, is_sorted: false }
        } else {
            Page::DataPage {
                buf,
                num_values,
                encoding,
                def_level_encoding: Encoding::RLE,
                rep_level_encoding: Encoding::RLE,
                statistics: None,
            }
        };
        let written =
            SerializedPageWriter::new(&mut sealed).write_page(CompressedPage::new(page, uncompressed_size))?;
        let blob = layout.spool.put(sealed.into_inner()?)?;
        Ok(SealedPage { blob, uncompressed_bytes: written.uncompressed_size, bounds, is_dictionary })
    }

    fn write_levels(&self, descriptor: &ColumnDescriptor, bytes: &mut Vec<u8>) {
        for (levels, largest) in [
            (&self.repetitions, descriptor.max_rep_level() as u32),
            (&self.definitions, descriptor.max_def_level() as u32),
        ] {
            if largest == 0 {
                continue;
            }
            let mut runs = Vec::new();
            if levels.is_empty() {
                write_repeat(largest, self.entries, bit_width(largest), &mut runs);
            } else {
                write_runs(levels, bit_width(largest), &mut runs);
            }
            bytes.extend_from_slice(&(runs.len() as u32).to_le_bytes());
            bytes.extend_from_slice(&runs);
        }
    }
}

pub fn codec(compression: Compression) -> basic::Compression {
    match compression {
        Compression::Snappy => basic::Compression::SNAPPY,
        Compression::Zstd => basic::Compression::ZSTD(Default::default()),
        Compression::Gzip => basic::Compression::GZIP(Default::default()),
        Compression::Uncompressed => basic::Compression::UNCOMPRESSED,
    }
}

fn compress(page: Vec<u8>, compression: Compression) -> std::io::Result<Vec<u8>> {
    match compression {
        Compression::Snappy => Ok(SNAPPY.with_borrow_mut(|snappy| snappy.compress_vec(&page))?),
        Compression::Zstd => ZSTD.with_borrow_mut(|zstd| match zstd {
            Some(zstd) => zstd.compress(&page),
            None => zstd.insert(zstd::bulk::Compressor::new(ZSTD_LEVEL)?).compress(&page),
        }),
        Compression::Gzip => {
            let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
            encoder.write_all(&page)?;
            encoder.finish()
        }
        Compression::Uncompressed => Ok(page),
    }
}

fn bit_width(largest: u32) -> usize {
    largest.max(1).ilog2() as usize + 1
}

/// Parquet's hybrid of repeated and bit-packed runs.
fn write_runs<T: Copy + Eq + Into<u32>>(mut values: &[T], width: usize, bytes: &mut Vec<u8>) {
    // The most groups whose count fits a one-byte header, as other writers have it.
    const MAX_GROUPS: usize = 63;
    // A shorter repeat saves less than its header costs.
    let min_repeat = (32 / width).max(8);
    let starts_repeat = |rest: &[T]| rest.get(..min_repeat).is_some_and(|start| start[1..] == start[..min_repeat - 1]);
    bytes.reserve(values.len() * width / 8 + values.len() / 256 + 32);
    while let Some(first) = values.first() {
        if starts_repeat(values) {
            let length = values.iter().take_while(|value| *value == first).count();
            write_repeat((*first).into(), length, width, bytes);
            values = &values[length..];
            continue;
        }
        let header = bytes.len();
        bytes.push(1);
        for _ in 0..MAX_GROUPS {
            let (group, rest) = values.split_at(values.len().min(8));
            write_packed(group, width, bytes);
            bytes[header] += 2;
            values = rest;
            if values.is_empty() || (values.first() == values.get(min_repeat - 1) && starts_repeat(values)) {
                break;
            }
        }
    }
}

fn write_repeat(value: u32, length: usize, width: usize, bytes: &mut Vec<u8>) {
    let mut header = length << 1;
    while header >= 0x80 {
        bytes.push(header as u8 | 0x80);
        header >>= 7;
    }
    bytes.push(header as u8);
    bytes.extend_from_slice(&value.to_le_bytes()[..width.div_ceil(8)]);
}

/// Up to eight values in `width` bytes, which is at most 17.
#[inline(always)]
fn write_packed<T: Copy + Into<u32>>(group: &[T], width: usize, bytes: &mut Vec<u8>) {
    let group: [u32; 8] = match group.first_chunk() {
        Some(full) => full.map(T::into),
        None => std::array::from_fn(|index| group.get(index).map_or(0, |value| (*value).into())),
    };
    if width == 17 {
        let all_but_a_byte = group.iter().rev().fold(0, |packed, value| packed << 17 | u128::from(*value));
        bytes.extend_from_slice(&all_but_a_byte.to_le_bytes());
        return bytes.push((group[7] >> 9) as u8);
    }
    let half = |values: &[u32]| values.iter().rev().fold(0, |packed, value| packed << width | u64::from(*value));
    let packed = u128::from(half(&group[..4])) | u128::from(half(&group[4..])) << (4 * width);
    bytes.extend_from_slice(&packed.to_le_bytes());
    bytes.truncate(bytes.len() - 16 + width);
}

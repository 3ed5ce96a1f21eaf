//! One column chunk in the making. Values are gathered once, straight into a dictionary or a plain page.

use arrow::{
    array::{Array, AsArray, GenericByteArray},
    datatypes::*,
};
use parquet::{
    basic::{Encoding, Type as Physical},
    column::writer::ColumnCloseResult,
    file::metadata::ColumnChunkMetaData,
    schema::types::ColumnDescPtr,
};
use rayon::prelude::*;

use super::{
    bounds::Bounds,
    dictionary::Dictionary,
    key_table::MAX_ENTRIES,
    layout::Layout,
    page::{self, Body, RawPage},
    page_index::PageIndex,
};
use crate::{error::Result, memory::Blob};

const SHORT: usize = 32;
/// As in Java's writer. A query reads whole pages, however well they pack.
const MAX_PAGE_ENTRIES: usize = 20_000;

/// Appends the first `length` bytes of `onward`. For a short value, a copy of fixed length is quicker than a call.
#[inline(always)]
fn extend(bytes: &mut Vec<u8>, onward: &[u8], length: usize) {
    match onward.first_chunk::<SHORT>() {
        Some(short) if length <= SHORT => {
            bytes.extend_from_slice(short);
            bytes.truncate(bytes.len() - SHORT + length);
        }
        _ => bytes.extend_from_slice(&onward[..length]),
    }
}

pub struct Leaf {
    descriptor: ColumnDescPtr,
    /// As the descriptor says. With thousands of columns, asking it misses the cache.
    is_text: bool,
    /// The page being filled. `definitions` stays empty while every entry of a flat column has a value.
    entries: usize,
    definitions: Vec<u16>,
    repetitions: Vec<u16>,
    plain: Vec<u8>,
    indices: Vec<u32>,
    dictionary: Option<Dictionary>,
    /// Pages that are full but not yet compressed.
    raw_pages: Vec<RawPage>,
    dictionary_page: Option<Blob>,
    data_pages: Vec<Blob>,
    pub index: Option<PageIndex>,
    totals: Totals,
}

#[derive(Default)]
struct Totals {
    entries: usize,
    values: usize,
    compressed_bytes: usize,
    uncompressed_bytes: usize,
    has_indexed_pages: bool,
    has_plain_pages: bool,
    bounds: Bounds,
}

impl Leaf {
    pub fn new(descriptor: ColumnDescPtr, is_indexed: bool) -> Self {
        Self {
            index: is_indexed.then(PageIndex::default),
            dictionary: (descriptor.physical_type() != Physical::BOOLEAN).then(Dictionary::default),
            is_text: descriptor.physical_type() == Physical::BYTE_ARRAY,
            descriptor,
            entries: 0,
            definitions: Vec::new(),
            repetitions: Vec::new(),
            plain: Vec::new(),
            indices: Vec::new(),
            raw_pages: Vec::new(),
            dictionary_page: None,
            data_pages: Vec::new(),
            totals: Totals::default(),
        }
    }

    pub fn compressed_bytes(&self) -> usize {
        self.totals.compressed_bytes
    }

    pub fn dictionary_bytes(&self) -> usize {
        self.dictionary.as_ref().map_or(0, Dictionary::memory)
    }

    pub fn has_full_page(&self) -> bool {
        !self.data_pages.is_empty()
    }

    pub fn is_plain_text(&self) -> bool {
        self.dictionary.is_none() && self.is_text
    }

    pub fn prepare_for(&self, rows: usize) {
        self.dictionary.iter().for_each(|dictionary| dictionary.prefetch_for(rows));
    }

    /// Appends the values at `rows`, none of them NULL. Without `levels`, each is a whole row of a flat column.
    pub fn push(&mut self, array: &dyn Array, rows: &[u32], levels: Option<(&[u16], &[u16])>) {
        if self.dictionary.as_ref().is_some_and(|dictionary| dictionary.entries() + rows.len() > MAX_ENTRIES) {
            self.retire_dictionary();
        }
        let entries = levels.map_or(rows.len(), |(definitions, _)| definitions.len());
        if let Some((definitions, repetitions)) = levels {
            self.definitions.resize(self.entries, 1);
            self.definitions.extend_from_slice(definitions);
            self.repetitions.extend_from_slice(repetitions);
        } else if !self.definitions.is_empty() {
            self.definitions.resize(self.entries + entries, 1);
        }
        self.entries += entries;
        self.totals.entries += entries;
        self.totals.values += rows.len();
        self.push_values(array, rows);
        if let Some(dictionary) = &mut self.dictionary {
            dictionary.lookups += rows.len();
            if !dictionary.is_promising() {
                self.retire_dictionary();
            }
        }
    }

    fn push_values(&mut self, array: &dyn Array, rows: &[u32]) {
        match array.data_type() {
            DataType::Int8 => self.push_words::<Int8Type, 4>(array, rows, |value| value as u64),
            DataType::Int16 => self.push_words::<Int16Type, 4>(array, rows, |value| value as u64),
            DataType::Int32 => self.push_words::<Int32Type, 4>(array, rows, |value| value as u64),
            DataType::Date32 => self.push_words::<Date32Type, 4>(array, rows, |value| value as u64),
            // The `parquet` crate's schema keeps decimal(1,s) in 64 bits.
            DataType::Decimal32(..) if self.descriptor.physical_type() == Physical::INT64 => {
                self.push_words::<Decimal32Type, 8>(array, rows, |value| value as u64)
            }
            DataType::Decimal32(..) => self.push_words::<Decimal32Type, 4>(array, rows, |value| value as u64),
            DataType::Float32 => self.push_words::<Float32Type, 4>(array, rows, |value| value.to_bits().into()),
            DataType::Int64 => self.push_words::<Int64Type, 8>(array, rows, |value| value as u64),
            DataType::Timestamp(..) => {
                self.push_words::<TimestampMicrosecondType, 8>(array, rows, |value| value as u64)
            }
            DataType::Decimal64(..) => self.push_words::<Decimal64Type, 8>(array, rows, |value| value as u64),
            DataType::Float64 => self.push_words::<Float64Type, 8>(array, rows, f64::to_bits),
            DataType::Decimal128(..) => {
                let (values, unused) =
                    (array.as_primitive::<Decimal128Type>().values(), 16 - self.descriptor.type_length() as usize);
                for row in rows {
                    let value = &values[*row as usize].to_be_bytes()[unused..];
                    match &mut self.dictionary {
                        Some(dictionary) => self.indices.push(dictionary.index_of_bytes(value, value.len(), false)),
                        None => self.plain.extend_from_slice(value),
                    }
                }
            }
            DataType::Boolean => {
                let values = array.as_boolean().values();
                self.indices.extend(rows.iter().map(|row| u32::from(values.value(*row as usize))));
            }
            DataType::Binary => self.push_bytes(array.as_binary::<i32>(), rows),
            _ => self.push_bytes(array.as_string::<i32>(), rows),
        }
    }

    #[inline(never)]
    fn push_words<T: ArrowPrimitiveType, const N: usize>(
        &mut self,
        array: &dyn Array,
        rows: &[u32],
        word: impl Fn(T::Native) -> u64,
    ) {
        let values: &[T::Native] = array.as_primitive::<T>().values();
        let word_of = |row: u32| word(values[row as usize]);
        if let Some(dictionary) = &mut self.dictionary {
            return dictionary.index_words(rows, word_of, N, &mut self.indices);
        }
        let words = rows.iter().copied().map(word_of);
        let start = self.plain.len();
        self.plain.resize(start + rows.len() * N, 0);
        for (place, word) in self.plain[start..].as_chunks_mut::<N>().0.iter_mut().zip(words) {
            place.copy_from_slice(&word.to_le_bytes()[..N]);
        }
    }

    #[inline(never)]
    fn push_bytes<T: ByteArrayType<Offset = i32>>(&mut self, array: &GenericByteArray<T>, rows: &[u32]) {
        let (offsets, data) = (array.value_offsets(), array.value_data());
        let value_of = |row: u32| {
            let [start, end] = [0, 1].map(|side| offsets[row as usize + side] as usize);
            (&data[start..], end - start)
        };
        if let Some(dictionary) = &mut self.dictionary {
            return dictionary.index_texts(rows, value_of, &mut self.indices);
        }
        let values = rows.iter().copied().map(value_of);
        self.plain.reserve(values.clone().map(|(_, length)| length + 4).sum::<usize>() + SHORT);
        for (onward, length) in values {
            self.plain.extend_from_slice(&(length as u32).to_le_bytes());
            extend(&mut self.plain, onward, length);
        }
    }

    /// Goes on in plain pages. A dictionary that no finished page refers to is dropped altogether.
    pub fn retire_dictionary(&mut self) {
        if self.totals.has_indexed_pages {
            self.end_page();
        }
        let Some(dictionary) = self.dictionary.take() else { return };
        if self.totals.has_indexed_pages {
            self.raw_pages.push(RawPage::dictionary(dictionary));
        } else {
            dictionary.write_plain(std::mem::take(&mut self.indices).into_iter(), self.is_text, &mut self.plain);
        }
    }

    pub fn end_page_over(&mut self, bytes: usize) {
        let size = self.plain.len() + 4 * self.indices.len() + 2 * (self.definitions.len() + self.repetitions.len());
        if size >= bytes || self.entries >= MAX_PAGE_ENTRIES {
            let room = self.plain.len() + self.plain.len() / 8;
            self.end_page();
            // The next page will be much like this one.
            self.plain.reserve(room.min(2 * bytes));
        }
    }

    fn end_page(&mut self) {
        if self.entries == 0 {
            return;
        }
        // Not every reader takes an empty dictionary.
        self.dictionary.take_if(|dictionary| dictionary.entries() == 0);
        let body = match &self.dictionary {
            Some(dictionary) => {
                Body::Indices { indices: std::mem::take(&mut self.indices), largest: (dictionary.entries() - 1) as u32 }
            }
            None if self.descriptor.physical_type() == Physical::BOOLEAN => {
                Body::Booleans(std::mem::take(&mut self.indices))
            }
            None => Body::Plain(std::mem::take(&mut self.plain)),
        };
        self.totals.has_indexed_pages |= self.dictionary.is_some();
        self.totals.has_plain_pages |= self.dictionary.is_none();
        let page = RawPage {
            entries: std::mem::take(&mut self.entries),
            definitions: std::mem::take(&mut self.definitions),
            repetitions: std::mem::take(&mut self.repetitions),
            body,
        };
        self.index.iter_mut().for_each(|index| index.add(&page, self.dictionary.as_ref(), &self.descriptor));
        self.raw_pages.push(page);
    }

    /// Pages are compressed in parallel, so that one large column does not hold up the other threads.
    pub fn compress_pages(&mut self, layout: &Layout) -> Result<()> {
        if self.raw_pages.is_empty() {
            return Ok(());
        }
        let raw_pages = std::mem::take(&mut self.raw_pages).into_par_iter();
        for page in raw_pages.map(|page| page.seal(&self.descriptor, layout)).collect::<Result<Vec<_>>>()? {
            self.totals.compressed_bytes += page.blob.size();
            self.totals.uncompressed_bytes += page.uncompressed_bytes;
            if let Some(index) = self.index.as_mut().filter(|_| !page.is_dictionary) {
                index.note_sealed(&page);
            }
            self.totals.bounds.merge(page.bounds);
            if page.is_dictionary {
                self.dictionary_page = Some(page.blob);
            } else {
                self.data_pages.push(page.blob);
            }
        }
        Ok(())
    }

    /// The chunk's pages in file order, and its entry for the footer.
    pub fn close(mut self, layout: &Layout, rows: usize) -> Result<(Vec<Blob>, ColumnCloseResult)> {
        // A small chunk of mostly distinct values is smaller plain.
        if self.dictionary.as_ref().is_some_and(|dictionary| dictionary.entries() * 5 <= dictionary.lookups * 4) {
            self.end_page();
        }
        self.retire_dictionary();
        self.end_page();
        self.compress_pages(layout)?;
        let Self { descriptor, totals, dictionary_page, data_pages, index, .. } = self;
        let data_page_offset = dictionary_page.as_ref().map_or(0, Blob::size);
        let encodings = [
            (true, Encoding::RLE),
            (totals.has_indexed_pages, Encoding::PLAIN_DICTIONARY),
            (totals.has_plain_pages, Encoding::PLAIN),
        ];
        let metadata = ColumnChunkMetaData::builder(descriptor.clone())
            .set_compression(page::codec(layout.compression))
            .set_encodings(
                encodings.into_iter().filter_map(|(is_used, encoding)| is_used.then_some(encoding)).collect(),
            )
            .set_num_values(totals.entries as i64)
            .set_total_compressed_size(totals.compressed_bytes as i64)
            .set_total_uncompressed_size(totals.uncompressed_bytes as i64)
            .set_dictionary_page_offset(dictionary_page.as_ref().map(|_| 0))
            .set_data_page_offset(data_page_offset as i64)
            .set_statistics(totals.bounds.statistics(&descriptor, (totals.entries - totals.values) as u64))
            .build()?;
        let summary = ColumnCloseResult {
            bytes_written: totals.compressed_bytes as u64,
            rows_written: rows as u64,
            metadata,
            bloom_filter: None,
            column_index: index.as_ref().map_or(Ok(None), |index| index.bounds(&totals.bounds, &descriptor))?,
            offset_index: index.map(|index| index.offsets(data_page_offset)),
        };
        Ok((dictionary_page.into_iter().chain(data_pages).collect(), summary))
    }
}

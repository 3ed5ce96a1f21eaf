//! A column chunk's offset index and column index, by which Athena skips pages.
//!
//! A page's bounds need only enclose its values. Where tight ones would cost much and skip little, it gets the chunk's.

use parquet::{
    basic::Type as Physical,
    file::{
        metadata::{ColumnIndexBuilder, OffsetIndexBuilder},
        page_index::{column_index::ColumnIndexMetaData, offset_index::OffsetIndexMetaData},
    },
    schema::types::ColumnDescriptor,
};

use super::{
    bounds::Bounds,
    dictionary::Dictionary,
    page::{Body, RawPage, SealedPage},
};
use crate::error::Result;

/// So many of a dictionary's entries are always worth looking at.
const FEW_ENTRIES: usize = 256;

#[derive(Default)]
pub struct PageIndex {
    pages: Vec<Page>,
    /// How many of them have been sealed.
    sealed: usize,
    /// How many entries the dictionary had at the end of the last page.
    entries_seen: usize,
}

struct Page {
    rows: usize,
    values: usize,
    nulls: usize,
    bytes: usize,
    /// `None` for the chunk's.
    bounds: Option<Bounds>,
}

impl PageIndex {
    pub fn add(&mut self, page: &RawPage, dictionary: Option<&Dictionary>, descriptor: &ColumnDescriptor) {
        let count = |levels: &[u16], wanted: i16| match levels {
            [] => page.entries,
            _ => levels.iter().filter(|level| **level == wanted as u16).count(),
        };
        let (rows, values) = (count(&page.repetitions, 0), count(&page.definitions, descriptor.max_def_level()));
        let bounds = match (&page.body, dictionary) {
            (Body::Indices { indices, .. }, Some(dictionary)) => {
                self.bounds_of_indices(indices, dictionary, descriptor)
            }
            _ => Some(Bounds::NoValues),
        };
        self.pages.push(Page { rows, values, nulls: page.entries - values, bytes: 0, bounds });
    }

    /// Entries are numbered as they come, so the values of a page that is worth skipping are mostly the newest ones.
    fn bounds_of_indices(
        &mut self,
        indices: &[u32],
        dictionary: &Dictionary,
        descriptor: &ColumnDescriptor,
    ) -> Option<Bounds> {
        let new_entries = dictionary.entries() - std::mem::replace(&mut self.entries_seen, dictionary.entries());
        let used = indices.iter().copied().min()?..indices.iter().copied().max()? + 1;
        (used.len() <= 2 * new_entries + FEW_ENTRIES).then(|| {
            let mut plain = Vec::new();
            dictionary.write_plain(used, descriptor.physical_type() == Physical::BYTE_ARRAY, &mut plain);
            Bounds::of_plain(&plain, descriptor)
        })
    }

    /// For each data page, in order.
    pub fn note_sealed(&mut self, sealed: &SealedPage) {
        let page = &mut self.pages[self.sealed];
        page.bytes = sealed.blob.size();
        page.bounds.iter_mut().for_each(|bounds| bounds.merge(sealed.bounds.clone()));
        self.sealed += 1;
    }

    /// `offset` is that of the first data page within the chunk.
    pub fn offsets(&self, mut offset: usize) -> OffsetIndexMetaData {
        let mut index = OffsetIndexBuilder::new();
        for page in &self.pages {
            index.append_offset_and_size(offset as i64, page.bytes as i32);
            index.append_row_count(page.rows as i64);
            offset += page.bytes;
        }
        index.build()
    }

    /// `None` if some page has values and no bounds, as with NaN.
    pub fn bounds(&self, of_chunk: &Bounds, descriptor: &ColumnDescriptor) -> Result<Option<ColumnIndexMetaData>> {
        let mut index = ColumnIndexBuilder::new(descriptor.physical_type());
        for page in &self.pages {
            let statistics = page.bounds.as_ref().unwrap_or(of_chunk).statistics(descriptor, 0);
            let (least, greatest) = match statistics.min_bytes_opt().zip(statistics.max_bytes_opt()) {
                _ if page.values == 0 => Default::default(),
                Some(bounds) => bounds,
                None => return Ok(None),
            };
            index.append(page.values == 0, least.to_vec(), greatest.to_vec(), page.nulls as i64);
        }
        Ok(Some(index.build()?))
    }
}

//! A column chunk's distinct values, and the judgement of whether keeping them pays.

use super::key_table::{KeyTable, MAX_ENTRIES, STRIDE};

/// The limit that other writers use, and so that readers expect.
const MAX_PLAIN_BYTES: usize = 1 << 20;
/// Fewer values say too little about how many distinct ones will follow.
const MIN_EVIDENCE: usize = 2048;
/// So many bytes are their own key, with their length as its last byte.
const SHORT: usize = 15;
/// Above the key of any short value.
const LONG: u128 = 1 << 127;

/// Holds either numbers or strings of bytes.
#[derive(Default)]
pub struct Dictionary {
    numbers: KeyTable<u64>,
    /// The size of a number as a page holds it.
    number_bytes: usize,
    strings: KeyTable<u128>,
    /// Where each string starts in `plain`, and its length.
    places: Vec<(u32, u32)>,
    plain: Vec<u8>,
    pub lookups: usize,
}

impl Dictionary {
    pub fn entries(&self) -> usize {
        self.numbers.keys.len() + self.places.len()
    }

    pub fn memory(&self) -> usize {
        self.numbers.memory() + self.strings.memory() + size_of_val(&self.places[..]) + self.plain.capacity()
    }

    /// Whether values repeat at least as often as they would if drawn from all the distinct ones that it can hold.
    pub fn is_promising(&self) -> bool {
        let fitting = MAX_PLAIN_BYTES * self.entries() / self.plain.len().max(1);
        let pool = fitting.clamp(MAX_ENTRIES / 2, MAX_ENTRIES) as f64;
        let expected_entries = || pool * (1.0 - (-(self.lookups as f64) / pool).exp());
        self.plain.len() <= MAX_PLAIN_BYTES
            && (self.lookups < MIN_EVIDENCE || self.entries() as f64 <= expected_entries())
    }

    pub fn prefetch_for(&self, lookups: usize) {
        self.numbers.prefetch_for(lookups);
        self.strings.prefetch_for(lookups);
    }

    /// Appends the index of each row's number, which is the low `number_bytes` of its word.
    #[inline(always)]
    pub fn index_words(
        &mut self,
        rows: &[u32],
        word_of: impl Fn(u32) -> u64,
        number_bytes: usize,
        indices: &mut Vec<u32>,
    ) {
        self.number_bytes = number_bytes;
        for (rows, indices) in strides(rows, indices) {
            for place in self.numbers.guess(rows, &word_of, indices) {
                indices[place] = self.numbers.index_of(word_of(rows[place]), |_| true);
            }
        }
    }

    /// Appends the index of each row's text, which `text_of` gives as the bytes from its start onward, and its length.
    #[inline(always)]
    pub fn index_texts<'t>(
        &mut self,
        rows: &[u32],
        text_of: impl Fn(u32) -> (&'t [u8], usize),
        indices: &mut Vec<u32>,
    ) {
        for (rows, indices) in strides(rows, indices) {
            let key_of = |row| {
                let (onward, length) = text_of(row);
                short_key(onward, length)
            };
            for place in self.strings.guess(rows, key_of, indices) {
                let (onward, length) = text_of(rows[place]);
                indices[place] = self.index_of_bytes(onward, length, true);
            }
        }
    }

    /// The index of the first `length` bytes of `onward`, which are stored after their length if `is_prefixed`.
    #[inline(always)]
    pub fn index_of_bytes(&mut self, onward: &[u8], length: usize, is_prefixed: bool) -> u32 {
        let Self { strings, places, plain, .. } = self;
        let value = &onward[..length];
        let key = if length <= SHORT { short_key(onward, length) } else { LONG | u128::from(strings.hash(value)) };
        let stored = |(start, length): (u32, u32)| &plain[start as usize..][..length as usize];
        let index = strings.index_of(key, |index| length <= SHORT || stored(places[index as usize]) == value);
        if index as usize == places.len() {
            if is_prefixed {
                plain.extend_from_slice(&(length as u32).to_le_bytes());
            }
            places.push((plain.len() as u32, length as u32));
            plain.extend_from_slice(value);
        }
        index
    }

    /// Appends entries as a plain page holds them. Values of no fixed width are stored after their length.
    pub fn write_plain(&self, indices: impl Iterator<Item = u32>, is_prefixed: bool, plain: &mut Vec<u8>) {
        let prefix = if is_prefixed { 4 } else { 0 };
        for index in indices.map(|index| index as usize) {
            match (self.number_bytes, self.places.get(index)) {
                (_, Some((start, length))) => {
                    plain.extend_from_slice(&self.plain[*start as usize - prefix..(start + length) as usize])
                }
                (4, None) => plain.extend_from_slice(&(self.numbers.keys[index] as u32).to_le_bytes()),
                (_, None) => plain.extend_from_slice(&self.numbers.keys[index].to_le_bytes()),
            }
        }
    }

    /// The entries as the dictionary page holds them.
    pub fn into_page(self) -> Vec<u8> {
        if self.number_bytes == 0 {
            return self.plain;
        }
        let mut page = Vec::with_capacity(self.entries() * self.number_bytes);
        self.write_plain(0..self.entries() as u32, false, &mut page);
        page
    }
}

/// Lengthens `indices` by a place for each row, and pairs the two.
fn strides<'a>(rows: &'a [u32], indices: &'a mut Vec<u32>) -> impl Iterator<Item = (&'a [u32], &'a mut [u32])> {
    let start = indices.len();
    indices.resize(start + rows.len(), 0);
    rows.chunks(STRIDE).zip(indices[start..].chunks_mut(STRIDE))
}

/// For a long value, this is a key that no entry has.
#[inline(always)]
fn short_key(onward: &[u8], length: usize) -> u128 {
    #[cold]
    fn padded(onward: &[u8]) -> u128 {
        u128::from_le_bytes(std::array::from_fn(|index| onward.get(index).copied().unwrap_or(0)))
    }
    static MASKS: [u128; SHORT + 2] = {
        let (mut masks, mut length) = ([0; _], 1);
        while length <= SHORT {
            masks[length] = (1 << (8 * length)) - 1;
            length += 1;
        }
        masks
    };
    let length = length.min(SHORT + 1);
    let start = onward.first_chunk().map_or_else(|| padded(onward), |start| u128::from_le_bytes(*start));
    start & MASKS[length] | (length as u128) << (8 * SHORT)
}

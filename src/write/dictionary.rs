//! A column chunk's distinct values, and the judgement of whether keeping them pays.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// So that an index fits two bytes, and the table a core's cache.
pub const MAX_ENTRIES: usize = 1 << 16;
/// The limit that other writers use, and so that readers expect.
const MAX_PLAIN_BYTES: usize = 1 << 20;
/// Fewer values say too little about how many distinct ones will follow.
const MIN_EVIDENCE: usize = 2048;

#[derive(Default)]
pub struct Dictionary {
    hasher: RandomState,
    indices: HashTable<u16>,
    /// Each entry's value if it is a number, else its `key`.
    words: Vec<u64>,
    /// Where each entry that is not a number starts in `plain`, and its length.
    places: Vec<(u32, u32)>,
    /// The entries as the dictionary page holds them.
    pub plain: Vec<u8>,
    pub lookups: usize,
}

impl Dictionary {
    pub fn entries(&self) -> usize {
        self.words.len()
    }

    pub fn memory(&self) -> usize {
        self.indices.allocation_size() + (self.words.capacity() + self.places.capacity()) * 8 + self.plain.capacity()
    }

    /// Whether values repeat at least as often as they would if drawn from `MAX_ENTRIES` distinct ones.
    pub fn is_promising(&self) -> bool {
        let pool = MAX_ENTRIES as f64;
        let expected_entries = pool * (1.0 - (-(self.lookups as f64) / pool).exp());
        self.plain.len() <= MAX_PLAIN_BYTES
            && (self.lookups < MIN_EVIDENCE || self.entries() as f64 <= expected_entries)
    }

    /// The index of a value that is the low `N` bytes of `word`.
    #[inline(always)]
    pub fn index_of_word<const N: usize>(&mut self, word: u64) -> u16 {
        match self.indices.find(self.hasher.hash_one(word), |index| self.words[usize::from(*index)] == word) {
            Some(index) => *index,
            None => self.add(word, &word.to_le_bytes()[..N]),
        }
    }

    /// The index of the first `length` bytes of `onward`, which are stored after their length if `is_prefixed`.
    #[inline(always)]
    pub fn index_of_bytes(&mut self, onward: &[u8], length: usize, is_prefixed: bool) -> u16 {
        let (key, value) = (self.key(onward, length), &onward[..length]);
        let is_same =
            |index: &u16| self.words[usize::from(*index)] == key && (length < 8 || self.stored(*index) == value);
        match self.indices.find(self.hasher.hash_one(key), is_same) {
            Some(index) => *index,
            None => self.add_bytes(key, value, is_prefixed),
        }
    }

    /// Up to seven bytes are their own key, with their length. More are known by their hash, marked by its top bit.
    #[inline(always)]
    fn key(&self, onward: &[u8], length: usize) -> u64 {
        if length >= 8 {
            return self.hasher.hash_one(&onward[..length]) | 1 << 63;
        }
        let padded = || std::array::from_fn(|index| onward.get(index).copied().unwrap_or(0));
        let word = u64::from_le_bytes(onward.first_chunk().copied().unwrap_or_else(padded));
        word & ((1 << (8 * length)) - 1) | (length as u64) << 56
    }

    #[inline(never)]
    fn add_bytes(&mut self, key: u64, value: &[u8], is_prefixed: bool) -> u16 {
        if is_prefixed {
            self.plain.extend_from_slice(&(value.len() as u32).to_le_bytes());
        }
        self.places.push((self.plain.len() as u32, value.len() as u32));
        self.add(key, value)
    }

    #[inline(always)]
    fn add(&mut self, word: u64, plain: &[u8]) -> u16 {
        let Self { hasher, indices, words, .. } = self;
        self.plain.extend_from_slice(plain);
        words.push(word);
        let rehash = |index: &u16| hasher.hash_one(words[usize::from(*index)]);
        *indices.insert_unique(hasher.hash_one(word), (words.len() - 1) as u16, rehash).get()
    }

    #[inline(always)]
    fn stored(&self, index: u16) -> &[u8] {
        let (start, length) = self.places[usize::from(index)];
        &self.plain[start as usize..][..length as usize]
    }

    /// An entry as a plain page holds it. `width` is absent for values that are stored after their length.
    pub fn plain_entry(&self, index: u16, width: Option<usize>) -> &[u8] {
        let index = usize::from(index);
        match width {
            Some(width) => &self.plain[index * width..][..width],
            None => &self.plain[self.places[index].0 as usize - 4..][..self.places[index].1 as usize + 4],
        }
    }
}

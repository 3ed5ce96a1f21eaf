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
    /// Each entry's value if it fits a word, else its offset and length in `plain`.
    words: Vec<u64>,
    /// The entries as the dictionary page holds them.
    pub plain: Vec<u8>,
    pub lookups: usize,
}

impl Dictionary {
    pub fn entries(&self) -> usize {
        self.words.len()
    }

    pub fn memory(&self) -> usize {
        self.indices.allocation_size() + self.words.capacity() * 8 + self.plain.capacity()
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
        let Self { hasher, indices, words, plain, .. } = self;
        let hash = hasher.hash_one(word);
        if let Some(index) = indices.find(hash, |index| words[usize::from(*index)] == word) {
            return *index;
        }
        words.push(word);
        plain.extend_from_slice(&word.to_le_bytes()[..N]);
        *indices
            .insert_unique(hash, (words.len() - 1) as u16, |index| hasher.hash_one(words[usize::from(*index)]))
            .get()
    }

    /// The index of a value that is stored after its length if `is_prefixed`.
    #[inline(always)]
    pub fn index_of_bytes(&mut self, value: &[u8], is_prefixed: bool) -> u16 {
        let Self { hasher, indices, words, plain, .. } = self;
        let hash = hasher.hash_one(value);
        if let Some(index) = indices.find(hash, |index| stored(plain, words[usize::from(*index)]) == value) {
            return *index;
        }
        if is_prefixed {
            plain.extend_from_slice(&(value.len() as u32).to_le_bytes());
        }
        words.push((plain.len() as u64) << 32 | value.len() as u64);
        plain.extend_from_slice(value);
        let rehash = |index: &u16| hasher.hash_one(stored(plain, words[usize::from(*index)]));
        *indices.insert_unique(hash, (words.len() - 1) as u16, rehash).get()
    }

    /// An entry as a plain page holds it. `width` is absent for values that are stored after their length.
    pub fn plain_entry(&self, index: u16, width: Option<usize>) -> &[u8] {
        let index = usize::from(index);
        match width {
            Some(width) => &self.plain[index * width..][..width],
            None => &self.plain[(self.words[index] >> 32) as usize - 4..][..self.words[index] as u32 as usize + 4],
        }
    }
}

#[inline(always)]
fn stored(plain: &[u8], place: u64) -> &[u8] {
    &plain[(place >> 32) as usize..][..place as u32 as usize]
}

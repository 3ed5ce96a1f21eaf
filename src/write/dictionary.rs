//! A column chunk's distinct values, and the judgement of whether keeping them pays.
//!
//! Forty columns' dictionaries do not fit a core's cache. So a batch is first looked up with no branch, which lets the
//! processor wait for many lines of memory at once, and only the values that this misses are searched for one by one.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;

/// So that an index fits two bytes.
pub const MAX_ENTRIES: usize = u16::MAX as usize;
/// The limit that other writers use, and so that readers expect.
const MAX_PLAIN_BYTES: usize = 1 << 20;
/// Fewer values say too little about how many distinct ones will follow.
const MIN_EVIDENCE: usize = 2048;
const EMPTY: u16 = u16::MAX;
const MIN_SLOTS: usize = 32;
/// Up to here the slots are kept a quarter full at most, and then half.
const MAX_SLOTS: usize = 1 << 17;
/// Values looked up at a time.
const STRIDE: usize = 256;

pub struct Dictionary {
    hasher: RandomState,
    /// Indices, each at its word's hash or in the next free slot.
    slots: Vec<u16>,
    /// Each entry's value if it is a number, else its `key`.
    words: Vec<u64>,
    /// The size of a number as a page holds it. Zero for other values.
    word_bytes: usize,
    /// Where each entry that is not a number starts in `plain`, and its length.
    places: Vec<(u32, u32)>,
    plain: Vec<u8>,
    pub lookups: usize,
}

impl Default for Dictionary {
    fn default() -> Self {
        Self {
            hasher: RandomState::default(),
            slots: vec![EMPTY; MIN_SLOTS],
            words: Vec::new(),
            word_bytes: 0,
            places: Vec::new(),
            plain: Vec::new(),
            lookups: 0,
        }
    }
}

impl Dictionary {
    pub fn entries(&self) -> usize {
        self.words.len()
    }

    pub fn memory(&self) -> usize {
        self.slots.len() * 2 + (self.words.len() + self.places.len()) * 8 + self.plain.capacity()
    }

    /// Whether values repeat at least as often as they would if drawn from `MAX_ENTRIES` distinct ones.
    pub fn is_promising(&self) -> bool {
        let pool = MAX_ENTRIES as f64;
        let expected_entries = pool * (1.0 - (-(self.lookups as f64) / pool).exp());
        self.plain.len() <= MAX_PLAIN_BYTES
            && (self.lookups < MIN_EVIDENCE || self.entries() as f64 <= expected_entries)
    }

    /// Appends the index of each row's number, which is the low `word_bytes` of its word.
    #[inline(always)]
    pub fn index_words(
        &mut self,
        rows: &[u32],
        word_of: impl Fn(u32) -> u64,
        word_bytes: usize,
        indices: &mut Vec<u16>,
    ) {
        self.word_bytes = word_bytes;
        let mut words = [0; STRIDE];
        for rows in rows.chunks(STRIDE) {
            words.iter_mut().zip(rows).for_each(|(word, row)| *word = word_of(*row));
            let (words, start) = (&words[..rows.len()], indices.len());
            indices.extend(words.iter().map(|word| self.slots[self.slot_of(*word)]));
            let indices = &mut indices[start..];
            let (mut missed, mut misses) = ([0_u8; STRIDE], 0);
            for (place, (index, word)) in indices.iter().zip(words).enumerate() {
                missed[misses % STRIDE] = place as u8;
                misses += usize::from(self.words.get(usize::from(*index)) != Some(word));
            }
            for place in missed[..misses].iter().map(|place| usize::from(*place)) {
                indices[place] = self.find(words[place], |_| true).unwrap_or_else(|slot| self.add(words[place], slot));
            }
        }
    }

    /// The index of the first `length` bytes of `onward`, which are stored after their length if `is_prefixed`.
    #[inline(always)]
    pub fn index_of_bytes(&mut self, onward: &[u8], length: usize, is_prefixed: bool) -> u16 {
        let (key, value) = (self.key(onward, length), &onward[..length]);
        match self.find(key, |index| length < 8 || is_same(self.stored(index), value)) {
            Ok(index) => index,
            Err(slot) => self.add_bytes(key, slot, value, is_prefixed),
        }
    }

    #[inline(always)]
    fn slot_of(&self, word: u64) -> usize {
        self.hasher.hash_one(word) as usize & (self.slots.len() - 1)
    }

    /// Fails with the free slot where it belongs.
    #[inline(always)]
    fn find(&self, word: u64, is_wanted: impl Fn(u16) -> bool) -> Result<u16, usize> {
        let mut slot = self.slot_of(word);
        loop {
            let index = self.slots[slot];
            match self.words.get(usize::from(index)) {
                None => return Err(slot),
                Some(found) if *found == word && is_wanted(index) => return Ok(index),
                Some(_) => slot = (slot + 1) & (self.slots.len() - 1),
            }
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
    fn add_bytes(&mut self, key: u64, slot: usize, value: &[u8], is_prefixed: bool) -> u16 {
        if is_prefixed {
            self.plain.extend_from_slice(&(value.len() as u32).to_le_bytes());
        }
        self.places.push((self.plain.len() as u32, value.len() as u32));
        self.plain.extend_from_slice(value);
        self.add(key, slot)
    }

    #[inline(always)]
    fn add(&mut self, word: u64, slot: usize) -> u16 {
        let index = self.words.len() as u16;
        self.slots[slot] = index;
        self.words.push(word);
        if self.words.len() * 4 > self.slots.len() && self.slots.len() < MAX_SLOTS {
            self.grow();
        }
        index
    }

    #[cold]
    fn grow(&mut self) {
        self.slots = vec![EMPTY; (self.slots.len() * 4).min(MAX_SLOTS)];
        for index in 0..self.words.len() {
            if let Err(slot) = self.find(self.words[index], |_| false) {
                self.slots[slot] = index as u16;
            }
        }
    }

    #[inline(always)]
    fn stored(&self, index: u16) -> &[u8] {
        let (start, length) = self.places[usize::from(index)];
        &self.plain[start as usize..][..length as usize]
    }

    /// Appends entries as a plain page holds them. Values of no fixed width are stored after their length.
    pub fn write_plain(&self, indices: impl Iterator<Item = u16>, is_prefixed: bool, plain: &mut Vec<u8>) {
        let prefix = if is_prefixed { 4 } else { 0 };
        for index in indices.map(usize::from) {
            match (self.word_bytes, self.places.get(index)) {
                (_, Some((start, length))) => {
                    plain.extend_from_slice(&self.plain[*start as usize - prefix..(start + length) as usize])
                }
                (4, None) => plain.extend_from_slice(&(self.words[index] as u32).to_le_bytes()),
                (_, None) => plain.extend_from_slice(&self.words[index].to_le_bytes()),
            }
        }
    }

    /// The entries as the dictionary page holds them.
    pub fn into_page(self) -> Vec<u8> {
        if self.word_bytes == 0 {
            return self.plain;
        }
        let mut page = Vec::with_capacity(self.entries() * self.word_bytes);
        self.write_plain(0..self.entries() as u16, false, &mut page);
        page
    }
}

/// For values of eight bytes or more. Most are short enough to compare without a call.
#[inline(always)]
fn is_same(a: &[u8], b: &[u8]) -> bool {
    if a.len() <= 16 {
        a.len() == b.len() && a.first_chunk::<8>() == b.first_chunk() && a.last_chunk::<8>() == b.last_chunk()
    } else {
        a == b
    }
}

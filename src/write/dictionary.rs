//! A column chunk's distinct values, and the judgement of whether keeping them pays.
//!
//! A batch is first looked up with no branch, which lets the processor wait for many lines of memory at once. Only the
//! values that this misses are searched for one by one.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use wide::u8x16;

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
/// Text up to this long is hashed and compared whole, with no branch on its length.
const SHORT: usize = 32;
const CACHE_LINE: usize = 64;

pub struct Dictionary {
    hasher: RandomState,
    /// Indices, each at its word's hash or in the next free slot.
    slots: Vec<u16>,
    /// Each entry's value if it is a number, else its `key`. Text is mostly found without them.
    words: Vec<u64>,
    /// The size of a number as a page holds it. Zero for other values.
    word_bytes: usize,
    /// Where each entry that is not a number starts in `plain`, and its length.
    places: Vec<(u32, u32)>,
    /// Ends in `SHORT` zeros, unless it is empty.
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

    /// Many columns' dictionaries do not fit the cache. Reading one through is far quicker than missing all over it.
    pub fn prefetch_for(&self, lookups: usize) {
        fn touch<T: Copy>(items: &[T]) {
            items.iter().step_by(CACHE_LINE / size_of::<T>()).for_each(|item| _ = std::hint::black_box(*item));
        }
        if lookups * 4 >= self.memory() / CACHE_LINE {
            touch(&self.slots);
            touch(&self.places);
            touch(&self.plain);
            touch(if self.places.is_empty() { &self.words } else { &[] });
        }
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
        self.index_all(
            rows,
            indices,
            #[inline(always)]
            |this, row| {
                let word = word_of(row);
                let index = this.slots[this.slot_of(word)];
                (index, this.words.get(usize::from(index)) == Some(&word))
            },
            |this, row| this.find(word_of(row), |_| true).unwrap_or_else(|slot| this.add(word_of(row), slot)),
        );
    }

    /// Appends the index of each row's text, which `text_of` gives as the bytes from its start onward, and its length.
    #[inline(always)]
    pub fn index_texts<'t>(
        &mut self,
        rows: &[u32],
        text_of: impl Fn(u32) -> (&'t [u8], usize),
        indices: &mut Vec<u16>,
    ) {
        self.index_all(
            rows,
            indices,
            #[inline(always)]
            |this, row| {
                let (onward, length) = text_of(row);
                let Some(start) = onward.first_chunk().filter(|_| length <= SHORT) else { return (EMPTY, false) };
                let text = cut_short(start, length);
                let index = this.slots[this.slot_of(this.key_of_short(text))];
                let Some((start, stored_length)) = this.places.get(usize::from(index)) else { return (EMPTY, false) };
                let stored = this.plain[*start as usize..].first_chunk().expect("the entries are padded");
                let [first, second] = cut_short(stored, length);
                (index, (first.simd_eq(text[0]) & second.simd_eq(text[1])).all() & (*stored_length as usize == length))
            },
            |this, row| {
                let (onward, length) = text_of(row);
                this.index_of_bytes(&onward[..length], true)
            },
        );
    }

    /// `guess` gives an index and whether it is right.
    #[inline(always)]
    fn index_all(
        &mut self,
        rows: &[u32],
        indices: &mut Vec<u16>,
        guess: impl Fn(&Self, u32) -> (u16, bool),
        search: impl Fn(&mut Self, u32) -> u16,
    ) {
        let start = indices.len();
        indices.resize(start + rows.len(), EMPTY);
        for (rows, indices) in rows.chunks(STRIDE).zip(indices[start..].chunks_mut(STRIDE)) {
            let (mut missed, mut misses) = ([0_u8; STRIDE], 0);
            for (place, (row, index)) in rows.iter().zip(&mut *indices).enumerate() {
                let is_right;
                (*index, is_right) = guess(self, *row);
                missed[misses % STRIDE] = place as u8;
                misses += usize::from(!is_right);
            }
            for place in missed[..misses].iter().map(|place| usize::from(*place)) {
                indices[place] = search(self, rows[place]);
            }
        }
    }

    /// The value is stored after its length if `is_prefixed`.
    pub fn index_of_bytes(&mut self, value: &[u8], is_prefixed: bool) -> u16 {
        let key = self.key(value);
        match self.find(key, |index| self.stored(index) == value) {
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

    fn key(&self, value: &[u8]) -> u64 {
        let mut padded = [0; SHORT];
        let Some(start) = padded.get_mut(..value.len()) else { return self.hasher.hash_one(value) };
        start.copy_from_slice(value);
        self.key_of_short(cut_short(&padded, value.len()))
    }

    #[inline(always)]
    fn key_of_short(&self, halves: [u8x16; 2]) -> u64 {
        let [first, second] = halves.map(|half| u128::from_le_bytes(half.to_array()));
        self.hasher.hash_one((first, second))
    }

    #[inline(never)]
    fn add_bytes(&mut self, key: u64, slot: usize, value: &[u8], is_prefixed: bool) -> u16 {
        self.plain.truncate(self.plain.len().saturating_sub(SHORT));
        if is_prefixed {
            self.plain.extend_from_slice(&(value.len() as u32).to_le_bytes());
        }
        self.places.push((self.plain.len() as u32, value.len() as u32));
        self.plain.reserve(value.len() + SHORT);
        self.plain.extend_from_slice(value);
        self.plain.extend_from_slice(&[0; SHORT]);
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
    pub fn into_page(mut self) -> Vec<u8> {
        if self.word_bytes == 0 {
            self.plain.truncate(self.plain.len().saturating_sub(SHORT));
            return self.plain;
        }
        let mut page = Vec::with_capacity(self.entries() * self.word_bytes);
        self.write_plain(0..self.entries() as u16, false, &mut page);
        page
    }
}

/// The first `length` bytes, and then zeros.
#[inline(always)]
fn cut_short(bytes: &[u8; SHORT], length: usize) -> [u8x16; 2] {
    static MASKS: [[u8; SHORT]; 2] = [[0xff; SHORT], [0; SHORT]];
    let mask = &MASKS.as_flattened()[SHORT - length..][..SHORT];
    let half = |bytes: &[u8], half: usize| u8x16::from_array(bytes.as_chunks().0[half]);
    [half(bytes, 0) & half(mask, 0), half(bytes, 1) & half(mask, 1)]
}

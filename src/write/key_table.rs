//! Numbers distinct keys in the order of their coming.
//!
//! Keys are first looked up with no branch, which lets the processor wait for many lines of memory at once. Only those
//! that this misses are searched for one by one.

use std::hash::{BuildHasher, Hash};

use foldhash::fast::RandomState;

/// So that a slot fits two bytes, and more of a table the cache. The keys beyond have slots of their own.
const ENTRIES_PER_BANK: usize = u16::MAX as usize;
/// As many numbers of eight bytes as other writers keep.
pub const MAX_ENTRIES: usize = 2 * ENTRIES_PER_BANK;
/// How many keys can be guessed at a time.
pub const STRIDE: usize = u64::BITS as usize;
const EMPTY: u16 = u16::MAX;
const MIN_SLOTS: usize = 32;
const MAX_SLOTS: usize = 1 << 17;
const CACHE_LINE: usize = 64;

pub struct KeyTable<K> {
    hasher: RandomState,
    /// Indices, each at its key's hash or in the next free slot.
    slots: Vec<u16>,
    /// The same for the second bank, counted from its first key. Empty until the first bank is full.
    later_slots: Vec<u16>,
    pub keys: Vec<K>,
}

impl<K> Default for KeyTable<K> {
    fn default() -> Self {
        Self {
            hasher: RandomState::default(),
            slots: vec![EMPTY; MIN_SLOTS],
            later_slots: Vec::new(),
            keys: Vec::new(),
        }
    }
}

impl<K: Hash + Eq + Copy> KeyTable<K> {
    pub fn memory(&self) -> usize {
        size_of_val(&self.slots[..]) + size_of_val(&self.later_slots[..]) + size_of_val(&self.keys[..])
    }

    /// Many columns' tables do not fit the cache. Reading one through is far quicker than missing all over it.
    pub fn prefetch_for(&self, lookups: usize) {
        fn touch<T: Copy>(items: &[T]) {
            items.iter().step_by(CACHE_LINE / size_of::<T>()).for_each(|item| _ = std::hint::black_box(*item));
        }
        if lookups * 4 >= self.memory() / CACHE_LINE {
            touch(&self.slots);
            touch(&self.keys);
        }
    }

    /// Guesses the index of each row's key, and gives the places of the wrong guesses.
    #[inline(always)]
    pub fn guess<F: Fn(u32) -> K>(
        &self,
        rows: &[u32],
        key_of: F,
        indices: &mut [u32],
    ) -> impl Iterator<Item = usize> + use<K, F> {
        // In locals, so that they are not loaded again after each index is stored.
        let (hasher, slots, keys) = (self.hasher.clone(), &self.slots[..], self.bank(0));
        let mut wrong = 0_u64;
        for (place, (row, index)) in rows.iter().zip(indices).enumerate() {
            let key = key_of(*row);
            *index = slots[hasher.hash_one(key) as usize & (slots.len() - 1)].into();
            wrong |= u64::from(keys.get(*index as usize) != Some(&key)) << place;
        }
        std::iter::from_fn(move || {
            let place = (wrong != 0).then(|| wrong.trailing_zeros() as usize)?;
            wrong &= wrong - 1;
            Some(place)
        })
    }

    /// Adds the key, unless it has an index that `is_wanted`.
    #[inline(always)]
    pub fn index_of(&mut self, key: K, is_wanted: impl Fn(u32) -> bool) -> u32 {
        self.find(&self.slots, 0, key, &is_wanted).unwrap_or_else(|slot| {
            if self.keys.len() >= ENTRIES_PER_BANK {
                return self.later_index_of(key, &is_wanted);
            }
            let index = self.keys.len() as u32;
            self.slots[slot] = index as u16;
            self.keys.push(key);
            // Small tables can afford to be emptier, which makes more guesses right.
            let slots_per_key = if self.keys.len() <= 512 { 8 } else { 4 };
            if self.keys.len() * slots_per_key > self.slots.len() && self.slots.len() < MAX_SLOTS {
                self.grow();
            }
            index
        })
    }

    #[inline(always)]
    pub fn hash(&self, value: impl Hash) -> u64 {
        self.hasher.hash_one(value)
    }

    #[inline(never)]
    fn later_index_of(&mut self, key: K, is_wanted: impl Fn(u32) -> bool) -> u32 {
        self.later_slots.resize(MAX_SLOTS, EMPTY);
        self.find(&self.later_slots, ENTRIES_PER_BANK, key, is_wanted).unwrap_or_else(|slot| {
            self.later_slots[slot] = (self.keys.len() - ENTRIES_PER_BANK) as u16;
            self.keys.push(key);
            self.keys.len() as u32 - 1
        })
    }

    /// The keys of the bank that starts at `first`. `EMPTY` is beyond them.
    #[inline(always)]
    fn bank(&self, first: usize) -> &[K] {
        &self.keys[first..self.keys.len().min(first + ENTRIES_PER_BANK)]
    }

    /// Fails with the free slot where it belongs.
    #[inline(always)]
    fn find(&self, slots: &[u16], first: usize, key: K, is_wanted: impl Fn(u32) -> bool) -> Result<u32, usize> {
        let (keys, mut slot) = (self.bank(first), self.hash(key) as usize & (slots.len() - 1));
        loop {
            let index = first as u32 + u32::from(slots[slot]);
            match keys.get(usize::from(slots[slot])) {
                None => return Err(slot),
                Some(found) if *found == key && is_wanted(index) => return Ok(index),
                Some(_) => slot = (slot + 1) & (slots.len() - 1),
            }
        }
    }

    #[cold]
    fn grow(&mut self) {
        self.slots = vec![EMPTY; (self.slots.len() * 4).min(MAX_SLOTS)];
        for index in 0..self.keys.len() {
            if let Err(slot) = self.find(&self.slots, 0, self.keys[index], |_| false) {
                self.slots[slot] = index as u16;
            }
        }
    }
}

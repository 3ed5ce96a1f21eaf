//! Finds the few bytes that can matter to a splitter, 64 at a time.

use wide::u8x16;

pub const BLOCK: usize = 64;

/// A bit for each byte of the block that is one of those in `splats`.
#[inline(always)]
pub fn find_any(block: &[u8; BLOCK], splats: &[u8x16]) -> u64 {
    let mut found = 0;
    for (index, lanes) in block.as_chunks::<16>().0.iter().enumerate() {
        let lanes = u8x16::from_array(*lanes);
        let equal = splats.iter().fold(u8x16::splat(0), |equal, splat| equal | lanes.simd_eq(*splat));
        found |= u64::from(equal.to_bitmask()) << (index * 16);
    }
    found
}

/// Yields the positions of a few wanted byte values, of which the first starts a delimiter.
pub struct Marks<'a> {
    text: &'a [u8],
    pub wanted: [u8; 5],
    splats: [u8x16; 5],
    pub block_start: usize,
    /// A bit for each byte of the block.
    unvisited: u64,
    not_delimiters: u64,
}

impl<'a> Marks<'a> {
    pub fn new(text: &'a [u8], start: usize, wanted: [u8; 5]) -> Self {
        let mut marks = Self {
            text,
            wanted,
            splats: wanted.map(u8x16::splat),
            block_start: start,
            unvisited: 0,
            not_delimiters: 0,
        };
        marks.scan(&text[start..]);
        marks
    }

    #[inline(always)]
    pub fn next(&mut self) -> Option<usize> {
        while self.unvisited == 0 {
            self.next_block()?;
        }
        let position = self.block_start + self.unvisited.trailing_zeros() as usize;
        self.unvisited &= self.unvisited - 1;
        Some(position)
    }

    /// Takes the block's delimiters that come before any other mark, as bits.
    #[inline(always)]
    pub fn take_delimiters(&mut self) -> u64 {
        let others = self.unvisited & self.not_delimiters;
        let taken = self.unvisited & !others & others.wrapping_sub(1);
        self.unvisited ^= taken;
        taken
    }

    pub fn is_block_done(&self) -> bool {
        self.unvisited == 0
    }

    #[inline(always)]
    pub fn next_block(&mut self) -> Option<()> {
        self.block_start += BLOCK;
        self.scan(self.text.get(self.block_start..)?);
        Some(())
    }

    #[inline(always)]
    fn scan(&mut self, onward: &[u8]) {
        let Some(block) = onward.first_chunk::<BLOCK>() else {
            let found = onward.iter().rev().fold(0, |found, byte| found << 1 | u64::from(self.wanted.contains(byte)));
            return (self.unvisited, self.not_delimiters) = (found, found);
        };
        let (delimiters, others) = (find_any(block, &self.splats[..1]), find_any(block, &self.splats[1..]));
        (self.unvisited, self.not_delimiters) = (delimiters | others, others);
    }
}

//! Snappy for pages of text, where it is most of a conversion's time.
//!
//! The usual search guesses wrong at nearly every word. This one has no branch, and goes through four blocks at once, so
//! that the processor works on one while it waits for another. Whatever that does not suit is left to the `snap` crate.

use std::{hint::select_unpredictable, io};

use wide::u8x32;

const LANES: usize = 4;
/// So that a position fits two bytes.
const BLOCK: usize = 1 << 16;
/// The most that is searched at once. Under three quarters of it, the blocks are too short to compress well.
pub const GROUP_BYTES: usize = LANES * BLOCK;
/// More than any block's output. Taking a position modulo this only spares a check of bounds.
const ROOM: usize = 2 * BLOCK;
const SAMPLE_BYTES: usize = 4 << 10;
const HASH_BITS: u32 = 14;
/// The bytes compared at once, and so the longest copy.
const STEP: usize = 32;
const MIN_COPY: u16 = 4;
const SHORT_LITERAL: usize = 16;

type Block = [u8; BLOCK + STEP];

pub struct Snappy {
    snap: snap::raw::Encoder,
    scratch: Vec<u8>,
    lanes: Vec<Lane>,
}

impl Snappy {
    pub fn new() -> Self {
        Self { snap: snap::raw::Encoder::new(), scratch: Vec::new(), lanes: Vec::new() }
    }

    /// Compresses `start` and then `rest` as one stream.
    pub fn compress(&mut self, start: &[u8], mut rest: &[u8], is_text: bool) -> io::Result<Vec<u8>> {
        let mut output = Vec::with_capacity(snap::raw::max_compress_len(start.len() + rest.len()));
        write_varint(start.len() + rest.len(), &mut output);
        output.extend_from_slice(self.elements_by_snap(start)?);
        while is_text && rest.len() >= GROUP_BYTES * 3 / 4 && self.has_short_repeats(rest)? {
            let group;
            (group, rest) = rest.split_at(rest.len().min(GROUP_BYTES));
            self.compress_group(group, &mut output);
        }
        // In parts, so that one huge value leaves no huge scratch behind.
        for part in rest.chunks(GROUP_BYTES) {
            output.extend_from_slice(self.elements_by_snap(part)?);
        }
        Ok(output)
    }

    /// `snap` races through text that has no repeats, or hardly anything else.
    fn has_short_repeats(&mut self, text: &[u8]) -> io::Result<bool> {
        let size = self.elements_by_snap(&text[..SAMPLE_BYTES])?.len();
        Ok((SAMPLE_BYTES / 4..SAMPLE_BYTES * 31 / 32).contains(&size))
    }

    /// A stream without the length that starts it.
    fn elements_by_snap(&mut self, bytes: &[u8]) -> io::Result<&[u8]> {
        self.scratch.resize(self.scratch.len().max(snap::raw::max_compress_len(bytes.len())), 0);
        let end = self.snap.compress(bytes, &mut self.scratch)?;
        let start = 1 + self.scratch.iter().take_while(|byte| **byte >= 0x80).count();
        Ok(&self.scratch[start..end])
    }

    fn compress_group(&mut self, group: &[u8], output: &mut Vec<u8>) {
        self.lanes.resize_with(LANES, Lane::new);
        let lanes: &mut [Lane; LANES] = self.lanes.first_chunk_mut().expect("they were just made");
        lanes.iter_mut().zip(group.chunks(group.len().div_ceil(LANES))).for_each(|(lane, block)| lane.begin(block));
        while let Some(steps) = lanes.iter().map(Lane::steps_left).filter(|steps| *steps > 0).min() {
            let results = search(lanes, steps.min(u8::MAX.into()));
            for (lane, (reached, count)) in lanes.iter_mut().zip(results).filter(|(lane, _)| lane.steps_left() > 0) {
                lane.write_repeats(count);
                lane.searched = reached.into();
            }
        }
        lanes.iter_mut().for_each(Lane::finish);
        lanes.iter().for_each(|lane| output.extend_from_slice(&lane.output[..lane.output_length]));
    }
}

pub fn write_varint(mut number: usize, bytes: &mut Vec<u8>) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

#[derive(Clone, Copy, Default)]
#[repr(align(8))]
struct Repeat {
    start: u16,
    earlier: u16,
    length: u16,
}

/// One block being compressed. Its arrays have room for any index of their type, so few bounds are checked.
struct Lane {
    text: Block,
    length: usize,
    /// Where four bytes with each hash were last seen.
    seen: [u16; 1 << HASH_BITS],
    repeats: [Repeat; 256],
    searched: usize,
    written: u16,
    output: [u8; ROOM + STEP],
    output_length: usize,
}

/// Takes each lane so many steps on. Gives where it got to, and how many `repeats` it found.
#[inline(never)]
fn search(lanes: &mut [Lane; LANES], steps: usize) -> [(u16, u8); LANES] {
    // A finished lane goes over its start again, which costs less than asking at each step.
    let mut results = lanes.each_ref().map(|lane| (if lane.steps_left() > 0 { lane.searched as u16 } else { 1 }, 0));
    for _ in 0..steps {
        for (lane, (start, count)) in lanes.iter_mut().zip(&mut results) {
            let before = start.wrapping_sub(1);
            lane.seen[hash(&lane.text, before)] = before;
            let earlier = std::mem::replace(&mut lane.seen[hash(&lane.text, *start)], *start);
            let length = common_length(&lane.text, *start, earlier);
            lane.repeats[usize::from(*count)] = Repeat { start: *start, earlier, length };
            let is_repeat = length >= MIN_COPY;
            *count += u8::from(is_repeat);
            *start += select_unpredictable(is_repeat, length, 1);
        }
    }
    results
}

#[inline(always)]
fn hash(text: &Block, at: u16) -> usize {
    let word = u32::from_le_bytes(*text[at.into()..].first_chunk().expect("a block is padded"));
    (word.wrapping_mul(0x9e37_79b1) >> (32 - HASH_BITS)) as usize
}

/// At most `STEP`.
#[inline(always)]
fn common_length(text: &Block, a: u16, b: u16) -> u16 {
    let [a, b] = [a, b].map(|at| u8x32::from_array(*text[at.into()..].first_chunk().expect("a block is padded")));
    a.simd_eq(b).to_bitmask().trailing_ones() as u16
}

impl Lane {
    fn new() -> Self {
        Self {
            text: [0; _],
            length: 0,
            seen: [0; _],
            repeats: [Repeat::default(); _],
            searched: 0,
            written: 0,
            output: [0; _],
            output_length: 0,
        }
    }

    fn begin(&mut self, block: &[u8]) {
        self.text[..block.len()].copy_from_slice(block);
        self.seen.fill(0);
        (self.length, self.searched, self.written, self.output_length) = (block.len(), 1, 0, 0);
    }

    /// How many steps are sure to stay within the block.
    fn steps_left(&self) -> usize {
        self.length.saturating_sub(self.searched + 1) / STEP
    }

    fn write_repeats(&mut self, count: u8) {
        let (mut written, mut end) = (self.written, self.output_length);
        for Repeat { start, earlier, length } in &self.repeats[..count.into()] {
            end +=
                write_literal(&self.text[written.into()..], (start - written).into(), &mut self.output[end % ROOM..]);
            end += write_copy((start - earlier).into(), (*length).into(), &mut self.output[end % ROOM..]);
            written = start + length;
        }
        (self.written, self.output_length) = (written, end);
    }

    fn finish(&mut self) {
        let (written, room) = (usize::from(self.written), &mut self.output[self.output_length..]);
        self.output_length += write_literal(&self.text[written..], self.length - written, room);
    }
}

/// Writes the first `length` bytes of `onward`, if any, and gives the room that they took.
#[inline(always)]
fn write_literal(onward: &[u8], length: usize, room: &mut [u8]) -> usize {
    if length > SHORT_LITERAL {
        return write_long_literal(&onward[..length], room);
    }
    room[1..=SHORT_LITERAL].copy_from_slice(&onward[..SHORT_LITERAL]);
    room[0] = (length as u8).wrapping_sub(1) << 2;
    length + usize::from(length > 0)
}

#[cold]
fn write_long_literal(literal: &[u8], room: &mut [u8]) -> usize {
    let [low, high] = ((literal.len() - 1) as u16).to_le_bytes();
    let tag: &[u8] = if literal.len() <= 60 { &[low << 2] } else { &[61 << 2, low, high] };
    room[..tag.len()].copy_from_slice(tag);
    room[tag.len()..][..literal.len()].copy_from_slice(literal);
    tag.len() + literal.len()
}

/// Gives the room that it took: two bytes if it is short and near, else three.
#[inline(always)]
fn write_copy(distance: u32, length: u32, room: &mut [u8]) -> usize {
    let is_short = (distance < 2048) & (length < 12);
    let short = 1 | (length - 4) << 2 | (distance >> 8) << 5 | (distance & 0xff) << 8;
    let long = 2 | (length - 1) << 2 | distance << 8;
    room[..4].copy_from_slice(&select_unpredictable(is_short, short, long).to_le_bytes());
    3 - usize::from(is_short)
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    /// Words from a vocabulary, with stretches of noise and of one byte among them.
    fn text(random: &mut Rng, length: usize) -> Vec<u8> {
        let longest = random.choice([5, 12, 40, 200]).unwrap();
        let word = |random: &mut Rng| (0..random.usize(1..longest)).map(|_| random.u8(..)).collect::<Vec<_>>();
        let words: Vec<_> = (0..random.usize(1..300)).map(|_| word(random)).collect();
        let mut text = Vec::new();
        while text.len() < length {
            match random.u32(..20_000) {
                0 => text.extend((0..random.usize(..2 * BLOCK)).map(|_| random.u8(..))),
                1 => text.resize(text.len() + random.usize(..2 * BLOCK), 0),
                2..2000 => text.extend(word(random)),
                _ => text.extend(&words[random.usize(..words.len())]),
            }
        }
        text.truncate(length);
        text
    }

    #[test]
    fn snap_reads_what_the_lanes_write_which_is_about_as_small_as_its_own() {
        let mut snappy = Snappy::new();
        let (mut ours, mut theirs) = (0, 0);
        for seed in 0..60 {
            let random = &mut Rng::with_seed(seed);
            let shortfall = random.choice([0, 1, 17, BLOCK]).unwrap();
            let text = text(random, GROUP_BYTES - shortfall);
            let mut stream = Vec::new();
            write_varint(text.len(), &mut stream);
            snappy.compress_group(&text, &mut stream);
            assert!(snap::raw::Decoder::new().decompress_vec(&stream).unwrap() == text, "seed {seed}");
            ours += stream.len();
            theirs += snap::raw::Encoder::new().compress_vec(&text).unwrap().len();
        }
        assert!(ours * 100 <= theirs * 105, "{ours} bytes against {theirs}");
    }

    #[test]
    fn the_parts_of_a_page_make_one_stream() {
        let mut snappy = Snappy::new();
        for seed in 0..20 {
            let random = &mut Rng::with_seed(seed);
            let length = random.choice([0, 1, 200, GROUP_BYTES, GROUP_BYTES * 5 / 2]).unwrap();
            let text = text(random, length);
            let (start, rest) = text.split_at(random.usize(..=length.min(300)));
            let stream = snappy.compress(start, rest, true).unwrap();
            assert!(snap::raw::Decoder::new().decompress_vec(&stream).unwrap() == text, "seed {seed}");
        }
    }
}

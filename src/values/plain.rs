//! The quick reading of what nearly every number looks like: a minus or none, digits, and one decimal mark or none.

use wide::{bytemuck::cast, i16x8, u8x16, u16x8};

/// So many characters are read at once.
pub const WIDTH: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plain {
    pub is_negative: bool,
    /// At most `i64::MAX`.
    pub digits: u64,
    /// How many of the digits follow the mark.
    pub fraction: u32,
}

impl Plain {
    /// Reads the last `length` bytes of `text`. Bytes before them only make it quicker.
    #[inline(always)]
    pub fn read(text: &[u8], length: usize, mark: Option<u8>) -> Option<Self> {
        let Some(window) = text.last_chunk::<{ WIDTH + 1 }>().filter(|_| (1..=WIDTH).contains(&length)) else {
            return Self::read_slowly(&text[text.len() - length..], mark);
        };
        let is_negative = window[window.len() - length] == b'-';
        let length = length - usize::from(is_negative);
        // The bytes before the number become leading zeros.
        let values = |bytes: &[u8; WIDTH], length| (u8x16::from_array(*bytes) ^ u8x16::splat(b'0')) & last(length);
        let mut digits = values(window.last_chunk()?, length);
        let mut after_mark = 0;
        if let Some(mark) = mark {
            after_mark = (digits.simd_eq(u8x16::splat(mark ^ b'0')).to_bitmask() << 1 | 1).ilog2() as usize;
            // The digits before the mark move up over it.
            let moved = values(window.first_chunk()?, length.checked_sub(1)?);
            digits = last(WIDTH - after_mark.min(WIDTH)).select(digits, moved);
        }
        let are_digits = digits.saturating_add(u8x16::splat(0x80 - 10)).to_bitmask() == 0;
        let fraction = ((WIDTH - after_mark) % WIDTH) as u32;
        (are_digits && length > usize::from(after_mark > 0)).then(|| Self {
            is_negative,
            digits: join(digits),
            fraction,
        })
    }

    #[inline(always)]
    fn read_slowly(text: &[u8], mark: Option<u8>) -> Option<Self> {
        let unsigned = text.strip_prefix(b"-").unwrap_or(text);
        if unsigned.len() > 19 || !unsigned.iter().any(u8::is_ascii_digit) {
            return None;
        }
        let (mut digits, mut fraction) = (0, None);
        for (index, byte) in unsigned.iter().enumerate() {
            match byte {
                b'0'..=b'9' => digits = digits * 10 + u64::from(byte - b'0'),
                _ if Some(*byte) == mark && fraction.is_none() => fraction = Some((unsigned.len() - index - 1) as u32),
                _ => return None,
            }
        }
        let is_negative = unsigned.len() < text.len();
        (digits <= i64::MAX as u64).then_some(Self { is_negative, digits, fraction: fraction.unwrap_or(0) })
    }

    #[inline(always)]
    pub fn signed(self) -> i64 {
        std::hint::select_unpredictable(self.is_negative, -(self.digits as i64), self.digits as i64)
    }
}

/// A mask of the last `count` bytes.
#[inline(always)]
fn last(count: usize) -> u8x16 {
    static MASKS: [[u8; WIDTH]; 2] = [[0; WIDTH], [0xff; WIDTH]];
    u8x16::from_array(*MASKS.as_flattened()[count..].first_chunk().expect("the count is at most the width"))
}

/// Joins sixteen digits into pairs, then fours, then eights, and then a number.
#[inline(always)]
fn join(digits: u8x16) -> u64 {
    let weights = |high: i16| i16x8::from_array([high, 1, high, 1, high, 1, high, 1]);
    let pairs: i16x8 = cast((cast::<_, u16x8>(digits) * u16x8::splat(10 << 8 | 1)) >> 8_u32);
    let fours = pairs.dot(weights(100));
    let [high, low, ..] = i16x8::from_i32x8_saturate(cast([fours, fours])).dot(weights(10_000)).to_array();
    u64::from(high as u32) * 100_000_000 + u64::from(low as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reading_at_once_agrees_with_reading_slowly_whatever_comes_before() {
        let random = &mut fastrand::Rng::with_seed(1);
        let mut numbers = 0;
        for _ in 0..100_000 {
            let character =
                |_| if random.u8(..8) == 0 { random.choice(*b"..--,/: \xb0").unwrap() } else { random.u8(b'0'..=b'9') };
            let text: Vec<u8> = (0..24).map(character).collect();
            let (length, mark) = (random.usize(..20), random.choice([None, Some(b'.'), Some(b',')]).unwrap());
            let expected = Plain::read_slowly(&text[text.len() - length..], mark);
            assert_eq!(Plain::read(&text, length, mark), expected, "the last {length} of {}", text.escape_ascii());
            numbers += usize::from(expected.is_some());
        }
        assert!(numbers > 20_000);
    }
}

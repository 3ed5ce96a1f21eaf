//! Numbers from text. Integers and decimals never pass through a float.

use std::borrow::Cow;

use super::cause::Cause;
use crate::table::{Spelling, to_half_width};

pub const POWERS_OF_TEN: [u64; 20] = {
    let mut powers = [1; 20];
    let mut index = 1;
    while index < powers.len() {
        powers[index] = powers[index - 1] * 10;
        index += 1;
    }
    powers
};

/// An optional minus, at most 18 digits and at most one decimal mark: what nearly every number looks like.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plain {
    pub is_negative: bool,
    pub digits: u64,
    /// How many of the digits follow the mark.
    pub fraction: u32,
}

impl Plain {
    /// Reads the first `length` bytes of `text`. Bytes after them only make it quicker.
    #[inline(always)]
    pub fn read(text: &[u8], length: usize, mark: u8) -> Option<Self> {
        let is_negative = *text.first()? == b'-';
        let (text, length) = (&text[usize::from(is_negative)..], length.checked_sub(usize::from(is_negative))?);
        let (digits, fraction) = match (length, text.first_chunk::<8>()) {
            (1..=8, Some(word)) => read_word(*word, length, mark)?,
            (9..=16, Some(word)) => {
                let (high, high_fraction) = read_word(*word, length - 8, mark)?;
                let (low, low_fraction) = read_word(*text[..length].last_chunk()?, 8, mark)?;
                match (high_fraction, low_fraction) {
                    (None, None) => (high * 100_000_000 + low, None),
                    (None, Some(_)) => (high * 10_000_000 + low, low_fraction),
                    (Some(fraction), None) => (high * 100_000_000 + low, Some(fraction + 8)),
                    (Some(_), Some(_)) => return None,
                }
            }
            _ => read_long(&text[..length], mark)?,
        };
        Some(Self { is_negative, digits, fraction: fraction.unwrap_or(0) })
    }

    #[inline(always)]
    pub fn signed(self) -> i64 {
        std::hint::select_unpredictable(self.is_negative, -(self.digits as i64), self.digits as i64)
    }
}

/// Up to eight characters at once, with no branch on their number.
#[inline(always)]
fn read_word(word: [u8; 8], length: usize, mark: u8) -> Option<(u64, Option<u32>)> {
    const ONES: u64 = 0x0101_0101_0101_0101;
    // Digit values, pushed to the high end so that the vacated bytes act as leading zeros.
    let mut word = (u64::from_le_bytes(word) ^ (ONES * 0x30)) << (64 - 8 * length);
    let others = (word.wrapping_add(ONES * 0x76) | word) & (ONES * 0x80);
    let mut fraction = None;
    if others != 0 {
        let shift = others.trailing_zeros() - 7;
        if others & (others - 1) != 0 || (word >> shift) as u8 != mark ^ 0x30 || length == 1 {
            return None;
        }
        let before_mark = word & ((1 << shift) - 1);
        word = (word & (!0xff << shift)) | (before_mark << 8);
        fraction = Some(7 - shift / 8);
    }
    let pairs = (word.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    Some((fours.wrapping_mul(10_000 << 32 | 1) >> 32, fraction))
}

fn read_long(text: &[u8], mark: u8) -> Option<(u64, Option<u32>)> {
    if text.is_empty() || text.len() > 19 || text == [mark] {
        return None;
    }
    let (mut digits, mut fraction) = (0, None);
    for (index, byte) in text.iter().enumerate() {
        match byte {
            b'0'..=b'9' => digits = digits * 10 + u64::from(byte - b'0'),
            _ if *byte == mark && fraction.is_none() => fraction = Some((text.len() - index - 1) as u32),
            _ => return None,
        }
    }
    (digits <= i64::MAX as u64).then_some((digits, fraction))
}

/// Rewrites a number with a point for its mark and no thousands groups, or refuses what has two readings.
pub fn standardise<'a>(text: &'a str, spelling: &Spelling, is_integer: bool) -> Result<Cow<'a, str>, Cause> {
    let text = without_marks(to_half_width(text), &spelling.number_marks);
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(&text);
    let Some(mark) = spelling.decimal_mark.map(char::from) else {
        if unsigned.contains(',') && unsigned.chars().all(|c| c.is_ascii_digit() || ",. '".contains(c)) {
            return Err(Cause::Comma);
        }
        if (is_integer || spelling.points_may_group) && is_grouped(unsigned, '.') {
            return Err(Cause::PointMayGroup);
        }
        return Ok(text);
    };
    let whole = unsigned.split(mark).next().unwrap_or_default();
    let separators = [if mark == '.' { ',' } else { '.' }, ' ', '\u{a0}', '\u{202f}', '\'', '’'];
    match whole.chars().find(|c| separators.contains(c)) {
        Some(separator) if !is_grouped(whole, separator) => Err(Cause::BadGroups),
        Some(separator) => {
            let (sign, rest) = (&text[..text.len() - unsigned.len()], &unsigned[whole.len()..]);
            Ok(format!("{sign}{}{}", whole.replace(separator, ""), rest.replace(mark, ".")).into())
        }
        None if mark == '.' => Ok(text),
        None => Ok(text.replace(mark, ".").into()),
    }
}

/// Takes off the marks around a number, and makes each way of writing a negative one a leading minus.
fn without_marks<'a>(text: Cow<'a, str>, marks: &[String]) -> Cow<'a, str> {
    let mut rest = &*text;
    let mut minuses = 0;
    let mut has_unit = false;
    loop {
        let is_unit = |mark: &&String| *mark != "()" && !has_unit;
        let without_unit =
            marks.iter().filter(is_unit).find_map(|mark| rest.strip_prefix(mark).or(rest.strip_suffix(mark)));
        let in_parentheses = rest
            .strip_prefix('(')
            .and_then(|rest| rest.strip_suffix(')'))
            .filter(|_| marks.iter().any(|mark| mark == "()"));
        if let Some(inner) = without_unit {
            has_unit = true;
            rest = inner.trim();
        } else if let Some(inner) = in_parentheses.or(rest.strip_prefix(['-', '△', '▲'])).or(rest.strip_suffix('-'))
        {
            minuses += 1;
            rest = inner.trim();
        } else {
            break;
        }
    }
    match minuses {
        0 if !has_unit => text,
        0 => rest.to_owned().into(),
        1 if !rest.starts_with('+') => format!("-{rest}").into(),
        _ => text,
    }
}

/// Whether a whole number is written as spreadsheets show one of twelve digits or more, like `4.90123E+12`.
pub fn is_rounded_by_spreadsheet(text: &str) -> bool {
    let Some((mantissa, exponent)) = text.split_once("E+") else { return false };
    let places = mantissa.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    mantissa.parse::<f64>().is_ok() && exponent.parse().is_ok_and(|exponent: usize| exponent >= 11 && exponent > places)
}

fn is_grouped(text: &str, separator: char) -> bool {
    let all_digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    text.split_once(separator).is_some_and(|(first, rest)| {
        let leads = (1..=3).contains(&first.len()) && !first.starts_with('0') && all_digits(first);
        leads && rest.split(separator).all(|group| group.len() == 3 && all_digits(group))
    })
}

/// A standardised number times ten to the `scale`, exactly, unless `round` allows dropping digits.
pub fn scaled(text: &str, scale: u8, round: bool) -> Result<i128, Cause> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = || whole.bytes().chain(fraction.bytes());
    let exponent: i32 = exponent.parse().map_err(|_| Cause::NotNumber)?;
    if digits().next().is_none() || !digits().all(|byte| byte.is_ascii_digit()) {
        return Err(Cause::NotNumber);
    }
    let kept = whole.len() as i64 + i64::from(exponent) + i64::from(scale);
    let mut value: i128 = 0;
    let mut rounds_up = false;
    for (index, digit) in (0..).zip(digits().map(|byte| i128::from(byte - b'0'))) {
        if index < kept {
            value = value.checked_mul(10).and_then(|value| value.checked_add(digit)).ok_or(Cause::OutOfRange)?;
        } else if digit != 0 && !round {
            return Err(Cause::ExcessDigits);
        } else if index == kept {
            rounds_up = digit >= 5;
        }
    }
    let zeros = kept - (whole.len() + fraction.len()) as i64;
    if zeros > 0 && value != 0 {
        let power = u32::try_from(zeros).ok().and_then(|zeros| 10_i128.checked_pow(zeros));
        value = power.and_then(|power| value.checked_mul(power)).ok_or(Cause::OutOfRange)?;
    }
    let value = value.checked_add(i128::from(rounds_up)).ok_or(Cause::OutOfRange)?;
    Ok(if text.starts_with('-') { -value } else { value })
}

/// The nearest float to a standardised number. One too large or too small to be held is refused.
pub fn float<F: fast_float2::FastFloat + Into<f64>>(text: &str) -> Result<F, Cause> {
    let value: F = fast_float2::parse(text).map_err(|_| Cause::NotNumber)?;
    let wide: f64 = value.into();
    let is_lost = (wide.is_infinite() || wide == 0.0)
        && text.bytes().take_while(|byte| !byte.eq_ignore_ascii_case(&b'e')).any(|byte| matches!(byte, b'1'..=b'9'));
    if is_lost { Err(Cause::OutOfRange) } else { Ok(value) }
}

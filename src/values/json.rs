//! Cuts JSON into its parts, one level at a time. Numbers stay as the text that they were written in.

use std::borrow::Cow;

use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};

use super::{cause::Cause, field::Field};

/// One part of a nested value, with its `Field` flags.
pub type Piece<'a> = (Cow<'a, str>, u32);

pub const NULL: Piece = (Cow::Borrowed(""), Field::NULL);

/// A mistake this near the end of a text may only be a word that is not whole yet.
pub const LONGEST_WORD: usize = 16;

/// Room for so many saves most objects and arrays from growing it.
const USUAL_PARTS: usize = 16;

/// Python writes `NaN` and `Infinity` bare.
pub fn parser(json: &str) -> Jiter<'_> {
    Jiter::new(json.as_bytes()).with_allow_inf_nan()
}

/// `value` is one whole value.
#[inline]
pub fn piece(value: &str) -> Result<Piece<'_>, Cause> {
    Ok(match value {
        "null" => NULL,
        // As text that a null marker can match.
        "NaN" => (value.into(), 0),
        _ if !value.starts_with('"') => (value.into(), Field::CANONICAL),
        _ if memchr::memchr(b'\\', value.as_bytes()).is_none() => (value[1..value.len() - 1].into(), Field::QUOTED),
        _ => (parser(value).next_str().map_err(|_| Cause::HalfCharacter)?.to_owned().into(), Field::QUOTED),
    })
}

/// Where the value at the start of `json` ends, or else where it goes wrong.
pub fn value_end(json: &str) -> Result<usize, usize> {
    let skip = |text: &str| {
        let mut parser = parser(text);
        parser.next_skip().map(|()| parser.current_index())
    };
    // `json` may go on far beyond the value, and no more of it should be copied than is needed.
    let mut length = 256;
    loop {
        let start = &json[..json.floor_char_boundary(length)];
        let end = overlooking_half_characters(start, skip).map_err(|error| error.index);
        let (Ok(at) | Err(at)) = end;
        if length >= json.len() || at + LONGEST_WORD < length {
            return end;
        }
        length *= 8;
    }
}

/// The length of the value with which `json` starts, if it has no space before it and no mistake.
#[inline]
pub(super) fn bare_value_length(json: &[u8]) -> Option<usize> {
    let mut parser = Jiter::new(json).with_allow_inf_nan();
    parser.known_skip(Peek::new(*json.first()?)).ok().map(|()| parser.current_index())
}

/// An object's keys and values in order, with any repeats.
pub fn members(json: &str) -> Result<Vec<(Cow<'_, str>, &str)>, Cause> {
    let cut = |text: &str| {
        let (mut parser, mut members) = (parser(text), Vec::with_capacity(USUAL_PARTS));
        let mut next = parser.next_object()?.map(|key| within(json, key));
        while let Some(key) = next {
            members.push((key, next_value(&mut parser, json)?));
            next = parser.next_key()?.map(|key| within(json, key));
        }
        parser.finish().map(|()| members)
    };
    overlooking_half_characters(json, cut).map_err(|_| Cause::NotNested)
}

pub fn elements(json: &str) -> Result<Vec<&str>, Cause> {
    let cut = |text: &str| {
        let (mut parser, mut elements) = (parser(text), Vec::with_capacity(USUAL_PARTS));
        let mut next = parser.next_array()?;
        while next.is_some() {
            elements.push(next_value(&mut parser, json)?);
            next = parser.array_step()?;
        }
        parser.finish().map(|()| elements)
    };
    overlooking_half_characters(json, cut).map_err(|_| Cause::NotNested)
}

/// Half of a surrogate pair spoils its own cell, and only if a column takes that. The parser would refuse all the JSON, so it
/// is given a copy of the same length with other characters there.
fn overlooking_half_characters<T>(json: &str, cut: impl Fn(&str) -> Result<T, JiterError>) -> Result<T, JiterError> {
    cut(json).or_else(|error| match error.error_type {
        JiterErrorType::JsonError(
            JsonErrorType::LoneLeadingSurrogateInHexEscape
            | JsonErrorType::UnexpectedEndOfHexEscape
            | JsonErrorType::InvalidEscape,
        ) => cut(&json.replace("\\ud", "\\u0").replace("\\uD", "\\u0")),
        _ => Err(error),
    })
}

#[inline]
fn next_value<'a>(parser: &mut Jiter, json: &'a str) -> Result<&'a str, JiterError> {
    let first = parser.peek()?;
    let start = parser.current_index();
    parser.known_skip(first)?;
    Ok(&json[start..parser.current_index()])
}

/// The parser only lends a key, though one with no escapes lies in `json` itself.
#[inline]
fn within<'a>(json: &'a str, key: &str) -> Cow<'a, str> {
    let start = key.as_ptr().addr().checked_sub(json.as_ptr().addr());
    start.and_then(|start| json.get(start..start + key.len())).map_or_else(|| key.to_owned().into(), Cow::Borrowed)
}

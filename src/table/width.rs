//! Full-width digits and signs.

use std::borrow::Cow;

/// Japanese input methods type digits and signs in full width, which has one reading in a number or a date.
pub fn to_half_width(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    let narrow = |c| match c {
        '！'..='～' => char::from((c as u32 - 0xfee0) as u8),
        '\u{3000}' => ' ',
        '−' => '-',
        '￥' => '¥',
        _ => c,
    };
    text.chars().map(narrow).collect()
}

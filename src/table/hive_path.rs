//! How Hive spells a value in a `key=value/` folder, in source folders and in tables alike.

use percent_encoding::percent_decode_str;

pub const NULL_VALUE: &str = "__HIVE_DEFAULT_PARTITION__";

/// Exactly Hive's set: space, `+`, `}` and non-ASCII stay as they are.
pub fn escape(text: &str, into: &mut String) {
    for c in text.chars() {
        if c.is_ascii_control()
            || matches!(c, '"' | '#' | '%' | '\'' | '*' | '/' | ':' | '=' | '?' | '\\' | '{' | '[' | ']' | '^')
        {
            into.push_str(percent_encoding::percent_encode_byte(c as u8));
        } else {
            into.push(c);
        }
    }
}

/// `None` for NULL.
pub fn unescape(value: &str) -> Option<String> {
    (!value.is_empty() && value != NULL_VALUE)
        .then(|| percent_decode_str(value).decode_utf8().unwrap_or(value.into()).into_owned())
}

/// Whether a key names a file that Athena would not take for hidden.
pub fn is_visible(key_below: &str) -> bool {
    let is_marker = key_below.is_empty() || key_below.ends_with('/') || key_below.ends_with("_$folder$");
    !is_marker && !key_below.split('/').any(|part| part.starts_with(['_', '.']))
}

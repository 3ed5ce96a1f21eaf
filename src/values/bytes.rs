//! Binary values from text.

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};

use super::cause::Cause;
use crate::table::CellFormat;

/// Padding is optional.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

pub fn decode(text: &str, format: Option<&CellFormat>) -> Result<Vec<u8>, Cause> {
    let digits = ["0x", "0X", "\\x"].iter().find_map(|prefix| text.strip_prefix(prefix)).unwrap_or(text);
    let hex = || hex::decode(digits).map_err(|_| Cause::NotHex);
    // MIME wraps base64 over lines.
    let base64 = || BASE64.decode(text.replace(['\r', '\n'], "")).map_err(|_| Cause::NotBase64);
    let has_one_case = || !digits.contains(char::is_lowercase) || !digits.contains(char::is_uppercase);
    match format {
        Some(CellFormat::Hex) => hex(),
        Some(CellFormat::Base64) => base64(),
        // PostgreSQL's spelling cannot be base64.
        _ if text.starts_with("\\x") => hex(),
        _ if hex().is_ok() && has_one_case() => Err(Cause::MayBeHex),
        _ => base64(),
    }
}

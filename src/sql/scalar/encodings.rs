//! Bytes, hashes and JSON.

use std::collections::HashMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use md5::Md5;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256, Sha512};

use super::{
    call::{Call, Function},
    failure::Refusable,
    node::Node,
    ty::Ty::{self, Binary, Text},
    value::Value,
};

pub const FUNCTIONS: &[Function] = &[
    ("to_utf8", |call| to_bytes(call, Text, |text| Some(text.to_vec()))),
    ("from_utf8", |call| to_text(call, |bytes| String::from_utf8_lossy(bytes).into_owned())),
    ("to_hex", |call| to_text(call, to_hex)),
    ("from_hex", |call| to_bytes(call, Text, |text| hex::decode(text).ok())),
    ("to_base64", |call| to_text(call, |bytes| STANDARD.encode(bytes))),
    ("md5", |call| to_bytes(call, Binary, |bytes| Some(Md5::digest(bytes).to_vec()))),
    ("sha256", |call| to_bytes(call, Binary, |bytes| Some(Sha256::digest(bytes).to_vec()))),
    ("sha512", |call| to_bytes(call, Binary, |bytes| Some(Sha512::digest(bytes).to_vec()))),
    ("json_extract_scalar", |call| {
        let path = call.compiling(1, json_path)?;
        call.takes(&[Text, Text])?
            .gives(Text, move |values| Ok(json_scalar(values.text(0)?, &path.of(values.text(1)?)?).into()))
    }),
];

fn to_text(call: Call, apply: fn(&[u8]) -> String) -> Refusable<Node> {
    call.takes(&[Binary])?.gives(Text, move |values| Ok(apply(values.bytes(0)?).into()))
}

fn to_hex(bytes: &[u8]) -> String {
    let mut digits = vec![0; 2 * bytes.len()];
    hex::encode_to_slice(bytes, &mut digits).expect("there are two digits for each byte");
    digits.make_ascii_uppercase();
    String::from_utf8(digits).expect("digits are ASCII")
}

fn to_bytes(call: Call, from: Ty, apply: fn(&[u8]) -> Option<Vec<u8>>) -> Refusable<Node> {
    let hint = if from == Binary { "; pass text through to_utf8" } else { "" };
    let call = call.takes(&[from]).map_err(|mismatch| mismatch + hint)?;
    call.gives(Binary, move |values| {
        Ok(Value::Bytes(apply(values.bytes(0)?).ok_or("the text is not in that encoding")?.into()))
    })
}

/// The steps of `$.name[0]["other name"]`.
fn json_path(path: &str) -> Refusable<Vec<String>> {
    let invalid = || r#"a JSON path is made of $, .name, [0] and ["name"]"#.to_owned();
    let is_word = |c: char| c.is_alphanumeric() || matches!(c, '_' | ':');
    let (mut rest, mut steps) = (path.strip_prefix('$').ok_or_else(invalid)?, Vec::new());
    while !rest.is_empty() {
        let step = if let Some(after) = rest.strip_prefix("[\"").or_else(|| rest.strip_prefix("['")) {
            after.split_once(&format!("{}]", &rest[1..2])).filter(|(name, _)| !name.contains(['\\', '"', '\'']))
        } else if let Some(after) = rest.strip_prefix('[') {
            after.split_once(']').filter(|(index, _)| index.chars().all(is_word))
        } else {
            rest.strip_prefix('.').map(|after| after.split_at(after.find(|c| !is_word(c)).unwrap_or(after.len())))
        };
        let (step, after) = step.filter(|(step, _)| !step.is_empty()).ok_or_else(invalid)?;
        steps.push(step.to_owned());
        rest = after;
    }
    Ok(steps)
}

/// A number keeps its spelling.
fn json_scalar(json: &str, path: &[String]) -> Option<String> {
    let mut found = serde_json::from_str::<&RawValue>(json).ok()?.get();
    for step in path {
        found = match found.starts_with('[') {
            true => {
                serde_json::from_str::<Vec<&RawValue>>(found).ok()?.get(step.parse::<usize>().ok()?).copied()?.get()
            }
            false => serde_json::from_str::<HashMap<String, &RawValue>>(found).ok()?.remove(step)?.get(),
        };
    }
    match found.chars().next()? {
        '"' => serde_json::from_str(found).ok(),
        '{' | '[' | 'n' => None,
        _ => Some(found.to_owned()),
    }
}

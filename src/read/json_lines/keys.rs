//! Finds every key of a file.

use hashbrown::HashMap;

use crate::{
    error::{Error, Result},
    memory::Budget,
    read::text::{Pace, chunks::Chunker, spans::MAX_FIELDS},
    table::{Reading, normalise_name},
    values::{Dialect, json_members},
};

/// Longer keys are values, and all of them are held in memory.
const MAX_KEY_BYTES: usize = 1024;

/// A file's keys as fields. Keys that differ only as header names may are one field.
#[derive(Default)]
pub struct Keys {
    pub names: Vec<String>,
    pub fields: HashMap<String, usize>,
}

impl Keys {
    pub fn find(mut chunker: Chunker, reading: &Reading, budget: &Budget) -> Result<Self> {
        let mut keys = Self::default();
        let mut by_normal_name = HashMap::new();
        let mut pace = Pace::new(budget, &[], 0);
        while let Some(chunk) = pace.next(&mut chunker, Dialect::LINES)? {
            for record in &chunk.split.records {
                let line = chunk.raw(record);
                let members =
                    if is_skipped(&line, reading) { Vec::new() } else { json_members(&line).unwrap_or_default() };
                for (key, _) in members {
                    if keys.fields.contains_key(&*key) {
                        continue;
                    } else if keys.fields.len() == MAX_FIELDS || key.len() > MAX_KEY_BYTES {
                        let message = format!(
                            "the JSON passes the limit of {MAX_FIELDS} different keys, each of 1 KiB; nest such keys in one object"
                        );
                        return Err(Error::data(message).at_line(chunk.line(record)));
                    }
                    let field = *by_normal_name.entry(normalise_name(&key)).or_insert_with(|| {
                        keys.names.push(key.to_string());
                        keys.names.len() - 1
                    });
                    keys.fields.insert(key.into_owned(), field);
                }
            }
        }
        Ok(keys)
    }
}

pub fn is_skipped(line: &str, reading: &Reading) -> bool {
    line.trim().is_empty() || reading.skip_pattern.as_ref().is_some_and(|pattern| pattern.is_match(line))
}

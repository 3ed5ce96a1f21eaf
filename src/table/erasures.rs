//! The values whose rows `hivedrop erase` keeps out of a table. Only salted hashes of them are stored.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};

use super::{origin::normalise_name, recipe::Recipe};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Erasures {
    salt: String,
    /// Each is a column's name, and the hash of a value as it is shown, which outlasts most changes of type.
    values: Vec<(String, String)>,
}

impl Erasures {
    pub fn len(&self) -> usize {
        self.values.len()
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// Returns its number, counted from 1, which it may have had already. `salt` counts only for the first.
    pub fn add(&mut self, column: &str, value: &str, salt: String) -> usize {
        if self.is_empty() {
            self.salt = salt;
        }
        let erasure = (column.to_owned(), hex::encode(self.hash(value)));
        if !self.values.contains(&erasure) {
            self.values.push(erasure.clone());
        }
        1 + self.values.iter().take_while(|other| **other != erasure).count()
    }

    pub fn hash(&self, value: &str) -> [u8; 16] {
        let mut hash = [0; 16];
        blake3::Hasher::new().update(self.salt.as_bytes()).update(value.as_bytes()).finalize_xof().fill(&mut hash);
        hash
    }
}

impl Recipe {
    /// The hashes of the erased values, by the indices of their columns. A renamed column is known by its old name too.
    pub fn erased_hashes(&self) -> BTreeMap<usize, HashSet<[u8; 16]>> {
        let mut hashes: BTreeMap<usize, HashSet<[u8; 16]>> = BTreeMap::new();
        for (name, hash) in &self.erasures.values {
            let name = self.iceberg().and_then(|layout| layout.renamed.get(name)).unwrap_or(name);
            let by_field =
                || self.columns.iter().position(|column| column.names_in_files().contains(&normalise_name(name)));
            if let Some(index) = self.columns.iter().position(|column| column.name == *name).or_else(by_field) {
                hashes.entry(index).or_default().extend(<[u8; 16] as hex::FromHex>::from_hex(hash));
            }
        }
        hashes
    }
}

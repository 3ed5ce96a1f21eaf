//! The values whose rows `hivedrop erase` keeps out of a table. Only salted hashes of them are stored.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Erasures {
    salt: String,
    /// Each is a column's name, and the hash of a value as it is shown, which outlasts most changes of type.
    pub(super) values: Vec<(String, String)>,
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

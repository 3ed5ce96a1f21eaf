//! Which of a table's columns its erasures concern.

use std::collections::{BTreeMap, HashSet};

use super::{origin::normalise_name, recipe::Recipe};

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

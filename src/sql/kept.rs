//! A small cache for plans.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;

use crate::error::Result;

/// How many definitions are kept planned, and how many headers of each.
const MAX_KEPT: usize = 32;

/// The last values that were asked for, by their keys.
pub struct Kept<K, V>(Mutex<VecDeque<(K, Arc<V>)>>);

impl<K: PartialEq, V> Kept<K, V> {
    pub const fn new() -> Self {
        Self(Mutex::new(VecDeque::new()))
    }

    pub fn get_or_make(&self, key: K, make: impl FnOnce() -> Result<V>) -> Result<Arc<V>> {
        let mut kept = self.0.lock();
        let known = kept.iter().position(|(known, _)| *known == key).and_then(|index| kept.remove(index));
        let value = known.map_or_else(|| make().map(Arc::new), |(_, value)| Ok(value))?;
        kept.push_front((key, Arc::clone(&value)));
        kept.truncate(MAX_KEPT);
        Ok(value)
    }
}

//! How a table of either kind splits a source's rows.

use std::sync::Arc;

use jiff::Timestamp;

use super::{folders::Folders, iceberg::Transforms};
use crate::{
    partition::Partitioning,
    table::{Recipe, Uri},
};

pub fn partitioning(recipe: &Recipe, source: &Uri, modified: Timestamp) -> Arc<dyn Partitioning> {
    match recipe.iceberg() {
        Some(layout) => Arc::new(Transforms::new(recipe, layout)),
        None => Arc::new(Folders::new(recipe, source, modified)),
    }
}

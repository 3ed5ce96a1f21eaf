//! Converts a command's files, and looks for the fix to one that is rejected.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::inputs::Place;
use crate::{
    advice::FixSearch,
    convert::{Conversion, Converter},
    error::Error,
    memory::Budget,
    sql::LookupFile,
    table::Recipe,
    target::partitioning,
    write::Sink,
};

pub struct Conversions<'a> {
    pub lookups: &'a [LookupFile],
    pub budget: &'a Budget,
    pub stop: &'a AtomicBool,
}

impl Conversions<'_> {
    /// Without a sink, the file is only checked.
    pub async fn convert(&self, place: &Place, recipe: &Recipe, sink: Option<&dyn Sink>) -> Conversion {
        let mut conversion = self.convert_once(place, recipe, sink).await;
        if !self.stop.load(Relaxed)
            && let Some(error) = conversion.error.take()
        {
            conversion.error = Some(self.find_fix(place, recipe, error).await);
        }
        conversion
    }

    async fn find_fix(&self, place: &Place, recipe: &Recipe, error: Error) -> Error {
        let mut search = FixSearch::new(recipe, &error);
        while let Some(trial) = search.next_trial() {
            search.record(self.convert_once(place, &trial, None).await.error.as_ref());
        }
        error.with_fix(search.finish())
    }

    async fn convert_once(&self, place: &Place, recipe: &Recipe, sink: Option<&dyn Sink>) -> Conversion {
        let Self { lookups, budget, stop } = *self;
        let converted = place.read(&recipe.source, |input, bytes| {
            let partitioning = &*partitioning(recipe, &recipe.source.join(&input.key), input.modified);
            Converter { recipe, input, lookups, partitioning, selection: None, sink, budget, stop }.convert(bytes)
        });
        converted.await.unwrap_or_else(|error| Conversion { error: Some(error), ..Conversion::default() })
    }
}

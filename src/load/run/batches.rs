//! Finds a batch's parts and markers, and reads its manifest.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::context::Context;
use crate::{
    error::Result,
    load::plan::BatchListing,
    store::{Object, Store, each, list_all, read_whole},
    table::{Recipe, Uri, names},
};

/// Far more than any list of parts takes.
const MAX_MANIFEST_BYTES: u64 = 16 << 20;

/// The batches of `parts`, by their names.
pub async fn list(context: &Context<'_>, parts: &[Uri]) -> Result<BTreeMap<String, BatchListing>> {
    let (recipe, store) = (context.recipe, context.ledger.store);
    let wanted = parts.iter().filter_map(|part| recipe.batch_of(part));
    let mut batches: BTreeMap<String, BatchListing> =
        wanted.map(|name| (name.to_owned(), BatchListing::default())).collect();
    let folders: BTreeSet<Uri> = parts.iter().filter_map(|part| recipe.batch_folder(part)).collect();
    let mut markers: BTreeMap<String, Vec<Object>> = BTreeMap::new();
    let listed = each(&folders, |folder| list_all(store, folder)).await?.into_iter().flatten();
    for object in BTreeMap::from_iter(listed.map(|object| (object.uri.clone(), object))).into_values() {
        if recipe.reading.is_marker(&object.uri.key) {
            markers.entry(names::file_name(&object.uri.key).to_owned()).or_default().push(object);
        } else if let Some(batch) = batch_of_source(recipe, &object).and_then(|name| batches.get_mut(name)) {
            batch.parts.push(object);
        }
    }
    let add_markers = async |(name, batch): (&String, &mut BatchListing)| {
        let Some(folder) = batch.parts.first().and_then(|part| recipe.batch_folder(&part.uri)) else { return Ok(()) };
        let named = markers.get(&recipe.marker_name(name)).into_iter().flatten();
        batch.markers.extend(named.filter(|marker| marker.uri.below(&folder).is_some()).cloned());
        batch.manifest =
            read_manifest(store, batch, |part| recipe.exclusion(part).is_none() && recipe.batch_of(part) == Some(name))
                .await?;
        Ok(())
    };
    each(&mut batches, add_markers).await.map(|_| batches)
}

fn batch_of_source<'o>(recipe: &Recipe, object: &'o Object) -> Option<&'o str> {
    let is_source = recipe.exclusion(&object.uri).is_none() && !recipe.is_before_start(object.version.modified);
    recipe.whole_of(&object.uri).filter(|_| is_source)
}

/// The part that came last of those that `marker` may speak for. Looking at it looks at its batch.
pub async fn last_part(store: &dyn Store, recipe: &Recipe, marker: &Uri) -> Result<Option<Uri>> {
    let mut parts = list_all(store, &Uri::new(&marker.bucket, names::folder(&marker.key))).await?;
    let is_marked = |batch: &str| recipe.marker_name(batch) == names::file_name(&marker.key);
    parts.retain(|part| batch_of_source(recipe, part).is_some_and(is_marked));
    Ok(parts.into_iter().max_by_key(|part| part.version.modified).map(|part| part.uri))
}

/// Every service has its own layout, so any text in the JSON counts that names a file of the batch's kind. `None` if none does.
async fn read_manifest(
    store: &dyn Store,
    batch: &BatchListing,
    is_part: impl Fn(&Uri) -> bool,
) -> Result<Option<BTreeSet<Uri>>> {
    let ending = |key: &str| names::file_name(key).rsplit_once('.').map(|(_, ending)| ending.to_owned());
    let endings: BTreeSet<_> = batch.parts.iter().map(|part| ending(&part.uri.key)).collect();
    let mut listed = BTreeSet::new();
    for Object { uri, .. } in
        batch.markers.iter().filter(|marker| (1..=MAX_MANIFEST_BYTES).contains(&marker.version.size))
    {
        let (bytes, _) = read_whole(store, uri).await?.unwrap_or_default();
        let mut values =
            Vec::from_iter(serde_json::Deserializer::from_slice(&bytes).into_iter().map_while(|value| value.ok()));
        while let Some(value) = values.pop() {
            match value {
                Value::Array(items) => values.extend(items),
                Value::Object(members) => values.extend(members.into_values()),
                Value::String(text) if endings.contains(&ending(&text)) => {
                    let beside =
                        ending(&text).map(|_| Uri::new(&uri.bucket, format!("{}{text}", names::folder(&uri.key))));
                    let readings = text
                        .parse()
                        .map_or_else(|_| [Some(Uri::new(&uri.bucket, &text)), beside], |uri| [Some(uri), None]);
                    listed.extend(readings.into_iter().flatten().find(&is_part));
                }
                _ => {}
            }
        }
    }
    Ok((!listed.is_empty()).then_some(listed))
}

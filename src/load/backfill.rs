//! Finds the sources that `hivedrop load` is to look at, and refuses where loading them could double rows.

use std::collections::HashSet;

use super::{
    Intent, Request,
    routing::{Listing, Served},
    survey::Survey,
};
use crate::{
    error::{Error, Result},
    ports::Store,
    table::{Recipe, Uri},
    target::naming,
};

pub async fn requests(
    store: &dyn Store,
    listing: &Listing,
    served: &Served,
    scope: Option<&Uri>,
    force: bool,
) -> Result<Vec<Request>> {
    let recipe = &served.recipe;
    let survey = Survey::take(store, listing, recipe, scope).await?;
    if let Some(scope) = scope.filter(|_| survey.sources.is_empty()) {
        return Err(Error::usage(format!(
            "{scope} holds no source of {}, whose files arrive in {}",
            recipe.name(),
            recipe.source
        )));
    }
    let is_new = |hash: &&String| !survey.records.contains_key(*hash) && !survey.files.contains_key(*hash);
    let new_stems: HashSet<String> = survey
        .sources
        .iter()
        .filter(|(hash, _)| is_new(hash))
        .map(|(_, source)| naming::safe_stem(&source.uri.key))
        .collect();
    if !force && !new_stems.is_empty() {
        match scope {
            Some(_) => {
                ensure_source_has_not_moved(
                    store,
                    recipe,
                    &Survey::take(store, listing, recipe, None).await?,
                    &new_stems,
                )
                .await?
            }
            None => ensure_source_has_not_moved(store, recipe, &survey, &new_stems).await?,
        }
    }
    let intent = if force { Intent::Force } else { Intent::Backfill };
    let request = |(hash, source): (&String, &crate::ports::Object)| Request {
        files_seen: survey.file_keys(hash, &recipe.location),
        ..Request::new(source.uri.clone(), intent, served.read)
    };
    let mut requests: Vec<Request> = survey.sources.iter().map(request).collect();
    requests.sort_by(|a, b| a.source.cmp(&b.source));
    Ok(requests)
}

/// A moved file has a new key, and so new outputs beside its old ones.
async fn ensure_source_has_not_moved(
    store: &dyn Store,
    recipe: &Recipe,
    survey: &Survey,
    new_stems: &HashSet<String>,
) -> Result<()> {
    let is_orphan = |hash: &str| survey.files.contains_key(hash) && !survey.sources.contains_key(hash);
    let records = survey.read_records(store, |hash, _| is_orphan(hash)).await?;
    for (hash, files) in survey.files.iter().filter(|(hash, _)| is_orphan(hash)) {
        let evidence = match records.get(hash) {
            Some(record) => {
                let source: Uri = record.clone()?.source.parse()?;
                source.below(&recipe.source).is_none().then(|| format!("rows from {source}, outside {}", recipe.source))
            }
            None => naming::parse_file_name(&files[0].uri.key)
                .filter(|(stem, _)| new_stems.contains(*stem))
                .map(|_| format!("{}, from a source of the same name as a new one", files[0].uri)),
        };
        if let Some(evidence) = evidence {
            return Err(Error::usage(format!(
                "the source of {} seems to have moved: the table holds {evidence}. Loading copies would double their rows. \
                 `hivedrop unload` the old sources first, or pass --force if the files are really new",
                recipe.name()
            )));
        }
    }
    Ok(())
}

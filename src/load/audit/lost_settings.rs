//! Finds the tables that hivedrop has filled, and that no longer say where their files arrive.

use futures::{StreamExt, stream};

use crate::{
    catalog::Listing,
    error::Error,
    ledger::Ledger,
    load::loader::{CONCURRENT_LOADS, Loader},
    table::{TableName, Uri},
};

/// Those of `unserved`, each a name and a location, that have a ledger.
pub async fn lost_settings(
    loader: &Loader,
    listing: &Listing,
    unserved: &[(TableName, Uri)],
) -> Vec<(TableName, Error)> {
    let look = async |(name, location): &(TableName, Uri)| {
        let ledger = Ledger::of(&*loader.store, location);
        // Another table may be served at the same location, or this one be in a bucket that is not the caller's.
        if listing.is_own(location)
            || !loader.store.list(&ledger.records_folder(), None).await.is_ok_and(|page| !page.items.is_empty())
        {
            return None;
        }
        let message = format!(
            "it has lost its settings, so no file is loaded into it; give them again with `hivedrop create --replace` or \
             `hivedrop set`. If it is never to be loaded again, delete its ledger, {}",
            ledger.folder
        );
        Some((name.clone(), Error::usage(message)))
    };
    stream::iter(unserved).map(look).buffered(CONCURRENT_LOADS).filter_map(async |lost| lost).collect().await
}

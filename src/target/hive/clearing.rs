//! Finds the files that give way to a newer source's. Only ours are ever deleted.

use super::files::Files;
use crate::{
    error::{Error, Result},
    partition::Partition,
    target::interface::{Clearing, Holders, TableFile},
};

/// Their keys. A rewritten source's are among them, until its new files take their names.
pub async fn displaced(
    files: Files<'_>,
    clearing: &Clearing,
    recorded: &Holders,
    is_forced: bool,
) -> Result<Vec<String>> {
    let found = match clearing {
        Clearing::Table(_) => files.within(&Partition::default()).await?,
        Clearing::Partitions(partitions) => {
            files.within_each(&Vec::from_iter(partitions.keys().cloned())).await?.concat()
        }
        Clearing::Keys(_) => return Err(Error::usage("a Hive table cannot delete a row")),
    };
    let found: Vec<TableFile> = found.into_iter().map(|file| file.owned_only_if_in(recorded)).collect();
    if let Some(foreign) = found.iter().find(|file| file.is_foreign() && !is_forced) {
        let message = "the rows to be replaced include files that no record owns, which would stay beside the new ones; \
                       delete the files that `hivedrop status` calls unowned or accepted there, or run `hivedrop load --force` to keep them";
        return Err(Error::usage(message).with_value(&foreign.key));
    }
    let gives_way = |file: &TableFile| {
        let holders = clearing.holders_of(&file.partition);
        file.owner.as_ref().zip(holders).is_some_and(|(owner, holders)| !holders.contains(owner))
    };
    Ok(found.into_iter().filter(gives_way).map(|file| file.key).collect())
}

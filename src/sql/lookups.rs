//! Reads a query's lookups into memory.

use std::collections::BTreeSet;

use super::{
    lookup_file::LookupFile,
    plan::{Operators, Plan},
    rows::{self, Supplies, Supply},
};
use crate::{
    error::{Error, Fault, Result},
    memory::Budget,
    partition::OnePartition,
    read::{
        Opened,
        batch::{Batch, Finisher},
        binding::Binder,
        columnar::weight,
    },
    table::{Lookup, Query},
};

/// The least that the lookups' rows may take, however small the budget.
const MIN_LOOKUP_MEMORY: usize = 64 << 20;
/// What a join's hash table takes for each row, with room to spare.
const JOIN_BYTES_PER_ROW: usize = 64;

/// Reads every lookup, and returns the memory that joining them may take.
pub fn fill_lookups(
    query: &Query,
    plan: &Plan,
    operators: &Operators,
    supplies: &Supplies,
    files: &[LookupFile],
    budget: &Budget,
) -> Result<usize> {
    let limit = (budget.memory / 4).max(MIN_LOOKUP_MEMORY);
    let file_bytes: usize = files.iter().map(|file| file.bytes.len()).sum();
    let (mut bytes, mut row_count) = (0, 0);
    for (lookup, rows) in query.lookups.iter().zip(&plan.lookups) {
        let (used, mut held) = (operators.used_columns(rows), Vec::new());
        let mut is_empty = true;
        let mut hold = |mut batch: Batch| {
            let Some(good) = rows.good_rows(&mut batch)? else { return Ok(()) };
            bytes += good.columns().iter().map(|array| weight(array)).sum::<usize>();
            row_count += good.num_rows();
            is_empty = false;
            // Past the ceiling they are only counted, so that the memory which is asked for will do.
            if budget.ceiling.allows(file_bytes + bytes + join_memory(bytes, row_count)) {
                held.extend(rows::pieces(&good)?);
            }
            if bytes + 8 * row_count <= limit {
                return Ok(());
            }
            Err(Error::usage(format!(
                "the lookups' rows pass the limit of {} MiB in memory; make them smaller, or give the function more memory",
                limit >> 20
            )))
        };
        for file in files.iter().filter(|file| file.table == lookup.name) {
            read_lookup_file(lookup, file, &used, budget, &mut hold).map_err(|error| blame(lookup, file, &error))?;
        }
        if is_empty {
            return Err(Error::new(
                Fault::Waiting,
                format!(
                    "the lookup {} is empty; this file is tried again when one arrives in {}",
                    lookup.name, lookup.location
                ),
            ));
        }
        supplies.set(rows, Supply::Held(held));
    }
    let for_joins = join_memory(bytes, row_count);
    budget.ceiling.ensure(file_bytes + bytes + for_joins, || format!("the {row_count} rows of the lookups"))?;
    Ok(bytes + for_joins)
}

/// A join copies its rows into one batch, beside its hash table.
fn join_memory(bytes: usize, rows: usize) -> usize {
    bytes + JOIN_BYTES_PER_ROW * rows
}

fn read_lookup_file(
    lookup: &Lookup,
    file: &LookupFile,
    used: &BTreeSet<usize>,
    budget: &Budget,
    hold: &mut dyn FnMut(Batch) -> Result<()>,
) -> Result<()> {
    let Lookup { columns, reading, .. } = lookup;
    let binder = Binder::new(&columns.all, columns.first_key, reading, &file.input)?;
    let mut opened = Opened::new(&file.bytes[..], &binder, budget)?;
    opened.binding().keep_only(used, &columns.all);
    let mut batches = opened.into_batches(&columns.all, reading, budget)?;
    while let Some(job) = batches.next()? {
        let batch = job(&Finisher { partitioning: &OnePartition::default(), screen: None, rejects_room: 0 })?;
        if let Some(problem) = batch.found.first {
            return Err(problem);
        }
        hold(batch)?;
    }
    Ok(())
}

/// The arriving file is not at fault, so it fails and is not rejected.
fn blame(lookup: &Lookup, file: &LookupFile, error: &Error) -> Error {
    // A partition's folders are cell values.
    let name = file.input.key.rsplit('/').next().unwrap_or_default();
    let message = format!("in the lookup {}, file {name}: {error}", lookup.name);
    let failure = Error::new(if error.fault == Fault::Data { Fault::Service } else { error.fault }, message);
    match &error.value {
        Some(value) => failure.with_value(value),
        None => failure,
    }
}

//! `hivedrop.unique`: finds two rows with the same values, in a file of any size.
//!
//! Hashes are spread over buckets, which wait in the spool, so only one bucket at a time is sorted in memory.

use std::sync::Arc;

use crate::{
    deletions::Deletions,
    error::{Error, Result},
    memory::{Blob, Spool},
    read::{batch::Batch, member_names::MemberNames},
    row_keys::{self, KEY_MASK},
    table::Recipe,
};

const BUCKET_BITS: u32 = 8;
/// All buckets together then hold 4 MB.
const PIECE_BYTES: usize = 16 << 10;

pub struct Repeats<'a> {
    recipe: &'a Recipe,
    spool: &'a Spool,
    buckets: Vec<Bucket>,
}

/// Each entry is a hash, with its row's line in the low bits, or 0 if it has none.
#[derive(Default)]
struct Bucket {
    pieces: Vec<Blob>,
    unspooled: Vec<u8>,
}

impl<'a> Repeats<'a> {
    /// `None` if the table has no such columns.
    pub fn of(recipe: &'a Recipe, spool: &'a Spool) -> Option<Self> {
        let buckets = || std::iter::repeat_with(Bucket::default).take(1 << BUCKET_BITS).collect();
        (!recipe.controls.unique.is_empty()).then(|| Self { recipe, spool, buckets: buckets() })
    }

    /// As in SQL, a row with a NULL in the columns repeats no other.
    pub fn add(&mut self, batch: &Batch, deletions: &Deletions) -> Result<()> {
        if batch.arrays.is_empty() {
            return Ok(());
        }
        let columns = self.recipe.controls.unique.iter().map(|column| Arc::clone(&batch.arrays[*column]));
        let hashes = row_keys::of_rows(&Vec::from_iter(columns))?;
        for row in batch.grouping.good_rows().map(|row| row as usize) {
            let Some(hash) = hashes[row].filter(|_| !deletions.has(&batch.arrays, row)) else { continue };
            let bucket = &mut self.buckets[(hash >> (u128::BITS - BUCKET_BITS)) as usize];
            bucket.unspooled.extend((hash | u128::from(batch.lines[row].unwrap_or(0)) & !KEY_MASK).to_le_bytes());
            if bucket.unspooled.len() >= PIECE_BYTES {
                bucket.pieces.push(self.spool.put(std::mem::take(&mut bucket.unspooled))?);
            }
        }
        Ok(())
    }

    /// Fails at the first row that repeats an earlier one.
    pub fn check(self, members: &MemberNames) -> Result<()> {
        let (mut count, mut first) = (0, None);
        for Bucket { pieces, unspooled: mut bytes } in self.buckets {
            for piece in pieces {
                bytes.extend(&piece.read()?[..]);
            }
            let mut entries = Vec::from_iter(bytes.as_chunks().0.iter().copied().map(u128::from_le_bytes));
            entries.sort_unstable();
            for pair in entries.windows(2).filter(|pair| pair[0] & KEY_MASK == pair[1] & KEY_MASK) {
                let lines = [pair[1], pair[0]].map(|entry| (entry & !KEY_MASK) as u64);
                (count, first) = (count + 1, first.into_iter().chain([lines]).min());
            }
        }
        let Some([line, earlier]) = first else { return Ok(()) };
        let names = Vec::from_iter(self.recipe.controls.unique.iter().map(|index| &*self.recipe.columns[*index].name));
        let earlier = if earlier == 0 { "an earlier row".to_owned() } else { members.describe(earlier) };
        let message = format!(
            "it has the same {} as {earlier}, which hivedrop.unique forbids (repeats in the file: {count}); check the export",
            names.join(", ")
        );
        Err(members.place(Error::data(message).at_line((line > 0).then_some(line))))
    }
}

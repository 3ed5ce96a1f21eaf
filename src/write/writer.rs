//! Typed rows to one Parquet file per partition, within the memory budget.
//!
//! Only so many files are open at once. Rows of later partitions wait in the spool, and are written in further passes.
//! Rows that are to be sorted all wait, and their files are then written one at a time.
//! The `parquet` crate writes the files; pages are filled here, since that is where most of a conversion's time goes.

use std::{collections::BTreeMap, sync::Arc};

use arrow::{
    array::{Array, AsArray},
    datatypes::{Schema, SchemaRef},
};
use rayon::{Scope, prelude::*};

use super::{
    file::FileWriter,
    layout::Layout,
    output::{DataFile, Piece, Sink},
    overflow::{self, Gathered},
    shred,
    sorter::Sorter,
};
use crate::{
    error::Result,
    memory::{Blob, Budget, packed},
    table::Recipe,
};

/// Smaller pages compress badly.
const MIN_PAGE_BYTES: usize = 8 << 10;
/// The index of smaller ones, which stays in memory until the file ends, would grow too large.
const MIN_INDEXED_PAGE_BYTES: usize = 32 << 10;
/// A page of text is filled by about this much at a time.
const TEXT_STEP_BYTES: usize = 12 << 10;
/// A page ends just past this, and so is compressed while it is in the cache.
const MAX_PAGE_BYTES: usize = 232 << 10;
/// The least that a column takes: its description, its arrays, a page, and its entries in the footer.
const BYTES_PER_LEAF: usize = 8 << 10;
const MAX_OPEN_FILES: usize = 1024;
/// A row group closes at whichever comes first.
const ROW_GROUP_ROWS: usize = 1 << 20;
/// Some engines skip only whole row groups, which sorted rows make worth doing.
const SORTED_ROW_GROUP_ROWS: usize = 1 << 17;
const ROW_GROUP_BYTES: usize = 64 << 20;
/// With little memory it closes sooner, to fit the spool, but overflows to disk rather than be smaller than this.
const MIN_ROW_GROUP_BYTES: usize = 28 << 20;
/// A row group has this much for each column, since the footer's entries for them stay in memory until the file ends.
const MIN_CHUNK_BYTES: usize = 16 << 10;
/// Past this much in all open row groups, the largest closes early, which frees the disk and lets its upload start.
const MAX_HELD_BYTES: usize = 128 << 20;
/// A sink gains nothing from getting less than this early.
const MIN_EARLY_ROW_GROUP_BYTES: usize = 5 << 20;

pub struct Writer<'a, 's> {
    /// Where closed row groups are sent to the sink.
    background: &'s Scope<'a>,
    layout: Arc<Layout>,
    schema: SchemaRef,
    budget: &'a Budget,
    sink: &'a dyn Sink,
    files_per_pass: usize,
    row_group_rows: usize,
    sorter: Option<Sorter<'a>>,
    /// The files of the current pass.
    open: Vec<FileWriter<'a>>,
    /// Rows for later passes, by pass.
    waiting: BTreeMap<usize, Vec<Blob>>,
}

impl<'a, 's> Writer<'a, 's> {
    pub fn new(recipe: &'a Recipe, budget: &'a Budget, sink: &'a dyn Sink, background: &'s Scope<'a>) -> Result<Self> {
        let fields: Vec<_> = recipe.stored_columns().iter().map(|column| column.ty.field(&column.name)).collect();
        let schema = Arc::new(Schema::new(fields));
        let file_schema = recipe.iceberg().map(|layout| layout.file_schema()).transpose()?;
        let layout =
            Arc::new(Layout::new(file_schema.as_ref().unwrap_or(&schema), recipe.compression, budget.spool.clone())?);
        budget.ceiling.ensure(layout.leaf_count() * BYTES_PER_LEAF, || format!("{} columns", layout.leaf_count()))?;
        let is_sorted = !recipe.sort_keys.is_empty();
        let most_files = if is_sorted { 1 } else { MAX_OPEN_FILES };
        let files_per_pass = (budget.memory / 4 / MIN_PAGE_BYTES / layout.leaf_count()).clamp(1, most_files);
        Ok(Self {
            row_group_rows: if is_sorted { SORTED_ROW_GROUP_ROWS } else { ROW_GROUP_ROWS },
            sorter: is_sorted.then(|| Sorter::new(&recipe.sort_keys, layout.leaf_count(), budget)),
            background,
            layout,
            schema,
            budget,
            sink,
            files_per_pass,
            open: Vec::new(),
            waiting: BTreeMap::new(),
        })
    }

    pub fn write(&mut self, pieces: &[Piece], outputs: &[DataFile]) -> Result<()> {
        if let Some(sorter) = self.sorter.as_mut().filter(|_| !pieces.is_empty()) {
            return sorter.add(overflow::gather(&self.schema, pieces.to_vec())?);
        }
        let mut passes: BTreeMap<usize, Vec<Piece>> = BTreeMap::new();
        for piece in pieces {
            passes.entry(piece.output / self.files_per_pass).or_default().push(*piece);
        }
        self.encode(&passes.remove(&0).unwrap_or_default(), outputs)?;
        let stow = |(pass, pieces)| {
            Ok((pass, self.budget.spool.put(packed::pack(&overflow::gather(&self.schema, pieces)?)?)?))
        };
        for (pass, blob) in passes.into_par_iter().map(stow).collect::<Result<Vec<_>>>()? {
            self.waiting.entry(pass).or_default().push(blob);
        }
        Ok(())
    }

    pub fn finish(mut self, outputs: &mut [DataFile]) -> Result<()> {
        if let Some(sorter) = self.sorter.take() {
            return self.write_sorted(sorter, outputs);
        }
        self.close_files(outputs)?;
        for (pass, blobs) in std::mem::take(&mut self.waiting) {
            let mut blobs = blobs.into_iter().peekable();
            while blobs.peek().is_some() {
                let (mut run, mut bytes) = (Vec::new(), 0);
                while let Some(blob) = blobs.next_if(|_| bytes <= self.budget.memory / 32) {
                    let (batch, batch_bytes) = packed::unpack(&blob.read()?)?;
                    bytes += batch_bytes;
                    run.push(Gathered::new(batch));
                }
                self.encode(&run.iter().flat_map(Gathered::pieces).collect::<Vec<_>>(), outputs)?;
            }
            self.close_files(&mut outputs[pass * self.files_per_pass..])?;
        }
        Ok(())
    }

    fn write_sorted(&mut self, sorter: Sorter, outputs: &mut [DataFile]) -> Result<()> {
        let mut current = 0;
        sorter.finish(&mut |batch| {
            for piece in Gathered::new(batch).pieces() {
                if piece.output != current {
                    self.close_files(&mut outputs[current..])?;
                    current = piece.output;
                }
                self.encode(&[piece], outputs)?;
            }
            Ok(())
        })?;
        self.close_files(&mut outputs[current..])
    }

    /// `outputs` start with those of the open files.
    fn close_files(&mut self, outputs: &mut [DataFile]) -> Result<()> {
        std::mem::take(&mut self.open).into_par_iter().zip(outputs).try_for_each(|(file, output)| file.close(output))
    }

    /// All of `pieces` belong to the current pass.
    fn encode(&mut self, pieces: &[Piece], outputs: &[DataFile]) -> Result<()> {
        let mut by_file: Vec<Vec<Piece>> = vec![Vec::new(); self.open.len()];
        for piece in pieces {
            let slot = piece.output % self.files_per_pass;
            while self.open.len() <= slot {
                let partition = outputs[piece.output - slot + self.open.len()].partition.clone();
                self.open.push(FileWriter::new(Arc::clone(&self.layout), partition, self.sink)?);
                by_file.push(Vec::new());
            }
            self.open[slot].add_rows(piece.rows.len());
            by_file[slot].push(*piece);
        }
        let (text_page_bytes, page_bytes) = self.page_sizes();
        if page_bytes < MIN_INDEXED_PAGE_BYTES {
            self.open.iter_mut().for_each(FileWriter::forgo_index);
        }

        let mut tasks = Vec::new();
        for (file, pieces) in self.open.iter_mut().zip(&by_file).filter(|(_, pieces)| !pieces.is_empty()) {
            tasks.extend(file.columns().enumerate().map(|(column, leaves)| (column, leaves, pieces)));
        }
        // A column's values stay in cache while every partition takes its rows.
        tasks.sort_by_key(|(column, ..)| *column);
        let share = tasks.len().div_ceil(16 * self.budget.threads).max(1);
        let layout = &self.layout;
        tasks.into_par_iter().with_max_len(share).try_for_each(|(column, leaves, pieces)| {
            let rows = pieces.iter().map(|piece| piece.rows.len()).sum();
            leaves.iter().for_each(|leaf| leaf.prepare_for(rows));
            for piece in pieces {
                let array = &piece.arrays[column];
                for rows in piece.rows.chunks(rows_per_step(array)) {
                    shred::push(array, rows, leaves);
                    for leaf in &mut *leaves {
                        leaf.end_page_over(if leaf.is_plain_text() { text_page_bytes } else { page_bytes });
                    }
                }
            }
            leaves.iter_mut().try_for_each(|leaf| leaf.compress_pages(layout))
        })?;

        self.limit_dictionaries();
        self.close_full_row_groups()
    }

    /// For plain text, which gains the most from large pages, and for the rest.
    fn page_sizes(&mut self) -> (usize, usize) {
        let texts =
            self.open.iter_mut().flat_map(FileWriter::columns).flatten().filter(|leaf| leaf.is_plain_text()).count();
        let leaves = (self.open.len() * self.layout.leaf_count()).max(1);
        // Thousands of columns can leave no room for even small pages.
        let least = (MIN_PAGE_BYTES / 2).min(self.budget.memory / 4 / leaves).max(1);
        let share = |bytes: usize| (bytes / leaves).clamp(least, MAX_PAGE_BYTES);
        let allowance = self.budget.memory / 8;
        match allowance.checked_sub(texts * MAX_PAGE_BYTES).filter(|rest| *rest >= allowance / 3) {
            Some(rest) => (MAX_PAGE_BYTES, share(rest)),
            None => (share(allowance), share(allowance)),
        }
    }

    /// Retires the largest dictionaries until the rest fit their share of the budget.
    fn limit_dictionaries(&mut self) {
        let mut leaves: Vec<_> = self.open.iter_mut().flat_map(FileWriter::columns).flatten().collect();
        let mut bytes: usize = leaves.iter().map(|leaf| leaf.dictionary_bytes()).sum();
        // Thousands of columns take much of that share before they hold any value.
        let allowance = (self.budget.memory / 4).saturating_sub(self.layout.leaf_count() * BYTES_PER_LEAF / 4);
        if bytes > allowance {
            leaves.sort_by_key(|leaf| leaf.dictionary_bytes());
            while let Some(leaf) = leaves.pop().filter(|_| bytes > allowance) {
                bytes -= leaf.dictionary_bytes();
                leaf.retire_dictionary();
            }
        }
    }

    fn close_full_row_groups(&mut self) -> Result<()> {
        let mut files: Vec<_> = self.open.iter_mut().map(|file| (file.held_bytes(), file)).collect();
        files.sort_by_key(|(bytes, _)| std::cmp::Reverse(*bytes));
        let mut held: usize = files.iter().map(|(bytes, _)| bytes).sum();
        let most_bytes = (self.budget.spool_bytes() * 9 / 10).clamp(MIN_ROW_GROUP_BYTES, ROW_GROUP_BYTES);
        let most_bytes = most_bytes.max(self.layout.leaf_count() * MIN_CHUNK_BYTES);
        files.retain(|(bytes, file)| {
            let is_full = *bytes >= most_bytes || file.held_rows() >= self.row_group_rows;
            let closes = is_full || (held > MAX_HELD_BYTES && *bytes >= MIN_EARLY_ROW_GROUP_BYTES);
            held -= if closes { *bytes } else { 0 };
            closes
        });
        for send in files.into_par_iter().map(|(_, file)| file.close_row_group()).collect::<Result<Vec<_>>>()? {
            // A lone thread would not get to it while there are rows left.
            if self.budget.threads == 1 { send() } else { self.background.spawn(|_| send()) }
        }
        Ok(())
    }
}

/// A dictionary is retired if the next rows could overfill it, so even the shortest rows are taken in parts.
fn rows_per_step(array: &dyn Array) -> usize {
    const MOST: usize = 2048;
    let text_bytes = array.as_string_opt::<i32>().map_or(0, |texts| texts.value_data().len());
    (TEXT_STEP_BYTES * array.len() / (text_bytes + 4 * array.len()).max(1)).clamp(1, MOST)
}

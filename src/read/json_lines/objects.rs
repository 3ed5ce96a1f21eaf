//! Takes the wanted values out of each line, as cells. Numbers stay as they were written.

use super::keys::{Keys, is_skipped};
use crate::{
    error::Result,
    read::{
        assemble::Fields,
        binding::Binding,
        rejects::{Evidence, Flagged},
        text::chunks::Chunk,
    },
    table::{Reading, Type},
    values::{Cause, Cells, Dialect, Field, Parser, Typed, json_members, json_piece},
};

pub struct Objects {
    keys: Keys,
    /// Each field's place in a row, if it is wanted.
    places: Vec<Option<usize>>,
    pub width: usize,
    pub reading: Reading,
}

/// The objects of a chunk, as rows of cells.
pub struct Rows<'a> {
    objects: &'a Objects,
    chunk: &'a Chunk,
    text: String,
    cells: Vec<Field>,
    first_cells: Vec<u32>,
    pub records: Vec<u32>,
    /// For each row, whether it has a value that is not wanted.
    has_unwanted: Vec<bool>,
    pub misshapen: Vec<Flagged>,
}

impl Objects {
    pub fn new(keys: Keys, wanted: &[usize], reading: &Reading) -> Self {
        let places = (0..keys.names.len()).map(|field| wanted.binary_search(&field).ok()).collect();
        Self { keys, places, width: wanted.len(), reading: reading.clone() }
    }

    pub fn rows<'a>(&'a self, chunk: &'a Chunk) -> Rows<'a> {
        let mut rows = Rows {
            objects: self,
            chunk,
            text: String::with_capacity(chunk.text.len()),
            cells: Vec::new(),
            first_cells: Vec::new(),
            records: Vec::new(),
            has_unwanted: Vec::new(),
            misshapen: Vec::new(),
        };
        for (number, record) in (0..).zip(&chunk.split.records) {
            let line = chunk.raw(record);
            if !is_skipped(&line, &self.reading)
                && let Err(cause) = rows.push(number, &line)
            {
                rows.misshapen.push(Flagged { record: number, column: None, cause });
            }
        }
        rows
    }
}

impl Rows<'_> {
    fn push(&mut self, record: u32, line: &str) -> Result<(), Cause> {
        let Objects { keys, places, width, .. } = self.objects;
        let first = self.records.len() * width;
        self.cells.truncate(first);
        self.cells.resize(first + width, Field::new(0, 0, Field::NULL));
        let mut has_unwanted = false;
        for (key, value) in json_members(line).map_err(|_| Cause::NotJsonObject)? {
            let Some(place) = keys.fields.get(&*key).and_then(|field| places[*field]) else {
                has_unwanted = true;
                continue;
            };
            let (text, flags) = json_piece(value).map_err(|_| Cause::NotJsonObject)?;
            if !self.cells[first + place].has(Field::NULL) {
                return Err(Cause::RepeatedKey);
            }
            self.cells[first + place] = Field::new(self.text.len(), self.text.len() + text.len(), flags);
            self.text.push_str(&text);
        }
        self.first_cells.push(first as u32);
        self.records.push(record);
        self.has_unwanted.push(has_unwanted);
        Ok(())
    }

    /// `field` must be a wanted one.
    pub fn cells(&self, field: usize) -> Cells<'_> {
        let fields = self.objects.places[field].and_then(|place| self.cells.get(place..)).unwrap_or_default();
        Cells { text: &self.text, fields, rows: &self.first_cells, dialect: Dialect::PLAIN }
    }
}

impl Fields for Rows<'_> {
    fn row_count(&self) -> usize {
        self.records.len()
    }

    fn typed(&self, field: usize, parser: Parser, ty: &Type) -> Result<Typed> {
        Ok(parser.parse(self.cells(field), ty))
    }

    fn line(&self, row: usize) -> u64 {
        self.chunk.line(&self.chunk.split.records[self.records[row] as usize])
    }
}

impl Evidence for (&Rows<'_>, &Binding) {
    fn line(&self, record: u32) -> Option<u64> {
        Some(self.0.chunk.line(&self.0.chunk.split.records[record as usize]))
    }

    fn value(&self, record: u32, column: usize) -> Option<String> {
        let (rows, binding) = self;
        let cells = rows.cells(binding.feeds[column].field()?);
        Some(cells.raw(cells.at(rows.records.binary_search(&record).ok()?)).to_owned())
    }

    fn raw(&self, record: u32) -> String {
        self.0.chunk.raw(&self.0.chunk.split.records[record as usize]).into_owned()
    }

    fn may_be_shifted(&self, _: u32) -> bool {
        false
    }

    fn is_taken_whole(&self, record: u32) -> bool {
        self.0.records.binary_search(&record).is_ok_and(|row| !self.0.has_unwanted[row])
    }
}

//! Rows that arrive typed, from a Parquet file or a query, made into batches of the table's columns.

use arrow::{
    array::{Array, AsArray, RecordBatch},
    datatypes::{DataType, Int64Type, Schema},
};

use super::{
    assemble::{Fields, assemble},
    batch::{Batch, Finisher},
    binding::Binding,
    rejects::Evidence,
    text::spans::MAX_RECORD_BYTES,
};
use crate::{
    error::{Error, Result},
    table::{Column, Spelling, Type},
    values::{
        Parser, Typed,
        cast::{self, Caster},
    },
};

/// Dictionaries and joins repeat values, so a batch of few stored bytes can stand for very many.
const MAX_SLICE_BYTES: usize = 1 << 20;

pub struct Columnar {
    pub binding: Binding,
    pub columns: Vec<Column>,
    pub spelling: Spelling,
    pub rounds_floats: bool,
    /// The last field, if it has each row's line in the file that a query read.
    pub line_field: Option<usize>,
}

impl Columnar {
    /// Finds a field whose type could never become its column's. `holder` is what has the fields.
    pub fn check_types(&self, schema: &Schema, holder: &str) -> Result<()> {
        for (column, feed) in self.columns.iter().zip(&self.binding.feeds) {
            if let Some(field) = feed.field() {
                check_type(schema.field(field).data_type(), column, holder)?;
            }
        }
        Ok(())
    }

    /// `first_line` is the number of the first row in its file, if it is in one.
    pub fn convert(&self, batch: &RecordBatch, first_line: Option<u64>, finisher: &Finisher) -> Result<Batch> {
        let rows = Rows { columnar: self, batch, first_line };
        let assembled = assemble(&rows, &self.binding, &self.columns, &self.spelling)?;
        let finished = finisher.finish(assembled, |row| row, Vec::new(), &rows, &self.columns, &self.spelling)?;
        Ok(Batch { rows_read: first_line.map_or(0, |_| batch.num_rows() as u64), ..finished })
    }
}

pub fn check_type(from: &DataType, column: &Column, holder: &str) -> Result<()> {
    if cast::can_become(from, &column.ty) {
        return Ok(());
    }
    let message =
        format!("{holder} has {}, which cannot become {}; change the column's type", cast::name_of(from), column.ty);
    Err(Error::data(message).in_column(&column.name))
}

/// Cuts `batch` into slices of bounded size, and puts them on `stack` with the first on top.
pub fn push_slices(batch: RecordBatch, stack: &mut Vec<RecordBatch>) -> Result<()> {
    match (batch.num_rows(), batch_weight(&batch)) {
        (0, _) => {}
        (1, bytes) if bytes > MAX_RECORD_BYTES => return Err(Error::data("a row is larger than the limit of 16 MiB")),
        (rows @ 2.., bytes) if bytes > MAX_SLICE_BYTES => {
            push_slices(batch.slice(rows / 2, rows - rows / 2), stack)?;
            push_slices(batch.slice(0, rows / 2), stack)?;
        }
        _ => stack.push(batch),
    }
    Ok(())
}

pub fn batch_weight(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(|array| weight(array)).sum()
}

/// About the bytes that the values take once none is shared.
pub fn weight(array: &dyn Array) -> usize {
    let span = |offsets: &[i32]| (offsets[0] as usize, (offsets[offsets.len() - 1] - offsets[0]) as usize);
    let of_parts = |parts: &dyn Array, (start, length)| weight(&parts.slice(start, length));
    let beyond_slots = match array.data_type() {
        DataType::Null => return 0,
        DataType::Utf8 => span(array.as_string::<i32>().value_offsets()).1,
        DataType::Binary => span(array.as_binary::<i32>().value_offsets()).1,
        DataType::Utf8View => array.as_string_view().lengths().map(|length| length as usize).sum(),
        DataType::BinaryView => array.as_binary_view().lengths().map(|length| length as usize).sum(),
        DataType::FixedSizeBinary(length) => *length as usize * array.len(),
        DataType::List(_) => of_parts(array.as_list::<i32>().values(), span(array.as_list::<i32>().value_offsets())),
        DataType::Map(..) => of_parts(array.as_map().entries(), span(array.as_map().value_offsets())),
        DataType::Struct(_) => array.as_struct().columns().iter().map(|member| weight(member)).sum(),
        _ => 0,
    };
    array.data_type().primitive_width().unwrap_or(4) * array.len() + beyond_slots
}

struct Rows<'a> {
    columnar: &'a Columnar,
    batch: &'a RecordBatch,
    first_line: Option<u64>,
}

impl Fields for Rows<'_> {
    fn row_count(&self) -> usize {
        self.batch.num_rows()
    }

    fn typed(&self, field: usize, parser: Parser, ty: &Type) -> Result<Typed> {
        Caster { parser, rounds_floats: self.columnar.rounds_floats }.convert(self.batch.column(field), ty)
    }

    fn line(&self, row: usize) -> u64 {
        Evidence::line(self, row as u32).unwrap_or(row as u64)
    }
}

impl Evidence for Rows<'_> {
    fn line(&self, record: u32) -> Option<u64> {
        let Some(field) = self.columnar.line_field else {
            return self.first_line.map(|first| first + u64::from(record));
        };
        let lines = self.batch.column(field).as_primitive::<Int64Type>();
        lines.is_valid(record as usize).then(|| lines.value(record as usize) as u64)
    }

    fn value(&self, record: u32, column: usize) -> Option<String> {
        cast::describe(self.batch.column(self.columnar.binding.feeds[column].field()?), record as usize)
    }

    fn may_be_shifted(&self, _: u32) -> bool {
        false
    }

    fn is_taken_whole(&self, _: u32) -> bool {
        let binding = &self.columnar.binding;
        binding.rescues_extras()
            || binding.extras.iter().all(|(_, field)| self.batch.column(*field).data_type().is_null())
    }

    fn raw(&self, record: u32) -> String {
        let fields = self.batch.schema_ref().fields().iter().zip(self.batch.columns());
        let members = fields
            .take(self.columnar.line_field.unwrap_or(usize::MAX))
            .filter(|(_, array)| !array.data_type().is_null())
            .map(|(field, array)| (field.name().clone(), cast::describe(array, record as usize).into()));
        serde_json::Value::Object(members.collect()).to_string()
    }
}

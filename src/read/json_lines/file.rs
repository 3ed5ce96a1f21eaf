//! JSON lines as a stream of batches.

use std::{
    fs::File,
    io::{Read, Seek},
    sync::Arc,
};

use super::{keys::Keys, objects::Objects};
use crate::{
    error::{Error, Result},
    memory::Budget,
    read::{
        assemble::assemble,
        batch::{Batch, Batches, Finisher, Job, footer_job},
        binding::{Binder, Binding},
        labels::Mismatch,
        text::{
            Pace,
            chunks::{Chunk, Chunker},
            decode::TextReader,
        },
    },
    table::{Column, Reading},
    values::Dialect,
};

pub struct JsonLines {
    pub keys: Keys,
    pub chunker: Chunker<'static>,
}

impl JsonLines {
    pub fn read(name: &str, bytes: impl Read, reading: &Reading, budget: &Budget) -> Result<Self> {
        let file = budget.spool.copy_to_file(bytes)?;
        let from_start = |mut file: &File| {
            let again = file
                .rewind()
                .and_then(|()| file.try_clone())
                .map_err(|error| Error::service(format!("reading failed: {error}")))?;
            let mut chunker = Chunker::new(TextReader::new(name, again, reading.encoding)?, reading.skip_footer_lines);
            chunker.drop_lines(reading.skip_lines).map(|()| chunker)
        };
        let keys = Keys::find(from_start(&file)?, reading, budget)?;
        Ok(Self { keys, chunker: from_start(&file)? })
    }

    pub fn bind(self, binder: &Binder) -> Result<JsonFile> {
        Ok(JsonFile { binding: binder.bind_sparse(&self.keys.names, "the JSON")?, lines: self })
    }
}

pub struct JsonFile {
    lines: JsonLines,
    pub binding: Binding,
}

impl JsonFile {
    pub fn into_batches(self, columns: &[Column], reading: &Reading, budget: &Budget) -> JsonBatches {
        let Self { lines: JsonLines { keys, chunker }, binding } = self;
        let objects = Objects::new(keys, &binding.wanted_fields(), reading);
        JsonBatches {
            chunker,
            pace: Pace::new(budget, columns, binding.overhead_per_row(columns) + 8 * objects.width),
            typing: Arc::new(Typing { objects, binding, columns: columns.to_vec() }),
        }
    }
}

struct Typing {
    objects: Objects,
    binding: Binding,
    columns: Vec<Column>,
}

impl Typing {
    fn convert(&self, chunk: &Chunk, finisher: &Finisher) -> Result<Batch> {
        let spelling = &self.objects.reading.spelling;
        let mut rows = self.objects.rows(chunk);
        let flagged = std::mem::take(&mut rows.misshapen);
        let rows_read = (rows.records.len() + flagged.len()) as u64;
        let assembled = assemble(&rows, &self.binding, &self.columns, spelling)?;
        let (record_of_row, evidence) = (|row| rows.records[row as usize], &(&rows, &self.binding));
        let batch = finisher.finish(assembled, record_of_row, flagged, evidence, &self.columns, spelling)?;
        Ok(Batch { rows_read, lines_skipped: chunk.split.records.len() as u64 - rows_read, ..batch })
    }
}

pub struct JsonBatches {
    chunker: Chunker<'static>,
    pace: Pace,
    typing: Arc<Typing>,
}

impl<'a> Batches<'a> for JsonBatches {
    fn next(&mut self) -> Result<Option<Job<'a>>> {
        let Some(chunk) = self.pace.next(&mut self.chunker, Dialect::LINES)? else {
            return Ok(footer_job(self.chunker.footer.take()));
        };
        let typing = Arc::clone(&self.typing);
        Ok(Some(Box::new(move |finisher| typing.convert(&chunk, finisher))))
    }

    fn last_job_bytes(&self) -> usize {
        self.pace.last_bytes
    }

    fn mismatch(&self) -> Mismatch {
        self.typing.binding.mismatch()
    }

    fn last_line(&self) -> u64 {
        self.chunker.line()
    }

    fn lines_dropped(&self) -> u64 {
        self.chunker.lines_dropped
    }
}

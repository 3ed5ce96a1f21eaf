//! The obvious Rust converter, for comparison: arrow-csv feeding `ArrowWriter`, with Snappy and no partitions.
//!
//! Usage: arrow_baseline FILE SCHEMA OUTPUT, where SCHEMA is a Parquet file with the wanted columns.

use std::{error::Error, fs, sync::Arc};

use parquet::{
    arrow::{ArrowWriter, arrow_reader::ParquetRecordBatchReaderBuilder},
    basic::Compression,
    file::properties::WriterProperties,
};

fn main() -> Result<(), Box<dyn Error>> {
    match &std::env::args().collect::<Vec<_>>()[1..] {
        [input, sample, output] => convert(input, sample, output),
        _ => Err("expected FILE SCHEMA OUTPUT".into()),
    }
}

fn convert(input: &str, sample: &str, output: &str) -> Result<(), Box<dyn Error>> {
    let schema = Arc::clone(ParquetRecordBatchReaderBuilder::try_new(fs::File::open(sample)?)?.schema());
    let delimiter = if input.ends_with(".tsv") { b'\t' } else { b',' };
    let reader = arrow_csv::ReaderBuilder::new(Arc::clone(&schema))
        .with_header(true)
        .with_delimiter(delimiter)
        .with_batch_size(8192);
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut writer = ArrowWriter::try_new(fs::File::create(output)?, schema, Some(properties))?;
    for batch in reader.build(fs::File::open(input)?)? {
        writer.write(&batch?)?;
    }
    writer.close()?;
    Ok(())
}

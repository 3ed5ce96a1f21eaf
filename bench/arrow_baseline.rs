//! The obvious Rust converter, for comparison: arrow-csv feeding `ArrowWriter`, with Snappy and no partitions.
//!
//! Usage: arrow_baseline FILE SCHEMA OUTPUT, where SCHEMA is a Parquet file with the wanted columns. Or, to print the
//! seconds that `ArrowWriter` alone takes over a Parquet file's rows: arrow_baseline PARQUET OUTPUT

use std::{error::Error, fs, sync::Arc, time::Instant};

use arrow::datatypes::SchemaRef;
use parquet::{
    arrow::{ArrowWriter, arrow_reader::ParquetRecordBatchReaderBuilder},
    basic::Compression,
    file::properties::WriterProperties,
};

fn main() -> Result<(), Box<dyn Error>> {
    match &std::env::args().collect::<Vec<_>>()[1..] {
        [input, sample, output] => convert(input, sample, output),
        [input, output] => time_writing(input, output),
        _ => Err("expected FILE SCHEMA OUTPUT, or PARQUET OUTPUT".into()),
    }
}

fn writer(output: &str, schema: SchemaRef) -> Result<ArrowWriter<fs::File>, Box<dyn Error>> {
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    Ok(ArrowWriter::try_new(fs::File::create(output)?, schema, Some(properties))?)
}

fn time_writing(input: &str, output: &str) -> Result<(), Box<dyn Error>> {
    let reader = ParquetRecordBatchReaderBuilder::try_new(fs::File::open(input)?)?.with_batch_size(8192);
    let mut writer = writer(output, Arc::clone(reader.schema()))?;
    let batches = reader.build()?.collect::<Result<Vec<_>, _>>()?;
    let started = Instant::now();
    batches.iter().try_for_each(|batch| writer.write(batch))?;
    writer.close()?;
    println!("{}", started.elapsed().as_secs_f64());
    Ok(())
}

fn convert(input: &str, sample: &str, output: &str) -> Result<(), Box<dyn Error>> {
    let schema = Arc::clone(ParquetRecordBatchReaderBuilder::try_new(fs::File::open(sample)?)?.schema());
    let delimiter = if input.ends_with(".tsv") { b'\t' } else { b',' };
    let reader = arrow_csv::ReaderBuilder::new(Arc::clone(&schema))
        .with_header(true)
        .with_delimiter(delimiter)
        .with_batch_size(8192);
    let mut writer = writer(output, schema)?;
    for batch in reader.build(fs::File::open(input)?)? {
        writer.write(&batch?)?;
    }
    writer.close()?;
    Ok(())
}

//! The obvious Rust converter, for comparison: arrow-csv feeding `ArrowWriter`, with Snappy and no partitions.
//!
//! Usage: arrow_baseline FILE DDL OUTPUT

use std::{error::Error, fs, sync::Arc};

use arrow::datatypes::Schema;
use hivedrop::table::{Type, ddl};
use parquet::{arrow::ArrowWriter, basic::Compression, file::properties::WriterProperties};

fn main() -> Result<(), Box<dyn Error>> {
    let [_, input, ddl, output] =
        <[String; 4]>::try_from(std::env::args().collect::<Vec<_>>()).map_err(|_| "expected FILE DDL OUTPUT")?;
    let table = ddl::parse(&fs::read_to_string(ddl)?)?.remove(0).table;
    let fields = table
        .columns
        .iter()
        .chain(&table.partition_keys)
        .map(|column| Ok(column.ty.parse::<Type>()?.field(&column.name)));
    let schema = Arc::new(Schema::new(fields.collect::<Result<Vec<_>, Box<dyn Error>>>()?));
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

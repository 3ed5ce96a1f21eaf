//! The page encoder beside its twin, `ArrowWriter`: the same arrays give the same rows, null counts and bounds.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use arrow::{
    array::{Array, ArrayRef, Int64Array, RecordBatch, Scalar, StringArray, UInt32Array},
    compute::{
        concat_batches,
        kernels::cmp::{gt, lt},
        take_record_batch,
    },
    datatypes::{Schema, SchemaRef},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use fastrand::Rng;
use parquet::{
    arrow::{
        ArrowWriter,
        arrow_reader::{
            ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection, statistics::StatisticsConverter,
        },
    },
    file::{
        metadata::{PageIndexPolicy, ParquetMetaData, RowGroupMetaData},
        properties::WriterProperties,
        statistics::Statistics,
    },
};

use super::support::{Files, budget, table};
use crate::{
    error::{Error, Result},
    memory::Budget,
    partition::Partition,
    table::{Recipe, Spelling},
    values::{Dialect, Field, Gathered, Parser},
    write::{DataFile, Piece, Sink, Writer},
};

const TYPES: [&str; 18] = [
    "tinyint",
    "smallint",
    "int",
    "bigint",
    "float",
    "double",
    "decimal(9,2)",
    "decimal(18,4)",
    "decimal(30,4)",
    "boolean",
    "date",
    "timestamp",
    "string",
    "binary",
    "array<double>",
    "map<string,array<int>>",
    "struct<a:int,b:struct<c:string,d:float>>",
    "array<struct<a:bigint,b:array<string>>>",
];

/// A cell, in JSON if it is nested. `variety` bounds how many values there are, so that dictionaries are used too.
fn cell(random: &mut Rng, ty: &crate::table::Type, variety: u64, is_nested: bool) -> String {
    use crate::table::Type::*;
    let part = |random: &mut Rng, ty| if random.u8(..6) == 0 { "null".into() } else { cell(random, ty, variety, true) };
    let pick = &mut Rng::with_seed(random.u64(..variety));
    let text = match ty {
        Array(element) => {
            return format!("[{}]", (0..random.u8(..4)).map(|_| part(random, element)).collect::<Vec<_>>().join(","));
        }
        Map(_, value) => {
            return format!(
                "{{{}}}",
                (0..random.u8(..3))
                    .map(|key| format!("\"k{key}\":{}", part(random, value)))
                    .collect::<Vec<_>>()
                    .join(",")
            );
        }
        Struct(fields) => {
            return format!(
                "{{{}}}",
                fields
                    .iter()
                    .map(|(name, ty)| format!("\"{name}\":{}", part(random, ty)))
                    .collect::<Vec<_>>()
                    .join(",")
            );
        }
        TinyInt => pick.i8(..).to_string(),
        SmallInt => pick.i16(..).to_string(),
        Int => pick.i32(..).to_string(),
        BigInt => (pick.i64(..) >> pick.u32(..64)).to_string(),
        Float | Double if pick.u8(..8) == 0 => pick.choice(["0.0", "-0.0", "Infinity", "-Infinity"]).unwrap().into(),
        Float | Double => format!("{}e{}", pick.i16(..), pick.i8(-30..30)),
        Decimal { precision, scale } => {
            format!("{}e-{scale}", pick.i128(..) % 10_i128.pow(pick.u32(1..=u32::from(*precision))))
        }
        Boolean => pick.bool().to_string(),
        Date => format!("{:04}-03-05", pick.u32(1..=9999)),
        Timestamp => format!("{:04}-03-05 10:20:30.{:06}", pick.u32(1..=9999), pick.u32(..1_000_000)),
        Binary => STANDARD.encode(
            (0..pick.usize(1..90)).map(|_| pick.choice([0, 1, 0x80, 0xff, 0xff]).unwrap()).collect::<Vec<u8>>(),
        ),
        _ => {
            let length = pick.choice([0, 3, 20, 70, 3000]).unwrap();
            (0..length)
                .map(|_| pick.choice(['a', 'z', '\u{7f}', 'é', '語', '\u{d7ff}', '\u{10ffff}']).unwrap())
                .collect()
        }
    };
    if is_nested { serde_json::Value::from(text).to_string() } else { text }
}

fn random_batch(random: &mut Rng, recipe: &Recipe, rows: usize) -> RecordBatch {
    let schema = Schema::new(recipe.columns.iter().map(|column| column.ty.field(&column.name)).collect::<Vec<_>>());
    let column = |column: &crate::table::Column| -> ArrayRef {
        let variety = random.choice([1, 5, 300, u64::MAX]).unwrap();
        let nulls_in_ten = random.choice([0, 0, 1, 9, 10]).unwrap();
        let mut cells = Gathered::default();
        for _ in 0..rows {
            if random.u8(..10) < nulls_in_ten {
                cells.push_null()
            } else {
                cells.push(&cell(random, &column.ty, variety, false), Field::QUOTED)
            }
        }
        let typed = Parser::new(&Spelling::default(), None).parse(cells.cells(Dialect::PLAIN), &column.ty);
        assert_eq!(typed.bad, [], "{}", column.ty);
        typed.array
    };
    RecordBatch::try_new(schema.into(), recipe.columns.iter().map(column).collect()).unwrap()
}

/// Writes the rows of `batch` that each of `runs` lists.
fn by_our_encoder(recipe: &Recipe, batch: &RecordBatch, runs: &[Vec<u32>]) -> Bytes {
    let files = Files::default();
    write(recipe, batch, runs, &files).unwrap();
    files.0.into_inner().into_values().next().unwrap().into()
}

fn write(recipe: &Recipe, batch: &RecordBatch, runs: &[Vec<u32>], sink: &dyn Sink) -> Result<()> {
    let budget = Budget { threads: 2, ..budget() };
    let mut outputs = [DataFile::default()];
    rayon::in_place_scope(|background| {
        let mut writer = Writer::new(recipe, &budget, sink, background)?;
        for rows in runs {
            writer.write(&[Piece { output: 0, arrays: batch.columns(), rows }], &outputs)?;
        }
        writer.finish(&mut outputs)
    })
}

fn by_arrow_writer(batch: &RecordBatch) -> Bytes {
    let whole = WriterProperties::builder().set_statistics_truncate_length(None).set_max_row_group_row_count(None);
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(whole.build())).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap().into()
}

fn read(file: Bytes, schema: SchemaRef) -> (RecordBatch, Arc<ParquetMetaData>) {
    let reader = ParquetRecordBatchReaderBuilder::try_new_with_options(
        file,
        ArrowReaderOptions::new().with_schema(schema.clone()),
    )
    .unwrap();
    let footer = Arc::clone(reader.metadata());
    let batches: Vec<RecordBatch> = reader.build().unwrap().map(Result::unwrap).collect();
    (concat_batches(&schema, &batches).unwrap(), footer)
}

fn assert_same_statistics(ours: &RowGroupMetaData, theirs: &RowGroupMetaData, seed: u64) {
    for (our_chunk, their_chunk) in ours.columns().iter().zip(theirs.columns()) {
        let place = format!("seed {seed}, {}", our_chunk.column_path());
        let [ours, theirs] = [our_chunk, their_chunk].map(|chunk| chunk.statistics().unwrap());
        assert_eq!(
            (our_chunk.num_values(), ours.null_count_opt()),
            (their_chunk.num_values(), theirs.null_count_opt()),
            "{place}"
        );
        let (least, greatest) = (ours.min_bytes_opt(), ours.max_bytes_opt());
        if matches!(ours, Statistics::ByteArray(_))
            && theirs.min_bytes_opt().is_some()
            && !(ours.min_is_exact() && ours.max_is_exact())
        {
            // A long value's bound is cut, outwards, and left out if nothing short lies above it.
            assert!(least.is_none_or(|least| theirs.min_bytes_opt().unwrap().starts_with(least)), "{place}");
            assert!(
                greatest.is_none_or(|greatest| greatest.len() <= 68 && greatest >= theirs.max_bytes_opt().unwrap()),
                "{place}"
            );
        } else {
            assert_eq!((least, greatest), (theirs.min_bytes_opt(), theirs.max_bytes_opt()), "{place}");
        }
    }
}

/// Returns how many row groups were written.
fn compare(seed: u64, types: &[&str], rows: usize, run_count: usize) -> usize {
    let random = &mut Rng::with_seed(seed);
    let columns: Vec<String> = types.iter().enumerate().map(|(index, ty)| format!("c{index} {ty}")).collect();
    let recipe = table(&columns.join(", "), &[]);
    let batch = random_batch(random, &recipe, rows);
    // Each run takes some of the rows, as a partition does, from a later part of the batch than the run before.
    let runs: Vec<Vec<u32>> = (0..run_count)
        .map(|run| {
            (run * rows / (2 * run_count)..rows)
                .map(|row| row as u32)
                .filter(|row| *row as usize == rows - 1 || random.u8(..8) > 0)
                .collect()
        })
        .collect();
    let written = take_record_batch(&batch, &UInt32Array::from(runs.concat())).unwrap();
    let (ours, footer) = read(by_our_encoder(&recipe, &batch, &runs), batch.schema());
    let mut start = 0;
    for group in footer.row_groups() {
        let length = group.num_rows() as usize;
        let (theirs, their_footer) = read(by_arrow_writer(&written.slice(start, length)), batch.schema());
        assert!(ours.slice(start, length) == theirs, "seed {seed}");
        assert_same_statistics(group, their_footer.row_group(0), seed);
        start += length;
    }
    assert_eq!(start, written.num_rows());
    footer.num_row_groups()
}

#[test]
fn every_type_is_written_as_arrow_writer_writes_it() {
    for seed in 0..40 {
        compare(seed, &TYPES, [1, 7, 100][seed as usize % 3], 2);
    }
    compare(40, &TYPES, 3000, 3);
}

#[test]
fn a_second_row_group_has_its_own_rows_and_bounds() {
    assert_eq!(compare(1, &["double", "struct<a:int>"], 20_000, 90), 2);
}

#[test]
fn a_dictionary_holds_as_many_values_as_other_writers_keep() {
    let (mut random, recipe) = (Rng::with_seed(1), table("a bigint, b string", &[]));
    let numbers = Vec::from_iter((0..400_000).map(|_| random.i64(0..100_000)));
    let texts = StringArray::from_iter_values(numbers.iter().map(|number| format!("{number:x}")));
    let columns: [(_, ArrayRef); 2] = [("a", Arc::new(Int64Array::from(numbers))), ("b", Arc::new(texts))];
    let batch = RecordBatch::try_from_iter_with_nullable(columns.map(|(name, array)| (name, array, true))).unwrap();
    let (ours, footer) = read(by_our_encoder(&recipe, &batch, &[(0..400_000).collect()]), batch.schema());
    let (theirs, their_footer) = read(by_arrow_writer(&batch), batch.schema());
    assert!(ours == theirs);
    assert_same_statistics(footer.row_group(0), their_footer.row_group(0), 1);
    let [our_bytes, their_bytes] = [footer, their_footer].map(|footer| footer.row_group(0).total_byte_size());
    assert!(our_bytes * 100 < their_bytes * 102, "{our_bytes} against {their_bytes}");
}

/// Returns how many pages of flat columns have narrower bounds than their chunks.
fn check_page_indexes(file: Bytes, written: &RecordBatch) -> usize {
    let options =
        ArrowReaderOptions::new().with_schema(written.schema()).with_page_index_policy(PageIndexPolicy::Required);
    let reader = || ParquetRecordBatchReaderBuilder::try_new_with_options(file.clone(), options.clone()).unwrap();
    let footer = Arc::clone(reader().metadata());
    let (bounds, offsets) = (footer.column_index().unwrap(), footer.offset_index().unwrap());
    let rows = written.num_rows();
    for range in [0..1, rows / 2..rows / 2 + 3000, rows - 1..rows] {
        let selection = RowSelection::from_consecutive_ranges([range.clone()].into_iter(), rows);
        let mut selected = reader().with_row_selection(selection).with_batch_size(rows).build().unwrap();
        assert!(selected.next().unwrap().unwrap() == written.slice(range.start, range.len()));
    }
    let mut narrower = 0;
    for (field, array) in written.schema_ref().fields().iter().zip(written.columns()) {
        let schema = footer.file_metadata().schema_descr();
        let converter = StatisticsConverter::try_new(field.name(), written.schema_ref(), schema).unwrap();
        let Some(leaf) = converter.parquet_column_index() else { continue };
        let least = converter.data_page_mins(bounds, offsets, &[0]).unwrap();
        let greatest = converter.data_page_maxes(bounds, offsets, &[0]).unwrap();
        let nulls = converter.data_page_null_counts(bounds, offsets, &[0]).unwrap();
        let of_chunk = converter.row_group_maxes(footer.row_groups()).unwrap();
        let starts = offsets[0][leaf].page_locations().iter().map(|page| page.first_row_index as usize);
        for (page, ends) in Vec::from_iter(starts.chain([rows])).windows(2).enumerate() {
            let values = array.slice(ends[0], ends[1] - ends[0]);
            let [least, greatest] = [&least, &greatest].map(|bounds| Scalar::new(bounds.slice(page, 1)));
            let outside = lt(&values, &least).unwrap().true_count() + gt(&values, &greatest).unwrap().true_count();
            assert_eq!(outside, 0, "{field}, page {page}");
            assert!(nulls.is_null(page) || nulls.value(page) == values.null_count() as u64, "{field}, page {page}");
            narrower += gt(&of_chunk, &greatest).unwrap().true_count();
        }
    }
    narrower
}

#[test]
fn page_indexes_find_each_row_and_enclose_each_value() {
    let types = TYPES.iter().filter(|ty| !["string", "binary"].contains(ty));
    let columns = Vec::from_iter(types.enumerate().map(|(index, ty)| format!("c{index} {ty}")));
    for (seed, columns) in (0..).zip([columns.join(", "), "a string, b binary".into(), "a bigint, b date".into()]) {
        let (random, recipe) = (&mut Rng::with_seed(seed), table(&columns, &[]));
        let batch = random_batch(random, &recipe, 1500);
        let shuffled = Vec::from_iter((0..45_000).map(|_| random.u32(..1500)));
        let in_runs = Vec::from_iter((0..45_000).map(|row| row / 30));
        let narrower = [shuffled, in_runs].map(|rows| {
            let written = take_record_batch(&batch, &UInt32Array::from(rows.clone())).unwrap();
            check_page_indexes(by_our_encoder(&recipe, &batch, &[rows]), &written)
        });
        assert!(seed > 0 || narrower[1] > 0);
    }
}

#[test]
fn a_row_group_that_the_sink_refuses_in_the_background_fails_the_file() {
    struct RefusesOnce(AtomicBool);
    impl Sink for RefusesOnce {
        fn append(&self, _: &Partition, _: &[u8]) -> Result<()> {
            if self.0.swap(true, Relaxed) { Ok(()) } else { Err(Error::service("the disk is full")) }
        }
    }
    let recipe = table("a boolean", &[]);
    let batch = random_batch(&mut Rng::with_seed(1), &recipe, 20_000);
    let runs = vec![(0..20_000).collect(); 60];
    let error = write(&recipe, &batch, &runs, &RefusesOnce(false.into())).unwrap_err();
    assert!(error.to_string().contains("the disk is full"), "{error}");
}

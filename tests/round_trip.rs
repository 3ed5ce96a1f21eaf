//! Random typed rows, written in random dialects, come back equal at any chunk size, thread count and budget.

use crate::memory::Budget;
use fastrand::Rng;
use parquet::file::{
    reader::{FileReader, SerializedFileReader},
    statistics::Statistics,
};

use crate::tests::support::{NULL, budget, convert_with, run, table};

const TYPES: [&str; 12] = [
    "tinyint",
    "int",
    "bigint",
    "double",
    "decimal(9,2)",
    "decimal(30,4)",
    "boolean",
    "date",
    "timestamp",
    "string",
    "array<int>",
    "map<string,array<int>>",
];

/// A value in the spelling that it is shown in.
fn value(random: &mut Rng, ty: &str) -> String {
    let date =
        |random: &mut Rng| format!("{:04}-{:02}-{:02}", random.u32(1..=9999), random.u32(1..=12), random.u32(1..=28));
    let list = |random: &mut Rng| {
        format!(
            "[{}]",
            (0..random.u8(..4)).map(|_| random.choice(["1", "-20", "null"]).unwrap()).collect::<Vec<_>>().join(",")
        )
    };
    match ty {
        "tinyint" => random.i8(..).to_string(),
        "int" => (random.i32(..) >> random.u32(..32)).to_string(),
        "bigint" => (random.i64(..) >> random.u32(..64)).to_string(),
        "double" => format!("{:?}", random.f64() * 1e6 + 1000.0),
        "decimal(9,2)" => format!("{}.{:02}", random.i32(-9_999_999..9_999_999), random.u8(..100)),
        "decimal(30,4)" => format!("{}.{:04}", random.i128(..) >> random.u32(44..128), random.u16(..10_000)),
        "boolean" => random.bool().to_string(),
        "date" => date(random),
        "timestamp" => format!("{} {:02}:07:59.{:05}1", date(random), random.u8(..24), random.u32(..100_000)),
        "string" => (0..random.u8(..8))
            .map(|_| random.choice(["a", "語", ",", ";", "\t", "\"", "\n", "\r\n", "\\N", " "]).unwrap())
            .collect(),
        "array<int>" => list(random),
        _ if random.bool() => format!("{{\"a\":{},\"b\":null,\"c\":{}}}", list(random), list(random)),
        _ => "{}".into(),
    }
}

fn play(seed: u64, rows: usize, with_bad_rows: bool) {
    let random = &mut Rng::with_seed(seed);
    let types: Vec<&str> = (0..random.usize(1..7)).map(|_| random.choice(TYPES).unwrap()).collect();
    let (delimiter, line_end) =
        (random.choice([",", "\t", ";", "|"]).unwrap(), random.choice(["\n", "\r\n", "\r"]).unwrap());
    let (escapes, always_quotes, null, partitions) =
        (random.bool(), random.bool(), random.choice(["", "\\N"]).unwrap(), random.u32(1..40));
    let write = |text: &str| {
        let text = if escapes { text.replace('\\', "\\\\").replace('"', "\\\"") } else { text.replace('"', "\"\"") };
        if always_quotes || text.is_empty() || text.contains(['"', '\n', '\\']) || text.contains(delimiter) {
            format!("\"{text}\"")
        } else {
            text
        }
    };
    let names = ["id".to_owned(), "p".to_owned()].into_iter().chain((0..types.len()).map(|index| format!("c{index}")));
    let mut file = names.collect::<Vec<_>>().join(delimiter) + line_end;
    let (mut expected, mut bad_lines, mut line) = (Vec::new(), Vec::new(), 2);
    for id in 0..rows {
        let partition = random.u32(..partitions);
        let values: Vec<Option<String>> =
            types.iter().map(|ty| (random.u8(..8) > 0).then(|| value(random, ty))).collect();
        let mut fields = vec![id.to_string(), partition.to_string()];
        fields.extend(values.iter().map(|value| value.as_deref().map_or(null.to_owned(), write)));
        if with_bad_rows && random.u8(..6) == 0 {
            match random.u8(..4) {
                0 => fields.push("surplus".into()),
                1 => fields[0] = "\"1\"x".into(),
                2 => fields[1] = "1.5".into(),
                _ => fields[0] = "many".into(),
            }
            bad_lines.push(line);
        } else {
            let shown: Vec<&str> = values.iter().map(|value| value.as_deref().unwrap_or(NULL)).collect();
            expected.push((format!("p={partition}/"), format!("{id}|{}|p={partition}/", shown.join("|"))));
        }
        line += 1 + fields.concat().matches('\n').count() as u64;
        file += &(fields.join(delimiter) + line_end);
    }
    expected.sort_by(|a, b| a.0.cmp(&b.0));

    let columns: String = types.iter().enumerate().map(|(index, ty)| format!(", c{index} {ty}")).collect();
    let compression =
        format!("parquet.compression={}", random.choice(["snappy", "zstd", "gzip", "uncompressed"]).unwrap());
    let properties = ["max_bad_rows=100%", if escapes { "escape=\\" } else { "escape=none" }, &compression];
    let recipe = table(&format!("id int{columns}) PARTITIONED BY (p int"), &properties);
    // The smallest budget sends every page to disk, and most partitions to later passes.
    let memory = random.choice([1, 1 << 20, 64 << 20]).unwrap();
    let chunk_bytes = random.choice([1, 17, 300, 256 << 10]).unwrap().max(rows / 10);
    let budget = Budget { chunk_bytes, ..Budget::new(random.usize(1..4), memory, std::env::temp_dir()) };
    let converted = convert_with(&recipe, "in.csv", file.as_bytes(), &budget);
    assert_eq!(converted.rows(), expected.into_iter().map(|(_, row)| row).collect::<Vec<_>>(), "seed {seed}");
    assert_eq!(
        converted.rejects().iter().map(|entry| entry["line"].as_u64().unwrap()).collect::<Vec<_>>(),
        bad_lines,
        "seed {seed}"
    );
    let counts = converted.conversion.counts;
    assert_eq!(
        (counts.rows_read, counts.rows_written + counts.rows_rejected),
        (rows as u64, rows as u64),
        "seed {seed}"
    );
}

#[test]
fn typed_rows_come_back_equal() {
    (0..150).for_each(|seed| play(seed, 60, false));
    (150..156).for_each(|seed| play(seed, 12_000, false));
}

#[test]
fn bad_rows_are_counted_and_reported_by_their_lines() {
    (200..350).for_each(|seed| play(seed, 60, true));
}

#[test]
fn a_dictionary_that_outgrows_its_use_gives_way_within_a_row_group() {
    let value = |row: u32| if row < 150_000 { row % 7 } else { row };
    let file: String = (0..240_000).map(|row| format!("{0},s{0}\n", value(row))).collect();
    let converted = convert_with(&table("n int, s string", &["header=false"]), "in.csv", file.as_bytes(), &budget());
    assert!(converted.rows().into_iter().eq((0..240_000).map(|row| format!("{0}|s{0}", value(row)))));
}

#[test]
fn statistics_bound_every_value() {
    let long = "語".repeat(30);
    let converted = run(
        "n int, d double, nan double, s string, big decimal(20,0)",
        &[],
        format!("n,d,nan,s,big\n-5,0,1,{long},-1\n,-2.5,NaN,b,300\n7,,2,{long}z,\n"),
    );
    let reader = SerializedFileReader::new(bytes::Bytes::from(converted.files.into_values().next().unwrap())).unwrap();
    assert_eq!(
        (reader.metadata().file_metadata().version(), reader.metadata().file_metadata().key_value_metadata()),
        (1, None)
    );
    let statistics: Vec<&Statistics> =
        reader.metadata().row_group(0).columns().iter().map(|column| column.statistics().unwrap()).collect();
    let bounds = |index: usize| statistics[index].min_bytes_opt().zip(statistics[index].max_bytes_opt());
    assert_eq!(statistics.iter().map(|found| found.null_count_opt().unwrap()).collect::<Vec<_>>(), [1, 1, 0, 0, 1]);
    assert_eq!(bounds(0), Some((&(-5_i32).to_le_bytes()[..], &7_i32.to_le_bytes()[..])));
    assert_eq!(bounds(1), Some((&(-2.5_f64).to_le_bytes()[..], &0_f64.to_le_bytes()[..])));
    assert_eq!(bounds(2), None);
    let (least, greatest) = bounds(3).unwrap();
    assert!(least == b"b" && greatest.len() <= 64 && str::from_utf8(greatest).unwrap() > format!("{long}z").as_str());
    assert_eq!(bounds(4), Some((&[0xff; 9][..], &[0, 0, 0, 0, 0, 0, 0, 1, 44][..])));
}

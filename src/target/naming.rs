//! The name of a source's Parquet files. Users' tables depend on it: a new name would double every row on reload.

use sha2::{Digest, Sha256};

use crate::{
    partition::Partition,
    table::{COMPRESSED_ENDINGS, Recipe, Uri, WriteMode},
};

/// Holds the ledgers and the rejects, at the top of a bucket or of a local folder.
pub const OWN_FOLDER: &str = "_hivedrop/";
/// Leaves most of a key's 1,024 bytes to the partition's path.
const MAX_STEM: usize = 64;
const HASH_DIGITS: usize = 32;

/// The first 128 bits of the SHA-256 of `s3://bucket/key`.
pub fn source_hash(source: &Uri) -> String {
    path_hash(&source.to_string())
}

pub fn path_hash(path: &str) -> String {
    hex::encode(&Sha256::digest(path)[..HASH_DIGITS / 2])
}

pub fn file_name(source: &Uri) -> String {
    format!("{}-{}.parquet", safe_stem(&source.key), source_hash(source))
}

/// What a record calls a source's rows in one partition. Iceberg needs to tell them apart only to replace partitions.
pub fn output_key(recipe: &Recipe, partition: &Partition, file_name: &str) -> String {
    let is_by_partition = recipe.iceberg().is_none() || recipe.write == WriteMode::ReplacePartitions;
    format!("{}{file_name}", if is_by_partition { partition.name() } else { "" })
}

/// The stem and the hash in the key of a file that hivedrop wrote.
pub fn parse_file_name(key: &str) -> Option<(&str, &str)> {
    let (stem, hash) = key.rsplit('/').next()?.strip_suffix(".parquet")?.rsplit_once('-')?;
    (hash.len() == HASH_DIGITS && hash.bytes().all(|digit| digit.is_ascii_hexdigit())).then_some((stem, hash))
}

/// ASCII only, and never led by `_` or `.`, which would hide the file from Athena.
pub fn safe_stem(key: &str) -> String {
    let mut name = key.rsplit('/').next().unwrap_or_default();
    while let Some((stem, extension)) = name.rsplit_once('.') {
        name = stem;
        if !COMPRESSED_ENDINGS.contains(&extension.to_ascii_lowercase().as_str()) {
            break;
        }
    }
    let words = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').filter(|word| !word.is_empty());
    let stem: String =
        words.collect::<Vec<_>>().join("_").trim_start_matches(['-', '_']).chars().take(MAX_STEM).collect();
    if stem.is_empty() { "data".into() } else { stem }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_never_change() {
        for (key, name) in [
            ("incoming/orders/2024-03-05.csv", "2024-03-05-2ca6f3d15b02b30618bfc4ceef23e819.parquet"),
            ("in/売上 3月+v2.CSV.GZ", "3_v2-4808787924cca3f5c3f289d1c7b1d4e8.parquet"),
            ("in/売上.csv", "data-32197b21eee108724979eed0a5b8b861.parquet"),
        ] {
            assert_eq!(file_name(&Uri::new("lake", key)), name);
        }
    }

    #[test]
    fn only_our_own_names_are_recognised() {
        let source = Uri::new("lake", "in/a-b.csv");
        let key = format!("t/dt=1/{}", file_name(&source));
        assert_eq!(parse_file_name(&key), Some(("a-b", source_hash(&source).as_str())));
        assert_eq!(parse_file_name("t/part-00000.parquet"), None);
    }
}

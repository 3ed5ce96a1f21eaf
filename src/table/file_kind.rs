//! What a file is, as its name tells.

pub const COMPRESSED_ENDINGS: [&str; 5] = ["gz", "gzip", "zst", "zstd", "bz2"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    Text,
    JsonLines,
    Parquet,
    Workbook,
    Zip,
}

impl FileKind {
    pub fn of(name: &str) -> Self {
        let name = name.to_ascii_lowercase();
        let mut endings = name.rsplit('.').take(name.matches('.').count());
        let is_json = |ending| matches!(ending, "jsonl" | "ndjson" | "json");
        match endings.next() {
            Some("parquet") => Self::Parquet,
            Some("xlsx" | "xlsm") => Self::Workbook,
            Some("zip") => Self::Zip,
            Some(ending) if is_json(ending) => Self::JsonLines,
            Some(ending) if COMPRESSED_ENDINGS.contains(&ending) && endings.next().is_some_and(is_json) => {
                Self::JsonLines
            }
            _ => Self::Text,
        }
    }
}

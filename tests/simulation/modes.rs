//! What a table holds under each write mode, worked out from its sources alone.

use std::collections::BTreeMap;

/// In the order of their ranks, which is not that of their bytes. `e7` is a batch of two, where batches are on.
pub const NAMES: [&str; 4] = ["e7-a.csv", "e7-b.csv", "e9-a.csv", "e10-a.csv"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Append,
    ReplaceTable,
    ReplacePartitions,
    Upsert,
}

#[derive(Clone, Copy, Debug)]
pub struct Setting {
    pub mode: Mode,
    pub is_iceberg: bool,
    pub has_batches: bool,
    pub is_by_time: bool,
}

#[derive(Clone, Debug)]
pub struct Row {
    pub key: u8,
    pub value: u32,
    pub partition: u8,
    pub is_deletion: bool,
}

#[derive(Clone, Debug)]
pub struct Source {
    pub name: usize,
    pub second: i64,
    /// Absent if the file is bad.
    pub rows: Option<Vec<Row>>,
}

impl Source {
    pub fn text(&self, mode: Mode) -> String {
        let op = |op| if mode == Mode::Upsert { format!(",{op}") } else { String::new() };
        let line = |row: &Row| {
            format!("{},{},{}{}\n", row.key, row.value, row.partition, op(if row.is_deletion { "D" } else { "U" }))
        };
        let lines = self.rows.as_ref().map_or(format!("1,1,oops{}\n", op("U")), |rows| rows.iter().map(line).collect());
        format!("id,n,p{}\n{lines}", op("op"))
    }
}

impl Setting {
    pub fn properties(self) -> Vec<&'static str> {
        let mut properties = match self.mode {
            Mode::Append => return vec!["on_delete=remove"],
            Mode::ReplaceTable => vec!["write=replace_table"],
            Mode::ReplacePartitions => vec!["write=replace_partitions"],
            Mode::Upsert => vec!["write=upsert", "key=id", "delete_when=op=D"],
        };
        properties.push("on_delete=remove");
        properties.extend(self.has_batches.then_some(r"key_pattern=(?<batch>e\d+)-.*"));
        properties.extend(self.is_by_time.then_some("newest_by=time"));
        properties
    }

    /// Sorted, each as `key|value,partition`.
    pub fn table(self, sources: &[&Source]) -> Vec<String> {
        let mut sources = sources.to_vec();
        sources.sort_by_key(|source| (self.is_by_time.then_some(source.second), source.name));
        let group_of = |source: &Source| {
            if self.has_batches && self.mode != Mode::Upsert { source.name.max(1) } else { source.name }
        };
        // Each group's rows, from the oldest group to the newest. One with a bad file has none.
        let mut groups: Vec<(usize, Option<Vec<Row>>)> = Vec::new();
        for source in sources {
            let earlier = groups
                .extract_if(.., |(group, _)| *group == group_of(source))
                .next()
                .map_or(Some(Vec::new()), |(_, rows)| rows);
            groups.push((
                group_of(source),
                earlier.zip(source.rows.clone()).map(|(earlier, own)| [earlier, own].concat()),
            ));
        }
        let mut table: Vec<Row> = Vec::new();
        for rows in groups.into_iter().filter_map(|(_, rows)| rows) {
            match self.mode {
                Mode::Append => {}
                Mode::ReplaceTable => table.clear(),
                Mode::ReplacePartitions => table.retain(|old| rows.iter().all(|new| new.partition != old.partition)),
                Mode::Upsert => {
                    let by_key: BTreeMap<u8, Row> =
                        table.iter().chain(&rows).map(|row| (row.key, row.clone())).collect();
                    table = by_key.into_values().filter(|row| !row.is_deletion).collect();
                    continue;
                }
            }
            table.extend(rows);
        }
        let mut rows: Vec<String> =
            table.iter().map(|row| format!("{}|{},{}", row.key, row.value, row.partition)).collect();
        rows.sort();
        rows
    }
}

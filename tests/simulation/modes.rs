//! What a table holds under each write mode, worked out from its sources alone.

use std::{collections::BTreeMap, fmt};

use fastrand::Rng;

/// In the order of their ranks, which is not that of their bytes. `e7` is a batch of two, where batches are on.
pub const NAMES: [&str; 4] = ["e7-a.csv", "e7-b.csv", "e9-a.csv", "e10-a.csv"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Append,
    ReplaceTable,
    ReplacePartitions,
    Upsert,
}

impl Mode {
    /// The last is for Iceberg only.
    pub const ALL: [Self; 4] = [Self::Append, Self::ReplaceTable, Self::ReplacePartitions, Self::Upsert];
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
    /// In any mode but upsert, it is a row like any other.
    pub is_deletion: bool,
}

impl Row {
    pub fn shown(&self) -> String {
        format!("{}|{},{}", self.key, self.value, self.partition)
    }
}

#[derive(Clone, Debug)]
pub struct Source {
    pub name: usize,
    pub second: i64,
    /// Absent if the file is bad.
    pub rows: Option<Vec<Row>>,
}

impl Source {
    pub fn text(&self) -> String {
        let line = |row: &Row| {
            format!("{},{},{},{}\n", row.key, row.value, row.partition, if row.is_deletion { "D" } else { "U" })
        };
        let lines = self.rows.as_ref().map_or("1,1,oops,U\n".into(), |rows| rows.iter().map(line).collect::<String>());
        format!("id,n,p,op\n{lines}")
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} = {}", NAMES[self.name], self.text().lines().skip(1).collect::<Vec<_>>().join(" "))
    }
}

impl Setting {
    pub fn random(mode: Mode, is_iceberg: bool, script: &mut Rng) -> Self {
        let mut sometimes = || mode != Mode::Append && script.u8(..3) == 0;
        Self { mode, is_iceberg, has_batches: sometimes(), is_by_time: sometimes() }
    }

    pub fn properties(self) -> Vec<&'static str> {
        let mut properties = match self.mode {
            Mode::Append => Vec::new(),
            Mode::ReplaceTable => vec!["write=replace_table"],
            Mode::ReplacePartitions => vec!["write=replace_partitions"],
            Mode::Upsert => vec!["write=upsert", "key=id", "delete_when=op=D"],
        };
        properties.extend(["on_delete=remove", "ignore_columns=op"]);
        properties.extend(self.has_batches.then_some(r"key_pattern=(?<batch>e\d+)-.*"));
        properties.extend((self.mode != Mode::Append).then_some(if self.is_by_time {
            "newest_by=time"
        } else {
            "newest_by=key"
        }));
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
        let mut rows: Vec<String> = table.iter().map(Row::shown).collect();
        rows.sort();
        rows
    }
}

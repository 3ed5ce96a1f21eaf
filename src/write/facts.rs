//! What a file's footer tells of each leaf, over all its row groups.

use parquet::file::{metadata::ParquetMetaData, statistics::Statistics};

use super::bounds::{Bounds, big_endian};

/// As in other writers, since a table's list of files holds them all.
pub const MAX_DESCRIBED_LEAVES: usize = 100;

#[derive(Clone, Debug)]
pub struct LeafFacts {
    pub field_id: i32,
    pub bytes: u64,
    pub values: u64,
    pub nulls: u64,
    /// No value is outside these, though none need equal them.
    pub bounds: Bounds,
}

/// Leaves inside lists and maps are left out, as no query can skip a file by them.
pub fn of_leaves(footer: &ParquetMetaData) -> Vec<LeafFacts> {
    let leaves = footer.file_metadata().schema_descr().columns().iter().enumerate();
    let wanted = leaves.filter(|(_, leaf)| leaf.max_rep_level() == 0 && leaf.self_type().get_basic_info().has_id());
    let facts = wanted.take(MAX_DESCRIBED_LEAVES).map(|(index, leaf)| {
        let mut facts = LeafFacts {
            field_id: leaf.self_type().get_basic_info().id(),
            bytes: 0,
            values: 0,
            nulls: 0,
            bounds: Bounds::NoValues,
        };
        for chunk in footer.row_groups().iter().map(|group| group.column(index)) {
            let nulls = chunk.statistics().and_then(Statistics::null_count_opt).unwrap_or(0);
            facts.bytes += chunk.compressed_size() as u64;
            facts.values += chunk.num_values() as u64;
            facts.nulls += nulls;
            if nulls < chunk.num_values() as u64 {
                facts.bounds.merge(chunk.statistics().and_then(bounds).unwrap_or(Bounds::Unordered));
            }
        }
        facts
    });
    facts.collect()
}

fn bounds(statistics: &Statistics) -> Option<Bounds> {
    let [least, greatest] = [statistics.min_bytes_opt()?, statistics.max_bytes_opt()?];
    Some(match statistics {
        Statistics::Boolean(both) => Bounds::Integers((*both.min_opt()?).into(), (*both.max_opt()?).into()),
        Statistics::Int32(both) => Bounds::Integers((*both.min_opt()?).into(), (*both.max_opt()?).into()),
        Statistics::Int64(both) => Bounds::Integers((*both.min_opt()?).into(), (*both.max_opt()?).into()),
        Statistics::Float(both) => Bounds::Floats((*both.min_opt()?).into(), (*both.max_opt()?).into()),
        Statistics::Double(both) => Bounds::Floats(*both.min_opt()?, *both.max_opt()?),
        Statistics::FixedLenByteArray(_) => Bounds::Integers(big_endian(least), big_endian(greatest)),
        Statistics::ByteArray(_) => Bounds::Bytes(least.to_vec(), greatest.to_vec()),
        Statistics::Int96(_) => return None,
    })
}

//! A run of keys, and how it is stored.

use std::{
    cmp::{Ordering, Reverse},
    collections::{BTreeMap, BTreeSet},
};

use serde::{Deserialize, Serialize};

use crate::{
    error::{Error, Fault, Result},
    ledger::{encoding, format_2, layout::Ledger, record::unique_id},
    row_keys::{KEY_MASK, RowKey},
    store::read_whole,
    table::{Arrival, Rank, Recipe, Uri},
};

/// 4 MB, or 6 with their orders.
pub const SEGMENT_ENTRIES: u64 = 1 << 18;
const ENTRY_BYTES: usize = 16;
const ORDER_BYTES: usize = 8;

/// A key, then the number of a version that has it, then two flags. Beside those, its row's value of `order_by`, or 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(Rust, packed(8))]
pub struct Entry(u128, i64);

/// By key, then the greatest order first, then by version.
impl Ord for Entry {
    fn cmp(&self, other: &Self) -> Ordering {
        let place = |entry: &Self| (entry.key(), Reverse(entry.order()), entry.0);
        place(self).cmp(&place(other))
    }
}

impl PartialOrd for Entry {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Entry {
    pub fn new(key: RowKey, version: u32, is_deletion: bool, order: i64) -> Self {
        Self(key | u128::from(version) << 2 | u128::from(is_deletion), order)
    }

    pub fn order(self) -> i64 {
        self.1
    }

    pub fn key(self) -> RowKey {
        self.0 & KEY_MASK
    }

    pub fn version(self) -> u32 {
        ((self.0 & !KEY_MASK) >> 2) as u32
    }

    /// Whether the version's last row of this key was one.
    pub fn is_deletion(self) -> bool {
        self.0 & 1 == 1
    }

    /// Whether entries of older sources were dropped from beneath it, since those were gone.
    pub fn covers_dropped(self) -> bool {
        self.0 & 2 == 2
    }

    pub(super) fn covering_dropped(self) -> Self {
        Self(self.0 | 2, self.1)
    }

    pub(super) fn of_version(self, version: u32) -> Self {
        Self(self.0 & (KEY_MASK | 3) | u128::from(version) << 2, self.1)
    }
}

/// The keys whose top `bits` bits are `number`.
#[derive(Clone, Copy)]
pub struct Slice {
    pub bits: u32,
    pub number: u32,
}

impl Slice {
    /// The bits that cut so many entries into slices of at most a segment's size.
    pub fn bits_for(entries: u64) -> u32 {
        entries.div_ceil(SEGMENT_ENTRIES).next_power_of_two().ilog2()
    }

    pub fn all(bits: u32) -> impl Iterator<Item = Self> {
        (0..1 << bits).map(move |number| Self { bits, number })
    }

    /// Its part of `sorted`.
    pub fn of<T>(self, sorted: &[T], key: impl Fn(&T) -> RowKey) -> &[T] {
        let start_of = |number| {
            sorted.partition_point(|item| key(item).unbounded_shr(u128::BITS - self.bits) < u128::from(number))
        };
        &sorted[start_of(self.number)..start_of(self.number + 1)]
    }
}

/// One version of one source, as a run knows it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SourceVersion {
    #[serde(flatten)]
    pub arrival: Arrival,
    /// How many entries it has.
    pub entries: u64,
    /// Whether it has been merged since its source went or it was retired, so that doing so again would drop little.
    pub is_thinned: bool,
}

/// As the index lists it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub name: String,
    pub entries: u64,
    /// It has a segment for each value of so many top bits.
    pub bits: u32,
    /// None of its versions is newer.
    pub newest: Arrival,
    /// Present if its entries have orders.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub greatest_order: Option<i64>,
    /// The numbers of its versions that were corrected or removed since.
    pub retired: BTreeSet<u32>,
    /// Whether it is one source's key file.
    pub is_of_format_2: bool,
}

/// The first line of a run's first segment.
#[derive(Default, Serialize, Deserialize)]
struct Header {
    versions: BTreeMap<u32, SourceVersion>,
}

impl Run {
    pub fn newest_rank(&self, recipe: &Recipe) -> Rank {
        recipe.rank(&self.newest)
    }

    pub fn objects(&self, ledger: &Ledger) -> impl Iterator<Item = Uri> {
        (0..1 << self.bits).map(|segment| self.segment_uri(ledger, segment))
    }

    fn segment_uri(&self, ledger: &Ledger, segment: u32) -> Uri {
        let ending = if self.is_of_format_2 { String::new() } else { format!(".{segment}") };
        ledger.keys_folder().join(&format!("{}{ending}", self.name))
    }

    /// Its entries, and if it is the first, the run's versions by their numbers.
    pub(super) async fn read_segment(
        &self,
        ledger: &Ledger<'_>,
        segment: u32,
    ) -> Result<(Vec<Entry>, BTreeMap<u32, SourceVersion>)> {
        let uri = self.segment_uri(ledger, segment);
        // To one who does not hold the table's lease, a run can go by being merged.
        let (mut bytes, _) = read_whole(ledger.store, &uri).await?.ok_or_else(|| lost_keys(&uri, Fault::Changed))?;
        let mut header = Header::default();
        if self.is_of_format_2 {
            header
                .versions
                .insert(0, SourceVersion { arrival: self.newest.clone(), entries: self.entries, is_thinned: false });
            let entries = format_2::keys(&bytes).rev().map(|(key, is_deletion)| Entry::new(key, 0, is_deletion, 0));
            return Ok((entries.collect(), header.versions));
        } else if segment == 0 {
            let line = bytes.split_to(bytes.iter().position(|byte| *byte == b'\n').map_or(0, |end| end + 1));
            header = encoding::decode(&line, &uri).map_err(|_| lost_keys(&uri, Fault::Service))?;
        }
        let entry = |bytes: &[u8]| {
            let (entry, order) = bytes.split_first_chunk()?;
            let order = if self.greatest_order.is_some() { i64::from_be_bytes(order.try_into().ok()?) } else { 0 };
            Some(Entry(u128::from_be_bytes(*entry), order))
        };
        let entries = bytes.chunks(ENTRY_BYTES + self.greatest_order.map_or(0, |_| ORDER_BYTES)).map(entry);
        Ok((entries.collect::<Option<_>>().ok_or_else(|| lost_keys(&uri, Fault::Service))?, header.versions))
    }
}

pub fn lost_keys(uri: &Uri, fault: Fault) -> Error {
    let advice = "if that lasts, delete the table's ledger, then run `hivedrop load`, which says what that risks";
    Error::new(fault, format!("{uri}, in the ledger, is missing or damaged; {advice}"))
}

pub struct RunWriter<'a> {
    ledger: &'a Ledger<'a>,
    run: Run,
    /// By their numbers.
    versions: Vec<SourceVersion>,
    /// It is written last, when the versions' entries have been counted.
    first_segment: Vec<u8>,
    segment: Vec<u8>,
}

impl<'a> RunWriter<'a> {
    /// For about so many `entries`, of versions that are numbered as in `versions`. There is at least one.
    pub fn new(ledger: &'a Ledger<'a>, recipe: &Recipe, mut versions: Vec<SourceVersion>, entries: u64) -> Self {
        versions.iter_mut().for_each(|version| version.entries = 0);
        let newest = versions.iter().map(|version| &version.arrival).max_by_key(|arrival| recipe.rank(arrival));
        let newest = newest.expect("a run has a version").clone();
        let (name, bits) = (unique_id(), Slice::bits_for(entries));
        let greatest_order = recipe.order_by().map(|_| i64::MIN);
        let run =
            Run { name, entries: 0, bits, newest, greatest_order, retired: BTreeSet::new(), is_of_format_2: false };
        Self { ledger, run, versions, first_segment: Vec::new(), segment: Vec::new() }
    }

    pub fn bits(&self) -> u32 {
        self.run.bits
    }

    /// Is given every slice in turn, of at least its own bits, with the slice's entries in order.
    pub async fn write(&mut self, slice: Slice, entries: &[Entry]) -> Result<()> {
        for entry in entries {
            self.versions[entry.version() as usize].entries += 1;
            self.segment.extend({ entry.0 }.to_be_bytes());
            if let Some(greatest) = &mut self.run.greatest_order {
                *greatest = entry.order().max(*greatest);
                self.segment.extend(entry.order().to_be_bytes());
            }
        }
        self.run.entries += entries.len() as u64;
        let slices_per_segment = 1 << (slice.bits - self.run.bits);
        if (slice.number + 1).is_multiple_of(slices_per_segment) {
            match (slice.number / slices_per_segment, std::mem::take(&mut self.segment)) {
                (0, full) => self.first_segment = full,
                (segment, full) => self.ledger.put(&self.run.segment_uri(self.ledger, segment), full.into()).await?,
            }
        }
        Ok(())
    }

    pub async fn finish(self) -> Result<Run> {
        let versions = (0..).zip(self.versions).filter(|(_, version)| version.entries > 0).collect();
        let body = [&encoding::encode(&Header { versions })[..], &self.first_segment].concat();
        self.ledger.put(&self.run.segment_uri(self.ledger, 0), body.into()).await?;
        Ok(self.run)
    }
}

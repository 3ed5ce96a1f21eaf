//! Reads many records in a few calls.
//!
//! The checkpoint is a copy of the records with their ETags. One listing shows which have changed, and only those are read.
//! So it is a cache: it is never believed unchecked, and losing it costs only time.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet, VecDeque},
    io::{BufRead, BufReader, Write},
    sync::Arc,
};

use bytes::Bytes;

use super::{
    encoding,
    layout::{Ledger, Stored},
    record::Record,
};
use crate::{
    error::{Error, Result},
    store::{Object, Page, all_pages, each, list_all, read_whole},
    table::StoredColumn,
};

/// So many records are read one by one as cheaply as a checkpoint is.
const FEW: usize = 16;
/// How many records may be read only to bring the checkpoint up to date. The next reader goes on from there.
const MAX_CATCHING_UP: usize = 20_000;

/// By their sources' hashes. One that cannot be read is an error of its own.
pub type Records = BTreeMap<String, Result<Stored<Record>>>;

/// By their sources' hashes.
pub type Listed = BTreeMap<String, Object>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Upkeep {
    ReadOnly,
    Refresh,
}

pub async fn list(ledger: &Ledger<'_>) -> Result<Listed> {
    let folder = ledger.records_folder();
    let Page { mut items, next } = ledger.store.list(&folder, None).await?;
    // Pages come one after another. Hashes are spread evenly, so a large ledger is listed in sixteen parts at once.
    if next.is_some() && items.last().is_some_and(|last| last.uri.below(&folder.join("0")).is_some()) {
        items = each(0..16, async |digit| list_all(ledger.store, &folder.join(&format!("{digit:x}"))).await)
            .await?
            .concat();
    } else if next.is_some() {
        items.extend(all_pages(|page| ledger.store.list(&folder, page.or(next.clone()))).await?);
    }
    let by_hash = |entry: Object| {
        let hash = entry.uri.below(&folder)?.strip_suffix(".json").filter(|hash| !hash.contains('/'))?;
        Some((hash.to_owned(), entry))
    };
    Ok(items.into_iter().filter_map(by_hash).collect())
}

/// Fails if any cannot be read.
pub async fn all_records(ledger: &Ledger<'_>, upkeep: Upkeep) -> Result<BTreeMap<String, Stored<Record>>> {
    let records = read(ledger, &list(ledger).await?, |_| true, upkeep).await?;
    records.into_iter().map(|(hash, record)| Ok((hash, record?))).collect()
}

/// Those of `listed` that are wanted, each as new as its listing or newer. Only those are held in memory.
pub async fn read(
    ledger: &Ledger<'_>,
    listed: &Listed,
    is_wanted: impl Fn(&str) -> bool,
    upkeep: Upkeep,
) -> Result<Records> {
    let refreshes = upkeep == Upkeep::Refresh && listed.len() > FEW;
    let mut unread: BTreeSet<&str> =
        listed.keys().map(String::as_str).filter(|hash| refreshes || is_wanted(hash)).collect();
    let uri = ledger.folder.join("checkpoint.zst");
    let old =
        if unread.len() > FEW { read_whole(ledger.store, &uri).await?.unwrap_or_default().0 } else { Bytes::new() };

    let mut gathered = Gathered::new(ledger, refreshes)?;
    for line in lines(&old) {
        if let Some((hash, (etag, json))) =
            line.split_once(' ').and_then(|(hash, rest)| Some((hash, rest.split_once(' ')?)))
            && listed.get(hash).is_some_and(|entry| entry.version.etag == etag)
            && unread.remove(hash)
        {
            gathered.add(hash, etag, json.as_bytes(), is_wanted(hash));
        }
    }
    let (wanted, others): (Vec<&str>, Vec<&str>) = unread.into_iter().partition(|hash| is_wanted(hash));
    let is_worth_writing = refreshes && wanted.len() + others.len() > FEW;
    let catching_up = others.into_iter().take(if is_worth_writing { MAX_CATCHING_UP } else { 0 });
    let gathered = RefCell::new(gathered);
    let fetch = async |hash: &str| {
        if let Some((json, etag)) = read_whole(ledger.store, &listed[hash].uri).await? {
            gathered.borrow_mut().add(hash, &etag, &json, is_wanted(hash));
        }
        Ok(())
    };
    each(wanted.into_iter().chain(catching_up), fetch).await?;

    let Gathered { records, checkpoint, .. } = gathered.into_inner();
    if let Some(Ok(new)) = checkpoint.filter(|_| is_worth_writing).map(zstd::Encoder::finish) {
        // The records have been read all the same.
        let _ = ledger.put(&uri, new.into()).await;
    }
    Ok(records)
}

/// Each is a source's hash, its record's ETag and the record. A damaged checkpoint has none, as its checksum comes last.
fn lines(checkpoint: &[u8]) -> impl Iterator<Item = String> {
    let is_sound = zstd::stream::copy_decode(checkpoint, std::io::sink()).is_ok();
    let text = zstd::Decoder::new(checkpoint).into_iter().filter(move |_| is_sound);
    text.flat_map(|text| BufReader::new(text).lines().map_while(|line| line.ok()))
}

struct Gathered<'a> {
    ledger: &'a Ledger<'a>,
    records: Records,
    checkpoint: Option<zstd::Encoder<'static, Vec<u8>>>,
    /// Most records have the same columns, which would outweigh all the rest of them.
    recent_columns: VecDeque<Arc<[StoredColumn]>>,
}

impl<'a> Gathered<'a> {
    fn new(ledger: &'a Ledger<'a>, refreshes: bool) -> Result<Self> {
        let encoder = || {
            let mut encoder = zstd::Encoder::new(Vec::new(), 1)?;
            encoder.include_checksum(true).map(|()| encoder)
        };
        let checkpoint = refreshes.then(encoder).transpose().map_err(|error| Error::service(error.to_string()))?;
        Ok(Self { ledger, records: Records::new(), checkpoint, recent_columns: VecDeque::new() })
    }

    fn add(&mut self, hash: &str, etag: &str, json: &[u8], is_wanted: bool) {
        let line = str::from_utf8(json).ok().map(str::trim_end).filter(|line| !line.contains('\n'));
        if let Some((checkpoint, line)) = self.checkpoint.as_mut().zip(line) {
            // Writing to memory cannot fail.
            let _ = writeln!(checkpoint, "{hash} {etag} {line}");
        }
        if is_wanted {
            let uri = self.ledger.record(hash).0;
            let record = encoding::decode(json, &uri).map(|record| self.sharing_columns(record));
            self.records
                .insert(hash.to_owned(), record.map(|value| Stored { uri, value, etag: Some(etag.to_owned()) }));
        }
    }

    fn sharing_columns(&mut self, mut record: Record) -> Record {
        if let Some(columns) = &mut record.columns {
            match self.recent_columns.iter().find(|known| *known == columns) {
                Some(known) => *columns = Arc::clone(known),
                None => self.recent_columns.push_front(Arc::clone(columns)),
            }
            self.recent_columns.truncate(FEW);
        }
        record
    }
}

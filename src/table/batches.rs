//! Files that count as one source: where their parts lie, and what marks them as whole.

use regex::Match;

use super::{names, reading::Reading, recipe::Recipe, uri::Uri};

/// Hadoop, Spark and RDS write it last.
const USUAL_MARKER: &str = "_SUCCESS";
const BATCH: &str = "{batch}";

impl Reading {
    pub fn has_batches(&self) -> bool {
        self.key_pattern.iter().flat_map(regex::Regex::capture_names).any(|name| name == Some("batch"))
    }

    /// Whether a key is named as the marker of some batch is.
    pub fn is_marker(&self, key: &str) -> bool {
        let (name, marker) = (names::file_name(key), self.complete_when.as_deref().unwrap_or(USUAL_MARKER));
        let is_named = |(start, end)| name.strip_prefix::<&str>(start).is_some_and(|rest| rest.ends_with::<&str>(end));
        marker.split_once(BATCH).map_or(name == marker, is_named) && self.has_batches()
    }
}

impl Recipe {
    /// What the `batch` group of `key_pattern` matches.
    pub fn batch_of<'u>(&self, source: &'u Uri) -> Option<&'u str> {
        self.find_batch(source).map(|found| found.as_str())
    }

    /// The same, in the modes in which a batch wins or loses as one.
    pub fn whole_of<'u>(&self, source: &'u Uri) -> Option<&'u str> {
        self.batch_of(source).filter(|_| self.write.replaces())
    }

    /// The folder in whose name a part's batch ends, or else the one that the part lies in.
    pub fn batch_folder(&self, part: &Uri) -> Option<Uri> {
        let (key, end) = (part.below(&self.source)?, self.find_batch(part)?.end());
        let length = key.match_indices('/').map(|(at, _)| at + 1).find(|length| *length >= end);
        Some(self.source.join(length.map_or(names::folder(key), |length| &key[..length])))
    }

    pub fn marker_name(&self, batch: &str) -> String {
        self.reading.complete_when.as_deref().unwrap_or(USUAL_MARKER).replace(BATCH, batch)
    }

    /// Whether the marker of this part's batch may be that of other batches too.
    pub fn shares_marker(&self, part: &Uri) -> bool {
        let folder = part.below(&self.source).map_or("", names::folder);
        self.find_batch(part).is_none_or(|found| found.end() > folder.len())
            && !self.reading.complete_when.as_ref().is_some_and(|marker| marker.contains(BATCH))
    }

    fn find_batch<'u>(&self, source: &'u Uri) -> Option<Match<'u>> {
        self.reading.key_pattern.as_ref()?.captures(source.below(&self.source)?)?.name("batch")
    }
}

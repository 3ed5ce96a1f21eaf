//! Which of two sources is the newer, and whether that is beyond doubt.

use std::cmp::Ordering;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{
    dms,
    names::{self, date_in, differ_by_counter, differ_by_date},
    natural::Natural,
    properties::NewestBy,
    recipe::Recipe,
    uri::Uri,
};

/// Further apart, the lower number may be that of a counter which has started again.
const COUNTER_IS_TRUSTED_WITHIN: SignedDuration = SignedDuration::from_hours(1);

/// One version of a source, with all that ranks it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Arrival {
    pub source: Uri,
    pub modified: Timestamp,
    #[serde(default, skip_serializing_if = "Place::is_own")]
    pub place: Place,
}

/// What ranks a source otherwise than its own key and time would. Its corrections keep it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// A source that is known to be newer than one whose name beats it starts the next era. Those after it follow.
    pub era: u32,
    /// The key and the time that it had before it was moved.
    pub origin: Option<(Uri, Timestamp)>,
}

impl Place {
    pub fn is_own(&self) -> bool {
        *self == Self::default()
    }
}

/// Greater is newer. The fields are compared in order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    pub era: u32,
    pub within_era: NamedRank,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NamedRank {
    /// False for the files of a full load, whose names sort after those of the changes that follow them.
    is_after_full_load: bool,
    /// Only if `newest_by` is the time or a date.
    time: Option<Timestamp>,
    batch: Option<Natural>,
    name: Natural,
    /// Tells apart those that are ranked by one name.
    own: Option<(Timestamp, Timestamp, String)>,
}

impl Recipe {
    /// The sources of an earlier `hivedrop.source` tie for the oldest, so none of them displaces another.
    pub fn rank(&self, arrival: &Arrival) -> Rank {
        let (source, uploaded) = self.ranked_as(arrival);
        let key = source.below(&self.source);
        let within_era = NamedRank {
            is_after_full_load: !self.is_full_load(source),
            time: key.and_then(|key| match &self.newest_by {
                Some(NewestBy::Time) => Some(uploaded),
                Some(NewestBy::Date(pattern)) => date_in(key, pattern),
                Some(NewestBy::Key) | None => None,
            }),
            batch: self.batch_of(source).map(Natural::of),
            name: Natural::of(self.ranking_name(source).unwrap_or_default()),
            own: key.map(|_| (uploaded, arrival.modified, arrival.source.key.clone())),
        };
        Rank { era: arrival.place.era, within_era }
    }

    /// How new `arrival` is beside `rival`, whatever their eras. `None` if that is in doubt.
    pub fn order(&self, arrival: &Arrival, rival: &Arrival) -> Option<Ordering> {
        let by_rank = self.rank(arrival).within_era.cmp(&self.rank(rival).within_era);
        let ((source, time), (other, other_time)) = (self.ranked_as(arrival), self.ranked_as(rival));
        let names = match (self.batch_of(source), self.batch_of(other)) {
            (Some(batch), Some(other)) if batch != other => Some((batch, other)),
            _ => self.ranking_name(source).zip(self.ranking_name(other)),
        };
        let Some((name, other_name)) = names.filter(|(name, other)| name != other) else { return Some(by_rank) };
        let by_time = time.cmp(&other_time);
        let do_names_tell = differ_by_date(name, other_name)
            || (differ_by_counter(name, other_name)
                && time.duration_since(other_time).abs() <= COUNTER_IS_TRUSTED_WITHIN);
        // As after a move that was not recognised.
        let do_folders_mislead = || {
            let (name, other_name) = (names::file_name(name), names::file_name(other_name));
            differ_by_date(name, other_name) && Natural::of(name).cmp(&Natural::of(other_name)) != by_rank
        };
        let is_sure = match (&self.newest_by, self.is_full_load(source), self.is_full_load(other)) {
            (_, true, true) => true,
            (_, true, false) | (_, false, true) => self.newest_by.is_some() || by_time != by_rank.reverse(),
            (Some(NewestBy::Date(pattern)), ..) => date_in(&source.key, pattern).is_some(),
            _ if do_names_tell => true,
            // A stray file that has since been ignored must not keep the table from moving on.
            _ if by_time.is_gt() && self.exclusion(&rival.source).is_some() => return Some(by_time),
            (Some(_), ..) => true,
            (None, ..) => by_time == by_rank && !do_folders_mislead(),
        };
        is_sure.then_some(by_rank)
    }

    /// The key and the time that rank it.
    pub fn ranked_as<'a>(&self, arrival: &'a Arrival) -> (&'a Uri, Timestamp) {
        match &arrival.place.origin {
            Some((source, time)) if source.below(&self.source).is_some() => (source, *time),
            _ => (&arrival.source, arrival.modified),
        }
    }

    pub fn is_full_load(&self, source: &Uri) -> bool {
        self.write.is_upsert() && dms::is_full_load(&source.key)
    }

    fn ranking_name<'u>(&self, source: &'u Uri) -> Option<&'u str> {
        let key = source.below(&self.source)?;
        dms::change_file_name(key).filter(|_| self.write.is_upsert()).or(Some(key))
    }
}

//! Whether a table's events reach the function, as far as the bucket and the newest file tell.

use jiff::Timestamp;

use crate::{
    catalog::Listing,
    load::audit::{Entry, State, hourly::GRACE},
    report::printable,
    store::aws,
    table::{Recipe, Uri},
};

pub enum Delivery {
    Arriving,
    /// The newest file was not loaded by its event.
    NotSeen,
    NoTrigger(Uri),
    Unknown,
}

impl Delivery {
    pub async fn of(s3: &aws::S3, listing: &Listing, recipe: &Recipe, entries: &[Entry]) -> Self {
        // A served table's changes reach its readers with no event.
        let lookups = recipe.lookups().iter().map(|lookup| &lookup.location).filter(|folder| !listing.is_own(folder));
        for folder in [&recipe.source].into_iter().chain(lookups) {
            // The caller may have no right to read a bucket's notifications.
            if s3.announces(folder).await == Ok(false) {
                return Self::NoTrigger(folder.clone());
            }
        }
        let is_telling = |entry: &&Entry| {
            entry.is_by_event || entry.uploaded.is_some_and(|time| Timestamp::now().duration_since(time) > GRACE)
        };
        let sources =
            entries.iter().filter(|entry| entry.uri.below(&recipe.source).is_some() && entry.state != State::Unrouted);
        match sources.filter(is_telling).max_by_key(|entry| entry.uploaded) {
            Some(newest) if newest.is_by_event => Self::Arriving,
            Some(_) => Self::NotSeen,
            None => Self::Unknown,
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Arriving => "arriving",
            Self::NotSeen => "not seen",
            Self::NoTrigger(_) => "no trigger",
            Self::Unknown => "unknown",
        }
    }

    pub fn describe(&self) -> Option<String> {
        match self {
            Self::Arriving => Some("events reach the function: one loaded the newest file".into()),
            Self::NotSeen => Some(
                "no event loaded the newest file; if the function was deployed by then, check its trigger and its log"
                    .into(),
            ),
            Self::NoTrigger(folder) => Some(format!(
                "warning: no trigger covers {}, so files there wait for `hivedrop load`",
                printable(&folder.to_string())
            )),
            Self::Unknown => None,
        }
    }
}

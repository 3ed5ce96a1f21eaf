//! One source in a round, and what is to become of it.

use std::rc::Rc;

use jiff::Timestamp;

use crate::{
    error::Error,
    load::{
        conversion::Converted,
        decide::Reason,
        ledger::{KeyFile, RecordedOutcome},
        look::Seen,
        request::Request,
    },
    report::Report,
    table::{Rank, Recipe, Uri},
    target::{OutputFile, Transaction},
};

pub struct Member<'a> {
    pub request: Request,
    pub hash: String,
    pub seen: Seen,
    pub fate: Fate<'a>,
    pub report: Report,
}

pub enum Fate<'a> {
    /// Its record stays as it is.
    Stays,
    /// It is yet to be converted.
    Due(Reason),
    /// It gives up its rows, and is recorded so.
    Leaves(RecordedOutcome),
    Loads(Box<Staged<'a>>),
    /// Some of its rows come back, and its record stays as it is.
    Returns(Box<Staged<'a>>),
}

/// Files that no reader sees yet.
pub struct Staged<'a> {
    pub transaction: Rc<dyn Transaction + 'a>,
    /// Its outputs are the files to be added.
    pub converted: Converted,
    /// The files that it would have if no source were newer.
    pub outputs: Vec<OutputFile>,
    pub key_file: Option<KeyFile>,
}

impl<'a> Member<'a> {
    pub fn source(&self) -> &Uri {
        &self.request.source
    }

    /// Of the version that is there now.
    pub fn modified(&self) -> Timestamp {
        self.seen.observed.source.version().map_or(Timestamp::MIN, |version| version.modified)
    }

    pub fn rank(&self, recipe: &Recipe) -> Rank {
        recipe.rank(self.source(), self.modified())
    }

    pub fn staged(&self) -> Option<&Staged<'a>> {
        match &self.fate {
            Fate::Loads(staged) | Fate::Returns(staged) => Some(staged),
            _ => None,
        }
    }

    pub fn changes_record(&self) -> bool {
        matches!(self.fate, Fate::Leaves(_) | Fate::Loads(_))
    }
}

pub fn cannot_restore(source: &Uri) -> Error {
    Error::usage(format!(
        "the table would need the rows of {source}, which is gone, rejected or cut short, so it is left as it is; upload that file again, or `unload` it first, or use --force to go without its rows"
    ))
}

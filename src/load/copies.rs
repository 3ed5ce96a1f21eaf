//! Makes sure that one content's rows are in the table once, however many keys hold it.
//!
//! A small object per content lists the sources that may hold its rows. A load swaps it while it has its own lease, and
//! reads it before the holders' records. So of two loads of one content, one sees the other's lease or loses the swap.
//! A load never waits for another's lease while it holds its own.

use super::{
    decide::{Files, Presence, Refusal},
    file_check, lease,
    ledger::{FollowUp, Holders, LedgerRecord, Original, Stored},
    look::Scene,
    observe,
};
use crate::{
    error::{Error, Fault, Result},
    store::back_off,
    table::{StoredColumn, Uri, emptied_column},
};

/// Many copies may be adding themselves to one record.
const MAX_ROUNDS: u32 = 40;

pub enum Placement {
    /// This source is to hold the rows. Then these, whose keys are gone, are to give them up.
    Own(Vec<FollowUp>),
    CopyOf(Uri),
    /// This other source is being loaded, so nothing can be told yet.
    WaitFor(Uri),
}

/// Another source, as far as it concerns one content.
enum Other {
    Leased,
    WithoutIt,
    /// It holds the rows, and is still a source.
    Holder(Stored<LedgerRecord>),
    /// It holds the rows, but its key is gone.
    GoneHolder(Stored<LedgerRecord>),
}

/// Its methods need the lease of the scene's source, which `writer` holds.
pub struct Copies<'a> {
    pub scene: Scene<'a>,
    pub writer: &'a str,
}

impl Copies<'_> {
    /// `columns` are those that this source would fill.
    pub async fn place(&self, content: &str, columns: &[StoredColumn]) -> Result<Placement> {
        if self.enlist(content, None, Vec::new()).await? {
            return Ok(Placement::Own(Vec::new()));
        }
        for round in 0..MAX_ROUNDS {
            if let Some(placement) = self.try_to_place(content, columns).await? {
                return Ok(placement);
            }
            back_off(round / 8).await;
        }
        Err(contended())
    }

    /// For a source that holds the rows already, whoever else does.
    pub async fn index(&self, content: &str) -> Result<()> {
        for round in 0..MAX_ROUNDS {
            let (etag, others) = self.listed(content).await?;
            if self.enlist(content, etag.as_deref(), others).await? {
                return Ok(());
            }
            back_off(round / 8).await;
        }
        Err(contended())
    }

    /// For a copy that is changing. If its original's key is gone, the copy was that file under a new name, so the
    /// original's rows are the ones that the change replaces.
    pub async fn succeed(&self, original: &Original) -> Result<Placement> {
        match self.other(&original.source, &original.content).await? {
            Other::Leased => Ok(Placement::WaitFor(original.source.clone())),
            Other::WithoutIt | Other::Holder(_) => Ok(Placement::Own(Vec::new())),
            Other::GoneHolder(found) => {
                let (_, files) =
                    file_check::check(self.scene.table, self.scene.ledger, &found.value, &[], None).await?;
                if files == Files::Compacted && !self.scene.request.intent.is_forced() {
                    return Err(Refusal::Compacted.error());
                }
                Ok(Placement::Own(vec![self.release(&original.source, &found.value)]))
            }
        }
    }

    /// `None` after a lost swap.
    async fn try_to_place(&self, content: &str, columns: &[StoredColumn]) -> Result<Option<Placement>> {
        let (etag, others) = self.listed(content).await?;
        let mut releases = Vec::new();
        for source in others {
            let holder = match self.other(&source, content).await? {
                Other::Leased => return Ok(Some(Placement::WaitFor(source))),
                Other::WithoutIt => continue,
                Other::GoneHolder(found) if self.can_take_over(&found.value, columns).await? => {
                    releases.push(self.release(&source, &found.value));
                    continue;
                }
                Other::Holder(found) | Other::GoneHolder(found) => found,
            };
            return Ok(self.become_copy_of(&source, holder).await?.then_some(Placement::CopyOf(source)));
        }
        // Those stay listed until they have given up the rows, in case this load goes no further.
        let still_holding = releases.iter().map(|release| release.source.clone()).collect();
        Ok(self.enlist(content, etag.as_deref(), still_holding).await?.then_some(Placement::Own(releases)))
    }

    /// The list's ETag, and the sources on it other than this one.
    async fn listed(&self, content: &str) -> Result<(Option<String>, Vec<Uri>)> {
        let Some(holders) = self.scene.ledger.holders(content).await? else { return Ok((None, Vec::new())) };
        let sources = holders.value.sources.iter().filter_map(|source| source.parse().ok());
        Ok((Some(holders.etag), sources.filter(|source| *source != self.scene.request.source).collect()))
    }

    async fn enlist(&self, content: &str, etag: Option<&str>, others: Vec<Uri>) -> Result<bool> {
        let sources = [&self.scene.request.source].into_iter().chain(&others).map(Uri::to_string).collect();
        self.scene.ledger.swap_holders(content, etag, &Holders { sources, writer: self.writer.to_owned() }).await
    }

    async fn other(&self, source: &Uri, content: &str) -> Result<Other> {
        let Scene { recipe, ledger, .. } = self.scene;
        let found = match ledger.record(&ledger.record_uri(source)).await? {
            Some(found) if found.value.leased => return Ok(Other::Leased),
            Some(found) if found.value.content() == Some(content) && !found.value.incomplete => found,
            _ => return Ok(Other::WithoutIt),
        };
        let exists = Presence::ask(ledger.store, recipe, source).await?.version().is_some();
        Ok(if exists { Other::Holder(found) } else { Other::GoneHolder(found) })
    }

    /// A move must neither double rows that were compacted, nor lose a column's values.
    async fn can_take_over(&self, holder: &LedgerRecord, columns: &[StoredColumn]) -> Result<bool> {
        if self.scene.request.intent.is_forced() {
            return Ok(true);
        }
        let (files, state) = file_check::check(self.scene.table, self.scene.ledger, holder, &[], None).await?;
        let before = observe::stored_columns(self.scene.table, holder, &files).await?;
        Ok(state != Files::Compacted && emptied_column(&before, columns).is_none())
    }

    /// The holder then wakes this source when it no longer holds the rows.
    async fn become_copy_of(&self, holder: &Uri, found: Stored<LedgerRecord>) -> Result<bool> {
        let Scene { ledger, request, .. } = self.scene;
        if found.value.copies.contains(&request.source) {
            return Ok(true);
        }
        lease::amend(ledger, &ledger.record_uri(holder), found, |record| record.copies.push(request.source.clone()))
            .await
    }

    fn release(&self, source: &Uri, record: &LedgerRecord) -> FollowUp {
        let release = record.holding.as_ref().map(|holding| holding.publication.clone());
        FollowUp { source: source.clone(), release, asked_by: self.writer.to_owned() }
    }
}

fn contended() -> Error {
    Error::new(Fault::Busy, "too many copies of this file are being loaded at once; run `hivedrop load`")
}

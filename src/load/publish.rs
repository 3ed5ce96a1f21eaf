//! The steps of a load that need its lease: claim, recheck, publish and finish.

use std::collections::HashMap;

use super::{
    conversion::{Converted, Rewritten},
    copies::{Copies, Placement},
    deadline::Deadline,
    decide::Presence,
    ending::Restart,
    lease::Lease,
    ledger::{FollowUp, Holding, LastLoad, LedgerRecord, Original, RecordedOutcome},
    loader::Loader,
    look::{Scene, Seen},
    lookups::{self, Lookups},
};
use crate::{
    error::{Fault, Result},
    memory::Blob,
    store::Condition,
    table::{StoredColumn, Uri},
    target::{
        Commit, OutputFile, Replacement, Transaction,
        permit::{self, Permit},
    },
    write::DataFile,
};

/// What is to become of a source's files and record.
pub enum Update<'a> {
    Rows(&'a Converted),
    /// Only its rejects are written.
    Rejection(&'a Converted),
    Removal(RecordedOutcome),
    /// The same rows, with other types.
    Rewrite(&'a Rewritten),
    /// Only the record changes.
    Index {
        content: &'a str,
        columns: &'a [StoredColumn],
    },
}

pub enum Published {
    Done(Box<LedgerRecord>),
    Restart(Restart),
}

pub struct Publication<'a> {
    pub scene: Scene<'a>,
    pub loader: &'a Loader,
    pub deadline: &'a Deadline,
    pub seen: &'a Seen,
    pub transaction: &'a dyn Transaction,
    pub update: Update<'a>,
}

/// What the other sources of the same content mean for this one.
#[derive(Default)]
struct Relations {
    copy_of: Option<Uri>,
    releases: Vec<FollowUp>,
}

enum Rechecked {
    Proceed(Relations),
    Restart(Restart),
}

impl Loader {
    /// Replaces a source's rejects, and ends any wait for a lookup. `None` if the lease was lost.
    pub(super) async fn write_side_files(
        &self,
        scene: Scene<'_>,
        seen: &Seen,
        rejects: Option<&Blob>,
        changes_rows: bool,
        lease: &Lease<'_>,
    ) -> Result<Option<()>> {
        let Scene { recipe, ledger, request, .. } = scene;
        let uri = ledger.rejects_uri(&request.source);
        let is_held = if let Some(rejects) = rejects {
            let (lines, _room) = self.upload_memory.read(rejects).await?;
            permit::write(lease, || ledger.store.put(&uri, lines.clone(), Condition::Always)).await?.is_some()
        } else if seen.record.has_rejects && changes_rows {
            permit::write(lease, || ledger.store.delete(&uri.bucket, std::slice::from_ref(&uri.key))).await?.is_some()
        } else {
            true
        };
        if is_held && changes_rows && !recipe.lookups().is_empty() {
            return permit::write(lease, || lookups::clear_waiting(ledger, &request.source)).await;
        }
        Ok(is_held.then_some(()))
    }
}

impl Publication<'_> {
    pub async fn run(&self) -> Result<Published> {
        let Scene { ledger, request, .. } = self.scene;
        let claimed = self.claimed_record();
        let keys = claimed.outputs.iter().map(|output| output.key.clone()).collect();
        let Some(lease) =
            Lease::claim(ledger, ledger.record_uri(&request.source), claimed, self.seen.etag.clone()).await?
        else {
            return Ok(Published::Restart(Restart::Changed("its record")));
        };

        let relations = match lease.hold(self.deadline, self.recheck_and_prepare(&lease)).await {
            Some(Ok(Rechecked::Proceed(relations))) => relations,
            other => {
                // No file has been touched, so the record can go back to what it said. Failing that, the lease runs out.
                let _ = lease.end(&self.seen.record).await;
                return match other {
                    Some(Ok(Rechecked::Restart(restart))) => Ok(Published::Restart(restart)),
                    Some(Err(error)) => Err(error),
                    _ => Err(self.deadline.error()),
                };
            }
        };

        let write = async {
            let commit = self.write(&relations, &lease).await;
            if matches!(commit, Ok(Commit::Committed(_)) | Err(_)) {
                lease.wait_for_unanswered_writes().await;
            }
            commit
        };
        let lost = Published::Restart(if self.changes_rows() {
            Restart::LeaseLost(keys)
        } else {
            Restart::Changed("its lease")
        });
        match lease.hold(self.deadline, write).await {
            Some(Ok(Commit::Committed(outputs))) => {
                let finished = self.finished_record(outputs, relations, &lease.writer);
                Ok(if lease.end(&finished).await? { Published::Done(finished.into()) } else { lost })
            }
            Some(Ok(Commit::Conflict)) => Ok(lost),
            Some(Err(error)) => {
                let _ = lease.abandon().await;
                Err(error)
            }
            // In these cases a write may still land, so the lease is left to run out.
            Some(Ok(Commit::Unknown(error))) => Err(error),
            None => Err(self.deadline.error()),
        }
    }

    fn changes_rows(&self) -> bool {
        matches!(self.update, Update::Rows(_) | Update::Removal(_))
    }

    fn converted(&self) -> Option<&Converted> {
        match self.update {
            Update::Rows(converted) | Update::Rejection(converted) => Some(converted),
            _ => None,
        }
    }

    fn rejects(&self) -> Option<&Blob> {
        self.converted()?.rejects.as_ref()
    }

    /// Lists old and new files together, so that a crash leaves none unlisted.
    fn claimed_record(&self) -> LedgerRecord {
        let mut record = self.seen.record.clone();
        record.incomplete |= self.changes_rows();
        record.has_rejects |= self.rejects().is_some();
        match self.update {
            Update::Rows(converted) => {
                record.list(converted.conversion.outputs.iter().map(|file| self.transaction.key(&file.partition)));
            }
            // Either form of a file holds the right rows, so a crash leaves nothing incomplete.
            Update::Rewrite(_) => record.outputs.iter_mut().for_each(|output| output.etag = None),
            Update::Rejection(_) | Update::Removal(_) | Update::Index { .. } => {}
        }
        record
    }

    /// The recheck stops a slow worker from publishing an old version over a new one.
    async fn recheck_and_prepare(&self, lease: &Lease<'_>) -> Result<Rechecked> {
        let Scene { recipe, ledger, request, .. } = self.scene;
        if Presence::ask(ledger.store, recipe, &request.source).await? != self.seen.observed.source {
            return Ok(Rechecked::Restart(Restart::Changed("the source")));
        }
        let fresh = self.loader.definitions.served(&recipe.definition).await?;
        if !fresh.recipe.is_same_as(recipe) {
            return Ok(Rechecked::Restart(Restart::TableChanged(fresh)));
        }
        if Lookups::list(ledger.store, recipe.lookups()).await?.stamp != self.seen.lookups.stamp {
            return Ok(Rechecked::Restart(Restart::Changed("a lookup")));
        }
        let rechecked = self.find_relations(lease).await?;
        if let Rechecked::Proceed(relations) = &rechecked
            && let Some(files) = self.new_files(relations)
        {
            let replacement =
                Replacement { earlier: &self.earlier_files(), files, precautions: &self.seen.precautions };
            self.transaction.prepare(&replacement).await?;
        }
        Ok(rechecked)
    }

    async fn find_relations(&self, lease: &Lease<'_>) -> Result<Rechecked> {
        let copies = Copies { scene: self.scene, writer: &lease.writer };
        let mut placements = Vec::new();
        let mut content = None;
        match self.update {
            Update::Rows(Converted { content: Some(own), conversion, .. }) => {
                content = Some(own);
                placements.push(copies.place(own, &conversion.columns).await?);
            }
            Update::Index { content, .. } => copies.index(content).await?,
            _ => {}
        }
        if let Some(original) = &self.seen.record.original
            && self.changes_rows()
            && content != Some(&original.content)
        {
            placements.push(copies.succeed(original).await?);
        }
        let mut relations = Relations::default();
        for placement in placements {
            match placement {
                Placement::Own(releases) => relations.releases.extend(releases),
                Placement::CopyOf(source) => relations.copy_of = Some(source),
                Placement::WaitFor(source) => return Ok(Rechecked::Restart(Restart::WaitFor(source))),
            }
        }
        Ok(Rechecked::Proceed(relations))
    }

    /// `None` if the files stay as they are.
    fn new_files(&self, relations: &Relations) -> Option<&[DataFile]> {
        match self.update {
            Update::Rows(converted) if relations.copy_of.is_none() => Some(&converted.conversion.outputs),
            Update::Rows(_) | Update::Removal(_) => Some(&[]),
            Update::Rewrite(rewritten) => Some(&rewritten.files),
            Update::Rejection(_) | Update::Index { .. } => None,
        }
    }

    fn earlier_files(&self) -> Vec<OutputFile> {
        let etags: HashMap<&String, &String> =
            self.seen.files.iter().map(|file| (&file.key, &file.version.etag)).collect();
        let as_seen =
            |output: &OutputFile| OutputFile { etag: etags.get(&output.key).copied().cloned(), ..output.clone() };
        self.seen.record.outputs.iter().map(as_seen).collect()
    }

    async fn write(&self, relations: &Relations, lease: &Lease<'_>) -> Result<Commit> {
        match self.loader.write_side_files(self.scene, self.seen, self.rejects(), self.changes_rows(), lease).await {
            Ok(Some(())) => {}
            Ok(None) => return Ok(Commit::Conflict),
            Err(error) if error.fault == Fault::Unanswered => return Ok(Commit::Unknown(error)),
            Err(error) => return Err(error),
        }
        match self.new_files(relations) {
            Some(files) => {
                let replacement =
                    Replacement { earlier: &self.earlier_files(), files, precautions: &self.seen.precautions };
                self.transaction.commit(&replacement, lease).await
            }
            None => Ok(Commit::Committed(self.seen.record.outputs.clone())),
        }
    }

    fn finished_record(&self, outputs: Vec<OutputFile>, relations: Relations, writer: &str) -> LedgerRecord {
        let Scene { recipe, request, .. } = self.scene;
        let version = self.seen.observed.source.version();
        let holding = |content: &str| Holding { content: content.to_owned(), publication: writer.to_owned() };
        let wake = |source| FollowUp { source, release: None, asked_by: writer.to_owned() };
        let mut record = LedgerRecord { outputs, ..self.seen.record.clone() };
        if self.changes_rows() {
            record = LedgerRecord {
                incomplete: false,
                published: None,
                columns: None,
                holding: None,
                original: None,
                has_rejects: false,
                mode: None,
                key_files: Vec::new(),
                ..record
            };
        }
        record.has_rejects |= self.rejects().is_some();
        match self.update {
            Update::Rows(Converted { conversion, content, .. }) => {
                record.columns = Some(conversion.columns.clone());
                if let Some((source, content)) = relations.copy_of.zip(content.clone()) {
                    record.original = Some(Original { source, content });
                    record.last = Some(self.last_load(RecordedOutcome::Duplicate));
                } else {
                    record.published = version.cloned();
                    record.holding = content.as_deref().map(holding);
                    record.last = Some(self.last_load(RecordedOutcome::Loaded));
                }
            }
            Update::Rejection(_) => record.last = Some(self.last_load(RecordedOutcome::Rejected)),
            Update::Removal(outcome) => {
                record.last = Some(self.last_load(outcome));
                // The key is in use again, so whatever it holds now must be looked at afresh.
                if outcome == RecordedOutcome::Moved && version.is_some() {
                    record.follow_ups.push(wake(request.source.clone()));
                }
            }
            Update::Rewrite(rewritten) => record.columns = Some(rewritten.columns.clone()),
            Update::Index { content, columns } => {
                record.holding = Some(holding(content));
                record.columns = Some(columns.to_vec());
                if let Some(last) = &mut record.last {
                    last.fingerprint = recipe.fingerprint(&request.source);
                    last.rows_stamp = Some(recipe.rows_stamp(&request.source));
                }
            }
        }
        record.is_unannounced |= (self.changes_rows() || matches!(self.update, Update::Rewrite(_)))
            && !(record.outputs.is_empty() && self.seen.record.outputs.is_empty());
        record.follow_ups.extend(relations.releases);
        if record.content() != self.seen.record.content() {
            record.follow_ups.extend(std::mem::take(&mut record.copies).into_iter().map(wake));
        }
        record
    }

    fn last_load(&self, outcome: RecordedOutcome) -> LastLoad {
        self.scene.last_load(self.seen, outcome, self.converted())
    }
}

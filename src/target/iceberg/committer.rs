//! Commits changes as one snapshot, trying again for as long as other writers are quicker.
//!
//! A table takes a few commits a second, so the changes of concurrent loads in one process are committed together.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use futures::future::try_join_all;
use iceberg::spec::{DataFile, MAIN_BRANCH, ManifestContentType, PartitionSpec};
use tokio::time::{Instant, sleep, timeout_at};

use super::{
    change::{Change, Landed},
    manifests::{self, Kind},
    matcher::Matcher,
    metadata::{Current, MetadataCache, delete_quietly, write_file},
    removal::{Removed, Remover, Searched},
    snapshot,
};
use crate::{
    batcher::Batcher,
    error::{Error, Fault, Result},
    store::{Catalog, Store, back_off},
    table::{IcebergLayout, Recipe, Uri},
    target::permit::Permit,
};

/// How long a commit waits for the process's other loads of the table.
const LINGER: Duration = Duration::from_millis(250);
const LINGER_STEP: Duration = Duration::from_millis(5);
const EXPIRY_INTERVAL: Duration = Duration::from_secs(1);
/// Conflicts are not counted: among many writers, each must lose many times.
const MAX_FAILURES: u32 = 8;
/// The wait after a conflict grows to about three seconds.
const MAX_BACK_OFF: u32 = 5;

/// With the layout that its files were made for.
type Submitted = (Arc<IcebergLayout>, Arc<Change>);

/// What a process keeps for one table.
#[derive(Default)]
pub struct Shared {
    commits: Batcher<Submitted, Result<Option<Landed>>>,
    pub(super) open_changes: AtomicUsize,
}

#[derive(Clone)]
pub(super) struct Committer<'a> {
    pub recipe: &'a Recipe,
    pub layout: &'a Arc<IcebergLayout>,
    pub store: &'a dyn Store,
    pub catalog: &'a dyn Catalog,
    pub metadata: &'a MetadataCache,
    pub shared: Arc<Shared>,
}

enum Attempt {
    Landed(Landed),
    Lost,
    /// Each load must look to its own permit, or to whether its change has landed.
    Resubmit,
}

pub(super) fn table_changed() -> Error {
    Error::new(Fault::Changed, "the table's schema or partitioning changed during the commit")
}

impl Committer<'_> {
    pub async fn current(&self) -> Result<Option<Current>> {
        Current::read(self.catalog, self.store, self.metadata, &self.recipe.definition, self.layout).await
    }

    /// `None` if the permit has passed to another. An error with `Fault::Unanswered` means that it may yet land.
    pub async fn commit(&self, change: Change, permit: &dyn Permit) -> Result<Option<Landed>> {
        let change = Arc::new(change);
        let follow_permit = async {
            loop {
                *change.expiry.lock() = permit.expiry();
                sleep(EXPIRY_INTERVAL).await;
            }
        };
        let ended = tokio::select! {
            biased;
            () = follow_permit => Ok(None),
            ended = self.submit_until_answered(&change, permit) => ended,
        };
        ended.map_err(|error| if change.is_in_doubt() { Error::new(Fault::Unanswered, &error.message) } else { error })
    }

    async fn submit_until_answered(&self, change: &Arc<Change>, permit: &dyn Permit) -> Result<Option<Landed>> {
        let Shared { commits, open_changes, .. } = &*self.shared;
        loop {
            if permit.expiry().is_some_and(|expiry| expiry <= Instant::now() + EXPIRY_INTERVAL)
                && !permit.confirm().await?
            {
                return Ok(None);
            }
            *change.expiry.lock() = permit.expiry();
            if change.is_in_doubt() {
                let current = self.current().await?.ok_or_else(table_changed)?;
                if let Some(landed) = landed_in(&current, change) {
                    return Ok(Some(landed));
                }
            }
            let linger = async {
                let until = Instant::now() + LINGER;
                while commits.waiting() < open_changes.load(Relaxed) && Instant::now() < until {
                    sleep(LINGER_STEP).await;
                }
            };
            let work = async |all: Vec<Submitted>| {
                let suits = |layout: &Arc<IcebergLayout>| layout == self.layout;
                let changes: Vec<_> =
                    all.iter().filter(|(layout, _)| suits(layout)).map(|(_, change)| Arc::clone(change)).collect();
                let ended = self.commit_together(&changes).await;
                all.iter().map(|(layout, _)| if suits(layout) { ended.clone() } else { Ok(None) }).collect()
            };
            if let Some(landed) =
                commits.submit((Arc::clone(self.layout), Arc::clone(change)), linger, work).await.transpose()?.flatten()
            {
                return Ok(Some(landed));
            }
        }
    }

    /// `None` if each must be submitted again.
    async fn commit_together(&self, changes: &[Arc<Change>]) -> Result<Option<Landed>> {
        let mut searched = Searched::default();
        let mut conflicts = 0;
        let mut failures = 0;
        loop {
            let Some(current) = self.current().await? else { return Err(table_changed()) };
            match self.attempt(current, changes, &searched).await {
                Ok(Attempt::Landed(landed)) => return Ok(Some(landed)),
                Ok(Attempt::Resubmit) => return Ok(None),
                Ok(Attempt::Lost) => conflicts += 1,
                Err(error) if error.fault.is_retryable() && failures < MAX_FAILURES => {
                    failures += 1;
                    // A change that is now in doubt searches for more.
                    searched = Searched::default();
                }
                Err(error) => return Err(error),
            }
            back_off((conflicts + failures).min(MAX_BACK_OFF)).await;
        }
    }

    async fn attempt(&self, current: Current, changes: &[Arc<Change>], searched: &Searched) -> Result<Attempt> {
        let Self { store, layout, .. } = *self;
        if changes.iter().any(|change| landed_in(&current, change).is_some()) {
            return Ok(Attempt::Resubmit);
        }
        let manifests = manifests::of_current_snapshot(store, &current.metadata).await?;
        let removed = match &Matcher::of(self.recipe, layout, changes)? {
            Some(matcher) => {
                Remover { store, matcher, searched, data_folder: &layout.data_folder }.remove(&manifests).await?
            }
            None => Removed::default(),
        };
        let kind = Kind {
            content: ManifestContentType::Data,
            schema: Arc::clone(&layout.schema),
            spec: PartitionSpec::clone(&layout.spec),
        };
        let new_files: Vec<&DataFile> = changes.iter().flat_map(|change| &change.files).collect();
        if new_files.iter().any(|file| removed.dropped.contains(file.file_path())) {
            return Err(Error::service(
                "a commit that got no answer has landed, and its snapshot is gone already; run `hivedrop load`",
            ));
        }
        let mut landed = Landed {
            sequence: current.metadata.current_snapshot().map_or(0, |snapshot| snapshot.sequence_number()),
            cleared: removed.cleared.clone(),
        };
        if new_files.is_empty()
            && removed.is_empty()
            && !changes.iter().any(|change| change.must_commit || change.is_in_doubt())
        {
            return Ok(Attempt::Landed(landed));
        }

        let mut written =
            removed.new_deletes.iter().map(|(_, file)| file.file_path().parse()).collect::<Result<Vec<Uri>>>()?;
        let (snapshot, mut uploads) =
            snapshot::build(store, layout, &current.metadata, manifests, (&kind, &new_files), removed).await?;
        let snapshot_id = snapshot.snapshot_id();
        landed.sequence = snapshot.sequence_number();
        let next = current.next(layout, |builder| builder.set_branch_snapshot(snapshot, MAIN_BRANCH))?;
        uploads.push((next.uri.clone(), next.json.clone()));
        try_join_all(uploads.iter().map(|(uri, bytes)| write_file(store, uri, bytes.clone()))).await?;
        written.extend(uploads.into_iter().map(|(uri, _)| uri));

        let expiry = changes.iter().filter_map(|change| *change.expiry.lock()).min();
        if expiry.is_some_and(|expiry| expiry <= Instant::now()) {
            return Ok(Attempt::Resubmit);
        }
        // They are in doubt until the answer comes, since this task may be stopped before it does.
        changes.iter().for_each(|change| change.doubtful.lock().push((snapshot_id, landed.clone())));
        let update = self.catalog.update_table(&current.entry, &next.entry);
        let given_up =
            || Err(Error::new(Fault::Unanswered, "a commit was given up on, as its lease could not be renewed"));
        let answer = match expiry {
            Some(expiry) => timeout_at(expiry, update).await.unwrap_or_else(|_| given_up()),
            None => update.await,
        };
        if answer == Ok(true) {
            next.settle(store, self.metadata, layout).await;
            return Ok(Attempt::Landed(landed));
        } else if !answer.as_ref().is_err_and(|error| error.fault == Fault::Unanswered) {
            changes.iter().for_each(|change| drop(change.doubtful.lock().pop()));
            delete_quietly(store, written).await;
        }
        answer.map(|_| Attempt::Lost)
    }
}

fn landed_in(current: &Current, change: &Change) -> Option<Landed> {
    let doubtful = change.doubtful.lock();
    doubtful.iter().find(|(id, _)| current.metadata.snapshot_by_id(*id).is_some()).map(|(_, landed)| landed.clone())
}

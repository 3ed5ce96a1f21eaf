//! One source's new files. They get names that are never used again, and no reader sees them before a commit lists them.

use std::{
    cell::RefCell,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use async_trait::async_trait;
use futures::{FutureExt, StreamExt, TryStreamExt, future::LocalBoxFuture, stream};
use iceberg::spec::DataFile;

use super::{
    change::{Change, Removal},
    committer::Committer,
    data_file,
    matcher::path_column,
    metadata::write_file,
    transforms::Transforms,
};
use crate::{
    error::Result,
    partition::{Partition, Partitioning},
    store::{Condition, with_retries},
    table::{Recipe, Uri, WriteMode},
    target::{
        interface::{Commit, Commits, OutputFile, Replacement, Transaction},
        naming,
        permit::Permit,
        staging::{Staged, Staging, UploadMemory},
    },
    write::Sink,
};

const CONCURRENT_UPLOADS: usize = 32;

/// What stands for a source's rows in its record. Only replacing partitions needs to tell them apart.
pub(super) fn rows_key(recipe: &Recipe, partition: &Partition, file_name: &str) -> String {
    format!("{}{file_name}", if recipe.write == WriteMode::ReplacePartitions { partition.name() } else { "" })
}

pub(super) struct IcebergTransaction<'a> {
    committer: Committer<'a>,
    source: Uri,
    staging: Staging<'a>,
    memory: &'a UploadMemory,
    transforms: Arc<Transforms>,
    /// The table's files that wait for its next `clear`.
    added: &'a RefCell<Vec<DataFile>>,
}

impl<'a> IcebergTransaction<'a> {
    pub fn new(
        committer: Committer<'a>,
        source: &Uri,
        memory: &'a UploadMemory,
        added: &'a RefCell<Vec<DataFile>>,
    ) -> Self {
        let Committer { recipe, layout, store, .. } = committer;
        committer.shared.open_transactions.fetch_add(1, Relaxed);
        let file_name = format!("{}-{}", uuid::Uuid::new_v4().simple(), naming::file_name(source));
        Self {
            committer,
            source: source.clone(),
            staging: Staging::new(store, memory, &layout.data_folder, file_name),
            memory,
            transforms: Arc::new(Transforms::new(recipe, layout)),
            added,
        }
    }

    async fn upload(&self, partition: &Partition) -> Result<()> {
        let store = self.committer.store;
        let uri = self.staging.uri(partition);
        match self.staging.take(partition)? {
            Staged::Whole(blobs) => {
                let (body, _room) = self.memory.join(blobs).await?;
                write_file(store, &uri, body).await?;
            }
            Staged::InParts(upload) => {
                let completed =
                    with_retries(|| store.complete_upload(&uri, &upload.id, &upload.parts, Condition::Always)).await;
                // An attempt that got no answer may have completed it.
                if completed.is_err() && store.head(&uri).await?.is_none() {
                    completed?;
                }
            }
        }
        self.staging.mark_published(partition);
        Ok(())
    }

    fn entries(&self, replacement: &Replacement) -> Result<Vec<DataFile>> {
        let path_id = path_column(self.committer.recipe, self.committer.layout).id;
        let path = self.source.to_string();
        let describe = |file: &crate::write::DataFile| {
            data_file::describe(
                self.committer.layout,
                &self.staging.uri(&file.partition),
                self.transforms.values_of(&file.partition),
                file,
                (path_id, &path),
            )
        };
        replacement.files.iter().map(describe).collect()
    }

    fn outputs(&self, replacement: &Replacement, commits: Option<Commits>) -> Vec<OutputFile> {
        let counted = OutputFile::counted(self, replacement.files.iter().map(|file| (&file.partition, file.rows)));
        let output = |file: OutputFile| OutputFile {
            etag: file.rows.map(|rows| rows.to_string()),
            commits: commits.clone(),
            ..file
        };
        counted.into_iter().map(output).collect()
    }

    /// The first commit that wrote any of the source's rows, if the record knows it.
    fn first_commit(&self, replacement: &Replacement) -> Option<i64> {
        let uuid = self.committer.layout.uuid.to_string();
        let firsts = replacement.earlier.iter().map(|file| {
            file.commits.as_ref().filter(|commits| commits.table_uuid == uuid).map(|commits| commits.first)
        });
        firsts.min().flatten()
    }
}

impl Drop for IcebergTransaction<'_> {
    fn drop(&mut self) {
        self.committer.shared.open_transactions.fetch_sub(1, Relaxed);
    }
}

#[async_trait(?Send)]
impl Transaction for IcebergTransaction<'_> {
    fn partitioning(&self) -> Arc<dyn Partitioning> {
        self.transforms.clone()
    }

    fn key(&self, partition: &Partition) -> String {
        rows_key(self.committer.recipe, partition, &naming::file_name(&self.source))
    }

    fn sink(&self) -> Box<dyn Sink + Send> {
        Box::new(self.staging.collector())
    }

    fn streaming_sink(&self) -> (Box<dyn Sink + Send>, LocalBoxFuture<'_, Result<()>>) {
        let (collector, upload) = self.staging.uploading_collector();
        (Box::new(collector), upload.boxed_local())
    }

    async fn seal(&self) -> Result<Duration> {
        self.staging.seal().await
    }

    async fn prepare(&self, replacement: &Replacement<'_>) -> Result<()> {
        stream::iter(replacement.files)
            .map(|file| self.upload(&file.partition))
            .buffer_unordered(CONCURRENT_UPLOADS)
            .try_collect()
            .await
    }

    async fn commit(&self, replacement: &Replacement<'_>, permit: &dyn Permit) -> Result<Commit> {
        let precautions = replacement.precautions;
        let source = self.source.clone();
        let is_new = replacement.earlier.is_empty() && !precautions.was_loaded_before && !precautions.follows_cut_short;
        let first = self.first_commit(replacement).filter(|_| !precautions.is_forced);
        let removal = if is_new && !precautions.is_forced {
            Removal::NothingOf(source)
        } else {
            Removal::Source { source, since: first.unwrap_or(0) }
        };
        let change = Change::new(self.entries(replacement)?, removal, precautions.follows_cut_short);
        let output = |sequence| {
            let first = if is_new { sequence } else { first.unwrap_or(0) };
            let commits = Commits { table_uuid: self.committer.layout.uuid.to_string(), first, last: sequence };
            self.outputs(replacement, Some(commits))
        };
        Commit::of(
            self.committer
                .commit(change, true, permit)
                .await
                .map(|landed| landed.map(|landed| output(landed.sequence))),
        )
    }

    async fn add(&self, replacement: &Replacement<'_>, _: &dyn Permit) -> Result<Commit> {
        self.added.borrow_mut().extend(self.entries(replacement)?);
        Ok(Commit::Committed(self.outputs(replacement, None)))
    }

    async fn discard(&self) {
        self.staging.discard().await;
    }
}

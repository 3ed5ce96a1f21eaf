//! Converts objects in S3, downloading and uploading beside the conversion.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use super::{
    deadline::Deadline,
    decide::Reason,
    ledger::LedgerRecord,
    loader::{HeldLookups, Loader},
    look::{Scene, Seen},
    lookups::Lookups,
    observe,
};
use crate::{
    catalog::Served,
    convert::{Conversion, Converter, Selection, find_fix},
    error::{Error, Fault, Result},
    memory::{Blob, Budget},
    partition::{OnePartition, Partitioning},
    read::{Input, text::decode::Packing},
    report::{Outcome, Report},
    store::Body,
    table::{FileKind, Recipe, StoredColumn, Uri, emptied_column},
    target::{CatalogTable, TableFile, Transaction},
    write::{DataFile, Sink},
};

/// A plain file this small, or one of the table's own, converts in a millisecond or two, which is not worth a handover between threads.
const MAX_INLINE_BYTES: u64 = 256 << 10;

pub struct Converted {
    /// Its error, if it has one, is the file's fault.
    pub conversion: Conversion,
    /// Stands for the source's bytes and its key's values. Absent if copies of it need not be recognised.
    pub content: Option<String>,
    /// False if it ended before the download's checksum could be compared.
    pub is_verified: bool,
    /// The conversion's JSON lines, if it has any. Many loads may be holding theirs.
    pub rejects: Option<Blob>,
}

/// A source's own files, with the table's types.
pub struct Rewritten {
    pub files: Vec<DataFile>,
    pub columns: Vec<StoredColumn>,
}

/// One object to convert.
struct Task<'a> {
    recipe: Arc<Recipe>,
    input: Input,
    /// Absent for one of the table's own files.
    lookups: Option<&'a Lookups>,
    destination: Destination<'a>,
}

/// Where a conversion's rows go.
#[derive(Clone)]
pub struct Destination<'a> {
    pub partitioning: Arc<dyn Partitioning>,
    pub selection: Option<Arc<dyn Selection>>,
    /// Without one nothing is written.
    pub transaction: Option<&'a dyn Transaction>,
}

impl<'a> Destination<'a> {
    pub fn of(transaction: &'a dyn Transaction) -> Self {
        Self { transaction: Some(transaction), ..Self::nowhere(transaction.partitioning()) }
    }

    pub fn nowhere(partitioning: Arc<dyn Partitioning>) -> Self {
        Self { partitioning, selection: None, transaction: None }
    }
}

/// Stops a conversion on another thread when the load that started it is dropped.
struct StopOnDrop(Arc<AtomicBool>);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

impl Loader {
    pub(super) async fn convert_source(
        &self,
        recipe: &Arc<Recipe>,
        source: &Uri,
        body: Body<'_>,
        lookups: &Lookups,
        destination: Destination<'_>,
    ) -> Result<Converted> {
        let mut body = if recipe.loads_copies { body } else { body.with_digest() };
        let key = source.below(&recipe.source).unwrap_or(&source.key).to_owned();
        let input = Input { key, path: source.to_string(), modified: body.version.modified };
        let task = Task { recipe: Arc::clone(recipe), input, lookups: Some(lookups), destination };
        let mut conversion = self.convert(task, &mut body).await?;
        let json_lines = std::mem::take(&mut conversion.rejects.json_lines);
        let rejects = (!json_lines.is_empty()).then(|| self.budget.spool.put(json_lines)).transpose()?;
        let mut content = None;
        if conversion.error.is_none() {
            let digest = body.finish().await?;
            // Files with no rows cannot double any, and are all alike.
            if !conversion.outputs.is_empty() {
                content = digest.map(|digest| content_of(recipe, source, digest));
            }
        }
        Ok(Converted { conversion, content, rejects, is_verified: body.is_verified()? })
    }

    /// Converts the source that was looked at, and reports on it.
    pub(super) async fn convert_seen(
        &self,
        served: &Served,
        scene: Scene<'_>,
        seen: &Seen,
        body: Body<'_>,
        destination: Destination<'_>,
        deadline: &Deadline,
    ) -> Result<(Converted, Report)> {
        let source = &scene.request.source;
        let report = Report { bytes_read: body.version.size, ..scene.report(Outcome::Loaded) };
        let partitioning = Arc::clone(&destination.partitioning);
        let mut converted =
            deadline.bound(self.convert_source(&served.recipe, source, body, &seen.lookups, destination)).await?;
        if let Some(error) = converted.conversion.error.take() {
            let found = self.find_fix(scene, seen, partitioning, error, deadline.time_to_spare());
            converted.conversion.error = Some(deadline.bound(async { Ok(found.await) }).await?);
        }
        let rejects = converted.rejects.as_ref().map(|_| scene.ledger.rejects_uri(source).to_string());
        let report = converted.conversion.report(scene.recipe, Report { rejects, ..report });
        Ok((converted, report))
    }

    /// Gives a rejection the fix that mends the file, if one is found in `time`.
    async fn find_fix(
        &self,
        scene: Scene<'_>,
        seen: &Seen,
        partitioning: Arc<dyn Partitioning>,
        error: Error,
        time: Duration,
    ) -> Error {
        let source = &scene.request.source;
        let convert = async |trial| {
            let body = Body::of(&*self.store, source, seen.observed.source.version()?.clone());
            let nowhere = Destination::nowhere(Arc::clone(&partitioning));
            let tried = self.convert_source(&Arc::new(trial), source, body, &seen.lookups, nowhere).await;
            tried.map_or_else(Some, |converted| converted.conversion.error)
        };
        let fix = tokio::time::timeout(time, find_fix(scene.recipe, &error, convert)).await;
        error.with_fix(fix.unwrap_or_default())
    }

    /// Reads a source only to tell its content.
    pub(super) async fn digest_source(&self, recipe: &Recipe, source: &Uri, body: Body<'_>) -> Result<String> {
        let digest = body
            .with_digest()
            .finish()
            .await?
            .ok_or_else(|| Error::service("no digest was made, which is a bug in hivedrop"))?;
        Ok(content_of(recipe, source, digest))
    }

    pub(super) async fn rewrite(
        &self,
        recipe: &Recipe,
        table: &dyn CatalogTable,
        record: &LedgerRecord,
        files: &[TableFile],
        transaction: Option<&dyn Transaction>,
    ) -> Result<Rewritten> {
        let stored = observe::stored_columns(table, record, files).await?;
        let own_recipe = Arc::new(recipe.for_own_files(&stored));
        let mut rewritten = Rewritten { files: Vec::new(), columns: Vec::new() };
        for file in files {
            let uri = table.uri(&file.key);
            let task = Task {
                recipe: Arc::clone(&own_recipe),
                // With no folders, so that the key gives no values.
                input: Input { key: String::new(), path: uri.to_string(), modified: file.version.modified },
                lookups: None,
                destination: Destination {
                    transaction,
                    ..Destination::nowhere(Arc::new(OnePartition(file.partition.clone())))
                },
            };
            let conversion = self.convert(task, &mut Body::of(&*self.store, &uri, file.version.clone())).await?;
            if let Some(error) = conversion.error {
                return Err(error.reworded(|cause| {
                    format!("its rows can only be read from its own Parquet, which does not become the table's types exactly: {cause}")
                }));
            }
            rewritten.files.extend(conversion.outputs);
            let earlier = std::mem::replace(&mut rewritten.columns, conversion.columns);
            for (column, earlier) in rewritten.columns.iter_mut().zip(earlier) {
                column.has_values |= earlier.has_values;
            }
        }
        // What each was first read from still tells a later rename.
        for column in &mut rewritten.columns {
            let old = stored.iter().find(|old| old.name == column.name);
            let now = recipe.stored_columns().iter().find(|now| now.name == column.name);
            column.from = old
                .map(|old| old.from.clone())
                .or(now.map(|now| StoredColumn::of(now, false).from))
                .unwrap_or_default();
        }
        Ok(rewritten)
    }

    async fn convert(&self, task: Task<'_>, body: &mut Body<'_>) -> Result<Conversion> {
        let Task { recipe, input, .. } = &task;
        let is_plain = Packing::of(&input.key) == Ok(Packing::Plain)
            && recipe.reading.kind_of(&input.key) == FileKind::Text
            && recipe.query.is_none();
        let is_own_file = task.lookups.is_none();
        let conversion = if (is_plain || is_own_file) && body.version.size <= MAX_INLINE_BYTES {
            self.convert_inline(&task, &body.gather(usize::MAX).await?)
        } else {
            self.convert_streaming(task, body).await?
        };
        // Damage on the way can look like a bad file.
        body.is_verified()?;
        match &conversion.error {
            Some(error) if error.fault != Fault::Data => Err(error.clone()),
            _ => Ok(conversion),
        }
    }

    fn convert_inline(&self, task: &Task, bytes: &[u8]) -> Conversion {
        let sink = task.destination.transaction.map(Transaction::sink);
        let converter = Converter {
            recipe: &task.recipe,
            input: &task.input,
            lookups: &[],
            partitioning: &*task.destination.partitioning,
            selection: task.destination.selection.as_deref(),
            sink: sink.as_deref().map(|sink| sink as &dyn Sink),
            budget: &Budget { threads: 1, ..self.budget.clone() },
            stop: &AtomicBool::new(false),
        };
        if task.recipe.reading.is_parquet { converter.convert(bytes) } else { converter.convert_on_this_thread(bytes) }
    }

    async fn convert_streaming(&self, task: Task<'_>, body: &mut Body<'_>) -> Result<Conversion> {
        let mut turn = self.large_conversion.lock().await;
        if let Some(lookups) = task.lookups
            && turn.stamp != lookups.stamp
        {
            // The old ones are freed first.
            *turn = HeldLookups::default();
            *turn = HeldLookups { files: lookups.fetch(&*self.store).await?, stamp: lookups.stamp.clone() };
        }
        let Task { recipe, input, destination: Destination { partitioning, selection, transaction }, .. } = task;
        let lookups = Arc::clone(&turn.files);
        let budget = self.budget.clone();
        body.use_connections(budget.connections()).await?;
        let (reader, download) = body.reader((budget.memory / 16).min(32 << 20));
        let (sink, upload) = transaction.map(Transaction::streaming_sink).unzip();
        let stop_on_drop = StopOnDrop(Arc::default());
        let stop = Arc::clone(&stop_on_drop.0);
        let converted = tokio::task::spawn_blocking(move || {
            let sink = sink.as_deref().map(|sink| sink as &dyn Sink);
            Converter {
                recipe: &recipe,
                input: &input,
                lookups: &lookups,
                partitioning: &*partitioning,
                selection: selection.as_deref(),
                sink,
                budget: &budget,
                stop: &stop,
            }
            .convert(reader)
        });
        let upload = async {
            match upload {
                Some(upload) => upload.await,
                None => Ok(()),
            }
        };
        futures::try_join!(upload, async {
            download.await;
            Ok(())
        })?;
        converted.await.map_err(|_| Error::service("the conversion crashed, which is a bug in hivedrop"))
    }
}

fn content_of(recipe: &Recipe, source: &Uri, digest: blake3::Hash) -> String {
    let whole = serde_json::json!([digest.to_hex().as_str(), recipe.values_from_key(source)]);
    blake3::hash(whole.to_string().as_bytes()).to_hex().to_string()
}

impl Scene<'_> {
    /// Loading the same version again must not make the table worse unasked.
    pub async fn check_reload(&self, seen: &Seen, reason: Reason, converted: &Converted) -> Result<()> {
        let Seen { record, files, observed, .. } = seen;
        let intent = &self.request.intent;
        let is_asked_for = intent.is_forced() || (reason == Reason::LookupChanged && intent.is_event());
        let is_same_version =
            observed.source.version().is_some_and(|version| observe::are_made_from(record, files, version));
        if is_asked_for || converted.conversion.error.is_some() || !is_same_version {
            return Ok(());
        }
        let mut before = match &record.columns {
            Some(columns) if self.recipe.is_ranked() => columns.clone(),
            _ => observe::stored_columns(self.table, record, files).await?,
        };
        for column in &mut before {
            if let Some(name) = self.recipe.iceberg().and_then(|layout| layout.renamed.get(&column.name)) {
                column.name.clone_from(name);
            }
        }
        check_no_column_is_emptied(&before, &converted.conversion)
    }
}

/// Refuses to put NULLs where the same source gave values `before`, as happens when a header's old name is forgotten.
pub fn check_no_column_is_emptied(before: &[StoredColumn], conversion: &Conversion) -> Result<()> {
    match emptied_column(before, &conversion.columns) {
        Some(column) if !conversion.outputs.is_empty() => Err(Error::usage(format!(
            "loading it again would turn all of this column's values into NULL, so its rows are left as they are; if the header was renamed, \
             give both names in hivedrop.column.{column}.from, as new|old, or else run `hivedrop load --force` to lose the values"
        ))
        .in_column(column)),
        _ => Ok(()),
    }
}

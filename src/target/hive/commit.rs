//! Hive has no commit, so files change one by one: the new are put, then the old deleted.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::registration::{Registrar, Registration};
use crate::{
    error::{Error, Fault, Result},
    partition::Partition,
    store::{Condition, each},
    table::Uri,
    target::{
        change::{Committed, EarlierRows, Removal, TableChange},
        holding::OutputFile,
        naming,
        permit::{self, Permit},
        stage::{Stage, Staged, UploadMemory},
    },
    write::DataFile,
};

/// How often a file may turn out to be another than was last seen.
const MAX_FAILED_CONDITIONS: usize = 4;

pub struct HiveCommit<'a> {
    pub registrar: Registrar<'a>,
    pub memory: &'a UploadMemory,
    pub change: &'a TableChange<'a>,
}

/// A method that takes a permit gives `None` if that has passed to another.
impl HiveCommit<'_> {
    pub async fn prepare(&self) -> Result<Registration> {
        let mut leaving = self.earlier_keys();
        let has_earlier = !leaving.is_empty();
        leaving.extend(self.new_files().map(|(stage, file)| stage.key(&file.partition)));
        let filled: BTreeSet<Partition> = self.new_files().map(|(_, file)| file.partition.clone()).collect();
        let mut plan = self.registrar.plan(Vec::from_iter(filled), &leaving, &self.change.precautions).await?;
        // If Glue refuses, it had better do so while the earlier rows are whole.
        if has_earlier && !self.change.precautions.types_may_differ {
            self.registrar.partitions.create(&plan.missing).await?;
            plan.registered.append(&mut plan.missing);
        }
        Ok(plan)
    }

    pub async fn run(&self, plan: &Registration, permit: &dyn Permit) -> Result<Option<Committed>> {
        self.registrar.partitions.update(&plan.lagging).await?;
        let seen = self.change.remove.holdings.iter();
        let etags: HashMap<&String, &String> = seen.filter_map(|file| Some((&file.key, &file.file()?.etag))).collect();
        let put = async |(stage, file): (&Stage<'_>, &DataFile)| {
            let key = stage.key(&file.partition);
            let etag = self.put(stage, &file.partition, etags.get(&key).copied().cloned(), permit).await?;
            let etag = etag.ok_or_else(|| Error::new(Fault::Changed, "the lease was lost"))?;
            Ok((key.clone(), OutputFile { key, etag: Some(etag), rows: Some(file.rows), commits: None }))
        };
        let outputs = match each(self.new_files(), put).await {
            Err(error) if error.fault == Fault::Changed => return Ok(None),
            written => BTreeMap::from_iter(written?),
        };
        self.registrar.register(plan).await?;

        let earlier = self.earlier_keys();
        let left_over: Vec<&str> =
            earlier.iter().filter(|key| !outputs.contains_key(*key)).map(String::as_str).collect();
        let is_deleted = self.registrar.delete(&left_over, &self.change.precautions, permit).await?;
        Ok(is_deleted.then(|| Committed { outputs, ..Committed::default() }))
    }

    fn new_files(&self) -> impl Iterator<Item = (&Stage<'_>, &DataFile)> {
        self.change.add.iter().flat_map(|addition| addition.files.iter().map(|file| (addition.stage, file)))
    }

    fn earlier_keys(&self) -> BTreeSet<String> {
        let Removal { sources, holdings, .. } = self.change.remove;
        let mut keys: BTreeSet<String> = holdings.iter().map(|file| file.key.clone()).collect();
        for EarlierRows { source, outputs, .. } in sources {
            // Whatever a record says, only its own source's files inside the table are ever deleted.
            let owner = naming::source_hash(source);
            let is_its_own = |key: &String| {
                naming::parse_file_name(key).is_some_and(|(_, hash)| hash == owner)
                    && !key.split('/').any(|part| part == "..")
            };
            keys.extend(outputs.iter().map(|output| output.key.clone()).filter(is_its_own));
        }
        keys
    }

    /// Makes one file visible, in place of the one with the ETag `earlier`.
    async fn put(
        &self,
        stage: &Stage<'_>,
        partition: &Partition,
        earlier: Option<String>,
        permit: &dyn Permit,
    ) -> Result<Option<String>> {
        let store = self.registrar.files.store;
        let uri = stage.uri(partition);
        let etag = match stage.take(partition)? {
            Staged::Whole(blobs) => {
                let (body, _room) = self.memory.join(blobs).await?;
                self.write_over(&uri, earlier, permit, async |condition| store.put(&uri, body.clone(), condition).await)
                    .await?
            }
            Staged::InParts(upload) => {
                let complete = async |condition: Condition<'_>| {
                    store.complete_upload(&uri, &upload.id, &upload.parts, condition).await
                };
                self.write_over(&uri, earlier, permit, complete).await?
            }
        };
        if etag.is_some() {
            stage.mark_published(partition);
        }
        Ok(etag)
    }

    /// Every write names the file that it replaces, so that an attempt which lands late cannot undo a later one.
    async fn write_over(
        &self,
        uri: &Uri,
        mut earlier: Option<String>,
        permit: &dyn Permit,
        write: impl AsyncFn(Condition<'_>) -> Result<String>,
    ) -> Result<Option<String>> {
        for _ in 0..MAX_FAILED_CONDITIONS {
            let condition = earlier.as_deref().map_or(Condition::IfAbsent, Condition::IfMatch);
            match permit::write(permit, || write(condition)).await {
                Err(error) if error.fault == Fault::Changed => {}
                result => return result,
            }
            earlier = self.registrar.files.store.head(uri).await?.map(|version| version.etag);
            // What we saw may be the work of whoever has the permit now.
            if !permit.confirm().await? {
                return Ok(None);
            }
        }
        Err(Error::new(Fault::Busy, "something else keeps writing this source's files"))
    }
}

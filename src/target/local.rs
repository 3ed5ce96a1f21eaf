//! A local folder, laid out as the table would be in S3.

use std::{
    cell::RefCell,
    collections::HashMap,
    fs::{self, OpenOptions},
    io::{self, Write},
    path::{Path, PathBuf},
    rc::Rc,
    sync::Arc,
};

use async_trait::async_trait;
use jiff::Timestamp;
use parking_lot::Mutex;
use tempfile::TempDir;

use super::{
    interface::{Commit, OutputFile, Replacement, Target, Transaction},
    naming,
    partitioning::partitioning,
    permit::Permit,
};
use crate::{
    error::{Error, Result},
    partition::{Partition, Partitioning},
    table::{Recipe, Uri},
    write::Sink,
};

pub struct LocalFolder<'a> {
    recipe: &'a Recipe,
    root: PathBuf,
    /// The keys of the files of earlier conversions, by their source's hash.
    earlier: Rc<RefCell<HashMap<String, Vec<String>>>>,
}

impl<'a> LocalFolder<'a> {
    pub fn open(recipe: &'a Recipe, root: &Path) -> Result<Self> {
        fs::create_dir_all(root).map_err(cannot_write(root))?;
        let mut earlier = HashMap::new();
        find_outputs(root, "", &mut earlier);
        Ok(Self { recipe, root: root.to_owned(), earlier: Rc::new(earlier.into()) })
    }

    /// The same folder, for a table that has gained columns.
    pub fn with_recipe<'b>(&self, recipe: &'b Recipe) -> LocalFolder<'b> {
        LocalFolder { recipe, root: self.root.clone(), earlier: Rc::clone(&self.earlier) }
    }

    /// Names a file by its way from this folder: the same however its path is typed, and after both move together.
    pub fn identify(&self, file: &Path) -> Uri {
        // A pipe has no canonical path.
        let [root, file] = [&self.root, file].map(|path| path.canonicalize().unwrap_or_else(|_| path.to_owned()));
        let shared = root.components().zip(file.components()).take_while(|(ours, theirs)| ours == theirs).count();
        let up = root.components().skip(shared).map(|_| "..".into());
        let down = file.components().skip(shared).map(|part| part.as_os_str().to_string_lossy());
        Uri::new("", up.chain(down).collect::<Vec<_>>().join("/"))
    }

    /// The files that any of `sources` has left here. Each is given out once.
    pub fn take_files_of(&self, sources: &[Uri]) -> Vec<OutputFile> {
        let mut earlier = self.earlier.borrow_mut();
        let keys = sources.iter().filter_map(|source| earlier.remove(&naming::source_hash(source))).flatten();
        keys.map(OutputFile::at).collect()
    }

    /// With no lines, the source's rejects are removed. Returns where they are.
    pub fn replace_rejects(&self, source: &Uri, json_lines: &[u8]) -> Result<Option<PathBuf>> {
        let folder = self.root.join(naming::OWN_FOLDER).join("rejects");
        let path = folder.join(format!("{}.jsonl", naming::source_hash(source)));
        if !json_lines.is_empty() {
            fs::create_dir_all(&folder).and_then(|()| fs::write(&path, json_lines)).map_err(cannot_write(&path))?;
            return Ok(Some(path));
        }
        if path.exists() {
            fs::remove_file(&path).map_err(cannot_write(&path))?;
        }
        Ok(None)
    }
}

impl Drop for LocalFolder<'_> {
    fn drop(&mut self) {
        // Succeeds only if nothing is left in it.
        let _ = fs::remove_dir(self.root.join(naming::OWN_FOLDER));
    }
}

impl Target for LocalFolder<'_> {
    fn begin(&self, source: &Uri, modified: Timestamp) -> Result<Box<dyn Transaction + '_>> {
        let own_folder = self.root.join(naming::OWN_FOLDER);
        let folder = fs::create_dir_all(&own_folder).and_then(|()| tempfile::tempdir_in(&own_folder));
        Ok(Box::new(LocalTransaction {
            root: &self.root,
            file_name: naming::file_name(source),
            partitioning: partitioning(self.recipe, source, modified),
            unfinished: Arc::new(Unfinished {
                folder: folder.map_err(cannot_write(&own_folder))?,
                numbers: Mutex::default(),
            }),
        }))
    }
}

struct LocalTransaction<'a> {
    root: &'a Path,
    file_name: String,
    partitioning: Arc<dyn Partitioning>,
    unfinished: Arc<Unfinished>,
}

#[async_trait(?Send)]
impl Transaction for LocalTransaction<'_> {
    fn partitioning(&self) -> Arc<dyn Partitioning> {
        self.partitioning.clone()
    }

    fn key(&self, partition: &Partition) -> String {
        format!("{}{}", partition.name(), self.file_name)
    }

    fn sink(&self) -> Box<dyn Sink + Send> {
        Box::new(Arc::clone(&self.unfinished))
    }

    /// Every folder is made first, so that a name which the disk refuses publishes nothing.
    async fn prepare(&self, replacement: &Replacement<'_>) -> Result<()> {
        for file in replacement.files {
            let folder = self.root.join(file.partition.name());
            fs::create_dir_all(&folder).map_err(cannot_write(&folder))?;
        }
        Ok(())
    }

    async fn commit(&self, replacement: &Replacement<'_>, _: &dyn Permit) -> Result<Commit> {
        let mut written = Vec::new();
        for file in replacement.files {
            let key = self.key(&file.partition);
            let path = self.root.join(&key);
            fs::rename(self.unfinished.path(&file.partition), &path).map_err(cannot_write(&path))?;
            written.push(OutputFile { rows: Some(file.rows), ..OutputFile::at(key) });
        }
        for key in replacement.left_over(&written) {
            let path = self.root.join(key);
            fs::remove_file(&path).map_err(cannot_write(&path))?;
        }
        Ok(Commit::Committed(written))
    }
}

/// Files under names that no reader takes for Parquet. None is kept open, as there may be thousands.
struct Unfinished {
    folder: TempDir,
    numbers: Mutex<HashMap<Partition, usize>>,
}

impl Unfinished {
    fn path(&self, partition: &Partition) -> PathBuf {
        let mut numbers = self.numbers.lock();
        let next = numbers.len();
        self.folder.path().join(format!("{}.tmp", numbers.entry(partition.clone()).or_insert(next)))
    }
}

impl Sink for Arc<Unfinished> {
    fn append(&self, partition: &Partition, bytes: &[u8]) -> Result<()> {
        let path = self.path(partition);
        let file = OpenOptions::new().create(true).append(true).open(&path);
        file.and_then(|mut file| file.write_all(bytes)).map_err(cannot_write(&path))
    }
}

fn cannot_write(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::service(format!("cannot write {}: {error}", path.display()))
}

fn find_outputs(root: &Path, folder: &str, found: &mut HashMap<String, Vec<String>>) {
    for entry in fs::read_dir(root.join(folder)).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.contains('=') && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            find_outputs(root, &format!("{folder}{name}/"), found);
        } else if let Some((_, hash)) = naming::parse_file_name(&name) {
            found.entry(hash.to_owned()).or_default().push(format!("{folder}{name}"));
        }
    }
}

//! A local folder, laid out as the table would be in S3.

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashMap},
    fs::{self, OpenOptions},
    io::{self, Write},
    path::{Path, PathBuf},
};

use parking_lot::Mutex;
use tempfile::TempDir;

use super::naming;
use crate::{
    error::{Error, Result},
    partition::Partition,
    table::Uri,
    write::{DataFile, Sink},
};

pub struct LocalFolder {
    root: PathBuf,
    /// The keys of the files of earlier conversions, by their source's hash.
    earlier: RefCell<HashMap<String, Vec<String>>>,
}

impl LocalFolder {
    pub fn open(root: &Path) -> Result<Self> {
        fs::create_dir_all(root).map_err(cannot_write(root))?;
        let mut earlier = HashMap::new();
        find_outputs(root, "", &mut earlier);
        Ok(Self { root: root.to_owned(), earlier: earlier.into() })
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
    pub fn take_files_of(&self, sources: &[Uri]) -> Vec<String> {
        let mut earlier = self.earlier.borrow_mut();
        sources.iter().filter_map(|source| earlier.remove(&naming::source_hash(source))).flatten().collect()
    }

    pub fn stage(&self) -> Result<Unfinished> {
        let own_folder = self.root.join(naming::OWN_FOLDER);
        let folder = fs::create_dir_all(&own_folder).and_then(|()| tempfile::tempdir_in(&own_folder));
        Ok(Unfinished { folder: folder.map_err(cannot_write(&own_folder))?, numbers: Mutex::default() })
    }

    /// Moves a source's `files` into place, and removes those of the keys `earlier` that they do not replace.
    pub fn commit(&self, source: &Uri, staged: &Unfinished, files: &[DataFile], earlier: Vec<String>) -> Result<()> {
        // Every folder is made first, so that a name which the disk refuses publishes nothing.
        for folder in files.iter().map(|file| self.root.join(file.partition.name())) {
            fs::create_dir_all(&folder).map_err(cannot_write(&folder))?;
        }
        let (name, mut left_over) = (naming::file_name(source), BTreeSet::from_iter(earlier));
        for file in files {
            let key = format!("{}{name}", file.partition.name());
            let path = self.root.join(&key);
            fs::rename(staged.path(&file.partition), &path).map_err(cannot_write(&path))?;
            left_over.remove(&key);
        }
        for path in left_over.iter().map(|key| self.root.join(key)) {
            fs::remove_file(&path).map_err(cannot_write(&path))?;
        }
        Ok(())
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

impl Drop for LocalFolder {
    fn drop(&mut self) {
        // Succeeds only if nothing is left in it.
        let _ = fs::remove_dir(self.root.join(naming::OWN_FOLDER));
    }
}

/// Files under names that no reader takes for Parquet. None is kept open, as there may be thousands.
pub struct Unfinished {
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

impl Sink for Unfinished {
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

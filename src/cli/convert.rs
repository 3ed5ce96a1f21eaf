//! `hivedrop convert`: local files to a local folder, laid out as the table would be in S3.

use std::{
    collections::{HashMap, HashSet},
    fs::{self, OpenOptions},
    io::{self, Write},
    path::{Path, PathBuf},
    sync::atomic::AtomicBool,
};

use clap::Args;
use parking_lot::Mutex;

use super::{
    lookups::LookupChoice,
    options::{Resources, Settings, TableChoice, open_local},
    terminal,
};
use crate::{
    convert::Converter,
    error::{Error, Result},
    load::ledger,
    memory::Budget,
    partition::Partition,
    report::{Audience, Outcome, Report},
    sql::LookupFile,
    table::Recipe,
    target::folders::Folders,
    target::naming,
    write::Sink,
};

/// Convert local files to Parquet under key=value/ folders
#[derive(Args)]
#[command(after_help = "Examples:
  hivedrop convert orders.csv --ddl orders.sql --out lake/orders
  hivedrop convert dt=2024-03-05/*.tsv.gz --table sales.orders --out out --set encoding=cp932

Converting a file again replaces its own rows. A rejected file leaves no Parquet.")]
pub struct Convert {
    /// A file's path stands for its key below the table's source
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The folder that stands for the table's location
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    table: TableChoice,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    lookups: LookupChoice,
    #[command(flatten)]
    resources: Resources,
    /// Print one JSON report per line
    #[arg(long)]
    json: bool,
}

impl Convert {
    pub async fn run(self) -> Result<u8> {
        let recipe = match self.table.recipe(&self.settings).await {
            Err(error) if self.json => {
                let failed = |file: &PathBuf| Report::new(file.display(), None, Outcome::Failed).failing(error.clone());
                self.files.iter().for_each(|file| terminal::tell(&failed(file), Audience::Local, true));
                return Ok(error.fault.exit_status());
            }
            recipe => recipe?,
        };
        let lookups = self.lookups.read(&recipe, &self.table).await?;
        let budget = self.resources.budget();
        let mut earlier = HashMap::new();
        find_outputs(&self.out, &mut earlier);
        let mut status = 0;
        for file in &self.files {
            let report = Report::new(file.display(), Some(recipe.name()), Outcome::Loaded);
            let report = self
                .convert(file, &recipe, &lookups, &budget, &mut earlier, report.clone())
                .unwrap_or_else(|error| report.failing(error));
            terminal::tell(&report, Audience::Local, self.json);
            status = status.max(report.exit_status());
        }
        Ok(status)
    }

    fn convert(
        &self,
        path: &Path,
        recipe: &Recipe,
        lookups: &[LookupFile],
        budget: &Budget,
        earlier: &mut HashMap<String, Vec<PathBuf>>,
        report: Report,
    ) -> Result<Report> {
        let (input, file, size) = open_local(path)?;
        let source = recipe.source.join(&input.key);
        let (file_name, hash) = (naming::file_name(&source), naming::source_hash(&source));
        let own_folder = self.out.join(ledger::FOLDER);
        let folder = fs::create_dir_all(&own_folder)
            .and_then(|()| tempfile::tempdir_in(&own_folder))
            .map_err(blame(&own_folder))?;
        let staging = Staging { folder: folder.path(), numbers: Mutex::default() };
        let bytes = terminal::byte_progress(size).wrap_read(file);
        let conversion = Converter {
            recipe,
            input: &input,
            lookups,
            partitioning: &Folders::new(recipe, &recipe.source.join(&input.key)),
            sink: Some(&staging),
            budget,
            stop: &AtomicBool::new(false),
        }
        .convert(bytes);

        if conversion.error.is_none() {
            let target = |partition: &Partition| self.out.join(partition.name()).join(&file_name);
            // Every folder is made first, so that a name which the disk refuses publishes nothing.
            for output in &conversion.outputs {
                let folder = self.out.join(output.partition.name());
                fs::create_dir_all(&folder).map_err(blame(&folder))?;
            }
            let mut written = HashSet::new();
            for output in &conversion.outputs {
                let target = target(&output.partition);
                fs::rename(staging.path(&output.partition), &target).map_err(blame(&target))?;
                written.insert(target);
            }
            for stale in earlier.remove(&hash).into_iter().flatten().filter(|path| !written.contains(path)) {
                fs::remove_file(&stale).map_err(blame(&stale))?;
            }
        }
        let rejects = own_folder.join("rejects").join(format!("{hash}.jsonl"));
        let has_rejects = !conversion.rejects.json_lines.is_empty();
        if has_rejects {
            fs::create_dir_all(own_folder.join("rejects"))
                .and_then(|()| fs::write(&rejects, &conversion.rejects.json_lines))
                .map_err(blame(&rejects))?;
        } else if rejects.exists() {
            fs::remove_file(&rejects).map_err(blame(&rejects))?;
        }
        drop(folder);
        // Succeeds only if nothing is left in it.
        let _ = fs::remove_dir(&own_folder);
        Ok(Report { rejects: has_rejects.then(|| rejects.display().to_string()), ..conversion.report(recipe, report) })
    }
}

fn blame(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::service(format!("cannot write {}: {error}", path.display()))
}

/// Gathers the files of earlier conversions, by their source's hash.
fn find_outputs(folder: &Path, found: &mut HashMap<String, Vec<PathBuf>>) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.contains('=') && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            find_outputs(&entry.path(), found);
        } else if let Some((_, hash)) = naming::parse_file_name(&name) {
            found.entry(hash.to_owned()).or_default().push(entry.path());
        }
    }
}

/// Unfinished files, under names that no reader takes for Parquet. None is kept open, as there may be thousands.
struct Staging<'a> {
    folder: &'a Path,
    numbers: Mutex<HashMap<Partition, usize>>,
}

impl Staging<'_> {
    fn path(&self, partition: &Partition) -> PathBuf {
        let mut numbers = self.numbers.lock();
        let next = numbers.len();
        self.folder.join(format!("{}.tmp", numbers.entry(partition.clone()).or_insert(next)))
    }
}

impl Sink for Staging<'_> {
    fn append(&self, partition: &Partition, bytes: &[u8]) -> Result<()> {
        let path = self.path(partition);
        OpenOptions::new()
            .create(true)
            .append(true)
            .open(&path)
            .and_then(|mut file| file.write_all(bytes))
            .map_err(blame(&path))
    }
}

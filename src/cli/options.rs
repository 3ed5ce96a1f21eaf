//! Options that several commands share, and the files that they name.

use std::{
    fs::{self, File},
    io::Read,
    path::{Component, Path, PathBuf},
};

use clap::Args;

use crate::{
    aws,
    error::{Error, Result},
    load::{download::Body, routing},
    memory::Budget,
    read::Input,
    sql,
    table::{Definition, Recipe, TableName, Uri, ddl},
};

const MEGABYTES_PER_THREAD: usize = 64;

#[derive(Args, Default)]
pub struct Resources {
    /// Threads to convert with [default: one per processor]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    threads: Option<u16>,
    /// Memory for rows in progress, beyond which they wait on disk [default: 64 per thread]
    #[arg(long, value_name = "MB", value_parser = megabytes)]
    memory: Option<usize>,
}

fn megabytes(text: &str) -> Result<usize, &'static str> {
    let text = text.to_ascii_lowercase();
    let number = text.trim_end_matches(['b', 'i']);
    let (number, unit) = number.strip_suffix('g').map_or((number.trim_end_matches('m'), 1), |number| (number, 1024));
    let size = number.trim().parse::<u32>().ok().map(|number| number as usize * unit);
    size.filter(|size| (8..=1 << 20).contains(size)).ok_or("expected at least 8 megabytes, written like 256 or 2G")
}

impl Resources {
    pub fn budget(&self) -> Budget {
        let threads =
            self.threads.map_or_else(|| std::thread::available_parallelism().map_or(1, usize::from), usize::from);
        Budget::new(threads, self.memory.unwrap_or(MEGABYTES_PER_THREAD * threads) << 20, std::env::temp_dir())
    }
}

#[derive(Args)]
pub struct Settings {
    /// Set a table property, such as hivedrop.encoding=cp932 (the prefix may be left out)
    #[arg(long = "set", value_name = "PROPERTY=VALUE", value_parser = setting)]
    settings: Vec<(String, String)>,
}

fn setting(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected PROPERTY=VALUE")?;
    let is_short = !name.contains('.') || name.starts_with("column.");
    Ok((if is_short { format!("hivedrop.{name}") } else { name.to_owned() }, value.to_owned()))
}

impl Settings {
    pub fn apply(&self, table: &mut Definition) {
        self.settings.iter().for_each(|(name, value)| table.set(name, value));
    }
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct TableChoice {
    /// Athena DDL whose last table is the target; needs no AWS
    #[arg(long, value_name = "FILE")]
    ddl: Option<PathBuf>,
    /// A table in the Glue catalog
    #[arg(long, value_name = "DB.TABLE")]
    table: Option<TableName>,
}

impl TableChoice {
    pub fn is_in_catalog(&self) -> bool {
        self.table.is_some()
    }

    pub async fn recipe(&self, settings: &Settings) -> Result<Recipe> {
        let (mut tables, catalog) = match (&self.table, &self.ddl) {
            (Some(name), _) => {
                let catalog = aws::Glue::new(&aws::config().await);
                (vec![routing::existing_table(&catalog, name).await?], Some(catalog))
            }
            (None, path) => (
                read_ddl(path.as_deref().unwrap_or(Path::new("")))?
                    .into_iter()
                    .map(|statement| statement.table)
                    .collect(),
                None,
            ),
        };
        let mut target = tables.last().cloned().unwrap_or_default();
        if target.format.is_text() && !target.is_served() {
            // A text table stands for a Parquet table that reads it.
            let source = tables.len() - 1;
            let location =
                tables[source].location.get_or_insert("s3://local/source/".into()).trim_end_matches('/').to_owned();
            target = tables[source].parquet_reader(target.name, format!("{location}/parquet/"));
            target.parameters.extend(std::mem::take(&mut tables[source].parameters).into_iter().filter_map(
                |(name, value)| {
                    let is_ours = name.starts_with("hivedrop.") || name == "parquet.compression";
                    if is_ours { Some((name, value)) } else { tables[source].parameters.insert(name, value).and(None) }
                },
            ));
        }
        settings.apply(&mut target);
        let recipe = match catalog {
            Some(catalog) => routing::recipe(&catalog, &target, &tables).await?,
            None => Recipe::new(&target, &tables, crate::sql::tables_named)?,
        };
        sql::check(&recipe).map(|()| recipe)
    }
}

pub fn read_text(path: &Path) -> Result<String> {
    fs::read_to_string(path).map_err(|error| Error::usage(format!("cannot read {}: {error}", path.display())))
}

pub fn read_ddl(path: &Path) -> Result<Vec<ddl::CreateTable>> {
    ddl::parse(&read_text(path)?).map_err(|error| Error::usage(format!("{}: {error}", path.display())))
}

/// A local file, whose path stands for its key below the source, and its size.
pub fn open_local(path: &Path) -> Result<(Input, File, u64)> {
    let unreadable = |error: std::io::Error| Error::usage(format!("cannot be read: {error}"));
    let file = File::open(path).map_err(unreadable)?;
    let metadata = file.metadata().map_err(unreadable)?;
    if metadata.is_dir() {
        return Err(Error::usage("is a folder; name the files in it"));
    }
    let parts = path.components().filter(|part| matches!(part, Component::Normal(_) | Component::ParentDir));
    let key = parts.map(|part| part.as_os_str().to_string_lossy()).collect::<Vec<_>>().join("/");
    let modified = metadata.modified().ok().and_then(|time| jiff::Timestamp::try_from(time).ok()).unwrap_or_default();
    Ok((Input { key, path: path.display().to_string(), modified }, file, metadata.len()))
}

/// Runs `work` on a local file or an S3 object, showing progress. An object's key is taken below `source`.
pub async fn read_anywhere<T: Send + 'static>(
    path: &Path,
    source: &Uri,
    work: impl FnOnce(&Input, &mut (dyn Read + Send)) -> T + Send + 'static,
) -> Result<T> {
    let Some(uri) = path.to_str().and_then(|path| path.parse::<Uri>().ok()) else {
        let (input, file, size) = open_local(path)?;
        return Ok(work(&input, &mut super::terminal::byte_progress(size).wrap_read(file)));
    };
    let store = aws::S3::new(&aws::config().await);
    let body = Body::open(&store, &uri).await?.ok_or_else(|| Error::usage("there is no such object"))?;
    let input = Input {
        key: uri.below(source).unwrap_or(&uri.key).to_owned(),
        path: uri.to_string(),
        modified: body.version.modified,
    };
    let progress = super::terminal::byte_progress(body.version.size);
    let (reader, download) = body.into_reader(8 << 20);
    let worked = tokio::task::spawn_blocking(move || work(&input, &mut progress.wrap_read(reader)));
    futures::join!(download, worked).1.map_err(|error| Error::service(format!("the conversion crashed: {error}")))
}

//! The files that commands are given.

use std::{
    fs::{self, File},
    io::Read,
    path::{Component, Path},
};

use super::terminal;
use crate::{
    aws,
    download::Body,
    error::{Error, Result},
    read::Input,
    table::{Uri, ddl},
};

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
        return Ok(work(&input, &mut terminal::byte_progress(size).wrap_read(file)));
    };
    let store = aws::S3::new(&aws::config().await);
    let mut body = Body::open(&store, &uri).await?.ok_or_else(|| Error::usage("there is no such object"))?;
    let input = Input {
        key: uri.below(source).unwrap_or(&uri.key).to_owned(),
        path: uri.to_string(),
        modified: body.version.modified,
    };
    let progress = terminal::byte_progress(body.version.size);
    let (reader, download) = body.reader(8 << 20);
    let worked = tokio::task::spawn_blocking(move || work(&input, &mut progress.wrap_read(reader)));
    futures::join!(download, worked).1.map_err(|error| Error::service(format!("the conversion crashed: {error}")))
}

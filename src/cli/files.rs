//! The SQL files that commands are given.

use std::{fs, path::Path};

use crate::{
    error::{Error, Result},
    table::ddl,
};

pub fn read_text(path: &Path) -> Result<String> {
    fs::read_to_string(path).map_err(|error| Error::usage(format!("cannot read {}: {error}", path.display())))
}

pub fn read_ddl(path: &Path) -> Result<Vec<ddl::CreateTable>> {
    ddl::parse(&read_text(path)?).map_err(|error| Error::usage(format!("{}: {error}", path.display())))
}

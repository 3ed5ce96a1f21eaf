//! `--lookup`: the files of the tables that a query reads whole.

use std::{io::Read, path::PathBuf, sync::Arc};

use clap::Args;

use super::{inputs::open_local, table_choice::TableChoice};
use crate::{
    error::{Error, Result},
    load::run::lookups::Lookups,
    sql::{LookupFile, check_lookup_size},
    store::aws,
    table::{Lookup, Recipe},
};

#[derive(Args)]
pub struct LookupChoice {
    /// A local file of a table that hivedrop.sql reads; repeat it for more. With --table, the rest are read from S3
    #[arg(long = "lookup", value_name = "TABLE=FILE", value_parser = lookup)]
    lookups: Vec<(String, PathBuf)>,
}

fn lookup(text: &str) -> Result<(String, PathBuf), &'static str> {
    text.split_once('=').map(|(table, file)| (table.to_lowercase(), file.into())).ok_or("expected TABLE=FILE")
}

impl LookupChoice {
    pub async fn read(&self, recipe: &Recipe, table: &TableChoice) -> Result<Arc<[LookupFile]>> {
        let (mut files, mut total) = (Vec::new(), 0);
        for (name, path) in &self.lookups {
            let is_named = |lookup: &&Lookup| lookup.name.table == *name || lookup.name.to_string() == *name;
            let named: Vec<_> = recipe.lookups().iter().filter(is_named).collect();
            let [lookup] = named[..] else {
                return Err(Error::usage(format!("--lookup {name} must name one table that hivedrop.sql reads")));
            };
            let unreadable = |cause: &dyn std::fmt::Display| Error::usage(format!("{}: {cause}", path.display()));
            let (input, mut file, size) = open_local(path).map_err(|error| unreadable(&error))?;
            total += size;
            check_lookup_size(total)?;
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes).map_err(|error| unreadable(&error))?;
            files.push(LookupFile { table: lookup.name.clone(), input, bytes: bytes.into() });
        }
        let is_given = |lookup: &&Lookup| files.iter().any(|file| file.table == lookup.name);
        let rest: Vec<Lookup> = recipe.lookups().iter().filter(|lookup| !is_given(lookup)).cloned().collect();
        if let Some(Lookup { name, .. }) = rest.first() {
            if !table.is_in_catalog() {
                return Err(Error::usage(format!(
                    "hivedrop.sql reads {name}; give its file with --lookup {name}=FILE"
                )));
            }
            let store = aws::S3::new(&aws::config().await);
            files.extend_from_slice(&Lookups::list(&store, &rest).await?.fetch(&store).await?);
        }
        Ok(files.into())
    }
}

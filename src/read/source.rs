//! A source, opened far enough to know which field feeds each column. A zip's members follow one another as one file.

use std::{collections::BTreeSet, io::Read, sync::Arc};

use super::{
    archive::Members,
    batch::{Batches, Job},
    binding::{Binder, Binding, Feed},
    input::Input,
    labels::Mismatch,
    member_names::{MemberNames, in_member},
    single_file::SingleFile,
};
use crate::{
    error::{Error, Result},
    memory::Budget,
    table::{Column, FileKind, Origin, Reading},
};

pub struct Opened<'a> {
    /// Of a zip, its first member.
    file: SingleFile<'a>,
    archive: Option<Archive>,
}

struct Archive {
    first_name: Arc<str>,
    rest: Members,
    input: Input,
    /// How many columns at the end are partition keys.
    keys: usize,
}

impl<'a> Opened<'a> {
    pub fn new(bytes: impl Read + Send + 'a, binder: &Binder, budget: &Budget) -> Result<Self> {
        let key = &binder.input.key;
        if binder.reading.kind_of(key) != FileKind::Zip {
            return Ok(Self { file: SingleFile::open(key, bytes, binder, budget)?, archive: None });
        }
        let mut rest = Members::open(key, bytes, binder.reading, &budget.spool)?;
        let (name, first) = rest.next().expect("an archive that opens has a member");
        let file = SingleFile::open(&name, first, binder, budget).map_err(|error| unopened(error, &name))?;
        let archive = Archive { first_name: name.into(), rest, input: binder.input.clone(), keys: binder.key_count() };
        Ok(Self { file, archive: Some(archive) })
    }

    pub fn binding(&mut self) -> &mut Binding {
        self.file.binding()
    }

    pub fn points_may_group(&self) -> bool {
        matches!(&self.file, SingleFile::Text(text) if text.shape.dialect.points_may_group())
    }

    /// The name of a field of plain bytes that feeds a column, if there is one.
    pub fn binary_field(&self) -> Option<&str> {
        if let SingleFile::Parquet(parquet) = &self.file { parquet.binary_field() } else { None }
    }

    /// `columns` are those of the binding.
    pub fn into_batches(
        mut self,
        columns: &[Column],
        reading: &Reading,
        budget: &Budget,
    ) -> Result<Box<dyn Batches<'a> + 'a>> {
        let used = self.binding().used.clone();
        let current = self.file.into_batches(columns, reading, budget);
        let Some(Archive { first_name, rest, input, keys }) = self.archive else { return current };
        let mut names = MemberNames::default();
        names.push(0, Arc::clone(&first_name));
        let mut columns = columns.to_vec();
        for (index, column) in columns.iter_mut().enumerate() {
            column.is_optional |= used.as_ref().is_some_and(|used| !used.contains(&index));
        }
        Ok(Box::new(MemberBatches {
            current: current.map_err(|error| in_member(error, &first_name))?,
            name: first_name,
            rest,
            names,
            first_key: columns.len() - keys,
            columns,
            used,
            reading: reading.clone(),
            input,
            budget: budget.clone(),
            mismatch: Mismatch::default(),
            lines_before: 0,
            lines_dropped: 0,
        }))
    }
}

fn unopened(error: Error, name: &str) -> Error {
    in_member(error, name)
        .reworded(|cause| format!("{cause}. hivedrop.ignore_keys can leave out a member that holds no rows"))
}

struct MemberBatches<'a> {
    current: Box<dyn Batches<'a> + 'a>,
    name: Arc<str>,
    rest: Members,
    names: MemberNames,
    columns: Vec<Column>,
    first_key: usize,
    used: Option<BTreeSet<usize>>,
    reading: Reading,
    input: Input,
    budget: Budget,
    /// These three are of the members before the current one.
    mismatch: Mismatch,
    lines_before: u64,
    lines_dropped: u64,
}

impl MemberBatches<'_> {
    /// False after the last.
    fn open_next(&mut self) -> Result<bool> {
        let Some((name, bytes)) = self.rest.next() else { return Ok(false) };
        self.mismatch = self.mismatch();
        self.lines_before = self.last_line();
        self.lines_dropped = self.lines_dropped();
        self.name = name.into();
        self.names.push(self.lines_before, Arc::clone(&self.name));

        let Self { columns, reading, budget, name, .. } = &*self;
        let binder = Binder::new(columns, self.first_key, reading, &self.input)?;
        let mut file = SingleFile::open(name, bytes, &binder, budget).map_err(|error| unopened(error, name))?;
        let binding = file.binding();
        for (feed, _) in
            binding.feeds.iter_mut().zip(columns).filter(|(_, column)| column.origin == Origin::RunningLine)
        {
            *feed = Feed::Line { after: self.lines_before };
        }
        if let Some(used) = &self.used {
            binding.missing.retain(|name| used.iter().any(|index| columns[*index].name == *name));
            binding.keep_only(used, columns);
        }
        self.current = file.into_batches(columns, reading, budget).map_err(|error| in_member(error, name))?;
        Ok(true)
    }
}

impl<'a> Batches<'a> for MemberBatches<'a> {
    fn next(&mut self) -> Result<Option<Job<'a>>> {
        loop {
            let (name, lines_before) = (Arc::clone(&self.name), self.lines_before);
            if let Some(job) = self.current.next().map_err(|error| in_member(error, &name))? {
                return Ok(Some(Box::new(move |finisher| {
                    let mut batch = job(finisher).map_err(|error| in_member(error, &name))?;
                    batch.found.change_errors(|error| in_member(error, &name));
                    let of_footer = batch.footer.iter_mut().map(|(line, _)| line);
                    batch.lines.iter_mut().flatten().chain(of_footer).for_each(|line| *line += lines_before);
                    Ok(batch)
                })));
            } else if !self.open_next()? {
                return Ok(None);
            }
        }
    }

    fn last_job_bytes(&self) -> usize {
        self.current.last_job_bytes()
    }

    fn mismatch(&self) -> Mismatch {
        let mut mismatch = self.mismatch.clone();
        mismatch.merge(self.current.mismatch());
        mismatch
    }

    fn last_line(&self) -> u64 {
        self.lines_before + self.current.last_line()
    }

    fn member_names(&self) -> MemberNames {
        self.names.clone()
    }

    fn lines_dropped(&self) -> u64 {
        self.lines_dropped + self.current.lines_dropped()
    }
}

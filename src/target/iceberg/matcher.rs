//! Tells which rows some changes remove: from a file's entry where it can, and else from a few of its columns.

use std::{collections::BTreeSet, sync::Arc};

use arrow::{
    array::{ArrayRef, AsArray},
    compute::cast,
    datatypes::DataType,
};
use iceberg::{
    arrow::{arrow_primitive_to_literal, type_to_arrow_type},
    spec::{DataFile, PrimitiveLiteral},
};

use super::{
    change::{Change, Removal},
    deletes::text_bounds,
    manifests::{Entry, Kind},
    scan::Wanted,
};
use crate::{
    error::{Error, Result},
    partition::Partition,
    row_keys,
    table::{IcebergLayout, Origin, Recipe, WriteMode, iceberg::REWRITE_ALL},
    target::{
        interface::{Clearing, Holders, KeyClearing},
        naming,
    },
};

pub enum Verdict<'a> {
    Untouched,
    Whole,
    Search(Test<'a>),
}

#[derive(Clone, Copy)]
pub enum Test<'a> {
    FromSources(&'a BTreeSet<String>),
    NotFromHolders(&'a Holders),
    WithKeys(&'a KeyClearing),
}

pub struct Matcher<'a> {
    layout: &'a IcebergLayout,
    path_column: Wanted,
    /// The path follows them, if rows go by both.
    key_columns: Vec<Wanted>,
    /// The sources whose rows go.
    paths: BTreeSet<String>,
    /// No file older than this is concerned.
    pub since: i64,
    clearing: Option<&'a Clearing>,
}

pub fn wanted(recipe: &Recipe, layout: &IcebergLayout, column: usize) -> Wanted {
    let field = &layout.schema.as_struct().fields()[column];
    let names = layout.imported_names.get(&field.id).cloned().unwrap_or_else(|| vec![field.name.clone()]);
    Wanted { id: field.id, names, ty: Some(recipe.columns[column].ty.arrow()) }
}

pub fn path_column(recipe: &Recipe, layout: &IcebergLayout) -> Wanted {
    let column = recipe.columns.iter().position(|column| column.origin == Origin::Path);
    wanted(recipe, layout, column.expect("an Iceberg table's recipe has one"))
}

/// The path that all of a file's rows have, if its entry shows that. A file's name shows nothing: any writer may use it.
pub fn sole_path<'f>(file: &'f DataFile, path_column: &Wanted) -> Option<&'f str> {
    let (least, greatest) = text_bounds(file, path_column.id)?;
    (least == greatest && file.null_value_counts().get(&path_column.id) == Some(&0)).then_some(least)
}

/// Stands for the partitions of any earlier spec, which cannot be compared with today's.
pub fn partition_under(layout: &IcebergLayout, kind: &Kind, file: &DataFile) -> Result<Partition> {
    if kind.spec.spec_id() == layout.spec.spec_id() { kind.partition_of(file) } else { Ok(Partition::unknown()) }
}

impl<'a> Matcher<'a> {
    /// `None` if the changes remove nothing.
    pub fn of(recipe: &Recipe, layout: &'a IcebergLayout, changes: &'a [Arc<Change>]) -> Option<Self> {
        let key = if let WriteMode::Upsert(upsert) = &recipe.write { &upsert.key[..] } else { &[] };
        let mut matcher = Self {
            layout,
            path_column: path_column(recipe, layout),
            key_columns: key.iter().map(|column| wanted(recipe, layout, *column)).collect(),
            paths: BTreeSet::new(),
            since: i64::MAX,
            clearing: None,
        };
        for change in changes {
            let (source, since) = match &change.removal {
                Removal::Source { source, since } => (Some(source), *since),
                Removal::NothingOf(source) if change.is_in_doubt() => (Some(source), 0),
                Removal::NothingOf(_) => continue,
                Removal::Clearing(clearing) => {
                    matcher.clearing = Some(clearing);
                    if matches!(clearing, Clearing::Keys(keys) if !keys.paths.is_empty()) {
                        matcher.key_columns.push(path_column(recipe, layout));
                    }
                    (None, 0)
                }
            };
            matcher.paths.extend(source.map(ToString::to_string));
            matcher.since = matcher.since.min(since);
        }
        (matcher.since < i64::MAX).then_some(matcher)
    }

    pub fn judge(&self, kind: &Kind, entry: &Entry) -> Result<Verdict<'_>> {
        let file = &entry.file;
        let sole_path = sole_path(file, &self.path_column);
        let whole_if = |goes| if goes { Verdict::Whole } else { Verdict::Untouched };
        let holders = match self.clearing {
            None if entry.file_sequence < self.since => return Ok(Verdict::Untouched),
            None if let Some(path) = sole_path => return Ok(whole_if(self.paths.contains(path))),
            None => {
                let may_hold =
                    |(least, greatest)| self.paths.iter().any(|path| (least..=greatest).contains(&path.as_str()));
                let is_possible = text_bounds(file, self.path_column.id).is_none_or(may_hold);
                return Ok(if is_possible {
                    Verdict::Search(Test::FromSources(&self.paths))
                } else {
                    Verdict::Untouched
                });
            }
            Some(Clearing::Keys(keys)) if !keys.paths.is_empty() || self.may_hold_keys(file, keys)? => {
                return Ok(Verdict::Search(Test::WithKeys(keys)));
            }
            Some(Clearing::Keys(_)) => None,
            Some(clearing) => {
                let partition = partition_under(self.layout, kind, file)?;
                let holders = clearing.holders_of(&partition);
                if holders.is_none() && partition == Partition::unknown() {
                    return Err(Error::usage(format!(
                        "the table has files of an earlier partition spec; {REWRITE_ALL}"
                    )));
                }
                holders
            }
        };
        Ok(match (holders, sole_path) {
            (None, _) => Verdict::Untouched,
            (Some(holders), Some(path)) => whole_if(!holders.contains(&naming::path_hash(path))),
            (Some(holders), None) if holders.is_empty() => Verdict::Whole,
            (Some(holders), None) => Verdict::Search(Test::NotFromHolders(holders)),
        })
    }

    fn may_hold_keys(&self, file: &DataFile, keys: &KeyClearing) -> Result<bool> {
        for (column, extremes) in self.key_columns.iter().zip(&keys.extremes) {
            let Some((field, (lower, upper))) = self
                .layout
                .schema
                .field_by_id(column.id)
                .zip(file.lower_bounds().get(&column.id).zip(file.upper_bounds().get(&column.id)))
            else {
                continue;
            };
            let literals = arrow_primitive_to_literal(
                &cast(extremes, &type_to_arrow_type(&field.field_type)?)?,
                &field.field_type,
            )?;
            let extremes: Vec<PrimitiveLiteral> =
                literals.iter().flatten().filter_map(|literal| literal.as_primitive_literal()).collect();
            // The bounds of a column that has been widened since are of another kind, and do not compare.
            let is_below = |a: &PrimitiveLiteral, b: &PrimitiveLiteral| {
                std::mem::discriminant(a) == std::mem::discriminant(b) && a < b
            };
            if extremes.iter().all(|key| is_below(key, lower.literal()))
                || extremes.iter().all(|key| is_below(upper.literal(), key))
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn columns_for(&self, test: Test) -> &[Wanted] {
        if matches!(test, Test::WithKeys(_)) { &self.key_columns } else { std::slice::from_ref(&self.path_column) }
    }
}

impl Test<'_> {
    /// Whether a file that is listed and was deleted goes, by its name: there is no more to go by, and no row to lose.
    pub fn picks_lost(self, file: &DataFile) -> Option<bool> {
        let (_, hash) = naming::parse_file_name(file.file_path())?;
        let is_among = |paths: &BTreeSet<String>| paths.iter().any(|path| naming::path_hash(path) == hash);
        match self {
            Self::FromSources(paths) => Some(is_among(paths)),
            Self::NotFromHolders(holders) => Some(!holders.contains(hash)),
            Self::WithKeys(clearing) => is_among(&clearing.paths).then_some(true),
        }
    }

    /// Tells `found` of each row that goes, with its key's number if it goes by its key.
    pub fn run(self, columns: &[ArrayRef], found: &mut dyn FnMut(usize, Option<u32>)) -> Result<()> {
        match self {
            Self::FromSources(paths) => {
                rows_by_path(&columns[0], |path| path.is_some_and(|path| paths.contains(path)), |row| found(row, None))
            }
            Self::NotFromHolders(holders) => rows_by_path(
                &columns[0],
                |path| path.is_none_or(|path| !holders.contains(&naming::path_hash(path))),
                |row| found(row, None),
            ),
            Self::WithKeys(KeyClearing { keys, is_cleared, paths, .. }) => {
                let (key_columns, path_column) = columns.split_at(columns.len() - usize::from(!paths.is_empty()));
                let mut goes_by_path = vec![false; columns[0].len()];
                for column in path_column {
                    Self::FromSources(paths)
                        .run(std::slice::from_ref(column), &mut |row, _| goes_by_path[row] = true)?;
                }
                for (row, key) in row_keys::of_rows(key_columns)?.into_iter().enumerate() {
                    let number = key.and_then(|key| keys.number_of(key)).filter(|number| is_cleared[*number]);
                    if number.is_some() || goes_by_path[row] {
                        found(row, number.map(|number| number as u32));
                    }
                }
                Ok(())
            }
        }
    }
}

fn rows_by_path(paths: &ArrayRef, goes: impl Fn(Option<&str>) -> bool, mut found: impl FnMut(usize)) -> Result<()> {
    each_run(paths, |path, rows| {
        if goes(path) {
            rows.for_each(&mut found);
        }
    })
}

/// A source's rows mostly lie together, so each run of one path is looked up once.
pub fn each_run(paths: &ArrayRef, mut visit: impl FnMut(Option<&str>, std::ops::Range<usize>)) -> Result<()> {
    let paths = cast(paths, &DataType::Utf8)?;
    let paths: Vec<Option<&str>> = paths.as_string::<i32>().iter().collect();
    let mut start = 0;
    for run in paths.chunk_by(|a, b| a == b) {
        visit(run[0], start..start + run.len());
        start += run.len();
    }
    Ok(())
}

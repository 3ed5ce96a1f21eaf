//! Decides, once per file, which field or constant feeds each column.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use arrow::array::{ArrayRef, TimestampMicrosecondArray, new_null_array};

use super::{
    input::Input,
    labels::{Mismatch, label},
};
use crate::{
    error::{Error, Fix, Result},
    table::{Column, DatePart, ExtraColumns, Origin, Reading, Spelling, alternatives, key_values, normalise_name},
    values::{Dialect, Field, Gathered, Parser, time},
};

/// A message that lists more names than this is no longer read.
const MAX_NAMES_LISTED: usize = 20;

#[derive(Clone)]
pub enum Feed {
    Field(usize),
    /// One value for the whole file.
    Constant(ArrayRef),
    /// A value from the key, which this field must repeat.
    Confirmed(ArrayRef, usize),
    Derived(DatePart, usize),
    Line,
    Extra,
}

impl Feed {
    pub fn field(&self) -> Option<usize> {
        match self {
            Self::Field(field) | Self::Confirmed(_, field) => Some(*field),
            _ => None,
        }
    }
}

pub struct Binding {
    pub feeds: Vec<Feed>,
    /// The name and position of each field that no column takes.
    pub extras: Vec<(String, usize)>,
    /// The columns that the file lacks.
    pub missing: Vec<String>,
    /// What each field is called in reports.
    labels: Vec<String>,
}

impl Binding {
    /// Whether a column takes `$extra`.
    pub fn rescues_extras(&self) -> bool {
        self.feeds.iter().any(|feed| matches!(feed, Feed::Extra))
    }

    pub fn mismatch(&self) -> Mismatch {
        let ignored = if self.rescues_extras() { &[][..] } else { &self.extras };
        Mismatch {
            ignored: ignored.iter().map(|(_, field)| self.labels[*field].clone()).collect(),
            missing: self.missing.clone(),
        }
    }

    /// Refuses the fields that no column takes, if `reading` says to. `holder` is what has them.
    pub fn check_extras(&self, reading: &Reading, holder: &str) -> Result<()> {
        let mut unwanted = self.mismatch().ignored;
        unwanted.retain(|label| !reading.ignores(label));
        let has = format!("{holder} has {}", list(unwanted.iter().map(String::as_str)));
        match reading.extra_columns {
            _ if unwanted.is_empty() => Ok(()),
            ExtraColumns::Report | ExtraColumns::Ignore | ExtraColumns::Add => Ok(()),
            ExtraColumns::Fail => {
                Err(Error::data(format!("{has}, which the table does not take; add to the table, or ignore"))
                    .with_fix(Fix::new("extra_columns", "ignore")))
            }
            ExtraColumns::MayBeHidden => Err(Error::data(format!(
                "{has}, which the table does not take, or Lake Formation hides from this role; grant the role every column, \
                 and name in hivedrop.ignore_columns any field that is left out on purpose"
            ))),
        }
    }

    /// Roughly the memory that a row takes beyond its own text.
    pub fn overhead_per_row(&self) -> usize {
        let bytes = |feed: &Feed| match feed {
            Feed::Constant(value) => value.to_data().get_slice_memory_size().unwrap_or(0) + 8,
            Feed::Extra => self.extras.iter().map(|(name, _)| name.len() + 8).sum(),
            _ => 8,
        };
        self.feeds.iter().map(bytes).sum()
    }
}

enum Need {
    Known(Feed),
    Named { name: String, from_key: Option<ArrayRef> },
}

/// What the columns need from a file, once its key has given what it can.
pub struct Binder<'a> {
    columns: &'a [Column],
    /// Columns from this index on are partition keys.
    first_key: usize,
    pub reading: &'a Reading,
    needs: Vec<Need>,
}

impl<'a> Binder<'a> {
    pub fn new(columns: &'a [Column], first_key: usize, reading: &'a Reading, input: &Input) -> Result<Self> {
        let key_values = key_values(&input.key, reading);
        let need = |column: &Column| {
            let from_key = |name: &str| {
                let value = key_values.get(&normalise_name(name));
                value.map(|value| constant(value.as_deref(), column, &reading.spelling, "in the key")).transpose()
            };
            let known = |value| Need::Known(Feed::Constant(value));
            Ok(match &column.origin {
                Origin::OwnName => Need::Named { name: column.name.clone(), from_key: from_key(&column.name)? },
                Origin::Header(name) if reading.folder_keys.contains(&normalise_name(name)) => {
                    known(from_key(name)?.ok_or_else(|| not_in_key(column, name))?)
                }
                Origin::Header(name) => Need::Named { name: name.clone(), from_key: None },
                Origin::Key => known(from_key(&column.name)?.ok_or_else(|| not_in_key(column, &column.name))?),
                Origin::Path => known(constant(Some(&input.path), column, &reading.spelling, "the path")?),
                Origin::FileModifiedTime => {
                    let micros = time::wall_clock(input.modified.as_microsecond(), &reading.spelling.timezone);
                    known(Arc::new(TimestampMicrosecondArray::from(vec![micros])))
                }
                Origin::Position(field) => Need::Known(Feed::Field(*field)),
                Origin::Derived(part, of) => Need::Known(Feed::Derived(*part, *of)),
                Origin::Line => Need::Known(Feed::Line),
                Origin::Extra => Need::Known(Feed::Extra),
            })
        };
        Ok(Self { columns, first_key, reading, needs: columns.iter().map(need).collect::<Result<_>>()? })
    }

    /// The names that only a field can give.
    pub fn required_names(&self) -> impl Iterator<Item = &str> {
        self.needs.iter().filter_map(|need| match need {
            Need::Named { name, from_key: None } => Some(name.as_str()),
            _ => None,
        })
    }

    /// The normalised names by which a header is known.
    pub fn header_names(&self) -> HashSet<String> {
        let spellings = |name| [Some(name), occurrence(name).map(|(name, _)| name)];
        self.required_names().flat_map(alternatives).flat_map(spellings).flatten().map(normalise_name).collect()
    }

    /// Whether the column of this normalised name has a `#N`.
    pub fn takes_by_position(&self, name: &str) -> bool {
        self.columns
            .iter()
            .any(|column| matches!(column.origin, Origin::Position(_)) && normalise_name(&column.name) == name)
    }

    /// The last field that a `#N` asks for, counted from 1.
    pub fn last_position(&self) -> Option<usize> {
        let field = |need: &Need| if let Need::Known(feed) = need { feed.field() } else { None };
        self.needs.iter().filter_map(field).max().map(|last| last + 1)
    }

    /// The names of a headerless file's fields: the columns that take one, in order.
    pub fn names_by_position(&self) -> Vec<String> {
        let name = |need: &Need| match need {
            Need::Named { name, from_key: None } => Some(name.clone()),
            Need::Known(Feed::Field(_)) => Some(String::new()),
            _ => None,
        };
        self.needs.iter().filter_map(name).collect()
    }

    /// `names` has one entry per field, empty where the field has no name. `holder` is what has them, for errors.
    pub fn bind(&self, names: &[String], holder: &str) -> Result<Binding> {
        self.bind_names(names, holder, |_| true)
    }

    /// For a record that was chosen as the header, and may really be a row.
    pub fn bind_header(&self, names: &[String]) -> Result<Binding> {
        let required = self
            .columns
            .iter()
            .zip(&self.needs)
            .filter(|(column, need)| !column.is_optional && matches!(need, Need::Named { from_key: None, .. }));
        let required = required.count();
        self.bind_names(names, "the header", |matches| matches >= required.clamp(1, 2))
    }

    /// Given how many columns were found by name, `are_names` tells whether the rest are surely names too.
    fn bind_names(&self, names: &[String], holder: &str, are_names: impl Fn(usize) -> bool) -> Result<Binding> {
        let positions = Positions::of(names);
        let mut feeds = Vec::new();
        let mut lacking = Vec::new();
        let mut matches = 0;
        for (index, (column, need)) in self.columns.iter().zip(&self.needs).enumerate() {
            let feed = match need {
                Need::Known(Feed::Field(field)) if *field >= names.len() => Err(format!("#{}", field + 1)),
                Need::Known(feed) => Ok(feed.clone()),
                Need::Named { name, from_key } => {
                    let field = positions.find(name, column)?;
                    matches += usize::from(field.is_some());
                    match (field, from_key.clone()) {
                        (Some(field), Some(value)) => Ok(Feed::Confirmed(value, field)),
                        (Some(field), None) => Ok(Feed::Field(field)),
                        (None, Some(value)) => Ok(Feed::Constant(value)),
                        (None, None) => Err(name.clone()),
                    }
                }
            };
            feeds.push(feed.unwrap_or_else(|name| {
                lacking.push((index, name));
                Feed::Constant(new_null_array(&column.ty.arrow(), 1))
            }));
        }
        self.check_lacking(&lacking, holder)?;

        let distinct: Vec<String> =
            (0..names.len()).map(|field| positions.distinct_name(&names[field], field)).collect();
        let labels = distinct
            .iter()
            .enumerate()
            .map(|(field, name)| label(name, field, are_names(matches), self.reading))
            .collect();
        let taken: HashSet<usize> = feeds.iter().filter_map(Feed::field).collect();
        let extras = distinct.into_iter().zip(0..).filter(|(_, field)| !taken.contains(field)).collect();
        let missing = lacking.iter().map(|(index, _)| self.columns[*index].name.clone()).collect();
        let binding = Binding { feeds, extras, missing, labels };
        binding.check_extras(self.reading, holder)?;
        Ok(binding)
    }

    /// `lacking` has each column's index, and the name that was looked for.
    fn check_lacking(&self, lacking: &[(usize, String)], holder: &str) -> Result<()> {
        let may_lack = |index: usize| {
            index < self.first_key && (self.reading.allow_missing_columns || self.columns[index].is_optional)
        };
        let needed: Vec<_> = lacking.iter().filter(|(index, _)| !may_lack(*index)).collect();
        let Some((index, _)) = needed.first() else { return Ok(()) };
        let column = &self.columns[*index].name;
        let lacks = format!("{holder} lacks {}", list(needed.iter().map(|(_, name)| name.as_str())));
        let error = if *index >= self.first_key {
            Error::data(format!(
                "{lacks}, and the key has no {column}=… folder; give the partition key a value with a folder, \
                 hivedrop.key_pattern, or hivedrop.column.{column}.from, such as date(some_column)"
            ))
        } else {
            Error::data(format!("{lacks}; if renamed, give both names in hivedrop.column.{column}.from, as new|old, or else fill it with NULLs"))
                .with_fix(Fix::new("missing_columns", "null"))
        };
        Err(error.in_column(column))
    }
}

/// The fields that have each normalised name.
struct Positions(HashMap<String, Vec<usize>>);

impl Positions {
    fn of(names: &[String]) -> Self {
        let mut positions: HashMap<String, Vec<usize>> = HashMap::new();
        for (position, name) in names.iter().enumerate() {
            positions.entry(normalise_name(name)).or_default().push(position);
        }
        Self(positions)
    }

    fn named(&self, name: &str) -> &[usize] {
        self.0.get(&normalise_name(name)).map_or(&[], Vec::as_slice)
    }

    /// The field of the first of the names in `from` that the file has.
    fn find(&self, from: &str, column: &Column) -> Result<Option<usize>> {
        for name in alternatives(from) {
            match self.named(name) {
                [] => {}
                [field] => return Ok(Some(*field)),
                fields => {
                    let message =
                        format!("{name:?} names {} fields; choose one, as {name}#1 or {name}#2", fields.len());
                    let fix = Fix::new(&format!("column.{}.from", column.name), format!("{name}#1"));
                    return Err(Error::data(message).in_column(&column.name).with_fix(fix));
                }
            }
            if let Some(field) = occurrence(name).and_then(|(name, nth)| self.named(name).get(nth - 1)) {
                return Ok(Some(*field));
            }
        }
        Ok(None)
    }

    /// The name as a `from` would give it: `#3` if it is empty, and `CNY#2` if it is repeated.
    fn distinct_name(&self, name: &str, position: usize) -> String {
        match (name.trim(), self.named(name).partition_point(|other| *other <= position)) {
            ("", _) => format!("#{}", position + 1),
            (name, 1) => name.to_owned(),
            (name, nth) => format!("{name}#{nth}"),
        }
    }
}

pub fn list<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let mut names: Vec<String> = names.map(|name| format!("{name:?}")).collect();
    if names.len() > MAX_NAMES_LISTED {
        let more = names.split_off(MAX_NAMES_LISTED).len();
        names.push(format!("and {more} more"));
    }
    names.join(", ")
}

/// `CNY#2` as `CNY` and 2.
fn occurrence(name: &str) -> Option<(&str, usize)> {
    let (name, nth) = name.rsplit_once('#')?;
    Some((name, nth.parse().ok().filter(|nth| *nth > 0)?))
}

fn not_in_key(column: &Column, name: &str) -> Error {
    Error::data(format!(
        "the key gives no {name}; put the file under a {name}=… folder, or name a group in hivedrop.key_pattern"
    ))
    .in_column(&column.name)
}

/// Keys are usually spelt plainly whatever the file's own spellings, so the table's formats come second.
fn constant(text: Option<&str>, column: &Column, spelling: &Spelling, place: &str) -> Result<ArrayRef> {
    let Some(text) = text else { return Ok(new_null_array(&column.ty.arrow(), 1)) };
    let mut cell = Gathered::default();
    cell.push(text, Field::QUOTED);
    let parse = |spelling| Parser::new(spelling, column.format.as_ref()).parse(cell.cells(Dialect::PLAIN), &column.ty);
    let plain = Spelling { timezone: spelling.timezone.clone(), ..Spelling::default() };
    let typed = Some(parse(&plain)).filter(|typed| typed.bad.is_empty()).unwrap_or_else(|| parse(spelling));
    let Some((_, cause)) = typed.bad.first() else { return Ok(typed.array) };
    let (reason, fix) = cause.explain(Some(column), text, spelling);
    Err(Error::data(format!("{place}: {reason}")).in_column(&column.name).with_value(text).with_fix(fix))
}

//! Reads files of any format, and joins their fields by name into the columns of one table.

use std::{collections::HashMap, io::Read};

use arrow::datatypes::DataType;

use super::{
    escapes::Backslashes,
    layout::{self, Top},
    names::{Names, froms},
    profile::Profile,
};
use crate::{
    error::{Error, Result},
    memory::Budget,
    read::{
        archive::Members,
        binding::Binder,
        input::Input,
        json_lines::{JsonLines, Objects},
        member_names::in_member,
        single_file::Unbound,
        text::{Text, TextFile, records::Records},
    },
    table::{Column, ColumnDefinition, Definition, FileKind, Layout, Origin, Reading, Type, normalise_name},
    values::Dialect,
};

const CHUNK_BYTES: usize = 1 << 20;
const CHUNK_RECORDS: usize = 2048;
/// Names of columns whose digits are labels, even when none starts with a zero.
const CODE_NAMES: [&str; 8] = ["zip", "postal", "postcode", "plz", "phone", "郵便", "〒", "電話"];

pub struct Proposal {
    pub table: Definition,
    /// What a person should check.
    pub notes: Vec<Error>,
}

struct SeenField {
    header: String,
    /// Absent in a file with no header.
    from: Option<String>,
    profile: Profile,
    /// The type that Parquet files give it.
    stored: Option<Type>,
    files: usize,
}

pub struct Inference {
    table: Definition,
    reading: Reading,
    budget: Budget,
    fields: Vec<SeenField>,
    by_name: HashMap<String, usize>,
    files: usize,
    /// JSON tells text from numbers, and so does a CSV that quotes some columns only.
    quotes_mark_text: bool,
    is_header_assumed: bool,
    /// The lines above the rows of each file so far, in a table with no header and no `skip_lines` yet.
    title_lines: Option<u64>,
    /// Found to be needed. With them, the files must be read again.
    settings: Vec<(&'static str, String)>,
}

impl Inference {
    /// `table` has no columns yet.
    pub fn new(table: Definition, budget: Budget) -> Result<Self> {
        Ok(Self {
            reading: Reading::of(&table)?,
            table,
            budget,
            fields: Vec::new(),
            by_name: HashMap::new(),
            files: 0,
            quotes_mark_text: false,
            is_header_assumed: false,
            title_lines: None,
            settings: Vec::new(),
        })
    }

    /// Starts afresh if the files so far have shown that the table needs a setting.
    pub fn restart(&self, has_seen_all: bool) -> Result<Option<Self>> {
        let mut table = self.table.clone();
        if has_seen_all && let Some(lines @ 1..) = self.title_lines {
            table.set("hivedrop.skip_lines", &lines.to_string());
        }
        self.settings.iter().for_each(|(name, value)| table.set(&format!("hivedrop.{name}"), value));
        (table != self.table).then(|| Self::new(table, self.budget.clone())).transpose()
    }

    pub fn observe(&mut self, key: &str, bytes: impl Read + Send) -> Result<()> {
        if FileKind::of(key) != FileKind::Zip {
            return self.observe_file(key, bytes);
        }
        for (name, member) in Members::open(key, bytes, &self.reading, &self.budget.spool)? {
            if self.settings.is_empty() {
                self.observe_file(&name, member).map_err(|error| in_member(error, &name))?;
            }
        }
        Ok(())
    }

    fn observe_file(&mut self, name: &str, bytes: impl Read + Send) -> Result<()> {
        self.files += 1;
        match Unbound::open(name, bytes, &self.reading, &self.budget, |_| Ok(()))? {
            Unbound::Text(text) => self.observe_text(*text),
            Unbound::JsonLines(lines) => self.observe_json(*lines),
            Unbound::Parquet(schemas) => {
                let fields = schemas.metadata.schema().fields();
                let names: Vec<String> = fields.iter().map(|field| field.name().clone()).collect();
                for (index, field) in self.enter(&names).into_iter().zip(fields) {
                    let ty = type_holding(field.data_type());
                    let stored = &mut self.fields[index].stored;
                    *stored = Some(match stored.take() {
                        Some(earlier) if ty.widens_to(&earlier) => earlier,
                        Some(earlier) if !earlier.widens_to(&ty) => Type::String,
                        _ => ty,
                    });
                }
                Ok(())
            }
        }
    }

    /// Returns each one's index in `self.fields`.
    fn enter(&mut self, headers: &[String]) -> Vec<usize> {
        let has_header =
            !matches!(self.reading.layout, Layout::Headerless) || headers.iter().any(|header| !header.is_empty());
        let mut enter = |(header, from): (&String, String)| {
            let index = *self.by_name.entry(normalise_name(&from)).or_insert_with(|| {
                let profile = Profile::new(&self.reading.spelling);
                self.fields.push(SeenField {
                    header: header.clone(),
                    from: has_header.then_some(from),
                    profile,
                    stored: None,
                    files: 0,
                });
                self.fields.len() - 1
            });
            self.fields[index].files += 1;
            index
        };
        headers.iter().zip(froms(headers)).map(&mut enter).collect()
    }

    fn declare(&mut self, name: &'static str, value: impl Into<String>) {
        if self.table.parameter(&format!("hivedrop.{name}")).is_none() {
            self.settings.push((name, value.into()));
        }
    }

    /// `skip_lines` would take a row from a file with fewer titles.
    fn agree_on_titles(&mut self, lines: u64) -> Result<()> {
        if *self.title_lines.get_or_insert(lines) == lines {
            return Ok(());
        }
        Err(Error::data(
            "its rows start on another line than those of the files before it; match the titles with --set skip_pattern=REGEX",
        ))
    }

    fn observe_text(&mut self, mut text: Text) -> Result<()> {
        // Whatever the first file has, the others must have too.
        let is_header_settled = self.table.parameter("hivedrop.header").is_some() || self.files > 1;
        let Top { dialect, header, width, title_lines, is_header_assumed } =
            layout::survey(&mut text, &self.reading, is_header_settled)?;
        self.is_header_assumed |= is_header_assumed;
        if header.is_none() {
            self.declare("header", "false");
            if !dialect.is_sheet() {
                self.declare("delimiter", dialect.delimiter);
            }
            if self.settings.is_empty() && self.table.parameter("hivedrop.skip_lines").is_none() {
                self.agree_on_titles(title_lines)?;
            }
        }
        if !self.settings.is_empty() || self.title_lines > Some(0) {
            return Ok(());
        }
        let indices = self.enter(&header.unwrap_or_else(|| vec![String::new(); width]));
        let column = |(position, index): (usize, &usize)| {
            let origin = match &self.fields[*index].from {
                Some(from) if *from != format!("#{}", position + 1) => Origin::Header(from.clone()),
                _ => Origin::Position(position),
            };
            Column { origin, ..Column::plain("", Type::String) }
        };
        let columns: Vec<Column> = indices.iter().enumerate().map(column).collect();
        let input = Input { key: String::new(), path: String::new(), modified: Default::default() };
        text.dialects = vec![dialect];
        let TextFile { mut chunker, shape } =
            text.bind(&Binder::new(&columns, columns.len(), &self.reading, &input)?)?;
        let dialect = shape.dialect;
        let records = Records::new(shape, &columns, &self.reading);
        let mut backslashes = Backslashes::default();
        while let Some(chunk) = chunker.next(dialect, CHUNK_BYTES, CHUNK_RECORDS)? {
            let chunk = records.prepare(chunk);
            backslashes.observe(&chunk);
            let (rows, ..) = records.sort(&chunk);
            for (field, index) in indices.iter().enumerate() {
                self.fields[*index].profile.observe(rows.cells(field), records.spelling());
            }
        }
        self.quotes_mark_text |= indices.iter().any(|index| self.fields[*index].profile.has_unquoted);
        if self.table.parameter("hivedrop.escape").is_none() && !dialect.is_sheet() && backslashes.are_escapes()? {
            self.declare("escape", "\\");
            if dialect.delimiter == '\t' {
                self.declare("quote", "none");
            }
        }
        Ok(())
    }

    fn observe_json(&mut self, JsonLines { keys, mut chunker }: JsonLines) -> Result<()> {
        self.quotes_mark_text = true;
        let indices = self.enter(&keys.names);
        let objects = Objects::new(keys, &Vec::from_iter(0..indices.len()), &self.reading);
        while let Some(chunk) = chunker.next(Dialect::LINES, CHUNK_BYTES, CHUNK_RECORDS)? {
            let rows = objects.rows(&chunk);
            for (field, index) in indices.iter().enumerate() {
                self.fields[*index].profile.observe(rows.cells(field), &self.reading.spelling);
            }
        }
        Ok(())
    }

    /// It has yet to be tried on the files.
    pub fn propose(self) -> Proposal {
        let Self { mut table, fields, .. } = self;
        let mut notes = Vec::new();
        let mut names = Names::default();
        let mut optional = Vec::new();
        for SeenField { header, from, profile, stored, files } in fields {
            let name = names.next(&header);
            let is_code = CODE_NAMES.iter().any(|word| header.to_lowercase().contains(word))
                || (self.quotes_mark_text && !profile.has_bare);
            let (ty, format) = stored.map_or_else(|| profile.choose(is_code), |ty| (ty, None));
            for (setting, value) in [("from", from.filter(|from| normalise_name(from) != name)), ("format", format)] {
                value.inspect(|value| table.set(&format!("hivedrop.column.{name}.{setting}"), value));
            }
            if let (Type::String, Some((cause, ty, value))) = (&ty, profile.doubt) {
                notes.push(
                    Error::data(format!("left as string: {}", cause.reason(&ty, &value)))
                        .in_column(&name)
                        .with_value(value),
                );
            }
            if ty == Type::Timestamp && profile.has_zones && table.parameter("hivedrop.timezone").is_none() {
                notes.push(
                    Error::data(
                        "its times have offsets, and are moved to UTC; for another zone, --set timezone=Asia/Tokyo",
                    )
                    .in_column(&name),
                );
            }
            if files < self.files {
                optional.push(name.clone());
            }
            table.columns.push(ColumnDefinition { name, ty: ty.to_string(), comment: None });
        }
        if !optional.is_empty() {
            table.set("hivedrop.optional", &optional.join("|"));
        }
        if self.is_header_assumed {
            notes.push(Error::data("the first row is taken as the header; if it is data, --set header=false"));
        }
        Proposal { table, notes }
    }
}

fn type_holding(stored: &DataType) -> Type {
    let inner = |field: &arrow::datatypes::FieldRef| type_holding(field.data_type());
    match stored {
        DataType::UInt8 | DataType::UInt16 | DataType::UInt32 => Type::BigInt,
        DataType::UInt64 => Type::Decimal { precision: 20, scale: 0 },
        DataType::BinaryView | DataType::FixedSizeBinary(_) => Type::Binary,
        DataType::List(element) => Type::Array(inner(element).into()),
        DataType::Map(entries, _)
            if let Type::Struct(pair) = inner(entries)
                && let [(_, key), (_, value)] = &pair[..]
                && !key.is_nested() =>
        {
            Type::Map(key.clone().into(), value.clone().into())
        }
        // Athena reads few characters in a field's name.
        DataType::Struct(fields)
            if fields.iter().all(|field| field.name().chars().all(|c| c.is_alphanumeric() || c == '_')) =>
        {
            Type::Struct(fields.iter().map(|field| (field.name().to_lowercase(), inner(field))).collect())
        }
        _ if stored.is_nested() => Type::String,
        _ => Type::stored_as(stored).map_or(Type::String, |ty| ty.unbounded()),
    }
}

//! Finds every key of a file, and takes the keys for its fields.
//!
//! A key inside an object that a column reaches into is known by its path, like `customer.city`. Keys that differ only as a
//! header's names may are one field, unless they are told to stay apart.

use std::collections::BTreeSet;

use hashbrown::HashMap;

use super::sought::Sought;
use crate::{
    error::{Error, Result},
    memory::Budget,
    read::{
        lines::{Cut, LineFormat, Row, is_skipped},
        matching::ExactNames,
        text::{Pace, chunks::Chunker, spans::MAX_FIELDS},
    },
    table::{Reading, Type, normalise_name},
    values::{Cause, Dialect, Shape, field_named, json},
};

/// Longer keys are values, and all of them are held in memory.
const MAX_KEY_BYTES: usize = 1024;

struct Key {
    path: String,
    /// Numbers its normalised name.
    group: usize,
    /// Whether a column takes it whole, and whether one reaches into it.
    is_taken: bool,
    is_entered: bool,
    /// One that is only entered is no field, as long as it holds objects.
    is_field: bool,
    has_object: bool,
    /// That of its column, if it holds a struct.
    struct_type: Option<Type>,
    objects: u64,
}

#[derive(Default)]
pub struct Keys {
    keys: Vec<Key>,
    by_path: HashMap<String, usize>,
    groups: HashMap<String, usize>,
    /// For each group, the last object that had one of its keys, and the key.
    last_seen: Vec<(u64, usize)>,
    pub objects: u64,
    /// Those that one object has in two spellings.
    pub twins: ExactNames,
    /// The paths of the fields that a column's struct lacks.
    pub unknown_fields: BTreeSet<String>,
}

impl Keys {
    pub fn find(mut chunker: Chunker, sought: &Sought, reading: &Reading, budget: &Budget) -> Result<Self> {
        let mut keys = Self::default();
        let mut pace = Pace::new(budget, &[], 0);
        let mut shape = Shape::default();
        while let Some(chunk) = pace.next(&mut chunker, Dialect::LINES)? {
            for record in &chunk.split.records {
                let line = chunk.raw(record);
                if !is_skipped(&line, reading)
                    && let Ok(mut members) = shape.members(&line, &mut |key| keys.number_of(key, sought))
                {
                    keys.objects += 1;
                    let noted = members.try_for_each(|(key, value)| keys.count(key.clone()?, value, false, sought));
                    noted.map_err(|error| error.at_line(chunk.line(record)))?;
                }
            }
        }
        // A null in the place of an object gives a NULL for each name that reaches into it.
        let always_null =
            keys.keys.iter().filter(|key| key.is_entered && !key.has_object && (key.is_taken || !key.is_field));
        for name in always_null.flat_map(|key| sought.names_below(&key.path)).collect::<Vec<_>>() {
            keys.note(name, "null", false, sought)?;
        }
        Ok(keys)
    }

    /// `is_in_taken` tells that a column takes the whole of an object around it, so that it is no extra.
    fn note(&mut self, path: &str, value: &str, is_in_taken: bool, sought: &Sought) -> Result<()> {
        if is_in_taken && !self.by_path.contains_key(path) && !sought.takes(path) && sought.names_below(path).is_empty()
        {
            return Ok(());
        }
        let number = self.number_of(path, sought)?;
        self.count(number, value, is_in_taken, sought)
    }

    fn count(&mut self, number: usize, value: &str, is_in_taken: bool, sought: &Sought) -> Result<()> {
        let key = &mut self.keys[number];
        key.objects += 1;
        key.has_object |= value.starts_with('{');
        key.is_field |= !value.starts_with(['{', 'n']) && !is_in_taken;
        let (is_entered, is_taken) = (key.is_entered, key.is_taken);
        if let Some(ty) = &key.struct_type {
            find_unknown_fields(value, ty, &key.path, &mut self.unknown_fields)?;
        }
        let (object, other) = std::mem::replace(&mut self.last_seen[key.group], (self.objects, number));
        if object == self.objects && other != number {
            self.twins.0.extend([number, other].map(|twin| self.keys[twin].path.clone()));
        }
        if is_entered {
            for (key, value) in json::members(value).unwrap_or_default() {
                self.note(&format!("{}.{key}", self.keys[number].path), value, is_in_taken || is_taken, sought)?;
            }
        }
        Ok(())
    }

    fn number_of(&mut self, path: &str, sought: &Sought) -> Result<usize> {
        if let Some(number) = self.by_path.get(path) {
            return Ok(*number);
        }
        check_limit(self.keys.len(), path)?;
        let group = *self.groups.entry(normalise_name(path)).or_insert(self.last_seen.len());
        self.last_seen.resize(self.groups.len(), (0, 0));
        let (is_taken, is_entered) = (sought.takes(path), !sought.names_below(path).is_empty());
        self.by_path.insert(path.to_owned(), self.keys.len());
        self.keys.push(Key {
            path: path.to_owned(),
            group,
            is_taken,
            is_entered,
            is_field: is_taken || !is_entered,
            has_object: false,
            struct_type: sought.struct_type(path).cloned(),
            objects: 0,
        });
        Ok(self.keys.len() - 1)
    }

    pub fn into_fields(self, exact: &ExactNames) -> Fields {
        let mut fields = Fields::default();
        let mut by_name = HashMap::new();
        for Key { path, is_entered, is_field, struct_type, objects, .. } in self.keys {
            let field = is_field.then(|| *by_name.entry(exact.compared(&path)).or_insert(fields.names.len()));
            if field == Some(fields.names.len()) {
                fields.names.push(path.clone());
                fields.objects.push(0);
                fields.struct_types.push(struct_type);
            }
            field.inspect(|field| fields.objects[*field] += objects);
            fields.by_path.insert(path.clone(), Place { field, entered: is_entered.then_some(path) });
        }
        fields
    }
}

fn check_limit(keys: usize, new: &str) -> Result<()> {
    if keys < MAX_FIELDS && new.len() <= MAX_KEY_BYTES {
        return Ok(());
    }
    Err(Error::data(format!(
        "the JSON passes the limit of {MAX_FIELDS} different keys, each of 1 KiB; nest such keys in one object, and take that as a map or as text"
    )))
}

fn find_unknown_fields(value: &str, ty: &Type, path: &str, found: &mut BTreeSet<String>) -> Result<()> {
    let Some((value, _)) = json::piece(value).ok().filter(|_| ty.is_nested()) else { return Ok(()) };
    match ty {
        Type::Array(element) => {
            let elements = json::elements(&value).unwrap_or_default();
            elements.iter().try_for_each(|value| find_unknown_fields(value, element, path, found))
        }
        Type::Map(_, entry) => {
            let members = json::members(&value).unwrap_or_default();
            members.iter().try_for_each(|(_, value)| find_unknown_fields(value, entry, path, found))
        }
        Type::Struct(fields) => json::members(&value).unwrap_or_default().iter().try_for_each(|(key, value)| {
            match field_named(fields, key).map(|place| &fields[place]) {
                Some((_, ty)) if !ty.is_nested() => Ok(()),
                Some((_, ty)) => find_unknown_fields(value, ty, &format!("{path}.{key}"), found),
                None => check_limit(found.len(), key).map(|()| found.extend([format!("{path}.{key}")])),
            }
        }),
        _ => Ok(()),
    }
}

#[derive(Default)]
pub struct Fields {
    pub names: Vec<String>,
    /// How many objects have each.
    pub objects: Vec<u64>,
    struct_types: Vec<Option<Type>>,
    by_path: HashMap<String, Place>,
}

/// What becomes of a key's value.
struct Place {
    field: Option<usize>,
    /// The key's path, if columns reach into its object.
    entered: Option<String>,
}

impl Fields {
    #[inline]
    fn take(&self, place: Option<&Place>, value: &str, row: &mut Row) -> Result<(), Cause> {
        let Some(Place { field, entered }) = place else { return Ok(()) };
        field.map_or(Ok(()), |field| row.set(field, || json::piece(value)))?;
        entered.as_ref().map_or(Ok(()), |path| self.enter(path, value, row))
    }

    fn enter(&self, path: &str, object: &str, row: &mut Row) -> Result<(), Cause> {
        let members = json::members(object).unwrap_or_default();
        members.iter().try_for_each(|(key, value)| self.take(self.by_path.get(&format!("{path}.{key}")), value, row))
    }
}

impl LineFormat for Fields {
    fn cutter(&self) -> Cut<'_> {
        let mut shape = Shape::default();
        Box::new(move |line, row| {
            let mut members =
                shape.members(line, &mut |key| self.by_path.get(key)).map_err(|_| Cause::NotJsonObject)?;
            members.try_for_each(|(place, value)| self.take(*place, value, row))
        })
    }

    fn has_reported_unknown_fields(&self, field: usize, ty: &Type) -> bool {
        self.struct_types[field].as_ref() == Some(ty)
    }
}

//! Arrays, maps and structs from JSON, PostgreSQL's braces or Hive's separators.
//!
//! Each level only cuts its cells into smaller cells. Those are typed like any column, so they are just as exact.

use std::{collections::HashSet, sync::Arc};

use arrow::{
    array::{Array, AsArray, BooleanArray, ListArray, MapArray, StructArray},
    buffer::{NullBuffer, OffsetBuffer},
    compute::filter,
};

use super::{
    cause::Cause,
    cells::{Cells, Gathered},
    field::Field,
    json::{self, NULL, Piece},
    json_shape::Shape,
    parser::{Parser, Typed},
    show::show,
};
use crate::table::{MAX_NESTING, Type};

impl Parser<'_> {
    pub fn parse(&self, cells: Cells, ty: &Type) -> Typed {
        self.parse_scalar(cells, ty).unwrap_or_else(|| parse(self, cells, ty))
    }
}

pub fn parse(parser: &Parser, cells: Cells, ty: &Type) -> Typed {
    let (child_types, levels): (Vec<&Type>, _) = match ty {
        Type::Map(key, value) => (vec![key, value], 2),
        Type::Struct(fields) => (fields.iter().map(|(_, ty)| ty).collect(), 1),
        Type::Array(element) => (vec![element], 1),
        scalar => return parser.parse(cells, scalar),
    };
    let mut children: Vec<Gathered> = child_types.iter().map(|_| Gathered::default()).collect();
    let mut offsets = vec![0];
    let mut valid = Vec::new();
    let (mut bad, mut shape) = (Vec::new(), Shape::default());
    for (row, field) in cells.iter().enumerate() {
        let value = cells.value(field, parser.spelling);
        let pieces = match value.as_deref() {
            Some(value) => Some(cut(parser, &cells, field, value, ty, &mut shape)),
            None if is_empty_collection(parser, field, ty) => Some(Ok(Vec::new())),
            None => None,
        };
        valid.push(matches!(pieces, Some(Ok(_))));
        match pieces {
            Some(Ok(pieces)) => {
                for ((text, flags), child) in pieces.iter().zip((0..child_types.len()).cycle()) {
                    children[child].push(text, *flags);
                }
            }
            Some(Err(cause)) => bad.push((row as u32, cause)),
            None => {}
        }
        if matches!(ty, Type::Struct(_)) && !valid[row] {
            children.iter_mut().for_each(Gathered::push_null);
        }
        offsets.push(children[0].count() as i32);
    }

    let inner = Parser { depth: parser.depth + levels, ..*parser };
    let children = children.iter().zip(child_types).map(|(child, ty)| inner.parse(child.cells(cells.dialect), ty));
    join(ty, children.collect(), offsets, valid, bad)
}

/// To LazySimpleSerDe, an empty cell is a collection with nothing in it.
fn is_empty_collection(parser: &Parser, field: Field, ty: &Type) -> bool {
    let spelling = parser.spelling;
    spelling.collections.is_some()
        && !spelling.empty_text_is_null
        && !matches!(ty, Type::Struct(_))
        && field.start() == field.end()
        && !field.has(Field::NULL)
}

/// Builds a nested array from its typed parts. A bad part makes its row bad.
pub fn join(ty: &Type, children: Vec<Typed>, offsets: Vec<i32>, valid: Vec<bool>, mut bad: Vec<(u32, Cause)>) -> Typed {
    let mut arrays = Vec::new();
    for typed in children {
        let row_of = |index: u32| offsets.partition_point(|offset| *offset <= index as i32) as u32 - 1;
        bad.extend(typed.bad.into_iter().map(|(index, cause)| (row_of(index), cause)));
        arrays.push(typed.array);
    }
    let (offsets, nulls) = (OffsetBuffer::new(offsets.into()), Some(NullBuffer::from(valid)));
    let array: Arc<dyn Array> = match ty {
        Type::Map(key, value) => Arc::new(map((key, value), arrays, &offsets, nulls, &mut bad)),
        Type::Struct(fields) => Arc::new(StructArray::new(Type::struct_fields(fields), arrays, nulls)),
        _ => {
            let element = arrow::datatypes::Field::new("element", arrays[0].data_type().clone(), true);
            Arc::new(ListArray::new(element.into(), offsets, arrays.remove(0), nulls))
        }
    };
    bad.sort_by_key(|(row, _)| *row);
    bad.dedup_by_key(|(row, _)| *row);
    Typed { array, bad }
}

/// Athena fails a whole query on a map with a NULL or repeated key, so such a cell is bad.
fn map(
    (key, value): (&Type, &Type),
    arrays: Vec<Arc<dyn Array>>,
    offsets: &OffsetBuffer<i32>,
    nulls: Option<NullBuffer>,
    bad: &mut Vec<(u32, Cause)>,
) -> MapArray {
    let keys = &arrays[0];
    let mut lengths = Vec::new();
    for (row, ends) in offsets.windows(2).enumerate() {
        let entries = ends[0] as usize..ends[1] as usize;
        let mut seen = HashSet::new();
        if !entries.clone().all(|index| show(keys, index).is_some_and(|key| seen.insert(key))) {
            bad.push((row as u32, Cause::BadMapKey));
        }
        lengths.push(entries.filter(|index| keys.is_valid(*index)).count());
    }
    let has_key: BooleanArray = (0..keys.len()).map(|index| Some(keys.is_valid(index))).collect();
    let kept = arrays.iter().map(|array| filter(array, &has_key).expect("keys and values are equally many")).collect();
    let entries: Arc<dyn Array> = Arc::new(StructArray::new(Type::map_fields(key, value), kept, None));
    MapArray::new(
        Type::map_entries(key, value),
        OffsetBuffer::from_lengths(lengths),
        entries.as_struct().clone(),
        nulls,
        false,
    )
}

/// An array's elements, a map's keys and values in turn, or a struct's fields in the type's order.
fn cut<'a>(
    parser: &Parser,
    cells: &Cells<'a>,
    field: Field,
    value: &'a str,
    ty: &Type,
    shape: &mut Shape<Option<usize>>,
) -> Result<Vec<Piece<'a>>, Cause> {
    if let Some(collections) = &parser.spelling.collections
        && !field.has(Field::CANONICAL)
        && (collections.declared || !value.starts_with(['[', '{']))
    {
        let separators = collections.separators.get(parser.depth..).unwrap_or_default();
        return if field.has(Field::QUOTED) {
            cut_hive(value, separators, None, ty)
        } else {
            cut_hive(cells.raw(field), separators, cells.dialect.escape.map(char::from), ty)
        };
    }
    if parser.depth == 0 && is_too_deep(value) {
        return Err(Cause::TooDeep);
    }
    match ty {
        Type::Array(_) if value.starts_with('{') => cut_postgres(value).ok_or(Cause::NotNested),
        Type::Array(_) => {
            let elements = json::elements(value)?;
            let mut pieces = Vec::with_capacity(elements.len());
            elements.into_iter().try_for_each(|element| json::piece(element).map(|piece| pieces.push(piece)))?;
            Ok(pieces)
        }
        Type::Struct(fields) => {
            let mut pieces = vec![None; fields.len()];
            for (place, member) in shape.members(value, &mut |key| field_named(fields, key))? {
                match *place {
                    Some(index) if pieces[index].is_none() => pieces[index] = Some(json::piece(member)?),
                    None if parser.drops_unknown_fields => {}
                    _ => return Err(Cause::UnknownField),
                }
            }
            Ok(pieces.into_iter().map(|piece| piece.unwrap_or(NULL)).collect())
        }
        _ => {
            let members = json::members(value)?.into_iter();
            members.flat_map(|(key, member)| [Ok((key, Field::QUOTED)), json::piece(member)]).collect()
        }
    }
}

/// The place of the struct's field that a key names, in any case.
pub fn field_named(fields: &[(String, Type)], key: &str) -> Option<usize> {
    let position = |name: &str| fields.iter().position(|(field, _)| field == name);
    position(key).or_else(|| position(&key.to_lowercase()))
}

fn is_too_deep(json: &str) -> bool {
    if memchr::memchr2_iter(b'[', b'{', json.as_bytes()).nth(MAX_NESTING).is_none() {
        return false;
    }
    let (mut depth, mut in_string, mut is_escaped) = (0_usize, false, false);
    json.bytes().any(|byte| {
        match byte {
            _ if std::mem::take(&mut is_escaped) => {}
            b'\\' => is_escaped = true,
            b'"' => in_string = !in_string,
            b'[' | b'{' if !in_string => depth += 1,
            b']' | b'}' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > MAX_NESTING
    })
}

/// `{a,"b c",NULL,{1,2}}`.
fn cut_postgres(text: &str) -> Option<Vec<Piece<'_>>> {
    let inside = text.strip_prefix('{')?.strip_suffix('}')?;
    if inside.trim().is_empty() {
        return Some(Vec::new());
    }
    let (mut depth, mut in_quotes, mut is_escaped) = (0_i32, false, false);
    let is_separator = |c| {
        match c {
            _ if std::mem::take(&mut is_escaped) => {}
            '\\' => is_escaped = true,
            '"' => in_quotes = !in_quotes,
            '{' | '}' if !in_quotes => depth += if c == '{' { 1 } else { -1 },
            ',' => return !in_quotes && depth == 0,
            _ => {}
        }
        false
    };
    inside.split(is_separator).map(|element| postgres_element(element.trim())).collect()
}

fn postgres_element(element: &str) -> Option<Piece<'_>> {
    let Some(quoted) = element.strip_prefix('"') else {
        let is_list = element.starts_with('{') && element.ends_with('}');
        let is_bare = !element.is_empty() && !element.contains(['"', '\\', '{', '}']);
        return if element.eq_ignore_ascii_case("null") {
            Some(NULL)
        } else {
            (is_list || is_bare).then(|| (element.into(), Field::CANONICAL))
        };
    };
    let mut text = String::new();
    let mut rest = quoted.chars();
    loop {
        match rest.next()? {
            '"' => return rest.next().is_none().then(|| (text.into(), Field::QUOTED)),
            '\\' => text.push(rest.next()?),
            other => text.push(other),
        }
    }
}

/// Cuts before unescaping, so that an escaped separator stays in its piece.
fn cut_hive<'a>(text: &'a str, separators: &[char], escape: Option<char>, ty: &Type) -> Result<Vec<Piece<'a>>, Cause> {
    let cut_at = |text: &'a str, level: usize, most: usize| {
        let separator = *separators.get(level).ok_or(Cause::TooDeep)?;
        let mut is_escaped = false;
        let is_separator = move |c| {
            let was_escaped = std::mem::take(&mut is_escaped);
            is_escaped = !was_escaped && Some(c) == escape;
            !was_escaped && c == separator
        };
        Ok(text.splitn(most, is_separator).collect::<Vec<_>>())
    };
    let mut parts = cut_at(text, 0, usize::MAX)?;
    match ty {
        Type::Struct(fields) if parts.len() != fields.len() => return Err(Cause::NotNested),
        Type::Map(..) => {
            let entries =
                parts.iter().map(|entry| <[&str; 2]>::try_from(cut_at(entry, 1, 2)?).map_err(|_| Cause::NotNested));
            parts = entries.collect::<Result<Vec<_>, _>>()?.concat();
        }
        _ => {}
    }
    Ok(parts.into_iter().map(|part| (part.into(), if escape.is_some() { Field::ESCAPED } else { 0 })).collect())
}

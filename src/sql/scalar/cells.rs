//! Casts from text, which read it as a cell is read.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};

use super::{
    node::{Context, Failure, Node, Outcome, Row},
    ty::Ty,
    value::Value,
};
use crate::{
    error::{Alteration, Error},
    table::{Column, Spelling, Type},
    values::{Cause, Parser, Typed, cast::Caster},
};

/// The column type that reads text for a CAST to `ty`.
pub fn cell_type(ty: &Ty) -> Option<Type> {
    Some(match *ty {
        Ty::Boolean => Type::Boolean,
        Ty::Integer { bits: 8 } => Type::TinyInt,
        Ty::Integer { bits: 16 } => Type::SmallInt,
        Ty::Integer { bits: 32 } => Type::Int,
        Ty::Integer { .. } => Type::BigInt,
        Ty::Real => Type::Float,
        Ty::Double => Type::Double,
        Ty::Decimal { precision, scale } => Type::Decimal { precision, scale },
        _ => return None,
    })
}

struct Reader {
    /// The first that can read a text does.
    types: Vec<Type>,
    spelling: Spelling,
}

impl Reader {
    fn parse(&self, texts: &ArrayRef, ty: &Type) -> Result<Typed, Error> {
        Caster { parser: Parser::new(&self.spelling, None), rounds_floats: false }.convert(texts, ty)
    }

    fn read_one(&self, text: &str) -> Outcome {
        let texts: ArrayRef = Arc::new(StringArray::from(vec![text]));
        let mut first_cause = None;
        for ty in &self.types {
            let typed = self.parse(&texts, ty)?;
            let Some((_, cause)) = typed.bad.first() else { return Ok(Value::read(&typed.array, 0)) };
            first_cause.get_or_insert((ty, *cause));
        }
        first_cause.map_or(Ok(Value::Null), |(ty, cause)| Err(self.explain(cause, ty, text)))
    }

    fn explain(&self, cause: Cause, ty: &Type, text: &str) -> Failure {
        let column = Column::plain("", ty.clone());
        let reason = cause.reason(ty, text);
        let mut candidates = cause.candidates(&column, text, &self.spelling);
        // The type is the query's, and no column's.
        candidates.retain(|candidate| matches!(candidate, Alteration::Set { property, .. } if !property.starts_with("hivedrop.column.")));
        let reason =
            reason.replace("change the column's type", "write TRY_CAST for a NULL").replace("the column", "the type");
        Error::data(reason).with_value(text).with_candidates(candidates).into()
    }

    /// Parsing a whole column at once is many times quicker. NULL where that gave nothing.
    fn read_in_bulk(&self, row: &Row, input: usize) -> Outcome {
        let mut prepared = row.prepared.borrow_mut();
        for ty in &self.types {
            let key = std::ptr::from_ref(ty).addr();
            let position = prepared.iter().position(|(known, _)| *known == key).unwrap_or(prepared.len());
            if position == prepared.len() {
                prepared.push((key, self.parse(&row.inputs[input], ty)?.array));
            }
            let value = Value::read(&prepared[position].1, row.index);
            if !value.is_null() {
                return Ok(value);
            }
        }
        Ok(Value::Null)
    }
}

/// `text` as the first of `types` that can read it. All give values of `ty`.
pub fn read(text: Node, types: Vec<Type>, ty: Ty, context: &Context) -> Node {
    // A CAST rounds decimals, but takes no fraction for an integer.
    let round = context.spelling.round || !matches!(ty, Ty::Integer { .. });
    let reader = Reader { types, spelling: Spelling { round, ..context.spelling.clone() } };
    let Some(input) = text.input else { return text.map(ty, move |text| reader.read_one(text.text())) };
    Node::new(ty, move |row| match reader.read_in_bulk(row, input)? {
        Value::Null => match text.run(row)? {
            Value::Text(text) => reader.read_one(&text),
            _ => Ok(Value::Null),
        },
        value => Ok(value),
    })
}

/// Text where a date or a time is wanted, and either will do.
pub fn read_moment(text: Node, context: &Context) -> Node {
    read(text, vec![Type::Date, Type::Timestamp], Ty::TIMESTAMP, context)
}

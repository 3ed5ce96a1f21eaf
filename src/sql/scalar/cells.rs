//! Casts from text, which read it as a cell is read.

use super::{
    failure::Failure,
    node::{Context, Node},
    scope::{Evaluated, Scope},
    ty::Ty,
    values::{Rows, Values, is_none},
};
use crate::{
    error::{Alteration, Error},
    table::{Column, Spelling, Type},
    values::{Cause, Parser, cast::Caster},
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
    fn read(&self, scope: &mut Scope, ty: &Ty, texts: &Values, rows: &Rows) -> Evaluated {
        let caster = Caster { parser: Parser::new(&self.spelling, None), rounds_floats: false };
        let texts = scope.spread(texts.clone(), &Ty::Text, rows)?;
        let (mut unread, mut choices, mut first_causes) = (rows.clone(), Vec::new(), None);
        for cell_type in &self.types {
            let typed = caster.convert(&texts.to_array(&Ty::Text, &unread)?, cell_type).map_err(Failure::from)?;
            let mut bad = vec![false; rows.len()];
            typed.bad.iter().for_each(|(row, _)| bad[*row as usize] = true);
            let bad = Rows::collect_bool(bad.len(), |row| bad[row]);
            choices.push((&unread & &!&bad, Values::of(&typed.array)?));
            first_causes.get_or_insert(typed.bad);
            unread = bad;
            if is_none(&unread) {
                break;
            }
        }
        for (row, cause) in first_causes.into_iter().flatten().filter(|(row, _)| unread.value(*row as usize)) {
            let text = texts.text(row as usize)?;
            scope.fail(row as usize, || self.explain(cause, &self.types[0], text));
        }
        scope.merge(ty, choices, rows)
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
}

/// `text` as the first of `types` that can read it. All give values of `ty`.
pub fn read(text: Node, types: Vec<Type>, ty: Ty, context: &Context) -> Node {
    // A CAST rounds decimals, but takes no fraction for an integer.
    let round = context.spelling.round || !matches!(ty, Ty::Integer { .. });
    let reader = Reader { types, spelling: Spelling { round, ..context.spelling.clone() } };
    Node::of_columns(vec![text], ty, move |scope, ty, texts, rows| reader.read(scope, ty, &texts[0], rows))
}

/// Text where a date or a time is wanted, and either will do.
pub fn read_moment(text: Node, context: &Context) -> Node {
    read(text, vec![Type::Date, Type::Timestamp], Ty::TIMESTAMP, context)
}

//! DataFusion runs `IN (SELECT …)` and `EXISTS` only as filters. Among a SELECT's columns they become counts.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::{
    ast::{Expr, GroupByExpr, Query, Select, SelectItem, SetExpr, visit_expressions_mut},
    dialect::GenericDialect,
    parser::Parser,
};

pub fn count_instead(select: &mut Select) {
    let _ = visit_expressions_mut(&mut select.projection, |expression| {
        // Left as it is, the expression is refused when it is planned.
        if let Some(Ok(counts)) =
            as_counts(expression).map(|text| Parser::new(&GenericDialect).try_with_sql(&text)?.parse_expr())
        {
            *expression = counts;
        }
        ControlFlow::<()>::Continue(())
    });
}

fn as_counts(expression: &Expr) -> Option<String> {
    match expression {
        Expr::Exists { subquery, negated } => {
            let comparison = if *negated { "=" } else { ">" };
            Some(format!("(({}) {comparison} 0)", count_of(subquery)))
        }
        Expr::InSubquery { expr, subquery, negated } => {
            let found = format!("FROM ({subquery}) AS __found (__value)");
            let is_in = !negated;
            Some(format!(
                "CASE WHEN (SELECT count(*) {found} WHERE __value = ({expr})) > 0 THEN {is_in} \
                 WHEN (SELECT count(*) {found}) = 0 THEN {negated} \
                 WHEN ({expr}) IS NOT NULL AND (SELECT count(*) - count(__value) {found}) = 0 THEN {negated} END"
            ))
        }
        _ => None,
    }
}

/// A query may refer to the outer row only at its top level, so a plain one is counted in place.
fn count_of(query: &Query) -> String {
    let is_plain = |item: &SelectItem| {
        matches!(
            item,
            SelectItem::Wildcard(_)
                | SelectItem::UnnamedExpr(Expr::Value(_) | Expr::Identifier(_) | Expr::CompoundIdentifier(_))
        )
    };
    if let SetExpr::Select(select) = &*query.body
        && let Some(condition) = &select.selection
        && select.projection.iter().all(is_plain)
        && matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty())
        && select.having.is_none()
        && query.with.is_none()
        && query.limit_clause.is_none()
        && query.fetch.is_none()
    {
        let tables: Vec<String> = select.from.iter().map(ToString::to_string).collect();
        return format!("SELECT count(*) FROM {} WHERE {condition}", tables.join(", "));
    }
    format!("SELECT count(*) FROM ({query}) AS __found")
}

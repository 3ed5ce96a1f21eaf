//! DataFusion runs `IN (SELECT …)` and `EXISTS` only as filters. Among a SELECT's columns they become counts.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::{
    ast::{Expr, Select, visit_expressions_mut},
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
            Some(format!("((SELECT count(*) FROM ({subquery}) AS __found) {comparison} 0)"))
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

//! DataFusion runs `IN (SELECT …)` and `EXISTS` rightly only as some whole conditions of a filter. Elsewhere they become counts.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::{
    ast::{
        BinaryOperator, Expr, GroupByExpr, Query, Select, SelectItem, SetExpr, VisitMut, VisitorMut, visit_expressions,
    },
    dialect::GenericDialect,
    parser::Parser,
};

use super::{aggregates, names::check_size, scalar::Refusable};

pub fn count_instead(select: &mut Select) -> Refusable<()> {
    let mut filters = [select.selection.take(), select.having.take()];
    filters.iter_mut().flatten().try_for_each(count_within_conditions)?;
    count_in(select)?;
    [select.selection, select.having] = filters;
    Ok(())
}

fn count_within_conditions(filter: &mut Expr) -> Refusable<()> {
    match filter {
        Expr::Nested(inner) => count_within_conditions(inner),
        Expr::BinaryOp { left, op: BinaryOperator::And, right } => {
            count_within_conditions(left).and_then(|()| count_within_conditions(right))
        }
        Expr::Exists { subquery, .. } if !is_one_group(subquery) => Ok(()),
        // DataFusion's NOT IN loses rows if it is correlated or constant.
        Expr::InSubquery { expr, subquery, negated: false } if !is_one_group(subquery) => count_in(expr),

        _ => count_in(filter),
    }
}

/// Such a query has a row even where it reads none, which DataFusion forgets if it is correlated.
fn is_one_group(query: &Query) -> bool {
    let find_aggregate = |part: &Expr| match part {
        Expr::Function(function) if aggregates::is_leaf(function) => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    };
    query.body.as_select().is_some_and(|select| {
        matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty())
            && (select.having.is_some() || visit_expressions(&select.projection, find_aggregate).is_break())
    })
}

fn count_in(tree: &mut impl VisitMut) -> Refusable<()> {
    tree.visit(&mut Counter { depth: 0 }).break_value().map_or(Ok(()), Err)
}

/// Leaves alone what is inside subqueries, which have had their turn.
struct Counter {
    depth: usize,
}

impl VisitorMut for Counter {
    type Break = String;

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<String> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<String> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<String> {
        // Left as it is, the expression is refused when it is planned.
        if self.depth == 0
            && let Some(Ok(counts)) =
                as_counts(expression).map(|text| Parser::new(&GenericDialect).try_with_sql(&text)?.parse_expr())
        {
            *expression = counts;
            // Each level of nesting triples the query.
            return check_size(expression).map_or_else(ControlFlow::Break, ControlFlow::Continue);
        }
        ControlFlow::Continue(())
    }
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

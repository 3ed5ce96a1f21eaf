//! Respells the parts of a query that DataFusion would answer wrongly or not at all, and refuses the rest of those.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    self, AccessExpr, Expr, SetExpr, SetOperator, SetQuantifier, Statement, VisitMut, VisitorMut,
};

use super::{scalar::Refusable, subqueries, syntax, using, windows};
use crate::table::Lookup;

/// Each key doubles the groupings, of which DataFusion allows 4,096.
const MAX_CUBE_KEYS: usize = 12;

pub fn apply(statement: &mut Statement, lookups: &[Lookup]) -> Refusable<()> {
    statement.visit(&mut Rewriter(lookups)).break_value().map_or(Ok(()), Err)
}

struct Rewriter<'a>(&'a [Lookup]);

impl VisitorMut for Rewriter<'_> {
    type Break = String;

    fn pre_visit_query(&mut self, query: &mut ast::Query) -> ControlFlow<String> {
        if let Some(select) = query.body.as_select() {
            windows::spell_out(&mut query.order_by, &select.named_window);
        }
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut ast::Query) -> ControlFlow<String> {
        if !query.pipe_operators.is_empty() {
            return ControlFlow::Break("|> is not supported".into());
        }
        // DataFusion would pass over it.
        if query.fetch.is_some() {
            return ControlFlow::Break("write LIMIT for FETCH".into());
        }
        let mut parts = vec![&*query.body];
        while let Some(part) = parts.pop() {
            if let SetExpr::SetOperation { left, op, set_quantifier, right } = part {
                if *op != SetOperator::Union && *set_quantifier == SetQuantifier::All {
                    return ControlFlow::Break("EXCEPT ALL and INTERSECT ALL are not supported".into());
                }
                parts.extend([&**left, right]);
            }
        }
        ControlFlow::Continue(())
    }

    fn post_visit_table_factor(&mut self, table: &mut ast::TableFactor) -> ControlFlow<String> {
        use ast::TableFactor::{Derived, NestedJoin, Table};
        match table {
            Table { sample: None, version: None, .. } | Derived { sample: None, .. } | NestedJoin { .. } => {
                ControlFlow::Continue(())
            }
            _ => ControlFlow::Break("FROM takes only tables and subqueries, so no UNNEST or TABLESAMPLE".into()),
        }
    }

    fn post_visit_select(&mut self, select: &mut ast::Select) -> ControlFlow<String> {
        let definitions = std::mem::take(&mut select.named_window);
        windows::spell_out(select, &definitions);
        if let Err(refusal) = subqueries::count_instead(select) {
            return ControlFlow::Break(refusal);
        }
        using::spell_out(select, self.0).map_or(ControlFlow::Break(using::ADVICE.into()), ControlFlow::Continue)
    }

    fn post_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<String> {
        syntax::restore_is_distinct(expression);
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<String> {
        match expression {
            Expr::CompoundFieldAccess { root, access_chain } => separate_column(root, access_chain),
            Expr::Cube(keys) if keys.len() > MAX_CUBE_KEYS => {
                return ControlFlow::Break(format!("CUBE takes at most {MAX_CUBE_KEYS} keys"));
            }
            Expr::BinaryOp { op: using::EQUALS, .. } => return ControlFlow::Break("OVERLAPS is not available".into()),
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

/// In `t.items[1].price`, makes `t.items` one name, and `price` a text that cannot be taken for a column.
fn separate_column(root: &mut Expr, chain: &mut Vec<AccessExpr>) {
    while let Some(AccessExpr::Dot(Expr::Identifier(next))) = chain.first() {
        match root {
            Expr::Identifier(name) => *root = Expr::CompoundIdentifier(vec![name.clone(), next.clone()]),
            Expr::CompoundIdentifier(names) => names.push(next.clone()),
            _ => break,
        }
        chain.remove(0);
    }
    for access in chain {
        if let AccessExpr::Dot(Expr::Identifier(name)) = access {
            *access = AccessExpr::Dot(Expr::value(ast::Value::SingleQuotedString(name.value.clone())));
        }
    }
}

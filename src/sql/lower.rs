//! Turns each scalar expression of a query into a call of one formula. DataFusion is left with the relations.
//!
//! A formula's arguments are the *leaves* of its expression, which only DataFusion can supply: columns, aggregates,
//! window functions, subqueries, and the keys of GROUP BY.

use std::{collections::HashMap, ops::ControlFlow, sync::Arc};

use datafusion::{
    logical_expr::ScalarUDF,
    sql::sqlparser::ast::{
        self, BinaryOperator, Expr, GroupByExpr, JoinConstraint, JoinOperator, OrderByKind, Query, Select, SelectItem,
        SetExpr, TableFactor, TableWithJoins, Visit, Visitor, WindowSpec, WindowType,
    },
};

use super::{
    aggregates,
    formula::Formulas,
    names::check_size,
    scalar::{self, Refusable},
    syntax::{arguments, binary, call, number, without_parentheses},
    using,
};
use crate::report::excerpt;

pub struct Lowering<'a> {
    formulas: &'a Arc<Formulas>,
    /// Equal expressions share a formula, which is how DataFusion sees that they are equal.
    made: HashMap<(Expr, Vec<Expr>), Arc<ScalarUDF>>,

    /// Whether the query being lowered may refer to an outer one's row.
    is_in_subquery: bool,
}

impl<'a> Lowering<'a> {
    /// Returns the functions that the query now calls.
    pub fn apply(query: &mut Query, formulas: &'a Arc<Formulas>) -> Refusable<Vec<Arc<ScalarUDF>>> {
        let mut lowering = Self { formulas, made: HashMap::new(), is_in_subquery: false };
        lowering.query(query)?;
        Ok(lowering.made.into_values().collect())
    }

    fn query(&mut self, query: &mut Query) -> Refusable<()> {
        for named in query.with.iter_mut().flat_map(|with| &mut with.cte_tables) {
            self.query(&mut named.query)?;
        }
        let keys = self.body(&mut query.body)?;
        if let Some(ast::OrderBy { kind: OrderByKind::Expressions(order), .. }) = &mut query.order_by {
            for term in order.iter_mut().filter(|term| number(&term.expr).is_none()) {
                self.lower(&mut term.expr, &keys)?;
                // After DISTINCT, DataFusion finds an expression only by its column's name.
                if let Some(alias) = alias_of(&term.expr, &query.body) {
                    term.expr = Expr::Identifier(alias.clone());
                }
            }
        }
        Ok(())
    }

    /// Returns the keys that it is grouped by.
    fn body(&mut self, body: &mut SetExpr) -> Refusable<Vec<Expr>> {
        match body {
            SetExpr::Select(select) => return self.select(select),
            SetExpr::Query(query) => self.query(query)?,
            SetExpr::SetOperation { left, right, .. } => drop((self.body(left)?, self.body(right)?)),
            SetExpr::Values(values) => {
                for value in values.rows.iter_mut().flat_map(|row| row.iter_mut()) {
                    self.lower(value, &[])?;
                }
            }
            _ => return Err("only SELECT and VALUES give rows".into()),
        }
        Ok(Vec::new())
    }

    fn select(&mut self, select: &mut Select) -> Refusable<Vec<Expr>> {
        let mut joins = select.from.iter().flat_map(|item| &item.joins);
        let may_join_in_where = self.is_in_subquery
            || select.from.len() > 1
            || joins.any(|join| matches!(join.join_operator, JoinOperator::CrossJoin(_)));
        select.from.iter_mut().try_for_each(|item| self.tables(item))?;
        if let Some(condition) = &mut select.selection {
            self.condition(condition, may_join_in_where, &[])?;
        }
        let keys = self.grouping(select)?;
        for item in &mut select.projection {
            if let SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } = item {
                self.lower(expr, &keys)?;
            }
        }
        for condition in [&mut select.having, &mut select.qualify].into_iter().flatten() {
            self.condition(condition, false, &keys)?;
        }
        Ok(keys)
    }

    fn grouping(&mut self, select: &mut Select) -> Refusable<Vec<Expr>> {
        let GroupByExpr::Expressions(groups, _) = &mut select.group_by else {
            return Err("name the keys of GROUP BY".into());
        };
        let mut keys = Vec::new();
        for key in groups.iter_mut().flat_map(|group| match group {
            Expr::GroupingSets(sets) | Expr::Cube(sets) | Expr::Rollup(sets) => sets.iter_mut().flatten().collect(),
            Expr::Tuple(keys) => keys.iter_mut().collect(),
            key => vec![key],
        }) {
            let Some(ordinal) = number(key) else {
                keys.push(without_parentheses(key).clone());
                self.lower(key, &[])?;
                continue;
            };
            let item = ordinal.parse::<usize>().ok().and_then(|ordinal| select.projection.get(ordinal.checked_sub(1)?));
            if let Some(SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. }) = item {
                keys.push(without_parentheses(expr).clone());
            }
        }
        // A constant can be worked out anywhere.
        keys.retain(|key| !leaves(key, &[]).is_empty());
        Ok(keys)
    }

    fn tables(&mut self, item: &mut TableWithJoins) -> Refusable<()> {
        self.table(&mut item.relation)?;
        for join in &mut item.joins {
            self.table(&mut join.relation)?;
            match &mut join.join_operator {
                JoinOperator::Join(on)
                | JoinOperator::Inner(on)
                | JoinOperator::Left(on)
                | JoinOperator::LeftOuter(on)
                | JoinOperator::Right(on)
                | JoinOperator::RightOuter(on)
                | JoinOperator::FullOuter(on)
                | JoinOperator::CrossJoin(on) => {
                    if let JoinConstraint::On(condition) = on {
                        self.condition(condition, true, &[])?;
                    }
                }
                _ => return Err("the joins are INNER, LEFT, RIGHT, FULL and CROSS".into()),
            }
        }
        Ok(())
    }

    fn table(&mut self, table: &mut TableFactor) -> Refusable<()> {
        match table {
            TableFactor::Derived { subquery, .. } => self.query(subquery),
            TableFactor::NestedJoin { table_with_joins, .. } => self.tables(table_with_joins),
            _ => Ok(()),
        }
    }

    /// Keeps apart the terms that DataFusion must see to join by them. The rest stay together, so one can guard another.
    fn condition(&mut self, condition: &mut Expr, may_join: bool, keys: &[Expr]) -> Refusable<()> {
        let (mut visible, mut rest) = (Vec::new(), Vec::new());
        for mut term in terms(condition) {
            match &mut term {
                Expr::Exists { subquery, .. } => self.subquery(subquery)?,
                Expr::InSubquery { expr, subquery, .. } => {
                    self.lower(expr, keys).and_then(|()| self.subquery(subquery))?
                }
                Expr::BinaryOp { left, op: BinaryOperator::Eq | using::EQUALS, right }
                    if may_join && !leaves(left, keys).is_empty() && !leaves(right, keys).is_empty() =>
                {
                    self.lower(left, keys).and_then(|()| self.lower(right, keys))?;
                }
                _ => {
                    rest.push(if let Expr::BinaryOp { op: BinaryOperator::Or, .. } = term {
                        Expr::Nested(term.into())
                    } else {
                        term
                    });
                    continue;
                }
            }
            visible.push(term);
        }
        let and = |left, right| binary(left, BinaryOperator::And, right);
        let mut rest = rest.into_iter().reduce(and);
        rest.iter_mut().try_for_each(|rest| self.lower(rest, keys))?;
        *condition = rest.into_iter().chain(visible).reduce(and).ok_or("a condition is empty")?;
        Ok(())
    }

    fn subquery(&mut self, query: &mut Query) -> Refusable<()> {
        let was_in_subquery = std::mem::replace(&mut self.is_in_subquery, true);
        self.query(query)?;
        self.is_in_subquery = was_in_subquery;
        Ok(())
    }

    fn window(&mut self, window: &mut WindowSpec, keys: &[Expr]) -> Refusable<()> {
        let order = window.order_by.iter_mut().map(|term| &mut term.expr);
        window.partition_by.iter_mut().chain(order).try_for_each(|expression| self.lower(expression, keys))
    }

    fn lower(&mut self, expression: &mut Expr, keys: &[Expr]) -> Refusable<()> {
        let tree = without_parentheses(expression).clone();
        let keys = if keys.contains(&tree) { &[] } else { keys };
        *expression = match tree {
            Expr::Identifier(_) | Expr::CompoundIdentifier(_) => tree,
            Expr::Subquery(mut query) => self.subquery(&mut query).map(|()| Expr::Subquery(query))?,
            Expr::Function(function) if aggregates::is_leaf(&function) => self.aggregate(function, keys)?,
            _ => self.formula(tree, keys)?,
        };
        Ok(())
    }

    fn formula(&mut self, tree: Expr, keys: &[Expr]) -> Refusable<Expr> {
        let mut arguments = leaves(&tree, keys);
        let function = self.made.entry((tree, arguments.clone())).or_insert_with_key(|(tree, leaves)| {
            let (tree, leaves) = (tree.clone(), leaves.clone());
            let text = tree.to_string();
            self.formulas.make(text, move |inputs, context| scalar::compile(&tree, &leaves, inputs, context)).into()
        });
        let name = function.name().to_owned();
        arguments.iter_mut().try_for_each(|leaf| self.lower(leaf, keys))?;
        Ok(call(&name, arguments))
    }

    fn aggregate(&mut self, mut function: ast::Function, keys: &[Expr]) -> Refusable<Expr> {
        let text = function.to_string();
        // A window sees the groups, and an aggregate the rows that are grouped.
        let keys = if function.over.is_some() { keys } else { &[] };
        if let Some(WindowType::WindowSpec(window)) = &mut function.over {
            self.window(window, keys)?;
        }
        function.filter.iter_mut().try_for_each(|filter| self.lower(filter, keys))?;
        let mut arguments: Vec<Expr> = arguments(&function).into_iter().flatten().cloned().collect();
        for (index, argument) in arguments.iter_mut().enumerate() {
            if !aggregates::needs_literal(&function, index) {
                self.lower(argument, keys)?;
            }
        }
        let spelt_out =
            aggregates::spell_out(&function, arguments).map_err(|why| format!("in {}, {why}", excerpt(&text, 100)))?;
        // Its arguments are repeated, so each level of nested subqueries multiplies the query.
        check_size(&spelt_out).map(|()| spelt_out)
    }
}

fn alias_of<'a>(expression: &Expr, body: &'a SetExpr) -> Option<&'a ast::Ident> {
    body.as_select()?.projection.iter().find_map(|item| match item {
        SelectItem::ExprWithAlias { expr: expr @ Expr::Function(_), alias } if expr == expression => Some(alias),
        _ => None,
    })
}

/// The terms that AND joins.
fn terms(condition: &Expr) -> Vec<Expr> {
    match without_parentheses(condition) {
        Expr::BinaryOp { left, op: BinaryOperator::And, right } => {
            let mut found = terms(left);
            found.extend(terms(right));
            found
        }
        term => vec![term.clone()],
    }
}

/// Each leaf once, in order.
pub fn leaves(tree: &Expr, keys: &[Expr]) -> Vec<Expr> {
    let mut finder = LeafFinder { keys, found: Vec::new(), depth_in_leaf: 0 };
    let _ = tree.visit(&mut finder);
    finder.found
}

struct LeafFinder<'a> {
    keys: &'a [Expr],
    found: Vec<Expr>,
    depth_in_leaf: usize,
}

impl Visitor for LeafFinder<'_> {
    type Break = ();

    fn pre_visit_expr(&mut self, expression: &Expr) -> ControlFlow<()> {
        let is_leaf = || match expression {
            Expr::Identifier(_) | Expr::CompoundIdentifier(_) | Expr::Subquery(_) => true,
            Expr::Function(function) if aggregates::is_leaf(function) => true,
            _ => self.keys.contains(expression),
        };
        if self.depth_in_leaf > 0 {
            self.depth_in_leaf += 1;
        } else if is_leaf() {
            self.depth_in_leaf = 1;
            if !self.found.contains(expression) {
                self.found.push(expression.clone());
            }
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
        self.depth_in_leaf = self.depth_in_leaf.saturating_sub(1);
        ControlFlow::Continue(())
    }
}

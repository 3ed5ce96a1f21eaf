//! Spells `JOIN … USING (k)` out as `JOIN … ON`. DataFusion takes `k` from either side, so an outer join would null it.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, ExceptSelectItem, Expr, Ident, JoinConstraint, JoinOperator, Query, Select, SelectItem,
    SelectItemQualifiedWildcardKind, TableFactor, VisitMut, VisitorMut, WildcardAdditionalOptions,
};

use super::syntax::{binary, call};
use crate::table::Lookup;

pub const ADVICE: &str = "write this join with ON, not USING or NATURAL";

/// Stands for the `=` of a USING, until the types of its sides are checked.
pub const EQUALS: BinaryOperator = BinaryOperator::Overlaps;

/// A column that joins have merged.
struct Key {
    name: Ident,
    value: Expr,
    /// The tables that have it.
    holders: Vec<Ident>,
}

/// One table of a FROM clause.
struct Table<'a> {
    name: Ident,
    /// Only a lookup's columns are known here.
    lookup: Option<&'a Lookup>,
}

impl<'a> Table<'a> {
    fn of(factor: &TableFactor, lookups: &'a [Lookup]) -> Option<Self> {
        match factor {
            TableFactor::Table { name, alias, .. } => {
                let own_name = name.0.last()?.as_ident()?;
                let lookup = lookups.iter().find(|lookup| lookup.name.table == own_name.value);
                Some(Self { name: alias.as_ref().map_or(own_name, |alias| &alias.name).clone(), lookup })
            }
            TableFactor::Derived { alias, .. } => Some(Self { name: alias.as_ref()?.name.clone(), lookup: None }),
            _ => None,
        }
    }

    fn has(&self, column: &Ident) -> Option<bool> {
        Some(self.lookup?.columns.all.iter().any(|own| own.name == column.value))
    }
}

fn column_of(table: &Ident, column: &Ident) -> Expr {
    Expr::CompoundIdentifier(vec![table.clone(), column.clone()])
}

/// The key as the tables to the left of a join have it.
fn first_use(name: &Ident, left: &[Option<Table>]) -> Option<Key> {
    let left: Vec<&Table> = left.iter().map(Option::as_ref).collect::<Option<_>>()?;
    let with = |answer| left.iter().filter(|table| table.has(name) == answer).collect::<Vec<_>>();
    let (([holder], _) | ([], [holder])) = (&with(Some(true))[..], &with(None)[..]) else { return None };
    Some(Key { name: name.clone(), value: column_of(&holder.name, name), holders: vec![holder.name.clone()] })
}

/// `None` if the query's own words are needed to say which table is meant.
pub fn spell_out(select: &mut Select, lookups: &[Lookup]) -> Option<()> {
    let (mut from, mut keys, mut tables) = (std::mem::take(&mut select.from), Vec::<Key>::new(), Vec::new());
    for item in &mut from {
        let first = tables.len();
        tables.push(Table::of(&item.relation, lookups));
        for join in &mut item.joins {
            let _ = join.join_operator.visit(&mut Substitute { keys: &keys, depth: 0 });
            let right = Table::of(&join.relation, lookups);
            let (constraint, keeps_right, keeps_both) = match &mut join.join_operator {
                JoinOperator::Join(on)
                | JoinOperator::Inner(on)
                | JoinOperator::Left(on)
                | JoinOperator::LeftOuter(on) => (on, false, false),
                JoinOperator::Right(on) | JoinOperator::RightOuter(on) => (on, true, false),
                JoinOperator::FullOuter(on) => (on, true, true),
                _ => (&mut JoinConstraint::None, false, false),
            };
            if let JoinConstraint::Using(names) = constraint {
                let (right, mut equalities) = (&right.as_ref()?.name, Vec::new());
                for name in names.iter() {
                    let name = name.0.last()?.as_ident()?;
                    let known = keys.iter().position(|key| key.name.value == name.value);
                    let mut key =
                        known.map(|index| keys.remove(index)).or_else(|| first_use(name, &tables[first..]))?;
                    let on_right = column_of(right, name);
                    equalities.push(binary(key.value.clone(), EQUALS, on_right.clone()));
                    if keeps_right {
                        key.value = if keeps_both { call("coalesce", [key.value, on_right]) } else { on_right };
                    }
                    key.holders.push(right.clone());
                    keys.push(key);
                }
                *constraint =
                    JoinConstraint::On(equalities.into_iter().reduce(|a, b| binary(a, BinaryOperator::And, b))?);
            }
            tables.push(right);
        }
    }
    if !keys.is_empty() {
        let items = std::mem::take(&mut select.projection).into_iter().map(|item| selected(item, &keys, &tables));
        select.projection = items.collect::<Option<Vec<_>>>()?.concat();
        let _ = select.visit(&mut Substitute { keys: &keys, depth: 0 });
    }
    select.from = from;
    Some(())
}

/// Keeps a key's name on it, and has `*` give each key once.
fn selected(item: SelectItem, keys: &[Key], tables: &[Option<Table>]) -> Option<Vec<SelectItem>> {
    let named = |name: &Ident| SelectItem::ExprWithAlias { expr: Expr::Identifier(name.clone()), alias: name.clone() };
    let rest_of = |table: &Option<Table>| {
        let table = &table.as_ref()?.name;
        let mut held = keys
            .iter()
            .filter(|key| key.holders.iter().any(|holder| holder.value == table.value))
            .map(|key| key.name.clone());
        let opt_except =
            held.next().map(|first_element| ExceptSelectItem { first_element, additional_elements: held.collect() });
        let table = SelectItemQualifiedWildcardKind::ObjectName(vec![table.clone()].into());
        Some(SelectItem::QualifiedWildcard(table, WildcardAdditionalOptions { opt_except, ..Default::default() }))
    };
    match &item {
        SelectItem::UnnamedExpr(Expr::Identifier(name)) if keys.iter().any(|key| key.name.value == name.value) => {
            Some(vec![named(name)])
        }
        SelectItem::Wildcard(options) if *options == WildcardAdditionalOptions::default() => {
            keys.iter().map(|key| Some(named(&key.name))).chain(tables.iter().map(rest_of)).collect()
        }
        SelectItem::Wildcard(_) => None,
        _ => Some(vec![item]),
    }
}

/// Replaces each key's bare name with its value, outside subqueries.
struct Substitute<'a> {
    keys: &'a [Key],
    depth: usize,
}

impl VisitorMut for Substitute<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<()> {
        if let (0, Expr::Identifier(name)) = (self.depth, &*expression)
            && let Some(key) = self.keys.iter().find(|key| key.name.value == name.value)
        {
            *expression = key.value.clone();
        }
        ControlFlow::Continue(())
    }
}

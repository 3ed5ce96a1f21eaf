//! Finds the tables that a query names, and refuses one that is too large to plan.

use std::{collections::HashMap, ops::ControlFlow};

use datafusion::sql::{
    parser::Statement,
    resolve::resolve_table_references,
    sqlparser::ast::{self, Visit, Visitor},
};

use super::{stack::on_query_stack, syntax};
use crate::error::{Error, Result};

const MAX_DEPTH: usize = 400;
const MAX_SELECTS_AND_TABLES: usize = 200;
const MAX_STEPS: usize = 100_000;

/// A `TableFinder`.
pub fn tables_named(text: &str) -> Result<Vec<(Option<String>, String)>> {
    on_query_stack(|| {
        let select = syntax::parse(text)?;
        check_size(&select).map_err(Error::usage)?;
        let named = resolve_table_references(&Statement::Statement(select.into()), true);
        let (tables, _) = named.map_err(|error| Error::usage(format!("hivedrop.sql must be one SELECT: {error}")))?;
        Ok(tables.iter().map(|table| (table.schema().map(str::to_owned), table.table().to_owned())).collect())
    })
}

pub fn check_size(tree: &impl Visit) -> Result<(), String> {
    tree.visit(&mut Measure::default()).break_value().map_or(Ok(()), Err)
}

#[derive(Clone, Copy, Default)]
struct Size {
    selects_and_tables: usize,
    steps: usize,
}

/// Measures a query as it is planned, with a copy of a WITH query for each use.
#[derive(Default)]
struct Measure {
    depth: usize,
    total: Size,
    /// The total when each of the open queries began.
    starts: Vec<Size>,
    /// The names of the WITH queries, by their addresses.
    names: HashMap<*const ast::Query, String>,
    sizes: HashMap<String, Size>,
}

impl Measure {
    fn add(&mut self, size: Size) -> ControlFlow<String> {
        self.total.selects_and_tables += size.selects_and_tables;
        self.total.steps += size.steps;
        let limit = match self.total {
            _ if self.depth > MAX_DEPTH => format!("{MAX_DEPTH} steps in one expression"),
            Size { selects_and_tables, .. } if selects_and_tables > MAX_SELECTS_AND_TABLES => {
                format!("{MAX_SELECTS_AND_TABLES} SELECTs and tables, counting a WITH query wherever it is used")
            }
            Size { steps, .. } if steps > MAX_STEPS => {
                format!("{MAX_STEPS} steps, counting a WITH query wherever it is used")
            }
            _ => return ControlFlow::Continue(()),
        };
        ControlFlow::Break(format!("hivedrop.sql has more than {limit}"))
    }
}

impl Visitor for Measure {
    type Break = String;

    fn pre_visit_query(&mut self, query: &ast::Query) -> ControlFlow<String> {
        for named in query.with.iter().flat_map(|with| &with.cte_tables) {
            self.names.insert(&raw const *named.query, named.alias.name.value.clone());
        }
        self.starts.push(self.total);
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &ast::Query) -> ControlFlow<String> {
        if let (Some(start), Some(name)) = (self.starts.pop(), self.names.remove(&std::ptr::from_ref(query))) {
            // A name may be given again further in, so the larger counts.
            let size = self.sizes.entry(name).or_default();
            size.selects_and_tables =
                size.selects_and_tables.max(self.total.selects_and_tables - start.selects_and_tables);
            size.steps = size.steps.max(self.total.steps - start.steps);
            self.total = start;
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, _: &ast::Select) -> ControlFlow<String> {
        self.add(Size { selects_and_tables: 1, steps: 0 })
    }

    fn pre_visit_relation(&mut self, name: &ast::ObjectName) -> ControlFlow<String> {
        let named = name.0.last().and_then(|name| self.sizes.get(&name.as_ident()?.value));
        self.add(named.copied().unwrap_or(Size { selects_and_tables: 1, steps: 0 }))
    }

    fn pre_visit_expr(&mut self, _: &ast::Expr) -> ControlFlow<String> {
        self.depth += 1;
        self.add(Size { selects_and_tables: 0, steps: 1 })
    }

    fn post_visit_expr(&mut self, _: &ast::Expr) -> ControlFlow<String> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }
}

//! Finds the tables that a query names, and refuses anything but one SELECT.

use std::ops::ControlFlow;

use datafusion::sql::{
    parser::{DFParser, Statement},
    resolve::resolve_table_references,
    sqlparser::ast,
};

use super::stack::on_query_stack;
use crate::error::{Error, Result};

const MAX_DEPTH: usize = 400;

struct Depth(usize);

impl ast::Visitor for Depth {
    type Break = ();

    fn pre_visit_expr(&mut self, _: &ast::Expr) -> ControlFlow<()> {
        self.0 += 1;
        if self.0 > MAX_DEPTH { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn post_visit_expr(&mut self, _: &ast::Expr) -> ControlFlow<()> {
        self.0 -= 1;
        ControlFlow::Continue(())
    }
}

/// A `TableFinder`.
pub fn tables_named(text: &str) -> Result<Vec<(Option<String>, String)>> {
    let parse = || {
        let unreadable = |error| Error::usage(format!("hivedrop.sql must be one SELECT: {error}"));
        let statements = Vec::from(DFParser::parse_sql(text).map_err(unreadable)?);
        match &statements[..] {
            [select @ Statement::Statement(inner)] if matches!(**inner, ast::Statement::Query(_)) => {
                if ast::Visit::visit(&**inner, &mut Depth(0)).is_break() {
                    return Err(Error::usage(format!("an expression in hivedrop.sql has more than {MAX_DEPTH} steps")));
                }
                let (tables, _) = resolve_table_references(select, true).map_err(unreadable)?;
                Ok(tables.iter().map(|table| (table.schema().map(str::to_owned), table.table().to_owned())).collect())
            }
            _ => Err(Error::usage("hivedrop.sql must be one SELECT")),
        }
    };
    on_query_stack(parse)
}

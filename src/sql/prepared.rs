//! A query made ready for DataFusion, which does not depend on any file's columns.

use datafusion::{
    execution::SessionState,
    sql::sqlparser::ast::{self, Expr, SelectItem, SetExpr, Statement, TableFactor},
};

use super::{
    engine,
    formula::Formulas,
    lower::{Lowering, leaves},
    names::check_size,
    rewrite,
    scalar::{Context, Refusable},
};
use crate::table::{Lookup, Spelling};

pub struct Prepared {
    pub statement: Statement,
    pub session: SessionState,
    /// Names that are surely the file's, which saves planning once to find each.
    pub plain_names: Vec<String>,
}

impl Prepared {
    /// `database` is the one that unqualified tables are in.
    pub fn new(mut statement: Statement, database: &str, lookups: &[Lookup], spelling: Spelling) -> Refusable<Self> {
        rewrite::apply(&mut statement, lookups)?;
        check_size(&statement)?;
        let Statement::Query(select) = &mut statement else { return Err("it is not a SELECT".into()) };
        let plain_names = names_of_the_file(select);
        let formulas = Formulas::new(Context { spelling });
        let functions = Lowering::apply(select, &formulas)?;
        Ok(Self { statement, session: engine::session(database, &formulas, functions), plain_names })
    }
}

/// The names that a query selects, if it reads only one table, which must be the file.
fn names_of_the_file(query: &ast::Query) -> Vec<String> {
    let mut names = Vec::new();
    if let (SetExpr::Select(select), None) = (&*query.body, &query.with)
        && let [ast::TableWithJoins { relation: TableFactor::Table { name, .. }, joins }] = &select.from[..]
        && joins.is_empty()
        && name.to_string() == "source"
    {
        for item in &select.projection {
            let (SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. }) = item else { continue };
            for leaf in leaves(expr, &[]) {
                if let Expr::Identifier(name) = leaf
                    && !names.contains(&name.value)
                {
                    names.push(name.value);
                }
            }
        }
    }
    names
}

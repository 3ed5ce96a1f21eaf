//! `hivedrop.check`: one scalar expression on the table's own columns.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, AsArray},
    datatypes::TimestampMicrosecondType,
};
use datafusion::sql::sqlparser::ast::{Expr, SelectItem, Statement};

use super::{
    lower::leaves,
    names::check_size,
    rewrite,
    scalar::{self, Context, Node, Refusable, Ty},
    stack::on_query_stack,
    syntax,
};
use crate::{
    error::{Error, Result},
    table::{Column, Recipe, Type},
    values::Cause,
};

pub struct Condition {
    node: Node,
    /// The indices of the columns that it names, each with whether it holds instants.
    inputs: Vec<(usize, bool)>,
}

impl Condition {
    /// `None` if the table has none.
    pub fn of(recipe: &Recipe) -> Result<Option<Self>> {
        let Some(text) = &recipe.controls.check else { return Ok(None) };
        let refuse =
            |cause| Error::usage(format!("hivedrop.check must be a condition on the table's columns: {cause}"));
        on_query_stack(|| Self::compile(text, recipe).map(Some).map_err(refuse))
    }

    fn compile(text: &str, recipe: &Recipe) -> Refusable<Self> {
        let tree = parse(text)?;
        let names = leaves(&tree, &[]);
        let (mut inputs, mut nodes) = (Vec::new(), Vec::new());
        for name in &names {
            let is_named = |column: &Column| matches!(name, Expr::Identifier(name) if name.value == column.name);
            let index = recipe.columns.iter().position(is_named).ok_or_else(|| format!("{name} is no column"))?;
            let column = &recipe.columns[index];
            let is_zoned = column.has_instants && column.ty == Type::Timestamp;
            let empty = as_input(&arrow::array::new_empty_array(&column.ty.arrow()), is_zoned);
            let ty = Ty::of(empty.data_type()).ok_or_else(|| format!("{name} has a type that cannot be used"))?;
            nodes.push(Node::of_input(inputs.len(), ty));
            inputs.push((index, is_zoned));
        }
        let node = scalar::compile(&tree, &names, nodes, &Context { spelling: recipe.reading.spelling.clone() })?;
        match &node.ty {
            _ if inputs.is_empty() => Err("it names none".into()),
            Ty::Boolean => Ok(Self { node, inputs }),
            other => Err(format!("its type is {other}")),
        }
    }

    /// The column that a bad row is blamed on.
    pub fn first_column(&self) -> usize {
        self.inputs[0].0
    }

    /// The rows that do not pass. As in SQL, a NULL does.
    pub fn failures(&self, columns: &[ArrayRef]) -> Result<Vec<(u32, Cause)>> {
        let inputs = Vec::from_iter(self.inputs.iter().map(|(index, is_zoned)| as_input(&columns[*index], *is_zoned)));
        let mut failures = Vec::new();
        for piece in self.node.evaluate(&inputs, columns[0].len()) {
            let piece = piece.map_err(|failure| failure.error)?;
            let false_rows = piece.array.as_boolean().iter().zip(0..).filter(|(truth, _)| *truth == Some(false));
            let causes = false_rows.map(|(_, row)| (row, Cause::FailsCheck));
            let causes = causes.chain(piece.failures.iter().map(|(row, _)| (*row, Cause::CheckHasNoValue)));
            failures.extend(causes.map(|(row, cause)| ((piece.first + row) as u32, cause)));
        }
        Ok(failures)
    }
}

fn as_input(column: &ArrayRef, is_zoned: bool) -> ArrayRef {
    if is_zoned {
        Arc::new(column.as_primitive::<TimestampMicrosecondType>().clone().with_timezone("UTC"))
    } else {
        Arc::clone(column)
    }
}

fn parse(text: &str) -> Refusable<Expr> {
    let unreadable = || "it is not one expression".to_owned();
    // The line break ends any comment.
    let mut statement = syntax::parse(&format!("SELECT ({text}\n)")).map_err(|_| unreadable())?;
    check_size(&statement).map_err(|_| "it is too large")?;
    rewrite::apply(&mut statement, &[])?;
    let Statement::Query(query) = &statement else { return Err(unreadable()) };
    match query.body.as_select().map(|select| &select.projection[..]) {
        Some([SelectItem::UnnamedExpr(tree)]) if statement.to_string() == format!("SELECT {tree}") => Ok(tree.clone()),
        _ => Err(unreadable()),
    }
}

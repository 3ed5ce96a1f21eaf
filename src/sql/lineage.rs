//! Carries each row's line in the file through a plan, for as long as rows stay rows.

use std::sync::Arc;

use datafusion::{
    common::{
        Column,
        tree_node::{Transformed, TreeNode, TreeNodeRecursion},
    },
    error::Result as Planned,
    logical_expr::{Expr, Filter, LogicalPlan, Projection, expr::ScalarFunction, expr_rewriter::NamePreserver},
};

use super::{
    formula::{Formula, LineUse},
    watch,
};

/// The hidden column of the arriving file. No name in a query has capitals, so none can reach it.
pub const LINE: &str = "$Line";

pub struct Traced {
    pub plan: LogicalPlan,
    /// Whether the plan checks that joins give each line at most once.
    pub is_guarded: bool,
}

/// If the result's rows have lines, they are its last column.
pub fn trace(plan: LogicalPlan, must_keep_rows: bool) -> Planned<Traced> {
    let mut scans = 0;
    plan.apply_with_subqueries(|node| {
        scans += usize::from(matches!(node, LogicalPlan::TableScan(_)) && line_of(node).is_some());
        Ok(TreeNodeRecursion::Continue)
    })?;
    // A row that one reading of the file drops would still be seen by another.
    let on_failure = if scans == 1 { LineUse::MakesBadRow } else { LineUse::Names };
    let mut tracer = Tracer { on_failure, is_guarded: false };
    let plan = without_bad_rows(tracer.trace(plan, must_keep_rows)?)?;
    let (mut columns, line): (Vec<_>, Vec<_>) =
        plan.schema().columns().into_iter().partition(|column| column.name != LINE);
    columns.extend(line);
    Ok(Traced { plan: project(plan, columns)?, is_guarded: tracer.is_guarded })
}

struct Tracer {
    on_failure: LineUse,
    is_guarded: bool,
}

impl Tracer {
    /// `wants_guard` holds from the top down to the last node that can add or drop rows, where the guard goes.
    fn trace(&mut self, plan: LogicalPlan, wants_guard: bool) -> Planned<LogicalPlan> {
        use LogicalPlan::{Aggregate, Distinct, Filter, Join, Limit, Projection, Sort, SubqueryAlias, Window};
        let keeps_rows = matches!(plan, Projection(_) | SubqueryAlias(_) | Sort(_) | Window(_));
        let (mut has_line, on_failure) = (false, self.on_failure);
        let plan = match plan {
            Projection(_) | SubqueryAlias(_) | Sort(_) | Filter(_) | Join(_) => plan.map_children(|input| {
                // Of a file that is joined to itself, the first is followed.
                let input = if has_line { input } else { self.trace(input, wants_guard && keeps_rows)? };
                has_line |= line_of(&input).is_some();
                Ok(Transformed::yes(input))
            }),
            // What these make of one row depends on the others, so bad rows must be gone.
            Window(_) | Limit(_) | Aggregate(_) => plan.map_children(|input| {
                without_bad_rows(self.trace(input, wants_guard && keeps_rows)?).map(Transformed::yes)
            }),
            Distinct(_) | LogicalPlan::Union(_) => plan.map_children(|input| {
                let input = without_bad_rows(self.trace(input, false)?)?;
                let columns = input.schema().columns().into_iter().filter(|column| column.name != LINE).collect();
                project(input, columns).map(Transformed::yes)
            }),
            _ => return Ok(plan),
        };
        let plan = plan?.data;
        let Some(line) = plan.inputs().into_iter().find_map(line_of) else { return Ok(plan) };
        let plan = match plan {
            Projection(projection) => {
                let expressions =
                    projection.expr.into_iter().map(|expression| give_line(expression, &line, on_failure, false));
                let expressions = expressions.chain([Ok(line.clone().into())]).collect::<Planned<_>>()?;
                Projection(datafusion::logical_expr::Projection::try_new(expressions, projection.input)?)
            }
            _ => {
                let may_join = matches!(plan, Filter(_) | Join(_));
                let line_use = if may_join { on_failure } else { LineUse::Names };
                let names = NamePreserver::new(&plan);
                let given = plan.map_expressions(|expression| {
                    let name = names.save(&expression);
                    Ok(Transformed::yes(name.restore(give_line(expression, &line, line_use, may_join)?)))
                });
                given?.data.recompute_schema()?
            }
        };
        match line_of(&plan) {
            Some(line) if wants_guard && matches!(plan, Filter(_) | Join(_)) => {
                self.is_guarded = true;
                filter(plan, watch::is_good_and_new(line.into()))
            }
            _ => Ok(plan),
        }
    }
}

fn line_of(plan: &LogicalPlan) -> Option<Column> {
    plan.schema().columns().into_iter().find(|column| column.name == LINE)
}

fn filter(plan: LogicalPlan, condition: Expr) -> Planned<LogicalPlan> {
    Filter::try_new(condition, Arc::new(plan)).map(LogicalPlan::Filter)
}

fn project(plan: LogicalPlan, columns: Vec<Column>) -> Planned<LogicalPlan> {
    Projection::try_new(columns.into_iter().map(Expr::Column).collect(), Arc::new(plan)).map(LogicalPlan::Projection)
}

fn without_bad_rows(plan: LogicalPlan) -> Planned<LogicalPlan> {
    match line_of(&plan) {
        Some(line) => filter(plan, watch::is_good(line.into())),
        None => Ok(plan),
    }
}

/// In a condition that `may_join`, a lookup's side of `=` must go on reading only the lookup.
fn give_line(expression: Expr, line: &Column, line_use: LineUse, may_join: bool) -> Planned<Expr> {
    let given = expression.transform_up(|part| {
        if let Expr::ScalarFunction(call) = &part
            && let Some(formula) = call.func.inner().downcast_ref::<Formula>()
            && (!may_join || part.column_refs().iter().any(|column| column.relation == line.relation))
        {
            let arguments = call.args.iter().cloned().chain([line.clone().into()]).collect();
            let with_line = ScalarFunction::new_udf(formula.using_line(line_use).into(), arguments);
            return Ok(Transformed::yes(Expr::ScalarFunction(with_line)));
        }
        Ok(Transformed::no(part))
    });
    Ok(given?.data)
}

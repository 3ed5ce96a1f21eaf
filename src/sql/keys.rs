//! DataFusion tells keys apart by their bytes. In Athena, -0.0 is the same key as 0.0.

use std::sync::Arc;

use datafusion::{
    common::{
        DFSchema, plan_err,
        tree_node::{Transformed, TreeNode},
    },
    error::Result as Planned,
    logical_expr::{
        Aggregate, Distinct, Expr, ExprSchemable, LogicalPlan, Projection, expr_rewriter::NamePreserver,
        utils::merge_schema,
    },
};

use super::{
    formula::{Formulas, type_of},
    scalar::{Ty, Value},
};

/// Rewrites the keys of one node.
pub fn with_one_zero(node: LogicalPlan, formulas: &Arc<Formulas>) -> Planned<LogicalPlan> {
    let (schema, names) = (merge_schema(&node.inputs()), NamePreserver::new(&node));
    let keys = Keys { formulas, schema: &schema };
    let node = match node {
        LogicalPlan::Distinct(Distinct::All(input)) => {
            LogicalPlan::Distinct(Distinct::All(all_columns(input, formulas)?))
        }
        LogicalPlan::Aggregate(Aggregate { input, group_expr, aggr_expr, .. }) => {
            let groups = group_expr.into_iter().map(|key| keys.named(key)).collect::<Planned<_>>()?;
            LogicalPlan::Aggregate(Aggregate::try_new(input, groups, aggr_expr)?)
        }
        node => node,
    };
    let rewritten = node.map_expressions(|expression| {
        let name = names.save(&expression);
        Ok(expression.transform_up(|part| keys.within(part))?.update_data(|rewritten| name.restore(rewritten)))
    });
    Ok(rewritten?.data)
}

/// For an input of which every column is a key.
pub fn all_columns(input: Arc<LogicalPlan>, formulas: &Arc<Formulas>) -> Planned<Arc<LogicalPlan>> {
    let keys = Keys { formulas, schema: input.schema() };
    let columns =
        input.schema().columns().into_iter().map(|column| keys.named(column.into())).collect::<Planned<_>>()?;
    Ok(LogicalPlan::Projection(Projection::try_new(columns, input)?).into())
}

struct Keys<'a> {
    formulas: &'a Arc<Formulas>,
    schema: &'a DFSchema,
}

impl Keys<'_> {
    fn float_type(&self, key: &Expr) -> Option<Ty> {
        key.get_type(self.schema).and_then(|arrow| type_of(&arrow)).ok().filter(Ty::is_float)
    }

    fn mend(&self, key: &mut Expr) {
        if let Some(ty) = self.float_type(key) {
            *key = self.formulas.wrap(key.clone(), ty, |node, ty, _| {
                Ok(node.map(ty.clone(), |number| Ok(Value::Float(number.float()? + 0.0))))
            });
        }
    }

    fn named(&self, mut key: Expr) -> Planned<Expr> {
        if let Expr::GroupingSet(sets) = &key
            && sets.distinct_expr().into_iter().any(|key| self.float_type(key).is_some())
        {
            return plan_err!("a double cannot be a key of ROLLUP, CUBE or GROUPING SETS; CAST it to a decimal");
        }
        if self.float_type(&key).is_none() {
            return Ok(key);
        }
        let (table, name) = key.qualified_name();
        self.mend(&mut key);
        Ok(key.alias_qualified(table, name))
    }

    fn within(&self, mut call: Expr) -> Planned<Transformed<Expr>> {
        match &mut call {
            Expr::AggregateFunction(call) if call.params.distinct => {
                call.params.args.iter_mut().for_each(|key| self.mend(key))
            }
            Expr::WindowFunction(call) => {
                let order = call.params.order_by.iter_mut().map(|term| &mut term.expr);
                call.params.partition_by.iter_mut().chain(order).for_each(|key| self.mend(key));
            }
            _ => return Ok(Transformed::no(call)),
        }
        Ok(Transformed::yes(call))
    }
}

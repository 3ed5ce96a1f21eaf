//! Where DataFusion itself brings two types together, in joins and unions, has it do so as Athena does or not at all.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::{
    common::{
        DFSchema, NullEquality, plan_datafusion_err, plan_err,
        tree_node::{Transformed, TreeNode, TreeNodeRecursion},
    },
    config::ConfigOptions,
    error::{DataFusionError, Result as Planned},
    logical_expr::{
        Expr, ExprSchemable, Filter, LogicalPlan, Operator, Projection, Union,
        planner::{ExprPlanner, PlannerResult, RawBinaryExpr},
        utils::merge_schema,
    },
    optimizer::{AnalyzerRule, analyzer::type_coercion::TypeCoercion},
    sql::sqlparser::ast::BinaryOperator,
};

use super::{
    formula::{Formulas, type_of},
    keys,
    scalar::{self, Node, Ty, Value},
    using,
};
use crate::report::excerpt;

#[derive(Debug)]
pub struct Coercion(pub Arc<Formulas>);

/// The only `=` that reaches DataFusion is one that it may join by.
impl ExprPlanner for Coercion {
    fn plan_binary_op(&self, expression: RawBinaryExpr, schema: &DFSchema) -> Planned<PlannerResult<RawBinaryExpr>> {
        let is_using = expression.op == using::EQUALS;
        if expression.op != BinaryOperator::Eq && !is_using {
            return Ok(PlannerResult::Original(expression));
        }
        let RawBinaryExpr { left, right, .. } = expression;
        let types = [left.get_type(schema)?, right.get_type(schema)?];
        let ty = self.compared_as(&types[0], &types[1]).map_err(|error| {
            plan_datafusion_err!("in {} = {}, {}", left.schema_name(), right.schema_name(), error.message())
        })?;
        // The key keeps one side's type, where Athena would give it the type that they meet in.
        if is_using
            && types[0] != types[1]
            && !types.iter().all(DataType::is_integer)
            && !types.contains(&DataType::Utf8)
        {
            return plan_err!("the key has two types, so {}", using::ADVICE);
        }
        // DataFusion can join a subquery to the outer row only by a column of its own, or a cast of one.
        let is_correlated = left.contains_outer() || right.contains_outer();
        let (wanted, is_zoned) = (ty.arrow(), matches!(ty, Ty::Zoned { .. }));
        let key = |side: Expr, own: &DataType| {
            let stays_a_column = is_correlated && matches!(side, Expr::Column(_)) && loses_nothing(own, &wanted);
            let is_a_key_already = *own == wanted && !ty.is_float();
            if !is_zoned && (stays_a_column || is_a_key_already) {
                side.cast_to(&wanted, schema)
            } else {
                Ok(self.0.wrap(side, ty.clone(), scalar::equality_key))
            }
        };
        Ok(PlannerResult::Planned(key(left, &types[0])?.eq(key(right, &types[1])?)))
    }
}

impl AnalyzerRule for Coercion {
    fn analyze(&self, plan: LogicalPlan, options: &ConfigOptions) -> Planned<LogicalPlan> {
        let unified = plan.transform_up_with_subqueries(|node| {
            let node = match node {
                LogicalPlan::Union(union) => {
                    LogicalPlan::Union(Union::try_new_with_loose_types(self.unify(union.inputs)?)?)
                }
                // INTERSECT and EXCEPT.
                LogicalPlan::Join(mut join) if join.null_equality == NullEquality::NullEqualsNull => {
                    let mut sides = self.unify(vec![join.left, join.right])?;
                    join.right = keys::all_columns(sides.remove(1), &self.0)?;
                    join.left = keys::all_columns(sides.remove(0), &self.0)?;
                    LogicalPlan::Join(join)
                }
                LogicalPlan::Filter(filter) => {
                    let condition =
                        filter.predicate.transform_up(|term| self.key_subquery(term, filter.input.schema()))?.data;
                    LogicalPlan::Filter(Filter::try_new(condition, filter.input)?)
                }
                node => keys::with_one_zero(node, &self.0)?,
            };
            node.recompute_schema().map(Transformed::yes)
        });
        let plan = TypeCoercion::new().analyze(unified?.data, options)?;
        plan.apply_with_subqueries(|node| {
            let schema = merge_schema(&node.inputs());
            node.apply_expressions(|expression| expression.apply(|part| check(part, &schema)))
        })?;
        Ok(plan)
    }

    fn name(&self) -> &str {
        "coercion_as_in_athena"
    }
}

impl Coercion {
    /// Gives the two sides of `IN (SELECT …)` one type.
    fn key_subquery(&self, term: Expr, schema: &DFSchema) -> Planned<Transformed<Expr>> {
        let Expr::InSubquery(mut test) = term else { return Ok(Transformed::no(term)) };
        let rows = test.subquery.subquery;
        let [column] = &rows.schema().columns()[..] else { return plan_err!("IN takes a subquery of one column") };
        let column = Expr::from(column.clone());
        let ty = self.compared_as(&test.expr.get_type(schema)?, &column.get_type(rows.schema())?)?;
        *test.expr = self.0.wrap(*test.expr, ty.clone(), scalar::equality_key);
        let key = self.0.wrap(column, ty, scalar::equality_key);
        test.subquery.subquery = LogicalPlan::Projection(Projection::try_new(vec![key], rows)?).into();
        Ok(Transformed::yes(Expr::InSubquery(test)))
    }

    fn compared_as(&self, left: &DataType, right: &DataType) -> Planned<Ty> {
        let (left, right) = (Node::constant(type_of(left)?, Value::Null), Node::constant(type_of(right)?, Value::Null));
        Ok(scalar::comparable(left, right, &self.0.context).map_err(DataFusionError::Plan)?.1)
    }

    /// Gives each column one type in all the inputs.
    fn unify(&self, given: Vec<Arc<LogicalPlan>>) -> Planned<Vec<Arc<LogicalPlan>>> {
        let mut types = vec![Ty::Null; given[0].schema().fields().len()];
        for input in &given {
            for (ty, field) in types.iter_mut().zip(input.schema().fields()) {
                let other = type_of(field.data_type())?;
                let mismatch = || {
                    plan_datafusion_err!(
                        "in UNION, INTERSECT or EXCEPT, {ty} meets {other}; CAST one to the other's type"
                    )
                };
                *ty = ty.common(&other).ok_or_else(mismatch)?;
            }
        }
        let mut inputs = Vec::new();
        for input in given {
            let columns =
                input.schema().iter().zip(&types).map(|((table, field), ty)| match Expr::from((table, field)) {
                    column if *field.data_type() == ty.arrow() => column,
                    column => {
                        self.0.wrap(column, ty.clone(), scalar::widen).alias_qualified(table.cloned(), field.name())
                    }
                });
            inputs.push(LogicalPlan::Projection(Projection::try_new(columns.collect(), input)?).into());
        }
        Ok(inputs)
    }
}

/// Refuses whatever DataFusion would work out in a way of its own.
fn check(expression: &Expr, schema: &DFSchema) -> Planned<TreeNodeRecursion> {
    match expression {
        Expr::Cast(cast) => {
            let (from, to) = (cast.expr.get_type(schema)?, cast.field.data_type());
            if !loses_nothing(&from, to) {
                return plan_err!("{} meets another type; CAST one to the other's type", type_of(&from)?);
            }
        }
        Expr::BinaryExpr(binary) if matches!(binary.op, Operator::Eq | Operator::And) => {}
        Expr::Alias(_)
        | Expr::Column(_)
        | Expr::OuterReferenceColumn(..)
        | Expr::Literal(..)
        | Expr::ScalarFunction(_)
        | Expr::AggregateFunction(_)
        | Expr::WindowFunction(_)
        | Expr::GroupingSet(_)
        | Expr::ScalarSubquery(_)
        | Expr::Exists(_)
        | Expr::InSubquery(_) => {}
        _ => return plan_err!("{} is not available there", excerpt(&expression.schema_name().to_string(), 100)),
    }
    Ok(TreeNodeRecursion::Continue)
}

fn loses_nothing(from: &DataType, to: &DataType) -> bool {
    let (Some(from), Some(to)) = (Ty::of(from), Ty::of(to)) else { return false };
    let is_by_arrow_too =
        from == Ty::Null || from.is_number() && !(matches!(from, Ty::Decimal { .. }) && to.is_float());
    from == to || is_by_arrow_too && from.common(&to) == Some(to)
}

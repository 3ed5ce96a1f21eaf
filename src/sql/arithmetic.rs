//! Arithmetic as Athena has it. Left alone, DataFusion wraps integers around, and rounds a double or a text
//! that meets a decimal.

use std::sync::Arc;

use arrow::{
    compute::{CastOptions, cast_with_options, kernels::numeric},
    datatypes::{DataType, TimeUnit},
    error::ArrowError,
};
use datafusion::{
    common::{
        DFSchema, ScalarValue, plan_err,
        tree_node::{Transformed, TreeNode, TreeNodeRecursion},
    },
    config::ConfigOptions,
    error::Result as Planned,
    logical_expr::{
        BinaryExpr, ColumnarValue, Expr, ExprSchemable, LogicalPlan, Operator, ScalarFunctionArgs, ScalarUDF,
        ScalarUDFImpl, Signature, Volatility, cast, expr_rewriter::NamePreserver, lit, utils::merge_schema,
    },
    optimizer::{AnalyzerRule, analyzer::type_coercion::TypeCoercion},
};

/// Sums that could wrap around are made in 256 bits. No column has these precisions, to which a sum adds ten, so they
/// tell what to turn the sum back into.
const WIDE_INTEGER: u8 = 40;
const WIDE_DECIMAL: u8 = 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    Add,
    Subtract,
    Multiply,
    Widen,
    Narrow,
}

impl Step {
    pub fn name(self) -> &'static str {
        match self {
            Self::Add => "checked_add",
            Self::Subtract => "checked_subtract",
            Self::Multiply => "checked_multiply",
            Self::Widen => "summand",
            Self::Narrow => "checked_sum",
        }
    }

    fn function(self) -> ScalarUDF {
        Checked { step: self, signature: Signature::variadic_any(Volatility::Immutable) }.into()
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Checked {
    step: Step,
    signature: Signature,
}

impl ScalarUDFImpl for Checked {
    fn name(&self) -> &str {
        self.step.name()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Planned<DataType> {
        Ok(match (self.step, arguments.first().unwrap_or(&DataType::Null)) {
            (Step::Widen, summand) if summand.is_integer() => DataType::Decimal256(WIDE_INTEGER, 0),
            (Step::Widen, &DataType::Decimal128(29.., scale)) => DataType::Decimal256(WIDE_DECIMAL, scale),
            (Step::Narrow, &DataType::Decimal256(digits, 0)) if digits == WIDE_INTEGER + 10 => DataType::Int64,
            (Step::Narrow, &DataType::Decimal256(digits, scale)) if digits == WIDE_DECIMAL + 10 => {
                DataType::Decimal128(38, scale)
            }
            (_, same) => same.clone(),
        })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Planned<ColumnarValue> {
        let argument = |index: usize| call.args[index].to_array(call.number_rows);
        let result = match self.step {
            Step::Add => numeric::add(&argument(0)?, &argument(1)?),
            Step::Subtract => numeric::sub(&argument(0)?, &argument(1)?),
            Step::Multiply => numeric::mul(&argument(0)?, &argument(1)?),
            Step::Widen | Step::Narrow => {
                cast_with_options(&argument(0)?, call.return_type(), &CastOptions { safe: false, ..Default::default() })
                    .map_err(|error| ArrowError::ArithmeticOverflow(error.to_string()))
            }
        };
        Ok(ColumnarValue::Array(result?))
    }
}

pub fn sum_functions() -> [Arc<ScalarUDF>; 2] {
    [Step::Widen, Step::Narrow].map(|step| Arc::new(step.function()))
}

/// DataFusion's type coercion, with a step on either side.
#[derive(Debug)]
pub struct Coercion;

impl AnalyzerRule for Coercion {
    fn analyze(&self, plan: LogicalPlan, options: &ConfigOptions) -> Planned<LogicalPlan> {
        let plan = rewrite_expressions(plan, keep_digits)?;
        let asked_for = count_rounding_casts(&plan)?;
        let plan = TypeCoercion::new().analyze(plan, options)?;
        if count_rounding_casts(&plan)? > asked_for {
            return plan_err!("text or a double meets a decimal, and would lose digits; CAST one to the other's type");
        }
        let plan = TypeCoercion::new().analyze(rewrite_expressions(plan, keep_years)?, options)?;
        rewrite_expressions(plan, check_integers)
    }

    fn name(&self) -> &str {
        "coercion_as_in_athena"
    }
}

fn rewrite_expressions(
    plan: LogicalPlan,
    rewrite: fn(Expr, &DFSchema) -> Planned<Transformed<Expr>>,
) -> Planned<LogicalPlan> {
    let rewritten = plan.transform_up_with_subqueries(|node| {
        let (schema, names) = (merge_schema(&node.inputs()), NamePreserver::new(&node));
        let node = node.map_expressions(|expression| {
            let name = names.save(&expression);
            Ok(expression.transform_up(|part| rewrite(part, &schema))?.update_data(|rewritten| name.restore(rewritten)))
        });
        node?.map_data(LogicalPlan::recompute_schema)
    });
    Ok(rewritten?.data)
}

fn has_type(expression: &Expr, schema: &DFSchema, is_wanted: fn(&DataType) -> bool) -> bool {
    expression.get_type(schema).is_ok_and(|ty| is_wanted(&ty))
}

fn keep_digits(expression: Expr, schema: &DFSchema) -> Planned<Transformed<Expr>> {
    // These would pass an integer through a double.
    if let Expr::ScalarFunction(call) = &expression
        && let ("floor" | "ceil" | "round" | "trunc", [whole]) = (call.name(), &call.args[..])
        && has_type(whole, schema, DataType::is_integer)
    {
        return Ok(Transformed::yes(whole.clone()));
    }
    if let Expr::ScalarFunction(call) = &expression
        && let ("round", [whole, places]) = (call.name(), &call.args[..])
        && has_type(whole, schema, DataType::is_integer)
    {
        let rounded = call.func.call(vec![cast(whole.clone(), DataType::Decimal128(38, 0)), places.clone()]);
        return Ok(Transformed::yes(cast(rounded, whole.get_type(schema)?)));
    }
    let mut has_float = false;
    expression.apply_children(|operand| {
        has_float |= has_type(operand, schema, DataType::is_floating);
        Ok(TreeNodeRecursion::Continue)
    })?;
    if !has_float || matches!(expression, Expr::AggregateFunction(_) | Expr::WindowFunction(_) | Expr::GroupingSet(_)) {
        return Ok(Transformed::no(expression));
    }
    expression.map_children(|operand| match has_type(&operand, schema, DataType::is_decimal) {
        // Through text, which gives the nearest double whatever the decimal's length.
        true => Ok(Transformed::yes(cast(cast(operand, DataType::Utf8), DataType::Float64))),
        false => Ok(Transformed::no(operand)),
    })
}

/// Where dates meet timestamps, DataFusion chooses nanoseconds, which end in 2262.
fn keep_years(expression: Expr, schema: &DFSchema) -> Planned<Transformed<Expr>> {
    const MICROS: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);
    match &expression {
        Expr::Cast(inner)
            if *inner.field.data_type() == DataType::Timestamp(TimeUnit::Nanosecond, None)
                && has_type(&inner.expr, schema, |from| matches!(*from, DataType::Date32 | MICROS)) =>
        {
            Ok(Transformed::yes(cast((*inner.expr).clone(), MICROS)))
        }
        _ => Ok(Transformed::no(expression)),
    }
}

fn count_rounding_casts(plan: &LogicalPlan) -> Planned<usize> {
    let mut count = 0;
    plan.apply_with_subqueries(|node| {
        let schema = merge_schema(&node.inputs());
        node.apply_expressions(|expression| {
            expression.apply(|part| {
                let is_inexact =
                    matches!(part, Expr::Cast(cast) if has_type(&cast.expr, &schema, |from| from.is_floating() || from.is_string()));
                count += usize::from(is_inexact && has_type(part, &schema, DataType::is_decimal));
                Ok(TreeNodeRecursion::Continue)
            })
        })
    })?;
    Ok(count)
}

/// Type coercion has given both operands one type.
fn check_integers(expression: Expr, schema: &DFSchema) -> Planned<Transformed<Expr>> {
    let integer_type = |operand: &Expr| operand.get_type(schema).ok().filter(DataType::is_integer);
    let (step, operands) = match &expression {
        Expr::Negative(operand) if let Some(ty) = integer_type(operand) => {
            (Step::Subtract, vec![lit(ScalarValue::new_zero(&ty)?), (**operand).clone()])
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if integer_type(left).and(integer_type(right)).is_some() => {
            let step = match op {
                Operator::Plus => Step::Add,
                Operator::Minus => Step::Subtract,
                Operator::Multiply => Step::Multiply,
                _ => return Ok(Transformed::no(expression)),
            };
            (step, vec![(**left).clone(), (**right).clone()])
        }
        _ => return Ok(Transformed::no(expression)),
    };
    Ok(Transformed::yes(step.function().call(operands)))
}

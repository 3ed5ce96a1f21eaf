//! Arithmetic as Athena has it: integers fail on overflow, where DataFusion's wrap around, and `1e3` is a double.

use std::{ops::ControlFlow, sync::Arc};

use arrow::{
    compute::{CastOptions, cast_with_options, kernels::numeric},
    datatypes::DataType,
    error::ArrowError,
};
use datafusion::{
    common::{
        DFSchema, ScalarValue,
        tree_node::{Transformed, TreeNode},
    },
    config::ConfigOptions,
    error::Result as Planned,
    logical_expr::{
        BinaryExpr, ColumnarValue, Expr, ExprSchemable, LogicalPlan, Operator, ScalarFunctionArgs, ScalarUDF,
        ScalarUDFImpl, Signature, Volatility, expr_rewriter::NamePreserver, lit, utils::merge_schema,
    },
    optimizer::AnalyzerRule,
    sql::{parser::Statement, sqlparser::ast},
};

/// Integers are summed as this type. No column has it, so the sum's type tells that it was one of integers.
const WIDE_INTEGER: DataType = DataType::Decimal256(40, 0);
const WIDE_SUM: DataType = DataType::Decimal256(50, 0);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Step {
    Add,
    Subtract,
    Multiply,
    Widen,
    Narrow,
}

impl Step {
    fn name(self) -> &'static str {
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
            (Step::Widen, summand) if summand.is_integer() => WIDE_INTEGER,
            (Step::Narrow, &WIDE_SUM) => DataType::Int64,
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

/// Rewrites `sum(x)` as `checked_sum(sum(summand(x)))`, which on the text's tree covers groups and windows alike, and
/// `1e3` as `DOUBLE '1e3'`.
pub fn rewrite(statement: &mut Statement) {
    let Statement::Statement(statement) = statement else { return };
    let _ = ast::visit_expressions_mut(&mut **statement, |expression| {
        if let ast::Expr::Function(sum) = expression
            && sum.name.to_string().trim_matches('"').eq_ignore_ascii_case("sum")
            && let ast::FunctionArguments::List(list) = &mut sum.args
            && let [ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(summand))] = &mut list.args[..]
        {
            *summand = call(Step::Widen, summand.clone());
            *expression = call(Step::Narrow, expression.clone());
        } else if let ast::Expr::Value(literal) = expression
            && let ast::Value::Number(digits, _) = &literal.value
            && digits.contains(['e', 'E'])
        {
            *expression = ast::Expr::TypedString(ast::TypedString {
                data_type: ast::DataType::DoublePrecision,
                value: ast::Value::SingleQuotedString(digits.clone()).into(),
                uses_odbc_syntax: false,
            });
        }
        ControlFlow::<()>::Continue(())
    });
}

fn call(step: Step, argument: ast::Expr) -> ast::Expr {
    let args = vec![ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(argument))];
    ast::Expr::Function(ast::Function {
        name: vec![ast::Ident::new(step.name())].into(),
        uses_odbc_syntax: false,
        parameters: ast::FunctionArguments::None,
        args: ast::FunctionArguments::List(ast::FunctionArgumentList {
            duplicate_treatment: None,
            args,
            clauses: Vec::new(),
        }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

/// Runs after type coercion, which gives both operands one type.
#[derive(Debug)]
pub struct CheckIntegers;

impl AnalyzerRule for CheckIntegers {
    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Planned<LogicalPlan> {
        let checked = plan.transform_up_with_subqueries(|node| {
            let (schema, names) = (merge_schema(&node.inputs()), NamePreserver::new(&node));
            node.map_expressions(|expression| {
                let name = names.save(&expression);
                Ok(expression.transform_up(|part| check(part, &schema))?.update_data(|checked| name.restore(checked)))
            })
        });
        Ok(checked?.data)
    }

    fn name(&self) -> &str {
        "check_integers"
    }
}

fn check(expression: Expr, schema: &DFSchema) -> Planned<Transformed<Expr>> {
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

//! From a syntax tree to a node. Any form that is not matched here is refused.

use std::{cmp::Ordering, collections::HashMap};

use datafusion::sql::sqlparser::ast::{
    self, AccessExpr, BinaryOperator, CastKind, CeilFloorKind, DateTimeField, Expr, Subscript, TrimWhereField,
    UnaryOperator,
};

use super::{
    arithmetic::{self, Operator},
    call::Call,
    collections, comparisons, conditions,
    failure::Refusable,
    functions, literals,
    node::{Context, Node},
    patterns,
    ty::Ty,
    value::Value,
};
use crate::{report::excerpt, sql::syntax};

const UNSUPPORTED: &str = "this form is not available; docs/sql.md lists those that are";

/// `leaves` are the parts of `tree` whose values are given, and `inputs` are their nodes.
pub fn compile(tree: &Expr, leaves: &[Expr], inputs: Vec<Node>, context: &Context) -> Refusable<Node> {
    Compiler { leaves: leaves.iter().zip(inputs).collect(), context }.node(tree).map_err(|refusal| refusal.reason)
}

struct Refusal {
    reason: String,
    names_expression: bool,
}

impl<T: Into<String>> From<T> for Refusal {
    fn from(reason: T) -> Self {
        Self { reason: reason.into(), names_expression: false }
    }
}

struct Compiler<'a> {
    leaves: HashMap<&'a Expr, Node>,
    context: &'a Context,
}

impl Compiler<'_> {
    fn node(&self, expression: &Expr) -> Result<Node, Refusal> {
        if let Some(leaf) = self.leaves.get(expression) {
            return Ok(leaf.clone());
        }
        let text = excerpt(&expression.to_string(), 100);
        self.form(expression).map(|node| node.named(&text)).map_err(|refusal| match refusal.names_expression {
            true => refusal,
            false => Refusal { reason: format!("in {text}, {}", refusal.reason), names_expression: true },
        })
    }

    fn nodes<'e>(&self, expressions: impl IntoIterator<Item = &'e Expr>) -> Result<Vec<Node>, Refusal> {
        expressions.into_iter().map(|expression| self.node(expression)).collect()
    }

    fn call<'e>(&self, name: &str, arguments: impl IntoIterator<Item = &'e Expr>) -> Result<Node, Refusal> {
        functions::find(name)?;
        Ok(functions::call(name, self.nodes(arguments)?, self.context)?)
    }

    fn negated_if(&self, is_negated: bool, node: Node) -> Refusable<Node> {
        if is_negated { conditions::not(node, self.context) } else { Ok(node) }
    }

    fn form(&self, expression: &Expr) -> Result<Node, Refusal> {
        let context = self.context;
        Ok(match expression {
            Expr::Nested(inner) => self.node(inner)?,
            Expr::Value(value) => literals::value(&value.value)?,
            Expr::TypedString(literal) => {
                literals::typed(&literal.data_type, &literal.value.value.clone().into_string().ok_or(UNSUPPORTED)?)?
            }
            Expr::Interval(interval) => literals::interval(interval)?,
            Expr::Array(array) if array.named => collections::array(self.nodes(&array.elem)?, context)?,
            Expr::CompoundFieldAccess { root, access_chain } => {
                access_chain.iter().try_fold(self.node(root)?, |node, access| self.access(node, access))?
            }
            Expr::UnaryOp { op, expr } => self.unary(*op, expr)?,
            Expr::BinaryOp { left, op, right } => self.binary(left, op, right)?,
            Expr::Cast { kind: CastKind::Cast, expr, data_type, format: None, .. } => {
                literals::cast_to(self.node(expr)?, data_type, context)?
            }
            Expr::Cast { kind: CastKind::TryCast, expr, data_type, format: None, .. } => {
                // Only the cast's own failure becomes a NULL.
                self.node(expr)?.once(|value| literals::cast_to(value, data_type, context).map(conditions::or_null))?
            }
            Expr::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())?
            }
            Expr::Function(function) => {
                let name = syntax::function_name(function);
                functions::find(&name)?;
                self.call(&name, syntax::plain_arguments(function).ok_or(UNSUPPORTED)?)?
            }
            _ => self.predicate(expression)?,
        })
    }

    fn predicate(&self, expression: &Expr) -> Result<Node, Refusal> {
        let context = self.context;
        let (node, is_negated) = match expression {
            Expr::IsNull(value) => (conditions::is_null(self.node(value)?), false),
            Expr::IsNotNull(value) => (conditions::is_null(self.node(value)?), true),
            Expr::IsDistinctFrom(left, right) | Expr::IsNotDistinctFrom(left, right) => {
                let is_negated = matches!(expression, Expr::IsNotDistinctFrom(..));
                (comparisons::is_distinct(self.node(left)?, self.node(right)?, context)?, is_negated)
            }
            Expr::InList { expr, list, negated } => {
                (comparisons::is_in(self.node(expr)?, self.nodes(list)?, context)?, *negated)
            }
            Expr::Between { expr, negated, low, high } => {
                let (value, low, high) = (self.node(expr)?, self.node(low)?, self.node(high)?);
                let is_between = value.once(|value| {
                    let above = comparisons::compare(value.clone(), low, Ordering::is_ge, context)?;
                    let below = comparisons::compare(value, high, Ordering::is_le, context)?;
                    conditions::connect(vec![above, below], false, context)
                });
                (is_between?, *negated)
            }
            Expr::Like { negated, any: false, expr, pattern, escape_char } => {
                let escape =
                    escape_char.as_ref().map(|escape| escape.value.clone().into_string().unwrap_or_default().parse());
                let escape = escape.transpose().map_err(|_| "the escape must be one character")?;
                (patterns::like(Call { arguments: self.nodes([&**expr, pattern])?, context }, escape)?, *negated)
            }
            _ => return self.function_with_keywords(expression),
        };
        Ok(self.negated_if(is_negated, node)?)
    }

    fn function_with_keywords(&self, expression: &Expr) -> Result<Node, Refusal> {
        const PLAIN: CeilFloorKind = CeilFloorKind::DateTimeField(DateTimeField::NoDateTime);
        match expression {
            Expr::AtTimeZone { timestamp, time_zone } => self.call("at_timezone", [&**timestamp, time_zone]),
            Expr::Ceil { expr, field } if *field == PLAIN => self.call("ceil", [&**expr]),
            Expr::Floor { expr, field } if *field == PLAIN => self.call("floor", [&**expr]),
            Expr::Position { expr, r#in } => self.call("strpos", [&**r#in, expr]),
            Expr::Substring { expr, substring_from: Some(start), substring_for: count, .. } => {
                self.call("substr", [&**expr, start].into_iter().chain(count.as_deref()))
            }
            Expr::Trim { expr, trim_where, trim_what, trim_characters } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    _ => "trim",
                };
                self.call(
                    name,
                    [&**expr].into_iter().chain(trim_what.as_deref()).chain(trim_characters.iter().flatten()),
                )
            }
            Expr::Extract { field, expr, .. } => {
                const PARTS: &str = "year quarter month week day day_of_month day_of_week dow day_of_year doy year_of_week yow hour minute second";
                let name = field.to_string().to_lowercase();
                PARTS.split(' ').find(|part| *part == name).ok_or_else(|| format!("the parts are {PARTS}"))?;
                self.call(&name, [&**expr])
            }
            _ => Err(UNSUPPORTED.into()),
        }
    }

    fn access(&self, node: Node, access: &AccessExpr) -> Result<Node, Refusal> {
        Ok(match access {
            AccessExpr::Dot(Expr::Value(name)) => {
                collections::member(node, &name.value.clone().into_string().ok_or(UNSUPPORTED)?)?
            }
            AccessExpr::Subscript(Subscript::Index { index }) => {
                collections::element(Call { arguments: vec![node, self.node(index)?], context: self.context }, true)?
            }
            _ => return Err(UNSUPPORTED.into()),
        })
    }

    fn unary(&self, operator: UnaryOperator, operand: &Expr) -> Result<Node, Refusal> {
        Ok(match (operator, syntax::number(operand)) {
            (UnaryOperator::Not, _) => conditions::not(self.node(operand)?, self.context)?,
            // The sign decides the type of the lowest integers.
            (UnaryOperator::Minus, Some(digits)) => literals::number(&format!("-{digits}"))?,
            (UnaryOperator::Minus, None) => arithmetic::negate(self.node(operand)?)?,
            (UnaryOperator::Plus, Some(digits)) => literals::number(digits)?,
            _ => return Err(UNSUPPORTED.into()),
        })
    }

    fn binary(&self, left: &Expr, operator: &BinaryOperator, right: &Expr) -> Result<Node, Refusal> {
        let (context, is_bare_decimal) =
            (self.context, syntax::number(right).is_some_and(|digits| digits.contains('.')));
        let (left, right) = (self.node(left)?, self.node(right)?);
        let calculate = |operator| arithmetic::apply(operator, left.clone(), right.clone(), context);
        let compare = |holds| comparisons::compare(left.clone(), right.clone(), holds, context);
        Ok(match operator {
            BinaryOperator::Plus => calculate(Operator::Add),
            BinaryOperator::Minus => calculate(Operator::Subtract),
            BinaryOperator::Multiply => calculate(Operator::Multiply),
            BinaryOperator::Divide if is_bare_decimal => calculate(Operator::DivideKeepingDigits),
            BinaryOperator::Divide => calculate(Operator::Divide),
            BinaryOperator::Modulo => calculate(Operator::Remainder),
            BinaryOperator::Eq => compare(Ordering::is_eq),
            BinaryOperator::NotEq => conditions::not(compare(Ordering::is_eq)?, context),
            BinaryOperator::Lt => compare(Ordering::is_lt),
            BinaryOperator::LtEq => compare(Ordering::is_le),
            BinaryOperator::Gt => compare(Ordering::is_gt),
            BinaryOperator::GtEq => compare(Ordering::is_ge),
            BinaryOperator::And => conditions::connect(vec![left, right], false, context),
            BinaryOperator::Or => conditions::connect(vec![left, right], true, context),
            BinaryOperator::StringConcat => functions::call("concat", vec![left, right], context),
            _ => Err(format!("the operator {operator} is not available")),
        }?)
    }

    fn case(&self, operand: Option<&Expr>, whens: &[ast::CaseWhen], otherwise: Option<&Expr>) -> Result<Node, Refusal> {
        let (context, operand) = (self.context, operand.map(|operand| self.node(operand)).transpose()?);
        let branches = whens.iter().map(|when| Ok((self.node(&when.condition)?, self.node(&when.result)?)));
        let branches = branches.collect::<Result<Vec<_>, Refusal>>()?;
        let otherwise =
            otherwise.map_or(Ok(Node::constant(Ty::Null, Value::Null)), |otherwise| self.node(otherwise))?;
        let Some(operand) = operand else { return Ok(conditions::case(branches, otherwise, context)?) };
        Ok(operand.once(|operand| {
            let branches = branches.into_iter().map(|(value, result)| {
                Ok((comparisons::compare(operand.clone(), value, Ordering::is_eq, context)?, result))
            });
            conditions::case(branches.collect::<Refusable<_>>()?, otherwise, context)
        })?)
    }
}

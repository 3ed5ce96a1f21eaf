//! Changes to a query's syntax tree that send parts of it to our own functions, and refusals of what DataFusion would
//! answer wrongly.

use std::ops::ControlFlow;

use datafusion::{
    common::plan_err,
    error::Result as Planned,
    sql::{
        parser::Statement,
        sqlparser::ast::{
            self, CastKind, DataType, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, SetExpr, SetOperator,
            SetQuantifier, TimezoneInfo, VisitMut, VisitorMut,
        },
    },
};

use super::{arithmetic::Step, dates, subqueries, syntax::call, using};
use crate::table::Lookup;

pub fn apply(statement: &mut Statement, lookups: &[Lookup]) -> Planned<()> {
    let Statement::Statement(statement) = statement else { return Ok(()) };
    statement.visit(&mut Rewriter(lookups)).break_value().map_or(Ok(()), |refusal| plan_err!("{refusal}"))
}

struct Rewriter<'a>(&'a [Lookup]);

impl VisitorMut for Rewriter<'_> {
    type Break = &'static str;

    fn post_visit_query(&mut self, query: &mut ast::Query) -> ControlFlow<Self::Break> {
        let mut parts = vec![&*query.body];
        while let Some(part) = parts.pop() {
            if let SetExpr::SetOperation { left, op, set_quantifier, right } = part {
                if *op != SetOperator::Union && *set_quantifier == SetQuantifier::All {
                    return ControlFlow::Break("EXCEPT ALL and INTERSECT ALL are not supported");
                }
                parts.extend([&**left, right]);
            }
        }
        ControlFlow::Continue(())
    }

    fn post_visit_select(&mut self, select: &mut ast::Select) -> ControlFlow<Self::Break> {
        subqueries::count_instead(select);
        using::spell_out(select, self.0).map_or(ControlFlow::Break(using::ADVICE), ControlFlow::Continue)
    }

    fn post_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<Self::Break> {
        if let Expr::Function(function) = expression {
            match function.name.to_string().to_ascii_lowercase().as_str() {
                "now" | "today" | "current_timestamp" | "current_date" | "current_time" | "localtimestamp" => {
                    return ControlFlow::Break(
                        "a retry must give the same rows, so there is no clock; set hivedrop.column.NAME.from to $file_modified_time",
                    );
                }
                "date_format" => return ControlFlow::Break("write to_char, with strftime's codes, for date_format"),
                _ => {}
            }
        }
        if let Some(rewritten) = rewritten(expression) {
            *expression = rewritten;
        }
        ControlFlow::Continue(())
    }
}

fn rewritten(expression: &Expr) -> Option<Expr> {
    let is_timestamp = |ty: &DataType| matches!(ty, DataType::Timestamp(None | Some(6), TimezoneInfo::None));
    match expression {
        // Here, one rule covers groups and windows alike.
        Expr::Function(sum) if sum.name.to_string().trim_matches('"').eq_ignore_ascii_case("sum") => {
            let mut sum = sum.clone();
            let FunctionArguments::List(list) = &mut sum.args else { return None };
            let [FunctionArg::Unnamed(FunctionArgExpr::Expr(summand))] = &mut list.args[..] else { return None };
            *summand = call(Step::Widen.name(), [summand.clone()]);
            Some(call(Step::Narrow.name(), [Expr::Function(sum)]))
        }
        Expr::Cast { kind, expr, data_type, .. } if *data_type == DataType::Date || is_timestamp(data_type) => {
            let is_try = matches!(kind, CastKind::TryCast | CastKind::SafeCast);
            Some(call(dates::cast_name(*data_type == DataType::Date, is_try), [(**expr).clone()]))
        }
        Expr::TypedString(literal) if is_timestamp(&literal.data_type) => {
            Some(call(dates::cast_name(false, false), [Expr::Value(literal.value.clone())]))
        }
        // As in Athena, 1.5 is a decimal and 1.5e0 a double.
        Expr::Value(literal) => match &literal.value {
            ast::Value::Number(digits, _) if digits.contains(['e', 'E']) => Some(Expr::TypedString(ast::TypedString {
                data_type: DataType::DoublePrecision,
                value: ast::Value::SingleQuotedString(digits.clone()).into(),
                uses_odbc_syntax: false,
            })),
            _ => None,
        },
        _ => None,
    }
}

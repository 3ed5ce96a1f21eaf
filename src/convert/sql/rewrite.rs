//! Changes to a query's syntax tree that send parts of it to our own functions.

use std::ops::ControlFlow;

use datafusion::sql::{
    parser::Statement,
    sqlparser::ast::{self, CastKind, DataType, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, TimezoneInfo},
};

use super::{arithmetic::Step, dates};

pub fn apply(statement: &mut Statement) {
    let Statement::Statement(statement) = statement else { return };
    let _ = ast::visit_expressions_mut(&mut **statement, |expression| {
        if let Some(rewritten) = rewritten(expression) {
            *expression = rewritten;
        }
        ControlFlow::<()>::Continue(())
    });
}

fn rewritten(expression: &Expr) -> Option<Expr> {
    let is_timestamp = |ty: &DataType| matches!(ty, DataType::Timestamp(None | Some(6), TimezoneInfo::None));
    match expression {
        // Here, one rule covers groups and windows alike.
        Expr::Function(sum) if sum.name.to_string().trim_matches('"').eq_ignore_ascii_case("sum") => {
            let mut sum = sum.clone();
            let FunctionArguments::List(list) = &mut sum.args else { return None };
            let [FunctionArg::Unnamed(FunctionArgExpr::Expr(summand))] = &mut list.args[..] else { return None };
            *summand = call(Step::Widen.name(), summand.clone());
            Some(call(Step::Narrow.name(), Expr::Function(sum)))
        }
        Expr::Cast { kind, expr, data_type, .. } if *data_type == DataType::Date || is_timestamp(data_type) => {
            let is_try = matches!(kind, CastKind::TryCast | CastKind::SafeCast);
            Some(call(dates::cast_name(*data_type == DataType::Date, is_try), (**expr).clone()))
        }
        Expr::TypedString(literal) if is_timestamp(&literal.data_type) => {
            Some(call(dates::cast_name(false, false), Expr::Value(literal.value.clone())))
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

fn call(name: &str, argument: Expr) -> Expr {
    let args = vec![FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))];
    Expr::Function(ast::Function {
        name: vec![ast::Ident::new(name)].into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(ast::FunctionArgumentList {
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

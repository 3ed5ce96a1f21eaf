//! Parses a query, and reads and builds pieces of its syntax tree.

use datafusion::sql::sqlparser::{
    ast::{self, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Statement},
    dialect::GenericDialect,
    keywords::Keyword,
    parser::Parser,
    tokenizer::{Token, TokenWithSpan, Tokenizer},
};

use crate::error::{Error, Result};

/// Names come out in lower case, quoted or not, as Athena has them.
pub fn parse(text: &str) -> Result<Statement> {
    let unreadable = |error: &dyn std::fmt::Display| Error::usage(format!("hivedrop.sql must be one SELECT: {error}"));
    let mut tokens =
        Tokenizer::new(&GenericDialect, text).tokenize_with_location().map_err(|error| unreadable(&error))?;
    for token in &mut tokens {
        if let Token::Word(word) = &mut token.token {
            word.value = word.value.to_lowercase();
        }
    }
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    replace_is_distinct(&mut tokens);
    let statements = Parser::new(&GenericDialect).with_tokens_with_locations(tokens).parse_statements();
    match <[Statement; 1]>::try_from(statements.map_err(|error| unreadable(&error))?) {
        Ok([select @ Statement::Query(_)]) => Ok(select),
        _ => Err(Error::usage("hivedrop.sql must be one SELECT")),
    }
}

/// The parser would take `a IS DISTINCT FROM b AND c` as `a IS DISTINCT FROM (b AND c)`. So that is given to it as
/// `a <=> NOT b`, and `IS NOT DISTINCT FROM` as `<=>`, which bind as they should.
fn replace_is_distinct(tokens: &mut Vec<TokenWithSpan>) {
    use Keyword::{DISTINCT, FROM, IS, NOT};
    let keyword =
        |token: &TokenWithSpan| if let Token::Word(word) = &token.token { word.keyword } else { Keyword::NoKeyword };
    for start in (0..tokens.len()).rev() {
        let (length, replacement) = match tokens[start..].iter().take(4).map(keyword).collect::<Vec<_>>()[..] {
            [IS, DISTINCT, FROM, ..] => (3, vec![Token::Spaceship, Token::make_keyword("NOT")]),
            [IS, NOT, DISTINCT, FROM] => (4, vec![Token::Spaceship]),
            _ => continue,
        };
        tokens.splice(start..start + length, replacement.into_iter().map(TokenWithSpan::wrap));
    }
}

/// Undoes `replace_is_distinct` in one node.
pub fn restore_is_distinct(expression: &mut Expr) {
    if let Expr::BinaryOp { left, op: ast::BinaryOperator::Spaceship, right } = expression {
        *expression = Expr::Nested(Box::new(match &**right {
            Expr::UnaryOp { op: ast::UnaryOperator::Not, expr } => Expr::IsDistinctFrom(left.clone(), expr.clone()),
            _ => Expr::IsNotDistinctFrom(left.clone(), right.clone()),
        }));
    }
}

pub fn function_name(function: &ast::Function) -> String {
    function.name.to_string().replace('"', "")
}

/// `None` if any is `*`, or has a name.
pub fn arguments(function: &ast::Function) -> Option<Vec<&Expr>> {
    let FunctionArguments::List(list) = &function.args else { return None };
    let plain = |argument| match argument {
        &FunctionArg::Unnamed(FunctionArgExpr::Expr(ref argument)) => Some(argument),
        _ => None,
    };
    list.args.iter().map(plain).collect()
}

/// The same, if the call has nothing else, such as DISTINCT or FILTER.
pub fn plain_arguments(function: &ast::Function) -> Option<Vec<&Expr>> {
    let FunctionArguments::List(list) = &function.args else { return None };
    let is_plain = list.duplicate_treatment.is_none()
        && list.clauses.is_empty()
        && function.filter.is_none()
        && function.null_treatment.is_none()
        && function.within_group.is_empty()
        && function.parameters == FunctionArguments::None;
    arguments(function).filter(|_| is_plain)
}

/// The digits of a literal number.
pub fn number(expression: &Expr) -> Option<&str> {
    match expression {
        Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, false), .. }) => Some(digits),
        _ => None,
    }
}

pub fn without_parentheses(mut expression: &Expr) -> &Expr {
    while let Expr::Nested(inner) = expression {
        expression = inner;
    }
    expression
}

pub fn binary(left: Expr, op: ast::BinaryOperator, right: Expr) -> Expr {
    Expr::BinaryOp { left: left.into(), op, right: right.into() }
}

pub fn argument_list(arguments: impl IntoIterator<Item = Expr>) -> Vec<FunctionArg> {
    arguments.into_iter().map(|argument| FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))).collect()
}

pub fn call(name: &str, arguments: impl IntoIterator<Item = Expr>) -> Expr {
    Expr::Function(ast::Function {
        name: vec![ast::Ident::new(name)].into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(ast::FunctionArgumentList {
            duplicate_treatment: None,
            args: argument_list(arguments),
            clauses: Vec::new(),
        }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

//! The list of aggregate and window functions. Each is DataFusion's, or is spelt out with DataFusion's and some steps.

use datafusion::sql::sqlparser::ast::{
    self, DuplicateTreatment, Expr, FunctionArguments, NullTreatment, WindowFrameBound, WindowType,
};

use super::{
    moving_sum,
    scalar::Refusable,
    steps::Step,
    syntax::{self, argument_list, call, function_name, number},
};

pub const AGGREGATES: [&str; 20] = [
    "count",
    "count_if",
    "sum",
    "avg",
    "min",
    "max",
    "min_by",
    "max_by",
    "arbitrary",
    "any_value",
    "bool_and",
    "every",
    "bool_or",
    "stddev",
    "stddev_samp",
    "stddev_pop",
    "variance",
    "var_samp",
    "var_pop",
    "grouping",
];
pub const WINDOWS: [&str; 11] = [
    "row_number",
    "rank",
    "dense_rank",
    "percent_rank",
    "cume_dist",
    "ntile",
    "lag",
    "lead",
    "first_value",
    "last_value",
    "nth_value",
];

pub fn is_leaf(function: &ast::Function) -> bool {
    function.over.is_some() || AGGREGATES.iter().chain(&WINDOWS).any(|name| *name == function_name(function))
}

/// Whether DataFusion reads this argument when it plans.
pub fn needs_literal(function: &ast::Function, index: usize) -> bool {
    matches!((function_name(function).as_str(), index), ("ntile", 0) | ("lag" | "lead" | "nth_value", 1))
}

/// `function` with these arguments, in terms that DataFusion answers as Athena does.
pub fn spell_out(function: &ast::Function, arguments: Vec<Expr>) -> Refusable<Expr> {
    let name = function_name(function);
    check_form(function, &name, &arguments)?;
    // It keeps DISTINCT, FILTER and OVER.
    let plain = |name: &str, arguments: &[Expr]| {
        let mut native = ast::Function { name: vec![ast::Ident::new(name)].into(), ..function.clone() };
        if let FunctionArguments::List(list) = &mut native.args {
            list.args = argument_list(arguments.to_vec());
        }
        Expr::Function(native)
    };
    let native = |name: &str, arguments: &[Expr]| match (name, &function.over) {
        ("sum", Some(_)) => plain(moving_sum::NAME, arguments),
        // DataFusion keeps the last answer where a moving frame holds only NULLs.
        ("min" | "max", Some(_)) => call(Step::IfCounted.name(), [plain(name, arguments), plain("count", arguments)]),
        _ => plain(name, arguments),
    };
    let of = |name: &str, step: Step, argument: &Expr| native(name, &[call(step.name(), [argument.clone()])]);
    // A step learns an argument's type from its least value.
    let witness = |argument: &Expr| native("min", std::slice::from_ref(argument));
    Ok(match (name.as_str(), &arguments[..]) {
        ("count", []) if function.args.to_string() == "(*)" => Expr::Function(function.clone()),
        ("count", []) if function.args.to_string() == "()" => {
            native("count", &[Expr::value(ast::Value::Boolean(true))])
        }
        ("count_if", [condition]) => of("count", Step::IfTrue, condition),
        ("sum", [number]) => call(Step::Total.name(), [of("sum", Step::Summand, number), witness(number)]),
        ("avg", [number]) => {
            call(Step::Mean.name(), [of("sum", Step::Summand, number), witness(number), native("count", &arguments)])
        }
        // NaN is the answer only if there is no other.
        ("min" | "max", [value]) => call(Step::Either.name(), [of(&name, Step::UnlessNan, value), witness(value)]),
        ("min_by" | "max_by", [value, _]) => {
            let pack = if name == "min_by" { Step::PackForMin } else { Step::PackForMax };
            call(Step::Unpack.name(), [native(&name[..3], &[call(pack.name(), arguments.clone())]), witness(value)])
        }
        ("arbitrary" | "any_value", [value]) => witness(value),
        ("bool_and" | "every", [_]) if function.over.is_some() => native("min", &arguments),
        ("bool_or", [_]) if function.over.is_some() => native("max", &arguments),
        ("every", [_]) => native("bool_and", &arguments),
        ("stddev" | "stddev_samp" | "stddev_pop" | "var_samp" | "var_pop", [number]) => {
            of(&name, Step::AsDouble, number)
        }
        ("variance", [number]) => of("var_samp", Step::AsDouble, number),
        ("lag" | "lead", [value, offset, default]) => {
            let shifted = native(&name, &[value.clone(), offset.clone()]);
            let row_there = match function.null_treatment {
                Some(NullTreatment::IgnoreNulls) => shifted.clone(),
                _ => native(&name, &[call(Step::Present.name(), [value.clone()]), offset.clone()]),
            };
            call(Step::OrDefault.name(), [shifted, row_there, default.clone()])
        }
        ("count" | "bool_and" | "bool_or" | "ntile" | "first_value" | "last_value" | "lag" | "lead", [_])
        | ("lag" | "lead" | "nth_value", [_, _])
        | ("row_number" | "rank" | "dense_rank" | "percent_rank" | "cume_dist", [])
        | ("grouping", [_, ..]) => native(&name, &arguments),
        _ => return Err("it does not take those arguments".into()),
    })
}

fn check_form(function: &ast::Function, name: &str, arguments: &[Expr]) -> Refusable<()> {
    let is_window = WINDOWS.contains(&name);
    let has_clause = matches!(&function.args, FunctionArguments::List(list) if !list.clauses.is_empty());
    let is_bad_count = |(index, argument)| {
        needs_literal(function, index) && number(argument).is_none_or(|digits| digits.parse::<u32>().is_err())
    };
    let window = if let Some(WindowType::WindowSpec(window)) = &function.over { Some(window) } else { None };
    let frame = window.and_then(|window| window.window_frame.as_ref());
    let is_moving = frame.is_some_and(|frame| frame.start_bound != WindowFrameBound::Preceding(None));
    let skips_several = function.null_treatment == Some(NullTreatment::IgnoreNulls)
        && arguments.get(1).is_some_and(|count| number(count) != Some("1"));
    let is_distinct = matches!(&function.args, FunctionArguments::List(list) if list.duplicate_treatment == Some(DuplicateTreatment::Distinct));
    let refusal = if !is_window && !AGGREGATES.contains(&name) {
        &format!("the function {name} is not available as an aggregate or a window; docs/sql.md lists those that are")
    } else if is_window && function.over.is_none() {
        "OVER is needed"
    } else if has_clause
        || !function.within_group.is_empty()
        || (syntax::arguments(function).is_none() && name != "count")
    {
        "it takes only expressions, with no ORDER BY"
    } else if arguments.iter().enumerate().any(is_bad_count) {
        "the number of rows must be a literal"
    } else if is_distinct && function.over.is_some() {
        "DISTINCT is not available in a window"
    } else if is_moving && (name.starts_with("stddev") || name.starts_with("var")) {
        "it is not available over a moving frame"
    } else if skips_several {
        "IGNORE NULLS is available only one row away"
    } else if window.is_some_and(|window| window.window_name.is_some()) {
        "there is no such window"
    } else {
        return Ok(());
    };
    Err(refusal.to_owned())
}

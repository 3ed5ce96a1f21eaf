//! Logic, and the forms that choose among values.

use super::{
    call::{Call, Function},
    casts::{unify, widen},
    failure::Refusable,
    node::{Context, Node},
    ty::Ty,
    value::Value,
    values::{Data, Rows, Values},
};

pub const FUNCTIONS: &[Function] = &[
    ("if", |call| {
        let context = call.context;
        let [condition, then, otherwise] = call.or(3, Ty::Null, Value::Null).exactly()?;
        case(vec![(condition, then)], otherwise, context)
    }),
    ("try", |call| call.exactly().map(|[node]| or_null(node))),
    ("coalesce", coalesce),
];

fn without(rows: &Rows, unwanted: &Rows) -> Rows {
    rows & &!unwanted
}

pub fn or_null(node: Node) -> Node {
    Node::new(node.ty.clone(), move |scope, rows| {
        let (values, failed) = scope.attempt(|scope| node.run(scope, rows))?;
        scope.merge(&node.ty, vec![(without(rows, &failed), values)], rows)
    })
}

pub fn is_null(node: Node) -> Node {
    Node::new(Ty::Boolean, move |scope, rows| {
        Ok(Values::new(Data::Boolean(!&node.run(scope, rows)?.filled_among(rows)), rows.clone()))
    })
}

pub fn not(node: Node, context: &Context) -> Refusable<Node> {
    Ok(Node::of_columns(vec![widen(node, &Ty::Boolean, context)?], Ty::Boolean, |_, _, truths, rows| {
        Ok(Values::new(Data::Boolean(truths[0].being(false, rows)?), rows.clone()))
    }))
}

/// OR if `decisive` is true, and AND if it is false. Nothing after the term that decides is evaluated.
pub fn connect(terms: Vec<Node>, decisive: bool, context: &Context) -> Refusable<Node> {
    let terms = terms.into_iter().map(|term| widen(term, &Ty::Boolean, context)).collect::<Refusable<Vec<_>>>()?;
    Ok(Node::new(Ty::Boolean, move |scope, rows| {
        let (mut undecided, mut never_null) = (rows.clone(), rows.clone());
        for term in &terms {
            let truths = term.run(scope, &undecided)?;
            never_null = truths.filled_among(&never_null);
            undecided = without(&undecided, &truths.being(decisive, &undecided)?);
        }
        let decided = without(rows, &undecided);
        let filled = &decided | &never_null;
        Ok(Values::new(Data::Boolean(if decisive { decided } else { undecided }), filled))
    }))
}

pub fn case(branches: Vec<(Node, Node)>, otherwise: Node, context: &Context) -> Refusable<Node> {
    let (conditions, mut results): (Vec<_>, Vec<_>) = branches.into_iter().unzip();
    let conditions =
        conditions.into_iter().map(|node| widen(node, &Ty::Boolean, context)).collect::<Refusable<Vec<_>>>()?;
    results.push(otherwise);
    let (results, ty) = unify(results, context)?;
    Ok(Node::new(ty.clone(), move |scope, rows| {
        let (mut rest, mut choices) = (rows.clone(), Vec::new());
        for (condition, result) in conditions.iter().zip(&results) {
            let chosen = condition.run(scope, &rest)?.being(true, &rest)?;
            rest = without(&rest, &chosen);
            choices.push((chosen.clone(), result.run(scope, &chosen)?));
        }
        choices.push((rest.clone(), results[conditions.len()].run(scope, &rest)?));
        scope.merge(&ty, choices, rows)
    }))
}

fn coalesce(call: Call) -> Refusable<Node> {
    call.ty(1)?;
    let (arguments, ty) = unify(call.arguments, call.context)?;
    Ok(Node::new(ty.clone(), move |scope, rows| {
        let (mut rest, mut choices) = (rows.clone(), Vec::new());
        for argument in &arguments {
            let values = argument.run(scope, &rest)?;
            let chosen = values.filled_among(&rest);
            rest = without(&rest, &chosen);
            choices.push((chosen, values));
        }
        scope.merge(&ty, choices, rows)
    }))
}

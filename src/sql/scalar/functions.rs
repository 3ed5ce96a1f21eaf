//! The list of scalar functions.

use super::{
    call::{Call, Function},
    collections, comparisons, conditions, encodings,
    failure::Refusable,
    maths,
    node::{Context, Node},
    patterns, text, time_formats, times,
};

const CLOCKS: [&str; 7] =
    ["now", "today", "current_timestamp", "current_date", "current_time", "localtimestamp", "localtime"];

fn all() -> impl Iterator<Item = &'static Function> {
    [
        conditions::FUNCTIONS,
        comparisons::FUNCTIONS,
        maths::FUNCTIONS,
        text::FUNCTIONS,
        patterns::FUNCTIONS,
        times::FUNCTIONS,
        time_formats::FUNCTIONS,
        collections::FUNCTIONS,
        encodings::FUNCTIONS,
    ]
    .into_iter()
    .flatten()
}

#[cfg(test)]
pub fn names() -> impl Iterator<Item = &'static str> {
    all().flat_map(|(names, _)| names.split(' '))
}

pub fn find(name: &str) -> Refusable<&'static Function> {
    all().find(|(names, _)| names.split(' ').any(|known| known == name)).ok_or_else(|| match CLOCKS.contains(&name) {
        true => "a retry must give the same rows, so there is no clock; set hivedrop.column.NAME.from to $file_modified_time".into(),
        false => format!("the function {name} is not available; docs/sql.md lists those that are"),
    })
}

pub fn call(name: &str, arguments: Vec<Node>, context: &Context) -> Refusable<Node> {
    find(name)?.1(Call { arguments, context })
}

//! Expressions work on many rows at once, and on several threads. Each row must still end as it would alone.

use fastrand::Rng;

use crate::{
    memory::Budget,
    table::Recipe,
    tests::support::{Converted, budget, convert_with, definition},
};

fn select(columns: &str, query: &str, text: &str, budget: &Budget) -> Converted {
    let target = definition(columns, &[&format!("sql={query}"), "max_bad_rows=100%"]);
    convert_with(&Recipe::new(&target, &[], crate::sql::tables_named).unwrap(), "in.csv", text.as_bytes(), budget)
}

fn reasons(converted: &Converted) -> Vec<String> {
    converted.rejects().iter().map(|reject| reject["reason"].to_string()).collect()
}

/// An integer that may fail or be NULL, made by the forms that evaluate only some of their parts.
fn number(random: &mut Rng, depth: u8) -> String {
    if depth == 0 {
        return random.choice(["CAST(a AS int)", "CAST(b AS int)", "TRY_CAST(a AS int)", "1", "1 / 0"]).unwrap().into();
    }
    let [x, y, z] = std::array::from_fn(|_| {
        let depth = random.u8(..depth);
        format!("({})", number(random, depth))
    });
    match random.u8(..11) {
        0 => format!("{x} / {y}"),
        1 => format!("try({x} % {y})"),
        2 => format!("coalesce({x}, {y}, {z})"),
        3 => format!("nullif({x}, {y})"),
        4 => format!("CASE {x} WHEN 0 THEN {y} WHEN {y} THEN {z} END"),
        5 => format!("if({x} > 0 AND {y} < 2, {z}, 0)"),
        6 => format!("if({x} IS NULL OR NOT {y} = 1, 2, {z})"),
        7 => format!("CAST({x} IN (0, 2, {y}) AS int)"),
        8 => format!("CAST({x} BETWEEN {y} AND {z} AS int)"),
        9 => format!("ARRAY[{x}, {y}][{z}]"),
        _ => format!("CAST(split(concat_ws('-', CAST({x} AS varchar), b), '-')[{y}] AS int)"),
    }
}

#[test]
fn rows_together_end_as_each_does_alone() {
    const CELLS: [&str; 4] = ["0", "2", "", "x"];
    let rows = Vec::from_iter(CELLS.iter().flat_map(|a| CELLS.map(|b| format!("{a},{b}\n"))));
    let text = format!("a,b\n{}", rows.concat());
    let (mut good, mut bad) = (0, 0);
    for seed in 0..25 {
        let query = format!("SELECT a, b, {} AS v FROM source", number(&mut Rng::with_seed(seed), 3));
        let run = |text: &str| select("a string, b string, v int", &query, text, &budget());
        let (together, alone) = (run(&text), Vec::from_iter(rows.iter().map(|row| run(&format!("a,b\n{row}")))));
        assert_eq!(together.rows(), Vec::from_iter(alone.iter().flat_map(Converted::rows)), "{query}");
        assert_eq!(reasons(&together), Vec::from_iter(alone.iter().flat_map(reasons)), "{query}");
        (good, bad) = (good + together.rows().len(), bad + reasons(&together).len());
    }
    assert!(good > 50 && bad > 50, "{good} and {bad}");
}

#[test]
fn threads_change_neither_the_rows_nor_the_order_of_the_bad_ones() {
    let text = (0..9000).fold("n\n".to_owned(), |text, n| text + &format!("{n}\n"));
    let query = "SELECT 1000 * k / (k % 1000) AS v FROM (SELECT CAST(n AS int) AS k FROM source) WHERE k % 3 = 0";
    let expected = (0..9000).filter(|n| n % 3 == 0 && n % 1000 > 0).map(|n| (1000 * n / (n % 1000)).to_string());
    for (threads, chunk_bytes) in [(1, 1 << 20), (2, 1 << 20), (4, 700)] {
        let converted = select("v int", query, &text, &Budget { threads, chunk_bytes, ..budget() });
        assert_eq!(converted.rows(), Vec::from_iter(expected.clone()));
        assert_eq!(Vec::from_iter(converted.rejects().iter().map(|reject| reject["line"].clone())), [2, 3002, 6002]);
    }
}

#[test]
fn large_values_inside_an_expression_are_made_for_fewer_rows_at_a_time() {
    let sizes = [3, 5_000_000, 7, 17_000_000, 5_000_000, 1];
    let text = sizes.iter().fold("n\n".to_owned(), |text, size| text + &format!("{size}\n"));
    let converted = select("v int", "SELECT length(rpad('', CAST(n AS int), 'ab')) AS v FROM source", &text, &budget());
    assert_eq!(converted.rows().join(" "), "3 5000000 7 5000000 1");
    assert!(matches!(&reasons(&converted)[..], [reason] if reason.contains("16 MiB")));
}

//! Functions of text. Positions count code points, from 1.

use super::{
    call::{Call, Function},
    node::{Node, Outcome, Refusable, check_size},
    ty::Ty::{self, Text},
    value::Value,
};

const NUMBER: Ty = Ty::BIGINT;
/// Athena's limit on the product of the two lengths.
const MAX_DISTANCE_STEPS: usize = 1_000_000;

pub const FUNCTIONS: &[Function] = &[
    ("length", |call| match call.ty(0)? {
        Ty::Binary => call.takes(&[Ty::Binary])?.gives(NUMBER, |values| Ok(values[0].bytes().len().into())),
        _ => call.takes(&[Text])?.gives(NUMBER, |values| Ok(length(values[0].text()).into())),
    }),
    ("lower", |call| of_text(call, |text| text.chars().map(|c| c.to_lowercase().next().unwrap_or(c)).collect())),
    // One character for one, so `ß` stays.
    ("upper", |call| {
        of_text(call, |text| {
            text.chars().map(|c| c.to_uppercase().next().filter(|_| c.to_uppercase().len() == 1).unwrap_or(c)).collect()
        })
    }),
    ("reverse", |call| of_text(call, |text| text.chars().rev().collect())),
    ("trim", |call| trim(call, true, true)),
    ("ltrim", |call| trim(call, true, false)),
    ("rtrim", |call| trim(call, false, true)),
    ("substr substring", |call| {
        let call = call.or(3, NUMBER, i64::MAX).takes(&[Text, NUMBER, NUMBER])?;
        call.gives(Text, |values| Ok(substring(values[0].text(), values[1].integer(), values[2].integer()).into()))
    }),
    ("left", |call| {
        call.takes(&[Text, NUMBER])?.gives(Text, |values| Ok(first(values[0].text(), kept(values)).into()))
    }),
    ("right", |call| {
        call.takes(&[Text, NUMBER])?.gives(Text, |values| {
            let text = values[0].text();
            Ok(text[first(text, length(text) - kept(values)).len()..].into())
        })
    }),
    ("concat", |call| {
        let types = vec![Text; call.arguments.len().max(2)];
        call.takes(&types)?.gives(Text, |values| Ok(values.iter().map(Value::text).collect::<String>().into()))
    }),
    ("concat_ws", concat_with_separator),
    ("replace", |call| {
        call.or(3, Text, "").takes(&[Text, Text, Text])?.gives(Text, |values| {
            let (text, old, new) = (values[0].text(), values[1].text(), values[2].text());
            check_size(text.matches(old).count().saturating_mul(new.len()))?;
            Ok(text.replace(old, new).into())
        })
    }),
    ("translate", |call| {
        call.takes(&[Text, Text, Text])?.gives(Text, |values| {
            let mut swaps = std::collections::HashMap::new();
            let mut replacements = values[2].text().chars();
            for old in values[1].text().chars() {
                swaps.entry(old).or_insert(replacements.next());
            }
            Ok(values[0].text().chars().filter_map(|c| *swaps.get(&c).unwrap_or(&Some(c))).collect::<String>().into())
        })
    }),
    ("lpad", |call| call.takes(&[Text, NUMBER, Text])?.gives(Text, |values| pad(values, true))),
    ("rpad", |call| call.takes(&[Text, NUMBER, Text])?.gives(Text, |values| pad(values, false))),
    ("strpos", |call| {
        call.takes(&[Text, Text])?.gives(NUMBER, |values| {
            let text = values[0].text();
            Ok(text.find(values[1].text()).map_or(0, |offset| length(&text[..offset]) + 1).into())
        })
    }),
    ("starts_with", |call| {
        call.takes(&[Text, Text])?
            .gives(Ty::Boolean, |values| Ok(values[0].text().starts_with(values[1].text()).into()))
    }),
    ("split_part", |call| {
        call.takes(&[Text, Text, NUMBER])?.gives(Text, |values| {
            let index = usize::try_from(values[2].exact() - 1).map_err(|_| "parts are counted from 1")?;
            Ok(match values[1].text() {
                "" => values[0].text().chars().nth(index).map(String::from).into(),
                delimiter => values[0].text().split(delimiter).nth(index).into(),
            })
        })
    }),
    ("chr", |call| {
        call.takes(&[NUMBER])?.gives(Text, |values| {
            let character = u32::try_from(values[0].exact()).ok().and_then(char::from_u32);
            Ok(character.ok_or("the number is no Unicode character")?.to_string().into())
        })
    }),
    ("codepoint", |call| {
        call.takes(&[Text])?.gives(Ty::INTEGER, |values| {
            Ok((values[0].text().parse::<char>().map_err(|_| "it takes one character")? as usize).into())
        })
    }),
    ("levenshtein_distance", |call| {
        call.takes(&[Text, Text])?.gives(NUMBER, |values| match (values[0].text(), values[1].text()) {
            (a, b) if length(a) * length(b) > MAX_DISTANCE_STEPS => Err("the texts are too long to compare".into()),
            (a, b) => Ok(strsim::levenshtein(a, b).into()),
        })
    }),
];

pub fn length(text: &str) -> usize {
    text.chars().count()
}

pub fn first(text: &str, count: usize) -> &str {
    text.char_indices().nth(count).map_or(text, |(end, _)| &text[..end])
}

fn of_text(call: Call, apply: fn(&str) -> String) -> Refusable<Node> {
    call.takes(&[Text])?.gives(Text, move |values| Ok(apply(values[0].text()).into()))
}

/// How many characters `left` and `right` keep. A negative count is how many they drop.
fn kept(values: &[Value]) -> usize {
    let (length, count) = (length(values[0].text()) as i128, values[1].exact());
    (if count < 0 { length + count } else { count }).clamp(0, length) as usize
}

/// As Java has it: spaces that do not break a line are not white.
fn is_white(c: char) -> bool {
    (c.is_whitespace() || ('\x1c'..='\x1f').contains(&c)) && !matches!(c, '\u{85}' | '\u{a0}' | '\u{2007}' | '\u{202f}')
}

fn trim(call: Call, at_start: bool, at_end: bool) -> Refusable<Node> {
    let types = vec![Text; call.arguments.len().clamp(1, 2)];
    call.takes(&types)?.gives(Text, move |values| {
        let is_unwanted = |c| values.get(1).map_or_else(|| is_white(c), |unwanted| unwanted.text().contains(c));
        let text = values[0].text().trim_start_matches(|c| at_start && is_unwanted(c));
        Ok(text.trim_end_matches(|c| at_end && is_unwanted(c)).into())
    })
}

fn substring(text: &str, start: i64, count: i64) -> &str {
    let skipped = if start < 0 { length(text) as i64 + start } else { start - 1 };
    match (usize::try_from(skipped), usize::try_from(count)) {
        (Ok(skipped), Ok(count)) => first(&text[first(text, skipped).len()..], count),
        _ => "",
    }
}

fn pad(values: &[Value], at_start: bool) -> Outcome {
    let width = usize::try_from(values[1].exact()).map_err(|_| "the width is negative")?;
    check_size(width)?;
    if values[2].text().is_empty() {
        return Err("there is nothing to pad with".into());
    }
    let text = first(values[0].text(), width);
    let padding: String = values[2].text().chars().cycle().take(width - length(text)).collect();
    Ok(if at_start { padding + text } else { text.to_owned() + &padding }.into())
}

fn concat_with_separator(call: Call) -> Refusable<Node> {
    let types = vec![Text; call.arguments.len().max(2)];
    let arguments = call.takes(&types)?.arguments;
    Ok(Node::new(Text, move |row| {
        let Value::Text(separator) = arguments[0].run(row)? else { return Ok(Value::Null) };
        let (mut parts, mut bytes) = (Vec::new(), 0);
        for argument in &arguments[1..] {
            if let Value::Text(part) = argument.run(row)? {
                bytes += part.len() + separator.len();
                check_size(bytes)?;
                parts.push(part);
            }
        }
        Ok(parts.join(&separator).into())
    }))
}

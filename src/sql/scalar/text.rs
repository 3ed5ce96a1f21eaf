//! Functions of text. Positions count code points, from 1.

use super::{
    call::{Call, Function},
    failure::{Checked, Refusable, check_size},
    node::{Node, run_each},
    ty::Ty::{self, Text},
    value::Outcome,
    values::{Arguments, Values},
};

const NUMBER: Ty = Ty::BIGINT;
/// Athena's limit on the product of the two lengths.
const MAX_DISTANCE_STEPS: usize = 1_000_000;

pub const FUNCTIONS: &[Function] = &[
    ("length", |call| match call.ty(0)? {
        Ty::Binary => call.takes(&[Ty::Binary])?.gives(NUMBER, |values| Ok(values.bytes(0)?.len().into())),
        _ => call.takes(&[Text])?.gives(NUMBER, |values| Ok(length(values.text(0)?).into())),
    }),
    ("lower", |call| change_case(call, str::to_ascii_lowercase, |c| c.to_lowercase().next().unwrap_or(c))),
    // One character for one, so `ß` stays.
    ("upper", |call| {
        change_case(call, str::to_ascii_uppercase, |c| {
            c.to_uppercase().next().filter(|_| c.to_uppercase().len() == 1).unwrap_or(c)
        })
    }),
    ("reverse", |call| {
        call.takes(&[Text])?.gives(Text, |values| Ok(values.text(0)?.chars().rev().collect::<String>().into()))
    }),
    ("trim", |call| trim(call, true, true)),
    ("ltrim", |call| trim(call, true, false)),
    ("rtrim", |call| trim(call, false, true)),
    ("substr substring", |call| {
        let call = call.or(3, NUMBER, i64::MAX).takes(&[Text, NUMBER, NUMBER])?;
        call.gives(Text, |values| Ok(substring(values.text(0)?, values.integer(1)?, values.integer(2)?).into()))
    }),
    ("left", |call| {
        call.takes(&[Text, NUMBER])?.gives(Text, |values| Ok(first(values.text(0)?, kept(values)?).into()))
    }),
    ("right", |call| {
        call.takes(&[Text, NUMBER])?.gives(Text, |values| {
            let text = values.text(0)?;
            Ok(text[first(text, length(text) - kept(values)?).len()..].into())
        })
    }),
    ("concat", |call| {
        let types = vec![Text; call.arguments.len().max(2)];
        call.takes(&types)?.gives(Text, |values| join(values.all.iter().map(|part| part.text(values.row)), ""))
    }),
    ("concat_ws", concat_with_separator),
    ("replace", |call| {
        call.or(3, Text, "").takes(&[Text, Text, Text])?.gives(Text, |values| {
            let (text, old, new) = (values.text(0)?, values.text(1)?, values.text(2)?);
            if check_size((text.len() + 1).saturating_mul(new.len())).is_err() {
                check_size(text.matches(old).count().saturating_mul(new.len()))?;
            }
            Ok(old.parse::<char>().map_or_else(|_| text.replace(old, new), |old| text.replace(old, new)).into())
        })
    }),
    ("translate", |call| {
        call.takes(&[Text, Text, Text])?.gives(Text, |values| {
            let mut swaps = std::collections::HashMap::new();
            let mut replacements = values.text(2)?.chars();
            for old in values.text(1)?.chars() {
                swaps.entry(old).or_insert(replacements.next());
            }
            Ok(values.text(0)?.chars().filter_map(|c| *swaps.get(&c).unwrap_or(&Some(c))).collect::<String>().into())
        })
    }),
    ("lpad", |call| call.takes(&[Text, NUMBER, Text])?.gives(Text, |values| pad(values, true))),
    ("rpad", |call| call.takes(&[Text, NUMBER, Text])?.gives(Text, |values| pad(values, false))),
    ("strpos", |call| {
        call.takes(&[Text, Text])?.gives(NUMBER, |values| {
            let text = values.text(0)?;
            Ok(text.find(values.text(1)?).map_or(0, |offset| length(&text[..offset]) + 1).into())
        })
    }),
    ("starts_with", |call| {
        call.takes(&[Text, Text])?.gives(Ty::Boolean, |values| Ok(values.text(0)?.starts_with(values.text(1)?).into()))
    }),
    ("split_part", |call| {
        call.takes(&[Text, Text, NUMBER])?.gives(Text, |values| {
            let index = usize::try_from(values.exact(2)? - 1).map_err(|_| "parts are counted from 1")?;
            Ok(match values.text(1)? {
                "" => values.text(0)?.chars().nth(index).map(String::from).into(),
                delimiter => parts(values.text(0)?, delimiter, usize::MAX).nth(index).into(),
            })
        })
    }),
    ("chr", |call| {
        call.takes(&[NUMBER])?.gives(Text, |values| {
            let character = u32::try_from(values.exact(0)?).ok().and_then(char::from_u32);
            Ok(character.ok_or("the number is no Unicode character")?.to_string().into())
        })
    }),
    ("codepoint", |call| {
        call.takes(&[Text])?.gives(Ty::INTEGER, |values| {
            Ok((values.text(0)?.parse::<char>().map_err(|_| "it takes one character")? as usize).into())
        })
    }),
    ("levenshtein_distance", |call| {
        call.takes(&[Text, Text])?.gives(NUMBER, |values| match (values.text(0)?, values.text(1)?) {
            (a, b) if length(a) * length(b) > MAX_DISTANCE_STEPS => Err("the texts are too long to compare".into()),
            (a, b) => Ok(strsim::levenshtein(a, b).into()),
        })
    }),
];

pub fn length(text: &str) -> usize {
    text.chars().count()
}

pub fn first(text: &str, count: usize) -> &str {
    match text.get(..count.min(text.len())) {
        Some(start) if start.is_ascii() => start,
        _ => text.char_indices().nth(count).map_or(text, |(end, _)| &text[..end]),
    }
}

/// As `str::splitn`, whose search takes longer to set up than most cells take to look through.
pub fn parts<'a>(text: &'a str, delimiter: &str, mut most: usize) -> impl Iterator<Item = &'a str> {
    let mut rest = Some(text);
    std::iter::from_fn(move || {
        let text = rest.take()?;
        most -= 1;
        let found = match delimiter.as_bytes() {
            _ if most == 0 => None,
            [one] => text.bytes().position(|byte| byte == *one),
            several => memchr::memmem::find(text.as_bytes(), several),
        };
        rest = found.map(|at| &text[at + delimiter.len()..]);
        Some(&text[..found.unwrap_or(text.len())])
    })
}

fn change_case(call: Call, of_ascii: fn(&str) -> String, of_any: fn(char) -> char) -> Refusable<Node> {
    call.takes(&[Text])?.gives(Text, move |values| {
        let text = values.text(0)?;
        Ok(if text.is_ascii() { of_ascii(text) } else { text.chars().map(of_any).collect() }.into())
    })
}

/// How many characters `left` and `right` keep. A negative count is how many they drop.
fn kept(values: Arguments) -> Checked<usize> {
    let (length, count) = (length(values.text(0)?) as i128, values.exact(1)?);
    Ok((if count < 0 { length + count } else { count }).clamp(0, length) as usize)
}

/// As Java has it: spaces that do not break a line are not white.
fn is_white(c: char) -> bool {
    (c.is_whitespace() || ('\x1c'..='\x1f').contains(&c)) && !matches!(c, '\u{85}' | '\u{a0}' | '\u{2007}' | '\u{202f}')
}

fn trim(call: Call, at_start: bool, at_end: bool) -> Refusable<Node> {
    let types = vec![Text; call.arguments.len().clamp(1, 2)];
    call.takes(&types)?.gives(Text, move |values| {
        let unwanted = values.all.get(1).map(|unwanted| unwanted.text(values.row)).transpose()?;
        let is_unwanted = |c| unwanted.map_or_else(|| is_white(c), |unwanted| unwanted.contains(c));
        let text = values.text(0)?.trim_start_matches(|c| at_start && is_unwanted(c));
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

fn pad(values: Arguments, at_start: bool) -> Outcome {
    let width = usize::try_from(values.exact(1)?).map_err(|_| "the width is negative")?;
    check_size(width)?;
    if values.text(2)?.is_empty() {
        return Err("there is nothing to pad with".into());
    }
    let text = first(values.text(0)?, width);
    let padding: String = values.text(2)?.chars().cycle().take(width - length(text)).collect();
    Ok(if at_start { padding + text } else { text.to_owned() + &padding }.into())
}

pub fn join<'a>(parts: impl Iterator<Item = Checked<&'a str>> + Clone, separator: &str) -> Outcome<'static> {
    let bytes = parts.clone().map(|part| Ok(part?.len() + separator.len())).sum::<Checked<usize>>()?;
    check_size(bytes)?;
    let mut joined = String::with_capacity(bytes);
    for (index, part) in parts.enumerate() {
        if index > 0 && !separator.is_empty() {
            joined += separator;
        }
        joined += part?;
    }
    Ok(joined.into())
}

fn concat_with_separator(call: Call) -> Refusable<Node> {
    let types = vec![Text; call.arguments.len().max(2)];
    let arguments = call.takes(&types)?.arguments;
    Ok(Node::new(Text, move |scope, rows| {
        let separators = arguments[0].run(scope, rows)?;
        let rows = separators.filled_among(rows);
        let Some(parts) = run_each(&arguments[1..], scope, &rows)? else { return Ok(Values::null()) };
        scope.make(&Text, &rows, |row| {
            let filled = parts.iter().filter(|part| !part.at(row).is_null());
            join(filled.map(|part| part.text(row)), separators.text(row)?)
        })
    }))
}

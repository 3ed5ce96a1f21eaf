//! LIKE, and regular expressions in Java's syntax. Both run on the `regex` crate, whose time is linear.

use regex::{Captures, Regex};

use super::{
    call::{Call, Function},
    collections::{array_of, array_type},
    failure::{Checked, Refusable, check_size},
    node::Node,
    ty::Ty::{self, Text},
    value::{Outcome, Value},
    values::Arguments,
};

pub const FUNCTIONS: &[Function] = &[
    ("regexp_like", |call| {
        let pattern = call.compiling(1, |pattern| compile(&translate(pattern, r"(?:\n?\z)")?))?;
        call.takes(&[Text, Text])?
            .gives(Ty::Boolean, move |values| Ok(pattern.of(values.text(1)?)?.is_match(values.text(0)?).into()))
    }),
    ("regexp_extract", |call| {
        of_matches(call.or(3, Ty::BIGINT, 0_i64), &[Ty::BIGINT], Text, |values, matches| {
            matches.next().map_or(Ok(Value::Null), |found| Ok(group(&found, values.exact(2)?)?.into()))
        })
    }),
    ("regexp_extract_all", |call| {
        of_matches(call.or(3, Ty::BIGINT, 0_i64), &[Ty::BIGINT], array_type(&Text), |values, matches| {
            array_of(matches.map(|found| group(&found, values.exact(2)?)))
        })
    }),
    ("regexp_replace", |call| of_matches(call.or(3, Text, ""), &[Text], Text, replace)),
    ("regexp_split", |call| {
        of_matches(call, &[], array_type(&Text), |values, matches| {
            let (text, mut start) = (values.text(0)?, 0);
            let gaps = matches.map(|found| found.get_match().range()).chain(std::iter::once(text.len()..text.len()));
            array_of(gaps.map(|gap| Ok(Some(&text[std::mem::replace(&mut start, gap.end)..gap.start]))))
        })
    }),
];

/// `text LIKE pattern`. Only a declared `escape` is one.
pub fn like(call: Call, escape: Option<char>) -> Refusable<Node> {
    let pattern = call.compiling(1, move |pattern| {
        let (mut translated, mut characters) = (String::new(), pattern.chars());
        while let Some(c) = characters.next() {
            translated += &match c {
                _ if Some(c) == escape => {
                    let escaped = characters.next().filter(|next| ['%', '_', c].contains(next));
                    regex::escape(&escaped.ok_or("the escape must be followed by %, _ or itself")?.to_string())
                }
                '%' => ".*".into(),
                '_' => ".".into(),
                _ => regex::escape(&c.to_string()),
            };
        }
        compile(&format!(r"(?s)\A{translated}\z"))
    })?;
    call.takes(&[Text, Text])?
        .gives(Ty::Boolean, move |values| Ok(pattern.of(values.text(1)?)?.is_match(values.text(0)?).into()))
}

fn compile(pattern: &str) -> Refusable<Regex> {
    Regex::new(pattern).map_err(|error| {
        let cause = error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned();
        format!("the pattern cannot be used: {cause}")
    })
}

fn is_multiline(pattern: &str) -> bool {
    pattern.split("(?").skip(1).any(|flags| flags.chars().take_while(char::is_ascii_lowercase).any(|c| c == 'm'))
}

/// From Java's syntax to the crate's. `end` stands for `$`, which in Java also matches before a final line break.
fn translate(pattern: &str, end: &str) -> Refusable<String> {
    let unsupported = |what: &str| Err(format!("the pattern cannot be used: {what} is not supported"));
    let is_multiline = is_multiline(pattern);
    let (mut translated, mut characters, mut depth) = (String::new(), pattern.chars().peekable(), 0);
    while let Some(c) = characters.next() {
        match (c, characters.peek().copied()) {
            ('\\', Some(escaped)) => {
                characters.next();
                match escaped {
                    'd' => translated += "[0-9]",
                    'D' => translated += "[^0-9]",
                    'w' => translated += "[0-9A-Za-z_]",
                    'W' => translated += "[^0-9A-Za-z_]",
                    's' => translated += r"[\t-\r\x20]",
                    'S' => translated += r"[^\t-\r\x20]",
                    'v' | 'U' => return unsupported(&format!("\\{escaped}")),
                    'p' | 'P' | 'x' if characters.peek() == Some(&'{') => {
                        let name: String = characters.by_ref().take_while(|c| *c != '}').collect();
                        translated += &format!("\\{escaped}{name}}}");
                    }
                    _ if escaped.is_ascii_alphanumeric() => translated.extend(['\\', escaped]),
                    _ => translated += &regex::escape(&escaped.to_string()),
                }
            }
            ('[', Some(':')) if depth > 0 => return unsupported("[:class:]"),
            ('-', Some('-')) | ('~', Some('~')) if depth > 0 => return unsupported("an unescaped -- or ~~ in a class"),
            ('*' | '+' | '?' | '}', Some('+')) if depth == 0 => return unsupported("a possessive quantifier"),
            ('$', _) if depth == 0 && !is_multiline => translated += end,
            _ => {
                depth = (depth + i32::from(c == '[') - i32::from(c == ']')).max(0);
                translated.push(c);
            }
        }
    }
    Ok(translated)
}

/// The crate has no `$` like Java's, so there is one pattern for each kind of text.
struct Pattern {
    for_most_texts: Regex,
    for_final_break: Regex,
}

impl Pattern {
    fn new(pattern: &str) -> Refusable<Self> {
        Ok(Self {
            for_most_texts: compile(&translate(pattern, r"\z")?)?,
            for_final_break: compile(&translate(pattern, "(?m:$)")?)?,
        })
    }

    fn suiting(&self, text: &str) -> Checked<&Regex> {
        let Some(rest) = text.strip_suffix('\n') else { return Ok(&self.for_most_texts) };
        // Java's `^` does not match after a final line break.
        let regex = &self.for_final_break;
        if is_multiline(self.for_most_texts.as_str())
            && regex.as_str().contains('^')
            && regex.is_match_at(text, text.len())
        {
            return Err("this (?m) pattern is not supported on text that ends in a line break; rtrim it".into());
        }
        let has_end = self.for_most_texts.as_str() != self.for_final_break.as_str();
        let may_stop_early = || {
            self.for_final_break
                .find_iter(text)
                .any(|found| rest.get(found.end()..).is_some_and(|after| after.starts_with('\n')))
        };
        if has_end && may_stop_early() {
            return Err(r"`$` is not supported on text with several line breaks, one of them last; write \z".into());
        }
        Ok(&self.for_final_break)
    }
}

type Matches<'a, 't> = &'a mut dyn Iterator<Item = Captures<'t>>;

/// For a function of a text, a pattern and `more`.
fn of_matches(
    call: Call,
    more: &[Ty],
    ty: Ty,
    apply: for<'t> fn(Arguments<'t>, Matches<'_, 't>) -> Outcome<'t>,
) -> Refusable<Node> {
    let pattern = call.compiling(1, Pattern::new)?;
    call.takes(&[&[Text, Text], more].concat())?.gives(ty, move |values| {
        let (text, pattern) = (values.text(0)?, pattern.of(values.text(1)?)?);
        let (regex, mut start) = (pattern.suiting(text)?, Some(0));
        // Unlike the crate's own iterator, Java finds an empty match straight after another.
        let mut matches = std::iter::from_fn(|| {
            let found = regex.captures_at(text, start?)?;
            let end = found.get_match().end();
            start = if found.get_match().is_empty() {
                text[end..].chars().next().map(|c| end + c.len_utf8())
            } else {
                Some(end)
            };
            Some(found)
        });
        apply(values, &mut matches)
    })
}

fn group<'t>(found: &Captures<'t>, number: i128) -> Checked<Option<&'t str>> {
    let number = usize::try_from(number).ok().filter(|number| *number < found.len());
    Ok(found.get(number.ok_or("the pattern has no such group")?).map(|group| group.as_str()))
}

fn replace<'t>(values: Arguments<'t>, matches: Matches) -> Outcome<'t> {
    let text = values.text(0)?;
    let (mut replaced, mut copied) = (String::with_capacity(text.len()), 0);
    for found in matches {
        replaced += &text[copied..found.get_match().start()];
        copied = found.get_match().end();
        expand(values.text(2)?, &found, &mut replaced)?;
    }
    Ok((replaced + &text[copied..]).into())
}

/// Appends `template`, with `$1` and `${name}` filled in.
fn expand(template: &str, found: &Captures, output: &mut String) -> Checked<()> {
    let invalid = r"in a replacement, $ is followed by a group and \ by a character";
    let mut characters = template.chars().peekable();
    while let Some(c) = characters.next() {
        match c {
            '\\' => output.push(characters.next().ok_or(invalid)?),
            '$' if characters.next_if_eq(&'{').is_some() => {
                let name: String = characters.by_ref().take_while(|c| *c != '}').collect();
                *output += found.name(&name).map_or("", |group| group.as_str());
            }
            '$' => {
                let mut number = characters.next().and_then(|c| c.to_digit(10)).ok_or(invalid)?;
                while let Some(longer) = characters.peek().and_then(|c| Some(number * 10 + c.to_digit(10)?))
                    && (longer as usize) < found.len()
                {
                    number = longer;
                    characters.next();
                }
                *output += group(found, number.into())?.unwrap_or_default();
            }
            _ => output.push(c),
        }
        check_size(output.len())?;
    }
    Ok(())
}

//! The words, symbols and literals that DDL and Glue type strings are made of.

use crate::error::{Error, Result};

pub struct Scanner<'a> {
    whole: &'a str,
    rest: &'a str,
}

fn is_word_character(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { whole: text, rest: text }
    }

    fn skip_blanks(&mut self) {
        loop {
            self.rest = self.rest.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
            let comment_end = match self.rest.get(..2) {
                Some("--") => "\n",
                Some("/*") => "*/",
                _ => return,
            };
            self.rest = self.rest[2..].split_once(comment_end).map_or("", |(_, after)| after);
        }
    }

    pub fn at_end(&mut self) -> bool {
        self.skip_blanks();
        self.rest.is_empty()
    }

    pub fn line(&self) -> u64 {
        self.whole[..self.whole.len() - self.rest.len()].matches('\n').count() as u64 + 1
    }

    pub fn expected(&mut self, what: &str) -> Error {
        if self.at_end() {
            return Error::usage(format!("expected {what}, but the text ends"));
        }
        let found: String = self.rest.chars().take_while(|c| *c != '\n').take(24).collect();
        Error::usage(format!("expected {what}, found {found:?}"))
    }

    pub fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        self.skip_blanks();
        let (taken, rest) = self.rest.split_at(self.rest.find(|c| !wanted(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    pub fn word(&mut self) -> &'a str {
        self.take_while(is_word_character)
    }

    /// Takes the space-separated keywords of `phrase`: all of them or none.
    pub fn keywords(&mut self, phrase: &str) -> bool {
        let before = self.rest;
        let found = phrase.split(' ').all(|keyword| self.word().eq_ignore_ascii_case(keyword));
        if !found {
            self.rest = before;
        }
        found
    }

    pub fn expect_keywords(&mut self, phrase: &str) -> Result<()> {
        if self.keywords(phrase) { Ok(()) } else { Err(self.expected(phrase)) }
    }

    pub fn peek(&mut self) -> Option<char> {
        self.skip_blanks();
        self.rest.chars().next()
    }

    pub fn symbol(&mut self, symbol: char) -> bool {
        self.skip_blanks();
        self.rest.strip_prefix(symbol).map(|rest| self.rest = rest).is_some()
    }

    pub fn expect(&mut self, symbol: char) -> Result<()> {
        if self.symbol(symbol) { Ok(()) } else { Err(self.expected(&format!("`{symbol}`"))) }
    }

    pub fn number(&mut self) -> Result<u32> {
        self.take_while(|c| c.is_ascii_digit()).parse().map_err(|_| self.expected("a number"))
    }

    /// A bare or backquoted name, in lower case as Glue keeps it.
    pub fn name(&mut self) -> Result<String> {
        let name = match self.peek() {
            Some(quote @ ('`' | '"')) => self.quoted(quote, false)?,
            _ => self.word().to_owned(),
        };
        if name.is_empty() { Err(self.expected("a name")) } else { Ok(name.to_lowercase()) }
    }

    /// A string literal with Hive's backslash escapes.
    pub fn literal(&mut self) -> Result<String> {
        match self.peek() {
            Some(quote @ ('\'' | '"')) => self.quoted(quote, true),
            _ => Err(self.expected("a quoted string")),
        }
    }

    /// One or more comma-separated items between `open` and `close`.
    pub fn list<T>(&mut self, open: char, close: char, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect(open)?;
        let mut items = vec![item(self)?];
        while self.symbol(',') {
            items.push(item(self)?);
        }
        if self.symbol(close) { Ok(items) } else { Err(self.expected(&format!("`,` or `{close}`"))) }
    }

    fn quoted(&mut self, quote: char, escapes: bool) -> Result<String> {
        let mut text = String::new();
        let mut rest = self.rest[1..].chars();
        while let Some(c) = rest.next() {
            if c == '\\' && escapes {
                rest = unescape(rest.as_str(), &mut text).chars();
            } else if c != quote {
                text.push(c);
            } else if rest.as_str().starts_with(quote) && escapes {
                return Err(Error::usage(format!(
                    "Athena's DDL drops {quote}{quote} inside a string; write \\{quote} for a quote, or give a query with `create --sql FILE`"
                )));
            } else if rest.as_str().starts_with(quote) {
                text.extend(rest.next());
            } else {
                self.rest = rest.as_str();
                return Ok(text);
            }
        }
        Err(Error::usage(format!("a {quote} is never closed")))
    }
}

/// Reads what follows a backslash into `text`, and returns the rest.
fn unescape<'a>(after: &'a str, text: &mut String) -> &'a str {
    let coded = |digits: Option<&str>, radix| {
        let digits = digits.filter(|digits| digits.chars().all(|c| c.is_digit(radix)))?;
        char::from_u32(u32::from_str_radix(digits, radix).ok()?)
    };
    if let Some(c) = coded(after.get(..3), 8).filter(char::is_ascii) {
        text.push(c);
        return &after[3..];
    }
    if let Some(c) = coded(after.strip_prefix('u').and_then(|digits| digits.get(..4)), 16) {
        text.push(c);
        return &after[5..];
    }
    let mut rest = after.chars();
    match rest.next() {
        Some('0') => text.push('\0'),
        Some('b') => text.push('\u{8}'),
        Some('n') => text.push('\n'),
        Some('r') => text.push('\r'),
        Some('t') => text.push('\t'),
        Some('Z') => text.push('\u{1a}'),
        Some(wildcard @ ('%' | '_')) => text.extend(['\\', wildcard]),
        other => text.extend(other),
    }
    rest.as_str()
}

//! Puts each row of a JSON file on a line of its own, however the file is laid out, holding one row at a time.
//!
//! A row gets the line on which it starts, or if an earlier row has that, the next that is free. A line that is not JSON is
//! passed on, to be skipped or to become a bad row. Where a mistake leaves the rows around it in doubt, the file is refused.

use crate::{
    error::{Error, Result},
    read::text::{
        decode::{End, TextReader, TextSource},
        spans::MAX_RECORD_BYTES,
    },
    table::MAX_NESTING,
    values::json,
};

const READ_BYTES: usize = 256 << 10;
/// About the most that one step passes on of lines that need no change.
const LONE_BYTES: usize = 4 << 10;
/// With the marks that joined files and JSON text sequences leave between values.
const BLANKS: [char; 7] = [' ', '\t', '\n', '\r', '\u{feff}', '\u{1e}', '\u{1a}'];

pub struct Framer<'a> {
    reader: TextReader<'a>,
    input: String,
    /// How much of the input is dealt with.
    at: usize,
    end: Option<End>,
    /// Of the file, at `at`.
    line: u64,
    lines_written: u64,
    /// `hivedrop.records`.
    path: String,
    /// The objects and arrays that enclose `at`.
    open: Vec<Container>,
}

#[derive(Clone, Copy)]
struct Container {
    is_array: bool,
    /// How many bytes of the path lead here, if it is on the path.
    reached: Option<usize>,
    has_values: bool,
    /// Whether it is an object whose key on the path is yet to come.
    awaits_key: bool,
}

/// Why a step was not taken. Nothing has changed.
enum Stop {
    NeedMore,
    Refuse(Error),
}

type Step<T = ()> = Result<T, Stop>;

impl<'a> Framer<'a> {
    pub fn new(reader: TextReader<'a>, path: &str) -> Result<Self> {
        let mut framer = Self {
            reader,
            input: String::new(),
            at: 0,
            end: None,
            line: 1,
            lines_written: 0,
            path: path.to_owned(),
            open: Vec::new(),
        };
        framer.read_more().map(|()| framer)
    }

    /// What has been read and not yet framed.
    pub fn rest(&self) -> &str {
        &self.input[self.at..]
    }

    fn read_more(&mut self) -> Result<()> {
        self.input.drain(..std::mem::take(&mut self.at));
        if self.input.len() > MAX_RECORD_BYTES {
            let message = "a JSON value is longer than the limit of 16 MiB; if it holds the rows, give their path in hivedrop.records";
            return Err(Error::data(message).at_line(self.line));
        }
        let length = (2 * self.input.len()).clamp(READ_BYTES, MAX_RECORD_BYTES + READ_BYTES);
        self.end = self.reader.fill(&mut self.input, length)?;
        Ok(())
    }

    fn is_finished(&self) -> bool {
        matches!(self.end, Some(End::Finished))
    }

    /// The first character from `from` on that is not blank, with its place. `None` at the end of the file.
    fn significant(&self, from: usize) -> Step<Option<(usize, char)>> {
        let text = self.rest()[from..].trim_start_matches(BLANKS);
        match text.chars().next() {
            None if !self.is_finished() => Err(Stop::NeedMore),
            next => Ok(next.map(|next| (self.rest().len() - text.len(), next))),
        }
    }

    /// The place after `wanted`, which must come next.
    fn expect(&self, from: usize, wanted: char) -> Step<usize> {
        match self.significant(from)?.ok_or(Stop::NeedMore)? {
            (at, found) if found == wanted => Ok(at + 1),
            (at, _) => Err(self.invalid(at)),
        }
    }

    /// Where the value at `from` ends, or else where it goes wrong.
    fn value_end(&self, from: usize) -> Step<Result<usize, usize>> {
        let text = &self.rest()[from..];
        let end = json::value_end(text);
        let (Ok(at) | Err(at)) = end;
        if at + json::LONGEST_WORD > text.len() && self.end.is_none() {
            return Err(Stop::NeedMore);
        }
        Ok(end.map(|end| from + end).map_err(|at| from + text.floor_char_boundary(at)))
    }

    fn whole_value_end(&self, from: usize) -> Step<usize> {
        self.value_end(from)?.map_err(|at| self.invalid(at))
    }

    fn invalid(&self, at: usize) -> Stop {
        if self.rest()[at..].trim_start_matches(BLANKS).is_empty() {
            return Stop::NeedMore;
        }
        let message =
            "the JSON is not valid here or is nested too deeply, so its rows cannot be told apart; correct the file";
        Stop::Refuse(Error::data(message).at_line(self.line + self.line_ends(at)))
    }

    fn line_ends(&self, length: usize) -> u64 {
        let rest = self.rest().as_bytes();
        memchr::memchr2_iter(b'\n', b'\r', &rest[..length]).filter(|at| !rest[*at..].starts_with(b"\r\n")).count()
            as u64
    }

    fn pass(&mut self, length: usize, out: &mut String) {
        self.line += self.line_ends(length);
        self.at += length;
        let blank_lines = (self.line - 1).saturating_sub(self.lines_written);
        out.extend(std::iter::repeat_n('\n', blank_lines as usize));
        self.lines_written += blank_lines;
    }

    fn write_row(&mut self, start: usize, end: usize, out: &mut String) {
        self.pass(start, out);
        let row = &self.rest()[..end - start];
        match memchr::memchr2(b'\n', b'\r', row.as_bytes()) {
            None => out.push_str(row),
            // JSON has no line break inside a string.
            Some(_) => out.extend(row.split(['\n', '\r']).map(|line| line.trim_matches([' ', '\t']))),
        }
        out.push('\n');
        self.lines_written += 1;
        self.pass(end - start, out);
    }

    /// False at the end of the file.
    fn step(&mut self, out: &mut String) -> Step<bool> {
        // A CR is left until what follows it is known.
        let blanks = self.rest().len() - self.rest().trim_start_matches(BLANKS).len();
        self.pass(if blanks == self.rest().len() { self.rest().trim_end_matches('\r').len() } else { blanks }, out);
        match (self.significant(0)?, self.open.last().copied()) {
            (None, None) => return Ok(false),
            (None, Some(_)) => return Err(Stop::NeedMore),
            (Some((_, next)), Some(container)) => self.step_within(container, next, out)?,
            (Some((_, '{')), None) if self.path.is_empty() => self.step_over_object(out)?,
            (Some((_, '{')), None) => self.take_value(0, Some(0), out)?,
            (Some((_, '[')), None) if matches!(self.significant(1)?, None | Some((_, '{' | ']'))) => {
                self.take_value(0, Some(0), out)?;
            }
            (Some(_), None) => self.write_row(0, self.line_end()?, out),
        }
        Ok(true)
    }

    fn line_end(&self) -> Step<usize> {
        let end = memchr::memchr2(b'\n', b'\r', self.rest().as_bytes());
        end.or(self.is_finished().then_some(self.rest().len())).ok_or(Stop::NeedMore)
    }

    /// A row that no array encloses.
    fn step_over_object(&mut self, out: &mut String) -> Step {
        if let (length @ 1.., lines) = self.lone_objects() {
            out.push_str(&self.rest()[..length]);
            self.at += length;
            self.line += lines;
            self.lines_written += lines;
            return Ok(());
        }
        let end = match self.value_end(0)? {
            Ok(end) if self.may_follow_an_object(end) => end,
            Ok(mistake) | Err(mistake) => self.end_of_bad_line(mistake)?,
        };
        self.write_row(0, end, out);
        Ok(())
    }

    /// Most files have an object to a line, which is seen without parsing it. The length of some such lines, and their count.
    fn lone_objects(&self) -> (usize, u64) {
        let (rest, mut length, mut lines) = (self.rest(), 0, 0);
        for at in memchr::memchr3_iter(b'}', b'\n', b'\r', rest.as_bytes()) {
            length = match &rest.as_bytes()[at..] {
                _ if at < length => continue,
                _ if length >= LONE_BYTES => break,
                [b'}', b'\n', b'{', ..] => at + 2,
                [b'}', b'\r', b'\n', b'{', ..] => at + 3,
                [b'}', ..] if !rest[at + 1..].trim_start_matches(BLANKS).starts_with(['{', '[']) => continue,
                _ => break,
            };
            lines += 1;
        }
        (length, lines)
    }

    fn may_follow_an_object(&self, end: usize) -> bool {
        self.rest()[end..]
            .trim_start_matches([' ', '\t'])
            .chars()
            .next()
            .is_none_or(|c| "{[".contains(c) || BLANKS.contains(&c))
    }

    /// The line is one bad row, unless it has several objects, or its object goes on below or is cut short.
    fn end_of_bad_line(&self, mistake: usize) -> Step<usize> {
        let end = self.line_end()?;
        let starts_object = |after: &str| after.trim_start_matches([' ', '\t']).starts_with('{');
        let has_several = self.rest()[..end].split('}').skip(1).any(starts_object)
            || self.rest()[mistake.min(end)..end].strip_prefix(',').is_some_and(starts_object);
        let is_cut_short = self.rest()[mistake..].trim_start_matches(BLANKS).is_empty();
        match self.significant(end)? {
            _ if has_several => Err(self.invalid(mistake)),
            Some((_, '"' | '}' | ']' | ',')) => Err(self.invalid(mistake)),
            None if is_cut_short => Err(Stop::NeedMore),
            _ => Ok(end),
        }
    }

    /// Takes the container's next value with what comes before it, or its end.
    fn step_within(&mut self, mut container: Container, next: char, out: &mut String) -> Step {
        if next == if container.is_array { ']' } else { '}' } {
            if container.awaits_key {
                let message = format!("hivedrop.records is {:?}, but the JSON has nothing there", self.path);
                return Err(Stop::Refuse(Error::data(message).at_line(self.line)));
            }
            self.open.pop();
            self.pass(1, out);
            return Ok(());
        }
        let mut from = if container.has_values { self.expect(0, ',')? } else { 0 };
        let mut reached = container.reached;
        if !container.is_array {
            let start = self.expect(from, '"')? - 1;
            let end = self.whole_value_end(start)?;
            let (key, _) = json::piece(&self.rest()[start..end]).map_err(|_| self.invalid(start))?;
            reached = reached.and_then(|reached| self.follow(reached, &key));
            container.awaits_key &= reached.is_none();
            from = self.expect(end, ':')?;
        }
        let depth = self.open.len();
        self.take_value(from, reached, out)?;
        self.open[depth - 1] = Container { has_values: true, ..container };
        Ok(())
    }

    /// How much of the path is reached under `key`, which may hold dots itself.
    fn follow(&self, reached: usize, key: &str) -> Option<usize> {
        let (start, rest) = self.path[reached..].split_at_checked(key.len())?;
        let is_whole_step = rest.is_empty() || rest.starts_with('.');
        (is_whole_step && start.to_lowercase() == key.to_lowercase())
            .then(|| self.path.len() - rest.len().saturating_sub(1))
    }

    /// Writes the value if it is a row, enters it if it is a container, and otherwise passes over it.
    fn take_value(&mut self, from: usize, reached: Option<usize>, out: &mut String) -> Step {
        let (start, first) = self.significant(from)?.ok_or(Stop::NeedMore)?;
        let is_row = reached == Some(self.path.len());
        if first == '[' || (first == '{' && !is_row) {
            if self.open.len() == 4 * MAX_NESTING {
                return Err(self.invalid(start));
            }
            let is_array = first == '[';
            self.open.push(Container {
                is_array,
                reached,
                has_values: false,
                awaits_key: !is_array && reached.is_some(),
            });
            self.pass(start + 1, out);
            return Ok(());
        }
        let end = self.whole_value_end(start)?;
        // Some programs write an empty list as null.
        let is_no_list = first == 'n' && self.open.last().is_some_and(|container| !container.is_array);
        if reached.is_some() && !is_no_list {
            self.write_row(start, end, out);
        } else {
            self.pass(end, out);
        }
        Ok(())
    }
}

impl TextSource for Framer<'_> {
    fn fill(&mut self, text: &mut String, length: usize) -> Result<Option<End>> {
        text.reserve(length.saturating_sub(text.len()));
        while text.len() < length {
            match (self.step(text), &self.end) {
                (Ok(true), _) => {}
                (Ok(false), _) => return Ok(Some(End::Finished)),
                (Err(Stop::Refuse(error)), _) => return Err(error),
                (Err(Stop::NeedMore), None) => self.read_more()?,
                (Err(Stop::NeedMore), Some(End::Finished)) => {
                    return Err(Error::data("the JSON is cut short; have the file sent again").at_line(self.line));
                }
                (Err(Stop::NeedMore), Some(End::Undecodable(error))) => {
                    return Err(error.clone().at_line(self.line + self.line_ends(self.rest().len())));
                }
            }
        }
        Ok(None)
    }
}

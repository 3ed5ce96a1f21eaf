//! Tells in which member of an archive a problem lies.

use std::sync::Arc;

use crate::error::Error;

/// Each member so far, with how many lines came before it.
#[derive(Clone, Default)]
pub struct MemberNames(Arc<Vec<(u64, Arc<str>)>>);

impl MemberNames {
    pub fn push(&mut self, lines_before: u64, name: Arc<str>) {
        Arc::make_mut(&mut self.0).push((lines_before, name));
    }

    /// For an error whose line was counted on through all the members.
    pub fn place(&self, error: Error) -> Error {
        match error.line.and_then(|line| self.find(line)) {
            Some((name, line)) => in_member(error, name).at_line(line),
            None => error,
        }
    }

    /// Such a line, in words.
    pub fn describe(&self, line: u64) -> String {
        self.find(line).map_or(format!("line {line}"), |(name, line)| format!("line {line} of {name}"))
    }

    /// How many members have been opened, which is 1 for a file that is no archive.
    pub fn count(&self) -> usize {
        self.0.len().max(1)
    }

    fn find(&self, line: u64) -> Option<(&str, u64)> {
        let (lines_before, name) = self.0.iter().rfind(|(lines_before, _)| *lines_before < line)?;
        Some((name, line - lines_before))
    }
}

pub fn in_member(error: Error, name: &str) -> Error {
    error.reworded(|cause| format!("in {name}: {cause}"))
}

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
        let Some(line) = error.line else { return error };
        match self.0.iter().rfind(|(lines_before, _)| *lines_before < line) {
            Some((lines_before, name)) => in_member(error, name).at_line(line - lines_before),
            None => error,
        }
    }
}

pub fn in_member(error: Error, name: &str) -> Error {
    error.reworded(|cause| format!("in {name}: {cause}"))
}

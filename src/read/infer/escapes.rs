//! Notices the backslash escapes of a database's dump, in a file that is read without them.

use crate::{
    error::{Error, Result},
    read::text::chunks::Chunk,
    values::{Field, control_named},
};

#[derive(Default)]
pub struct Backslashes {
    has_null: bool,
    has_escapes: bool,
    /// Those that no dump would write, as in `C:\Users`.
    has_others: bool,
}

impl Backslashes {
    pub fn observe(&mut self, chunk: &Chunk) {
        if !chunk.text.contains('\\') {
            return;
        }
        for field in chunk.split.fields.iter().filter(|field| !field.has(Field::QUOTED)) {
            let text = &chunk.text[field.start()..field.end()];
            if text == "\\N" {
                self.has_null = true;
                continue;
            }
            let mut rest = text.chars();
            while rest.any(|c| c == '\\') {
                let is_escape = rest.next().is_none_or(|next| next == '\\' || control_named(next).is_some());
                self.has_escapes |= is_escape;
                self.has_others |= !is_escape;
            }
        }
    }

    pub fn are_escapes(&self) -> Result<bool> {
        match (self.has_escapes && !self.has_others, self.has_null) {
            (true, false) => Err(Error::data(
                "its backslashes could be a dump's escapes, or ordinary text; say which with --set 'escape=\\' or --set escape=none",
            )),
            (are_escapes, _) => Ok(are_escapes),
        }
    }
}

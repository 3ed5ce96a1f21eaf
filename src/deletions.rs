//! `hivedrop.delete_when`: which rows of an upsert are deletions.

use arrow::array::ArrayRef;

use crate::{
    table::{Recipe, Type, WriteMode},
    values::show,
};

const ANY_VALUE: &str = "*";

/// Each holds the spellings of one meaning.
const SYNONYMS: [&[&str]; 3] =
    [&["d", "del", "delete", "deleted", "削除"], &["true", "t", "yes", "y", "1"], &["false", "f", "no", "n", "0"]];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Write,
    Delete,
    /// It is not listed, and looks as if it means the same as one that is.
    Unclear,
}

#[derive(Clone, Default)]
pub struct Deletions {
    pub column: Option<usize>,
    /// In lower case, as are the others.
    values: Vec<String>,
    synonyms: Vec<String>,
}

impl Deletions {
    pub fn of(recipe: &Recipe) -> Self {
        let WriteMode::Upsert(upsert) = &recipe.write else { return Self::default() };
        let column = recipe.columns.iter().position(|column| column.is_operation);
        let mut values = Vec::from_iter(upsert.deleting_values.iter().map(|value| value.to_lowercase()));
        let is_listed = |words: &&[&str]| values.iter().any(|value| words.contains(&value.as_str()));
        let mut synonyms = Vec::from_iter(SYNONYMS.into_iter().filter(is_listed).flatten().map(ToString::to_string));
        if column.is_some_and(|column| recipe.columns[column].ty == Type::Boolean) {
            values.append(&mut synonyms);
        }
        Self { column, values, synonyms }
    }

    pub fn operation(&self, columns: &[ArrayRef], row: usize) -> Operation {
        let Some(text) = self.column.and_then(|column| show(&columns[column], row)) else { return Operation::Write };
        let text = text.trim().to_lowercase();
        if self.values.iter().any(|value| *value == text || (value == ANY_VALUE && !text.is_empty())) {
            Operation::Delete
        } else if self.synonyms.contains(&text) {
            Operation::Unclear
        } else {
            Operation::Write
        }
    }

    pub fn has(&self, columns: &[ArrayRef], row: usize) -> bool {
        self.operation(columns, row) == Operation::Delete
    }
}

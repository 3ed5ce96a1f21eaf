//! How a history can end wrong.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The table has other rows than it should, and nothing says so.
    WrongRows,
    /// Nothing went wrong that anyone was told of, and yet the table needs attention.
    Unsettled,
    /// Retries and advice do not put it right.
    Stuck,
    /// `status`, a dry run or the hourly check does not agree with what then happens.
    Disagreement,
}

#[derive(PartialEq, Eq)]
pub struct Failure {
    pub kind: Kind,
    text: String,
}

impl Kind {
    pub fn because<T>(self, text: impl Into<String>) -> Result<T, Failure> {
        Err(Failure { kind: self, text: text.into() })
    }
}

impl Failure {
    pub fn after(self, heading: fmt::Arguments, log: &[String]) -> Self {
        Self { text: format!("{heading}: {}\n{}", self.text, log.join("\n")), ..self }
    }
}

impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}, {}", self.kind, self.text)
    }
}

//! Finds a fix that is safe to paste: one under which the whole file converts, and no value changes.
//!
//! The file is converted with one candidate after another. A trial that gets further and meets another problem goes on with that problem's candidates.

use std::collections::VecDeque;

use crate::{
    error::{Alteration, Error, Fault},
    sql,
    table::Recipe,
};

/// Each reads the file again, as far as its first problem.
const MAX_TRIALS: usize = 16;

type Fix = Vec<Alteration>;

/// `convert` tries the file under another recipe, and returns its error. The fix is empty if none is safe.
pub async fn find_fix(recipe: &Recipe, error: &Error, convert: impl AsyncFn(Recipe) -> Option<Error>) -> Fix {
    let mut search = FixSearch { recipe, untried: VecDeque::new(), mending: Vec::new(), trials: 0 };
    search.branch(0, &[], error);
    while let Some(trial) = search.next_trial() {
        search.record(convert(trial).await.as_ref());
    }
    search.finish()
}

struct FixSearch<'a> {
    recipe: &'a Recipe,
    /// Each with how many problems it is meant for, the fewest first.
    untried: VecDeque<(usize, Fix)>,
    mending: Vec<(usize, Fix)>,
    trials: usize,
}

impl FixSearch<'_> {
    fn next_trial(&mut self) -> Option<Recipe> {
        while self.is_open() && self.trials < MAX_TRIALS {
            self.trials += 1;
            match self.recipe.on_trial(&self.untried[0].1, sql::tables_named) {
                Some(trial) => return Some(trial),
                None => drop(self.untried.pop_front()),
            }
        }
        None
    }

    /// `error` is that of the last trial.
    fn record(&mut self, error: Option<&Error>) {
        let Some((steps, fix)) = self.untried.pop_front() else { return };
        match error {
            None => self.mending.push((steps, fix)),
            Some(error) if error.fault == Fault::Data => self.branch(steps, &fix, error),
            // It might have mended the file too, so no other can be called the only one.
            Some(_) => {
                self.untried.push_front((steps, fix));
                self.trials = MAX_TRIALS;
            }
        }
    }

    /// Empty unless one fix mends the file, and no other as short does.
    fn finish(mut self) -> Fix {
        if self.is_open() || self.mending.len() != 1 {
            return Vec::new();
        }
        let in_its_place = |alteration| match alteration {
            Alteration::Set { property, value, .. } => {
                Alteration::Set { home: self.recipe.definition.settings_home(), property, value }
            }
            other => other,
        };
        self.mending.remove(0).1.into_iter().map(in_its_place).collect()
    }

    fn is_open(&self) -> bool {
        self.untried.front().is_some_and(|(steps, _)| self.mending.first().is_none_or(|(fewest, _)| steps <= fewest))
    }

    fn branch(&mut self, steps: usize, fix: &[Alteration], error: &Error) {
        for candidate in error.candidates.iter().filter(|candidate| !fix.contains(candidate)) {
            let kept = fix.iter().filter(|earlier| subject(earlier) != subject(candidate));
            self.untried.push_back((steps + 1, kept.chain([candidate]).cloned().collect()));
        }
    }
}

fn subject(alteration: &Alteration) -> &str {
    match alteration {
        Alteration::Set { property, .. } => property,
        Alteration::Widen { column, .. } => column,
    }
}

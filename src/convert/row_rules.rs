//! What the table asks of each row, beyond its types.

use std::collections::HashSet;

use crate::{
    deletions::{Deletions, Operation},
    error::Result,
    read::{
        assemble::{Assembled, BadCell},
        batch::Screen,
    },
    sql::Condition,
    table::{Recipe, WriteMode},
    values::Cause,
};

pub struct RowRules<'a> {
    recipe: &'a Recipe,
    pub deletions: Deletions,
    condition: Option<Condition>,
}

impl<'a> RowRules<'a> {
    pub fn of(recipe: &'a Recipe) -> Result<Self> {
        Ok(Self { recipe, deletions: Deletions::of(recipe), condition: Condition::of(recipe)? })
    }

    /// A deletion needs only its key. Returns the rows that are deletions.
    fn screen_operations(&self, rows: &mut Assembled) -> HashSet<u32> {
        let mut deletions = HashSet::new();
        let (Some(column), WriteMode::Upsert(upsert)) = (self.deletions.column, &self.recipe.write) else {
            return deletions;
        };
        for row in 0..rows.count() {
            match self.deletions.operation(&rows.arrays, row as usize) {
                Operation::Write => {}
                Operation::Delete => drop(deletions.insert(row)),
                Operation::Unclear => rows.bad.push(BadCell { row, column, cause: Cause::UnclearOperation }),
            }
        }
        rows.bad.retain(|cell| !deletions.contains(&cell.row) || upsert.key.contains(&cell.column));
        deletions
    }
}

impl Screen for RowRules<'_> {
    fn screen(&self, rows: &mut Assembled) -> Result<()> {
        let mut exempt = self.screen_operations(rows);
        if let Some(condition) = &self.condition {
            exempt.extend(rows.bad.iter().map(|cell| cell.row));
            let failures = condition.failures(&rows.arrays, (0..rows.count()).filter(|row| !exempt.contains(row)));
            let column = condition.first_column();
            rows.bad.extend(failures.into_iter().map(|(row, cause)| BadCell { row, column, cause }));
        }
        Ok(())
    }

    fn needs_lines(&self) -> bool {
        !self.recipe.controls.unique.is_empty()
    }
}

//! What the table asks of each row, beyond its types.

use std::collections::{BTreeMap, HashSet};

use crate::{
    deletions::{Deletions, Operation},
    error::Result,
    read::{
        assemble::{Assembled, BadCell},
        batch::Screen,
    },
    sql::Condition,
    table::{Recipe, WriteMode},
    values::{Cause, show},
};

pub struct RowRules<'a> {
    recipe: &'a Recipe,
    pub deletions: Deletions,
    condition: Option<Condition>,
    erased_hashes: BTreeMap<usize, HashSet<[u8; 16]>>,
}

impl<'a> RowRules<'a> {
    pub fn of(recipe: &'a Recipe) -> Result<Self> {
        Ok(Self {
            recipe,
            deletions: Deletions::of(recipe),
            condition: Condition::of(recipe)?,
            erased_hashes: recipe.erased_hashes(),
        })
    }

    /// A deletion needs only its key and its order. Returns the rows that are deletions.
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
        let is_needed = |column| upsert.key.contains(&column) || upsert.order_by == Some(column);
        rows.bad.retain(|cell| !deletions.contains(&cell.row) || is_needed(cell.column));
        deletions
    }

    /// An erased row is never bad, since that would put it among the rejects.
    fn screen_erased(&self, rows: &mut Assembled) {
        for (column, hashes) in &self.erased_hashes {
            let values = &rows.arrays[*column];
            let is_erased = |row: &u32| {
                show(values, *row as usize).is_some_and(|value| hashes.contains(&self.recipe.erasures.hash(&value)))
            };
            rows.erased.extend((0..values.len() as u32).filter(is_erased));
        }
        rows.bad.retain(|cell| !rows.erased.contains(&cell.row));
    }
}

impl Screen for RowRules<'_> {
    fn screen(&self, rows: &mut Assembled) -> Result<()> {
        let mut exempt = self.screen_operations(rows);
        self.screen_erased(rows);
        exempt.extend(&rows.erased);
        if let Some(condition) = &self.condition {
            exempt.extend(rows.bad.iter().map(|cell| cell.row));
            let failures = condition.failures(&rows.arrays)?.into_iter().filter(|(row, _)| !exempt.contains(row));
            let column = condition.first_column();
            rows.bad.extend(failures.map(|(row, cause)| BadCell { row, column, cause }));
        }
        Ok(())
    }

    fn needs_lines(&self) -> bool {
        !self.recipe.controls.unique.is_empty()
    }
}

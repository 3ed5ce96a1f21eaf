//! What the table must hold, worked out from what was uploaded and what was acknowledged, without the ledger.
//!
//! A key that holds a good file gives exactly that file. One that is gone or bad gives the last version that was loaded:
//! the last that was acknowledged, or a later one. The table is those files' rows, each file once.

use std::collections::BTreeSet;

use crate::store::Version;

/// Files overlap in their partitions. One has no rows. Each row is `id,n,p`.
pub const GOOD: [&str; 5] = ["a1,07,1 a2,07,2", "b1,07,2 b2,07,3", "c1,07,1", "d1,07,4", ""];
pub const BAD: &str = "x1,07,1 x2,07,oops";
pub const KEYS: [&str; 3] = ["f.csv", "g.csv", "h.csv"];
const NOTHING: &str = "";

type Choices = BTreeSet<&'static str>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unloaded {
    No,
    Perhaps,
    Yes,
}

/// What a key held for a time.
#[derive(Clone, Debug)]
pub struct Period {
    /// Absent while the key is gone.
    pub object: Option<(&'static str, Version)>,
    /// Whether an event was handled without error wholly within it.
    pub is_acknowledged: bool,
    pub unloaded: Unloaded,
}

#[derive(Debug, Default)]
pub struct Oracle {
    pub removes_on_delete: bool,
    pub periods: [Vec<Period>; 3],
}

impl Oracle {
    pub fn change(&mut self, key: usize, object: Option<(&'static str, Version)>) {
        let version = |object: &Option<(&str, Version)>| object.clone().map(|(_, version)| version);
        // To the ledger, a version that comes back is the one that it was.
        let was_unloaded = self.periods[key]
            .iter()
            .any(|period| period.unloaded != Unloaded::No && version(&period.object) == version(&object));
        let unloaded = if was_unloaded { Unloaded::Perhaps } else { Unloaded::No };
        self.periods[key].push(Period { object, is_acknowledged: false, unloaded });
    }

    pub fn current(&self, key: usize) -> Option<&'static str> {
        self.periods[key].last()?.object.as_ref().map(|(rows, _)| *rows)
    }

    /// Only the ledger remembers an unload.
    pub fn forget_unloads(&mut self) {
        for period in self.periods.iter_mut().flatten() {
            period.unloaded = period.unloaded.min(Unloaded::Perhaps);
        }
    }

    /// `ids` are those of the table's rows, sorted.
    pub fn allows(&self, ids: &[&str]) -> bool {
        let mut tables = vec![Choices::new()];
        for (key, periods) in self.periods.iter().enumerate() {
            let choices = self.choices(key, periods);
            tables = tables
                .iter()
                .flat_map(|files| choices.iter().map(move |file| files | &Choices::from([*file])))
                .collect();
        }
        tables.iter().any(|files| {
            let rows = files.iter().flat_map(|file| file.split_terminator(' '));
            rows.filter_map(|row| row.split(',').next()).eq(ids.iter().copied())
        })
    }

    /// What a key may give at the end of these periods, once its last is handled.
    fn choices(&self, key: usize, periods: &[Period]) -> Choices {
        let Some((last, earlier)) = periods.split_last() else { return [NOTHING].into() };
        let mut choices = match &last.object {
            _ if last.unloaded == Unloaded::Yes => Choices::new(),
            Some((rows, _)) if *rows != BAD => [*rows].into(),
            None if self.removes_on_delete => [NOTHING].into(),
            _ => self.left_by(key, earlier),
        };
        if last.unloaded != Unloaded::No {
            choices.insert(NOTHING);
        }
        choices
    }

    /// What a key may still give from periods that are over.
    fn left_by(&self, key: usize, periods: &[Period]) -> Choices {
        let mut choices = self.choices(key, periods);
        if let Some((last, earlier)) = periods.split_last() {
            if !last.is_acknowledged && last.unloaded != Unloaded::Yes {
                choices.extend(self.left_by(key, earlier));
            }
            // It may have been the copy, or have moved, and then have lost its rows with the other key's.
            if last.object.as_ref().is_some_and(|(rows, _)| *rows != BAD && self.was_given_up_by_another(key, rows)) {
                choices.insert(NOTHING);
            }
        }
        choices
    }

    /// Whether another key held `file`, and then was unloaded, removed or given another good file.
    fn was_given_up_by_another(&self, key: usize, file: &str) -> bool {
        let holds = |period: &Period| period.object.as_ref().is_some_and(|(rows, _)| *rows == file);
        let gives_up = |period: &Period| match &period.object {
            _ if period.unloaded != Unloaded::No => true,
            Some((rows, _)) => *rows != file && *rows != BAD,
            None => self.removes_on_delete,
        };
        let mut others = self.periods.iter().enumerate().filter(|(other, _)| *other != key);
        others.any(|(_, periods)| periods.iter().skip_while(|period| !holds(period)).any(gives_up))
    }
}

//! What has been sent under each name, and so which tables are right.

use super::modes::{Mode, Row, Setting, Source};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Standing {
    #[default]
    Absent,
    Present,
    /// Its object is gone, and its rows count as before.
    Expired,
    /// It is never sent again.
    Unloaded,
}

#[derive(Default)]
pub struct Sent {
    pub versions: Vec<Source>,
    pub standing: Standing,
    /// It had expired when another part of its batch was sent, which writes the batch again if that part's name is new to the table.
    may_be_written_over: bool,
}

/// What one name may give a table: a version, part of one, or nothing.
type Choices = Vec<Option<Source>>;

impl Sent {
    pub fn is_good(&self) -> bool {
        self.standing == Standing::Present && self.versions.last().is_some_and(|last| last.rows.is_some())
    }

    /// Whether a bad version stands where a good one was, whose rows then cannot be loaded again.
    pub fn is_spoiled(&self) -> bool {
        self.standing == Standing::Present
            && !self.is_good()
            && self.versions.iter().any(|version| version.rows.is_some())
    }

    fn now(&self) -> Choices {
        match self.standing {
            Standing::Absent | Standing::Unloaded => vec![None],
            _ => self.giving(self.versions.len()).map(Some).chain(self.may_be_written_over.then_some(None)).collect(),
        }
    }

    fn ever(&self) -> Choices {
        (1..=self.versions.len()).rev().flat_map(|count| self.giving(count)).map(Some).chain([None]).collect()
    }

    /// After `count` versions: the last, and if that is bad, whichever rows a good one still had in the table.
    fn giving(&self, count: usize) -> impl Iterator<Item = Source> {
        let (last, earlier) = self.versions[..count].split_last().expect("a version");
        let spoiled = earlier.iter().filter(|_| last.rows.is_none());
        [last.clone()].into_iter().chain(spoiled.flat_map(parts))
    }
}

fn parts(source: &Source) -> impl Iterator<Item = Source> {
    let rows = source.rows.as_deref().unwrap_or_default();
    (1..1 << rows.len()).map(move |mask: u32| {
        let kept = rows.iter().enumerate().filter(|(index, _)| mask >> index & 1 == 1);
        Source { rows: Some(kept.map(|(_, row)| row.clone()).collect()), ..source.clone() }
    })
}

#[derive(Default)]
pub struct Uploads(pub [Sent; 4]);

impl Uploads {
    pub fn add(&mut self, setting: Setting, new: Source) {
        if setting.has_batches && matches!(setting.mode, Mode::ReplaceTable | Mode::ReplacePartitions) && new.name < 2 {
            let other_part = &mut self.0[1 - new.name];
            other_part.may_be_written_over |= other_part.standing == Standing::Expired;
        }
        let sent = &mut self.0[new.name];
        sent.versions.push(new);
        (sent.standing, sent.may_be_written_over) = (Standing::Present, false);
    }

    /// Whether `table` is right, once all that was sent has been dealt with.
    pub fn give(&self, setting: Setting, table: &[String]) -> bool {
        self.any_choice_gives(Sent::now, setting, table)
    }

    /// Whether it is right for a moment at which each name has got as far as any of its versions.
    pub fn gave(&self, setting: Setting, table: &[String]) -> bool {
        self.any_choice_gives(Sent::ever, setting, table)
    }

    fn any_choice_gives(&self, choices_of: fn(&Sent) -> Choices, setting: Setting, table: &[String]) -> bool {
        let shown = |source: &Source| -> Vec<String> {
            source.rows.iter().flatten().map(Row::shown).filter(|row| table.contains(row)).collect()
        };
        // No two rows are alike, so most choices can be ruled out at once.
        let possible = |sent: &Sent| {
            let seen = sent.versions.iter().flat_map(shown).count();
            let mut choices = choices_of(sent);
            choices.retain(|choice| choice.iter().flat_map(shown).count() == seen);
            choices
        };
        search(&self.0.each_ref().map(possible), &[], &|sources| setting.table(sources) == table)
    }
}

fn search(left: &[Choices], chosen: &[&Source], is_right: &dyn Fn(&[&Source]) -> bool) -> bool {
    let Some((choices, rest)) = left.split_first() else { return is_right(chosen) };
    choices.iter().any(|choice| search(rest, &Vec::from_iter(chosen.iter().copied().chain(choice)), is_right))
}

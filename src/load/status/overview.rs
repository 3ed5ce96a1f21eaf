//! A whole table's entries: its sources, and the files and partitions that no source accounts for.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{
    entry::{Entry, State},
    source_state::{self, with_flaw},
};
use crate::{
    catalog::{Listing, UNMATCHED},
    error::Result,
    load::{
        lateness::late_since,
        loader::Loader,
        mode,
        survey::{Assessments, Scope, Survey},
    },
    partition::Partition,
    table::{Recipe, Uri},
    target::{Flaw, FlawKind, naming},
};

/// The entries within `uri` that were uploaded or loaded at `since` or later, oldest first. What Athena cannot show is
/// listed however old it is.
pub async fn entries(
    loader: &Loader,
    listing: &Listing,
    recipe: &Recipe,
    uri: Option<Uri>,
    since: Option<jiff::Timestamp>,
) -> Result<Vec<Entry>> {
    Overview::take(loader, listing, recipe, Scope { uri, since }).await?.entries().await
}

/// What is not wrong yet, and should be seen to.
pub async fn warnings(loader: &Loader, listing: &Listing, recipe: &Recipe) -> Result<Vec<String>> {
    Ok(loader.table(recipe).warnings().await?.into_iter().chain(listing.warnings.clone()).collect())
}

pub struct Overview<'a> {
    pub survey: Survey<'a>,
    pub assessments: Assessments,
    pub flaws: Vec<Flaw>,
}

impl<'a> Overview<'a> {
    pub async fn take(loader: &'a Loader, listing: &Listing, recipe: &'a Recipe, scope: Scope) -> Result<Self> {
        let survey = Survey::take(loader, listing, recipe, scope).await?;
        let flaws = survey.table.inspect(&survey.files).await?;
        let flawed: BTreeSet<&Partition> = flaws.iter().map(|flaw| &flaw.partition).collect();
        let troubled =
            survey.files.iter().filter(|file| flawed.contains(&file.partition)).flat_map(|file| &file.owner).collect();
        let assessments = survey.assess(&troubled).await?;
        Ok(Self { survey, assessments, flaws })
    }

    async fn entries(&self) -> Result<Vec<Entry>> {
        let survey = &self.survey;
        let of_files = self.flaws.iter().filter(|flaw| !matches!(flaw.kind, FlawKind::Elsewhere(_)));
        let flaws: BTreeMap<&Partition, &FlawKind> = of_files.rev().map(|flaw| (&flaw.partition, &flaw.kind)).collect();
        let mut entries = Vec::new();
        for source in &self.assessments.sources {
            let flaw = survey.files_of(&source.hash).iter().find_map(|file| flaws.get(&file.partition).copied());
            entries.extend(source_state::entry(survey, source, flaw));
        }
        self.mark_doubles(&mut entries);
        let marker = survey.marker.as_ref().map(|marker| &marker.value);
        if mode::differs(survey.recipe, marker, &survey.files) {
            entries.push(
                Entry::new(survey.recipe.location.clone(), State::Stale).noting(mode::refusal(survey.recipe, marker)),
            );
        }
        for (hash, error) in &self.assessments.unreadable {
            entries.push(Entry {
                error: Some(error.clone()),
                ..Entry::new(survey.address_of(hash).clone(), State::Unreadable)
            });
        }
        for object in survey.unrouted.iter().filter(|object| survey.scope.is_recent(object.version.modified)) {
            entries.push(Entry {
                uploaded: Some(object.version.modified),
                ..Entry::new(object.uri.clone(), State::Unrouted).noting(UNMATCHED)
            });
        }
        if survey.scope.uri.is_none() {
            entries.extend(self.unowned_entries(&flaws).await?);
            entries.extend(self.partition_entries());
            let now = jiff::Timestamp::now();
            if let Some(last) =
                late_since(survey.recipe, &survey.ledger, &survey.objects, &survey.listed_records, now).await?
            {
                entries.push(
                    Entry::new(survey.recipe.source.clone(), State::Late).noting(format!(
                        "no file has arrived since {last}, which is longer than hivedrop.expect_every"
                    )),
                );
            }
        }
        entries.sort_by(|a, b| (a.uploaded.or(a.finished), &a.uri).cmp(&(b.uploaded.or(b.finished), &b.uri)));
        Ok(entries)
    }

    async fn unowned_entries(&self, flaws: &BTreeMap<&Partition, &FlawKind>) -> Result<Vec<Entry>> {
        let survey = &self.survey;
        let were_types_checked = survey.acceptance.columns == Some(survey.recipe.columns_stamp());
        let mut entries = Vec::new();
        for file in survey.unowned_files(&self.assessments) {
            let entry = |state| Entry {
                uploaded: Some(file.version.modified),
                ..Entry::new(survey.table.uri(&file.key), state)
            };
            let is_recent = survey.scope.is_recent(file.version.modified);
            if !survey.is_accepted(file) {
                entries.extend(is_recent.then(|| {
                    entry(State::Unowned).noting(match file.commit {
                        Some(_) => format!(
                            "no record owns these {} rows; delete them, or run `hivedrop accept`",
                            file.version.size
                        ),
                        None => "no record owns this file; delete it, or run `hivedrop accept`".into(),
                    })
                }));
            } else if let Some(flaw) = flaws.get(&file.partition) {
                entries.push(with_flaw(entry(State::Accepted), flaw));
            } else if !were_types_checked && !survey.table.can_read(std::slice::from_ref(file)).await? {
                entries.push(
                    entry(State::OtherTypes)
                        .noting("Athena cannot read this file as the table's types; rewrite it, or change them back"),
                );
            } else if is_recent {
                entries.push(entry(State::Accepted));
            }
        }
        let present: BTreeSet<&String> = survey.files.iter().map(|file| &file.key).collect();
        // One of ours that has gone was replaced by a load.
        for key in survey
            .acceptance
            .files
            .keys()
            .filter(|key| !present.contains(key) && naming::parse_file_name(key).is_none())
        {
            entries.push(
                Entry::new(survey.table.uri(key), State::MissingOutputs)
                    .noting("this accepted file is gone; if that is meant, run `hivedrop accept`"),
            );
        }
        Ok(entries)
    }

    /// For the flaws that no file's entry tells of.
    fn partition_entries(&self) -> Vec<Entry> {
        let survey = &self.survey;
        let filled: BTreeSet<&Partition> =
            survey.files.iter().filter(|file| file.version.size > 0).map(|file| &file.partition).collect();
        let is_untold = |flaw: &&Flaw| match &flaw.kind {
            FlawKind::Elsewhere(location) => !survey.acceptance.locations.contains(location),
            FlawKind::OtherTypes | FlawKind::Hidden(_) | FlawKind::Unregistered => !filled.contains(&flaw.partition),
        };
        let entry =
            |flaw: &Flaw| with_flaw(Entry::new(survey.table.uri(flaw.partition.name()), State::Loaded), &flaw.kind);
        self.flaws.iter().filter(is_untold).map(entry).collect()
    }

    /// Finds the rows that are there twice, as they can be if they were loaded before their content was recorded. The
    /// later upload is the one marked.
    fn mark_doubles(&self, entries: &mut [Entry]) {
        let survey = &self.survey;
        if survey.recipe.loads_copies {
            return;
        }
        let mut holders = Vec::new();
        for source in self.assessments.sources.iter().filter(|source| !survey.files_of(&source.hash).is_empty()) {
            let Some(record) = &source.record else { continue };
            let Some(version) = &record.published else { continue };
            let by_etag = serde_json::json!([version.etag, survey.recipe.values_from_key(&source.source)]).to_string();
            holders.push((version.modified, &source.source, by_etag));
            holders.extend(record.content().map(|content| (version.modified, &source.source, content.to_owned())));
        }
        holders.sort();
        let mut firsts: HashMap<&String, &Uri> = HashMap::new();
        let mut doubles = HashMap::new();
        for (_, source, likeness) in &holders {
            let first = *firsts.entry(likeness).or_insert(source);
            if first != *source {
                doubles.insert(*source, first);
            }
        }
        for entry in entries.iter_mut().filter(|entry| entry.state == State::Loaded) {
            if let Some(first) = doubles.get(&entry.uri) {
                entry.state = State::SameBytes;
                entry.note = Some(format!("same bytes as {first}, so its rows are there twice; `unload` one"));
            }
        }
    }
}

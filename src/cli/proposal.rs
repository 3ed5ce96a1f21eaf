//! A table for some files, which has been seen to load them whole.

use std::sync::atomic::AtomicBool;

use super::{
    conversions::Conversions,
    inputs::Place,
    settings::Settings,
    terminal::{counted, warn},
};
use crate::{
    convert::Conversion,
    error::{Error, Result},
    memory::Budget,
    read::infer::{Inference, Proposal},
    report::{Audience, explain},
    sql,
    table::{Definition, Format, Recipe, TableName, Uri},
    target::naming,
};

pub const PLACEHOLDER_BUCKET: &str = "your-bucket";

/// `name` is a path to call the table after. Says on standard error what a person should check.
pub async fn propose(name: &str, places: &[Place], settings: &Settings, budget: &Budget) -> Result<Definition> {
    let name = naming::safe_stem(name.trim_end_matches('/')).replace('-', "_");
    let mut table =
        Definition { name: TableName::new("default", &name), format: Format::parquet(), ..Definition::default() };
    table.location = Some(format!("s3://{PLACEHOLDER_BUCKET}/{}/", table.name.table));
    table.set("hivedrop.source", &format!("s3://{PLACEHOLDER_BUCKET}/incoming/{}/", table.name.table));
    settings.apply(&mut table);

    let mut proposal = observe_all(Inference::new(table, budget.clone())?, places).await?.propose();
    let conversions = Conversions { lookups: &[], budget, stop: &AtomicBool::new(false) };
    for place in places {
        prove(&mut proposal, place, &conversions).await.map_err(|error| blame(place, error))?;
    }
    proposal.notes.iter().for_each(|note| warn(format!("note: {}", explain(note, None, Audience::Local))));
    Ok(proposal.table)
}

fn blame(place: &Place, error: Error) -> Error {
    error.reworded(|cause| format!("in {place}: {cause}"))
}

async fn observe_all(mut inference: Inference, places: &[Place]) -> Result<Inference> {
    let mut unread = places.iter();
    while let Some(place) = unread.next() {
        let no_source = Uri::new("", "");
        let observed = place.read(&no_source, |input, bytes| inference.observe(&input.key, bytes)).await;
        observed.flatten().map_err(|error| blame(place, error))?;
        if let Some(afresh) = inference.restart(unread.len() == 0)? {
            inference = afresh;
            unread = places.iter();
        }
    }
    Ok(inference)
}

/// A column whose type does not take the file after all becomes text.
async fn prove(Proposal { table, notes }: &mut Proposal, place: &Place, conversions: &Conversions<'_>) -> Result<()> {
    if table.columns.is_empty() {
        return Err(Error::data("the file has no fields"));
    }
    loop {
        let Conversion { error, counts, mismatch, .. } =
            conversions.convert(place, &Recipe::new(table, &[], sql::tables_named)?, None).await;
        let Some(error) = error else {
            if !mismatch.ignored.is_empty() {
                return Err(Error::data(format!("no column was found for {}", mismatch.ignored.join(", "))));
            } else if counts.lines_skipped > 0 {
                let note = format!(
                    "the table skips {}: titles, footers or blank lines",
                    counted(counts.lines_skipped, "line")
                );
                notes.push(blame(place, Error::data(note)));
            }
            return Ok(());
        };
        let typed = table
            .columns
            .iter_mut()
            .find(|column| Some(&column.name) == error.column.as_ref() && column.ty != "string");
        let Some(column) = typed else { return Err(error) };
        column.ty = "string".into();
        table.parameters.remove(&format!("hivedrop.column.{}.format", column.name));
        notes.push(error.with_fix(Vec::new()).reworded(|cause| format!("left as string: {cause}")));
    }
}

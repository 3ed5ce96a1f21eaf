//! The one entry to the planner. Events, `load`, `unload`, their dry runs and the hourly check all come here.

use super::{
    append,
    facts::Facts,
    holds, replace,
    step::{Change, Plan, Step},
    upsert,
};
use crate::{
    error::{Error, Fault, Result},
    table::{Recipe, WriteMode},
};

/// The same facts always give the same step, so the plan after a crash is the one that was cut short, or a better one.
pub fn plan(recipe: &Recipe, facts: &Facts) -> Result<Step> {
    let corrections =
        facts.deliveries().filter_map(|(number, member)| holds::of_edits(number, member, member.record()));
    if let Some(step) = holds::hold(recipe, facts, corrections) {
        return Ok(step);
    }
    let step = match recipe.write {
        WriteMode::Append => append::plan(recipe, facts),
        WriteMode::ReplaceTable | WriteMode::ReplacePartitions => replace::plan(recipe, facts),
        WriteMode::Upsert(_) => upsert::plan(recipe, facts),
    };
    step.or_else(|refusal| {
        if refusal.fault != Fault::NeedsApproval {
            return only_rejections(facts, refusal);
        }
        let with_force = || refusal.clone().reworded(|cause| format!("{cause}, or use --force to go on regardless"));
        holds::of_refusal(recipe, facts, &refusal).map_or_else(|| only_rejections(facts, with_force()), Ok)
    })
}

/// A file that is bad is recorded as such, whatever becomes of the rest.
fn only_rejections(facts: &Facts, refusal: Error) -> Result<Step> {
    let if_rejected = |member| if Change::of(member) == Change::Reject { Change::Reject } else { Change::None };
    let plan = Plan { changes: facts.members.iter().map(if_rejected).collect(), ..Plan::default() };
    if plan.is_empty() { Err(refusal) } else { Ok(Plan { refusal: Some(refusal), ..plan }.ready()) }
}

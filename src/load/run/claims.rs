//! Marks the records of a change before its commit, and finishes them afterwards, under one lease or the other.
//!
//! A source with no rival leases its own record, so such loads never queue. Several sources go under the table's lease, which
//! lists them. A load never waits for the table's lease while it holds its own.

use std::collections::BTreeMap;

use super::{
    context::Context,
    lease::{Lease, amend},
};
use crate::{
    error::Result,
    ledger::{Record, Stored, TableLease, changed},
    load::{
        deadline::Deadline,
        plan::{Change, Facts, Member, Plan},
    },
    store::each,
    target::permit::Permit,
};

/// The records that a plan writes, by their members' numbers, as they were last written.
pub type Claims = BTreeMap<usize, Stored<Record>>;

pub enum Guard<'a> {
    Own(Box<Lease<'a, Record>>),
    Table(&'a Lease<'a, TableLease>),
}

impl<'a> Guard<'a> {
    pub async fn claim(
        context: &'a Context<'a>,
        table_lease: Option<&'a Lease<'a, TableLease>>,
        facts: &Facts,
        plan: &Plan,
        claims: &mut Claims,
        claimed: impl Fn(usize) -> Record,
    ) -> Result<Self> {
        let Some(lease) = table_lease else {
            let own = Lease::claim(&context.ledger, claimed(0), facts.members[0].source.stored.clone()).await?;
            return own.map(|own| Self::Own(Box::new(own))).ok_or_else(|| changed("its record"));
        };
        lease
            .value
            .borrow_mut()
            .unfinished
            .extend(claims.keys().map(|number| facts.members[*number].source.uri.clone()));
        if !lease.confirm().await? {
            return Err(changed("the table's lease"));
        }
        // A removal that is marked gets finished, so whatever takes its place is marked first.
        let is_no_removal = |number: usize| !matches!(plan.changes[number], Change::Remove(_));
        let (guard, written) = (Self::Table(lease), write(context, claims, claimed, is_no_removal).await);
        if written != Ok(true) {
            guard.undo(context, facts, claims).await;
        }
        written?.then_some(guard).ok_or_else(|| changed("its record"))
    }

    pub fn permit(&self) -> &dyn Permit {
        match self {
            Self::Own(lease) => &**lease,
            Self::Table(lease) => *lease,
        }
    }

    /// The table's lease is renewed by whoever took it.
    pub async fn hold<T>(&self, deadline: &Deadline, work: impl Future<Output = Result<T>>) -> Result<T> {
        match self {
            Self::Own(lease) => lease.hold(deadline, work).await,
            Self::Table(_) => work.await,
        }
    }

    /// After an error the records stay as they were claimed.
    pub async fn commit<T>(&self, deadline: &Deadline, writes: impl Future<Output = Result<T>>) -> Result<T> {
        match self {
            Self::Table(lease) => lease.commit(writes).await,
            Self::Own(lease) => {
                let committed = lease.hold(deadline, lease.commit(writes)).await;
                if committed.is_err() {
                    lease.abandon().await;
                }
                committed
            }
        }
    }

    /// While no file has been touched, the records can go back to what they said. Failing that, they stay incomplete.
    pub async fn undo(&self, context: &Context<'_>, facts: &Facts, claims: &mut Claims) {
        if matches!(self, Self::Table(_)) {
            claims.retain(|number, stored| stored.etag != facts.members[*number].source.stored.etag);
        }
        let _ = self.finish(context, facts, claims, |number| facts.members[number].record().clone()).await;
    }

    /// False if a record has passed to another.
    pub async fn finish(
        &self,
        context: &Context<'_>,
        facts: &Facts,
        claims: &mut Claims,
        finished: impl Fn(usize) -> Record,
    ) -> Result<bool> {
        let lease = match self {
            Self::Own(lease) => {
                return Ok(lease.end(finished(0)).await?.map(|stored| claims.insert(0, stored)).is_some());
            }
            Self::Table(lease) => lease,
        };
        // Those that were asked for come last, so that their retries find the change unfinished.
        if !write(context, claims, finished, |number| number >= facts.requested).await? {
            return Ok(false);
        }
        for (number, Member { source, .. }) in facts.numbered() {
            if !claims.get(&number).unwrap_or(&source.stored).value.incomplete {
                lease.value.borrow_mut().unfinished.remove(&source.uri);
            }
        }
        Ok(true)
    }
}

/// In two waves. False if a record has changed since it was last seen.
async fn write(
    context: &Context<'_>,
    claims: &mut Claims,
    record_of: impl Fn(usize) -> Record,
    goes_first: impl Fn(usize) -> bool,
) -> Result<bool> {
    let (first, second): (Vec<_>, Vec<_>) = claims.iter_mut().partition(|(number, _)| goes_first(**number));
    for wave in [first, second] {
        let write = |(number, stored): (&usize, _)| {
            let new = record_of(*number);
            amend(&context.ledger, stored, |record| *record = new)
        };
        if each(wave, write).await?.contains(&false) {
            return Ok(false);
        }
    }
    Ok(true)
}

//! One turn at a table: its members, and the steps that every mode's plan takes with them.

use std::{rc::Rc, sync::Arc};

use futures::future::try_join_all;

use super::member::{Fate, Member, Staged};
use crate::{
    catalog::Served,
    convert::Selection,
    error::{Error, Fault, Result},
    load::{
        conversion::Destination,
        deadline::Deadline,
        decide::{Action, Intent, Reason},
        ending::{Ended, Finished, Restart},
        lease::Lease,
        ledger::{Ledger, Marker, RecordedOutcome},
        loader::Loader,
        look::Scene,
        mode,
        request::Request,
    },
    report::{Outcome, Report},
    store::Body,
    table::{Recipe, Uri},
    target::{CatalogTable, Transaction, naming::source_hash},
};

pub struct Round<'a> {
    pub loader: &'a Loader,
    served: &'a Served,
    pub recipe: &'a Recipe,
    pub table: &'a dyn CatalogTable,
    pub ledger: &'a Ledger<'a>,
    pub lease: &'a Lease<'a>,
    pub deadline: &'a Deadline,
    pub marker: Marker,
    /// Those that were asked for come first, in their order.
    pub members: Vec<Member<'a>>,
    pub has_begun_writing: bool,
    transactions: Vec<Rc<dyn Transaction + 'a>>,
    changed_table: Option<Served>,
}

pub fn changed(what: &str) -> Error {
    Error::new(Fault::Changed, format!("{what} changed during the load"))
}

impl<'a> Round<'a> {
    pub fn new(
        loader: &'a Loader,
        served: &'a Served,
        table: &'a dyn CatalogTable,
        ledger: &'a Ledger<'a>,
        lease: &'a Lease<'a>,
        deadline: &'a Deadline,
    ) -> Self {
        Self {
            loader,
            served,
            recipe: &served.recipe,
            table,
            ledger,
            lease,
            deadline,
            marker: Marker::default(),
            members: Vec::new(),
            has_begun_writing: false,
            transactions: Vec::new(),
            changed_table: None,
        }
    }

    /// Looks at the members. False if there is nothing to do.
    pub async fn begin(&mut self, requests: &[Request]) -> Result<bool> {
        let deadline = self.deadline;
        deadline.bound(self.check_table()).await?;
        self.members =
            deadline.bound(try_join_all(requests.iter().map(|request| self.look_at(request.clone())))).await?;
        let is_settled = |member: &Member| {
            matches!(member.fate, Fate::Stays)
                && member.request.intent.is_event()
                && member.seen.action != Action::Replay
        };
        if self.members.iter().all(is_settled) {
            return Ok(false);
        }
        let marker = self.ledger.marker().await?;
        self.marker = if requests.iter().all(|request| request.changes_mode) {
            marker.map(|marker| marker.value).unwrap_or_default()
        } else {
            deadline.bound(mode::admit(self.recipe, self.table, self.ledger, marker)).await?
        };
        Ok(true)
    }

    /// An answer for each request. One that was rejected says so, whatever became of the rest.
    pub async fn end(mut self, requests: &[Request], mut result: Result<()>) -> Vec<Result<Ended>> {
        for transaction in &self.transactions {
            transaction.discard().await;
        }
        if let Some(fresh) = self.changed_table.take() {
            return requests.iter().map(|_| Ok(Ended::Restart(Restart::TableChanged(fresh.clone())))).collect();
        }
        let has_failed = result.as_ref().is_err_and(|error| error.fault != Fault::Changed);
        for member in self.members.iter().filter(|_| !self.recipe.lookups().is_empty()) {
            let scene = self.scene(&member.request);
            match self
                .deadline
                .bound(scene.follow_lookups(&member.seen, has_failed || member.report.error.is_some()))
                .await
            {
                Ok(false) => {}
                Ok(true) => result = Err(changed("a lookup")),
                Err(error) => result = Err(error),
            }
        }
        let mut reports = self.members.into_iter().map(|member| member.report);
        let own: Vec<_> = requests.iter().map(|_| reports.next()).collect();
        let mut restored: Vec<_> = reports
            .filter(|report| matches!(report.outcome, Outcome::Loaded | Outcome::Removed | Outcome::Rejected))
            .collect();
        let answer = |report: Option<Report>| match (report, &result) {
            (Some(report), Ok(())) => Ok(Finished { restored: std::mem::take(&mut restored), ..Finished::of(report) }),
            (Some(report), Err(error)) if error.fault == Fault::Usage && report.outcome == Outcome::Rejected => {
                Ok(Finished::of(report))
            }
            (_, result) => Err(result.clone().err().unwrap_or_else(|| changed("the round"))),
        };
        own.into_iter().map(answer).map(|finished| finished.map(|finished| Ended::Finished(finished.into()))).collect()
    }

    pub fn scene<'s>(&'s self, request: &'s Request) -> Scene<'s> {
        Scene { recipe: self.recipe, table: self.table, ledger: self.ledger, request }
    }

    pub fn is_forced(&self) -> bool {
        self.members.iter().any(|member| member.request.intent.is_forced())
    }

    pub fn member(&self, hash: &str) -> Option<&Member<'a>> {
        self.members.iter().find(|member| member.hash == hash)
    }

    pub async fn check_table(&mut self) -> Result<()> {
        let fresh = self.loader.definitions.served(&self.recipe.definition).await?;
        if fresh.recipe.is_same_as(self.recipe) { Ok(()) } else { Err(self.note_change(fresh)) }
    }

    fn note_change(&mut self, fresh: Served) -> Error {
        self.changed_table = Some(fresh);
        changed("the table")
    }

    async fn look_at(&self, request: Request) -> Result<Member<'a>> {
        let scene = self.scene(&request);
        let (seen, _) = scene.look().await?;
        let (fate, report) = match seen.action {
            Action::Convert(reason) => (Fate::Due(reason), scene.report(Outcome::Superseded)),
            Action::Remove(outcome) => (Fate::Leaves(outcome), scene.report(Outcome::Removed)),
            _ => (Fate::Stays, scene.answer(&seen)),
        };
        Ok(Member { hash: source_hash(&request.source), request, seen, fate, report })
    }

    /// Makes a member of a source that the change turns out to concern, and returns its index.
    pub async fn take_up(&mut self, source: &Uri) -> Result<usize> {
        if let Some(index) = self.members.iter().position(|member| member.source() == source) {
            return Ok(index);
        }
        let request = Request::new(source.clone(), Intent::DependencyChanged, self.served.read);
        self.members.push(self.deadline.bound(self.look_at(request)).await?);
        Ok(self.members.len() - 1)
    }

    /// Whether a member that stays is still there as its record has it.
    pub fn can_be_read_again(&self, index: usize) -> bool {
        let seen = &self.members[index].seen;
        let is_loaded = matches!(seen.record.outcome(), Some(RecordedOutcome::Loaded | RecordedOutcome::Superseded));
        seen.action == Action::Keep && is_loaded && seen.observed.source.version().is_some()
    }

    /// Converts a member, and gives it its report. `None` if it is rejected, which is recorded at once.
    pub async fn convert(
        &mut self,
        index: usize,
        reason: Reason,
        selection: Arc<dyn Selection>,
    ) -> Result<Option<Box<Staged<'a>>>> {
        let member = &self.members[index];
        let transaction: Rc<dyn Transaction + 'a> = self.table.begin(member.source(), member.modified())?.into();
        self.transactions.push(Rc::clone(&transaction));
        let scene = self.scene(&member.request);
        let version = member.seen.observed.source.version().ok_or_else(|| changed("the source"))?;
        let body = Body::of(&*self.loader.store, member.source(), version.clone());
        let destination = Destination { selection: Some(selection), ..Destination::of(&*transaction) };
        let is_bystander = member.request.intent == Intent::DependencyChanged && index > 0;
        let blame = |error: Error| {
            if is_bystander { error.reworded(|cause| format!("as for {}, {cause}", member.source())) } else { error }
        };
        let (converted, report) = self
            .loader
            .convert_seen(self.served, scene, &member.seen, body, destination, self.deadline)
            .await
            .map_err(blame)?;
        scene.check_reload(&member.seen, reason, &converted).await.map_err(blame)?;
        if report.error.is_some() {
            self.record_rejection(index, &converted).await?;
            (self.members[index].report, self.members[index].fate) = (report, Fate::Stays);
            return Ok(None);
        }
        if let Some(grown) = self.deadline.bound(self.loader.add_columns(scene, &report)).await? {
            return Err(self.note_change(grown));
        }
        self.members[index].report = report;
        Ok(Some(Box::new(Staged { transaction, converted, outputs: Vec::new(), key_file: None })))
    }
}

//! Turning rules off and on again, without touching them.
//!
//! A plan holds the request and not its outcome. So when another operator writes first, the request
//! is made again on top of that write, and neither is lost.

mod request;
mod status;
mod stored;
mod survey;

use std::{path::Path, time::Duration};

use rulecast_base::{Digest, Message};
use rulecast_core::{key::Key, snapshot::Snapshot, switches::Switches, versioned};
use rulecast_rules::rule::{AnyRule, Kind};
use serde::Serialize;
use tokio::time::sleep;

use self::{request::Signature, stored::SwitchView};
pub use self::{
    request::{SwitchChange, SwitchRequest},
    status::{LocalSwitches, SwitchStatus, SwitchesStatus},
    stored::SwitchRevision,
};
use crate::{
    Ack, Acks, Cause, Control, ControlError, Instance, Note,
    acks::settled,
    note::clipped,
    plan::{NewText, rules_of},
};

/// How often a write is tried against other operators, and the longest pause in between.
const ATTEMPTS: u32 = 40;
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// What `disable` or `enable` would do.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SwitchPlan {
    /// The key of the switches.
    pub key: Key,
    /// How they change.
    pub changes: Vec<SwitchChange>,
    /// The stored rules that a `disable` turns off, inherited ones included.
    #[serde(skip)]
    pub rules: Vec<AnyRule>,
    /// What else the operator should know. [`Note`] lists the codes.
    pub notes: Vec<Message>,
    #[serde(skip)]
    request: SwitchRequest,
    /// The patterns of the rules that cover the request's resource.
    #[serde(skip)]
    patterns: Vec<String>,
    /// Whether the key is lost, and has to be written even if no switch changes.
    #[serde(skip)]
    mends: bool,
}

impl SwitchPlan {
    /// Whether it has been done already.
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && !self.mends
    }
}

/// What was written.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SwitchReceipt {
    /// Whether this command wrote anything.
    pub written: bool,
    /// The version of the switches, if there have ever been any.
    pub version: Option<String>,
    /// What else happened. [`Note`] lists the codes.
    pub notes: Vec<Message>,
    /// Whether it replaced a broken document, which instances may still be refusing.
    #[serde(skip)]
    mended: bool,
}

impl Control {
    /// Plans to turn rules off or on, for the app's instances and for those that inherit the rules.
    /// It refuses an app that is known to have no rules and no live instances, except to enable what
    /// was once disabled there.
    pub async fn plan_switch(&self, request: &SwitchRequest) -> Result<SwitchPlan, ControlError> {
        self.store.size_limit()?;
        let (view, survey) = tokio::join!(self.switch_view(), self.survey_for(request.scope()));
        let view = view?;
        let undoes =
            matches!(request, SwitchRequest::Enable(_)) && (view.version.is_some() || view.is_lost);
        if !undoes
            && survey.reaches_nobody()
            && self.own_status().await.is_ok_and(|(status, _)| status.is_vacant())
        {
            return Err(self.vacancy().await);
        }
        let mut plan = self.bare_plan(request, &view, survey.patterns())?;
        self.add_findings(&mut plan, &view, &survey);
        Ok(plan)
    }

    /// As [`plan_switch`](Self::plan_switch), where this operates the local switches of the
    /// instances that keep their snapshots in `state_dir`.
    pub async fn plan_local_switch(
        &self,
        request: &SwitchRequest,
        state_dir: &Path,
    ) -> Result<SwitchPlan, ControlError> {
        let mut plan = self.bare_plan(request, &self.switch_view().await?, Vec::new())?;
        let newest = |kind| {
            let all = Snapshot::all_of(self.layout.key(kind), state_dir).ok()?;
            Some((kind, all.into_iter().next()?.1))
        };
        let snapshots: Vec<_> = Kind::ALL.into_iter().filter_map(newest).collect();
        let (app, directory) = (self.layout.app().into(), state_dir.display().to_string());
        if snapshots.is_empty() {
            plan.notes.push(Note::NoSnapshotsThere { app, directory }.into());
            return Ok(plan);
        }
        if matches!(request, SwitchRequest::Enable(_)) && plan.is_empty() {
            plan.notes.push(Note::NoLocalSwitch { app }.into());
            return Ok(plan);
        }
        plan.notes.push(Note::OnlyLocal { app, directory }.into());
        let mut held = (snapshots.iter())
            .filter_map(|(kind, snapshot)| rules_of(*kind, &snapshot.stable.as_ref()?.text));
        if let SwitchRequest::Disable(..) = request
            && request.scope().resource.is_some()
            && !held.any(|rules| rules.iter().any(|rule| survey::concerns(request.scope(), &rule)))
        {
            plan.notes.push(Note::NoOwnRuleMatches.into());
        }
        Ok(plan)
    }

    fn bare_plan(
        &self,
        request: &SwitchRequest,
        view: &SwitchView,
        patterns: Vec<String>,
    ) -> Result<SwitchPlan, ControlError> {
        let mut plan = SwitchPlan {
            key: view.key.clone(),
            changes: Vec::new(),
            rules: Vec::new(),
            notes: Vec::new(),
            request: request.clone(),
            patterns,
            mends: view.is_lost,
        };
        plan.changes = self.outcome(&plan, view, "")?.1;
        Ok(plan)
    }

    fn outcome(
        &self,
        plan: &SwitchPlan,
        view: &SwitchView,
        message: &str,
    ) -> Result<(Switches, Vec<SwitchChange>), ControlError> {
        let millis = (self.clock)();
        let signature = Signature { author: &self.author, message: clipped(message), millis };
        let new = plan.request.outcome(&view.switches, &plan.patterns, signature)?;
        let changes = request::changes(&view.switches, &new, millis);
        Ok((new, changes))
    }

    /// Carries out a plan, on top of whatever others have switched since it was made.
    pub async fn switch(
        &self,
        plan: &SwitchPlan,
        message: &str,
    ) -> Result<SwitchReceipt, ControlError> {
        let mut attempts = 1;
        loop {
            match self.try_to_switch(plan, message).await {
                Err(error) if error.is_conflict() && attempts < ATTEMPTS => attempts += 1,
                outcome => return outcome,
            }
            let pause = (Duration::from_millis(20) * attempts * attempts).min(LONGEST_PAUSE);
            sleep(pause.mul_f64(fastrand::f64())).await;
        }
    }

    async fn try_to_switch(
        &self,
        plan: &SwitchPlan,
        message: &str,
    ) -> Result<SwitchReceipt, ControlError> {
        let mut view = self.switch_view().await?;
        let (new, changes) = self.outcome(plan, &view, message)?;
        let mends = view.is_lost || plan.mends && view.stored.is_none();
        if changes.is_empty() && !mends {
            // An earlier run may have been killed between its write and its entry in the history.
            let notes = if view.stored.is_some() {
                self.record_steps(&view, None).await
            } else {
                Vec::new()
            };
            return Ok(SwitchReceipt {
                written: false,
                version: view.version,
                notes,
                mended: false,
            });
        }
        let write = NewText::new(versioned::encode(&new), Cause::Publish);
        let version = Some(write.digest.short());
        let notes = self.write_recorded(&mut view, &write, message).await?;
        Ok(SwitchReceipt { written: true, version, notes, mended: view.is_lost })
    }

    /// Waits until every instance has these switches or later ones, for `timeout` at most.
    pub async fn wait_for_switches(
        &self,
        receipt: &SwitchReceipt,
        timeout: Duration,
    ) -> Result<Acks, ControlError> {
        let acks = || async {
            let (fleet, latest) =
                tokio::try_join!(self.fleet(), self.store.read(self.layout.switches()))?;
            let latest = latest.map(|stored| Digest::of(&stored.bytes).short());
            let ack = |instance: &Instance| match &instance.switches {
                None if receipt.version.is_none() => Ack::Applied,
                None => Ack::Refused(Note::KnowsNoSwitches.to_string()),
                Some(report) if [&receipt.version, &latest].contains(&&report.runs) => Ack::Applied,
                Some(report) => (report.reason.clone().filter(|_| !receipt.mended))
                    .map_or(Ack::Waiting, Ack::Refused),
            };
            Ok(Acks::of(fleet.instances.iter().map(|one| (one.identity.id.clone(), ack(one)))))
        };
        settled(acks, timeout).await
    }
}

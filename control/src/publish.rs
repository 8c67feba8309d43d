//! Writing the stable key for everyone at once: publish and rollback.

use rulecast_base::{Digest, Printable};
use rulecast_core::{rollout::State, store::StoreError};
use rulecast_rules::rule::{Kind, Rules};

use crate::{
    Cause, Control, ControlError, Plan, Receipt, Revision,
    document::View,
    plan::{Action, changes},
};

impl Control {
    /// Plans to make `rules` the stable rules. That aborts an open rollout.
    pub async fn plan_publish(&self, rules: &Rules) -> Result<Plan, ControlError> {
        self.plan_write(&self.view(rules.kind()).await?, rules, Cause::Publish)
    }

    /// Plans to publish the version of this number in the [`history`](Self::history), or else the
    /// latest valid one whose rules differ from the stored ones.
    pub async fn plan_rollback(&self, kind: Kind, to: Option<u64>) -> Result<Plan, ControlError> {
        let view = self.view(kind).await?;
        let history = self.revisions(&view).await?;
        let (number, rules) = match to {
            Some(number) => (number, restorable(kind, &history, number)?),
            None => latest_other(&view, &history)?,
        };
        let mut plan = self.plan_write(&view, &rules, Cause::Rollback { to: number })?;
        plan.notes.insert(0, format!("this goes back to version {number}"));
        Ok(plan)
    }

    fn plan_write(&self, view: &View, rules: &Rules, cause: Cause) -> Result<Plan, ControlError> {
        let changes = changes(view.kind, view.rules(), Some(rules));
        let action = match &view.stable {
            Some(stored) if stored.rules.is_ok() && changes.is_empty() => {
                Action::Nothing(Receipt::stable(view.kind, stored.digest))
            }
            _ => {
                let text = rules.to_json();
                self.check_size(text.len())?;
                Action::Publish { text, cause }
            }
        };
        let mut plan = Plan { changes, ..Plan::new(view, action) };
        if let Some(Err(error)) = view.stable.as_ref().map(|stored| &stored.rules) {
            plan.notes.push(format!("the stored document is not valid: {error}"));
        }
        if let Some(open) = view.open() {
            let fate = if plan.is_empty() { "stays open" } else { "will be aborted" };
            plan.notes.push(format!("rollout {} {fate}", Printable(&open.id)));
        }
        if rules.is_empty() && !plan.changes.is_empty() {
            plan.notes.push(format!("this removes every {} rule", view.kind));
        }
        Ok(plan)
    }

    pub(crate) fn check_size(&self, size: usize) -> Result<(), StoreError> {
        let limit = self.store.size_limit()?;
        if size > limit { Err(StoreError::TooLarge { size, limit }) } else { Ok(()) }
    }

    pub(crate) async fn publish(
        &self,
        plan: &Plan,
        text: &str,
        cause: Cause,
        message: &str,
    ) -> Result<Receipt, ControlError> {
        let mut view = self.view(plan.kind).await?;
        if view.digest() != plan.base {
            return Err(view.conflict());
        }
        if view.open().is_some_and(|open| Some(&open.id) != plan.rollout_id.as_ref()) {
            return Err(view.rollout_conflict());
        }
        // Only the stable key can settle a race with a promotion. Its canaries must not leave a
        // candidate that then wins, so there the abort comes second.
        let racing = view.promotion_is_pending();
        if let Some(open) = view.open().filter(|_| !racing) {
            let promoted = open.state == State::Promoting && view.holds_candidate(open);
            let state = if promoted { State::Promoted } else { State::Aborted };
            self.write_state(&mut view, state, message).await?;
        }
        self.write_recorded(&mut view, text, cause, message).await?;
        if racing && let Err(error) = self.write_state(&mut view, State::Aborted, message).await {
            tracing::warn!(%error, "published, but the superseded rollout is still open");
        }
        Ok(Receipt::stable(plan.kind, Digest::of(text)))
    }
}

fn restorable(kind: Kind, history: &[Revision], number: u64) -> Result<Rules, ControlError> {
    let found = history.iter().find(|revision| revision.number == number);
    let rules = found.ok_or_else(|| "it is not in the history".to_owned());
    (rules.and_then(|revision| revision.rules(kind)))
        .map_err(|reason| ControlError::Unrestorable { number, reason })
}

fn latest_other(view: &View, history: &[Revision]) -> Result<(u64, Rules), ControlError> {
    for revision in history.iter().rev().filter(|revision| revision.digest != view.digest()) {
        match revision.rules(view.kind) {
            Ok(rules) if view.rules().is_none() => return Ok((revision.number, rules)),
            Ok(rules) if !changes(view.kind, view.rules(), Some(&rules)).is_empty() => {
                return Ok((revision.number, rules));
            }
            // To skip it would go further back than the operator expects.
            Err(reason) if revision.digest.is_some() && revision.text.is_none() => {
                return Err(ControlError::Unrestorable { number: revision.number, reason });
            }
            _ => {}
        }
    }
    Err(ControlError::NoEarlierVersion(view.key.clone()))
}

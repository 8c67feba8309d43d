//! Ending a rollout: promote and abort. Either may be killed between any two writes, and finishes
//! when it is run again.

use rulecast_base::Digest;
use rulecast_core::{
    rollout::{Rollout, Selector, State},
    versioned::FormatError,
};
use rulecast_rules::rule::Kind;

use crate::{
    Cause, Control, ControlError, Plan, Receipt,
    document::View,
    plan::{Action, changes, rules_of},
};

/// How often a command that has begun reads again after losing a race.
const ATTEMPTS: usize = 5;

impl Control {
    /// Plans to make the open rollout's candidate the stable rules.
    pub async fn plan_promote(&self, kind: Kind) -> Result<Plan, ControlError> {
        let view = self.view(kind).await?;
        let rollout = view.required()?;
        if rollout.state == State::Promoted && view.holds_candidate(rollout) {
            let receipt = Receipt::stable(kind, Digest::of(&rollout.candidate));
            let notes = vec!["the rollout has been promoted already".into()];
            return Ok(Plan { notes, ..Plan::new(&view, Action::Nothing(receipt)) });
        }
        if !rollout.is_open() {
            return Err(ControlError::NoRollout(kind));
        }
        if view.supersedes(rollout) {
            return Err(ControlError::Superseded(view.key));
        }
        let candidate = rules_of(kind, &rollout.candidate).ok_or_else(|| {
            let reason = "its candidate is not valid; abort the rollout".into();
            ControlError::Unreadable { key: view.key.rollout(), reason }
        })?;
        // No trouble with the fleet's records is to stop a rollout from being ended.
        let fleet = self.fleet().await.unwrap_or_default();
        Ok(Plan {
            changes: changes(kind, view.rules(), Some(&candidate)),
            affected: fleet.ids(|instance| rollout.shadow || !rollout.selects(instance)),
            live: fleet.instances.len(),
            ..Plan::new(&view, Action::Promote)
        })
    }

    /// Plans to take the open rollout's canaries back to the stable rules.
    pub async fn plan_abort(&self, kind: Kind) -> Result<Plan, ControlError> {
        let view = self.view(kind).await?;
        if is_damaged(&view) {
            let notes = vec!["the rollout document is malformed, and will be replaced".into()];
            return Ok(Plan { notes, ..Plan::new(&view, Action::Abort) });
        }
        let rollout = view.required()?;
        match rollout.state {
            State::Promoted => return Err(already_stable()),
            State::Aborted => {
                let action = Action::Nothing(Receipt::aborted(kind, rollout.sequence));
                let notes = vec!["the rollout has been aborted already".into()];
                return Ok(Plan { notes, ..Plan::new(&view, action) });
            }
            State::Active | State::Promoting => {}
        }
        let fleet = self.fleet().await.unwrap_or_default();
        let mut plan = Plan { live: fleet.instances.len(), ..Plan::new(&view, Action::Abort) };
        if !rollout.shadow && !view.supersedes(rollout) {
            plan.changes = changes(kind, rules_of(kind, &rollout.candidate).as_ref(), view.rules());
            plan.affected = fleet.ids(|instance| rollout.selects(instance));
        }
        Ok(plan)
    }

    pub(crate) async fn promote(
        &self,
        plan: &Plan,
        message: &str,
    ) -> Result<Receipt, ControlError> {
        let mut view = self.view(plan.kind).await?;
        if view.rollout_digest() != plan.rollout_digest {
            return Err(view.rollout_conflict());
        }
        let rollout = view.required()?.clone();
        if view.supersedes(&rollout) {
            return Err(ControlError::Superseded(view.key));
        }
        if rollout.state == State::Active {
            self.write_state(&mut view, State::Promoting, message).await?;
        }
        if !view.holds_candidate(&rollout) {
            let message = if message.is_empty() { &rollout.message } else { message };
            let written =
                self.write_recorded(&mut view, &rollout.candidate, Cause::Promote, message);
            if let Err(error) = written.await {
                // Another run of this promotion may have been the one to win.
                view = self.view(plan.kind).await?;
                if !view.holds_candidate(&rollout) {
                    return Err(error);
                }
            }
        }
        for _ in 0..ATTEMPTS {
            if view.open().is_none_or(|open| open.id != rollout.id) {
                return Ok(Receipt::stable(plan.kind, Digest::of(&rollout.candidate)));
            }
            match self.write_state(&mut view, State::Promoted, message).await {
                Err(error) if error.is_conflict() => view = self.view(plan.kind).await?,
                written => _ = written?,
            }
        }
        Err(view.rollout_conflict())
    }

    pub(crate) async fn abort(&self, plan: &Plan, message: &str) -> Result<Receipt, ControlError> {
        self.abort_rollout(plan.kind, plan.rollout_id.as_deref(), message).await
    }

    /// Aborts the rollout of this id, whatever steps it has taken meanwhile.
    pub(crate) async fn abort_rollout(
        &self,
        kind: Kind,
        id: Option<&str>,
        message: &str,
    ) -> Result<Receipt, ControlError> {
        let mut attempts = 1..ATTEMPTS;
        loop {
            let mut view = self.view(kind).await?;
            if view.latest().is_some_and(|latest| Some(latest.id.as_str()) != id) {
                return Err(view.rollout_conflict());
            }
            match self.try_abort(&mut view, message).await {
                Err(error) if error.is_conflict() && attempts.next().is_some() => {}
                outcome => return Ok(Receipt::aborted(kind, outcome?)),
            }
        }
    }

    async fn try_abort(&self, view: &mut View, message: &str) -> Result<u64, ControlError> {
        if is_damaged(view) {
            let sequence = self.fleet().await.unwrap_or_default().last_sequence(view);
            return Ok(self.write_rollout(view, aborted_stand_in(sequence), message).await?);
        }
        let rollout = view.required()?;
        match rollout.state {
            State::Aborted => return Ok(rollout.sequence),
            State::Promoted => return Err(already_stable()),
            State::Promoting if view.holds_candidate(rollout) => {
                self.write_state(view, State::Promoted, "").await?;
                return Err(already_stable());
            }
            // The promotion may be about to swap the stable key. Swapping it first, to the same
            // rules in other bytes, makes sure that exactly one of the two wins.
            State::Promoting if view.promotion_is_pending() => {
                let stable = view.stable.as_ref().ok_or(ControlError::TooLate(
                    "the first rules of this kind are being promoted; promote again, or publish",
                ))?;
                let fence = format!("{}\n", stable.text);
                self.write_stable(view, &fence).await?;
            }
            State::Active | State::Promoting => {}
        }
        self.write_state(view, State::Aborted, message).await
    }
}

fn already_stable() -> ControlError {
    ControlError::TooLate("the candidate has become the stable rules; roll back to undo that")
}

fn is_damaged(view: &View) -> bool {
    matches!(view.rollout, Err(FormatError::Malformed(_)))
}

/// What replaces a damaged rollout document, so that instances let go of the last one they read.
fn aborted_stand_in(sequence: u64) -> Rollout {
    Rollout {
        id: "malformed".into(),
        sequence,
        state: State::Aborted,
        base: None,
        selector: Selector::default(),
        shadow: false,
        author: String::new(),
        message: String::new(),
        at: 0,
        candidate: String::new(),
    }
}

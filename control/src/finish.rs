//! Ending a rollout: promote and abort. Either may be killed between any two writes, and finishes
//! when it is run again.

use rulecast_base::Digest;
use rulecast_core::{
    rollout::{Rollout, State},
    store::StoreError,
    versioned::FormatError,
};
use rulecast_rules::rule::Kind;

use crate::{
    Cause, Control, ControlError, Lateness, Note, Plan, Receipt,
    document::{View, text_of},
    plan::{Action, NewText, changes, rules_of},
};

/// How often a command that has begun reads again after losing a race.
const ATTEMPTS: usize = 5;

impl Control {
    /// Plans to make the open rollout's candidate the stable rules.
    pub async fn plan_promote(&self, kind: Kind) -> Result<Plan, ControlError> {
        let view = self.view_to_write(kind).await?;
        let rollout = view.required()?;
        if rollout.state == State::Promoted && view.holds_candidate(rollout) {
            let done = Plan::nothing(&view, Receipt::stable(kind, view.digest()));
            return Ok(done.noting(Note::PromotedAlready));
        }
        if !rollout.is_open() {
            return Err(ControlError::NoRollout(kind));
        }
        self.require_base(&view, rollout).await?;
        let candidate = rules_of(kind, &rollout.candidate).ok_or(ControlError::InvalidCandidate)?;
        // No trouble with the fleet's records is to stop a rollout from being ended.
        let fleet = self.fleet().await.unwrap_or_default();
        Ok(Plan {
            changes: changes(kind, view.rules(), Some(&candidate)),
            affected: fleet.ids(|instance| rollout.shadow || !rollout.selects(instance)),
            live: fleet.instances.len(),
            notes: Vec::from_iter(self.warning_of_harm(&view, rollout).await),
            ..Plan::new(&view, Action::Promote)
        })
    }

    /// Plans to take the open rollout's canaries back to the stable rules.
    pub async fn plan_abort(&self, kind: Kind) -> Result<Plan, ControlError> {
        let view = self.view_to_write(kind).await?;
        if is_damaged(&view) {
            return Ok(Plan::new(&view, Action::Abort).noting(Note::ReplacesMalformedRollout));
        }
        let rollout = view.required()?;
        match rollout.state {
            State::Promoted => return Err(ControlError::TooLate(Lateness::Promoted)),
            State::Aborted => {
                let done = Plan::nothing(&view, Receipt::aborted(kind, rollout.sequence));
                return Ok(done.noting(Note::AbortedAlready));
            }
            State::Active | State::Promoting => {}
        }
        let fleet = self.fleet().await.unwrap_or_default();
        let mut plan = Plan { live: fleet.instances.len(), ..Plan::new(&view, Action::Abort) };
        if !rollout.shadow && !view.supersedes(rollout) {
            let stable = self.enforced(&view).await.unwrap_or_default().rules;
            plan.changes =
                changes(kind, rules_of(kind, &rollout.candidate).as_ref(), stable.as_ref());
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
        let rollout = view.required()?.clone();
        // Another run of this promotion may be further on. Any other step is news to the plan.
        let is_promoting = Some(&rollout.id) == plan.rollout_id.as_ref()
            && (rollout.state == State::Promoting
                || rollout.state == State::Promoted && view.holds_candidate(&rollout));
        if view.rollout_digest() != plan.rollout_digest && !is_promoting {
            return Err(view.rollout_conflict());
        }
        let mut receipt = Receipt::stable(plan.kind, Some(Digest::of(&rollout.candidate)));
        if rollout.is_open() {
            view.require_base_of(&rollout)?;
        }
        if rollout.state == State::Active {
            // Once it is promoting, the rollout no longer shows who took the step before.
            receipt.notes = self.record_steps(&view, None).await;
            self.write_state(&mut view, State::Promoting, message).await?;
        }
        if view.holds_candidate(&rollout) {
            receipt.notes = self.record_steps(&view, None).await;
        } else {
            let message = if message.is_empty() { &rollout.message } else { message };
            let write = NewText::new(rollout.candidate.clone(), Cause::Promote);
            match self.write_recorded(&mut view, &write, message).await {
                Ok(notes) => receipt.notes = notes,
                Err(error) => {
                    view = self.view(plan.kind).await?;
                    if !view.holds_candidate(&rollout) {
                        return Err(error);
                    }
                }
            }
        }
        for _ in 0..ATTEMPTS {
            if view.open().is_none_or(|open| open.id != rollout.id) {
                return Ok(receipt);
            }
            match self.write_state(&mut view, State::Promoted, message).await {
                Err(error) if error.is_conflict() => view = self.view(plan.kind).await?,
                written => _ = written?,
            }
        }
        Err(view.rollout_conflict())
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
            let before = view.latest().cloned();
            match self.try_abort(&mut view, message).await {
                Err(error) if error.is_conflict() && attempts.next().is_some() => {}
                outcome => {
                    let receipt = Receipt::aborted(kind, outcome?);
                    return Ok(Receipt {
                        notes: self.record_steps(&view, before.as_ref()).await,
                        ..receipt
                    });
                }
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
            State::Promoted => return Err(ControlError::TooLate(Lateness::Promoted)),
            State::Promoting if view.holds_candidate(rollout) => {
                self.write_state(view, State::Promoted, "").await?;
                return Err(ControlError::TooLate(Lateness::Promoted));
            }
            // The promotion may be about to swap the stable key. Swapping it first, to the same
            // rules in other bytes, makes sure that exactly one of the two wins.
            State::Promoting if view.promotion_is_pending() => {
                let stable =
                    view.stable.as_ref().ok_or(ControlError::TooLate(Lateness::CreatingKey))?;
                let (key, fence) = (stable.key.clone(), text_of(&stable.value.bytes) + "\n");
                match self.write_stable(view, key, &fence, Digest::of(&fence)).await {
                    // A document of exactly the limit must not keep its rollout from ending.
                    Err(StoreError::TooLong { .. }) => {}
                    fenced => fenced?,
                }
            }
            State::Active | State::Promoting => {}
        }
        self.write_state(view, State::Aborted, message).await
    }
}

fn is_damaged(view: &View) -> bool {
    matches!(view.rollout, Err(FormatError::Malformed(_)))
}

/// What replaces a damaged rollout document, so that instances let go of the last one they read.
fn aborted_stand_in(sequence: u64) -> Rollout {
    Rollout { id: "malformed".into(), sequence, state: State::Aborted, ..Rollout::default() }
}

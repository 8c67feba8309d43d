//! Writing the stable key for everyone at once.

use rulecast_base::Message;
use rulecast_core::rollout::State;
use rulecast_rules::rule::Rules;

use crate::{
    Cause, Control, ControlError, Note, Plan, Receipt,
    document::View,
    enforced::Enforced,
    plan::{Action, NewText, changes},
    vetting::warnings,
};

impl Control {
    /// Plans to make `rules` the stable rules. That aborts an open rollout.
    pub async fn plan_publish(&self, rules: &Rules) -> Result<Plan, ControlError> {
        let view = self.view_to_write(rules.kind()).await?;
        self.plan_write(&view, &self.enforced(&view).await?, rules, Cause::Publish).await
    }

    /// What publishing `rules` would change. It needs only to read, and the plan writes nothing.
    pub async fn compare(&self, rules: &Rules) -> Result<Plan, ControlError> {
        let view = self.view(rules.kind()).await?;
        let enforced = self.enforced(&view).await?;
        let mut plan = self.describe_write(&view, &enforced, &enforced.continued_by(rules));
        plan.notes.extend(self.if_new(&view, &enforced).await.into_iter().flatten());
        plan.notes.extend(self.inherited_rules_replaced(&enforced, &plan.changes, None).await);
        Ok(plan)
    }

    pub(crate) async fn plan_write(
        &self,
        view: &View,
        enforced: &Enforced,
        rules: &Rules,
        cause: Cause,
    ) -> Result<Plan, ControlError> {
        // A version that is brought back has just the fields that it had.
        let is_new = matches!(cause, Cause::Publish | Cause::Apply);
        let rules = if is_new { enforced.continued_by(rules) } else { rules.clone() };
        let mut plan = self.describe_write(view, enforced, &rules);
        // The plan of a tree says this once for each app, without listing the store for each key.
        if cause != Cause::Apply {
            plan.notes.extend(self.if_new(view, enforced).await.into_iter().flatten());
            plan.notes.extend(self.effects_beyond(enforced, &rules, &plan.changes, None).await);
        }
        if view.rules().is_none() || !plan.changes.is_empty() {
            // Putting back what instances enforce changes no rule, whatever is wrong with it.
            let mends = cause == Cause::Restore || !is_new && plan.changes.is_empty();
            if !mends {
                rules.check_writable().map_err(Box::new)?;
            }
            self.require_own_key(view, enforced).await?;
            let text = self.text_for(&rules, !is_new)?;
            let follows_loss = view.rules().is_none() && enforced.version().is_some();
            plan.action = Action::Publish(NewText { follows_loss, ..NewText::new(text, cause) });
        }
        Ok(plan)
    }

    fn describe_write(&self, view: &View, enforced: &Enforced, rules: &Rules) -> Plan {
        let changes = changes(view.kind(), enforced.rules.as_ref(), Some(rules));
        let mut plan =
            Plan { changes, ..Plan::nothing(view, Receipt::stable(view.kind(), view.digest())) };
        plan.is_lost =
            view.rules().is_none() && (view.stable.is_some() || enforced.version().is_some());
        let writes = view.rules().is_none() || !plan.changes.is_empty();
        if writes {
            plan.notes = warnings(view, enforced, rules);
        }
        if let Some(open) = view.open() {
            let id = open.id.clone();
            plan.note(match writes || view.supersedes(open) {
                true => Note::RolloutWillBeAborted { id },
                false => Note::RolloutStaysOpen { id },
            });
        }
        plan
    }

    /// The key is written first, which supersedes an open rollout for good. So a publish that loses
    /// a race has changed nothing, and a canary goes straight to the new rules.
    pub(crate) async fn publish(
        &self,
        plan: &Plan,
        write: &NewText,
        message: &str,
    ) -> Result<Receipt, ControlError> {
        let mut view = self.view(plan.kind).await?;
        let mut receipt = Receipt::stable(plan.kind, Some(write.digest));
        // Another run of this command may have come first.
        let is_done = |view: &View| view.digest() == Some(write.digest);
        if is_done(&view) {
            receipt.notes = self.finish_earlier_run(&view, message).await;
            return Ok(receipt);
        }
        if view.digest() != plan.base {
            return Err(view.conflict());
        }
        if view.open().is_some_and(|open| Some(&open.id) != plan.rollout_id.as_ref()) {
            return Err(view.rollout_conflict());
        }
        // Once the key holds something else, nothing would show that this promotion was made.
        if view
            .open()
            .is_some_and(|open| open.state == State::Promoting && view.holds_candidate(open))
        {
            self.write_state(&mut view, State::Promoted, "").await?;
        }
        receipt.notes = match self.write_recorded(&mut view, write, message).await {
            Err(error) if error.is_conflict() => {
                view = self.view(plan.kind).await?;
                return if is_done(&view) { Ok(receipt) } else { Err(error) };
            }
            notes => notes?,
        };
        receipt.notes.extend(self.close_rollout(&view, message).await);
        Ok(receipt)
    }

    /// Does what a command that was killed after its main write left undone.
    pub(crate) async fn finish_earlier_run(&self, view: &View, message: &str) -> Vec<Message> {
        let mut notes = self.record_steps(view, None).await;
        if view.open().is_some_and(|open| view.supersedes(open)) {
            notes.extend(self.close_rollout(view, message).await);
        }
        notes
    }

    async fn close_rollout(&self, view: &View, message: &str) -> Vec<Message> {
        let Some(id) = view.open().map(|open| open.id.clone()) else { return Vec::new() };
        match self.abort_rollout(view.kind(), Some(&id), message).await {
            Ok(aborted) => {
                [Note::RolloutWasAborted { id }.into()].into_iter().chain(aborted.notes).collect()
            }
            // What was published is the candidate that was being promoted.
            Err(ControlError::TooLate(_)) => Vec::new(),
            Err(error) => vec![Note::RolloutNotClosed { id, reason: error.message() }.into()],
        }
    }
}

//! Starting and widening a rollout.

use rulecast_base::{Digest, Printable};
use rulecast_core::{
    rollout::{Rollout, Selector, State},
    sync::Channel,
    versioned,
};
use rulecast_rules::rule::{Kind, Rules};

use crate::{
    Control, ControlError, MAX_NOTE_BYTES, Plan, Receipt, Target,
    document::View,
    fleet::Fleet,
    plan::{Action, changes, rules_of},
};

/// What a rollout leaves free of the store's limit, so that no author or message can stop an abort.
const HEADROOM: usize = 2 * MAX_NOTE_BYTES * "\\u0000".len();

impl Control {
    /// Plans a rollout in which the instances of `target` enforce `rules`.
    pub async fn plan_start(&self, rules: &Rules, target: &Target) -> Result<Plan, ControlError> {
        self.plan_new(rules, target, false).await
    }

    /// Plans a rollout in which the instances of `target` keep enforcing the stable rules, and
    /// count what `rules` would have blocked.
    pub async fn plan_shadow(&self, rules: &Rules, target: &Target) -> Result<Plan, ControlError> {
        self.plan_new(rules, target, true).await
    }

    async fn plan_new(
        &self,
        rules: &Rules,
        target: &Target,
        shadow: bool,
    ) -> Result<Plan, ControlError> {
        let kind = rules.kind();
        let (view, fleet) = tokio::try_join!(self.view(kind), self.fleet())?;
        view.require_readable()?;
        if let Some(Rollout { id, state, .. }) = view.open().cloned() {
            return Err(ControlError::RolloutOpen { id, state });
        }
        let runs_a_document = |instance: &crate::Instance| {
            instance
                .kinds
                .get(&kind)
                .is_some_and(|of| of.runs.is_some() && of.channel == Channel::Stable)
        };
        if view.rules().is_none()
            && (view.stable.is_some() || fleet.instances.iter().any(runs_a_document))
        {
            return Err(ControlError::NoStableBase(view.key));
        }
        if changes(kind, view.rules(), Some(rules)).is_empty() {
            return Err(ControlError::NothingToRollOut);
        }
        let (candidate, sequence) = (rules.to_json(), fleet.last_sequence(&view));
        // Not random, so that planning again shows the same canaries.
        let id = Digest::of(format!("{}\n{sequence}\n{candidate}", view.key)).short();
        let rollout = Rollout {
            id,
            sequence,
            state: State::Active,
            base: view.digest(),
            selector: Selector::default(),
            shadow,
            author: String::new(),
            message: String::new(),
            at: 0,
            candidate,
        };
        self.plan_selection(&view, &fleet, &rollout, target)
    }

    /// Plans to add `target` to the open rollout. Nobody who is in leaves.
    pub async fn plan_widen(&self, kind: Kind, target: &Target) -> Result<Plan, ControlError> {
        let (view, fleet) = tokio::try_join!(self.view(kind), self.fleet())?;
        let rollout = view.required()?;
        match rollout.state {
            State::Active if view.supersedes(rollout) => Err(ControlError::Superseded(view.key)),
            State::Active => self.plan_selection(&view, &fleet, rollout, target),
            state @ State::Promoting => {
                Err(ControlError::RolloutOpen { id: rollout.id.clone(), state })
            }
            State::Promoted | State::Aborted => Err(ControlError::NoRollout(kind)),
        }
    }

    fn plan_selection(
        &self,
        view: &View,
        fleet: &Fleet,
        before: &Rollout,
        target: &Target,
    ) -> Result<Plan, ControlError> {
        let identities: Vec<_> = fleet.instances.iter().map(|known| &known.identity).collect();
        let selector = target.widen(&before.selector, &before.id, &identities);
        let rollout = Rollout { selector, ..before.clone() };
        let members = fleet.ids(|instance| rollout.selects(instance));
        if members.is_empty() {
            return Err(ControlError::NobodySelected { live: identities.len() });
        }
        self.check_size(versioned::encode(&rollout).len() + HEADROOM)?;

        let absent = target.instances.iter().filter(|id| members.binary_search(id).is_err());
        let mut notes: Vec<_> =
            absent.map(|id| format!("no live instance has the id {}", Printable(id))).collect();
        if rollout.shadow {
            notes.push("a shadow: they only count what these rules would block".into());
        }
        let affected = fleet.ids(|instance| rollout.selects(instance) && !before.selects(instance));
        let action = if rollout == *before {
            notes.push("they are all in already; widening never takes anyone out".into());
            Action::Nothing(Receipt::candidate(view.kind, before, before.sequence, members))
        } else {
            Action::Select { rollout, members }
        };
        let candidate = rules_of(view.kind, &before.candidate);
        Ok(Plan {
            changes: changes(view.kind, view.rules(), candidate.as_ref()),
            affected,
            live: identities.len(),
            notes,
            rollout_id: Some(before.id.clone()),
            ..Plan::new(view, action)
        })
    }

    pub(crate) async fn select(
        &self,
        plan: &Plan,
        rollout: &Rollout,
        members: &[String],
        message: &str,
    ) -> Result<Receipt, ControlError> {
        let mut view = self.view(plan.kind).await?;
        if view.digest() != plan.base {
            return Err(view.conflict());
        }
        if view.rollout_digest() != plan.rollout_digest {
            return Err(view.rollout_conflict());
        }
        let sequence = self.write_rollout(&mut view, rollout.clone(), message).await?;
        Ok(Receipt::candidate(plan.kind, rollout, sequence, members.to_vec()))
    }
}

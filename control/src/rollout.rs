//! Starting and widening a rollout.

use rulecast_base::Digest;
use rulecast_core::{
    rollout::{Rollout, State},
    store::StoreError,
    versioned,
};
use rulecast_rules::rule::{Kind, Rules};

use crate::{
    Control, ControlError, Note, Plan, Receipt, Target,
    document::View,
    fleet::Fleet,
    note::MAX_REASON_BYTES,
    plan::{Action, changes, rules_of},
};

/// What a rollout leaves free of the store's limit, so that no author or reason can stop an abort.
const HEADROOM: usize = 2 * (MAX_REASON_BYTES + 10) * "\\u0000".len();

impl View {
    /// The open rollout, if its candidate is these rules and nothing has superseded it.
    pub fn offering(&self, rules: &Rules, shadow: bool) -> Option<&Rollout> {
        let open = self.open().filter(|open| open.shadow == shadow && !self.supersedes(open))?;
        let candidate = rules_of(self.kind(), &open.candidate)?;
        let rules = rules.keeping_unknown_fields_of(&candidate);
        changes(self.kind(), Some(&candidate), Some(&rules)).is_empty().then_some(open)
    }
}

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
        rules.check_writable().map_err(Box::new)?;
        let (view, fleet) = self.view_and_fleet(kind).await?;
        view.require_readable()?;
        if let Some(Rollout { id, state, .. }) = view.open().cloned() {
            let earlier_run = view.offering(rules, shadow).filter(|_| state == State::Active);
            let resumed =
                earlier_run.and_then(|open| self.plan_resumed(&view, &fleet, open, target));
            return resumed.ok_or(ControlError::RolloutOpen { id, state });
        }

        let enforced = self.enforced(&view).await?;
        self.require_own_key(&view, &enforced).await?;
        if view.rules().is_none() && (view.stable.is_some() || enforced.version().is_some()) {
            return Err(ControlError::NoStableBase(view.key().clone()));
        }
        let rules = enforced.continued_by(rules);
        if changes(kind, view.rules(), Some(&rules)).is_empty() {
            let digest = view.digest().ok_or(ControlError::NothingToRollOut)?;
            let done = Plan::nothing(&view, Receipt::stable(kind, Some(digest)));
            return Ok(done.noting(Note::NothingToRollOut));
        }

        let (candidate, sequence) = (self.text_for(&rules, false)?, fleet.last_sequence(&view));
        // Not random, so that planning again shows the same canaries.
        let id = Digest::of(format!("{}\n{sequence}\n{candidate}", view.home)).short();
        let rollout =
            Rollout { id, sequence, base: view.digest(), shadow, candidate, ..Rollout::default() };
        let mut plan = self.plan_selection(&view, &fleet, &rollout, target)?;
        plan.notes.extend(self.cautions(&view, &enforced, &rules).await);
        Ok(plan)
    }

    /// The plan for a start that has been made already, unless `target` asks for more instances.
    fn plan_resumed(
        &self,
        view: &View,
        fleet: &Fleet,
        open: &Rollout,
        target: &Target,
    ) -> Option<Plan> {
        let plan = self.plan_selection(view, fleet, open, target).ok()?;
        let members = fleet.ids(|instance| open.selects(instance));
        let is_done = plan.affected.is_empty() || open.request == Some(target.request());
        let receipt = Receipt::candidate(view.kind(), open, open.sequence, members);
        let done = Plan { changes: plan.changes, live: plan.live, ..Plan::nothing(view, receipt) };
        is_done.then(|| done.noting(Note::StartedAlready))
    }

    /// Plans to add `target` to the open rollout. Nobody who is in leaves.
    pub async fn plan_widen(&self, kind: Kind, target: &Target) -> Result<Plan, ControlError> {
        let (view, fleet) = self.view_and_fleet(kind).await?;
        let rollout = view.required()?;
        match rollout.state {
            State::Active => {
                self.require_base(&view, rollout).await?;
                self.plan_selection(&view, &fleet, rollout, target)
            }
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
        let selector = target.widen(before, &identities);
        let rollout = Rollout { selector, request: Some(target.request()), ..before.clone() };
        let members = fleet.ids(|instance| rollout.selects(instance));
        if members.is_empty() {
            return Err(ControlError::NobodySelected { live: identities.len() });
        }
        let (size, limit) =
            (versioned::encode(&rollout).len() + HEADROOM, self.store.size_limit()?);
        if size > limit {
            return Err(StoreError::TooLarge { size, limit }.into());
        }

        let absent = target.instances.iter().filter(|id| members.binary_search(id).is_err());
        let mut notes: Vec<_> = absent.map(|id| Note::NoSuchInstance { id: id.clone() }).collect();
        notes.extend(rollout.shadow.then_some(Note::Shadow));
        let affected = fleet.ids(|instance| rollout.selects(instance) && !before.selects(instance));
        let action = if rollout.selector == before.selector {
            notes.push(Note::AllInAlready);
            Action::Nothing(Receipt::candidate(view.kind(), before, before.sequence, members))
        } else {
            Action::Select { rollout: rollout.into(), members }
        };
        let candidate = rules_of(view.kind(), &before.candidate);
        Ok(Plan {
            changes: changes(view.kind(), view.rules(), candidate.as_ref()),
            affected,
            live: identities.len(),
            notes: notes.into_iter().map(Into::into).collect(),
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
        if view.digest() != plan.base || view.supersedes(rollout) {
            return Err(view.conflict());
        }
        let before = view.latest().cloned();
        let is_this_step = |open: &&Rollout| {
            (&open.id, open.state, open.shadow, &open.selector)
                == (&rollout.id, rollout.state, rollout.shadow, &rollout.selector)
        };
        // Another run of this command may have come first.
        let sequence = match before.as_ref().filter(is_this_step) {
            Some(taken) => taken.sequence,
            None if view.rollout_digest() != plan.rollout_digest => {
                return Err(view.rollout_conflict());
            }
            None => self.write_rollout(&mut view, rollout.clone(), message).await?,
        };
        let notes = self.record_steps(&view, before.as_ref()).await;
        Ok(Receipt { notes, ..Receipt::candidate(plan.kind, rollout, sequence, members.to_vec()) })
    }
}

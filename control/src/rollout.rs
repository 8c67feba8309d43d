//! Starting and widening a rollout.

use rulecast_base::Digest;
use rulecast_core::{
    fleet::AgentRole,
    rollout::{Census, LAST_BUCKET, Limits, Rollout, Selector, State},
    versioned,
};
use rulecast_rules::{
    rule::{Kind, Rules},
    subject::{Subject, subjects},
};

use crate::{
    Control, ControlError, Note, Plan, Receipt, Share, Target,
    document::View,
    fleet::Fleet,
    note::MAX_REASON_BYTES,
    plan::{Action, changes, rules_of},
};

/// What a rollout leaves free of the store's limit, so that no author or reason can stop an abort.
const HEADROOM: usize = 2 * (MAX_REASON_BYTES + 10) * "\\u0000".len();

/// What a step of a rollout is, besides whom it selects.
#[derive(Clone, Debug, Default)]
pub(crate) struct Terms {
    pub shadow: bool,
    /// The limits of the guard that takes the step. One that is taken by hand has none.
    pub guard: Option<Limits>,
    /// Whether it only replaces canaries that have left.
    pub is_same_step: bool,
}

impl Plan {
    /// Whether it leaves a rollout open, with instances to watch.
    pub(crate) fn is_step(&self) -> bool {
        match &self.action {
            Action::Nothing(receipt) => receipt.members.is_some(),
            action => matches!(action, Action::Select { .. }),
        }
    }
}

/// The calls that an open rollout's changed rules cover.
pub(crate) fn subjects_of(kind: Kind, stable: Option<&Rules>, rollout: &Rollout) -> Vec<Subject> {
    let candidate = rules_of(kind, &rollout.candidate);
    candidate.map_or_else(Vec::new, |new| subjects(stable.unwrap_or(&Rules::empty(kind)), &new))
}

/// Fails if only a list of the live instances could take a rollout from `before` to `after`.
fn require_no_fleet(
    target: &Target,
    before: &Selector,
    after: &Selector,
) -> Result<(), ControlError> {
    let pool = |selector: &Selector| (selector.labels.clone(), selector.cidrs.clone());
    // Those who are in by an earlier test would have to be named, so as to stay in.
    let keeps_everyone = pool(before) == Default::default() && before.cutoff.is_none()
        || after.labels.iter().all(|(name, value)| before.labels.get(name) == Some(value))
            && (after.cidrs.is_empty()
                || !before.cidrs.is_empty() && after.cidrs.is_superset(&before.cidrs))
            && (after.cutoff.is_none() || after.cutoff >= before.cutoff.or(Some(LAST_BUCKET)));
    if target.share.is_some_and(|share| !matches!(share, Share::Percent(100.0..))) {
        Err(ControlError::ShareWithoutPresence)
    } else if !keeps_everyone {
        Err(ControlError::NarrowsWithoutPresence)
    } else if *after == Selector::default() {
        Err(ControlError::NobodySelected { live: 0 })
    } else {
        Ok(())
    }
}

impl View {
    /// The open rollout, if its candidate is these rules and nothing has superseded it.
    pub fn offering(&self, rules: &Rules) -> Option<&Rollout> {
        let open = self.open().filter(|open| !self.supersedes(open))?;
        let candidate = rules_of(self.kind(), &open.candidate)?;
        let rules = rules.keeping_unknown_fields_of(&candidate);
        changes(self.kind(), Some(&candidate), Some(&rules)).is_empty().then_some(open)
    }
}

impl Control {
    /// Plans a rollout in which the instances of `target` enforce `rules`.
    pub async fn plan_start(&self, rules: &Rules, target: &Target) -> Result<Plan, ControlError> {
        self.plan_new(rules, target, Terms::default()).await
    }

    /// Plans a rollout in which the instances of `target` keep enforcing the stable rules, and
    /// count what `rules` would have blocked.
    pub async fn plan_shadow(&self, rules: &Rules, target: &Target) -> Result<Plan, ControlError> {
        self.plan_new(rules, target, Terms { shadow: true, ..Terms::default() }).await
    }

    pub(crate) async fn plan_new(
        &self,
        rules: &Rules,
        target: &Target,
        terms: Terms,
    ) -> Result<Plan, ControlError> {
        let kind = rules.kind();
        rules.check_writable().map_err(Box::new)?;
        let (view, fleet) = self.view_and_fleet(kind).await?;
        view.require_readable()?;
        if let Some(Rollout { id, state, .. }) = view.open().cloned() {
            let earlier_run = view.offering(rules).filter(|open| {
                state == State::Active && open.shadow == terms.shadow && open.guard.is_none()
            });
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
            Rollout { id, sequence, base: view.digest(), candidate, ..Rollout::default() };
        let mut plan = self.plan_selection(&view, &fleet, &rollout, target, terms)?;
        plan.notes.extend(self.cautions(&view, &enforced, &rules, &plan.changes, &fleet).await);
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
        let plan = self
            .plan_selection(
                view,
                fleet,
                open,
                target,
                Terms { shadow: open.shadow, ..Terms::default() },
            )
            .ok()?;
        let members = fleet.ids(|instance| open.selects(instance));
        let adds_nobody = if fleet.is_unknown { plan.is_empty() } else { plan.affected.is_empty() };
        let is_done = adds_nobody || open.request == Some(target.request());
        let receipt = Receipt::candidate(view.kind(), open, open.sequence, members);
        let done = Plan { changes: plan.changes, live: plan.live, ..Plan::nothing(view, receipt) };
        is_done.then(|| done.noting(Note::StartedAlready))
    }

    /// Plans to add `target` to the open rollout. Nobody who is in leaves. A rollout that is moved
    /// by hand does not need a guard, even if one began it.
    pub async fn plan_widen(&self, kind: Kind, target: &Target) -> Result<Plan, ControlError> {
        self.plan_step(kind, target, |open| Terms { shadow: open.shadow, ..Terms::default() }).await
    }

    pub(crate) async fn plan_next(
        &self,
        kind: Kind,
        target: &Target,
        terms: Terms,
    ) -> Result<Plan, ControlError> {
        // Another run of the command may have ended the shadow, and there is no way back.
        self.plan_step(kind, target, |open| Terms { shadow: terms.shadow && open.shadow, ..terms })
            .await
    }

    async fn plan_step(
        &self,
        kind: Kind,
        target: &Target,
        terms: impl FnOnce(&Rollout) -> Terms,
    ) -> Result<Plan, ControlError> {
        let (view, fleet) = self.view_and_fleet(kind).await?;
        let rollout = view.required()?;
        match rollout.state {
            State::Active => {
                self.require_base(&view, rollout).await?;
                let terms = terms(rollout);
                let is_by_hand = terms.guard.is_none();
                let mut plan = self.plan_selection(&view, &fleet, rollout, target, terms)?;
                if is_by_hand {
                    plan.notes.extend(self.warning_of_harm(&view, rollout).await);
                }
                Ok(plan)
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
        Terms { shadow, guard, is_same_step }: Terms,
    ) -> Result<Plan, ControlError> {
        let identities: Vec<_> = fleet.instances.iter().map(|known| &known.identity).collect();
        // Those who shadowed the candidate have no claim to run it.
        let so_far = match before.shadow == shadow {
            true => before,
            false => &Rollout { selector: Selector::default(), request: None, ..before.clone() },
        };
        let selector = target.widen(so_far, &identities);
        let is_same_selection = selector == so_far.selector;
        let step = before.step + u64::from(!is_same_selection && !is_same_step);
        let mut rollout = Rollout {
            selector,
            request: Some(target.request()),
            shadow,
            guard,
            step,
            ..before.clone()
        };
        let members = fleet.ids(|instance| rollout.selects(instance));
        // A guard goes on with its named canaries while a deploy replaces the others.
        let may_go_on = rollout.guard.is_some() && before.step > 0 && !members.is_empty();
        if fleet.is_unknown {
            require_no_fleet(target, &so_far.selector, &rollout.selector)?;
        } else if !identities.is_empty() && !target.matches_any(&identities) && !may_go_on {
            return Err(ControlError::NoMatch { live: identities.len() });
        } else if members.is_empty() {
            return Err(ControlError::NobodySelected { live: identities.len() });
        }
        let stable = identities.len().saturating_sub(members.len()) as u64;
        rollout.census =
            (!fleet.is_unknown).then_some(Census { canaries: members.len() as u64, stable });
        self.store.check(&view.home.rollout(), versioned::encode(&rollout).as_bytes(), HEADROOM)?;

        let absent = target.instances.iter().filter(|id| members.binary_search(id).is_err());
        let mut notes = match fleet.is_unknown {
            true => vec![Note::Unacknowledged],
            false => absent.map(|id| Note::NoSuchInstance { id: id.clone() }).collect(),
        };
        notes.extend(rollout.shadow.then_some(Note::Shadow));
        let agents = |role| {
            let selected = fleet.instances.iter().filter(|one| rollout.selects(&one.identity));
            Some(selected.filter(|one| one.agent == Some(role)).count()).filter(|&count| count > 0)
        };
        notes.extend(agents(AgentRole::Java).map(|instances| Note::JavaSeesLess { instances }));
        notes
            .extend(agents(AgentRole::Files).map(|instances| Note::AgentsSeeNothing { instances }));
        let affected = fleet.ids(|instance| rollout.selects(instance) && !so_far.selects(instance));
        notes
            .extend((before.guard.is_some() && rollout.guard.is_none()).then_some(Note::Unguarded));
        let action = if is_same_selection && rollout.guard == before.guard {
            notes.push(Note::AllInAlready);
            Action::Nothing(Receipt::candidate(view.kind(), before, before.sequence, members))
        } else {
            notes.extend((affected.is_empty() && !fleet.is_unknown).then_some(Note::AddsNobody));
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
            (&open.id, open.state, open.shadow, &open.selector, &open.guard)
                == (&rollout.id, rollout.state, rollout.shadow, &rollout.selector, &rollout.guard)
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

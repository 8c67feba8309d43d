//! Flow rules: reject, warm up, queue, or warm up and queue.

use std::sync::Arc;

use rulecast_rules::rule::{ANY_ORIGIN, FlowSpec, Grade, OTHER_ORIGINS, Strategy};

use super::{
    check::{Attempt, Bound, Check, Draft, Held, Need, Retry, Services, Split},
    pacer::{Pace, Pacer},
    warm_up::WarmUp,
};
use crate::{
    clock::{MILLISECOND, Nanos, SECOND},
    fleet::{Quota, Share, Value},
    rules::Loaded,
    stats::{Gate, Node},
};

/// What one rule remembers of one resource. As in Java, all `other` origins share it.
#[derive(Clone)]
pub(crate) struct FlowState {
    warm_up: Option<Arc<WarmUp>>,
    pacer: Option<Arc<Pacer>>,
    share: Share,
}

pub(crate) struct FlowCheck {
    loaded: Arc<Loaded<FlowSpec>>,
    /// The counters that the rule looks at.
    node: Arc<Node>,
    /// The route's gate at those; `None` for another resource's, which this call does not add to.
    gate: Option<u8>,
    control: Control,
}

#[repr(u8)]
enum Control {
    Rate(u64),
    Concurrency(u64),
    WarmUp(Arc<WarmUp>),
    Queue(Arc<Pacer>, Pace, Nanos),
    WarmUpQueue(Arc<Pacer>, Arc<WarmUp>, Nanos),
    /// The quota, this step's place in the chain, and whether each origin has a count of its own.
    Fleet(Arc<dyn Quota>, usize, bool),
}

impl FlowCheck {
    fn new(
        loaded: &Arc<Loaded<FlowSpec>>,
        state: &FlowState,
        node: Arc<Node>,
        gate: Option<u8>,
        step: usize,
    ) -> Self {
        loaded.mark_reached();
        let rule = &loaded.rule;
        let max_wait = u64::from(rule.max_queueing_time_ms) * MILLISECOND;
        let count = state.share.of(rule.count);
        let control = match (&state.share, state.warm_up.clone(), state.pacer.clone()) {
            (Share::Counted(quota), ..) => {
                Control::Fleet(quota.clone(), step, &*rule.limit_app == OTHER_ORIGINS)
            }
            (_, None, None) if rule.grade == Grade::Concurrency => {
                Control::Concurrency(count as u64)
            }
            (_, None, None) => Control::Rate(count as u64),
            (_, Some(warm_up), None) => Control::WarmUp(warm_up),
            (_, None, Some(pacer)) => Control::Queue(pacer, Pace::steady(count), max_wait),
            (_, Some(warm_up), Some(pacer)) => Control::WarmUpQueue(pacer, warm_up, max_wait),
        };
        Self { loaded: loaded.clone(), node, gate, control }
    }

    /// Lets a prioritized call wait for the next half-second, if that has a token for it.
    #[cold]
    fn may_borrow(&self, most: u64, attempt: &mut Attempt<'_>) -> bool {
        let wait = self.node.wait_to_borrow(attempt.call.count, most, attempt.exactly());
        let Some(wait) = wait.filter(|_| attempt.may_wait()) else { return false };
        attempt.wait = attempt.wait.max(wait);
        attempt.burden().borrows |= self.gate.map_or(0, |gate| 1 << gate);
        true
    }

    /// Whether both look at the same counters, through the same gate of their routes.
    pub fn counts_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.node, &other.node) && self.gate == other.gate
    }

    /// Has the gate of this check's node hold its limit against racing callers.
    fn limit(&self, gate: &mut Gate, step: usize) {
        match &self.control {
            Control::Rate(most) => gate.limit_passes(*most, step),
            Control::Concurrency(most) => gate.limit_in_flight(*most, true, step),
            Control::WarmUp(warm_up) => gate.limit_passes_by(warm_up.limit.clone(), step),
            Control::Queue(..) | Control::WarmUpQueue(..) | Control::Fleet(..) => {}
        }
    }
}

impl Check for FlowCheck {
    type Spec = FlowSpec;
    type State = FlowState;

    /// Java's order: names before patterns, local before cluster, one origin before all.
    fn rank(rule: &FlowSpec) -> impl Ord + use<> {
        (rule.regex, rule.cluster_mode, &*rule.limit_app == ANY_ORIGIN)
    }

    fn state(
        rule: &FlowSpec,
        before: Option<(&FlowSpec, &FlowState)>,
        services: &Services,
    ) -> FlowState {
        Self::shared_state(rule, before, services, Share::WHOLE)
    }

    fn shared_state(
        rule: &FlowSpec,
        before: Option<(&FlowSpec, &FlowState)>,
        services: &Services,
        share: Share,
    ) -> FlowState {
        let (behavior, before) = (rule.behavior(), before.map(|(_, state)| state));
        FlowState {
            warm_up: behavior.warms_up().then(|| {
                Arc::new(WarmUp::new(
                    share.of(rule.count),
                    rule.warm_up_period_sec,
                    before.and_then(|before| before.warm_up.as_deref()),
                    services.joins_late.then(|| services.clock.now()),
                ))
            }),
            pacer: (behavior.queues())
                .then(|| before.and_then(|before| before.pacer.clone()).unwrap_or_default()),
            share,
        }
    }

    fn need(rule: &FlowSpec, split: Split, name: &str) -> Need {
        let reference = rule.ref_resource.as_deref().filter(|_| rule.strategy == Strategy::Chain);
        match (split, &*rule.limit_app) {
            (Split::Origin, ANY_ORIGIN) => Need::Statistics,
            (Split::Origin, OTHER_ORIGINS) => Need::Covered,
            (Split::Origin, origin) if origin == name => Need::Named,
            (Split::Context, _) if reference == Some(name) => Need::Named,
            _ => Need::Statistics,
        }
    }

    fn compile(rules: &[Bound<Self>], draft: &mut Draft<'_>) -> Vec<Self> {
        let names_origin =
            |rule: &FlowSpec| Self::need(rule, Split::Origin, draft.origin) == Need::Named;
        let is_other =
            !draft.origin.is_empty() && !rules.iter().any(|(loaded, _)| names_origin(&loaded.rule));
        let mut checks = Vec::new();
        for (loaded, state) in rules {
            let (rule, step) = (&loaded.rule, draft.first_step + checks.len());
            let origin_gate = match &*rule.limit_app {
                ANY_ORIGIN => Draft::RESOURCE_GATE,
                OTHER_ORIGINS if is_other => draft.origin_gate,
                OTHER_ORIGINS => continue,
                origin if origin == draft.origin => draft.origin_gate,
                _ => continue,
            };
            let reference = rule.ref_resource.as_deref().unwrap_or_default();
            let gate = match rule.strategy {
                Strategy::Direct => origin_gate,
                Strategy::Chain if reference == draft.context => draft.context_gate,
                Strategy::Chain => continue,
                Strategy::Relate if *reference == **draft.resource => Draft::RESOURCE_GATE,
                Strategy::Relate => {
                    let related = (draft.node_of)(reference);
                    checks.push(Self::new(loaded, state, related, None, step));
                    continue;
                }
            };
            let check =
                Self::new(loaded, state, draft.gates[gate].node.clone(), Some(gate as u8), step);
            check.limit(&mut draft.gates[gate], step);
            checks.push(check);
        }
        checks
    }

    fn loaded(&self) -> &Arc<Loaded<FlowSpec>> {
        &self.loaded
    }

    #[inline(always)]
    fn admits(&self, attempt: &mut Attempt<'_>) -> bool {
        let (node, count, now) = (&*self.node, attempt.call.count, attempt.now);
        if self.gate.is_none() {
            if !node.was_ever_called() {
                return true;
            }
            node.advance(now);
        }
        match &self.control {
            Control::Rate(most) => {
                node.has_room(count, *most)
                    || attempt.call.prioritized && self.may_borrow(*most, attempt)
            }
            Control::Concurrency(most) => node.in_flight() + u64::from(count) <= *most,
            Control::WarmUp(warm_up) => node.has_room(count, warm_up.limit(node, now)),
            Control::Queue(pacer, pace, max_wait) => pacer.take_turn(pace, *max_wait, attempt),
            Control::WarmUpQueue(pacer, warm_up, max_wait) => {
                pacer.take_turn(&Pace::warming(warm_up.rate(node, now)), *max_wait, attempt)
            }
            Control::Fleet(quota, step, false) => attempt.claim(&**quota, *step, None),
            Control::Fleet(quota, step, true) => claim_for_origin(&**quota, *step, attempt),
        }
    }

    fn held(&self) -> Held {
        match (self.gate, &self.control) {
            (Some(_), Control::Rate(_) | Control::WarmUp(_)) => Held::Rate,
            (Some(_), Control::Concurrency(_)) => Held::InFlight,
            _ => Held::Not,
        }
    }

    fn admits_from(&self, retry: Retry) -> Option<Nanos> {
        let (node, Retry { now, count, .. }) = (&*self.node, retry);
        match &self.control {
            Control::Rate(most) => node.has_room_from(count, now, |_| *most),
            Control::Concurrency(_) | Control::Fleet(..) => None,
            Control::WarmUp(warm_up) => {
                node.has_room_from(count, now, |at| warm_up.forecast(node, at) as u64)
            }
            Control::Queue(pacer, pace, max_wait) => pacer.has_turn_from(*pace, *max_wait, retry),
            // The pace changes with each second, so a turn counts only within the second of its pace.
            Control::WarmUpQueue(pacer, warm_up, max_wait) => {
                let mut from = now;
                loop {
                    let pace = Pace::warming(warm_up.forecast(node, from));
                    let turn =
                        pacer.has_turn_from(pace, *max_wait, Retry { now: from, ..retry })?;
                    if turn / SECOND == from / SECOND {
                        return Some(turn);
                    }
                    // After the next second an idle resource only cools, so no turn comes sooner.
                    from =
                        if from < now + 2 * SECOND { (from / SECOND + 1) * SECOND } else { turn };
                }
            }
        }
    }
}

#[inline(never)]
fn claim_for_origin(quota: &dyn Quota, step: usize, attempt: &mut Attempt<'_>) -> bool {
    let arg = &attempt.call.origin.into();
    let hash = attempt.services.params.hash(arg).unwrap_or_default();
    attempt.claim(quota, step, Some(Value { arg, hash, threshold: None }))
}

//! Flow rules: reject, warm up, queue, or warm up and queue.

use std::sync::Arc;

use rulecast_rules::rule::{FlowSpec, Grade};

use super::{
    WarmUp,
    pacer::{Pace, Pacer},
};
use crate::{
    chain::Attempt,
    clock::{MILLISECOND, Nanos},
    rules::Loaded,
    stats::{Gate, Node},
};

/// What one rule remembers of one resource. As in Java, all `other` origins share it.
#[derive(Clone)]
pub(crate) struct FlowState {
    warm_up: Option<Arc<WarmUp>>,
    pacer: Option<Arc<Pacer>>,
}

impl FlowState {
    pub fn new(rule: &FlowSpec, before: Option<&Self>) -> Self {
        let behavior = rule.behavior();
        Self {
            warm_up: behavior.warms_up().then(|| {
                Arc::new(WarmUp::new(rule, before.and_then(|before| before.warm_up.as_deref())))
            }),
            pacer: (behavior.queues())
                .then(|| before.and_then(|before| before.pacer.clone()).unwrap_or_default()),
        }
    }
}

pub(crate) struct FlowCheck {
    pub loaded: Arc<Loaded<FlowSpec>>,
    /// The counters that the rule looks at.
    node: Arc<Node>,
    /// Whether those are another resource's, which this call does not add to.
    related: bool,
    control: Control,
}

enum Control {
    Rate(u64),
    Concurrency(u64),
    WarmUp(Arc<WarmUp>),
    Queue(Arc<Pacer>, Pace, Nanos),
    WarmUpQueue(Arc<Pacer>, Arc<WarmUp>, Nanos),
}

impl FlowCheck {
    pub fn new(
        loaded: &Arc<Loaded<FlowSpec>>,
        state: &FlowState,
        node: Arc<Node>,
        related: bool,
    ) -> Self {
        loaded.mark_reached();
        let rule = &loaded.rule;
        let max_wait = u64::from(rule.max_queueing_time_ms) * MILLISECOND;
        let control = match (state.warm_up.clone(), state.pacer.clone()) {
            (None, None) if rule.grade == Grade::Concurrency => {
                Control::Concurrency(rule.count as u64)
            }
            (None, None) => Control::Rate(rule.count as u64),
            (Some(warm_up), None) => Control::WarmUp(warm_up),
            (None, Some(pacer)) => Control::Queue(pacer, Pace::steady(rule.count), max_wait),
            (Some(warm_up), Some(pacer)) => Control::WarmUpQueue(pacer, warm_up, max_wait),
        };
        Self { loaded: loaded.clone(), node, related, control }
    }

    /// Has the gate of this check's node hold its limit against racing callers.
    pub fn limit(&self, gate: &mut Gate, step: usize) {
        match &self.control {
            Control::Rate(most) => gate.limit_passes(*most, step),
            Control::Concurrency(most) => gate.limit_in_flight(*most, true, step),
            Control::WarmUp(warm_up) => gate.limit_passes_by(warm_up.clone(), step),
            Control::Queue(..) | Control::WarmUpQueue(..) => {}
        }
    }

    #[inline]
    pub fn admits(&self, attempt: &mut Attempt<'_>) -> bool {
        let (node, count, now) = (&*self.node, attempt.call.count, attempt.now);
        if self.related {
            if !node.was_ever_called() {
                return true;
            }
            node.advance(now);
        }
        match &self.control {
            Control::Rate(most) => node.has_room(count, *most),
            Control::Concurrency(most) => {
                let in_flight =
                    if self.related { node.in_flight() } else { node.in_flight_under_limit() };
                in_flight + u64::from(count) <= *most
            }
            Control::WarmUp(warm_up) => node.has_room(count, warm_up.rate(node, now) as u64),
            Control::Queue(pacer, pace, max_wait) => pacer.take_turn(*pace, *max_wait, attempt),
            Control::WarmUpQueue(pacer, warm_up, max_wait) => {
                pacer.take_turn(Pace::warming(warm_up.rate(node, now)), *max_wait, attempt)
            }
        }
    }
}

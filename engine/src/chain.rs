//! The slot chain: every check that a call meets, in the order in which it meets them.
//!
//! A call is decided in two phases. First each step looks, in Java's order, and the first to object
//! is the one that is blamed. Then the call is counted, by atomic steps that fail rather than pass
//! a limit, so that callers who looked at the same moment cannot all get in.

use std::sync::Arc;

use rulecast_rules::rule::{AnyRule, AuthoritySpec, Kind};

use crate::{
    Call, Entry, Outcome, Slot,
    clock::Nanos,
    route::Route,
    rules::Loaded,
    slots::{BreakerCheck, FlowCheck, HeldValues, ParamCheck, SystemCheck},
};

/// One check. A route holds its steps in the order of these variants.
pub(crate) enum Step {
    /// An authority rule that refuses this route's origin. One that allows it needs no step.
    Authority(Arc<Loaded<AuthoritySpec>>),
    System(SystemCheck),
    Param(ParamCheck),
    Flow(FlowCheck),
    Breaker(BreakerCheck),
    Custom(Arc<dyn Slot>),
}

/// A call on its way through the chain.
pub(crate) struct Attempt<'a> {
    pub call: &'a Call<'a>,
    pub now: Nanos,
    waiting: Waiting,
    /// The waits that queueing rules have given it so far.
    pub wait: Nanos,
    pub held: HeldValues,
    /// The same call in the engines that shadow this one.
    pub shadow: Option<Box<Entry>>,
}

/// What happens when a queueing rule gives a call a later turn.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Waiting {
    Asleep,
    LeftToCaller,
    /// It is blocked, and takes no turn.
    Never,
}

impl<'a> Attempt<'a> {
    #[inline]
    pub fn new(call: &'a Call<'a>, waiting: Waiting) -> Self {
        Self { call, now: 0, waiting, wait: 0, held: HeldValues::new(), shadow: None }
    }

    #[inline]
    pub fn may_wait(&self) -> bool {
        self.waiting != Waiting::Never
    }
}

impl Step {
    #[inline]
    fn admits(&self, attempt: &mut Attempt<'_>, route: &Route) -> bool {
        match self {
            Self::Authority(_) => false,
            Self::System(check) => check.admits(attempt),
            Self::Param(check) => check.admits(attempt, &route.services.params),
            Self::Flow(check) => check.admits(attempt),
            Self::Breaker(check) => check.admits(attempt.now, route),
            Self::Custom(slot) => slot.admits(attempt.call),
        }
    }

    /// Tells a step that admitted a call how that call ended.
    pub fn finish(&self, outcome: Outcome, started: Nanos, now: Nanos, route: &Route) {
        match self {
            Self::Breaker(check) => check.finish(outcome, started, now, route),
            Self::Custom(slot) => {
                let elapsed = std::time::Duration::from_nanos(now.saturating_sub(started));
                slot.finish(&route.key.resource, outcome, elapsed);
            }
            _ => {}
        }
    }

    pub fn kind(&self) -> Option<Kind> {
        Some(match self {
            Self::Authority(_) => Kind::Authority,
            Self::System(_) => Kind::System,
            Self::Param(_) => Kind::ParamFlow,
            Self::Flow(_) => Kind::Flow,
            Self::Breaker(_) => Kind::Degrade,
            Self::Custom(_) => return None,
        })
    }

    pub fn rule(&self) -> Option<AnyRule> {
        Some(match self {
            Self::Authority(loaded) => loaded.rule.clone().into(),
            Self::System(check) => check.loaded.rule.clone().into(),
            Self::Param(check) => check.loaded.rule.clone().into(),
            Self::Flow(check) => check.loaded.rule.clone().into(),
            Self::Breaker(check) => check.loaded.rule.clone().into(),
            Self::Custom(_) => return None,
        })
    }
}

/// Decides a call and counts it, or gives the step that blocks it.
pub(crate) fn decide(route: &Route, attempt: &mut Attempt<'_>) -> Result<(), usize> {
    attempt.now = route.clock.now();
    let verdict = check_and_count(route, attempt);
    if !route.shadows.is_empty() {
        mirror(route, verdict, attempt);
    }
    if verdict.is_ok()
        && attempt.waiting == Waiting::Asleep
        && let Some(wait) = route.clock.real_wait(attempt.wait)
    {
        std::thread::sleep(wait);
    }
    verdict
}

#[inline]
fn check_and_count(route: &Route, attempt: &mut Attempt<'_>) -> Result<(), usize> {
    let (count, now) = (attempt.call.count, attempt.now);
    route.gates.iter().for_each(|gate| gate.node.advance(now));

    let objection = route.steps.iter().position(|step| !step.admits(attempt, route));
    let (step, steps_passed) = match objection {
        Some(step) => (step, step),
        None => match count_in(route, count, now) {
            Ok(()) => return Ok(()),
            Err(step) => (step, route.steps.len()),
        },
    };

    route.gates.iter().for_each(|gate| gate.node.count_blocked(count));
    route.release(&attempt.held, steps_passed, Outcome::Blocked, now, now);
    Err(step)
}

/// Shows the call to each kind's shadow, unless another kind has blocked it anyway.
#[cold]
fn mirror(route: &Route, verdict: Result<(), usize>, attempt: &mut Attempt<'_>) {
    let waiting = if attempt.may_wait() { Waiting::LeftToCaller } else { Waiting::Never };
    for (kind, shadow) in &route.shadows {
        if verdict.is_err_and(|step| route.steps[step].kind() != Some(*kind)) {
            continue;
        }
        match (shadow.decide(attempt.call, waiting), verdict) {
            (Ok(mut mirrored), Ok(())) => {
                mirrored.shadow = attempt.shadow.take();
                attempt.shadow = Some(Box::new(mirrored));
            }
            (Ok(mut mirrored), Err(_)) => mirrored.set_outcome(Outcome::Blocked),
            (Err(_), _) => {}
        }
    }
}

/// Counts the call at every gate or at none. On failure, gives the step whose limit it lost a
/// race for.
#[inline]
fn count_in(route: &Route, count: u32, now: Nanos) -> Result<(), usize> {
    for (index, gate) in route.gates.iter().enumerate() {
        if let Err(step) = gate.enter(count) {
            route.gates[..index].iter().for_each(|gate| gate.undo(count, now));
            return Err(step);
        }
    }
    Ok(())
}

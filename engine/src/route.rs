//! The slot chain of the calls with one resource, origin and context, worked out once.
//!
//! A call is decided in two phases. First each step looks, in Java's order, and the first to object
//! is the one that is blamed. Then the call is counted, by atomic steps that fail rather than pass
//! a limit, so that callers who looked at the same moment cannot all get in.

use std::{
    slice,
    sync::{
        Arc, OnceLock, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use rulecast_rules::rule::{AnyRule, Kind};
use smallvec::SmallVec;

use crate::{
    arg::Arg,
    binding::Binding,
    blocks::{BlockCounter, BlockKey, BlockTable, Cause},
    clock::{Clock, Nanos},
    meter::Taps,
    outcome::Outcome,
    slots::{
        self, Attempt, Bound, Check, Draft, Ending, HeldValues, Need, Retry, Slot, Split,
        ValuesInFlight, limited_value, with_kinds,
    },
    stats::Gate,
    stopwatch::MOST_HALVINGS,
    switches::RuleUse,
};

macro_rules! steps {
    ($($(#[$doc:meta])* $field:ident: $kind:ident($spec:ident) => $check:ident,)+) => {
        /// One link of the chain.
        pub(crate) enum Step {
            $($kind(slots::$check),)+
            Custom(Arc<dyn Slot>),
        }

        impl Step {
            fn compile_all(binding: &Binding, draft: &mut Draft<'_>) -> Box<[Self]> {
                let mut steps = Vec::new();
                $(
                    draft.first_step = steps.len();
                    let unchecked = binding.unchecked.as_ref().map_or(&[][..], |all| &all.$field);
                    let checks = compile::<slots::$check>(&binding.$field, unchecked, draft);
                    steps.extend(checks.into_iter().map(Self::$kind));
                )+
                steps.extend(draft.services.slots.iter().cloned().map(Self::Custom));
                steps.into()
            }

            #[inline(never)]
            pub fn admits(&self, attempt: &mut Attempt<'_>) -> bool {
                match self {
                    $(Self::$kind(check) => check.admits(attempt),)+
                    Self::Custom(slot) => slot.admits(attempt.call),
                }
            }

            fn hears_outcomes(&self) -> bool {
                match self {
                    $(Self::$kind(_) => slots::$check::HEARS_OUTCOMES,)+
                    Self::Custom(_) => true,
                }
            }

            #[inline(always)]
            fn plainly_admits(&self, count: u32, now: Nanos) -> bool {
                match self {
                    Self::Flow(check) => check.plainly_admits(count, now),
                    Self::Degrade(check) => check.is_closed(),
                    _ => false,
                }
            }

            fn times_calls(&self) -> bool {
                match self {
                    $(Self::$kind(check) => check.times_calls(),)+
                    Self::Custom(_) => true,
                }
            }

            pub fn admits_from(&self, retry: Retry) -> Option<Nanos> {
                match self {
                    $(Self::$kind(check) => check.admits_from(retry),)+
                    Self::Custom(_) => None,
                }
            }

            pub fn hear_answer(&self, started: Nanos, elapsed: Nanos) {
                match self {
                    $(Self::$kind(check) => check.hear_answer(started, elapsed),)+
                    Self::Custom(_) => {}
                }
            }

            #[inline(always)]
            fn finish(&self, ending: &Ending<'_>) {
                match self {
                    $(Self::$kind(check) => check.finish(ending),)+
                    Self::Custom(slot) => {
                        slot.finish(ending.resource, ending.outcome, Duration::from_nanos(ending.elapsed));
                    }
                }
            }

            /// What to blame for this step's blocks, and the address that tells it from others.
            fn cause(&self) -> (Arc<dyn Cause>, usize) {
                match self {
                    $(Self::$kind(check) => (check.loaded().clone(), Arc::as_ptr(check.loaded()).addr()),)+
                    Self::Custom(slot) => (Arc::new(slot.name().to_owned()), Arc::as_ptr(slot).addr()),
                }
            }

            pub fn kind(&self) -> Option<Kind> {
                match self {
                    $(Self::$kind(_) => Some(Kind::$kind),)+
                    Self::Custom(_) => None,
                }
            }

            pub fn rule_use<'a>(&'a self, resource: Option<&'a str>) -> Option<RuleUse<'a>> {
                match self {
                    $(Self::$kind(check) => Some(RuleUse::of(&check.loaded().rule, resource)),)+
                    Self::Custom(_) => None,
                }
            }

            pub fn rule(&self) -> Option<AnyRule> {
                match self {
                    $(Self::$kind(check) => Some(check.loaded().rule.clone().into()),)+
                    Self::Custom(_) => None,
                }
            }
        }
    };
}

with_kinds!(steps);

/// An origin that an `unchecked` rule names is still none of the `other` origins.
fn compile<C: Check>(rules: &[Bound<C>], unchecked: &[Bound<C>], draft: &mut Draft<'_>) -> Vec<C> {
    let need = |(loaded, _): &Bound<C>| C::need(&loaded.rule, Split::Origin, draft.origin);
    if unchecked.iter().all(|rule| need(rule) != Need::Named) {
        return C::compile(rules, draft);
    }
    let rules: Vec<_> = rules.iter().filter(|rule| need(rule) != Need::Covered).cloned().collect();
    C::compile(&rules, draft)
}

/// All threads share a route. A thread's cache may keep it after its engine is gone, so it holds
/// nothing large, and of the user's code only custom slots.
///
/// What each call reads comes first.
#[repr(C)]
pub(crate) struct Route {
    /// The counters of the resource and, if there are any, of the origin, the context and all
    /// inbound calls.
    pub gates: SmallVec<[Gate; 2]>,
    pub steps: Box<[Step]>,
    pub clock: Clock,
    /// The counters of the rollouts that are under way.
    pub taps: Option<Box<Taps>>,
    /// How many of the first steps are plain rates, of which the gates know all.
    plain_rates: usize,
    /// The steps from here on want to know how a call ends.
    first_observer: usize,
    /// How often the sample of calls that are timed exactly may be halved.
    most_halvings: u8,
    /// Whether its calls are inbound, and each is timed exactly.
    pub times_all_inbound: bool,
    /// Whether a step, a rollout or a system rule wants to know how each call ends.
    pub hears_endings: bool,
    /// Whether a rollout's counters have to see each call as it begins.
    pub has_choosy_taps: bool,
    /// Whether that resource counts other names too, and so is not the name that was called.
    pub is_shared: bool,
    pub inbound: bool,
    is_withdrawn: AtomicBool,
    /// The name of the resource that counts its calls.
    pub resource: Arc<str>,
    /// For each step that has blocked a call, the count of its blocks.
    blocks: Box<[OnceLock<Arc<BlockCounter>>]>,
    /// The origin as statistics list it.
    origin: Option<Arc<str>>,
    block_table: Weak<BlockTable>,
    values_in_flight: Arc<ValuesInFlight>,
}

impl Route {
    pub fn compile(
        binding: &Binding,
        mut draft: Draft<'_>,
        taps: Option<Box<Taps>>,
        is_shared: bool,
    ) -> Self {
        let steps = Step::compile_all(binding, &mut draft);
        let times_all = draft.services.clock.tick() == 0 || steps.iter().any(Step::times_calls);
        let times_all_inbound = times_all && draft.inbound_gate.is_some();
        Self {
            times_all_inbound,
            hears_endings: times_all_inbound
                || taps.is_some()
                || steps.iter().any(Step::hears_outcomes),
            most_halvings: if times_all { 0 } else { MOST_HALVINGS },
            resource: draft.resource.clone(),
            is_shared,
            inbound: draft.inbound_gate.is_some(),
            clock: draft.services.clock.clone(),
            plain_rates: steps
                .iter()
                .take_while(|step| matches!(step, Step::Flow(check) if check.is_plain_rate()))
                .count(),
            first_observer: steps.iter().position(Step::hears_outcomes).unwrap_or(steps.len()),
            blocks: steps.iter().map(|_| OnceLock::new()).collect(),
            origin: Some(draft.listed_origin).filter(|origin| !origin.is_empty()).map(Into::into),
            block_table: Arc::downgrade(&draft.services.block_table),
            steps,
            gates: draft.gates.into_iter().collect(),
            has_choosy_taps: taps.as_deref().is_some_and(Taps::look_at_calls),
            taps,
            values_in_flight: draft.services.values_in_flight.clone(),
            is_withdrawn: AtomicBool::new(false),
        }
    }

    /// Tells the threads' caches that they may drop this route.
    pub fn withdraw(&self) {
        self.is_withdrawn.store(true, Relaxed);
    }

    pub fn is_withdrawn(&self) -> bool {
        self.is_withdrawn.load(Relaxed)
    }

    /// Counts a call that every step plainly admits, as most are, and gives the halvings of the
    /// sample that is timed. Any other call is left uncounted.
    #[inline(always)]
    pub fn pass_plainly(&self, count: u32, now: Nanos) -> Option<u8> {
        // The usual route gets code of its own, with no loops.
        match &*self.gates {
            [gate] => self.pass_plainly_at(slice::from_ref(gate), count, now),
            _ => self.pass_plainly_at_all(count, now),
        }
    }

    #[inline(never)]
    fn pass_plainly_at_all(&self, count: u32, now: Nanos) -> Option<u8> {
        self.pass_plainly_at(&self.gates, count, now)
    }

    #[inline(always)]
    fn pass_plainly_at(&self, gates: &[Gate], count: u32, now: Nanos) -> Option<u8> {
        let lag = self.clock.lag();
        let is_open = |gate: &Gate| gate.node.is_surely_at(now, lag) && gate.surely_has_room(count);
        let admits = |step: &Step| step.plainly_admits(count, now);
        if self.has_choosy_taps
            || !gates.iter().all(is_open)
            || !self.steps.iter().skip(self.plain_rates).all(admits)
        {
            return None;
        }
        self.count(gates, count, now, 0).ok()
    }

    /// Decides a call and counts it, or gives the step that blocks it.
    pub fn decide(&self, attempt: &mut Attempt<'_>) -> Result<(), usize> {
        let (count, lag) = (attempt.call.count, self.clock.lag());
        let is_at_edge = !self.gates.iter().all(|gate| gate.node.is_surely_at(attempt.now, lag));
        if is_at_edge {
            self.advance(attempt);
        }
        let objects =
            |step: &Step| !step.plainly_admits(count, attempt.now) && !step.admits(attempt);
        if let Some(step) = self.steps.iter().position(objects) {
            return Err(self.count_block(step, step, attempt));
        }
        match self.count(&self.gates, count, attempt.now, attempt.borrows) {
            Ok(halvings) => attempt.start_stopwatch(if is_at_edge { 0 } else { halvings }),
            Err(step) => return Err(self.count_block(step, self.steps.len(), attempt)),
        }
        Ok(())
    }

    /// Counts a call at every gate, and gives the halvings of the sample that is timed. If a limit
    /// has no room after all, it counts it at none, and gives that limit's step.
    #[inline(always)]
    fn count(&self, gates: &[Gate], count: u32, now: Nanos, borrows: u8) -> Result<u8, usize> {
        let (mut halvings, is_early) = (self.most_halvings, |gate| borrows >> gate & 1_u8 == 1);
        for (index, gate) in gates.iter().enumerate() {
            let entered = match is_early(index) {
                true => gate.enter_early(count, now),
                false => gate.enter(count),
            };
            if let Err(step) = entered {
                (0..index).for_each(|earlier| gates[earlier].undo(count, now, is_early(earlier)));
                return Err(step);
            }
            // Of each half-second, a resource keeps 2^11 exact times, and an origin or context 2^5.
            let kept = if index == Draft::RESOURCE_GATE { 11 } else { 5 };
            halvings = halvings.min(gate.node.magnitude().saturating_sub(kept));
        }
        Ok(halvings)
    }

    /// Near the edge of a half-second, only the exact time tells which one a call is in.
    #[inline(never)]
    fn advance(&self, attempt: &mut Attempt<'_>) {
        attempt.now = attempt.exactly();
        self.gates.iter().for_each(|gate| gate.node.advance(attempt.now));
    }

    /// Counts a call as blocked by `step`, and gives that back.
    #[inline(never)]
    fn count_block(&self, step: usize, steps_passed: usize, attempt: &Attempt<'_>) -> usize {
        let (count, now) = (attempt.call.count, attempt.now);
        self.gates.iter().for_each(|gate| gate.node.count_blocked(count));
        if !self.blocks[step].get().is_some_and(|counter| counter.count_quietly(count, now)) {
            self.report_refusal(step, attempt);
        }
        if let Some(taps) = &self.taps {
            taps.blocked(attempt.call, attempt.stopwatch.lot, || self.steps[step].kind());
        }
        self.release(&attempt.held, steps_passed, || Ending {
            resource: attempt.call.resource,
            outcome: Outcome::Blocked,
            started: now,
            elapsed: 0,
            now,
        });
        step
    }

    #[cold]
    fn report_refusal(&self, step: usize, attempt: &Attempt<'_>) {
        let of_request = match &self.steps[step] {
            Step::GwFlow(check) => limited_value(&check.loaded().rule, attempt.call).map(Arg::Text),
            _ => None,
        };
        self.report_block(
            step,
            attempt.call.count,
            of_request.as_ref().or(attempt.refused),
            attempt.now,
        );
    }

    /// Counts a block against `step`, and tells the log. `value` is the argument at fault.
    #[cold]
    pub fn report_block(&self, step: usize, count: u32, value: Option<&Arg<'_>>, now: Nanos) {
        let Some(block_table) = self.block_table.upgrade() else { return };
        let counter = self.blocks[step].get_or_init(|| {
            let (cause, address) = self.steps[step].cause();
            let (resource, origin) = (self.resource.clone(), self.origin.clone());
            block_table.counter(BlockKey { resource, origin, cause: address }, cause, now)
        });
        block_table.report(counter, count, value, now);
    }

    /// Gives back what a call held, and tells the first `steps_passed` steps how it ended.
    #[inline(always)]
    pub fn release<'a>(
        &self,
        held: &HeldValues,
        steps_passed: usize,
        ending: impl FnOnce() -> Ending<'a>,
    ) {
        for &value in held {
            self.values_in_flight.release(value);
        }
        if self.first_observer < steps_passed {
            let ending = ending();
            for step in &self.steps[self.first_observer..steps_passed] {
                step.finish(&ending);
            }
        }
    }
}

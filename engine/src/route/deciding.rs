//! Deciding a call on its route, and counting it.
//!
//! That has two phases. First each step looks, in Java's order, and the first to object is the one
//! that is blamed. Then the call is counted, by atomic steps that fail rather than pass a limit, so
//! that callers who looked at the same moment cannot all get in. Credit on the call's lane stands
//! for the look of the leading rates, and for counting at the gates.

use std::sync::Arc;

use super::{Lane, Route, Step};
use crate::{
    arg::Arg,
    blocks::BlockKey,
    call::Call,
    clock::{Clock, Nanos},
    outcome::Outcome,
    slots::{Attempt, Check, Ending, HeldValues, limited_value},
    stats::Gate,
    stopwatch::Arrival,
};

/// How a call that passes has been counted.
#[derive(Clone, Copy)]
pub(crate) struct Counted {
    /// Whether on its lane, and not at each gate.
    pub is_leased: bool,
    /// One call in so many is timed.
    pub stride: u8,
}

impl Lane {
    /// Brings it and its gates to the half-second of a call that came at this `rough` time. Near the
    /// edge of one, only the exact time tells which it is.
    #[inline(always)]
    pub fn receive(&self, rough: Nanos, clock: &Clock) -> Arrival {
        let now = if self.is_at(rough, clock.lag()) { rough } else { self.catch_up() };
        Arrival { now, ..Arrival::at(rough) }
    }

    #[cold]
    fn catch_up(&self) -> Nanos {
        let now = self.route().clock.closely();
        if !self.is_at(now, 0) {
            self.route().gates.iter().for_each(|gate| gate.node.advance(now));
            self.move_to(now);
        }
        now
    }

    /// Has the steps look at a call, and gives the one that blocks it.
    #[inline(always)]
    pub fn look(&self, attempt: &mut Attempt<'_>) -> Result<(), usize> {
        let route = self.route();
        let mut index = if self.has_credit(attempt.call.count) { route.leading_rates } else { 0 };
        while let Some(step) = route.steps.get(index) {
            if !step.admits(attempt) {
                return Err(self.turn_back(index, index, attempt));
            }
            index += 1;
        }
        Ok(())
    }

    /// Counts a single call that the steps have admitted, if it needs no more than credit and room at
    /// the watched gates. Otherwise it leaves no trace.
    #[inline(always)]
    pub fn count_if_usual(&self, attempt: &Attempt<'_>) -> bool {
        attempt.wait == 0
            && attempt.burden.is_none()
            && if self.traits().is_unobserved {
                self.spend(1)
            } else {
                self.count_observed(attempt)
            }
    }

    #[inline(never)]
    fn count_observed(&self, attempt: &Attempt<'_>) -> bool {
        let Route { gates, taps, .. } = &**self.route();
        if !self.has_credit(1)
            || taps.as_ref().is_some_and(|taps| taps.has_samples(attempt.call, attempt.lot))
        {
            return false;
        }
        let entered = gates.iter().take_while(|gate| gate.enter(1).is_ok()).count();
        let is_counted = entered == gates.len() && self.spend(1);
        if !is_counted {
            leave_watched(&gates[..entered], 1, 0, Outcome::Blocked);
        }
        is_counted
    }

    /// Counts a call that the steps have admitted, or gives the one that has no room for it after all.
    #[inline(always)]
    pub fn count(self: &Arc<Self>, attempt: &Attempt<'_>) -> Result<Counted, usize> {
        if self.route().is_watched {
            self.enter_watched_gates(attempt)?;
        }
        let is_leased = attempt.borrows() == 0 && self.spend(attempt.call.count);
        let stride = if is_leased { self.stride() } else { self.pass_gates(attempt)? };
        Ok(Counted { is_leased, stride })
    }

    #[inline(never)]
    fn enter_watched_gates(&self, attempt: &Attempt<'_>) -> Result<(), usize> {
        let gates = &self.route().gates;
        for (index, gate) in gates.iter().enumerate() {
            gate.enter(attempt.call.count).map_err(|step| self.undo(step, index, 0, attempt))?;
        }
        Ok(())
    }

    /// Counts a call without credit at each gate, and gives the stride of the sample that is timed.
    #[inline(never)]
    fn pass_gates(self: &Arc<Self>, attempt: &Attempt<'_>) -> Result<u8, usize> {
        let Route { gates, longest_stride, .. } = &**self.route();
        let (count, now) = (attempt.call.count, attempt.now);
        for (index, gate) in gates.iter().enumerate() {
            gate.pass(count, now, is_early(attempt.borrows(), index))
                .map_err(|step| self.undo(step, gates.len(), index, attempt))?;
        }
        gates.iter().filter(|gate| !gate.is_watched()).for_each(|gate| gate.node.enter());
        let stride = gates.iter().map(|gate| gate.node.stride()).fold(*longest_stride, u8::min);
        self.note_demand(gates, count, now, stride);
        Ok(stride)
    }

    /// Turns back a call for which `step` has no room after all. Of the gates, it has `entered` those
    /// among the first few that are watched, and `passed` the first few.
    #[cold]
    fn undo(&self, step: usize, entered: usize, passed: usize, attempt: &Attempt<'_>) -> usize {
        let (Route { gates, steps, .. }, count) = (&**self.route(), attempt.call.count);
        for (index, gate) in gates[..passed].iter().enumerate() {
            gate.uncount(count, attempt.now, is_early(attempt.borrows(), index));
        }
        leave_watched(&gates[..entered], count, 0, Outcome::Blocked);
        self.turn_back(step, steps.len(), attempt)
    }

    /// Ends a call that `step` blocks after so many steps have admitted it, and gives `step` back.
    #[inline(always)]
    fn turn_back(&self, step: usize, steps_passed: usize, attempt: &Attempt<'_>) -> usize {
        let (route, &Attempt { call, now, refused, lot, .. }) = (self.route(), attempt);
        match route.blocks[step].get().filter(|counter| counter.is_hushed(now)) {
            Some(counter) => self.count_block(step, call.count, counter),
            None => route.report_refusal(step, call, refused, now),
        }
        if let Some(taps) = route.taps.as_ref().filter(|taps| taps.may_take(lot)) {
            taps.blocked(call, lot, || route.steps[step].kind());
        }
        let (resource, clock) = (call.resource, &route.clock);
        let ending =
            || Ending { resource, outcome: Outcome::Blocked, started: now, elapsed: 0, now, clock };
        if let Some(burden) = &attempt.burden {
            route.release(&burden.held);
        }
        route.finish(steps_passed, ending);
        step
    }
}

impl Route {
    #[cold]
    fn report_refusal(&self, step: usize, call: &Call<'_>, refused: Option<&Arg<'_>>, now: Nanos) {
        self.gates.iter().for_each(|gate| gate.node.count_blocked(call.count));
        let of_request = match &self.steps[step] {
            Step::GwFlow(check) => limited_value(&check.loaded().rule, call).map(Arg::Text),
            _ => None,
        };
        self.report_block(step, call.count, of_request.as_ref().or(refused), now);
    }

    /// Counts a block against `step`, and tells the log. `value` is the argument at fault.
    #[cold]
    pub fn report_block(&self, step: usize, count: u32, value: Option<&Arg<'_>>, now: Nanos) {
        let Some(block_table) = self.block_table.upgrade() else { return };
        let counter = self.blocks[step].get_or_init(|| {
            let (cause, address) = (self.steps[step].cause(), self.steps[step].address());
            let (resource, origin) = (self.resource.clone(), self.origin.clone());
            block_table.counter(BlockKey { resource, origin, cause: address }, cause, now)
        });
        block_table.report(counter, count, value, now);
    }

    /// Gives back the values that a call has held.
    pub fn release(&self, held: &HeldValues) {
        for &value in held {
            self.values_in_flight.release(value);
        }
    }

    /// Tells the watched gates and the steps that a call has succeeded as soon as it began.
    #[inline(never)]
    pub fn finish_at_once(&self, now: Nanos) {
        if self.is_watched {
            leave_watched(&self.gates, 1, 0, Outcome::Success);
        }
        let (resource, outcome, clock) = (&*self.resource, Outcome::Success, &self.clock);
        self.finish(self.steps.len(), || Ending {
            resource,
            outcome,
            started: now,
            elapsed: 0,
            now,
            clock,
        });
    }

    /// Tells the first `steps_passed` steps how a call has ended.
    #[inline(always)]
    pub fn finish<'a>(&self, steps_passed: usize, ending: impl FnOnce() -> Ending<'a>) {
        if self.first_observer < steps_passed {
            let ending = ending();
            for step in &self.steps[self.first_observer..steps_passed] {
                step.finish(&ending);
            }
        }
    }
}

#[inline(always)]
fn leave_watched(gates: &[Gate], count: u32, elapsed: Nanos, outcome: Outcome) {
    gates
        .iter()
        .filter(|gate| gate.is_watched())
        .for_each(|gate| gate.node.leave(count, elapsed, outcome));
}

/// Whether a call takes tokens of the next half-second at this gate. See
/// [`Burden::borrows`](crate::slots::Burden::borrows).
#[inline(always)]
pub(crate) fn is_early(borrows: u8, gate: usize) -> bool {
    borrows >> gate & 1 == 1
}

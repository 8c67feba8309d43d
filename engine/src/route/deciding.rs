//! Deciding a call on its route, and counting it.
//!
//! That has two phases. First each step looks, in Java's order, and the first to object is the one
//! that is blamed. Then the call is counted, by atomic steps that fail rather than pass a limit, so
//! that callers who looked at the same moment cannot all get in. Credit on the call's lane stands
//! for the look of the leading rates, and for counting at the gates. Where the gates hold every limit,
//! a single call with credit is counted first, and the steps look only if that fails.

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
        let now = self.clock().closely();
        if !self.is_at(now, 0) {
            self.route().gates.iter().for_each(|gate| gate.node.advance(now));
            self.move_to(now);
        }
        now
    }

    /// Has the steps look at a call, and gives the one that blocks it.
    #[inline(always)]
    pub fn look(&self, attempt: &mut Attempt<'_>) -> Result<(), usize> {
        let (steps, leading_rates) = (self.steps(), usize::from(self.traits().leading_rates));
        let mut index = if self.has_credit(attempt.call.count) { leading_rates } else { 0 };
        while let Some(step) = steps.get(index) {
            if !step.admits(attempt) {
                return Err(self.turn_back(index, index, attempt));
            }
            index += 1;
        }
        Ok(())
    }

    /// Counts a single call that the steps have admitted, if it takes nothing along. Otherwise it leaves
    /// no trace.
    #[inline(always)]
    pub fn count_if_usual(&self, attempt: &Attempt<'_>) -> bool {
        attempt.wait == 0
            && attempt.burden.is_none()
            && !(self.traits().has_choosy_taps && self.route().has_samples(attempt))
            && self.count_usual()
    }

    /// Counts a single call, if it has credit and the watched gates have room for it. Otherwise it
    /// leaves no trace.
    #[inline(always)]
    pub fn count_usual(&self) -> bool {
        if self.traits().is_watched { self.count_watched() } else { self.spend(1) }
    }

    #[inline(never)]
    fn count_watched(&self) -> bool {
        let gates = &self.route().gates;
        if !self.has_credit(1) || enter_watched(gates, 1).is_err() {
            return false;
        }
        let is_counted = self.spend(1);
        if !is_counted {
            leave_watched(gates, 1, Outcome::Blocked);
        }
        is_counted
    }

    /// Counts a call that the steps have admitted, or gives the one that has no room for it after all.
    pub fn count(self: &Arc<Self>, attempt: &Attempt<'_>) -> Result<Counted, usize> {
        let (Route { gates, steps, .. }, count) = (&**self.route(), attempt.call.count);
        let turn_back = |step| self.turn_back(step, steps.len(), attempt);
        if self.traits().is_watched {
            enter_watched(gates, count).map_err(turn_back)?;
        }
        let is_leased = attempt.borrows() == 0 && self.spend(count);
        let stride = if is_leased { Ok(self.stride()) } else { self.pass_gates(attempt) };
        Ok(Counted { is_leased, stride: stride.map_err(turn_back)? })
    }

    /// Counts a call without credit at each gate, and gives the stride of the sample that is timed. If
    /// a step has no room for it, it leaves the watched gates again.
    fn pass_gates(self: &Arc<Self>, attempt: &Attempt<'_>) -> Result<u8, usize> {
        let Route { gates, longest_stride, .. } = &**self.route();
        let (count, now, borrows) = (attempt.call.count, attempt.now, attempt.borrows());
        for (index, gate) in gates.iter().enumerate() {
            gate.pass(count, now, is_early(borrows, index)).inspect_err(|_| {
                uncount(&gates[..index], count, now, borrows);
                leave_watched(gates, count, Outcome::Blocked);
            })?;
        }
        gates.iter().filter(|gate| !gate.is_watched()).for_each(|gate| gate.node.enter());
        let stride = gates.iter().map(|gate| gate.node.stride()).fold(*longest_stride, u8::min);
        self.note_demand(gates, count, now, stride);
        Ok(stride)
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
        if let Some(burden) = &attempt.burden {
            route.release(&burden.held);
        }
        let ending = Ending::at_once(Outcome::Blocked, now, self.clock());
        self.finish(steps_passed, ending, || call.resource);
        step
    }

    /// Tells the watched gates and the steps that a call has succeeded as soon as it began.
    #[inline(never)]
    pub fn finish_at_once(&self, now: Nanos) {
        let route = self.route();
        if self.traits().is_watched {
            leave_watched(&route.gates, 1, Outcome::Success);
        }
        let ending = Ending::at_once(Outcome::Success, now, self.clock());
        self.finish(self.steps().len(), ending, || &route.resource);
    }

    /// Tells the first `steps_passed` steps how a call of `resource` has ended.
    #[inline(always)]
    pub fn finish<'a>(
        &self,
        steps_passed: usize,
        ending: Ending<'_>,
        resource: impl Fn() -> &'a str,
    ) {
        let first_observer = usize::from(self.traits().first_observer);
        if first_observer < steps_passed {
            for step in &self.steps()[first_observer..steps_passed] {
                step.finish(ending, &resource);
            }
        }
    }
}

impl Route {
    #[inline(never)]
    fn has_samples(&self, attempt: &Attempt<'_>) -> bool {
        self.taps.as_ref().is_some_and(|taps| taps.has_samples(attempt.call, attempt.lot))
    }

    #[cold]
    fn report_refusal(&self, step: usize, call: &Call<'_>, refused: Option<&Arg<'_>>, now: Nanos) {
        self.count_blocked(call.count);
        let of_request = match &self.steps[step] {
            Step::GwFlow(check) => limited_value(&check.loaded().rule, call).map(Arg::Text),
            _ => None,
        };
        self.report_block(step, call.count, of_request.as_ref().or(refused), now);
    }

    pub fn count_blocked(&self, count: u32) {
        self.gates.iter().for_each(|gate| gate.node.count_blocked(count));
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
}

/// Counts a call as in flight at all the watched gates, or gives the step that has no room for it.
#[inline(always)]
fn enter_watched(gates: &[Gate], count: u32) -> Result<(), usize> {
    for (index, gate) in gates.iter().enumerate() {
        gate.enter(count)
            .inspect_err(|_| leave_watched(&gates[..index], count, Outcome::Blocked))?;
    }
    Ok(())
}

/// Ends a call that has taken no time at the watched gates.
#[inline(always)]
fn leave_watched(gates: &[Gate], count: u32, outcome: Outcome) {
    let watched = gates.iter().filter(|gate| gate.is_watched());
    watched.for_each(|gate| gate.node.leave(count, 0, outcome));
}

/// Takes back the passes of a call, which stays in flight.
#[cold]
pub(crate) fn uncount(gates: &[Gate], count: u32, entered_at: Nanos, borrows: u8) {
    for (index, Gate { node, .. }) in gates.iter().enumerate() {
        match is_early(borrows, index) {
            true => node.give_back(count, entered_at),
            false => node.uncount_passed(count, entered_at),
        }
    }
}

/// Whether a call takes tokens of the next half-second at this gate. See
/// [`Burden::borrows`](crate::slots::Burden::borrows).
fn is_early(borrows: u8, gate: usize) -> bool {
    borrows >> gate & 1 == 1
}

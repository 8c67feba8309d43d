//! Deciding a call on its route, and counting it.
//!
//! That has two phases. First each step looks, in Java's order, and the first to object is the one
//! that is blamed. Then the call is counted, by atomic steps that fail rather than pass a limit, so
//! that callers who looked at the same moment cannot all get in.

use std::slice;

use super::{Route, Step};
use crate::{
    arg::Arg,
    blocks::BlockKey,
    call::Call,
    clock::Nanos,
    outcome::Outcome,
    slots::{Attempt, Check, Ending, HeldValues, limited_value},
    stats::Gate,
    stopwatch::Lot,
};

/// What becomes of a call that meets only rates and closed breakers, as most do.
pub(crate) enum Glance {
    /// It is counted. The sample that is timed has been halved so often.
    Passed(u8),
    /// The first step has no room. The block is yet to be counted.
    Refused,
    /// Each step has to be asked.
    Unsure,
}

impl Route {
    /// Decides a call that takes one token and has no priority, if that needs no [`Attempt`].
    #[inline(always)]
    pub fn glance(&self, now: Nanos) -> Glance {
        if !self.is_plain {
            return Glance::Unsure;
        }
        match &*self.gates {
            // The usual route gets code of its own, with no loop over its gates.
            [gate] => self.glance_at(slice::from_ref(gate), now),
            _ => self.glance_at_all(now),
        }
    }

    #[inline(never)]
    fn glance_at_all(&self, now: Nanos) -> Glance {
        self.glance_at(&self.gates, now)
    }

    #[inline(always)]
    fn glance_at(&self, gates: &[Gate], now: Nanos) -> Glance {
        if !self.is_surely_at(gates, now) {
            return Glance::Unsure;
        }
        // The gates come first, since a warm-up must not be asked about a call that a rate refuses.
        if let Some(full) = gates.iter().find(|gate| !gate.surely_has_room()) {
            return if full.first_step_refuses() { Glance::Refused } else { Glance::Unsure };
        }
        for step in self.steps.iter().skip(self.plain_rates) {
            if !step.plainly_admits(1, now) {
                return Glance::Unsure;
            }
        }
        self.count(gates, 1, now, 0).map_or(Glance::Unsure, Glance::Passed)
    }

    #[inline(always)]
    fn is_surely_at(&self, gates: &[Gate], now: Nanos) -> bool {
        let lag = self.clock.lag();
        gates.iter().all(|gate| gate.node.is_surely_at(now, lag))
    }

    /// Decides a call and counts it, or gives the step that blocks it.
    pub fn decide(&self, attempt: &mut Attempt<'_>) -> Result<(), usize> {
        let (count, is_at_edge) =
            (attempt.call.count, !self.is_surely_at(&self.gates, attempt.now));
        if is_at_edge {
            self.advance(attempt);
        }
        for (index, step) in self.steps.iter().enumerate() {
            if !step.plainly_admits(count, attempt.now) && !step.admits(attempt) {
                return Err(self.turn_back(index, index, attempt));
            }
        }
        match self.count(&self.gates, count, attempt.now, attempt.borrows) {
            Ok(halvings) => attempt.halvings = if is_at_edge { 0 } else { halvings },
            Err(step) => return Err(self.turn_back(step, self.steps.len(), attempt)),
        }
        Ok(())
    }

    /// Counts a call at every gate, and gives the halvings of the sample that is timed. If a limit
    /// has no room after all, it counts it at none, and gives that limit's step.
    #[inline(always)]
    fn count(&self, gates: &[Gate], count: u32, now: Nanos, borrows: u8) -> Result<u8, usize> {
        let mut halvings = self.most_halvings;
        for (index, gate) in gates.iter().enumerate() {
            let entered = match is_early(borrows, index) {
                true => gate.enter_early(count, now),
                false => gate.enter(count),
            };
            if let Err(step) = entered {
                undo(&gates[..index], count, now, borrows);
                return Err(step);
            }
            halvings = halvings.min(gate.node.halvings());
        }
        Ok(halvings)
    }

    /// Near the edge of a half-second, only the exact time tells which one a call is in.
    #[inline(never)]
    fn advance(&self, attempt: &mut Attempt<'_>) {
        attempt.now = attempt.exactly();
        self.gates.iter().for_each(|gate| gate.node.advance(attempt.now));
    }

    /// Ends a call that `step` blocks after so many steps have admitted it, and gives `step` back.
    #[inline(never)]
    fn turn_back(&self, step: usize, steps_passed: usize, attempt: &Attempt<'_>) -> usize {
        let &Attempt { call, now, refused, lot, .. } = attempt;
        self.count_block(step, call, refused, now, || lot);
        let (resource, clock) = (call.resource, &self.clock);
        let ending =
            || Ending { resource, outcome: Outcome::Blocked, started: now, elapsed: 0, now, clock };
        self.release(&attempt.held);
        self.finish(steps_passed, ending);
        step
    }

    #[inline(always)]
    pub fn count_block(
        &self,
        step: usize,
        call: &Call<'_>,
        refused: Option<&Arg<'_>>,
        now: Nanos,
        lot: impl FnOnce() -> Lot,
    ) {
        self.gates.iter().for_each(|gate| gate.node.count_blocked(call.count));
        if !self.blocks[step].get().is_some_and(|counter| counter.count_quietly(call.count, now)) {
            self.report_refusal(step, call, refused, now);
        }
        if let Some(taps) = &self.taps
            && let lot = lot()
            && taps.may_take(lot)
        {
            taps.blocked(call, lot, || self.steps[step].kind());
        }
    }

    #[cold]
    fn report_refusal(&self, step: usize, call: &Call<'_>, refused: Option<&Arg<'_>>, now: Nanos) {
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
    #[inline]
    pub fn release(&self, held: &HeldValues) {
        held.iter().for_each(|&value| self.values_in_flight.release(value));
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

/// Whether a call takes tokens of the next half-second at this gate. See [`Attempt::borrows`].
#[inline(always)]
pub(crate) fn is_early(borrows: u8, gate: usize) -> bool {
    borrows >> gate & 1 == 1
}

#[inline]
fn undo(gates: &[Gate], count: u32, now: Nanos, borrows: u8) {
    for (index, gate) in gates.iter().enumerate() {
        gate.undo(count, now, is_early(borrows, index));
    }
}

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
    clock::Nanos,
    outcome::Outcome,
    slots::{Attempt, Check, Ending, HeldValues, limited_value},
};

/// How a call that passes has been counted.
#[derive(Clone, Copy)]
pub(crate) struct Counted {
    /// Whether on its lane, and not at each gate.
    pub is_leased: bool,
    /// How often the sample that is timed has been halved.
    pub halvings: u8,
}

impl Lane {
    /// Counts a single call, and says so, if there is credit and no step but rates.
    #[inline(always)]
    pub fn waves_through(&self, now: Nanos) -> bool {
        let route = self.route();
        route.has_only_rates && self.is_at(now, route.clock.lag()) && self.spend(1)
    }

    /// Decides a call and counts it, or gives the step that blocks it.
    #[inline(always)]
    pub fn decide(self: &Arc<Self>, attempt: &mut Attempt<'_>) -> Result<Counted, usize> {
        let route = self.route();
        if !self.is_at(attempt.now, route.clock.lag()) {
            route.advance(attempt);
        }
        let count = attempt.call.count;
        let has_credit = self.has_credit(count, attempt.now);
        let first = if has_credit { route.leading_rates } else { 0 };
        for index in first..route.steps.len() {
            if !route.steps[index].admits(attempt) {
                return Err(self.turn_back(index, index, attempt));
            }
        }
        if route.is_watched {
            self.enter_watched_gates(attempt)?;
        }
        let is_leased = has_credit && attempt.borrows == 0 && self.spend(count);
        let halvings = if is_leased { self.halvings() } else { self.pass_gates(attempt)? };
        Ok(Counted { is_leased, halvings })
    }

    #[inline(never)]
    fn enter_watched_gates(&self, attempt: &Attempt<'_>) -> Result<(), usize> {
        let gates = &self.route().gates;
        for (index, gate) in gates.iter().enumerate() {
            gate.enter(attempt.call.count).map_err(|step| self.undo(step, index, 0, attempt))?;
        }
        Ok(())
    }

    /// Counts a call without credit at each gate, and gives the halvings of the sample that is timed.
    #[inline(never)]
    fn pass_gates(self: &Arc<Self>, attempt: &Attempt<'_>) -> Result<u8, usize> {
        let Route { gates, most_halvings, .. } = &**self.route();
        let (count, now) = (attempt.call.count, attempt.now);
        for (index, gate) in gates.iter().enumerate() {
            gate.pass(count, now, is_early(attempt.borrows, index))
                .map_err(|step| self.undo(step, gates.len(), index, attempt))?;
        }
        gates.iter().filter(|gate| !gate.is_watched()).for_each(|gate| gate.node.enter());
        let halvings = gates.iter().map(|gate| gate.node.halvings()).fold(*most_halvings, u8::min);
        self.note_demand(gates, count, now, halvings);
        Ok(halvings)
    }

    /// Turns back a call for which `step` has no room after all. Of the gates, it has `entered` those
    /// among the first few that are watched, and `passed` the first few.
    #[cold]
    fn undo(&self, step: usize, entered: usize, passed: usize, attempt: &Attempt<'_>) -> usize {
        let (Route { gates, steps, .. }, count) = (&**self.route(), attempt.call.count);
        for (index, gate) in gates[..passed].iter().enumerate() {
            gate.uncount(count, attempt.now, is_early(attempt.borrows, index));
        }
        for gate in gates[..entered].iter().filter(|gate| gate.is_watched()) {
            gate.node.leave(count, 0, Outcome::Blocked);
        }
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
        route.release(&attempt.held);
        route.finish(steps_passed, ending);
        step
    }
}

impl Route {
    /// Near the edge of a half-second, only the exact time tells which one a call is in.
    #[inline(always)]
    fn advance(&self, attempt: &mut Attempt<'_>) {
        let lag = self.clock.lag();
        if !self.gates.iter().all(|gate| gate.node.is_surely_at(attempt.now, lag)) {
            attempt.now = attempt.exactly();
            self.gates.iter().for_each(|gate| gate.node.advance(attempt.now));
        }
    }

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

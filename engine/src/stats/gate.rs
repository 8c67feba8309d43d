//! A node as one route counts at it: with the tightest of that route's limits on it.

use std::sync::{
    Arc,
    atomic::{
        AtomicU64,
        Ordering::{Relaxed, Release},
    },
};

use super::{Node, stripes::Writer};
use crate::{clock::Nanos, outcome::Outcome};

/// A number of calls a second that its owner changes while gates enforce it.
pub(crate) type MovingLimit = Arc<AtomicU64>;

/// A limit, and the step that is to blame for it.
type Limit = (u64, usize);

pub(crate) struct Gate {
    pub node: Arc<Node>,
    passes: Limit,
    /// Boxed, so that a route's gates share a cache line.
    rarer: Option<Box<RarerLimits>>,
}

#[derive(Default)]
struct RarerLimits {
    moving: Vec<(MovingLimit, usize)>,
    in_flight: Option<InFlightLimit>,
}

/// As in Java, a flow rule wants room for a batch's whole count, though the batch is one call.
#[derive(Clone, Copy)]
struct InFlightLimit {
    limit: Limit,
    weighs_batches: bool,
}

impl Gate {
    pub fn new(node: Arc<Node>) -> Self {
        node.unlimited_gates.fetch_add(1, Relaxed);
        Self { node, passes: (u64::MAX, 0), rarer: None }
    }

    pub fn limit_passes(&mut self, most: u64, step: usize) {
        self.node.watch();
        self.passes = self.passes.min((most, step));
    }

    pub fn limit_passes_by(&mut self, limit: MovingLimit, step: usize) {
        self.node.watch();
        self.rarer.get_or_insert_default().moving.push((limit, step));
    }

    pub fn limit_in_flight(&mut self, most: u64, weighs_batches: bool, step: usize) {
        self.stop_being_unlimited();
        let limit =
            self.in_flight().map_or((most, step), |tightest| tightest.limit.min((most, step)));
        self.rarer.get_or_insert_default().in_flight =
            Some(InFlightLimit { limit, weighs_batches });
    }

    #[inline]
    fn in_flight(&self) -> Option<InFlightLimit> {
        self.rarer.as_ref()?.in_flight
    }

    fn stop_being_unlimited(&self) {
        if self.in_flight().is_none() {
            self.node.unlimited_gates.fetch_sub(1, Release);
        }
    }

    /// Whether its fixed limit on passes has room for one, as far as that is plain to see.
    #[inline(always)]
    pub fn surely_has_room(&self) -> bool {
        self.node.surely_has_room(1, self.passes.0)
    }

    /// Whether that limit is the first step's, and surely has no room for one.
    #[inline]
    pub fn first_step_refuses(&self) -> bool {
        matches!(self.passes, (limit, 0) if self.node.surely_lacks_room(limit))
    }

    /// Counts a call as passed and in flight, or gives the step whose limit has no room for it.
    #[inline(always)]
    pub fn enter(&self, count: u32) -> Result<(), usize> {
        if count != 1 || self.rarer.is_some() {
            return self.enter_unusually(count);
        }
        let (limit, step) = self.passes;
        if self.node.begin(limit) { Ok(()) } else { Err(step) }
    }

    #[inline(never)]
    fn enter_unusually(&self, count: u32) -> Result<(), usize> {
        let writer = self.node.stripes.writer();
        self.enter_by(writer, count, |limit| self.node.count_passed(writer, count, limit))
    }

    /// As [`enter`](Self::enter), with passes of the half-second after that of `now`.
    #[cold]
    pub fn enter_early(&self, count: u32, now: Nanos) -> Result<(), usize> {
        let writer = self.node.stripes.writer();
        self.enter_by(writer, count, |limit| self.node.borrow(writer, count, limit, now))
    }

    #[inline(always)]
    fn enter_by(
        &self,
        writer: Writer<'_>,
        count: u32,
        pass: impl FnOnce(u64) -> bool,
    ) -> Result<(), usize> {
        let most = self.in_flight().map(|InFlightLimit { limit: (most, _), weighs_batches }| {
            if weighs_batches { most.saturating_add(1).saturating_sub(count.into()) } else { most }
        });
        if !self.node.enter(writer, most) {
            return Err(self.in_flight().map_or(0, |in_flight| in_flight.limit.1));
        }
        let (mut limit, mut step) = self.passes;
        for (moving, its_step) in self.rarer.as_ref().map_or(&[][..], |rarer| &rarer.moving) {
            (limit, step) = (limit, step).min((moving.load(Relaxed), *its_step));
        }
        if !pass(limit) {
            self.node.leave(most.is_some(), count, 0, Outcome::Blocked);
            return Err(step);
        }
        Ok(())
    }

    /// Takes back an [`enter`](Self::enter) that a later gate did not follow.
    #[cold]
    pub fn undo(&self, count: u32, entered_at: Nanos, was_early: bool) {
        self.uncount(count, entered_at, was_early);
        self.node.leave(self.in_flight().is_some(), count, 0, Outcome::Blocked);
    }

    /// Takes back the passes of a call, which stays in flight.
    pub fn uncount(&self, count: u32, entered_at: Nanos, was_early: bool) {
        match was_early {
            true => self.node.give_back(count, entered_at),
            false => self.node.uncount_passed(count, entered_at),
        }
    }

    /// As [`leave`](Self::leave), for a single call that succeeds within the tick in which it began.
    #[inline(always)]
    pub fn leave_at_once(&self) {
        self.node.leave(self.in_flight().is_some(), 1, 0, Outcome::Success);
    }

    #[inline(always)]
    pub fn leave(&self, now: Nanos, count: u32, elapsed: Nanos, outcome: Outcome) {
        self.node.advance(now);
        self.node.leave(self.in_flight().is_some(), count, elapsed, outcome);
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.stop_being_unlimited();
    }
}

//! A node as one route counts at it: with the tightest of that route's limits on it.

use std::sync::Arc;

use super::Node;
use crate::{Outcome, clock::Nanos, slots::WarmUp};

/// A limit, and the step that is to blame for it.
type Limit = (u64, usize);

pub(crate) struct Gate {
    pub node: Arc<Node>,
    passes: Limit,
    /// Limits on the passes that change every second.
    warm_ups: Vec<(Arc<WarmUp>, usize)>,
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
        Self { node, passes: (u64::MAX, 0), warm_ups: Vec::new(), in_flight: None }
    }

    pub fn limit_passes(&mut self, most: u64, step: usize) {
        self.passes = self.passes.min((most, step));
    }

    pub fn limit_passes_by(&mut self, warm_up: Arc<WarmUp>, step: usize) {
        self.warm_ups.push((warm_up, step));
    }

    pub fn limit_in_flight(&mut self, most: u64, weighs_batches: bool, step: usize) {
        let limit =
            self.in_flight.map_or((most, step), |tightest| tightest.limit.min((most, step)));
        self.in_flight = Some(InFlightLimit { limit, weighs_batches });
    }

    /// Counts a call as passed and in flight, or gives the step whose limit has no room for it.
    #[inline]
    pub fn enter(&self, count: u32) -> Result<(), usize> {
        let most = self.in_flight.map(|InFlightLimit { limit: (most, _), weighs_batches }| {
            if weighs_batches { most.saturating_add(1).saturating_sub(count.into()) } else { most }
        });
        let stripe = self.node.stripe();
        if !self.node.enter(stripe, most) {
            return Err(self.in_flight.map_or(0, |in_flight| in_flight.limit.1));
        }
        let warm_ups = self.warm_ups.iter().map(|(warm_up, step)| (warm_up.limit(), *step));
        let (limit, step) = warm_ups.fold(self.passes, Ord::min);
        if !self.node.count_passed(stripe, count, limit) {
            self.node.leave(most.is_some(), count, 0, Outcome::Blocked);
            return Err(step);
        }
        Ok(())
    }

    /// Takes back an [`enter`](Self::enter) that a later gate did not follow.
    #[cold]
    pub fn undo(&self, count: u32, entered_at: Nanos) {
        self.node.uncount_passed(count, entered_at);
        self.node.leave(self.in_flight.is_some(), count, 0, Outcome::Blocked);
    }

    #[inline]
    pub fn leave(&self, now: Nanos, count: u32, elapsed: Nanos, outcome: Outcome) {
        self.node.advance(now);
        self.node.leave(self.in_flight.is_some(), count, elapsed, outcome);
    }
}

//! A node as one route counts at it: with the tightest of that route's limits on it.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use super::Node;
use crate::clock::Nanos;

/// A number of calls a second that its owner sets anew for each second, while gates enforce it.
pub(crate) type MovingLimit = Arc<AtomicU64>;

/// A limit, and the step that is to blame for it.
type Limit = (u64, usize);

pub(crate) struct Gate {
    pub node: Arc<Node>,
    passes: Limit,
    moving: Vec<(MovingLimit, usize)>,
    /// Set if a rule reads the node's calls in flight, or their endings, on each call. Those are then
    /// counted at the node itself, whatever lease a call has.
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
        Self { node, passes: (u64::MAX, 0), moving: Vec::new(), in_flight: None }
    }

    pub fn limit_passes(&mut self, most: u64, step: usize) {
        self.passes = self.passes.min((most, step));
    }

    pub fn limit_passes_by(&mut self, limit: MovingLimit, step: usize) {
        self.moving.push((limit, step));
    }

    pub fn limit_in_flight(&mut self, most: u64, weighs_batches: bool, step: usize) {
        let limit = self.in_flight.map_or((most, step), |other| other.limit.min((most, step)));
        self.in_flight = Some(InFlightLimit { limit, weighs_batches });
    }

    /// Keeps the node's calls in flight and their endings up to date, for a rule that reads them.
    pub fn watch(&mut self) {
        self.in_flight.get_or_insert(InFlightLimit { limit: (u64::MAX, 0), weighs_batches: false });
    }

    #[inline]
    pub fn is_watched(&self) -> bool {
        self.in_flight.is_some()
    }

    /// The tightest limit on passes.
    #[inline]
    pub(super) fn limit(&self) -> Limit {
        let moving = self.moving.iter().map(|(limit, step)| (limit.load(Relaxed), *step));
        moving.fold(self.passes, Limit::min)
    }

    /// If it is watched, counts a call as in flight, or gives the step whose limit has no room for it.
    #[inline(always)]
    pub fn enter(&self, count: u32) -> Result<(), usize> {
        let Some(InFlightLimit { limit: (most, step), weighs_batches }) = self.in_flight else {
            return Ok(());
        };
        let weight = if weighs_batches { count.into() } else { 1 };
        let most = most.saturating_add(1).saturating_sub(weight);
        self.node.enter_within(most).then_some(()).ok_or(step)
    }

    /// Counts a call's passes, or gives the step whose limit has no room for them. One that is early
    /// takes those of the half-second after that of `now`.
    #[inline]
    pub fn pass(&self, count: u32, now: Nanos, is_early: bool) -> Result<(), usize> {
        let (limit, step) = self.limit();
        let passes = match is_early {
            true => self.node.borrow(count, limit, now),
            false => self.node.count_passed(count.into(), limit),
        };
        passes.then_some(()).ok_or(step)
    }
}

use std::{fmt, time::Duration};

use crate::{chain::Attempt, clock::Nanos, route_cache::HeldRoute, slots::HeldValues};

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It did its work.
    Success,
    /// It failed. Breakers count it.
    Error,
    /// Its caller gave up. It counts as slow if it already was, and otherwise not at all.
    Cancelled,
    /// It never ran: a later check blocked it, or its caller left the queue.
    Blocked,
}

/// A call that was let in. Dropping it ends the call.
///
/// The call counts as a success unless it was told otherwise, or its thread is panicking.
#[must_use = "the call ends when its entry is dropped"]
pub struct Entry {
    pub(crate) route: HeldRoute,
    started: Nanos,
    pub(crate) wait: Nanos,
    count: u32,
    outcome: Outcome,
    held: HeldValues,
    /// The same call in the engines that shadow this one, as a linked list.
    pub(crate) shadow: Option<Box<Entry>>,
}

impl Entry {
    #[inline]
    pub(crate) fn new(route: HeldRoute, attempt: Attempt<'_>) -> Self {
        let Attempt { call, now: started, wait, held, shadow, .. } = attempt;
        Self { route, started, wait, count: call.count, outcome: Outcome::Success, held, shadow }
    }

    /// Marks the call as failed. Java's `Tracer.trace`.
    #[inline]
    pub fn set_error(&mut self) {
        self.outcome = Outcome::Error;
    }

    /// Sets how the call counts when the entry is dropped. In a future that may be dropped, set
    /// [`Outcome::Cancelled`] first and the real outcome last.
    #[inline]
    pub fn set_outcome(&mut self, outcome: Outcome) {
        self.outcome = outcome;
    }

    /// Ends the call, as an error if `result` is one, and hands `result` back.
    #[inline]
    pub fn finish<T, E>(mut self, result: Result<T, E>) -> Result<T, E> {
        self.outcome = if result.is_ok() { Outcome::Success } else { Outcome::Error };
        result
    }

    /// How long queueing rules made the call wait.
    pub fn waited(&self) -> Duration {
        Duration::from_nanos(self.wait)
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        let outcome = if std::thread::panicking() { Outcome::Error } else { self.outcome };
        let route = &*self.route;
        let now = route.clock.now();
        let elapsed = now.saturating_sub(self.started);
        route.gates.iter().for_each(|gate| gate.leave(now, self.count, elapsed, outcome));
        route.release(&self.held, route.steps.len(), outcome, self.started, now);
        if let Some(shadow) = &mut self.shadow {
            shadow.outcome = outcome;
        }
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entry")
            .field("resource", &self.route.key.resource)
            .field("outcome", &self.outcome)
            .finish_non_exhaustive()
    }
}

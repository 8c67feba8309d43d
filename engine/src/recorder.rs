//! Showing every call to a recorder. While there is none, calls take the plain path past all this.

use std::{sync::Arc, time::Duration};

use crate::{call::Call, outcome::Outcome, registry::UNKNOWN, route::Route, slots::Attempt};

/// Is told of each call, on the call's own thread.
pub trait Recorder: Send + Sync {
    /// A call was decided at this time on the engine's clock. If it returns a ticket, it is told
    /// how the call ends.
    fn arrive(&self, call: &Call<'_>, at: Duration) -> Option<u64>;

    /// The call of this ticket has ended, having run for so long after any wait in a queue.
    fn end(&self, ticket: u64, ran: Duration, outcome: Outcome);
}

/// A recorder's claim on the end of a call.
pub(crate) struct Ticket(Arc<dyn Recorder>, u64);

impl Ticket {
    pub fn issue(
        recorders: &[Arc<dyn Recorder>],
        route: &Route,
        attempt: &Attempt<'_>,
    ) -> Vec<Self> {
        if recorders.is_empty() {
            return Vec::new();
        }
        let shared = route.is_shared.then_some(&*route.resource);
        Self::issue_at(recorders, attempt.call, shared, Duration::from_nanos(route.clock.now()))
    }

    /// `shared` is the resource that counts the call, if its name has none of its own.
    pub fn issue_at(
        recorders: &[Arc<dyn Recorder>],
        call: &Call<'_>,
        shared: Option<&str>,
        at: Duration,
    ) -> Vec<Self> {
        let ask = |recorder: &Arc<dyn Recorder>| {
            // A path that no route matches is whatever a client sent, and may be personal.
            let resource = if shared == Some(UNKNOWN) { UNKNOWN } else { call.resource };
            Some(Self(recorder.clone(), recorder.arrive(&Call { resource, ..*call }, at)?))
        };
        recorders.iter().filter_map(ask).collect()
    }

    pub fn end(&self, ran: Duration, outcome: Outcome) {
        self.0.end(self.1, ran, outcome);
    }
}

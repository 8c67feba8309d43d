use std::time::Duration;

use crate::{Entry, Outcome};

/// A call that was let in, by [`Engine::admit`](crate::Engine::admit).
#[derive(Debug)]
#[must_use]
pub enum Admission {
    /// It may run.
    Now(Entry),
    /// A queueing rule has given it a later turn.
    Queued(Turn),
}

/// A place in a queue. Dropping it gives back everything but the place.
#[derive(Debug)]
pub struct Turn {
    entry: Entry,
    wait: Duration,
}

impl Admission {
    #[inline]
    pub(crate) fn of(mut entry: Entry) -> Self {
        let Some(wait) = entry.route.clock.real_wait(entry.wait) else { return Self::Now(entry) };
        entry.set_outcome(Outcome::Blocked);
        Self::Queued(Turn { entry, wait })
    }
}

impl Turn {
    /// Waits for the turn, on any runtime.
    pub async fn wait(mut self) -> Entry {
        futures_timer::Delay::new(self.wait).await;
        self.entry.set_outcome(Outcome::Success);
        self.entry
    }
}

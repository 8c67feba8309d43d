//! The time between a call's decision and its start.

use std::{
    fmt,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use crate::{blocked::Blocked, entry::Entry, fleet::Refused, outcome::Outcome, slots::Asked};

/// A call that no rule has blocked, from [`Engine::admit`](crate::Engine::admit).
#[derive(Debug)]
#[must_use]
pub enum Admission {
    /// It may run.
    Now(Entry),
    /// It has to wait, for its turn in a queue or for the verdict of a fleet-wide rule.
    Queued(Turn),
}

/// A waiting call. Dropping it gives back everything but its place in the queue.
pub struct Turn {
    entry: Entry,
    /// The mutex only makes the futures `Sync`.
    asked: Mutex<Asked>,
    due: Option<Instant>,
}

impl Admission {
    pub(crate) fn of(mut entry: Entry, asked: Asked) -> Self {
        let wait = entry.route.clock.real_wait(entry.wait);
        if wait.is_none() && asked.is_empty() {
            return Self::Now(entry);
        }
        entry.set_outcome(Outcome::Blocked);
        let due = wait.map(|wait| Instant::now() + wait);
        Self::Queued(Turn { entry, asked: asked.into(), due })
    }

    pub(crate) fn entry_mut(&mut self) -> &mut Entry {
        match self {
            Self::Now(entry) | Self::Queued(Turn { entry, .. }) => entry,
        }
    }

    pub(crate) async fn wait(self) -> Result<Entry, Blocked> {
        match self {
            Self::Now(entry) => Ok(entry),
            Self::Queued(turn) => turn.wait().await,
        }
    }

    pub(crate) fn wait_asleep(self) -> Result<Entry, Blocked> {
        let mut turn = match self {
            Self::Now(entry) => return Ok(entry),
            Self::Queued(turn) => turn,
        };
        let refusal = pollster::block_on(turn.first_refusal());
        if let Some(wait) = turn.time_left().filter(|_| refusal.is_none()) {
            std::thread::sleep(wait);
        }
        turn.end(refusal)
    }

    /// The entry of a call that has asked for no verdict, and is not to wait for its turn.
    pub(crate) fn without_waiting(self) -> Result<Entry, Blocked> {
        match self {
            Self::Now(entry) => Ok(entry),
            Self::Queued(turn) => turn.end(None),
        }
    }
}

impl Turn {
    /// Waits, on any runtime. It fails if a fleet-wide rule has no token for the call.
    pub async fn wait(mut self) -> Result<Entry, Blocked> {
        let refusal = self.first_refusal().await;
        if let Some(wait) = self.time_left().filter(|_| refusal.is_none()) {
            futures_timer::Delay::new(wait).await;
        }
        self.end(refusal)
    }

    async fn first_refusal(&mut self) -> Option<(usize, Refused)> {
        for (step, verdict) in std::mem::take(self.asked.get_mut()) {
            if let Err(refused) = verdict.await {
                return Some((step, refused));
            }
        }
        None
    }

    fn time_left(&self) -> Option<Duration> {
        self.due?.checked_duration_since(Instant::now())
    }

    fn end(mut self, refusal: Option<(usize, Refused)>) -> Result<Entry, Blocked> {
        self.entry.outcome = None;
        match refusal {
            None => Ok(self.entry),
            Some((step, refused)) => Err(self.entry.revoke(step, refused)),
        }
    }
}

impl fmt::Debug for Turn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Turn").field("entry", &self.entry).finish_non_exhaustive()
    }
}

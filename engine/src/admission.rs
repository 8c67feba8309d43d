//! The time between a call's decision and its start.

use std::{
    fmt,
    task::{Context, Poll, Waker},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use crate::{blocked::Blocked, entry::Entry, outcome::Outcome, slots::Pending};

/// A call that no rule has blocked, from [`Engine::admit`](crate::Engine::admit).
#[derive(Debug)]
#[must_use]
pub enum Admission {
    /// It may run.
    Now(Entry),
    /// It has to wait, for its turn in a queue or for the answer of the chain's last step.
    Queued(Turn),
}

/// A waiting call. Dropping it gives back everything but its place in the queue.
pub struct Turn {
    entry: Entry,
    /// The mutex only makes the future `Sync`.
    answer: Option<Mutex<Pending>>,
    due: Option<Instant>,
}

impl Admission {
    pub(crate) fn of(mut entry: Entry, answer: Option<Pending>) -> Self {
        let wait = entry.route.clock.real_wait(entry.wait);
        if wait.is_none() && answer.is_none() {
            return Self::Now(entry);
        }
        entry.set_outcome(Outcome::Blocked);
        let due = wait.map(|wait| Instant::now() + wait);
        Self::Queued(Turn { entry, answer: answer.map(Mutex::new), due })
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
        let allowed = turn.take_answer().is_none_or(pollster::block_on);
        if let Some(wait) = turn.time_left().filter(|_| allowed) {
            std::thread::sleep(wait);
        }
        turn.end(allowed)
    }

    /// Blocks the call if the last step's answer is not there yet, and waits for no turn.
    pub(crate) fn without_waiting(self) -> Result<Entry, Blocked> {
        let mut turn = match self {
            Self::Now(entry) => return Ok(entry),
            Self::Queued(turn) => turn,
        };
        let context = &mut Context::from_waker(Waker::noop());
        let is_yes = |mut answer: Pending| answer.as_mut().poll(context) == Poll::Ready(true);
        let allowed = turn.take_answer().is_none_or(is_yes);
        turn.end(allowed)
    }
}

impl Turn {
    /// Waits, on any runtime. It fails if the last step says no.
    pub async fn wait(mut self) -> Result<Entry, Blocked> {
        let allowed = match self.take_answer() {
            Some(answer) => answer.await,
            None => true,
        };
        if let Some(wait) = self.time_left().filter(|_| allowed) {
            futures_timer::Delay::new(wait).await;
        }
        self.end(allowed)
    }

    fn take_answer(&mut self) -> Option<Pending> {
        self.answer.take().map(Mutex::into_inner)
    }

    fn time_left(&self) -> Option<Duration> {
        self.due?.checked_duration_since(Instant::now())
    }

    fn end(mut self, allowed: bool) -> Result<Entry, Blocked> {
        self.entry.outcome = None;
        if allowed { Ok(self.entry) } else { Err(self.entry.revoke()) }
    }
}

impl fmt::Debug for Turn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Turn").field("entry", &self.entry).finish_non_exhaustive()
    }
}

//! The time between a call's decision and its start.

use std::{
    fmt,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use smallvec::{SmallVec, smallvec};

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
    /// One for each name by which it was admitted.
    waiters: SmallVec<[Waiter; 1]>,
    due: Option<Instant>,
}

struct Waiter {
    entry: Entry,
    /// The mutex only makes the futures `Sync`.
    asked: Mutex<Asked>,
}

/// The place of a waiter, the step that has refused it, and what that said.
type Refusal = (usize, usize, Refused);

impl Waiter {
    /// The call has not run if it is dropped.
    fn new(mut entry: Entry, asked: Asked) -> Self {
        entry.set_outcome(Outcome::Blocked);
        Self { entry, asked: asked.into() }
    }
}

impl Admission {
    pub(crate) fn of(entry: Entry, asked: Asked) -> Self {
        let wait = entry.route.clock.real_wait(entry.wait());
        if wait.is_none() && asked.is_empty() {
            return Self::Now(entry);
        }
        let due = wait.map(|wait| Instant::now() + wait);
        Self::Queued(Turn { waiters: smallvec![Waiter::new(entry, asked)], due })
    }

    /// One admission for a call that has one by each of its names, and at least one.
    pub(crate) fn of_all(all: impl IntoIterator<Item = Self>) -> Self {
        let mut turn = Turn { waiters: SmallVec::new(), due: None };
        let mut ready = SmallVec::<[_; 3]>::new();
        for admission in all {
            match admission {
                Self::Now(entry) if turn.waiters.is_empty() => ready.push(entry),
                Self::Now(entry) => turn.waiters.push(Waiter::new(entry, Asked::new())),
                Self::Queued(Turn { waiters, due }) => {
                    let earlier = ready.drain(..).map(|entry| Waiter::new(entry, Asked::new()));
                    turn.waiters.extend(earlier.chain(waiters));
                    turn.due = turn.due.max(due);
                }
            }
        }
        ready.into_iter().reduce(Entry::join).map_or(Self::Queued(turn), Self::Now)
    }

    /// The entry of its first name.
    pub(crate) fn entry_mut(&mut self) -> &mut Entry {
        match self {
            Self::Now(entry) => entry,
            Self::Queued(turn) => &mut turn.waiters[0].entry,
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

    async fn first_refusal(&mut self) -> Option<Refusal> {
        for (place, waiter) in self.waiters.iter_mut().enumerate() {
            for (step, verdict) in std::mem::take(waiter.asked.get_mut()) {
                if let Err(refused) = verdict.await {
                    return Some((place, step, refused));
                }
            }
        }
        None
    }

    fn time_left(&self) -> Option<Duration> {
        self.due?.checked_duration_since(Instant::now())
    }

    fn end(mut self, refusal: Option<Refusal>) -> Result<Entry, Blocked> {
        if let Some((place, step, refused)) = refusal {
            let blocked = self.waiters.remove(place).entry.revoke(step, refused);
            self.waiters.iter_mut().for_each(|other| other.entry.retract());
            return Err(blocked);
        }
        let entries = self.waiters.into_iter().map(|waiter| waiter.entry);
        let mut entry = entries.reduce(Entry::join).expect("a call has a name");
        entry.outcome = None;
        Ok(entry)
    }
}

impl fmt::Debug for Turn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Turn").field("entry", &self.waiters[0].entry).finish_non_exhaustive()
    }
}

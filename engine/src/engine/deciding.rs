//! A call's way from its name to its entry.

use std::sync::atomic::Ordering::Relaxed;

use super::Inner;
use crate::{
    admission::Admission,
    blocked::Blocked,
    call::Call,
    clock::Nanos,
    entry::Entry,
    lookup,
    route::Glance,
    slots::{Attempt, Waiting},
    stopwatch::Lot,
    thread_cache::HeldRoute,
};

impl Inner {
    /// Decides a call. `now` wraps an entry that may run at once, and `later` is given any other
    /// admission. It is inlined, so that the usual entry is put together where it is returned.
    #[inline(always)]
    fn decide<T>(
        &self,
        call: &Call<'_>,
        waiting: Waiting,
        now: impl FnOnce(Entry) -> T,
        later: impl FnOnce(Admission) -> Result<T, Blocked>,
    ) -> Result<T, Blocked> {
        let (route, time) = lookup::route(&self.registry, call);
        let is_plain = call.count == 1 && !call.prioritized && self.is_plain.load(Relaxed);
        match if is_plain { route.glance(time) } else { Glance::Unsure } {
            Glance::Passed(halvings) => Ok(now(Entry::plain(route, time, halvings))),
            Glance::Refused => refuse(route, call, waiting, time),
            Glance::Unsure => self.walk(route, call, waiting, time, now, later),
        }
    }

    /// The rest of [`decide`](Self::decide), for a call that has to ask each step.
    #[inline(never)]
    fn walk<T>(
        &self,
        route: HeldRoute,
        call: &Call<'_>,
        waiting: Waiting,
        time: Nanos,
        now: impl FnOnce(Entry) -> T,
        later: impl FnOnce(Admission) -> Result<T, Blocked>,
    ) -> Result<T, Blocked> {
        let mut attempt = Attempt::new(call, self.registry.services(), waiting, time);
        let verdict = route.decide(&mut attempt);
        if attempt.wait > 0 || attempt.asked.is_some() || !self.is_plain.load(Relaxed) {
            return later(self.conclude(route, &mut attempt, verdict)?);
        }
        match verdict {
            Ok(()) => Ok(now(Entry::new(route, &mut attempt))),
            Err(step) => Err(Blocked::new(route, step, call, waiting, attempt.retry_at)),
        }
    }

    #[inline(never)]
    pub fn admit(&self, call: &Call<'_>, waiting: Waiting) -> Result<Admission, Blocked> {
        self.decide(call, waiting, Admission::Now, Ok)
    }

    /// As [`admit`](Self::admit), and waits here if `waiting` says so.
    #[inline(never)]
    pub(super) fn enter(&self, call: &Call<'_>, waiting: Waiting) -> Result<Entry, Blocked> {
        let later = |admission: Admission| match waiting {
            Waiting::Asleep => admission.wait_asleep(),
            _ => admission.without_waiting(),
        };
        self.decide(call, waiting, |entry| entry, later)
    }
}

/// Blocks a call that the first step of its route has refused.
#[inline(never)]
fn refuse<T>(
    route: HeldRoute,
    call: &Call<'_>,
    waiting: Waiting,
    time: Nanos,
) -> Result<T, Blocked> {
    route.count_block(0, call, None, time, Lot::draw);
    Err(Blocked::new(route, 0, call, waiting, 0))
}

//! A call's way from its name to its entry.

use std::sync::atomic::Ordering::Relaxed;

use super::Inner;
use crate::{
    admission::Admission,
    blocked::Blocked,
    call::Call,
    entry::Entry,
    lookup,
    slots::{Attempt, Waiting},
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
        let is_plain = self.is_plain.load(Relaxed);
        if is_plain && call.count == 1 && route.lane().waves_through(time) {
            return Ok(now(Entry::plain(route, time)));
        }
        let mut attempt = Attempt::new(call, self.registry.services(), waiting, time);
        let verdict = route.lane().decide(&mut attempt);
        if attempt.wait > 0 || attempt.asked.is_some() || !is_plain {
            return later(self.conclude(route, &mut attempt, verdict)?);
        }
        match verdict {
            Ok(counted) => Ok(now(Entry::new(route, &mut attempt, counted))),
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
